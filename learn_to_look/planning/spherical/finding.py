"""Finding a pixel again after a move, between its own two frames. It needs no room."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.patches import PATCH_NODES_PX, track
from learn_to_look.estimation.results import Gaze, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import SLOPE_PER_RAD
from learn_to_look.estimation.view import COARSE, TILE_PX, View
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.planning.spherical.surface import Surface, posterior
from learn_to_look.planning.targets import Sighting, Target

_SPREADS = (1, 3)  # of the patches around the target: near ones first
_MIN_PATCHES = 3
_DISTANT_PATCHES = 60  # the textured ones nearest to a target that has no texture around it
_NEAREST = 5.0  # times the expected inverse depth
_SURPRISE = 0.2  # the chance that the target is not at about the expected depth
_TRUST_NATS = 40.0  # by which patches must fit better, to overrule a registered gaze
_BEYOND_MARGIN = 0.04  # the chance that the target lies beyond the margin
_MARGIN_SIGMAS = 2.05  # the same, for a Gaussian
_ROBUST_ITERATIONS = 4
_OUTLIER_CHI2 = 4  # the scale of the Geman-McClure weight
# In pixels of the picture:
_MAX_SIGMA_PX = 0.5  # one sigma of a measurement that is worth giving
_PATCH_ERROR_PX = 0.2
_SAME_SURFACE_PX = 1.0
_STEP_PX = 0.3
_MAX_STEPS = 160


def find(belief: SphericalBelief, target: Target, view: View, gaze: Gaze) -> Sighting | None:
    """Returns where a later view shows a target that was picked in a picture, or None.

    The patches around the target are the best evidence, since they share its depth. They are
    sought where the gazes put them, then where the motors do, since something new and near can
    mislead the registration. Only then is a registered gaze taken on trust.
    """
    assert target.view and target.gaze and target.pixel is not None
    if view.quality is not Quality.GOOD:
        return None
    by_gazes = _Search(belief, target, view, target.gaze, gaze)
    found = by_gazes.by_depth_image() or by_gazes.sighting()
    if found:
        return found
    first_expected = belief.expect(target.gaze.trail)
    by_motors = _Search(belief, target, view, first_expected, belief.expect(gaze.trail))
    found = by_motors.sighting()
    if found or not gaze.registered:
        return found
    variance = np.trace((gaze.covariance + target.gaze.covariance)[:2, :2]) / 2 * belief.focal_px**2
    return by_gazes.sighting(variance)


class _Search:
    """A search for the target in a later view, given the gazes of both frames.

    Patches give the line on which the target lies, and then its surface gives the place on it. A
    shift is what must be added to pixels of the first frame so that they reproject correctly.
    """

    def __init__(
        self,
        belief: SphericalBelief,
        target: Target,
        later: View,
        first_gaze: Gaze,
        later_gaze: Gaze,
    ) -> None:
        assert target.view and target.pixel is not None
        self._lens = belief.lens
        self._first = target.view
        self._later = later
        self._target = target
        self._pixel = target.pixel
        self._scale = later.scale
        T_first_later = np.linalg.solve(
            belief.optical_pose(first_gaze), belief.optical_pose(later_gaze)
        )
        self._R_first_later = T_first_later[:3, :3]
        self._parallax = target.inverse_depth * T_first_later[:3, 3]
        # The shift of something that is twice as near.
        ray = self._lens.rays(self._pixel)
        self._parallax_shift = self._lens.project(ray - self._parallax) - self._pixel
        reach_px = np.linalg.norm(self._parallax) * self._lens.focal_px * self._scale
        self._has_parallax = bool(reach_px > _MAX_SIGMA_PX)
        self._depth_scale = belief.depth_scale
        self._trust_nats = _TRUST_NATS if later_gaze.registered else 0.0

    def sighting(self, gaze_variance: float = np.inf) -> Sighting | None:
        """Returns the sighting from the nearest group of patches that gives one, or None.

        With a finite `gaze_variance`, in square pixels, the gazes count as a measured shift of 0.
        """
        first = self._first
        distances = np.linalg.norm(first.tile_centres - self._pixel, axis=1)
        groups = [self._pixel + spread * PATCH_NODES_PX / self._scale for spread in _SPREADS]
        groups.append(first.tile_centres[np.argsort(distances)[:_DISTANT_PATCHES]])
        for around in groups:
            around = around[self._lens.contains(around, TILE_PX / 2 / self._scale)]
            shifts, covariances = self._shifts(around[first.is_textured_at(around)])
            if len(shifts) < _MIN_PATCHES:
                continue
            if np.isfinite(gaze_variance):
                shifts = np.r_[shifts, [[0, 0]]]
                covariances = np.r_[covariances, [gaze_variance * np.eye(2)]]
            found = self._sighting_from(shifts, covariances)
            if found:
                return found
        return None

    def by_depth_image(self) -> Sighting | None:
        """Returns the sighting for a target whose depth was read by a depth camera, or None.

        The depth image gives each patch its own parallax, so any of them shows the shift.
        """
        first = self._first
        target = self._target
        if not target.is_depth_read:
            return None
        around = first.tile_centres[self._lens.contains(first.tile_centres, TILE_PX / self._scale)]
        readings, variances = first.patch_inverse_depths(around)
        along = self._lens.rays(around)[:, 2]
        nearness = along * readings * self._depth_scale / target.inverse_depth
        parallax_px = float(np.linalg.norm(self._parallax_shift))
        errors_px = parallax_px * np.sqrt(variances) / target.inverse_depth
        usable = np.flatnonzero((readings > 0) & (errors_px * self._scale < _PATCH_ERROR_PX))
        distances = np.linalg.norm(around[usable] - self._pixel, axis=1)
        chosen = usable[np.argsort(distances)[:_DISTANT_PATCHES]]
        shifts, covariances = self._shifts(around[chosen], nearness[chosen, None])
        if len(shifts) < _MIN_PATCHES:
            return None
        shift, covariance = _robust_mean(shifts, covariances, np.median(shifts, axis=0))
        sigma_px = float(np.sqrt(np.linalg.eigvalsh(covariance)[-1]))
        if sigma_px * self._scale > _MAX_SIGMA_PX:
            return None
        of_depth_px = parallax_px * target.inverse_depth_sigma / target.inverse_depth
        margin_px = _MARGIN_SIGMAS * float(np.hypot(sigma_px, of_depth_px))
        return Sighting(self._target_pixel(shift), margin_px)

    def _target_pixel(self, shift: Array) -> Array:
        """Returns the target's pixel in the later frame, for a shift and the expected depth."""
        return np.asarray(self._reprojected((self._pixel + shift)[None])[0])

    def _reprojected(self, pixels: Array, nearness: float = 1.0) -> Array:
        """Returns the pixels in the later frame, at `nearness` times the expected inverse depth."""
        parallax = -nearness * self._parallax @ self._R_first_later
        return self._lens.reproject(pixels, self._R_first_later.T, parallax)

    def _shifts(self, around: Array, nearness: Array | float = 1.0) -> tuple[Array, Array]:
        """Returns the shifts of those patches that are found, and their covariances."""
        if len(around) < _MIN_PATCHES:
            return np.zeros((0, 2)), np.zeros((0, 2, 2))
        parallaxes = nearness * np.tile(self._parallax, (len(around), 1))
        lenses = self._lens, self._lens
        matches, found, _, _ = track(
            self._later, self._first, around, lenses, self._R_first_later, parallaxes, COARSE
        )
        matches = matches[found]
        residuals, _ = matches.linearise(lenses, self._R_first_later, parallaxes[found])
        variances = matches.variances + (_PATCH_ERROR_PX / self._scale) ** 2
        shifts = np.einsum("ni,nij->nj", residuals, matches.axes)
        covariances = np.einsum("ni,nij,nik->njk", variances, matches.axes, matches.axes)
        return shifts, covariances

    def _sighting_from(self, shifts: Array, covariances: Array) -> Sighting | None:
        """Returns the sighting that the patches' shifts give, or None if they are too uncertain."""
        scale = self._scale
        median = np.median(shifts, axis=0)
        # What is off the median, beyond its own noise, lies on another surface.
        gaps = np.linalg.solve(covariances, (shifts - median)[..., None])[..., 0]
        gaps *= (_PATCH_ERROR_PX / scale) ** 2
        widest = gaps[np.linalg.norm(gaps, axis=1).argmax()]
        has_line = self._has_parallax or np.linalg.norm(widest) * scale > _SAME_SURFACE_PX / 2
        direction = unit(self._parallax_shift if self._has_parallax else widest)
        # Along the line, patches at other depths differ, so their shifts there say next to nothing.
        along = np.outer(direction, direction) if has_line else np.zeros((2, 2))
        shift, covariance = _robust_mean(
            shifts, covariances + along * (TILE_PX / scale) ** 2, median
        )
        across = np.eye(2) - along
        sigma_px = float(np.sqrt(np.linalg.eigvalsh(across @ covariance @ across)[-1]))
        if sigma_px * scale > _MAX_SIGMA_PX:
            return None
        if not has_line:
            return Sighting(self._target_pixel(shift), _MARGIN_SIGMAS * sigma_px)
        nats, pixel, margin_px = self._on_the_line(across @ shift, direction)
        # Patches on stripes, or where an edge passes behind another, can agree on a false line.
        if np.linalg.norm(across @ shift) * scale > _MAX_SIGMA_PX:
            gaze_nats, gaze_pixel, gaze_margin_px = self._on_the_line(np.zeros(2), direction)
            if gaze_nats > nats - self._trust_nats:
                pixel = gaze_pixel
                margin_px = gaze_margin_px
        return Sighting(pixel, float(np.hypot(margin_px, _MARGIN_SIGMAS * sigma_px)))

    def _on_the_line(self, shift: Array, direction: Array) -> tuple[float, Array, float]:
        """Returns a line's log evidence, the target's pixel on it, and the margin around that."""
        scale = self._scale
        target = self._target
        parallax_px = 0.0
        if self._has_parallax:
            parallax_px = float(np.linalg.norm(self._parallax_shift)) * scale

        def line(pixels: Array) -> tuple[Array, Array]:
            origins = self._reprojected(pixels + shift)
            if self._has_parallax:
                twice_as_near = self._reprojected(pixels + shift, 2.0)
                return origins, (twice_as_near - origins) / max(parallax_px, 1e-3)
            return origins, self._reprojected(pixels + shift + direction / scale) - origins

        low = -parallax_px - TILE_PX / 2
        high = (_NEAREST - 1) * parallax_px + TILE_PX / 2
        steps = np.linspace(low, high, min(int((high - low) / _STEP_PX), _MAX_STEPS))
        depth_share = target.inverse_depth_sigma / max(target.inverse_depth, 1e-9)
        variance = (depth_share * parallax_px) ** 2 + _MAX_SIGMA_PX**2
        expected = np.exp(-(steps**2) / (2 * variance))
        prior = (1 - _SURPRISE) * expected / expected.sum() + _SURPRISE / len(steps)
        slopes = SLOPE_PER_RAD * (parallax_px + steps.clip(0)) / (self._lens.focal_px * scale)
        surface = posterior(self._first, self._later, self._pixel, line, steps, prior, slopes)
        step, margin = _step_and_margin(surface, steps)
        origins, motions = line(self._pixel[None])
        pixel = origins[0] + step * motions[0]
        return surface.nats, pixel, margin * float(np.linalg.norm(motions[0]))


