"""What a bag holds of a head: its cameras' stamps and lenses, its joints' positions, its URDF."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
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
    """The times at which a topic's messages were stamped and recorded, and a joint's positions."""

    stamps_s: array[float] = field(default_factory=lambda: array("d"))
    recorded_s: array[float] = field(default_factory=lambda: array("d"))
    positions: array[float] = field(default_factory=lambda: array("d"))

    @property
    def is_stamped(self) -> bool:
        """Whether the stamps advance, so that they can serve as a clock."""
        advances = np.count_nonzero(np.diff(self.stamps_s) > 0)
        return bool(advances > _ADVANCING * (len(self) - 1))

    @property
    def latency_s(self) -> float:
        """The median time from a message's stamp to its recording."""
        return float(np.median(np.subtract(self.recorded_s, self.stamps_s)))

    def times_s(self, by_stamps: bool) -> Array:
        return np.array(self.stamps_s if by_stamps else self.recorded_s)

    def add(self, message: Message, fields: Any) -> None:
        """Appends a message's times. One that could not be read has no `fields`, and no stamp."""
        if fields:
            stamp = fields.header.stamp
            self.stamps_s.append(stamp.sec + stamp.nanosec / 1e9)
        else:
            self.stamps_s.append(math.nan)
        self.recorded_s.append(message.recorded_ns / 1e9)

    def drop_crowded_reading(self) -> None:
        """Drops a joint's last reading but one, if its two neighbours are close enough in time."""
        if len(self) > 2 and 0 < self.stamps_s[-1] - self.stamps_s[-3] < 2 * _LEAST_INTERVAL_S:
            del self.stamps_s[-2], self.recorded_s[-2], self.positions[-2]

    def __len__(self) -> int:
        return len(self.stamps_s)


class Contents:
    """An index of a bag, made in one pass, which keeps numbers and no pictures."""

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
        messages = bag.messages(_is_relevant)
        for message in tqdm(messages, "Reading", unit=" messages", disable=not show_progress):
            self._note(message)

    def stated_lens(self, image_topic: str) -> Camera | None:
        """Returns the lens in the CameraInfo that by ROS's convention lies beside the topic."""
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
        """Reads the bag again, and yields the frames with these numbers that can be decoded.

        `task` labels the progress bar.
        """
        wanted = set(numbers)
        count = max(wanted, default=-1) + 1
        progress = tqdm(range(count), task, unit=" frames", disable=not self._show_progress)
        for number, message in zip(progress, self._image_messages(topic), strict=False):
            if number in wanted:
                with suppress(ValueError):
                    frame = _DECODERS[message.kind](self._bag.read(message))
                    yield number, View.of(frame, camera, in_detail)

    def depth_images(self, topic: str, numbers: Collection[int]) -> Iterator[tuple[int, Array]]:
        """Reads the bag again, and yields the depth images with these numbers, in metres."""
        decoder = decode_compressed_depth if _is_compressed_depth(topic) else decode_depth
        count = max(numbers, default=-1) + 1
        for number, message in zip(range(count), self._image_messages(topic), strict=False):
            if number in numbers:
                with suppress(ValueError):
                    yield number, decoder(self._bag.read(message))

    def _image_messages(self, topic: str) -> Iterable[Message]:
        return self._bag.messages(lambda name, kind: name == topic and kind in _DECODERS)

    def _note(self, message: Message) -> None:
        try:
            fields = self._bag.read(message)
        except ValueError:
            fields = None
        if message.kind in _DECODERS:
            # A damaged image counts too, or the frames' numbers would differ in the next pass.
            self._note_depth(message, fields)
            self._note_image(message, fields)
            return
        if not fields:
            return
        if message.kind == _JOINT_STATE:
            self._note_joints(message, fields)
        elif message.kind == _CAMERA_INFO:
            self._infos[message.topic] = fields
        elif message.kind == _TF:
            self.static.note(fields)
        else:
            self.descriptions[message.topic] = fields.data

    def _note_depth(self, message: Message, image: Any) -> None:
        is_depth = getattr(image, "encoding", "").upper() in ("16UC1", "32FC1")
        if is_depth or _is_compressed_depth(message.topic) or message.topic in self.depths:
            self.depths[message.topic].add(message, image)
            if image:
                self.depth_frame_ids[message.topic] = image.header.frame_id.lstrip("/")

    def _note_image(self, message: Message, image: Any) -> None:
        if _is_compressed_depth(message.topic):
            return
        self.images[message.topic].add(message, image)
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
                series.add(message, state)
                series.positions.append(position)
                series.drop_crowded_reading()


def _is_compressed_depth(topic: str) -> bool:
    return topic.endswith("/compressedDepth")


def _is_relevant(topic: str, kind: str) -> bool:
    name = topic.rpartition("/")[2]
    if kind in _DECODERS:
        return name not in OWN_PICTURES
    if kind == _STRING:
        return name == "robot_description"
    if kind == _TF:
        return name == "tf_static"
    return kind in (_JOINT_STATE, _CAMERA_INFO)
