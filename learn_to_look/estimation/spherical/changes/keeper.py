"""Keeping the calibration through drives and accidents: which stay serves, and until when."""

from __future__ import annotations

import sys
from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Coverage, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.changes.detector import CONFIRMATIONS, TELLING_MOVE_RAD
from learn_to_look.estimation.spherical.changes.surprise import (
    Surprise,
    with_first_joint_slipped,
    with_uncertain_place,
)
from learn_to_look.estimation.spherical.changes.trial import Trial
from learn_to_look.estimation.spherical.changes.watch import Watch
from learn_to_look.estimation.spherical.graph.factors.known_points import KnownPoint
from learn_to_look.estimation.spherical.known_points import Cause, KnownPoints
from learn_to_look.estimation.spherical.matching.registrar import Registration
from learn_to_look.estimation.spherical.selection.proposals import CHANGE
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import log

_CROPPED_ZOOM = 0.5  # a picture that is cropped by half is then missed by two sigmas
_NEW_FIXATIONS = 4  # for which a change of the head is news
# A room that is out of its place speaks for an accident, and more so if the wheels have not turned:
_WITHOUT_ODOMETRY_NATS, _AGAINST_ODOMETRY_NATS = 3.0, 8.0
_SLIP_RAD = np.radians(0.5)  # a head that was placed turns by less for any other cause
_MOST_OWN_ERROR_RAD = np.radians(15)  # no gears are further off, but two people may look alike


