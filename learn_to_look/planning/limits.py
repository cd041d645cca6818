"""The servos' limits, and postures within them.

A joint with no end stop has the limits (-inf, inf), and its set-points are radians.
"""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.geometry.arrays import Array


def checked_limits(limits: ArrayLike, servos: int = 2) -> Array:
    bounds = np.array(limits, float)
    if (
        bounds.shape != (servos, 2)
        or not (bounds[:, 0] < bounds[:, 1]).all()
        or (np.isinf(bounds[:, 0]) != np.isinf(bounds[:, 1])).any()
    ):
        raise ValueError(f"limits must be (low, high) for each of {servos} servos, not {limits!r}")
    return bounds


def one_turn(limits: ArrayLike, posture: ArrayLike = 0) -> Array:
    """Finite limits: a joint with no end stop has half a turn each way from a posture."""
    around = np.asarray(posture)[..., None] + np.array([-np.pi, np.pi])
    return np.where(np.isinf(limits), around, limits)


def short_way(postures: Array, limits: Array, start: Array) -> Array:
    """The same postures, less the whole turns that joints with no end stop can spare."""
    turns = np.rint((postures - start) / (2 * np.pi)) * np.isinf(limits[:, 0])
    return np.asarray(postures - 2 * np.pi * turns)


def posture_grid(limits: Array, count: int) -> Array:
    """Postures (count, count, servos) over the first two servos' ranges, the rest in the middle."""
    limits = one_turn(limits)
    postures = np.tile(limits.mean(1), (count, count, 1))
    for servo, steps in enumerate(np.linspace(limits[:2, 0], limits[:2, 1], count).T):
        postures[..., servo] = np.expand_dims(steps, 1 - servo)
    return postures


def spread_postures(limits: Array, most: int) -> Array:
    """About so many postures (n, servos), on a grid from limit to limit of every servo."""
    low, high = one_turn(limits).T
    steps = np.linspace(low, high, max(round(most ** (1 / len(limits))), 2)).T
    return np.array(list(product(*steps)))


def brownian_step(posture: Array, limits: Array, rng: np.random.Generator, step: float) -> Array:
    """A random step, reflected at the limits."""
    low = limits[:, 0]
    span = np.ptp(limits, axis=1)
    share = ((posture - low) / span).clip(0, 1) + rng.normal(0, step, len(span))
    reflected: Array = low + span * np.abs((share + 1) % 2 - 1)
    return reflected.clip(*limits.T)
