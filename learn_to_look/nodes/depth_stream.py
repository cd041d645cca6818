"""A depth camera's images, of which only the newest is read, and only while the head rests."""

from __future__ import annotations

import math
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.storage.depth_encodings import decode_compressed_depth, decode_depth

_STALE_S = 1.0  # people and things move, also while the head does not
_SILENCE_S = 3.0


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
        self._error = ""

    def take(
        self, now_s: float, is_settled: bool, size: tuple[int, int], shape: tuple[int, ...]
    ) -> Array | None:
        """Returns the depth for a frame's picture, if some has arrived since the head stopped.

        Call it for each frame that is passed on.
        """
        for message in self._messages:
            self._newest = message
            self._heard_s = now_s
        if not is_settled or now_s - self._heard_s > _STALE_S:
            self._newest = None
        if self._newest is None:
            return None
        try:
            depth_m = shrink_depth(self._decode(self._newest), size, shape)
            self._error = ""
        except ValueError as error:
            self._error = f"{self._topic}: {error}"
            return None
        return depth_m

    def warning(self, now_s: float) -> str:
        """Returns why there is no usable depth, or "" if all is well."""
        if now_s - self._heard_s > _SILENCE_S:
            return f"no depth arrives on {self._topic}, so looks go by the pictures alone"
        return self._error
