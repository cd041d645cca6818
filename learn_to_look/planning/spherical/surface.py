"""How far along a line a spot has moved from one picture to another, given its surroundings.

The surroundings are cut into sectors, and those into rings. Each cell is correlated at every place
on the line. Then each sector passes a message inwards, as in belief propagation: from cell to cell
a surface slopes a little, or ends at an outline, which is likelier where the picture has an edge.
So a blank spot takes the depth of what is around it, and stays uncertain where that disagrees.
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
_MAX_SAMPLES = 12.0  # a larger cell is too slanted to say more
_MIN_DISSIMILARITY = 0.02  # no two pictures of a cell agree better
_OUTLINE_CHANCES = 0.02, 0.4  # in a smooth cell, and in one with a sharp edge
_EDGE_GREY = 6.0  # the slope, for each pixel, from which an edge counts as sharp
_SHARED = 0.5  # the weight of a sector, since neighbours cross the same outline
_DISSENT = 2.0  # the odds by which a sector must prefer another step


def _cells() -> tuple[Array, Array]:
    """Returns the sample points, cell by cell, and where each cell begins. Far ones are sparser."""
    reach = int(_RADII_PX[-1])
    x, y = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    ring = np.searchsorted(_RADII_PX, np.hypot(x, y))
    sector = np.rint(np.arctan2(y, x) / (2 * np.pi) * _SECTORS).astype(int) % _SECTORS
    stride = 1 + ring // 4
    kept = (ring < len(_RADII_PX)) & (x % stride == 0) & (y % stride == 0)
    cell = np.where(ring > 0, 1 + (ring - 1) * _SECTORS + sector, 0)[kept]
    order = np.argsort(cell, kind="stable")
    _, starts = np.unique(cell[order], return_index=True)
    return np.c_[x, y][kept][order].astype(float), starts


_POINTS, _STARTS = _cells()


@dataclass(frozen=True, eq=False)
class Surface:
    """The posterior of a spot's step along the line.

    A spot may be taken for the wrong side of an outline, since the edge moves with the nearer side.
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
    origins, motions = line(around)
    moves = steps[:, None, None].astype(np.float32) * motions.astype(np.float32)
    places = origins.astype(np.float32) + moves
    own, edges = _grey_and_edges(first, around)
    likelihoods = _likelihoods(own, _sample(later, places))
    outlines = np.interp(edges, (0, _EDGE_GREY), _OUTLINE_CHANCES)[1:].reshape(-1, _SECTORS, 1)
    rings = likelihoods[1:].reshape(-1, _SECTORS, len(steps))
    gaps2 = (steps[:, None] - steps) ** 2
    messages = np.ones(rings.shape[1:])
    nats = 0.0
    for ring in reversed(range(len(rings))):
        sloping = np.exp(-gaps2 / (2 * (slopes * _RADII_PX[ring] / 2) ** 2 + gaps2[0, 1]))
        messages = messages * rings[ring]
        evidence = messages @ prior[:, None]
        messages /= evidence
        nats += np.log(evidence).sum()
        messages = messages @ (sloping / sloping.sum(0)) * (1 - outlines[ring]) + outlines[ring]
    chances = prior * likelihoods[0] * (messages**_SHARED).prod(0)
    nats += np.log(chances.sum())
    chances /= chances.sum()
    median = np.searchsorted(chances.cumsum(), 0.5)
    preferred = (messages * prior).argmax(1)
    dissents = messages[np.arange(_SECTORS), preferred] > _DISSENT * messages[:, median]
    return Surface(chances, float(nats), steps[preferred[dissents]])


def _likelihoods(own: Array, seen: Array) -> Array:
    """Returns the likelihoods (cells, steps), from each cell's normalised cross-correlation.

    A point that is masked or beyond a picture's edge, at any step, does not count.
    """
    valid = np.isfinite(own + seen.sum(0))
    a = np.where(valid, own[None], 0.0)
    b = np.where(valid, seen, 0.0)
    count = np.add.reduceat(valid, _STARTS, dtype=float).clip(1)
    sum_a = _cell_sums(a)
    sum_b = _cell_sums(b)
    scatter_a = _cell_sums(a * a) - sum_a**2 / count
    scatter_b = _cell_sums(b * b) - sum_b**2 / count
    scatter_ab = (_cell_sums(a * b) - sum_a * sum_b / count).clip(0)
    correlation2 = scatter_ab**2 / (scatter_a * scatter_b + 1e-3).clip(1e-3)
    samples = np.minimum(count / PIXELS_FOR_EACH_SAMPLE, _MAX_SAMPLES)
    nats = -samples / 2 * np.log((1 - correlation2).clip(0) + _MIN_DISSIMILARITY)
    return np.asarray(np.exp(nats).T)


def _cell_sums(values: Array) -> Array:
    """Returns the sums (steps, cells) of values (steps, points)."""
    return np.asarray(np.add.reduceat(values, _STARTS, axis=1, dtype=float))


def _grey_and_edges(view: View, pixels: Array) -> tuple[Array, Array]:
    """Returns the grey level at each point, and its steepest gradient in each cell."""
    steps = np.array([[0.0, 0], [1, 0], [0, 1]]) / view.scale
    grey, right, below = _sample(view, pixels + steps[:, None])
    gradients = np.nan_to_num(np.hypot(right - grey, below - grey))
    return grey, np.maximum.reduceat(gradients, _STARTS)


def _sample(view: View, pixels: Array) -> Array:
    """Returns the grey levels at pixels of the frame: NaN where it is masked, and outside it."""
    picture = np.where(view.visible(view.levels[0].shape), view.levels[0], np.float32(np.nan))
    places = rescale(pixels, view.scale).astype(np.float32)
    grey = cv2.remap(picture, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, np.nan)
    return np.asarray(grey)