def _step_and_margin(surface: Surface, steps: Array) -> tuple[float, float]:
    """Returns the best estimate of the step along the line, and the margin around it."""
    bin_ends = steps + (steps[1] - steps[0]) / 2
    quantiles = (_BEYOND_MARGIN / 2, 0.5, 1 - _BEYOND_MARGIN / 2)
    low, step, high = np.interp(quantiles, surface.chances.cumsum(), bin_ends)
    if surface.rivals.size:  # either side of the outline may be the target's
        low = min(low, surface.rivals.min() - _MAX_SIGMA_PX)
        high = max(high, surface.rivals.max() + _MAX_SIGMA_PX)
        step = (low + high) / 2
    return step, max(step - low, high - step)


def _robust_mean(shifts: Array, covariances: Array, shift: Array) -> tuple[Array, Array]:
    """Returns the mean of the inliers near a first guess `shift`, and its covariance."""
    precisions = np.linalg.inv(covariances)
    for _ in range(_ROBUST_ITERATIONS):
        chi2 = np.einsum("ni,nij,nj->n", shifts - shift, precisions, shifts - shift)
        weighted = precisions / (1 + chi2[:, None, None] / _OUTLIER_CHI2) ** 2
        covariance = np.linalg.inv(weighted.sum(0) + 1e-9 * np.eye(2))
        shift = covariance @ np.einsum("nij,nj->i", weighted, shifts)
    return shift, covariance
