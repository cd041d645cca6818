"""Checks of what a learner is given."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array


def checked(values: ArrayLike, shape: tuple[int, ...], what: str) -> Array:
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(
            f"{what} must be {'x'.join(map(str, shape))} finite numbers, not {values!r}"
        )
    return array


def checked_pose(values: ArrayLike, what: str) -> Array:
    pose = checked(values, (4, 4), what)
    if not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3):
        raise ValueError(f"{what} must hold a rotation, not {pose[:3, :3].tolist()}")
    return pose


def model_input(
    view: View, trail: Array, posture_sigma: ArrayLike, belief: Belief, mask: Array | None
) -> tuple[View, Array, Array]:
    """As a model takes it."""
    check_size(view, belief)
    trail = np.array(trail, float)
    masked = view.masked(None if view.camera else mask)
    return masked, trail, np.asarray(posture_sigma, float) + 0 * trail[-1]


def check_size(view: View, belief: Belief) -> None:
    if view.size != (size := belief.of(view.camera).size):
        raise ValueError(
            "this calibration is for frames of {}x{}, not {}x{}".format(*size, *view.size)
        )
