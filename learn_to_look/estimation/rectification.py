"""Rectifying stereo pairs for ROS's stereo tools, so that a point has the same row in both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera

_ALIGNED = 0.9  # the cosine of 26 degrees: a pair's views and rows are at least as parallel


def with_rectification(
    cameras: Sequence[Camera], poses: Sequence[Array], carriers: Sequence[object]
) -> list[Camera]:
    """Returns the cameras, with a rectification and a projection for those in a stereo pair.

    A pair is two cameras of one size, side by side, that the same joints carry. `poses` are all in
    one frame, and two cameras' `carriers` are equal if the same joints carry them.
    """
    result = list(cameras)
    for first, second in combinations(range(len(result)), 2):
        T_first_second = np.linalg.solve(poses[first], poses[second])
        left, right = (first, second) if T_first_second[0, 3] > 0 else (second, first)
        if carriers[left] != carriers[right] or result[left].size != result[right].size:
            continue
        if result[left].stereo or result[right].stereo:
            continue
        T_right_left = np.linalg.solve(poses[right], poses[left])
        if _is_side_by_side(T_right_left):
            result[left], result[right] = _rectified(result[left], result[right], T_right_left)
    return result


def _is_side_by_side(T_right_left: Array) -> bool:
    """Returns whether two cameras look the same way, with their baseline along the rows."""
    baseline = T_right_left[:3, 3]
    is_parallel = T_right_left[:3, :3].diagonal().min() > _ALIGNED
    return bool(is_parallel and -baseline[0] > _ALIGNED * np.linalg.norm(baseline))


def _rectified(left: Camera, right: Camera, T_right_left: Array) -> tuple[Camera, Camera]:
    rotation = T_right_left[:3, :3].copy()
    translation = T_right_left[:3, 3:].copy()
    R1, R2, P1, P2 = cv2.stereoRectify(
        *_pinhole(left), *_pinhole(right), left.size, rotation, translation, alpha=0
    )[:4]
    return replace(left, stereo=(R1, P1)), replace(right, stereo=(R2, P2))


def _pinhole(camera: Camera) -> tuple[Array, Array]:
    """Returns the camera matrix and the distortion to rectify with.

    The distortion only chooses the zoom. A fisheye gets none, and keeps the scale of its middle.
    """
    return camera.matrix, camera.distortion if camera.model == "plumb_bob" else np.zeros(5)
