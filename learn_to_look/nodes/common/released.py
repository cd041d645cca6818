"""The topics of release 0.1, whose messages hold two set-points. No node here reads them.

Each repeats a general topic, for as long as the head has two joints.
"""

from typing import Any

from learn_to_look_interfaces import msg
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

_RELEASED = {
    msg.HeadCommand: (msg.MoveCommand, "move_command"),
    msg.HeadFrame: (msg.Observation, "observation"),
    msg.HeadTruth: (msg.SimulatorTruth, "truth"),
}
_GENERAL_NAMES = {"slack": "posture_sigma", "doubt": "reason"}


class PublisherWithReleased:
    """Publishes a general message, and its released twin."""

    def __init__(self, node: Node, kind: Any, topic: str, quality: QoSProfile) -> None:
        self._general = node.create_publisher(kind, topic, quality)
        self._twin, released_topic = _RELEASED[kind]
        self._released = node.create_publisher(self._twin, released_topic, quality)
        self._is_latched = quality.durability == DurabilityPolicy.TRANSIENT_LOCAL

    def publish(self, message: Any) -> None:
        self._general.publish(message)
        if not (self._is_latched or self._released.get_subscription_count()):
            return
        twin = self._twin()
        for name, kind in twin.get_fields_and_field_types().items():
            value = getattr(message, _GENERAL_NAMES.get(name, name))
            if kind.endswith("[2]"):
                if not value:  # a posture that is unknown
                    continue
                if len(value) != 2:
                    return
                value = list(value)
            setattr(twin, name, value)
        self._released.publish(twin)
