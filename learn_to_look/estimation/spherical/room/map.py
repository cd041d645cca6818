"""All that is known of one room. It is a cache: the calibration outlives it."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.room.mosaic import SphereMosaic
from learn_to_look.estimation.spherical.room.painting import Photograph
from learn_to_look.estimation.view import COARSE, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens

_REDRAW_CELLS = 0.5  # a mosaic that is out by more than this would confirm the fit that drew it


class RoomMap:
    """The keyframes, and a mosaic that is kept in step with their fit."""

    def __init__(self, most_keyframes: int) -> None:
        self.keyframes = Keyframes()
        self.mosaic = SphereMosaic.blank(np.inf)
        self.blanks: deque[Array] = deque(maxlen=most_keyframes)  # trails to views of nothing
        self.fixations = 0
        self.discarded = 0  # of those, for having been taken while the base moved
        self.unlinked = 0  # pictures with texture that could not be linked
        self.repeat_rad = np.inf  # how near a pattern has lately been seen to repeat itself
        self._drawn: dict[Keyframe, Array] = {}  # the poses that the mosaic was drawn with
        self._drawn_focal_px = 1.0

    def draw(self, view: View, R_world_camera: Array, belief: SphericalBelief) -> None:
        """Adds a picture to the mosaic, or draws it anew if the fit has moved the keyframes."""
        coarse = view.lens_at(belief.of(view.camera).lens, COARSE)
        keyframes = self.keyframes
        # For a small angle, the Frobenius distance of two rotations is sqrt(2) times that angle.
        shifts = [
            np.linalg.norm(keyframe.R_world_camera - self._drawn[keyframe]) / np.sqrt(2)
            for keyframe in keyframes
            if keyframe in self._drawn
        ]
        zoom = abs(belief.focal_px / self._drawn_focal_px - 1) * belief.lens.reach_rad
        if not shifts or (max(shifts) + zoom) * coarse.focal_px > _REDRAW_CELLS:
            self.redraw(keyframes, belief)
            return
        self.mosaic.update(view, coarse, R_world_camera)
        self._drawn = {
            keyframe: self._drawn.get(keyframe, keyframe.R_world_camera) for keyframe in keyframes
        }

    def redraw(self, keyframes: Sequence[Keyframe], belief: SphericalBelief) -> None:
        """Draws a new mosaic from these keyframes alone."""
        coarse = [keyframe.view.lens_at(keyframe.lens(belief), COARSE) for keyframe in keyframes]
        self.mosaic = SphereMosaic.blank(1 / coarse[0].focal_px)
        for keyframe, lens in zip(keyframes, coarse, strict=True):
            self.mosaic.update(keyframe.view, lens, keyframe.R_world_camera)
        self._note_drawn(keyframes, belief.lens)

    def photographs(self) -> list[Photograph]:
        """Returns the first camera's drawn keyframes. Another's would show near things twice."""
        return [(k.view, k.R_world_camera) for k in self.keyframes.of(0) if k in self._drawn]

    def coverage(self, belief: SphericalBelief) -> Coverage:
        views = self.keyframes.coverage(belief, self.blanks)
        return replace(
            views, fixations=self.fixations, discarded=self.discarded, repeat_rad=self.repeat_rad
        )

    def state(self) -> dict[str, Any]:
        cells = self.mosaic.cells.copy()
        return {**self.keyframes.state(), "mosaic": cells, "mosaic_fixations": self.fixations}

    def restore(self, state: Mapping[str, Any], belief: SphericalBelief) -> None:
        self.keyframes = Keyframes.restored(state, belief)
        self.mosaic = SphereMosaic(state["mosaic"])
        self.fixations = int(state["mosaic_fixations"])
        self._note_drawn(self.keyframes, belief.lens)

    def _note_drawn(self, keyframes: Sequence[Keyframe], lens: Lens) -> None:
        self._drawn = {keyframe: keyframe.R_world_camera for keyframe in keyframes}
        self._drawn_focal_px = lens.focal_px
