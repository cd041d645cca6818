"""How far near and far things stray from the one depth that the lens's offset was fitted for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.estimation.spherical.belief import PARALLAX_CELL
from learn_to_look.estimation.spherical.room.links import Keyframe
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens

_LEAST_TURN = 0.1  # of the view
_LEAST_LINKS = 3
_CAUTION = 2.0  # what links agree on is a lower bound, and the nearest things are not matched


def parallax_map(keyframes: Sequence[Keyframe], lens: Lens) -> Array:
    """A row for each cell of the world: a direction in it, and radians of stray for each of turn.

    A near thing strays the same way in every link that shows it, while a false match or someone
    walking by does not. So a cell counts only what most of its links agree on.
    """
    rows: list[tuple[Array, Array, Array]] = []
    for holder, fit in ((each, link.quadratic) for each in keyframes for link in each.links):
        turn_rad = np.sqrt(max(2 - 2 * fit.R_b_a[2, 2], 0)) if fit else 0.0
        if fit and turn_rad > _LEAST_TURN * lens.view_rad.min():
            in_world = fit.directions_b @ holder.R_world_camera.T
            rates = fit.strays_px / (turn_rad * lens.focal_px)
            rows.append((np.full(len(rates), len(rows)), in_world, rates))
    if not rows:
        return np.zeros((0, 4))
    links, directions, strays = (np.concatenate(column) for column in zip(*rows, strict=True))
    keys = np.floor(directions / (PARALLAX_CELL * lens.view_rad.max())) @ (1, 1e3, 1e6)
    _, first, cells = np.unique(keys, return_index=True, return_inverse=True)
    agreed = np.full(len(first), -np.inf)
    for stray in strays.T:
        told = np.isfinite(stray)
        pairs, (of_link,), _ = _quantiles((cells * len(rows) + links)[told], stray[told], [0.5])
        cell, (low, high), counts = _quantiles(pairs // len(rows), of_link, [0.2, 0.8])
        rate = np.where(counts >= _LEAST_LINKS, np.maximum(low, -high).clip(0), -np.inf)
        agreed[cell] = np.maximum(agreed[cell], rate)
    return np.column_stack([directions[first], _CAUTION * agreed])[agreed >= 0]


def strays_px(residuals: Array, by_offset: Array) -> Array:
    """Each residual, signed as each axis of a lens offset would move it; NaN if it hardly would."""
    telling = np.abs(by_offset) > 0.3 * np.abs(by_offset).max(0)
    return np.where(telling, residuals[:, None] * np.sign(by_offset), np.nan)


def _quantiles(keys: Array, values: Array, shares: list[float]) -> tuple[Array, Array, Array]:
    """Each key, quantiles of its values, and their count."""
    order = np.lexsort((values, keys))
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return distinct, values[order][starts + np.outer(shares, counts).astype(int)], counts
