"""The depths that have been learned in a room, and the depth along any ray from them.

Lengths are in units of the room's typical distance, so a typical inverse depth is 1.
"""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array

NO_DEPTHS = np.zeros((0, 4), np.float32)

NEIGHBOURS = 8  # points that decide the depth along a ray
SLOPE_PER_RAD = 1.0  # how fast a surface's inverse depth changes, as a share: a slanted floor's
_PLACES_SPREAD = 0.3  # one sigma of the typical inverse depth, from one place to the next
_SAME_SURFACE = 0.1  # a share of inverse depth; neighbours further from the median count for less


def inverse_depths(points: Array, spread: float, origin: Array, rays: Array) -> tuple[Array, Array]:
    """Returns the inverse depths along unit rays (n, 3), and their sigmas.

    `points` has rows of (x, y, z, sigma), and those nearest to a ray decide. Where they disagree,
    as at an outline, the sigma says so. Far from all of them, the answer is the typical depth, give
    or take `spread`.
    """
    if len(points) <= NEIGHBOURS:
        return np.ones(len(rays)), np.full(len(rays), spread)
    towards = points[:, :3] - origin.astype(np.float32)
    inverse = 1 / np.sqrt(np.einsum("ni,ni->n", towards, towards))
    towards = towards * inverse[:, None]
    rays = rays.astype(np.float32)
    # The rays belong to one picture, so only the points around their mean need to be searched.
    around = np.argsort(-(towards @ rays.mean(0)))[: max(len(points) // 5, 2 * NEIGHBOURS)]
    cosines = rays @ towards[around].T
    nearest = np.argpartition(-cosines, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
    angles2 = (2 - 2 * np.take_along_axis(cosines, nearest, 1)).clip(0)
    values = inverse[around[nearest]]
    sigmas = points[around[nearest], 3]
    weights = 1 / (sigmas**2 + SLOPE_PER_RAD**2 * angles2 + 1e-5)
    # The mean is taken over the surface that the weighted median lies on.
    distances = (np.abs(values[:, :, None] - values[:, None]) * weights[:, None]).sum(2)
    median = np.take_along_axis(values, distances.argmin(1)[:, None], 1)
    kept = weights / (1 + ((values - median) / (_SAME_SURFACE * median)) ** 2)
    mean = (kept * values).sum(1) / kept.sum(1)
    scatter = (weights * (values - mean[:, None]) ** 2).sum(1) / weights.sum(1)
    remoteness = 1 / (1 + weights.max(1) * spread**2)
    mean += remoteness * (1 - mean)
    return mean.astype(float), np.sqrt(scatter + remoteness * spread**2).astype(float)


def inverse_depth_elsewhere(spread: float) -> tuple[float, float]:
    """Returns the median inverse depth in a place not yet seen, and its sigma.

    The median is below the mean of 1, which a few near things raise.
    """
    sigma = float(np.hypot(spread, _PLACES_SPREAD))
    return 1 / float(np.hypot(1, sigma)), sigma
