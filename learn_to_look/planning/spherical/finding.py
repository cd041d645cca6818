"""Finding a pixel again after a move, between its own two frames. It needs no room."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.patches import AROUND, track
from learn_to_look.estimation.results import Gaze, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import SLOPE_PER_RAD
from learn_to_look.estimation.view import COARSE, TILE_PX, View
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.planning.spherical.surface import posterior
from learn_to_look.planning.targets import Sighting, Target

_SPREADS = (1, 3)  # of the patches around the target: near ones first
_LEAST_PATCHES = 3
_DISTANT_PATCHES = 60  # the textured ones nearest to a target that has no texture around it
_NEAREST = 5.0  # times the expected inverse depth
_SURPRISE = 0.2  # the chance that the target is not at about the expected depth
_TRUST_NATS = 40.0  # by which patches must fit better, to overrule a registered gaze
_BEYOND_MARGIN = 0.04  # the chance that the target lies beyond the margin
_MARGIN_SIGMAS = 2.05  # the same, for a Gaussian
# In pixels of the picture:
_SURE_PX = 0.5  # one sigma of a measurement that is worth giving
_PATCH_ERROR_PX = 0.2
_SAME_SURFACE_PX = 1.0
_STEP_PX = 0.3
_MOST_STEPS = 160


def find(belief: SphericalBelief, target: Target, view: View, gaze: Gaze) -> Sighting | None:
    """The target's own surroundings are the best witness, since they share its depth.

    They are sought where the gazes put them, then where the motors do, since something new and
    near can mislead the registration. Only then is a gaze that the pictures gave taken on trust.
    """
    assert target.view and target.gaze and target.pixel is not None
    if view.quality is not Quality.GOOD:
        return None
    by_gazes = _Search(belief, target, view, target.gaze, gaze)
    by_motors = _Search(belief, target, view, *map(belief.expect, (target.gaze.trail, gaze.trail)))
    variance = np.trace((gaze.covariance + target.gaze.covariance)[:2, :2]) / 2 * belief.focal_px**2
    return (
        by_gazes.by_the_depth()
        or by_gazes.sighting()
        or by_motors.sighting()
        or (by_gazes.sighting(variance) if gaze.registered else None)
    )


class _Search:
    """Patches give the line on which the target lies, and then its surface gives the place on it.

    A shift is what must be added to pixels of the first frame, so that they are carried aright.
    """

    def __init__(self, belief: SphericalBelief, target: Target, later: View, *gazes: Gaze) -> None:
        assert target.view and target.pixel is not None
        self._lens = belief.lens
        self._first = target.view
        self._later = later
        self._target = target
        self._pixel = target.pixel
        self._scale = later.scale
        T_first_later = np.linalg.solve(*map(belief.optical_pose, gazes))
        self._R_first_later = T_first_later[:3, :3]
        self._parallax = target.inverse_depth * T_first_later[:3, 3]
        # The shift of something that is twice as near.
        ray = self._lens.rays(self._pixel)
        self._stray = self._lens.project(ray - self._parallax) - self._pixel
        reach_px = np.linalg.norm(self._parallax) * self._lens.focal_px * self._scale
        self._has_parallax = bool(reach_px > _SURE_PX)
        self._depth_scale = belief.depth_scale
        self._trust_nats = _TRUST_NATS * gazes[1].registered

    def sighting(self, gaze_variance: float = np.inf) -> Sighting | None:
        first = self._first
        distances = np.linalg.norm(first.tile_centres - self._pixel, axis=1)
        groups = [self._pixel + spread * AROUND / self._scale for spread in _SPREADS]
        groups.append(first.tile_centres[np.argsort(distances)[:_DISTANT_PATCHES]])
        for around in groups:
            around = around[self._lens.contains(around, TILE_PX / 2 / self._scale)]
            shifts, covariances = self._shifts(around[first.is_textured_at(around)])
            if len(shifts) < _LEAST_PATCHES:
                continue
            if np.isfinite(gaze_variance):
                shifts = np.r_[shifts, [[0, 0]]]
                covariances = np.r_[covariances, [gaze_variance * np.eye(2)]]
            if found := self._placed(shifts, covariances):
                return found
        return None

    def by_the_depth(self) -> Sighting | None:
        """A depth camera gives each patch its own parallax, so any of them shows the shift."""
        first = self._first
        target = self._target
        if not target.is_depth_read:
            return None
        around = first.tile_centres[self._lens.contains(first.tile_centres, TILE_PX / self._scale)]
        readings, variances = first.patch_inverse_depths(around)
        along = self._lens.rays(around)[:, 2]
        nearness = along * readings * self._depth_scale / target.inverse_depth
        stray_px = float(np.linalg.norm(self._stray))
        errors_px = stray_px * np.sqrt(variances) / target.inverse_depth
        usable = np.flatnonzero((readings > 0) & (errors_px * self._scale < _PATCH_ERROR_PX))
        distances = np.linalg.norm(around[usable] - self._pixel, axis=1)
        chosen = usable[np.argsort(distances)[:_DISTANT_PATCHES]]
        shifts, covariances = self._shifts(around[chosen], nearness[chosen, None])
        if len(shifts) < _LEAST_PATCHES:
            return None
        shift, covariance = _agreed_shift(shifts, covariances, np.median(shifts, axis=0))
        sigma_px = float(np.sqrt(np.linalg.eigvalsh(covariance)[-1]))
        if sigma_px * self._scale > _SURE_PX:
            return None
        of_depth_px = stray_px * target.inverse_depth_sigma / target.inverse_depth
        margin_px = _MARGIN_SIGMAS * float(np.hypot(sigma_px, of_depth_px))
        return Sighting(self._carried((self._pixel + shift)[None])[0], margin_px)

    def _carried(self, pixels: Array, nearness: float = 1.0) -> Array:
        """From the first frame to the later one, at so many times the expected inverse depth."""
        parallax = -nearness * self._parallax @ self._R_first_later
        return self._lens.reproject(pixels, self._R_first_later.T, parallax)

    def _shifts(self, around: Array, nearness: Array | float = 1.0) -> tuple[Array, Array]:
        """Those of the patches that are found, and their covariances."""
        if len(around) < _LEAST_PATCHES:
            return np.zeros((0, 2)), np.zeros((0, 2, 2))
        parallaxes = nearness * np.tile(self._parallax, (len(around), 1))
        lenses = self._lens, self._lens
        matches, found, *_ = track(
            self._later, self._first, around, lenses, self._R_first_later, parallaxes, COARSE
        )
        matches = matches[found]
        along = matches.linearise(lenses, self._R_first_later, parallaxes[found])[0]
        variances = matches.variances + (_PATCH_ERROR_PX / self._scale) ** 2
        axes = matches.axes
        return np.einsum("ni,nij->nj", along, axes), np.einsum(
            "ni,nij,nik->njk", variances, axes, axes
        )

    def _placed(self, shifts: Array, covariances: Array) -> Sighting | None:
        scale = self._scale
        median = np.median(shifts, axis=0)
        # What is off the median, beyond its own noise, lies on another surface.
        gaps = np.linalg.solve(covariances, (shifts - median)[..., None])[..., 0]
        gaps *= (_PATCH_ERROR_PX / scale) ** 2
        widest = gaps[np.linalg.norm(gaps, axis=1).argmax()]
        has_line = self._has_parallax or np.linalg.norm(widest) * scale > _SAME_SURFACE_PX / 2
        way = unit(self._stray if self._has_parallax else widest)
        along = np.outer(way, way) * has_line
        shift, covariance = _agreed_shift(
            shifts, covariances + along * (TILE_PX / scale) ** 2, median
        )
        across = np.eye(2) - along
        sigma_px = float(np.sqrt(np.linalg.eigvalsh(across @ covariance @ across)[-1]))
        if sigma_px * scale > _SURE_PX:
            return None
        if not has_line:
            return Sighting(
                self._carried((self._pixel + shift)[None])[0], _MARGIN_SIGMAS * sigma_px
            )
        nats, pixel, margin_px = self._on_the_line(across @ shift, way)
        # Patches on stripes, or where an edge passes behind another, can agree on a false line.
        if np.linalg.norm(across @ shift) * scale > _SURE_PX:
            unshifted = self._on_the_line(0 * shift, way)
            if unshifted[0] > nats - self._trust_nats:
                _, pixel, margin_px = unshifted
        return Sighting(pixel, float(np.hypot(margin_px, _MARGIN_SIGMAS * sigma_px)))

    def _on_the_line(self, shift: Array, way: Array) -> tuple[float, Array, float]:
        """The line's evidence, the target's pixel, and the margin around it."""
        scale = self._scale
        target = self._target
        stray_px = float(np.linalg.norm(self._stray)) * scale * self._has_parallax

        def line(pixels: Array) -> tuple[Array, Array]:
            origins = self._carried(pixels + shift)
            if self._has_parallax:
                return origins, (self._carried(pixels + shift, 2.0) - origins) / max(stray_px, 1e-3)
            return origins, self._carried(pixels + shift + way / scale) - origins

        low = -stray_px - TILE_PX / 2
        high = (_NEAREST - 1) * stray_px + TILE_PX / 2
        steps = np.linspace(low, high, min(int((high - low) / _STEP_PX), _MOST_STEPS))
        share = target.inverse_depth_sigma / max(target.inverse_depth, 1e-9)
        expected = np.exp(-(steps**2) / (2 * ((share * stray_px) ** 2 + _SURE_PX**2)))
        prior = (1 - _SURPRISE) * expected / expected.sum() + _SURPRISE / len(steps)
        slopes = SLOPE_PER_RAD * (stray_px + steps.clip(0)) / (self._lens.focal_px * scale)
        surface = posterior(self._first, self._later, self._pixel, line, steps, prior, slopes)
        bounds = steps + (steps[1] - steps[0]) / 2
        least, step, most = np.interp(
            (_BEYOND_MARGIN / 2, 0.5, 1 - _BEYOND_MARGIN / 2), surface.chances.cumsum(), bounds
        )
        (origin,), (motion,) = line(self._pixel[None])
        if surface.rivals.size:  # either side of the outline may be the target's
            least = min(least, surface.rivals.min() - _SURE_PX)
            most = max(most, surface.rivals.max() + _SURE_PX)
            step = (least + most) / 2
        margin = max(step - least, most - step)
        return surface.nats, origin + step * motion, margin * float(np.linalg.norm(motion))


def _agreed_shift(shifts: Array, covariances: Array, shift: Array) -> tuple[Array, Array]:
    """The shift near a first guess that most agree on, and its covariance."""
    precisions = np.linalg.inv(covariances)
    for _ in range(4):
        chi2 = np.einsum("ni,nij,nj->n", shifts - shift, precisions, shifts - shift)
        weighted = precisions / (1 + chi2[:, None, None] / 4) ** 2
        covariance = np.linalg.inv(weighted.sum(0) + 1e-9 * np.eye(2))
        shift = covariance @ np.einsum("nij,nj->i", weighted, shifts)
    return shift, covariance