class Keeper:
    """A surprise ends in one of three ways, and none of them loses what was learned.

    The room is found in its place again, so nothing has changed. Or a move agrees with the head
    in another room, so the base has moved. Or a `Trial` shows what has happened to the head.
    """

    _trial: Trial | None
    _strays: list[tuple[View, Array, Registration]]  # the last pictures, if they were displaced
    _look_back: Array  # a posture, or empty
    _points_before: int  # how many were known when the present doubt arose

    def __init__(self, stay: Stay) -> None:
        self.stay = stay
        self.points = KnownPoints()
        self.changes = 0
        self._restart_watch()

    @property
    def belief(self) -> SphericalBelief:
        return self.watch.stated(self.points.given(self.stay.belief, self.stay.prior))

    @property
    def news(self) -> str:
        if self.watch.room_is_new:
            return "the surroundings have changed, so the mosaic is new"
        if self.stay.room.fixations < self._new_until and (what := self._changed()):
            return f"the head has changed, and is learned anew: {what}"
        return ""

    def coverage(self, whole: Coverage) -> Coverage:
        """While the head is in doubt, the next look should overlap those that raised the doubt."""
        if not (self._trial and any(each.suspicion for each in self.watch.detectors)):
            return whole
        kept = {name: getattr(whole, name) for name in ("fixations", "problem")}
        return replace(self._trial.coverage, revisit=self._look_back, **kept)

    def await_confirmation(self, cropped_camera: int | None = None) -> None:
        """After loading, or after a camera's frames have changed their size."""
        self._restart_watch()
        for camera, each in enumerate(self.watch.detectors if self.stay.belief.calibrated else []):
            each.confirmations_due = CONFIRMATIONS
            each.surprise = (
                Surprise(np.zeros(3), _CROPPED_ZOOM) if camera == cropped_camera else None
            )

    def add(self, view: View, trail: Array, found: Registration) -> bool:
        """Whether the picture became the newest keyframe."""
        before = self._changed()
        is_kept = self.stay.add(view, trail, found.R_world_camera, found.links)
        if self._changed() and not before and self.stay.prior.learned:
            self._take_change()
        return is_kept

    def add_sighting(self, sighting: KnownPoint) -> str:
        """Returns how things stand with the marker. A ValueError says why it is not used."""
        points = self.points
        stay = self.stay
        news = ""
        before = None if points.advice else self.belief.R_base_world
        if off_rad := points.add_sighting(stay.belief, stay.prior, sighting):
            cause = points.cause_of_refusals(stay.belief, stay.prior)
            if cause is None:
                raise ValueError(
                    f"the marker is {np.degrees(off_rad):.1f} degrees from where its other"
                    " sightings put it, and this one is not used"
                )
            if cause is Cause.SLIPPED_JOINT:
                self._free_first_joint()
            else:
                news = "the marker has been moved; "
            points.take_refused(cause)
        if before is not None:
            turn_rad = np.linalg.norm(log(before.T @ self.belief.R_base_world))
            if turn_rad > _SLIP_RAD:
                joint = stay.joints[stay.belief.layout.servos[stay.belief.motors.carrier]]
                news = (
                    f"{joint} has slipped by {np.degrees(turn_rad):.1f} degrees, which is fixed; "
                )
        return news + points.tally(self.stay.belief, self.stay.prior)

    def _free_first_joint(self) -> None:
        """Begins a new stay, whose prior holds all that was seen before the slip."""
        stay = self.stay
        prior = self.points.learned_by(stay.legacy(len(self.points.all)), stay.belief)
        assert prior.learned
        slipped = with_first_joint_slipped(prior.learned, stay.belief)
        self.stay = stay.anew(replace(prior, learned=slipped))
        self.changes += 1
        self._restart_watch()

    def adapt(self, view: View, trail: Array, found: Registration) -> bool:
        """For each picture that a calibrated head takes at rest. True if the head has changed."""
        self._look_back = np.zeros(0)
        if found.quality is Quality.STUCK:
            self._trial = None
            self._strays = []
        elif found.contradicts or found.shows_parallax:
            self._note_surprise(view, trail, found)
        elif found.new_room and self.watch.diagnoses[view.camera].room_is_stale:
            self._leave_room(view.camera, found)
        elif found.confirms and not self.watch.others_dispute(view.camera, trail):
            self._take_strays(found)
        elif self.watch.alarmed and not self._trial:  # by pictures that were not learned from
            self._note_surprise(view, trail, found)
        # A picture that is seen through the wrong model may only seem blurred.
        if self._trial and view.quality is Quality.GOOD and not found.within_backlash:
            self._trial.add(view, trail)
            if self.watch.detectors[view.camera].repeated and (stay := self._trial.verdict()):
                self.stay = stay
                self._count_change()
                self._take_change()
                self._restart_watch(self._new_until)
                for each in self.watch.detectors:  # it was fitted to the pictures so far
                    each.confirmations_due = CONFIRMATIONS
                return True
        self._trial = None if self.watch.is_calm else self._trial
        return False

    def _note_surprise(self, view: View, trail: Array, found: Registration) -> None:
        """A change stays wherever the head looks, so at first it looks back at what it knew."""
        stay = self.stay
        is_first = not self._trial
        self._points_before = min(self._points_before, len(self.points.all))
        if is_first:
            self._trial = Trial(stay.anew(stay.legacy(len(self.points.all))))
            # A room that has just moved though the wheels stood was this same accident.
            is_unexplained = stay.prior.suspicion == _AGAINST_ODOMETRY_NATS
            self._trial.is_counted = is_unexplained and stay.room.fixations < _NEW_FIXATIONS
        if found.alignments:
            self._strays = [*self._strays, (view, trail, found)][-len(stay.cameras) :]
            postures = np.array([each.partner.trail[-1] for each in found.links])
            away_rad = (np.abs(postures - trail[-1]) * stay.belief.motors.gains).max(1)
            if is_first and away_rad.max() > 2 * TELLING_MOVE_RAD:
                self._look_back = postures[(away_rad > 2 * TELLING_MOVE_RAD).argmax()]

    def _take_strays(self, confirmed: Registration) -> None:
        """The room stands, so the model was at fault. A proposal may explain those pictures."""
        standing = {each.partner for each in confirmed.links}
        for view, trail, found in self._strays:
            expected = self.stay.predict(view, trail, 0 * trail[-1])
            is_near = np.linalg.norm(expected.error(found.R_world_camera)) < _MOST_OWN_ERROR_RAD
            if is_near and any(each.partner in standing for each in found.links):
                self.stay.reconsider()
                self.stay.add(view, trail, found.R_world_camera, found.links)
        self._strays = []
        self._points_before = sys.maxsize

    def _leave_room(self, camera: int, found: Registration) -> None:
        stay = self.stay
        diagnosis = self.watch.diagnoses[camera]
        prior = stay.legacy(min(self._points_before, len(self.points.all)))
        self._points_before = sys.maxsize
        base_pose = diagnosis.last.base_pose if diagnosis.last else None
        if diagnosis.turn.any():
            prior = self.points.learned_by(prior, stay.belief)
            assert prior.learned
            learned = with_uncertain_place(prior.learned, stay.belief, diagnosis.turn)
            suspicion = _WITHOUT_ODOMETRY_NATS if base_pose is None else _AGAINST_ODOMETRY_NATS
            prior = replace(prior, learned=learned, suspicion=suspicion)
        self.stay = stay.anew(prior)
        self._strays = []
        self._new_until = 0
        self.stay.room.keyframes += [link.partner for link in found.links]
        self._trial = None if diagnosis.has_driven(base_pose) else self._trial
        for each in self.watch.diagnoses:
            each.entered_room(base_pose)
        self._count_change()

    def _take_change(self) -> None:
        """The points from before the change are of the head as it was."""
        stay = self.stay
        prior = self.points.learned_by(stay.prior, stay.belief)
        if prior is not stay.prior:
            stay.prior = prior
            stay.refit()
        if self._changed():
            self._new_until = stay.room.fixations + _NEW_FIXATIONS

    def _changed(self) -> str:
        changes = (p for p in self.stay.proposals if p.group == CHANGE and not p.moves_base)
        return ", and ".join(each.sentence for each in changes)

    def _count_change(self) -> None:
        self.changes += not (self._trial and self._trial.is_counted)
        if self._trial:
            self._trial.is_counted = True

    def _restart_watch(self, new_until: int = 0) -> None:
        self.watch = Watch(self.stay.joints, self.stay.cameras, self.stay.settings.least_sharpness)
        self._trial = None
        self._strays = []
        self._look_back = np.zeros(0)
        self._points_before = sys.maxsize
        self._new_until = new_until  # in fixations of the room
