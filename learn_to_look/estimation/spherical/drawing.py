"""Keeps the mosaic in step with the fit. One drawn with a wrong lens would confirm that lens."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.estimation.spherical.links import Keyframe
from learn_to_look.estimation.spherical.mosaic import SphereMosaic, coarse_lens
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens

_REDRAW_CELLS = 0.5


class Drawing:
    """A mosaic, with the lens and the keyframes' `poses` that it was drawn with."""

    def __init__(self, mosaic: SphereMosaic, keyframes: Sequence[Keyframe], lens: Lens) -> None:
        self.mosaic, self.focal_px = mosaic, lens.focal_px
        self.poses = {each: each.R_world_camera for each in keyframes}

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe], lens: Lens) -> Drawing:
        if not keyframes:
            return cls(SphereMosaic.blank(np.inf), keyframes, lens)
        coarse = coarse_lens(keyframes[0].view, lens)
        mosaic = SphereMosaic.blank(1 / coarse.focal_px)
        for each in keyframes:
            mosaic.update(each.view, coarse, each.R_world_camera)
        return cls(mosaic, keyframes, lens)

    def adding(
        self, view: View, R_world_camera: Array, keyframes: Sequence[Keyframe], lens: Lens
    ) -> Drawing:
        """This drawing with one more picture, or a new one if the fit has moved the keyframes."""
        coarse = coarse_lens(view, lens)
        shifts = [
            np.linalg.norm(each.R_world_camera - self.poses[each]) / np.sqrt(2)
            for each in keyframes
            if each in self.poses
        ]
        zoom = abs(lens.focal_px / self.focal_px - 1) * lens.reach_rad
        if not shifts or (max(shifts) + zoom) * coarse.focal_px > _REDRAW_CELLS:
            return Drawing.of(keyframes, lens)
        self.mosaic.update(view, coarse, R_world_camera)
        self.poses = {each: self.poses.get(each, each.R_world_camera) for each in keyframes}
        return self
