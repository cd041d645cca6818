"""The spherical model. It composes a hypothesis, what watches over it, and its known points."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.estimation.model import LocatedFrame, Locator, prefixed, section
from learn_to_look.estimation.results import Coverage, Fixation, Gaze, Panorama, Quality, Quantity
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.changes.detector import CONFIRMATIONS, ChangeDetector
from learn_to_look.estimation.spherical.changes.diagnosis import Diagnosis
from learn_to_look.estimation.spherical.changes.rival import Rival
from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.head.estimate import HeadEstimate
from learn_to_look.estimation.spherical.head.known_points import KnownPoints
from learn_to_look.estimation.spherical.head.origins import Origins
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.head.summary import summary
from learn_to_look.estimation.spherical.hypothesis import Hypothesis
from learn_to_look.estimation.spherical.registration.prediction import Prediction
from learn_to_look.estimation.spherical.registration.registrar import (
    Registrar,
    Registration,
    report,
)
from learn_to_look.estimation.spherical.room import painting
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.room.mosaic import SphereMosaic
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.layout import layout_of
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.settings import Settings

Frame: TypeAlias = LocatedFrame[Registration]

_TOLD = ("forward_posture", "upside_down", "upper_edge", "metric")


class SphericalModel:
    _rival: Rival | None

    def __init__(
        self,
        settings: Settings,
        size: tuple[int, int],
        limits: Array,
        description: HeadDescription | None = None,
    ) -> None:
        self.settings, middle = settings, limits.mean(1)
        servos = description.servos if description else (0, 1)
        self.origins = Origins(description, layout_of(servos)) if description else None
        prior = Prior.ignorant(
            layout_of(servos), size, np.ptp(limits, axis=1), settings, self.origins
        )
        belief = SphericalBelief(
            size,
            prior.mean,
            prior.covariance,
            0 * middle if description else middle,
            prior.noise_variances,
            prior.noise_samples,
            middle if description else np.array(settings.forward_posture or middle),
            settings.upside_down,
            settings.upper_edge,
            servos,
            self.origins.T_base_world if self.origins else np.zeros(0),
            metric=bool(description) or any(settings.lens_offset_m),
        )
        self.present, self.points = (
            Hypothesis(prior, prior, belief, settings.keyframes),
            KnownPoints(),
        )
        self.gaze: Gaze | None = None
        self.changes = 0
        self._joints = description.joints if description else ("servo 0", "servo 1")
        self._watch_afresh()

    @property
    def belief(self) -> SphericalBelief:
        belief = self.points.given(self.present.belief)
        if self.alarmed:  # a camera that was turned by an angle misses by that share of each move
            belief = replace(belief, misfit=max(belief.misfit, self._detector.displaced_rad / 2))
        return replace(belief, depths=NO_DEPTHS) if self._diagnosis.room_is_stale else belief

    @property
    def verified(self) -> bool:
        return not (self._detector.confirmations_due or self.alarmed or self.fault)

    @property
    def alarmed(self) -> bool:
        return self._detector.lasting

    @property
    def fault(self) -> str:
        return self._diagnosis.fault

    @property
    def room_is_new(self) -> bool:
        return self._detector.strict_for > 0

    def locate(
        self, view: View, trail: Array, posture_sigma: Array, base_pose: Array | None
    ) -> Frame:
        at_rest, prediction = (
            not posture_sigma.any(),
            self.present.predict(view, trail, posture_sigma),
        )
        on_trial = at_rest and (self.room_is_new or self._diagnosis.has_driven(base_pose))
        found = Registrar(prediction, self.settings.least_sharpness, on_trial).register(at_rest)
        if at_rest and prediction.belief.calibrated:
            found = self._diagnosis.explain(prediction, found, base_pose)
            self._detector.note(prediction, found)
        fixation = report(prediction, found, self.gaze)
        self.gaze = fixation.gaze if at_rest else self.gaze
        return LocatedFrame(view, fixation, at_rest, found)

    def adapt_to_changes(self, frame: Frame) -> None:
        found, trail = frame.evidence, frame.fixation.gaze.trail
        self.present.note(frame.view, trail, replace(found, quality=frame.fixation.quality))
        if found.new_room and self._diagnosis.room_is_stale:
            self._enter_room(found)
        if found.contradicts and not self._rival and self.present.belief.calibrated:
            self._rival, self._changes_before = (
                Rival(self.present, trail, self.settings),
                self.changes,
            )
        if self._rival and (found.contradicts or found.quality is Quality.GOOD):
            self._rival.learn(frame.view, trail, self.present.belief)
            self._judge(self._rival, trail)

    def accepts(self, frame: Frame) -> bool:
        """A frame may have waited while the keyframes that placed it were dropped."""
        keyframes, partners = self.present.room.keyframes, frame.evidence.links
        learned = bool(keyframes) and keyframes[-1].view is frame.view  # by a rival that has won
        return (
            frame.fixation.trusted and not learned and all(p.partner in keyframes for p in partners)
        )

    def update_alpha(self, frame: Frame) -> None:
        gaze = frame.fixation.gaze
        if self.present.update_alpha(frame.view, gaze.trail, frame.evidence) and self.gaze is gaze:
            kept = self.present.room.keyframes[-1]
            pose = log(kept.R_world_camera)
            self.gaze = Gaze(gaze.trail, pose, kept.motor_error_covariance, bool(kept.links))

    def update_mosaic(self, frame: Frame) -> None:
        self.present.update_mosaic(frame.view, frame.evidence)

    @property
    def coverage(self) -> Coverage:
        """While the room is in doubt, the next look should overlap those that raised the doubt."""
        whole, last, belief = self.present.coverage, self._diagnosis.last, self.present.belief
        if not (last and last.contradicted):
            return whole
        rival = self._rival.hypothesis.room.keyframes if self._rival else Keyframes()
        views = (
            [(each.view, each.trail) for each in rival]
            if rival.linked > 1
            else [(last.view, last.trail)]
        )
        near = Keyframes(Keyframe.expected(belief, *each) for each in views).coverage(belief)
        failures = self._rival.hypothesis.coverage.failures if self._rival else whole.failures
        return replace(near, fixations=whole.fixations, failures=failures, trouble=whole.trouble)

    def observe_point(self, gaze: Gaze, pixel: Array, point: Array) -> str:
        return self.points.add(self.present.belief, gaze, pixel, point)

    def summary(self) -> list[Quantity]:
        return summary(self.belief, self._joints)

    def predicted_view(self, gaze: Gaze) -> Array:
        return painting.view_from(self.belief, self.present.room.photographs(), exp(gaze.pose))

    def locator(self) -> Locator:
        belief, room, gaze = self.present.belief, self.present.room, self.gaze
        keyframes = (
            [] if self._diagnosis.room_is_stale else [replace(each) for each in room.keyframes]
        )
        mosaic, least_sharpness = (
            SphereMosaic(room.mosaic.cells.copy()),
            self.settings.least_sharpness,
        )

        def locate(view: View, trail: Array, posture_sigma: Array) -> Fixation:
            prediction = Prediction(belief, keyframes, mosaic, view, trail, posture_sigma)
            found = Registrar(prediction, least_sharpness, on_trial=False).register(thorough=False)
            return report(prediction, found, gaze)

        return locate

    def painter(self) -> Callable[[], Panorama]:
        room = self.present.room
        return partial(
            painting.panorama,
            self.belief,
            room.photographs(),
            SphereMosaic(room.mosaic.cells.copy()),
        )

    def state(self) -> dict[str, Any]:
        return {
            **prefixed("belief", self.present.belief.fields()),
            **prefixed("prior", vars(self.present.head.prior)),
            **self.present.room.state(),
            **self.points.state(),
            "told_offset_m": self.settings.lens_offset_m,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        present, told = self.present, {name: getattr(self.present.belief, name) for name in _TOLD}
        prior = Prior(**section("prior", state))
        restored = replace(SphericalBelief.from_fields(section("belief", state)), **told)
        present.head = HeadEstimate(prior, restored, self.settings.keyframes)
        present.room.restore(state, restored)
        if not restored.described and tuple(state["told_offset_m"]) != self.settings.lens_offset_m:
            present.tell_offset()
        self.points = KnownPoints.restored(state)
        self._detector = ChangeDetector(confirmations_due=CONFIRMATIONS * restored.calibrated)

    def _enter_room(self, found: Registration) -> None:
        present, slipped_rad = self.present, self._diagnosis.slipped_rad
        present.leave_room(slipped_rad)
        self.points = KnownPoints() if slipped_rad else self.points
        present.room.keyframes += [link.partner for link in found.links]
        self._diagnosis.entered_room()
        self.changes += 1

    def _judge(self, rival: Rival, trail: Array) -> None:
        if rival.beats(self.present.belief):
            self.present, self.points = rival.hypothesis, KnownPoints()
            self.changes, self.gaze = (
                max(self.changes, self._changes_before + 1),
                self.belief.expect(trail),
            )
            self._watch_afresh()
        elif rival.has_lost or (rival.has_had_its_chance and not self._detector.suspicion):
            self._rival = None

    def _watch_afresh(self) -> None:
        self._detector = ChangeDetector()
        self._diagnosis = Diagnosis(self._joints, self.settings.least_sharpness)
        self._rival = None
        self._changes_before = self.changes  # a rival that wins after a new room is one change
