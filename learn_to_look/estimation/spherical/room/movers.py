"""Which parts of each keyframe show things that move: those whose patches its links have lost."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.geometry.arrays import Array

_REACH_TILES = 1.0  # one sigma: a link tries only some of the tiles, so each speaks for those near
_LEAST_VOTES = 0.05  # a lone patch that is lost gives its own tile three times this


def mark_movers(keyframes: Sequence[Keyframe]) -> None:
    """Sets each keyframe's `moving` mask, from its present links alone."""
    found: dict[Keyframe, list[Array]] = {keyframe: [] for keyframe in keyframes}
    lost: dict[Keyframe, list[Array]] = {keyframe: [] for keyframe in keyframes}
    for holder in keyframes:
        for link in holder.links:
            for pixels, matches in ((found, link.matches), (lost, link.lost)):
                pixels[holder].append(matches.pixels_b)
                pixels[link.partner].append(matches.pixels_a)
    for keyframe in keyframes:
        votes = _counts(keyframe, lost[keyframe]) - _counts(keyframe, found[keyframe])
        keyframe.moving = cv2.GaussianBlur(votes, (0, 0), _REACH_TILES) > _LEAST_VOTES


def _counts(keyframe: Keyframe, pixels: list[Array]) -> Array:
    """Returns how many of the pixels fall into each tile of a keyframe."""
    counts = np.zeros(keyframe.view.textured.shape, np.float32)
    np.add.at(counts, keyframe.view.tiles_at(np.concatenate([np.zeros((0, 2)), *pixels])), 1)
    return counts
