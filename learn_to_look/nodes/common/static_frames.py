"""The frames on /tf_static, read without tf2's buffer."""

from __future__ import annotations

from contextlib import suppress

from rclpy.node import Node

from learn_to_look.description.static_frames import StaticFrames
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.polling import Polled


class StaticFrameReader:
    """Collects static transforms. Without tf2_msgs nobody can publish any, and it finds none."""

    def __init__(self, node: Node, topic: str = "/tf_static") -> None:
        self._frames = StaticFrames()
        self._messages: Polled | None = None
        with suppress(ModuleNotFoundError):
            from tf2_msgs.msg import TFMessage

            self._messages = Polled(node, TFMessage, topic, qos.LATCHED_EVENTS)

    @property
    def is_available(self) -> bool:
        """Whether tf2_msgs is installed, so that frames can arrive at all."""
        return self._messages is not None

    def read(self) -> StaticFrames:
        """Returns all that has been published so far."""
        for message in self._messages or ():
            self._frames.note(message)
        return self._frames
