"""The depths that have been learned in a room, and the depth along any ray from them.

Lengths are in units of the room's typical distance, so a typical inverse depth is 1.
"""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array

NO_DEPTHS = np.zeros((0, 4), np.float32)
USUAL_SPREAD = 0.35  # one sigma of inverse depth, in a room that has not been measured

NEIGHBOURS = 8
SLOPE_PER_RAD = 1.0  # how fast a surface's inverse depth changes, as a share: a slanted floor's
_PLACES_SPREAD = 0.3  # one sigma of the typical inverse depth, from one place to the next
_SAME_SURFACE = 0.1  # a share of inverse depth; neighbours further from the median count for less


def inverse_depths(points: Array, spread: float, origin: Array, rays: Array) -> tuple[Array, Array]:
    """The inverse depth along unit rays (n, 3) and its sigma, from rows of (x, y, z, sigma).

    The nearest points decide. Where they disagree, as at an outline, the sigma says so; and far
    from all of them, the answer is the typical depth, give or take `spread`.
    """
    if len(points) <= NEIGHBOURS:
        return np.ones(len(rays)), np.full(len(rays), spread)
    towards = points[:, :3] - origin.astype(np.float32)
    inverse = 1 / np.sqrt(np.einsum("ni,ni->n", towards, towards))
    towards = towards * inverse[:, None]
    rays = rays.astype(np.float32)
    around = np.argsort(-(towards @ rays.mean(0)))[: max(len(points) // 5, 2 * NEIGHBOURS)]
    cosines = rays @ towards[around].T
    nearest = np.argpartition(-cosines, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
    angles2 = (2 - 2 * np.take_along_axis(cosines, nearest, 1)).clip(0)
    values = inverse[around[nearest]]
    sigmas = points[around[nearest], 3]
    weights = 1 / (sigmas**2 + SLOPE_PER_RAD**2 * angles2 + 1e-5)
    distances = (np.abs(values[:, :, None] - values[:, None]) * weights[:, None]).sum(2)
    median = np.take_along_axis(values, distances.argmin(1)[:, None], 1)
    kept = weights / (1 + ((values - median) / (_SAME_SURFACE * median)) ** 2)
    mean = (kept * values).sum(1) / kept.sum(1)
    scatter = (weights * (values - mean[:, None]) ** 2).sum(1) / weights.sum(1)
    remoteness = 1 / (1 + weights.max(1) * spread**2)
    mean += remoteness * (1 - mean)
    return mean.astype(float), np.sqrt(scatter + remoteness * spread**2).astype(float)


def inverse_depth_elsewhere(spread: float) -> tuple[float, float]:
    """The median and sigma in a place not yet seen. A few near things put the mean above most."""
    sigma = float(np.hypot(spread, _PLACES_SPREAD))
    return 1 / float(np.hypot(1, sigma)), sigma
