"""One explanation of the pictures: a head, and a room as that head saw it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Coverage, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.head.estimate import HeadEstimate
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.registration.prediction import Prediction
from learn_to_look.estimation.spherical.registration.registrar import Registration
from learn_to_look.estimation.spherical.room.map import RoomMap
from learn_to_look.estimation.spherical.symptoms import ERRATIC_RAD, Symptoms, unexplained
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import FOCAL

_BARREN = (Quality.FEATURELESS, Quality.UNRECOGNISED, Quality.DISPLACED)
_FALSE_START = 4  # unlinked pictures, after which a few links are not worth building on
_ABSURD_MISFIT, _ABSURD_VIEW_RAD = 0.1, np.radians(4.5)
_REPEAT_FADING = 1.3  # for each picture that shows no repeat


class Hypothesis:
    """It begins from a prior. After a false start, it begins again from the `ignorant` one."""

    def __init__(
        self, ignorant: Prior, prior: Prior, told: SphericalBelief, keyframes: int
    ) -> None:
        self.ignorant, self._keyframes = ignorant, keyframes
        self._failures, self._trouble = 0, ""
        self._first_lens_models, self._frames = told.lens_models, 0
        self._symptoms = [Symptoms() for _ in told.sizes]
        self._begin(prior, told)

    @property
    def belief(self) -> SphericalBelief:
        return self.head.belief

    @property
    def coverage(self) -> Coverage:
        views = self.room.coverage(self.belief)
        cause = unexplained(self.belief) if self.belief.calibrated else self._why_not_calibrated()
        return replace(
            views, failures=self._failures, trouble=self._trouble, frames=self._frames, cause=cause
        )

    def predict(self, view: View, trail: Array, posture_sigma: Array) -> Prediction:
        room = self.room
        return Prediction(self.belief, room.keyframes, room.mosaic, view, trail, posture_sigma)

    def note(self, view: View, trail: Array, found: Registration) -> None:
        """What any picture tells, also one that cannot be learned from: where not to look."""
        room, calibrated, trusted = self.room, self.belief.calibrated, found.quality is Quality.GOOD
        self._failures = 0 if trusted else self._failures + 1
        self._trouble = "" if trusted else found.quality.value
        room.repeat_rad = min(_REPEAT_FADING * room.repeat_rad, found.repeat_rad)
        if found.quality in _BARREN and not view.camera:
            room.blanks.append(trail)
        self._frames += not view.camera
        if calibrated or view.quality is not Quality.GOOD:
            return
        self._symptoms[view.camera].note(view, trail[-1], found)
        room.repeat_rad = min(
            room.repeat_rad, view.repeat_px / self.belief.of(view.camera).focal_px
        )
        room.unlinked += bool(room.keyframes.linked) and not trusted
        # Links that make the servos seem erratic are on things that move, and no reason to stay.
        sound = room.keyframes.linked * (self.belief.noise_variances.max() < ERRATIC_RAD**2)
        if room.unlinked >= _FALSE_START + sound / 2 or self._has_collapsed:
            self._begin(
                self.ignorant,
                replace(
                    self.belief,
                    lens_models=self._first_lens_models,
                    misfit=0.0,
                    balance=0 * self.belief.balance,
                ),
            )
            self._failures = _FALSE_START  # which sends the search afar
        elif found.quality is Quality.UNPLACED and not room.keyframes.linked:
            self.head.anchor(room, view, trail)

    def leave_room(self, slipped_rad: float) -> None:
        """The head keeps all that the room has taught. If it has slipped, its place is in doubt."""
        prior = self.head.prior.for_next_room(
            self.belief, self.ignorant, self.room.keyframes.linked
        )
        doubt = np.zeros(len(prior.mean))
        doubt[self.belief.layout.placement][:3] = slipped_rad**2 / 2
        typical = float(np.exp(prior.mean[self.belief.layout.inverse_depth].item()))
        told = replace(self.belief, rooms_inverse_depth=typical)
        self._begin(replace(prior, covariance=prior.covariance + np.diag(doubt)), told)

    def tell_offset(self) -> None:
        """Takes the lens's offset from the ignorant prior, which has it from the user."""
        layout, variances = self.belief.layout, np.diag(self.ignorant.covariance)
        told = np.r_[FOCAL, layout.parallax]  # the focal length has stood in for the offset
        mean = self.ignorant.mean.copy()
        mean[FOCAL] = self.belief.mean[FOCAL]
        prior = self.head.prior.with_entries(told, mean[told], variances[told])
        self.head.prior = replace(prior, adaptable=self.head.prior.adaptable)
        start = self.belief.mean.copy()
        start[told] = mean[told]
        self.head.belief = replace(self.belief, mean=start)
        if self.room.keyframes.linked:
            self.head.refit(self.room.keyframes)

    def update_alpha(self, view: View, trail: Array, found: Registration) -> bool:
        """Whether the picture became the newest keyframe."""
        self.room.fixations += not view.camera
        return self.head.update(self.room, view, trail, found.R_world_camera, found.links)

    def update_mosaic(self, view: View, found: Registration) -> None:
        newest = self.room.keyframes[-1]
        pose = newest.R_world_camera if newest.view is view else found.R_world_camera
        self.room.draw(view, pose, self.belief)

    @property
    def _has_collapsed(self) -> bool:
        """Links on things that move fit best with a very long lens that hardly turns."""
        belief = self.belief
        absurd = belief.misfit > _ABSURD_MISFIT or belief.lens.view_rad.max() < _ABSURD_VIEW_RAD
        return bool(absurd and self.room.keyframes.linked >= _FALSE_START)

    def _why_not_calibrated(self) -> str:
        keyframes, count = self.room.keyframes, len(self._symptoms)
        for camera, symptoms in enumerate(self._symptoms):
            idle = count > 1 and keyframes.linked > _FALSE_START and not keyframes.of(camera)
            if cause := symptoms.cause(self.belief) or "it gives no picture that matches" * idle:
                return f"camera {camera + 1}: " * (count > 1) + cause
        return ""

    def _begin(self, prior: Prior, told: SphericalBelief) -> None:
        self.head = HeadEstimate.of(prior, told, self._keyframes)
        self.room = RoomMap(self._keyframes)
