"""What a bag holds of a head: its cameras' stamps and lenses, its joints' positions, its URDF."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from learn_to_look.description.static_frames import StaticFrames
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera
from learn_to_look.storage.bags import Bag, Message
from learn_to_look.storage.camera_info import is_rectified, stated_camera
from learn_to_look.storage.depth_encodings import decode_compressed_depth, decode_depth
from learn_to_look.storage.encodings import OWN_PICTURES, decode, decode_compressed

_DECODERS = {"sensor_msgs/msg/Image": decode, "sensor_msgs/msg/CompressedImage": decode_compressed}
_JOINT_STATE = "sensor_msgs/msg/JointState"
_STRING = "std_msgs/msg/String"
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_TF = "tf2_msgs/msg/TFMessage"
_LEAST_INTERVAL_S = 0.004  # between the readings that are kept of a joint: more would add nothing
_ADVANCING = 0.9  # the share of stamps that must advance for them to count as a clock


@dataclass
class Series:
    """When some messages were stamped and recorded, in seconds. A joint's has its positions."""

    stamps_s: array[float] = field(default_factory=lambda: array("d"))
    recorded_s: array[float] = field(default_factory=lambda: array("d"))
    positions: array[float] = field(default_factory=lambda: array("d"))

    @property
    def is_stamped(self) -> bool:
        return bool(np.count_nonzero(np.diff(self.stamps_s) > 0) > _ADVANCING * (len(self) - 1))

    @property
    def latency_s(self) -> float:
        return float(np.median(np.subtract(self.recorded_s, self.stamps_s)))

    def times_s(self, by_stamps: bool) -> Array:
        return np.array(self.stamps_s if by_stamps else self.recorded_s)

    def add(self, header: Any, message: Message) -> None:
        self.stamps_s.append(header.stamp.sec + header.stamp.nanosec / 1e9 if header else math.nan)
        self.recorded_s.append(message.recorded_ns / 1e9)

    def __len__(self) -> int:
        return len(self.stamps_s)


class Contents:
    """One pass over a bag, which keeps numbers and no pictures."""

    def __init__(self, bag: Bag, show_progress: bool) -> None:
        self._bag = bag
        self._show_progress = show_progress
        self.images: dict[str, Series] = defaultdict(Series)  # by topic
        self.frame_ids: dict[str, str] = {}  # of the topics whose pictures can be decoded
        self.undecodable: dict[str, str] = {}  # why the others' cannot
        self.depths: dict[str, Series] = defaultdict(Series)  # by topic
        self.depth_frame_ids: dict[str, str] = {}
        self.joints: dict[str, dict[str, Series]] = defaultdict(lambda: defaultdict(Series))
        self.descriptions: dict[str, str] = {}
        self.static = StaticFrames()
        self._infos: dict[str, Any] = {}
        messages = bag.messages(_is_of_a_head)
        for message in tqdm(messages, "Reading", unit=" messages", disable=not show_progress):
            fields = None
            with suppress(ValueError):
                fields = bag.read(message)
            if message.kind in _DECODERS:
                self._note_depth(message, fields)
                self._note_image(message, fields)
            elif fields and message.kind == _JOINT_STATE:
                self._note_joints(message, fields)
            elif fields and message.kind == _CAMERA_INFO:
                self._infos[message.topic] = fields
            elif fields and message.kind == _TF:
                self.static.note(fields)
            elif fields:
                self.descriptions[message.topic] = fields.data

    def stated_lens(self, image_topic: str) -> Camera | None:
        """The driver's own calibration, which by ROS's convention lies beside its frames."""
        namespace = image_topic.removesuffix("/compressed").rpartition("/")[0]
        info = self._infos.get(f"{namespace}/camera_info")
        return stated_camera(info, is_rectified(image_topic)) if info else None

    def views(
        self,
        topic: str,
        numbers: Collection[int],
        task: str,
        camera: int = 0,
        in_detail: bool = False,
    ) -> Iterator[tuple[int, View]]:
        """Another pass, for those of a topic's frames with these numbers that can be decoded."""
        wanted = set(numbers)
        hidden = not self._show_progress
        messages = self._bag.messages(lambda name, kind: name == topic and kind in _DECODERS)
        count = max(wanted, default=-1) + 1
        for number, message in zip(
            tqdm(range(count), task, unit=" frames", disable=hidden), messages, strict=False
        ):
            if number in wanted:
                with suppress(ValueError):
                    frame = _DECODERS[message.kind](self._bag.read(message))
                    yield number, View.of(frame, camera, in_detail)

    def depth_images(self, topic: str, numbers: Collection[int]) -> Iterator[tuple[int, Array]]:
        """Another pass, for the metres of a depth topic's images with these numbers."""
        messages = self._bag.messages(lambda name, kind: name == topic and kind in _DECODERS)
        for number, message in zip(range(max(numbers, default=-1) + 1), messages, strict=False):
            if number in numbers:
                decoder = decode_compressed_depth if _is_compressed_depth(topic) else decode_depth
                with suppress(ValueError):
                    yield number, decoder(self._bag.read(message))

    def _note_depth(self, message: Message, image: Any) -> None:
        is_depth = image and getattr(image, "encoding", "").upper() in ("16UC1", "32FC1")
        if is_depth or _is_compressed_depth(message.topic) or message.topic in self.depths:
            self.depths[message.topic].add(image and image.header, message)
            if image:
                self.depth_frame_ids[message.topic] = image.header.frame_id.lstrip("/")

    def _note_image(self, message: Message, image: Any) -> None:
        if _is_compressed_depth(message.topic):
            return
        self.images[message.topic].add(image and image.header, message)
        if image and message.topic not in self.frame_ids:
            try:
                View.of(_DECODERS[message.kind](image))
                self.frame_ids[message.topic] = image.header.frame_id.lstrip("/")
            except ValueError as error:
                self.undecodable[message.topic] = str(error)

    def _note_joints(self, message: Message, state: Any) -> None:
        for name, position in zip(state.name, state.position.tolist(), strict=False):
            if math.isfinite(position):
                series = self.joints[message.topic][name]
                series.add(state.header, message)
                series.positions.append(position)
                if len(series) > 2 and 0 < _last_two_intervals_s(series) < 2 * _LEAST_INTERVAL_S:
                    del series.stamps_s[-2], series.recorded_s[-2], series.positions[-2]


def _last_two_intervals_s(series: Series) -> float:
    return series.stamps_s[-1] - series.stamps_s[-3]


def _is_compressed_depth(topic: str) -> bool:
    return topic.endswith("/compressedDepth")


def _is_of_a_head(topic: str, kind: str) -> bool:
    name = topic.rpartition("/")[2]
    if kind in _DECODERS:
        return name not in OWN_PICTURES
    named = (_STRING, "robot_description"), (_TF, "tf_static")
    return kind in (_JOINT_STATE, _CAMERA_INFO) or (kind, name) in named
