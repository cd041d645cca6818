"""A depth camera's images, of which only the newest is read, and only while the head rests."""

from __future__ import annotations

import math
from typing import Any

from learn_to_look_interfaces.msg import HeadFrame
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.storage.depth_encodings import decode_compressed_depth, decode_depth

_STALE_S = 1.0  # people and things move, also while the head does not
_SILENCE_S = 3.0
_PATIENCE_S = 0.5  # for the first depth after a move: some cameras send only five a second
_LAGGING_S = 0.15  # depth whose stamp is this far before the first frame at rest shows the move
_OTHER_CLOCK_S = 1.0  # stamps that are further apart cannot be compared


class DepthStream:
    """A subscription to raw or compressed depth that is aligned to the camera's frames."""

    def __init__(self, node: Node, topic: str) -> None:
        self._topic = node.resolve_topic_name(topic)
        is_compressed = self._topic.endswith("/compressedDepth")
        self._decode = decode_compressed_depth if is_compressed else decode_depth
        message_type = CompressedImage if is_compressed else Image
        self._messages = Polled(node, message_type, self._topic, qos.ANY_PUBLISHER_NEWEST)
        self._newest: Any = None
        self._heard_s = -math.inf
        self._moving_s = -math.inf  # when a frame last showed a move
        self._error = ""
        self._rest_stamp_s: float | None = None  # of the first frame of the present rest

    def take(self, frame: HeadFrame, shape: tuple[int, ...], now_s: float) -> Array | None:
        """Returns the depth for a frame's picture, if some has arrived since the head stopped.

        Call it for each frame that is passed on.
        """
        for message in self._messages:
            self._newest = message
            self._heard_s = now_s
        if frame.phase == HeadFrame.MOVING:
            self._moving_s = now_s
        if frame.phase != HeadFrame.SETTLED:
            self._rest_stamp_s = None
            self._newest = None
        elif self._rest_stamp_s is None:
            self._rest_stamp_s = _stamp_s(frame)
        if self._newest is None or now_s - self._heard_s > _STALE_S or self._shows_the_move():
            return None
        try:
            depth_m = shrink_depth(self._decode(self._newest), (frame.width, frame.height), shape)
            self._error = ""
        except ValueError as error:
            self._error = f"{self._topic}: {error}"
            return None
        return depth_m

    def is_expected(self, now_s: float) -> bool:
        """Returns whether the head has only just stopped, and depth of this rest may still come."""
        return now_s - self._moving_s < _PATIENCE_S and not self.warning(now_s)

    def _shows_the_move(self) -> bool:
        """Returns whether the newest depth lags so far that it was taken before the head rested."""
        assert self._rest_stamp_s is not None
        return _LAGGING_S < self._rest_stamp_s - _stamp_s(self._newest) < _OTHER_CLOCK_S

    def warning(self, now_s: float) -> str:
        """Returns why there is no usable depth, or "" if all is well."""
        if now_s - self._heard_s > _SILENCE_S:
            return f"no depth arrives on {self._topic}, so looks go by the pictures alone"
        return self._error


def _stamp_s(message: Any) -> float:
    return nanoseconds(message.header.stamp) / 1e9
