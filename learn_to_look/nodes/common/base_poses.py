"""Where the head's base is in the world, for nodes that have no tf2 of their own."""

from __future__ import annotations

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node

from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.timing.poses import PoseHistory


class BasePoses:
    """The recent poses on `base_pose`, which tf_adapter publishes."""

    def __init__(self, node: Node, stopwatch: Stopwatch) -> None:
        self.frame = ""  # the world frame, once a pose has arrived
        self.history = PoseHistory()
        self._stopwatch = stopwatch
        self._messages = Polled(node, PoseStamped, "base_pose", qos.HISTORY)

    def poll(self) -> None:
        """Adds the poses that have arrived to the history."""
        for message in self._messages:
            self.frame = message.header.frame_id
            time_s = self._stopwatch.seconds_at(nanoseconds(message.header.stamp))
            self.history.add(time_s, transform_of(message.pose))

    def at(self, time_ns: int) -> Array | None:
        """Returns T_world_base at a time of the node's clock, or None if it is not known."""
        self.poll()
        return self.history.at(self._stopwatch.seconds_at(time_ns))
