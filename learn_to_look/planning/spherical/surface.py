"""How far along a line a spot has moved from one picture to another, given its surroundings.

The surroundings are cut into sectors, and those into rings. Each cell is correlated at every place
on the line. Then each sector passes its verdict inwards: from cell to cell a surface slopes a
little, or ends at an outline, which is likelier where the picture has an edge. So a blank spot
takes the depth of what is around it, and stays in doubt where that disagrees.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from learn_to_look.estimation.patches import PIXELS_FOR_EACH_SAMPLE
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import rescale

_RADII_PX = np.array([2.9, 6, 10, 15, 22, 31, 43, 58, 76])  # of the picture: the spot, then rings
_SECTORS = 8
_MOST_SAMPLES = 12.0  # a larger cell is too slanted to say more
_LEAST_UNLIKENESS = 0.02  # no two pictures of a cell agree better
_OUTLINE_CHANCES = 0.02, 0.4  # in a smooth cell, and in one with a sharp edge
_EDGE_GREY = 6.0  # the slope, for each pixel, from which an edge counts as sharp
_SHARED = 0.5  # the worth of a sector, since neighbours cross the same outline
_DISSENT = 2.0  # the odds by which a sector must prefer another step


def _cells() -> tuple[Array, Array]:
    """The sample points, cell by cell, and where each cell begins. Far ones are sparser."""
    reach = int(_RADII_PX[-1])
    x, y = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    ring = np.searchsorted(_RADII_PX, np.hypot(x, y))
    sector = np.rint(np.arctan2(y, x) / (2 * np.pi) * _SECTORS).astype(int) % _SECTORS
    stride = 1 + ring // 4
    kept = (ring < len(_RADII_PX)) & (x % stride == 0) & (y % stride == 0)
    cell = np.where(ring, 1 + (ring - 1) * _SECTORS + sector, 0)[kept]
    order = np.argsort(cell, kind="stable")
    return np.c_[x, y][kept][order].astype(float), np.unique(cell[order], return_index=True)[1]


_POINTS, _STARTS = _cells()


@dataclass(frozen=True, eq=False)
class Surface:
    """A spot may be taken for the wrong side of an outline, since the edge moves with the nearer.

    So `rivals` has the steps of the other surfaces that come up to the spot.
    """

    chances: Array  # of each step
    nats: float  # the line's evidence
    rivals: Array


def posterior(
    first: View,
    later: View,
    pixel: Array,
    line: Callable[[Array], tuple[Array, Array]],
    steps: Array,
    prior: Array,
    slopes: Array,
) -> Surface:
    """Returns how far a pixel of the first frame has moved.

    `line` gives, for such pixels, their places in the later frame and their motion for a step of 1.
    `slopes` is one sigma of how a surface's step changes for each pixel of the picture.
    """
    around = pixel + _POINTS / first.scale
    origins, motions = (each.astype(np.float32) for each in line(around))
    places = origins + steps[:, None, None].astype(np.float32) * motions
    own, edges = _grey_and_edges(first, around)
    likelihoods = _likelihoods(own, _sample(later, places))
    outlines = np.interp(edges, (0, _EDGE_GREY), _OUTLINE_CHANCES)[1:].reshape(-1, _SECTORS, 1)
    rings = likelihoods[1:].reshape(-1, _SECTORS, len(steps))
    gaps2 = (steps[:, None] - steps) ** 2
    verdicts = np.ones(rings.shape[1:])
    nats = 0.0
    for ring in reversed(range(len(rings))):
        sloping = np.exp(-gaps2 / (2 * (slopes * _RADII_PX[ring] / 2) ** 2 + gaps2[0, 1]))
        verdicts = verdicts * rings[ring]
        verdicts /= (evidence := verdicts @ prior[:, None])
        nats += np.log(evidence).sum()
        verdicts = verdicts @ (sloping / sloping.sum(0)) * (1 - outlines[ring]) + outlines[ring]
    chances = prior * likelihoods[0] * (verdicts**_SHARED).prod(0)
    nats += np.log(chances.sum())
    chances /= chances.sum()
    median = np.searchsorted(chances.cumsum(), 0.5)
    theirs = (verdicts * prior).argmax(1)
    dissents = verdicts[np.arange(_SECTORS), theirs] > _DISSENT * verdicts[:, median]
    return Surface(chances, float(nats), steps[theirs[dissents]])


def _likelihoods(own: Array, seen: Array) -> Array:
    """(cells, steps). What is masked or beyond a picture's edge, at any step, does not count."""
    valid = np.isfinite(own + seen.sum(0))
    a, b = np.where(valid, own[None], 0.0), np.where(valid, seen, 0.0)
    count = np.add.reduceat(valid, _STARTS, dtype=float).clip(1)
    sum_a, sum_b, aa, ab, bb = (
        np.add.reduceat(each, _STARTS, 1, float) for each in (a, b, a * a, a * b, b * b)
    )
    shared = (ab - sum_a * sum_b / count).clip(0)
    likeness = shared**2 / ((aa - sum_a**2 / count) * (bb - sum_b**2 / count) + 1e-3).clip(1e-3)
    samples = np.minimum(count / PIXELS_FOR_EACH_SAMPLE, _MOST_SAMPLES)
    nats = -samples / 2 * np.log((1 - likeness).clip(0) + _LEAST_UNLIKENESS)
    return np.asarray(np.exp(nats).T)


def _grey_and_edges(view: View, pixels: Array) -> tuple[Array, Array]:
    """The grey at each point, and its steepest slope in each cell."""
    steps = np.array([[0.0, 0], [1, 0], [0, 1]]) / view.scale
    grey = _sample(view, pixels + steps[:, None])
    return grey[0], np.maximum.reduceat(np.nan_to_num(np.hypot(*grey[1:] - grey[0])), _STARTS)


def _sample(view: View, pixels: Array) -> Array:
    picture = np.where(view.visible(view.levels[0].shape), view.levels[0], np.float32(np.nan))
    places = rescale(pixels, view.scale).astype(np.float32)
    grey = cv2.remap(picture, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, np.nan)
    return np.asarray(grey)
