"""The spherical model: it composes the head's estimate, the room, registration and changes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from learn_to_look.estimation.model import LocatedFrame
from learn_to_look.estimation.results import Coverage, Gaze, Panorama, Quality, Quantity
from learn_to_look.estimation.spherical.belief import FORWARD_OFFSET, SphericalBelief
from learn_to_look.estimation.spherical.changes.detector import ChangeDetector
from learn_to_look.estimation.spherical.head.estimate import HeadEstimate
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.head.summary import summary
from learn_to_look.estimation.spherical.registration.prediction import Prediction
from learn_to_look.estimation.spherical.registration.registrar import (
    Registrar,
    Registration,
    report,
)
from learn_to_look.estimation.spherical.room import painting
from learn_to_look.estimation.spherical.room.map import RoomMap
from learn_to_look.estimation.spherical.room.mosaic import SphereMosaic
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.settings import Settings

Frame: TypeAlias = LocatedFrame[Registration]

_BARREN = (Quality.FEATURELESS, Quality.UNRECOGNISED, Quality.DISPLACED)
_FALSE_START = 4  # unlinked pictures, after which a few links are not worth building on


class SphericalModel:
    def __init__(self, settings: Settings, size: tuple[int, int], limits: Array) -> None:
        self.settings = settings
        self._ignorant = prior = Prior.ignorant(size, np.ptp(limits, axis=1), settings)
        forward = np.array(settings.forward_posture or limits.mean(1))
        told = limits.mean(1), forward, settings.upside_down
        noise = prior.noise_variances, prior.noise_samples
        self._begin(prior, SphericalBelief(size, prior.mean, prior.covariance, *told, *noise))
        self.gaze: Gaze | None = None
        self.changes, self._recovering, self._detector = 0, False, ChangeDetector()
        self._failures, self._trouble = 0, ""

    @property
    def belief(self) -> SphericalBelief:
        return self.head.belief

    @property
    def verified(self) -> bool:
        return not self._detector.confirmations_due and not self._detector.lasting

    @property
    def alarmed(self) -> bool:
        return self._detector.lasting or (self._recovering and not self.verified)

    def locate(self, view: View, trail: Array, posture_sigma: Array) -> Frame:
        at_rest, room = not posture_sigma.any(), self.room
        prediction = Prediction(
            self.belief, room.keyframes.keyframes, room.mosaic, view, trail, posture_sigma
        )
        on_trial = at_rest and self._recovering and not self.verified
        found = Registrar(prediction, self.settings.least_sharpness, on_trial).register(at_rest)
        R_before = exp(self.gaze.pose) if self.gaze else prediction.R_world_camera
        fixation = report(prediction, found, trail, R_before)
        if at_rest:
            self.gaze = fixation.gaze
            self._detector.note(fixation)
        return LocatedFrame(view, fixation, at_rest, found)

    def adapt_to_changes(self, frame: Frame) -> None:
        fixation, room, calibrated = frame.fixation, self.room, self.belief.calibrated
        self._failures = 0 if fixation.trusted else self._failures + 1
        self._trouble = "" if fixation.trusted else fixation.reason
        room.repeat_rad = min(1.3 * room.repeat_rad, frame.evidence.repeat_rad)
        usable = frame.view.quality is Quality.GOOD
        if usable and not calibrated:
            room.repeat_rad = min(room.repeat_rad, frame.view.repeat_px / self.belief.focal_px)
        if fixation.quality in _BARREN:
            room.blanks.append(fixation.gaze.trail)
        if usable and not fixation.trusted:
            room.unlinked += bool(room.keyframes.linked)
            false_start = room.unlinked >= _FALSE_START + room.keyframes.linked / 2
            if self._detector.lasting or (false_start and not calibrated):
                return self._recover(frame)
        if fixation.quality is Quality.UNPLACED and not room.keyframes.linked:
            self.head.anchor(room, frame.view, fixation.gaze.trail)

    def accepts(self, frame: Frame) -> bool:
        """A frame may have waited while the keyframes that placed it were dropped."""
        partners = {each.link.partner for each in frame.evidence.alignments}
        return frame.fixation.trusted and partners <= set(self.room.keyframes.keyframes)

    def update_alpha(self, frame: Frame) -> None:
        found, gaze = frame.evidence, frame.fixation.gaze
        links = [each.link for each in found.alignments]
        self.room.fixations += 1
        added = self.head.update(self.room, frame.view, gaze.trail, found.R_world_camera, links)
        if added and self.gaze is gaze:
            kept = self.room.keyframes.keyframes[-1]
            pose = log(kept.R_world_camera)
            self.gaze = Gaze(gaze.trail, pose, kept.motor_error_covariance, bool(kept.links))

    def update_mosaic(self, frame: Frame) -> None:
        newest = self.room.keyframes.keyframes[-1]
        placed = newest if newest.view is frame.view else frame.evidence
        self.room.draw(frame.view, placed.R_world_camera, self.belief.lens)

    @property
    def coverage(self) -> Coverage:
        views = self.room.coverage(self.belief)
        return replace(views, failures=self._failures, trouble=self._trouble)

    def summary(self) -> list[Quantity]:
        return summary(self.belief)

    def predicted_view(self, gaze: Gaze) -> Array:
        return painting.view_from(self.belief, self.room.photographs(), exp(gaze.pose))

    def painter(self) -> Callable[[], Panorama]:
        mosaic = SphereMosaic(self.room.mosaic.cells.copy())
        return partial(painting.panorama, self.belief, self.room.photographs(), mosaic)

    def state(self) -> dict[str, Any]:
        prior = {f"prior_{name}": value for name, value in vars(self.head.prior).items()}
        return {**self.room.state(), **prior}

    def restore(self, belief: Mapping[str, Any], state: Mapping[str, Any]) -> None:
        told = {name: getattr(self.belief, name) for name in ("forward_posture", "upside_down")}
        prior = Prior(**{f.name: state[f"prior_{f.name}"][()] for f in fields(Prior)})
        prior.mean[FORWARD_OFFSET] = self._ignorant.mean[FORWARD_OFFSET]  # told, not learned
        self._begin(prior, replace(SphericalBelief.from_fields(belief), **told))
        self.room.restore(state, self.belief.lens)
        self._detector = ChangeDetector.on_trial(changed=False)

    def _begin(self, prior: Prior, belief: SphericalBelief) -> None:
        self.head = HeadEstimate(prior, belief, self.settings.keyframes)
        self.room = RoomMap(self.settings.keyframes)

    def _recover(self, frame: Frame) -> None:
        """Gives up the least that can explain the surprise: the room, the mounting, or all."""
        belief, prior, again = self.belief, self.head.prior, self._recovering and not self.verified
        remounted, trail = again and self._detector.displaced, frame.fixation.gaze.trail
        if not belief.calibrated or (remounted and prior.gains.any()):
            prior = self._ignorant
        else:
            prior = prior.remounted(belief) if remounted else prior.inheriting(belief)
        names = "mean", "covariance", "noise_variances", "noise_samples"
        fresh = {name: getattr(prior, name) for name in names}
        self._begin(prior, replace(belief, **fresh, calibrated=belief.calibrated and not remounted))
        self.changes += belief.calibrated and not again
        self._recovering, self._detector = self.changes > 0, ChangeDetector.on_trial(changed=True)
        self._failures = 0 if belief.calibrated else _FALSE_START  # which sends the search afar
        if belief.calibrated:
            self.head.anchor(self.room, frame.view, trail)
        self.gaze = self.belief.expect(trail)
