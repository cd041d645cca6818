"""Conversions between messages and arrays that more than one node needs."""

from __future__ import annotations

import io
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from cv_bridge import CvBridge
from geometry_msgs.msg import Point, Pose, Quaternion
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import quaternion
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.storage.depth_encodings import decode_depth, to_millimetres

_BRIDGE = CvBridge()


def depth_message(depth_m: Array, header: Header) -> Image:
    height, width = depth_m.shape
    data = array("B", to_millimetres(depth_m).astype("<u2").tobytes())
    return Image(
        header=header, height=height, width=width, encoding="16UC1", step=2 * width, data=data
    )


def depth_of(frame: Any) -> Array | None:
    """Returns the metres of a HeadFrame, if it has any."""
    return decode_depth(frame.depth) if frame.depth.data else None


def image_message(picture: Array, header: Header) -> Image:
    """Of a uint8 picture, grey or BGR."""
    image = _BRIDGE.cv2_to_imgmsg(picture, "bgr8" if picture.ndim == 3 else "mono8")
    image.header = header
    return image


def floats(values: Any) -> list[float]:
    """Row by row."""
    flat: list[float] = np.asarray(values, float).ravel().tolist()
    return flat


def trail_of(message: Any, joints: int = 0) -> Array:
    """By default, in rows as long as the message's posture. It has none if that is unknown."""
    return np.array(message.trail).reshape(-1, joints or len(message.posture) or 1)


def pose_message(pose: Array) -> Pose:
    """Of a 4x4 transform, or of a 3x3 rotation at the origin."""
    turn = dict(zip("xyzw", floats(quaternion(pose[:3, :3])), strict=True))
    place = dict(zip("xyz", floats(pose[:3, 3:]), strict=False))
    return Pose(position=Point(**place), orientation=Quaternion(**turn))


def arrow_message(optical_pose: Array) -> Pose:
    """The same gaze with x forward, which is where RViz draws a pose's arrow."""
    arrow = optical_pose.copy()
    arrow[:3, :3] = optical_pose[:3, [2, 0, 1]] * (1, -1, -1)
    return pose_message(arrow)


def pack(fields: Mapping[str, Any]) -> array[int]:
    archive = io.BytesIO()
    np.savez(archive, **fields)
    return array("B", archive.getvalue())


def unpack(data: array[int]) -> dict[str, Any]:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return {name: archive[name][()] for name in archive.files}


def waypoints_of(
    trajectory: Any, joints: Sequence[str], goal: Array
) -> tuple[list[float], list[Array]]:
    """Returns a JointTrajectory's times and postures. A joint that it leaves out keeps its goal."""
    times_s: list[float] = []
    postures: list[Array] = []
    if set(trajectory.joint_names).isdisjoint(joints):  # another head's
        return times_s, postures
    for point in trajectory.points:
        named = dict(zip(trajectory.joint_names, point.positions, strict=False))
        given = np.array([named.get(joint, np.nan) for joint in joints])
        goal = np.where(np.isfinite(given), given, goal)
        times_s.append(nanoseconds(point.time_from_start) / 1e9)
        postures.append(goal)
    return times_s, postures
