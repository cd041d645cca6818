"""Finding a pixel again after a move, between its own two frames. It needs no room."""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.estimation.patches import Matches, track
from learn_to_look.estimation.results import Gaze, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.view import COARSE, TILE_PX, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens, rescale
from learn_to_look.planning.targets import Target

_AROUND = np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1]), -1).reshape(9, 2) * TILE_PX / 2
_SPREADS = (1, 3)  # of the patches around the target: near ones first
_LEAST_PATCHES = 3
_DISTANT_PATCHES = 60  # the textured ones nearest to a target that has no texture around it
# In pixels of the picture:
_SURE_PX = 0.5  # one sigma of a measurement that is worth giving
_PATCH_ERROR_PX = 0.2
_SAME_SURFACE_PX = 1.0
_SPOT_PX = 2.5  # the sigma of the spot that is taken to be the target itself
_SPOT = np.stack(np.meshgrid(*[np.arange(-6.0, 7)] * 2), -1).reshape(-1, 2)


def find(belief: SphericalBelief, target: Target, view: View, gaze: Gaze) -> Array | None:
    """The target's own surroundings are the best witness, since they share its depth.

    They are sought where the gazes put them, then where the motors do, since something new and
    near can mislead the registration.
    """
    assert target.view and target.gaze and target.pixel is not None
    if view.quality is not Quality.GOOD:
        return None
    by_motors = belief.expect(target.gaze.trail), belief.expect(gaze.trail)
    for first, later in ((target.gaze, gaze), by_motors):
        move = np.linalg.solve(belief.optical_pose(first), belief.optical_pose(later))
        if (found := _Search(belief.lens, target, view, move).pixel()) is not None:
            return found
    return None


class _Search:
    """For a target in a later picture, whose pose in the first is T_first_later."""

    def __init__(self, lens: Lens, target: Target, later: View, T_first_later: Array) -> None:
        assert target.view and target.pixel is not None
        self._lens, self._first, self._later, self._pixel = lens, target.view, later, target.pixel
        self._lenses = lens, lens
        self._R_first_later, shift = T_first_later[:3, :3], T_first_later[:3, 3]
        self._parallax = target.inverse_depth * shift
        # How far something else may stray from the target, if it is twice as near.
        self._stray_px = float(np.linalg.norm(self._parallax)) * lens.focal_px * self._first.scale

    def pixel(self) -> Array | None:
        first, groups = (
            self._first,
            [self._pixel + s * _AROUND / self._first.scale for s in _SPREADS],
        )
        if self._stray_px < 2 * _SURE_PX:
            distances = np.linalg.norm(first.tile_centres - self._pixel, axis=1)
            groups.append(first.tile_centres[np.argsort(distances)[:_DISTANT_PATCHES]])
        for around in groups:
            around = around[self._lens.contains(around, TILE_PX / 2 / first.scale)]
            if (shift := self._shift(around[first.is_textured_at(around)])) is not None:
                return np.asarray(self._carried((self._pixel + shift)[None])[0])
        return None

    def _carried(self, pixels: Array) -> Array:
        """From the first picture to the later one, as the move is expected to."""
        return self._lens.reproject(
            pixels, self._R_first_later.T, -self._parallax @ self._R_first_later
        )

    def _shift(self, around: Array) -> Array | None:
        """What must be added to pixels of the first picture, so that they are carried aright."""
        if len(around) < _LEAST_PATCHES:
            return None
        parallaxes = np.tile(self._parallax, (len(around), 1))
        matches, found, *_ = track(
            self._later, self._first, around, self._lenses, self._R_first_later, parallaxes, COARSE
        )
        if found.sum() < _LEAST_PATCHES:
            return None
        matches = matches[found]
        shifts = matches.linearise(self._lenses, self._R_first_later, parallaxes[found])[0]
        shifts = np.einsum("ni,nij->nj", shifts, matches.axes)
        start, scale = np.median(shifts, axis=0), self._first.scale
        if np.ptp(shifts, axis=0).max() * scale > _SAME_SURFACE_PX:  # an outline runs among them
            options = np.vstack([start, shifts])
            unlikeness = np.array([self._unlikeness(each) for each in options])
            start = options[unlikeness.argmin() if unlikeness.min() < unlikeness[0] / 2 else 0]
        return _agreed_shift(shifts, matches, start, scale)

    def _unlikeness(self, shift: Array) -> float:
        """Of the spot at the target itself, and the place that a shift gives it."""
        spot = self._pixel + _SPOT / self._first.scale
        weights, values = np.exp(-(_SPOT**2).sum(1) / (2 * _SPOT_PX**2)), []
        for view, pixels in ((self._first, spot), (self._later, self._carried(spot + shift))):
            places = rescale(pixels, view.scale).astype(np.float32)[None]
            grey = cv2.remap(
                view.levels[0], places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
            )[0]
            grey = grey - weights @ grey / weights.sum()
            values.append(grey / np.sqrt(weights @ grey**2 + 1e-6))
        return float(weights @ (values[0] - values[1]) ** 2)


def _agreed_shift(shifts: Array, matches: Matches, shift: Array, scale: float) -> Array | None:
    """The shift near a first guess that the patches agree on, if they fix it both ways."""
    along, design = (
        np.einsum("nij,nj->ni", matches.axes, shifts).ravel(),
        matches.axes.reshape(-1, 2),
    )
    variances = matches.variances.ravel() + (_PATCH_ERROR_PX / scale) ** 2
    for _ in range(4):
        weighted = design.T / (
            variances * (1 + (design @ shift - along) ** 2 / (4 * variances)) ** 2
        )
        information = weighted @ design + 1e-9 * np.eye(2)
        shift = np.linalg.solve(information, weighted @ along)
    return shift if np.linalg.eigvalsh(information)[0] > (scale / _SURE_PX) ** 2 else None
