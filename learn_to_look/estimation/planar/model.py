"""Section III of the paper, as written."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, TypeAlias

import cv2
import numpy as np

from learn_to_look.estimation import search
from learn_to_look.estimation.kalman import gaussian_divergence, pixel_free_energy, update_vector
from learn_to_look.estimation.model import LocatedFrame, Locator, prefixed, section
from learn_to_look.estimation.planar.belief import PICTURE_WIDTH_PX, Features, PlanarBelief
from learn_to_look.estimation.planar.mosaic import PlanarMosaic
from learn_to_look.estimation.results import (
    Coverage,
    Fixation,
    Gaze,
    Panorama,
    Quality,
    Quantity,
    Transform,
)
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, mahalanobis2
from learn_to_look.geometry.sphere import Grid
from learn_to_look.settings import TableOne

Frame: TypeAlias = LocatedFrame["tuple[Array, Array] | None"]  # the action and its tau*, if any

_TRIAL_STEP = 0.05  # of a servo's range: a step of the Brownian exploration
_FIXATIONS_TO_TRUST = 40  # the paper's curves of alpha have levelled by then
_REACH_PX = 1500  # from the first picture; a gaze that is lost must not grow the mosaic for ever
_UNSEEN = 0.999  # the uncertainty of a pixel that no picture has shown, but for rounding
_ROUNDING = np.eye(2) / 12  # tau* is a whole number of pixels


class PlanarModel:
    """The two Kalman filters, and the search that joins them."""

    # alpha drifts, so this model follows a change without noticing it.
    changes = 0
    alarmed = False
    fault = ""
    change_notice = ""
    findings = ()

    def __init__(self, table: TableOne, features: Features, size: tuple[int, int], limits: Array):
        self.table = table
        # Table I counts actions in shares of the range, while alpha is in the servos' own unit.
        self._span = np.ptp(limits, axis=1)
        reach = np.abs([features(self._span), features(self._span / 2)]).max(0)
        self._alpha_unit = np.tile(1 / np.where(reach > 0, reach, 1), 2)
        self.belief = PlanarBelief(
            size,
            np.zeros(len(self._alpha_unit)),
            np.diag(table.alpha_prior_px * self._alpha_unit) ** 2,
            table.motor_noise_px**2,
            limits.mean(1),
            np.zeros(3),
            features=features,
        )
        self.mosaic = PlanarMosaic(table.light_prior**2)
        self.shape = (round(size[1] * self.belief.scale), PICTURE_WIDTH_PX)
        self.gazes: dict[int, Gaze] = {}
        self.verified = True
        self._fixations = 0
        self._failures = 0

    def locate(
        self, view: View, trail: Array, posture_sigma: Array, base_pose: Array | None = None
    ) -> Frame:
        """Finds tau* = argmax g(tau), among the whole shifts within a picture of the intended."""
        picture, weight = self._sense(view)
        start = self.gazes.get(0) or Gaze(trail, np.zeros(3), np.zeros((3, 3)))
        action = trail[-1] - start.posture
        intended, spread = self.belief.tau(action)
        # Moving the content by tau moves the picture's corner on the mosaic by -tau.
        expected = (start.pose[:2] - intended).clip(-_REACH_PX, _REACH_PX)
        reach = np.array(self.shape[::-1])
        corner = np.rint(expected).astype(int) - reach
        mean, variance = self.mosaic.window(corner, tuple(3 * reach[::-1]))
        variance += self.table.light_drift**2 + self.table.sensor_noise**2
        usable = bool(view.textured.any())
        found = reach
        if usable:
            g = search.pixel_surface(picture, weight, mean, variance)
            g += search.motion_surface(g.shape, expected - corner, spread)
            found = np.array(np.unravel_index(g.argmax(), g.shape))[::-1]

        def under(place: Array) -> tuple[Array, Array]:
            """Returns the window's mean and variance under a picture whose corner is there."""
            box = np.s_[place[1] : place[1] + reach[1], place[0] : place[0] + reach[0]]
            return mean[box], variance[box]

        def transform(place: Array, tau: Array) -> Transform:
            motion_match = -mahalanobis2(tau - intended, spread) / 2
            terms = search.pixel_terms(picture, weight, *under(place))
            return Transform(np.zeros(3), tau / self.belief.scale, motion_match, *terms)

        tau = start.pose[:2] - corner - found
        sensor = self.table.sensor_noise**2
        light, total = under(found)
        reconstruction, divergence = pixel_free_energy(
            light, total - sensor, picture, sensor, weight
        )
        covariance = np.pad(_ROUNDING if usable else spread, (0, 1))
        fixation = Fixation(
            Quality.GOOD if usable else view.quality,
            Gaze(trail, np.r_[corner + found, 0.0], covariance, usable),
            transform(reach, intended),
            transform(found, tau),
            covariance / self.belief.scale**2,
            reconstruction,
            divergence + gaussian_divergence(tau - intended, _ROUNDING, spread),
        )
        evidence = (action, tau) if self.gazes else None
        at_rest = not posture_sigma.any()
        if at_rest:
            self.gazes[0] = fixation.gaze
            if usable:
                self.verified = True
        return LocatedFrame(view, fixation, at_rest, evidence)

    def adapt_to_changes(self, frame: Frame) -> None:
        self._failures = 0 if frame.fixation.trusted else self._failures + 1

    def accepts(self, frame: Frame) -> bool:
        return frame.fixation.trusted

    def update_alpha(self, frame: Frame) -> None:
        belief = self.belief
        gaze = frame.fixation.gaze
        mean = belief.mean
        covariance = belief.covariance
        if frame.evidence is not None:
            action, tau = frame.evidence
            noise = belief.motor_variance * np.eye(2)
            mean, covariance = update_vector(mean, covariance, belief.design(action), tau, noise)
        self._fixations += 1
        # The drift is added now, so that the belief is the prior for the next move.
        self.belief = replace(
            belief,
            mean=mean,
            covariance=covariance + np.diag(self.table.alpha_drift_px * self._alpha_unit) ** 2,
            known_posture=gaze.posture,
            known_pose=gaze.pose,
        )
        self.belief = replace(self.belief, calibrated=self._knows_both_motors())

    def update_mosaic(self, frame: Frame) -> None:
        picture, weight = self._sense(frame.view)
        self.mosaic.drift(self.table.light_drift**2)
        corner = frame.fixation.gaze.pose[:2].astype(int)
        self.mosaic.update(corner, picture, np.where(weight, self.table.sensor_noise**2, np.inf))

    @property
    def coverage(self) -> Coverage:
        empty = np.zeros((0, 3, 3))
        return Coverage(
            postures=np.zeros((0, 2)),
            R_world_camera=empty,
            pose_by_parameters=empty,
            pose_covariances=empty,
            textures=empty,
            fixations=self._fixations,
            failures=self._failures,
            problem=Quality.FEATURELESS.value if self._failures else "",
        )

    def summary(self) -> list[Quantity]:
        belief = self.belief
        sigmas = np.sqrt(np.diag(belief.covariance))
        return [
            Quantity(name, mean / belief.scale, sigma / belief.scale, "px")
            for name, mean, sigma in zip(belief.names, belief.mean, sigmas, strict=True)
        ]

    def predicted_view(self, gaze: Gaze) -> Array:
        """Returns the mosaic, shifted to line up with what is about to be seen (Section III-A)."""
        return _to_bgr(self.mosaic.window(np.rint(gaze.pose[:2]).astype(int), self.shape)[0])

    def locator(self) -> Locator:
        frozen = copy(self)
        frozen.mosaic = deepcopy(self.mosaic)

        def locate(view: View, trail: Array, posture_sigma: Array) -> Fixation:
            return copy(frozen).locate(view, trail, posture_sigma).fixation

        return locate

    def painter(self) -> Callable[[], Panorama]:
        shape = tuple(np.maximum(self.mosaic.layers.shape[1:], self.shape).tolist())
        mean, variance = self.mosaic.window(self.mosaic.corner, shape)
        uncertainty = np.sqrt(variance / self.mosaic.unseen_variance).astype(np.float32)
        step = 1 / PICTURE_WIDTH_PX
        left, top = ((np.array(self.shape[::-1]) - 1) / 2 - self.mosaic.corner) * step
        grid = Grid(left, top, step, shape[1], shape[0], flat=True)
        still = np.zeros_like(uncertainty)  # the paper gives every pixel the same drift
        return lambda: Panorama(_to_bgr(mean), uncertainty, still, uncertainty < _UNSEEN, grid)

    def state(self) -> dict[str, Any]:
        return {
            **prefixed("belief", self.belief.fields()),
            "mosaic": self.mosaic.layers.copy(),
            "mosaic_corner": self.mosaic.corner,
            "unseen_variance": self.mosaic.unseen_variance,
            "mosaic_fixations": self._fixations,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.belief = replace(
            PlanarBelief.from_fields(section("belief", state)), features=self.belief.features
        )
        self.mosaic = PlanarMosaic(
            float(state["unseen_variance"]), state["mosaic"], state["mosaic_corner"]
        )
        self._fixations = int(state["mosaic_fixations"])
        self.verified = False

    def _sense(self, view: View) -> tuple[Array, Array]:
        """Returns psi, from 0 to 1, and a weight of 1 for each of its pixels that is not masked."""
        small = cv2.resize(view.grey, self.shape[::-1], interpolation=cv2.INTER_AREA)
        return small / 255, view.visible(self.shape).astype(float)

    def _knows_both_motors(self) -> bool:
        """Returns whether a step in any direction shifts the picture by more than its sigma."""
        still = self.belief.design(np.zeros(2))
        steps = np.diag(_TRIAL_STEP * self._span)
        designs = [self.belief.design(step) - still for step in steps]
        shifts = [design @ self.belief.mean for design in designs]
        weakest = np.linalg.svd(shifts, compute_uv=False)[-1]
        variance = max(np.trace(C @ self.belief.covariance @ C.T) / 2 for C in designs)
        return self._fixations >= _FIXATIONS_TO_TRUST and bool(weakest**2 > variance)


def _to_bgr(light: Array) -> Array:
    return np.asarray(cv2.cvtColor(cv2.convertScaleAbs(light, alpha=255), cv2.COLOR_GRAY2BGR))
