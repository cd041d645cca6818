"""The servos' limits, and postures within them."""

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.geometry.arrays import Array


def checked_limits(limits: ArrayLike) -> Array:
    bounds = np.array(limits, float)
    if bounds.shape != (2, 2) or not np.isfinite(bounds).all() or (np.diff(bounds) <= 0).any():
        raise ValueError(f"limits must be (low, high) for each of two servos, not {limits!r}")
    return bounds


def posture_grid(limits: Array, count: int) -> Array:
    """Postures (count, count, 2) from limit to limit."""
    return np.stack(
        np.meshgrid(*np.linspace(limits[:, 0], limits[:, 1], count).T, indexing="ij"), -1
    )


def brownian_step(posture: Array, limits: Array, rng: np.random.Generator, step: float) -> Array:
    """A random step, reflected at the limits."""
    low, span = limits[:, 0], np.ptp(limits, axis=1)
    share = ((posture - low) / span).clip(0, 1) + rng.normal(0, step, 2)
    reflected: Array = low + span * np.abs((share + 1) % 2 - 1)
    return reflected.clip(*limits.T)
