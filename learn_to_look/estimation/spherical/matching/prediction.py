"""Where the motors should have put the camera, and how a pose that was found compares with that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from learn_to_look.estimation import search
from learn_to_look.estimation.kalman import gaussian_divergence, pixel_free_energy
from learn_to_look.estimation.results import Transform
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Viewpoint
from learn_to_look.estimation.spherical.room.mosaic import (
    SENSOR_VARIANCE,
    SphereMosaic,
    pixel_rays,
    tangent_rays,
)
from learn_to_look.estimation.view import COARSE, View
from learn_to_look.geometry.arrays import Array, mahalanobis2, unit
from learn_to_look.geometry.rotations import between, exp, log

_PIXEL_WEIGHT = 0.05  # pixels are far from independent
_SEARCH_REACH = 0.55  # of the picture's longer side
_NOISE_CHI2 = 8.0  # 95% of a sound servo's misses
_PEAKS = 3  # of each surface; tracking each one costs a few milliseconds
_LEAST_HEIGHT = 0.3  # of the highest peak's: the true place is never far below the best


class Prediction:
    """The expected pose of a picture taken at the end of `trail`, give or take `posture_sigma`.

    `spread` is the paper's C Sigma C' + Q, counted from the nearest keyframe, and `keyframes` has
    the nearest first. An error is the rotation vector from the intended pose to another.
    """

    def __init__(
        self,
        belief: SphericalBelief,
        keyframes: Sequence[Keyframe],
        mosaic: SphereMosaic,
        view: View,
        trail: Array,
        posture_sigma: Array,
    ) -> None:
        belief = belief.of(view.camera)
        self.belief = belief
        self.mosaic = mosaic
        self.view = view
        self.trail = trail
        self.coarse = view.lens_at(belief.lens, COARSE)
        kinematics = belief.motors.after(trail)
        self.R_world_camera = kinematics.R_world_camera
        self._position = kinematics.position
        ahead = self.R_world_camera[:, 2]
        newest_first = keyframes[::-1]
        self.keyframes = sorted(
            newest_first, key=lambda keyframe: -keyframe.R_world_camera[:, 2] @ ahead
        )
        in_motion = kinematics.by_shafts * posture_sigma
        self.noise = belief.noise(kinematics) + in_motion @ in_motion.T
        self.spread = self.noise.copy()
        sides = belief.motors.gears.shafts(trail)[1]
        self._across_backlash = -2 * kinematics.by_q * sides * belief.motors.gears.half_backlash
        if self.keyframes:
            near = self.keyframes[0]
            R_b_a = self.R_world_camera.T @ near.R_world_camera
            design = kinematics.by_alpha - R_b_a @ near.pose_by_parameters[:, belief.layout.alpha]
            self.spread += design @ belief.motor_covariance @ design.T
            self.spread += R_b_a @ near.pose_covariance @ R_b_a.T
        self.sigma_rad = float(np.sqrt(np.trace(self.spread)))

    def against(self, keyframes: Sequence[Keyframe]) -> Prediction:
        """Returns the picture's prediction at rest, among other keyframes at unknown depths."""
        belief = replace(self.belief, depths=NO_DEPTHS)
        sigma = np.zeros_like(self.trail[-1])
        return Prediction(belief, keyframes, self.mosaic, self.view, self.trail, sigma)

    def viewpoint(self, R_world_camera: Array) -> Viewpoint:
        return Viewpoint(self.view, R_world_camera, self._position)

    def error(self, R_world_camera: Array) -> Array:
        """Returns the rotation vector from the intended pose to another."""
        return log(self.R_world_camera.T @ R_world_camera)

    def beyond_backlash(self, error: Array) -> Array:
        """Returns the error that is left if gears rest on the other side of their backlash.

        A move that was not seen can leave them there.
        """
        crossed = np.linalg.lstsq(self._across_backlash, error, rcond=None)[0] > 0.5
        return np.asarray(error - self._across_backlash @ crossed)

    def is_noise(self, error: Array) -> bool:
        """Returns whether a sound servo could have missed by so much."""
        return mahalanobis2(error, self.spread) < _NOISE_CHI2

    def lies_in_backlash(self, error: Array, covariance: Array) -> bool:
        """Returns whether gears that rest anywhere in their backlash explain a measured error."""
        crossed = np.linalg.lstsq(self._across_backlash, error, rcond=None)[0].clip(0, 1)
        left = error - self._across_backlash @ crossed
        return mahalanobis2(left, self.spread + covariance) < _NOISE_CHI2

    def pose(self, error: Array) -> Array:
        """Returns the R_world_camera that has this error."""
        R_world_camera: Array = self.R_world_camera @ exp(error)
        return R_world_camera

    def proposals(self) -> list[Array]:
        """Returns the poses at the highest peaks of g, on the intended gaze's tangent plane."""
        focal_px = self.coarse.focal_px
        half = (2 * focal_px * np.tan(self.coarse.view_rad / 4)).astype(int)
        margin = int(_SEARCH_REACH * 2 * half.max())
        half_width, half_height = half + margin
        rays = tangent_rays(focal_px, half_width, half_height)
        mean, variance = self.mosaic.expect(rays, self.R_world_camera)
        pixels = self.coarse.pixels(rays[margin:-margin, margin:-margin])
        texture, weight = (cv2.remap(x, pixels, None, cv2.INTER_LINEAR) for x in self.view.texture)
        match = search.pixel_surface(
            texture, _PIXEL_WEIGHT * weight, mean, variance + SENSOR_VARIANCE
        )
        to_cells = focal_px * np.array([[0, 1, 0], [-1, 0, 0]])
        spread = to_cells @ self.spread @ to_cells.T + np.eye(2)
        motion = search.motion_surface(match.shape, np.full(2, margin), spread)
        # With a heavy tail as well, a clear picture can overrule motors that have changed.
        surfaces = match + motion, match - 3 * np.log1p(-motion / 2)
        found = np.unique([peak for g in surfaces for peak in search.peaks(g, _PEAKS)], axis=0)
        heights = match[found[:, 1], found[:, 0]] - np.median(match)
        centres = found[heights >= _LEAST_HEIGHT * heights.max()] + half
        towards = rays[centres[:, 1], centres[:, 0]].astype(float)
        return [self.R_world_camera @ between(np.eye(3)[2], unit(ray)) for ray in towards]

    def score(
        self, R_world_camera: Array, R_before: Array
    ) -> tuple[Transform, tuple[float, float]]:
        """Returns tau from an earlier pose, with the terms of g, and the pixels' free energy."""
        lens = self.belief.lens
        texture = self.view.texture[0]
        weight = _PIXEL_WEIGHT * self.view.visible(texture.shape)
        mean, variance = self.mosaic.expect(pixel_rays(self.coarse), R_world_camera)
        R_before_now = R_before.T @ R_world_camera
        towards = R_before_now @ lens.gaze
        angle = np.arccos(np.clip(towards @ lens.gaze, -1, 1))
        transform = Transform(
            log(R_before_now),
            unit((lens.gaze - towards)[:2]) * angle * lens.focal_px,
            -mahalanobis2(self.error(R_world_camera), self.spread) / 2,
            *search.pixel_terms(texture, weight, mean, variance + SENSOR_VARIANCE),
        )
        return transform, pixel_free_energy(mean, variance, texture, SENSOR_VARIANCE, weight)

    def divergence(self, R_world_camera: Array, covariance: Array) -> float:
        """Returns the KL divergence of a measured pose from this prediction.

        alpha acts only through tau, so this is alpha's share too.
        """
        return gaussian_divergence(self.error(R_world_camera), covariance, self.spread)
