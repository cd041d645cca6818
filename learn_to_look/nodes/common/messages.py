"""Conversions between messages and arrays that more than one node needs."""

from __future__ import annotations

import io
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from cv_bridge import CvBridge
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import quaternion
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.storage.depth_encodings import decode_depth, to_millimetres
from learn_to_look.storage.encodings import decode

_BRIDGE = CvBridge()


def depth_message(depth_m: Array, header: Header) -> Image:
    """Returns a 16UC1 image of the depth, in millimetres."""
    height, width = depth_m.shape
    data = array("B", to_millimetres(depth_m).astype("<u2").tobytes())
    return Image(
        header=header, height=height, width=width, encoding="16UC1", step=2 * width, data=data
    )


def depth_of(frame: Any) -> Array | None:
    """Returns a HeadFrame's depth in metres, or None if it has none."""
    return decode_depth(frame.depth) if frame.depth.data else None


def grey_detail_of(frame: Any) -> Array:
    """Returns a HeadFrame's larger picture, with one channel."""
    return decode(frame.detail)[..., 0].copy()


def image_message(picture: Array, header: Header) -> Image:
    """Returns the message for a uint8 picture, grey or BGR."""
    image = _BRIDGE.cv2_to_imgmsg(picture, "bgr8" if picture.ndim == 3 else "mono8")
    image.header = header
    return image


def floats(values: Any) -> list[float]:
    """Returns an array's values as a flat list, row by row."""
    flat: list[float] = np.asarray(values, float).ravel().tolist()
    return flat


def trail_of(message: Any, joints: int = 0) -> Array:
    """Returns a message's trail, with one posture in each row.

    `joints` defaults to the length of the message's posture. An unknown posture gives no rows.
    """
    columns = joints or len(message.posture) or 1  # numpy cannot reshape to (-1, 0)
    return np.array(message.trail).reshape(-1, columns)


def pose_message(pose: Array) -> Pose:
    """Returns the message for a 4x4 transform, or for a 3x3 rotation at the origin."""
    x, y, z, w = floats(quaternion(pose[:3, :3]))
    orientation = Quaternion(x=x, y=y, z=z, w=w)
    x, y, z = floats(pose[:3, 3]) if pose.shape[1] == 4 else (0.0, 0.0, 0.0)
    return Pose(position=Point(x=x, y=y, z=z), orientation=orientation)


def transform_message(T_parent_child: Array, header: Header, child: str) -> TransformStamped:
    """Returns a transform for TF. The header's frame is the parent."""
    pose = pose_message(T_parent_child)
    shift = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
    transform = Transform(translation=shift, rotation=pose.orientation)
    return TransformStamped(header=header, child_frame_id=child, transform=transform)


def arrow_message(optical_pose: Array) -> Pose:
    """Returns an optical frame's pose with x forward, since RViz draws a pose's arrow along x."""
    arrow = optical_pose.copy()
    arrow[:3, :3] = optical_pose[:3, [2, 0, 1]] * (1, -1, -1)  # forward, left and up
    return pose_message(arrow)


def pack(fields: Mapping[str, Any]) -> array[int]:
    """Returns named arrays as the bytes of an .npz archive, for a message's `archive` field."""
    archive = io.BytesIO()
    np.savez(archive, **fields)
    return array("B", archive.getvalue())


def unpack(data: array[int]) -> dict[str, Any]:
    """Returns the named arrays that `pack` was given, with those of no dimension as scalars."""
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
