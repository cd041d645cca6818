"""The servos' limits, and postures within them.

A joint with no end stop has the limits (-inf, inf), and its set-points are radians.
"""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.geometry.arrays import Array


def checked_limits(limits: ArrayLike, servos: int = 2) -> Array:
    """Returns the limits as an array (servos, 2), or raises ValueError."""
    bounds = np.array(limits, float)
    if bounds.shape == (servos, 2):
        low, high = bounds.T
        if (low < high).all() and (np.isinf(low) == np.isinf(high)).all():
            return bounds
    raise ValueError(f"limits must be (low, high) for each of {servos} servos, not {limits!r}")


def finite_limits(limits: ArrayLike, posture: ArrayLike = 0) -> Array:
    """Returns finite limits: a joint with no end stop gets half a turn each way from a posture."""
    around = np.asarray(posture)[..., None] + np.array([-np.pi, np.pi])
    return np.where(np.isinf(limits), around, limits)


def short_way(postures: Array, limits: Array, start: Array) -> Array:
    """Returns the postures, with each joint that has no end stop within half a turn of `start`."""
    turns = np.where(np.isinf(limits[:, 0]), np.rint((postures - start) / (2 * np.pi)), 0.0)
    return np.asarray(postures - 2 * np.pi * turns)


def posture_grid(limits: Array, count: int) -> Array:
    """Returns postures (count, count, servos) over the first two servos, with the rest centred."""
    limits = finite_limits(limits)
    postures = np.tile(limits.mean(1), (count, count, 1))
    for servo, steps in enumerate(np.linspace(limits[:2, 0], limits[:2, 1], count).T):
        postures[..., servo] = np.expand_dims(steps, 1 - servo)
    return postures


def spread_postures(limits: Array, count: int) -> Array:
    """Returns about `count` postures (n, servos), on a grid from limit to limit of every servo."""
    low, high = finite_limits(limits).T
    per_servo = max(round(count ** (1 / len(limits))), 2)
    return np.array(list(product(*np.linspace(low, high, per_servo).T)))


def brownian_step(posture: Array, limits: Array, rng: np.random.Generator, step: float) -> Array:
    """Returns the posture after a random step, reflected at the limits.

    `step` is one sigma, as a share of each servo's range.
    """
    low = limits[:, 0]
    span = np.ptp(limits, axis=1)
    share = ((posture - low) / span).clip(0, 1) + rng.normal(0, step, len(span))
    reflected: Array = low + span * np.abs((share + 1) % 2 - 1)
    return reflected.clip(*limits.T)
