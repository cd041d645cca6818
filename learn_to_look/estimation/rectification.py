"""Stereo pairs, as ROS's stereo tools take them: rectified, so that a point has one row in both."""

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
    """A pair is two cameras of one size, side by side, that the same joints carry.

    `poses` are all in one frame, and `carriers` are equal where the joints are.
    """
    lenses = list(cameras)
    for pair in combinations(range(len(lenses)), 2):
        left, right = pair if np.linalg.solve(*(poses[i] for i in pair))[0, 3] > 0 else pair[::-1]
        T_right_left = np.linalg.solve(poses[right], poses[left])
        turn = T_right_left[:3, :3].copy()
        shift = T_right_left[:3, 3].copy()
        one = lenses[left]
        other = lenses[right]
        is_rigid = carriers[left] == carriers[right] and one.size == other.size
        is_beside = turn.diagonal().min() > _ALIGNED and -shift[0] > _ALIGNED * np.linalg.norm(
            shift
        )
        if is_rigid and is_beside and not (one.stereo or other.stereo):
            R1, R2, P1, P2, *_ = cv2.stereoRectify(
                *_pinhole(one), *_pinhole(other), one.size, turn, shift[:, None], alpha=0
            )
            lenses[left] = replace(one, stereo=(R1, P1))
            lenses[right] = replace(other, stereo=(R2, P2))
    return lenses


def _pinhole(camera: Camera) -> tuple[Array, Array]:
    """The distortion only chooses the zoom, so a fisheye keeps the scale that its middle has."""
    return camera.matrix, camera.distortion if camera.model == "plumb_bob" else np.zeros(5)
