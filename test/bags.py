"""Bags of a simulated head, written as the recorders of ROS 1 and ROS 2 write them."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags.typesys", reason="needs `pip install rosbags`")

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from learn_to_look.simulator import CAMERA_FRAME, HEADS, Head, TimedHead, Timing

HEAD = Head(HEADS["small"])
_START_NS = 1_700_000_000 * 10**9
_READING_S, _READINGS_A_FRAME = 0.02, 4


class Footage(NamedTuple):
    readings: list  # each a time, and the positions by name
    frames: list  # each the time of its exposure, and its picture


@cache
def footage(kind):
    """Of "pauses" or a "sweep". An arm waves and a wheel stands, and the tilt is listed first."""
    timed = TimedHead(Head(HEADS["small"]), Timing(delay_s=0.0, exposure_s=0.002))
    rng, readings, frames = np.random.default_rng(0), [], []
    for step in range(600):
        now_s = step * _READING_S
        if kind == "sweep":
            timed.command((0.7 * np.sin(0.8 * now_s), 0.35 * np.sin(1.3 * now_s)), now_s)
        elif step % 40 == 0:
            timed.command(rng.uniform((-0.4, -0.25), (0.4, 0.25)), now_s)
        pan, tilt = timed.shafts(now_s)
        readings.append((now_s, {"wheel": 0.0, "tilt": tilt, "arm": np.sin(now_s), "pan": pan}))
        if step % _READINGS_A_FRAME == 0:
            exposure = timed.capture(now_s)
            frames.append((exposure.exposed_s, exposure.picture))
    return Footage(readings, frames)


def still_footage(head, seed=0, reach_rad=0.3):
    """A head or its build's name. With it, its readings and each camera's frames at 16 pauses."""
    if isinstance(head, str):
        head = Head(replace(HEADS[head], size=(320, 240)))
    readings, frames, rng = [], [], np.random.default_rng(seed)
    for pause in range(16):
        posture = rng.uniform(-reach_rad, reach_rad, len(head.limits))
        positions = dict(zip(head.chain.joints, posture, strict=True))
        readings += [(pause + 0.05 * step, positions) for step in range(20)]
        frames.append([(pause + 0.5, picture) for picture in head.look_all(posture)])
    return head, readings, list(zip(*frames, strict=True))


class Writer:
    """`storage` is "mcap", "sqlite3" or "ros1". Messages are written in order at the end."""

    def __init__(self, folder, storage="mcap"):
        self._ros1, self._storage, self._messages = storage == "ros1", storage, []
        self.path = folder / ("run.bag" if self._ros1 else "run")
        self._types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)

    def description(self, text=None, topic="/robot_description"):
        return self._add(topic, 0.0, "std_msgs/msg/String", text or HEAD.urdf())

    def joints(self, readings, topic="/joint_states"):
        for now_s, positions in readings:
            values, none = np.array(list(positions.values())), np.zeros(0)
            fields = self._header(now_s), list(positions), values, none, none
            self._add(topic, now_s, "sensor_msgs/msg/JointState", *fields)
        return self

    def images(
        self, frames, topic="/image_raw", late_s=0.04, frame_id=CAMERA_FRAME, encoding="bgr8"
    ):
        """Stamped `late_s` after the exposure, or with zero if that is None."""
        for exposed_s, picture in frames:
            header = self._header(None if late_s is None else exposed_s + late_s, frame_id)
            if topic.endswith("/compressed"):
                kind, fields = "CompressedImage", ("jpeg", cv2.imencode(".jpg", picture)[1].ravel())
            else:
                kind, fields = "Image", (240, 320, encoding, 0, 960, picture.ravel())
            self._add(topic, exposed_s + 0.06, f"sensor_msgs/msg/{kind}", header, *fields)
        return self

    def depths(self, images, topic, frame_id=CAMERA_FRAME):
        """Each is a time and metres."""
        for exposed_s, depth_m in images:
            header, depth_mm = (
                self._header(exposed_s, frame_id),
                np.rint(1e3 * depth_m).astype("<u2"),
            )
            if topic.endswith("/compressedDepth"):
                data = np.r_[np.zeros(12, np.uint8), cv2.imencode(".png", depth_mm)[1].ravel()]
                kind, fields = "CompressedImage", ("16UC1; compressedDepth png", data)
            else:
                height, width = depth_mm.shape
                data = depth_mm.ravel().view(np.uint8)
                kind, fields = "Image", (height, width, "16UC1", 0, 2 * width, data)
            self._add(topic, exposed_s + 0.06, f"sensor_msgs/msg/{kind}", header, *fields)
        return self

    def camera_info(self, focal_px, topic="/camera_info"):
        matrix = np.array([focal_px, 0, 160, 0, focal_px, 120, 0, 0, 1], float)
        region = self._types.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        lens = "plumb_bob", np.zeros(5), matrix, np.eye(3).ravel(), np.zeros(12)
        fields = self._header(0.0), 240, 320, *lens, 0, 0, region
        return self._add(topic, 0.0, "sensor_msgs/msg/CameraInfo", *fields)

    def static(self, parent, child, xyzw):
        types = self._types.types
        shift, turn = (
            types["geometry_msgs/msg/Vector3"](0, 0, 0),
            types["geometry_msgs/msg/Quaternion"](*xyzw),
        )
        pose = types["geometry_msgs/msg/Transform"](shift, turn)
        link = types["geometry_msgs/msg/TransformStamped"](self._header(0.0, parent), child, pose)
        return self._add("/tf_static", 0.0, "tf2_msgs/msg/TFMessage", [link])

    def close(self):
        if self._ros1:
            bag, serialize = rosbag1.Writer(self.path), self._types.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin[self._storage.upper()]
            bag = rosbag2.Writer(self.path, version=9, storage_plugin=plugin)
            serialize = self._types.serialize_cdr
        connections = {}
        with bag:
            for time_ns, topic, message in sorted(self._messages, key=lambda each: each[0]):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = bag.add_connection(topic, kind, typestore=self._types)
                bag.write(connections[topic], time_ns, serialize(message, kind))
        return self.path

    def _add(self, topic, time_s, kind, *fields):
        message = self._types.types[kind](*fields)
        self._messages.append((_START_NS + round(1e9 * time_s), topic, message))
        return self

    def _header(self, time_s, frame_id=""):
        time_ns = 0 if time_s is None else _START_NS + round(1e9 * time_s)
        stamp = self._types.types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9))
        return self._types.types["std_msgs/msg/Header"](*[0] * self._ros1, stamp, frame_id)
