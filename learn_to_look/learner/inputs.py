"""Validation of a learner's arguments."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array


def checked(values: ArrayLike, shape: tuple[int, ...], what: str) -> Array:
    """Returns a float array of that shape, or raises a ValueError that names `what`."""
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        dimensions = "x".join(str(length) for length in shape)
        raise ValueError(f"{what} must be {dimensions} finite numbers, not {values!r}")
    return array


def checked_pose(values: ArrayLike, what: str) -> Array:
    """Returns a 4x4 transform with an orthonormal rotation, or raises ValueError."""
    pose = checked(values, (4, 4), what)
    if not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3):
        raise ValueError(f"{what} must hold a rotation, not {pose[:3, :3].tolist()}")
    return pose


def model_input(
    view: View, trail: Array, posture_sigma: ArrayLike, belief: Belief, mask: Array | None
) -> tuple[View, Array, Array]:
    """Returns what a model locates: the masked view, the trail, and a sigma for each servo."""
    check_size(view, belief)
    trail = np.array(trail, float)
    masked = view.masked(mask if view.camera == 0 else None)
    return masked, trail, np.asarray(posture_sigma, float) + np.zeros_like(trail[-1])


def check_size(view: View, belief: Belief) -> None:
    """Raises ValueError unless the view has the frame size of its camera's calibration."""
    size = belief.of(view.camera).size
    if view.size != size:
        raise ValueError(
            f"this calibration is for frames of {size[0]}x{size[1]},"
            f" not {view.size[0]}x{view.size[1]}"
        )
