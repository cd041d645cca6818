"""tau*: the search for g(tau) on the mosaic proposes, and patches of the keyframes confirm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from learn_to_look.estimation import search
from learn_to_look.estimation.kalman import gaussian_divergence, pixel_free_energy
from learn_to_look.estimation.results import Fixation, Gaze, Quality, Transform
from learn_to_look.estimation.spherical.belief import MOTORS, SphericalBelief
from learn_to_look.estimation.spherical.links import Keyframe, Overlap, Tie, overlaps, tie
from learn_to_look.estimation.spherical.mosaic import (
    SENSOR_VARIANCE,
    SphereMosaic,
    coarse_lens,
    pixel_rays,
    tangent_rays,
)
from learn_to_look.estimation.spherical.recognition import recognise
from learn_to_look.estimation.view import COARSE, View
from learn_to_look.geometry.arrays import Array, mahalanobis2, unit
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import between, exp, log

_PIXEL_WEIGHT = 0.05  # pixels are far from independent
_PATCHES = 40
_WIDE_MARGIN = 0.55  # of the picture's longer side
_SURE_PX = 2.0  # of the picture: a prediction this good needs no search to speak of
_TRACKABLE_PX, _PLACEABLE_PX = 10.0, 25.0
_AMPLE_TILES = 30  # with this much shared texture, failing to match means something
_RECOGNITION_TRIES = 6
_FAR_CHI2, _FAR_CHI2_ON_TRIAL = 64.0, 20.0
_FAR_RAD, _LOOK_ALIKE_RAD = np.radians([0.3, 20])


@dataclass(frozen=True, eq=False)
class Registration:
    """Where a picture lies, the ties that say so, and the verdict on it."""

    quality: Quality
    R_world_camera: Array
    covariance: Array
    ties: Sequence[Tie] = ()


class Registrar:
    """Registers one picture, taken at the end of `trail` give or take `slack`."""

    def __init__(
        self,
        belief: SphericalBelief,
        keyframes: Sequence[Keyframe],
        mosaic: SphereMosaic,
        view: View,
        trail: Array,
        slack: Array,
        least_sharpness: float,
    ) -> None:
        self.least_sharpness = least_sharpness
        self.belief, self.mosaic, self.view, self.trail = belief, mosaic, view, trail
        self.lens, self.coarse = belief.lens, coarse_lens(view, belief.lens)
        kinematics = belief.motors.after(trail)
        self.R_intended = kinematics.R_world_camera
        ahead, newest_first = self.R_intended[:, 2], keyframes[::-1]
        self.keyframes = sorted(newest_first, key=lambda each: -each.R_world_camera[:, 2] @ ahead)
        in_motion = kinematics.by_shafts * slack
        self.noise = belief.noise(kinematics) + in_motion @ in_motion.T
        self.spread = self.noise.copy()  # C Sigma C' + Q, against the nearest part of the mosaic
        for near in self.keyframes[:1]:
            R_b_a = self.R_intended.T @ near.R_world_camera
            design = kinematics.by_parameters - R_b_a @ near.pose_by_parameters[:, MOTORS]
            self.spread += design @ belief.motor_covariance @ design.T
            self.spread += R_b_a @ near.pose_covariance @ R_b_a.T
        self.doubt_px = float(np.sqrt(np.trace(self.spread))) * belief.focal_px * view.scale

    def register(self, on_trial: bool, thorough: bool) -> Registration:
        """`on_trial` judges the motors more strictly; without `thorough`, nothing slow is tried."""
        if self.view.quality is not Quality.GOOD or not self.keyframes:
            return self._unregistered(self.view.quality)
        shared = self._overlaps(self.R_intended)
        ample = bool(shared) and len(shared[0][1]) >= _AMPLE_TILES
        sure, expected = self.doubt_px < _SURE_PX, []
        if self.doubt_px < _TRACKABLE_PX:
            expected = self._ties(self.R_intended, shared, 1 if sure else COARSE, self.doubt_px)
            agreed = [each for each in expected if each.confirms]
            if agreed and not self._is_far(self._fuse(agreed), on_trial):
                return self._judged(agreed, on_trial)
        calibrated, ties = self.belief.calibrated, []
        if ample or not calibrated or (shared and not sure):
            ties = self._search()
        if not ties and thorough and (ample or not calibrated):
            ties = self._recognise()
        if ties:
            return self._judged(ties, on_trial)
        if ample and expected and max(each.sharpness for each in expected) < self.least_sharpness:
            return self._unregistered(Quality.BLURRED)
        if self.doubt_px > _PLACEABLE_PX or not (ample or calibrated):
            return self._unregistered(Quality.UNPLACED)
        return self._unregistered(Quality.UNRECOGNISED if ample else Quality.GOOD)

    def fixation(self, found: Registration, R_before: Array | None) -> Fixation:
        """The report on a registration, with tau counted from an earlier pose."""
        texture, weight = (
            self.view.texture[0],
            _PIXEL_WEIGHT * self.view.visible(self.coarse.size[::-1]),
        )
        R_before = self.R_intended if R_before is None else R_before

        def transform(R_world_camera: Array, mean: Array, variance: Array) -> Transform:
            R_before_now = R_before.T @ R_world_camera
            turn, error = log(np.array([R_before_now, self.R_intended.T @ R_world_camera]))
            shift = _shift_px(self.lens, R_before_now)
            terms = search.pixel_terms(texture, weight, mean, variance + SENSOR_VARIANCE)
            return Transform(turn, shift, -mahalanobis2(error, self.spread) / 2, *terms)

        light = self.mosaic.expect(pixel_rays(self.coarse), self.R_intended)
        intended = inferred = transform(self.R_intended, *light)
        motor_divergence = 0.0
        if found.ties:
            light = self.mosaic.expect(pixel_rays(self.coarse), found.R_world_camera)
            inferred = transform(found.R_world_camera, *light)
            narrowing = gaussian_divergence(np.zeros(3), found.covariance, self.spread)
            motor_divergence = narrowing - inferred.motion_match
        reconstruction, divergence = pixel_free_energy(*light, texture, SENSOR_VARIANCE, weight)
        slip = self.noise
        if found.ties:
            slip = found.covariance + found.ties[0].link.partner.slip_covariance
        gaze = Gaze(self.trail, log(found.R_world_camera), slip, bool(found.ties))
        divergence += motor_divergence
        return Fixation(
            found.quality, gaze, intended, inferred, found.covariance, reconstruction, divergence
        )

    def _search(self) -> list[Tie]:
        """The best of the highest peaks of g, on the plane that touches the intended gaze."""
        focal_px = self.coarse.focal_px
        half = (2 * focal_px * np.tan(self.coarse.view_rad / 4)).astype(int)
        margin = int(_WIDE_MARGIN * 2 * half.max())
        rays = tangent_rays(focal_px, *half + margin)
        mean, variance = self.mosaic.expect(rays, self.R_intended)
        pixels = self.coarse.pixels(rays[margin:-margin, margin:-margin])
        texture, weight = (
            cv2.remap(each, pixels, None, cv2.INTER_LINEAR) for each in self.view.texture
        )
        g = search.pixel_surface(texture, _PIXEL_WEIGHT * weight, mean, variance + SENSOR_VARIANCE)
        to_cells = focal_px * np.array([[0, 1, 0], [-1, 0, 0]])
        spread = to_cells @ self.spread @ to_cells.T + np.eye(2)
        # A heavy tail lets a clear picture overrule motors that have changed.
        g -= 3 * np.log1p(-search.motion_surface(g.shape, np.full(2, margin), spread) / 2)
        best: list[Tie] = []
        for peak in search.peaks(g, 3):
            column, row = peak + half
            pose = self.R_intended @ between(
                np.array([0.0, 0, 1]), unit(rays[row, column].astype(float))
            )
            ties = [t for t in self._ties(pose, self._overlaps(pose), COARSE) if t.convinces]
            if _support(ties) > 1.2 * _support(best):
                best = ties
            if any(each.agreeing > 0.7 * each.tried for each in best):
                break
        return best

    def _recognise(self) -> list[Tie]:
        found = recognise(self.view, self.keyframes[:_RECOGNITION_TRIES], self.lens)
        if found is None:
            return []
        # While the motors are being learned, a match far from all expectation is a look-alike.
        off_rad = np.linalg.norm(log(self.R_intended.T @ found.R_world_camera))
        plausible = off_rad < _LOOK_ALIKE_RAD + 4 * np.sqrt(np.trace(self.spread))
        return [found] if plausible or self.belief.calibrated else []

    def _overlaps(self, R_world_camera: Array) -> list[Overlap]:
        return overlaps(self.view, R_world_camera, self.keyframes, self.lens, 2)

    def _ties(
        self, pose: Array, shared: list[Overlap], coarsest: int, doubt_px: float = np.inf
    ) -> list[Tie]:
        gate_px = 2 + 3 * doubt_px
        return [
            tie(self.view, pose, each, self.lens, coarsest, _PATCHES, gate_px) for each in shared
        ]

    def _fuse(self, ties: Sequence[Tie]) -> tuple[Array, Array]:
        """What the pictures alone say of the pose's error, and the covariance of that."""
        errors = log(self.R_intended.T @ np.array([each.R_world_camera for each in ties]))
        best = max(range(len(ties)), key=lambda index: ties[index].agreeing)
        near = (
            np.linalg.norm(errors - errors[best], axis=1) * self.lens.focal_px * self.view.scale < 3
        )
        information = np.array([each.information for each in ties])[near]
        covariance = np.linalg.inv(information.sum(0))
        return covariance @ np.einsum("nij,nj->i", information, errors[near]), covariance

    def _is_far(self, measured: tuple[Array, Array], on_trial: bool) -> bool:
        error, covariance = measured
        parallax2 = (self.belief.misfit * self.lens.reach_rad) ** 2
        chi2 = mahalanobis2(error, self.spread + covariance + parallax2 * np.eye(3))
        if on_trial:
            return chi2 > _FAR_CHI2_ON_TRIAL
        return chi2 > _FAR_CHI2 and bool(np.linalg.norm(error) > _FAR_RAD)

    def _judged(self, ties: Sequence[Tie], on_trial: bool) -> Registration:
        error, covariance = measured = self._fuse(ties)
        quality = Quality.GOOD
        if self._is_far(measured, on_trial):
            quality = Quality.DISPLACED if self.belief.calibrated else Quality.GOOD
        elif self.doubt_px < _SURE_PX:
            gain = np.linalg.solve(self.spread + covariance, self.spread).T
            error, covariance = gain @ error, gain @ covariance
        if max(each.sharpness for each in ties) < self.least_sharpness:
            quality = Quality.BLURRED
        return Registration(quality, self.R_intended @ exp(error), covariance, ties)

    def _unregistered(self, quality: Quality) -> Registration:
        return Registration(quality, self.R_intended, self.spread)


def _shift_px(lens: Lens, R_before_now: Array) -> Array:
    """How far the content at the middle has moved: the angle times the focal length."""
    towards = R_before_now @ lens.gaze
    angle = np.arccos(np.clip(towards @ lens.gaze, -1, 1))
    shift: Array = unit((lens.gaze - towards)[:2]) * angle * lens.focal_px
    return shift


def _support(ties: Sequence[Tie]) -> int:
    return sum(each.agreeing for each in ties)
