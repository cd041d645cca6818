"""The spherical model. It composes a hypothesis, what watches over it, and its known points."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.estimation.model import LocatedFrame, Locator, prefixed, section
from learn_to_look.estimation.results import (
    Camera,
    Coverage,
    Fixation,
    Gaze,
    Panorama,
    Quality,
    Quantity,
)
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.changes.detector import CONFIRMATIONS, ChangeDetector
from learn_to_look.estimation.spherical.changes.diagnosis import Diagnosis
from learn_to_look.estimation.spherical.changes.retrial import Displaced, Retrial
from learn_to_look.estimation.spherical.changes.rival import Rival
from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.head.estimate import HeadEstimate
from learn_to_look.estimation.spherical.head.known_points import KnownPoints
from learn_to_look.estimation.spherical.head.origins import Origins
from learn_to_look.estimation.spherical.head.prior import NEVER, Prior
from learn_to_look.estimation.spherical.head.summary import summary
from learn_to_look.estimation.spherical.hypothesis import Hypothesis
from learn_to_look.estimation.spherical.registration.prediction import Prediction
from learn_to_look.estimation.spherical.registration.registrar import (
    Registrar,
    Registration,
    report,
)
from learn_to_look.estimation.spherical.rescaling import rescale_to
from learn_to_look.estimation.spherical.room import painting
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.room.mosaic import SphereMosaic
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.layout import layout_of
from learn_to_look.geometry.lens import LENSES, PlumbBob
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.settings import Settings

Frame: TypeAlias = LocatedFrame[Registration]

_PAN_TILT = (0, 1), ((True, True),)  # the servos and what they carry, without a URDF
_CROPPED_MISFIT = 0.25  # a picture that is cropped by half is then missed by two sigmas
_NEW_FIXATIONS = 4  # for which a changed head is news: its rival can win before any alarm
_TOLD = ("forward_posture", "upside_down", "upper_edge", "metric")


class SphericalModel:
    _rival: Rival | None
    _is_counted = False  # the change that the rival is learning
    _new_until = 0  # in fixations of the room
    _may_be_cropped: bool  # frames have another size, and none of them has confirmed the lens yet

    def __init__(
        self,
        settings: Settings,
        sizes: Array,
        limits: Array,
        endless: Array,
        description: HeadDescription | None = None,
    ) -> None:
        self.settings, middle = settings, limits.mean(1)
        servos, carried = (description.servos, description.carried) if description else _PAN_TILT
        layout = layout_of(servos, carried)
        self.origins = Origins(description, layout) if description else None
        prior = Prior.ignorant(layout, sizes, np.ptp(limits, axis=1), settings, self.origins)
        prior = prior.with_entries(np.r_[layout.curvature][endless], 0, NEVER**2)
        belief = SphericalBelief(
            sizes=sizes,
            mean=prior.mean,
            covariance=prior.covariance,
            reference_posture=0 * middle if description else middle,
            noise_variances=prior.noise_variances,
            noise_samples=prior.noise_samples,
            forward_posture=middle if description else np.array(settings.forward_posture or middle),
            balance=np.zeros((2, len(limits))),
            travelled=0 * middle,
            upside_down=settings.upside_down,
            upper_edge=settings.upper_edge,
            servos=servos,
            carried=carried,
            nominal_poses=self.origins.nominal_poses if self.origins else np.zeros((0, 4, 4)),
            metric=bool(description) or any(settings.lens_offset_m),
            lens_models=(PlumbBob.ros_model,) * len(sizes),
        )
        self.present, self.points = (
            Hypothesis(prior, prior, belief, settings.keyframes),
            KnownPoints(),
        )
        self.gazes: dict[int, Gaze] = {}
        self.changes = 0
        self._joints = description.joints if description else ("servo 0", "servo 1")
        self._cameras = description.cameras if description else ("",)
        self._watch_afresh()

    @property
    def belief(self) -> SphericalBelief:
        belief = self.points.given(self.present.belief)
        # A camera that was turned by an angle misses by that share of each move.
        if displaced_rad := max(each.displaced_rad * each.repeated for each in self._detectors):
            belief = replace(belief, misfit=max(belief.misfit, displaced_rad / 2))
        if self._may_be_cropped:
            belief = replace(belief, misfit=_CROPPED_MISFIT)
        return replace(belief, depths=NO_DEPTHS) if self._room_is_stale else belief

    @property
    def verified(self) -> bool:
        due = any(each.confirmations_due for each in self._detectors)
        return not (due or self.alarmed or self.fault)

    @property
    def alarmed(self) -> bool:
        return any(each.lasting for each in self._detectors)

    @property
    def fault(self) -> str:
        faults = zip(self._cameras, (each.fault for each in self._diagnoses), strict=True)
        several = len(self._cameras) > 1
        return "; ".join(f"{name}: " * several + fault for name, fault in faults if fault)

    @property
    def room_is_new(self) -> bool:
        return any(each.strict_for for each in self._detectors)

    @property
    def head_is_new(self) -> bool:
        return self.present.room.fixations < self._new_until

    @property
    def _room_is_stale(self) -> bool:
        return any(each.room_is_stale for each in self._diagnoses)

    def locate(
        self, view: View, trail: Array, posture_sigma: Array, base_pose: Array | None
    ) -> Frame:
        at_rest, prediction = (
            not posture_sigma.any(),
            self.present.predict(view, trail, posture_sigma),
        )
        detector, diagnosis = self._detectors[view.camera], self._diagnoses[view.camera]
        on_trial = at_rest and (self.room_is_new or diagnosis.has_driven(base_pose))
        found = Registrar(prediction, self.settings.least_sharpness, on_trial).register(at_rest)
        if at_rest and prediction.belief.calibrated:
            found = diagnosis.explain(prediction, found, base_pose)
            detector.note(prediction, found)
            self._may_be_cropped &= not found.confirms
        fixation = report(prediction, found, self.gazes.get(view.camera))
        if at_rest:
            self.gazes[view.camera] = fixation.gaze
        return LocatedFrame(view, fixation, at_rest, found)

    def adapt_to_changes(self, frame: Frame) -> None:
        found, trail = frame.evidence, frame.fixation.gaze.trail
        self.present.note(frame.view, trail, replace(found, quality=frame.fixation.quality))
        diagnosis = self._diagnoses[frame.view.camera]
        if found.new_room and diagnosis.room_is_stale:
            self._enter_room(found, diagnosis)
        elif found.shows_parallax and found.confirms:
            room, pose = self.present.room, found.R_world_camera
            self.present.head.explain_parallax(room, frame.view, trail, pose, found.links)
        self._retry(frame)
        # A gear may rest on the other side of its play, or the play itself may be wrong.
        surprises = found.contradicts or found.within_play
        if surprises and not self._rival and self.present.belief.calibrated:
            self._rival = Rival(self.present, trail, self.settings, found.within_play)
            self._is_counted = False
        # A picture that is seen through the wrong model may only seem blurred.
        if self._rival and (surprises or found.quality in (Quality.GOOD, Quality.BLURRED)):
            self._rival.learn(frame.view, trail, self.present.belief)
            self._judge(self._rival, trail)

    def accepts(self, frame: Frame) -> bool:
        """A frame may have waited while the keyframes that placed it were dropped."""
        keyframes, partners = self.present.room.keyframes, frame.evidence.links
        learned = bool(keyframes) and keyframes[-1].view is frame.view  # by a rival that has won
        others = (
            each for camera, each in enumerate(self._diagnoses) if camera != frame.view.camera
        )
        doubted = any(each.doubts(frame.fixation.gaze.trail) for each in others)
        sound = frame.fixation.trusted and not frame.evidence.shows_parallax
        sound &= frame.evidence.new_room or not doubted
        return sound and not learned and all(each.partner in keyframes for each in partners)

    def update_alpha(self, frame: Frame) -> None:
        gaze, camera = frame.fixation.gaze, frame.view.camera
        is_kept = self.present.update_alpha(frame.view, gaze.trail, frame.evidence)
        if is_kept and self.gazes.get(camera) is gaze:
            kept = self.present.room.keyframes[-1]
            pose = log(kept.R_world_camera)
            self.gazes[camera] = Gaze(
                gaze.trail, pose, kept.motor_error_covariance, bool(kept.links)
            )

    def update_mosaic(self, frame: Frame) -> None:
        self.present.update_mosaic(frame.view, frame.evidence)

    @property
    def coverage(self) -> Coverage:
        """While a model is in doubt, the next look should overlap those that raised the doubt."""
        whole = replace(self.present.coverage, revisit=self._retrial.revisit)
        last, belief, rival = self._diagnoses[0].last, self.present.belief, self._rival
        in_doubt = rival and (rival.doubts_play or self._detectors[0].suspicion)
        if not (last and (last.contradicted or in_doubt)):
            return whole
        telling = rival.telling_keyframes if rival else []
        views = [(each.view, each.trail) for each in telling] or [(last.view, last.trail)]
        near = Keyframes(Keyframe.expected(belief, *each) for each in views).coverage(belief)
        failures = rival.hypothesis.coverage.failures if rival else whole.failures
        kept = {name: getattr(whole, name) for name in ("fixations", "trouble", "revisit")}
        return replace(near, failures=failures, **kept)

    def assume(self, camera: Camera, index: int) -> None:
        """A lens to start from, as long as nothing has been learned."""
        present = self.present
        if present.belief.calibrated or present.room.keyframes.linked:
            return
        prior = present.ignorant.assuming(camera, present.belief.layout.lenses[index])
        models = list(present.belief.lens_models)
        models[index] = camera.model if camera.model in LENSES else PlumbBob.ros_model
        told = replace(present.belief, lens_models=tuple(models))
        self.present = Hypothesis(prior, prior, told, self.settings.keyframes)

    def resize(self, view: View) -> None:
        """For the same view at this one's resolution. Pictures must then confirm that it is."""
        scale = rescale_to(self.present, view)
        self.points = self.points if view.camera else self.points.rescaled(scale)
        self._watch_afresh(CONFIRMATIONS * self.belief.calibrated)
        self._may_be_cropped = self.belief.calibrated

    def observe_point(self, gaze: Gaze, pixel: Array, point: Array) -> str:
        return self.points.add(self.present.belief, gaze, pixel, point)

    def summary(self) -> list[Quantity]:
        return summary(self.belief, self._joints, self._cameras)

    def predicted_view(self, gaze: Gaze) -> Array:
        return painting.view_from(self.belief, self.present.room.photographs(), exp(gaze.pose))

    def locator(self) -> Locator:
        belief, room, gazes = self.present.belief, self.present.room, dict(self.gazes)
        keyframes = [] if self._room_is_stale else [replace(each) for each in room.keyframes]
        mosaic, least_sharpness = (
            SphereMosaic(room.mosaic.cells.copy()),
            self.settings.least_sharpness,
        )

        def locate(view: View, trail: Array, posture_sigma: Array) -> Fixation:
            prediction = Prediction(belief, keyframes, mosaic, view, trail, posture_sigma)
            found = Registrar(prediction, least_sharpness, on_trial=False).register(thorough=False)
            return report(prediction, found, gazes.get(view.camera))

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
        self._watch_afresh(CONFIRMATIONS * restored.calibrated)

    def _enter_room(self, found: Registration, diagnosis: Diagnosis) -> None:
        present, slipped_rad = self.present, diagnosis.slipped_rad
        present.leave_room(slipped_rad)
        self._new_until = 0
        self.points = KnownPoints() if slipped_rad else self.points
        present.room.keyframes += [link.partner for link in found.links]
        if self._rival:
            self._rival.entered_room([each.view for each in present.room.keyframes])
        for each in self._diagnoses:
            each.entered_room(diagnosis.last.base_pose if diagnosis.last else None)
        self._count_change()

    def _retry(self, frame: Frame) -> None:
        """Pictures that the model itself got wrong become keyframes, for a repair to explain."""
        present, view, trail = self.present, frame.view, frame.fixation.gaze.trail
        if not (present.belief.calibrated and present.head.prior.is_fresh):
            self._retrial = Retrial()  # after the first room, a rival learns such errors
            return
        tested = np.array([each.trail[-1] for each in present.room.keyframes])
        expected = present.belief.of(view.camera).motors.after(trail).R_world_camera
        error = log(expected.T @ frame.evidence.R_world_camera)
        note = Displaced(view, trail, frame.evidence, error)
        for each in self._retrial.note(note, tested, present.belief.motors.gains):
            present.head.allow_for(each.error)
            present.update_alpha(each.view, each.trail, each.found)
            present.update_mosaic(each.view, each.found)
            self._detectors[view.camera].suspicion, self._rival = 0.0, None

    def _judge(self, rival: Rival, trail: Array) -> None:
        if rival.beats(self.present.belief):
            # If nothing has surprised it, the first model was only a worse fit of the same head.
            if not self.present.head.prior.is_fresh or any(d.suspicion for d in self._detectors):
                self._count_change()
                self._new_until = rival.hypothesis.room.fixations + _NEW_FIXATIONS
            self.present, self.points = rival.hypothesis, KnownPoints()
            self.gazes = {camera: self.belief.of(camera).expect(trail) for camera in self.gazes}
            self._watch_afresh()
        elif rival.has_lost or (
            rival.has_had_its_chance and not any(each.suspicion for each in self._detectors)
        ):
            self._rival = None

    def _count_change(self) -> None:
        """New rooms and a rival's win may all come of one change."""
        self.changes += not (self._rival and self._is_counted)
        self._is_counted = True

    def _watch_afresh(self, confirmations_due: int = 0) -> None:
        self._detectors = [ChangeDetector(confirmations_due) for _ in self._cameras]
        self._diagnoses = [
            Diagnosis(self._joints, self.settings.least_sharpness) for _ in self._cameras
        ]
        self._rival, self._retrial, self._may_be_cropped = None, Retrial(), False
