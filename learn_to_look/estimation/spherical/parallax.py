"""How far near and far things stray from the one depth that the lens's offset was fitted for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.estimation.spherical.links import Keyframe
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens

_CELLS_IN_VIEW = 6
_LEAST_TURN = 0.1  # of the view
_LEAST_LINKS = 3
_CAUTION = 1.5  # the nearest things stray too far to be matched at all


def misfit(keyframes: Sequence[Keyframe], lens: Lens) -> float:
    """Radians of residual for each radian of turn, over the cells of the world.

    A near thing strays the same way in every link that shows it, while a false match or someone
    walking by does not. So a cell counts only what most of its links agree on. The mean is of
    fourth powers, since the sigma that it feeds has to cover the few near things.
    """
    fitted = [(k, link.quadratic) for k in keyframes for link in k.links if link.quadratic]
    turns = [np.sqrt(max(2 - 2 * each.R_b_a[2, 2], 0)) for _, each in fitted]
    rows = [
        (np.full(len(each.strays_px), index), each.directions_b @ holder.R_world_camera.T, each.strays_px / turn)
        for index, ((holder, each), turn) in enumerate(zip(fitted, turns, strict=True))
        if turn > _LEAST_TURN * lens.view_rad.min()
    ]
    if not rows:
        return 0.0
    links, directions, strays = (np.concatenate(column) for column in zip(*rows, strict=True))
    cells = np.floor(directions * _CELLS_IN_VIEW / lens.view_rad.max()) @ (1, 1e3, 1e6)
    worst = 0.0
    for stray in strays.T:
        told = np.isfinite(stray)
        pairs, (of_link,), _ = _quantiles((cells * len(fitted) + links)[told], stray[told], [0.5])
        _, (low, high), counts = _quantiles(pairs // len(fitted), of_link, [0.2, 0.8])
        agreed = np.maximum(low, -high).clip(0)[counts >= _LEAST_LINKS]
        worst = max(worst, float((agreed**4).sum() / max(len(agreed), 1)) ** 0.25)
    return _CAUTION * worst / lens.focal_px


def strays_px(residuals: Array, by_offset: Array) -> Array:
    """Each residual, signed as each axis of a lens offset would move it; NaN where it hardly would."""
    telling = np.abs(by_offset) > 0.3 * np.abs(by_offset).max(0)
    return np.where(telling, residuals[:, None] * np.sign(by_offset), np.nan)


def _quantiles(keys: Array, values: Array, shares: list[float]) -> tuple[Array, Array, Array]:
    """Each key, quantiles of its values, and their count."""
    order = np.lexsort((values, keys))
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return distinct, values[order][starts + np.outer(shares, counts).astype(int)], counts
