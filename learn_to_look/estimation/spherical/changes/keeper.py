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
_WITHOUT_ODOMETRY_NATS = 3.0
_AGAINST_ODOMETRY_NATS = 8.0
_SLIP_RAD = np.radians(0.5)  # a head that was placed turns by less for any other cause
_MOST_OWN_ERROR_RAD = np.radians(15)  # no gears are further off, but two people may look alike


class Keeper:
    """The owner of the current stay, which it replaces when the base moves or the head changes.

    A surprise ends in one of three ways, and none of them loses what was learned. The room is found
    in its place again, so nothing has changed. Or a move agrees with the head in another room, so
    the base has moved. Or a `Trial` shows what has happened to the head.
    """

    _trial: Trial | None
    _displaced: list[tuple[View, Array, Registration]]  # the last pictures, if they were displaced
    _look_back: Array  # a posture, or empty
    _points_before: int  # how many points were known when the present surprise began

    def __init__(self, stay: Stay) -> None:
        self.stay = stay
        self.points = KnownPoints()
        self.changes = 0
        self._restart_watch()

    @property
    def belief(self) -> SphericalBelief:
        """The stay's belief given the known points, widened by any unexplained surprise."""
        return self.watch.widened(self.points.given(self.stay.belief, self.stay.prior))

    @property
    def change_notice(self) -> str:
        """A sentence about a recent change of the room or the head, if there was one."""
        if self.watch.room_is_new:
            return "the surroundings have changed, so the mosaic is new"
        if self.stay.room.fixations < self._new_until and (what := self._change_sentence()):
            return f"the head has changed, and is learned anew: {what}"
        return ""

    def coverage(self, whole: Coverage) -> Coverage:
        """Returns the coverage to explore by: the trial's while a change is suspected.

        The next look should then overlap the pictures that raised the suspicion.
        """
        if not (self._trial and any(detector.suspicion for detector in self.watch.detectors)):
            return whole
        return replace(
            self._trial.coverage,
            revisit=self._look_back,
            fixations=whole.fixations,
            problem=whole.problem,
        )

    def await_confirmation(self, cropped_camera: int | None = None) -> None:
        """Marks the calibration as unverified, after loading or after a change of frame size."""
        self._restart_watch()
        if not self.stay.belief.calibrated:
            return
        for camera, detector in enumerate(self.watch.detectors):
            detector.confirmations_due = CONFIRMATIONS
            if camera == cropped_camera:
                detector.surprise = Surprise(np.zeros(3), _CROPPED_ZOOM)

    def add(self, view: View, trail: Array, found: Registration) -> bool:
        """Adds a picture to the stay, and returns whether it became the newest keyframe."""
        before = self._change_sentence()
        is_kept = self.stay.add(view, trail, found.R_world_camera, found.links)
        if self._change_sentence() and not before and self.stay.prior.learned:
            self._take_change()
        return is_kept

    def add_sighting(self, sighting: KnownPoint) -> str:
        """Adds a marker's sighting, and returns a status. Raises ValueError if it is refused."""
        points = self.points
        stay = self.stay
        change_notice = ""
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
                change_notice = "the marker has been moved; "
            points.take_refused(cause)
        if before is not None:
            turn_rad = np.linalg.norm(log(before.T @ self.belief.R_base_world))
            if turn_rad > _SLIP_RAD:
                joint = stay.joints[stay.belief.layout.servos[stay.belief.motors.carrier]]
                change_notice = (
                    f"{joint} has slipped by {np.degrees(turn_rad):.1f} degrees, which is fixed; "
                )
        return change_notice + points.tally(self.stay.belief, self.stay.prior)

    def _free_first_joint(self) -> None:
        """Begins a new stay, whose prior holds all that was seen before the slip."""
        stay = self.stay
        prior = self.points.learned_by(stay.next_prior(len(self.points.all)), stay.belief)
        assert prior.learned
        slipped = with_first_joint_slipped(prior.learned, stay.belief)
        self.stay = stay.with_prior(replace(prior, learned=slipped))
        self.changes += 1
        self._restart_watch()

    def adapt(self, view: View, trail: Array, found: Registration) -> bool:
        """Reacts to a calibrated head's picture at rest. Returns True if the head has changed."""
        self._look_back = np.zeros(0)
        if found.quality is Quality.STUCK:
            self._trial = None
            self._displaced = []
        elif found.contradicts or found.shows_parallax:
            self._note_surprise(view, trail, found)
        elif found.new_room and self.watch.diagnoses[view.camera].room_is_stale:
            self._leave_room(view.camera, found)
        elif found.confirms and not self.watch.others_dispute(view.camera, trail):
            self._learn_from_displaced(found)
        elif self.watch.alarmed and not self._trial:  # by pictures that were not learned from
            self._note_surprise(view, trail, found)
        # A picture that is seen through the wrong model may only seem blurred.
        if self._trial and view.quality is Quality.GOOD and not found.within_backlash:
            self._trial.add(view, trail)
            if self.watch.detectors[view.camera].repeated and (stay := self._trial.verdict()):
                self._adopt(stay)
                return True
        if self.watch.is_calm:
            self._trial = None
        return False

    def _adopt(self, stay: Stay) -> None:
        """Lets the stay of a trial that has explained the surprise take over."""
        self.stay = stay
        self._count_change()
        self._take_change()
        self._restart_watch(self._new_until)
        for detector in self.watch.detectors:  # only pictures that it was not fitted to can confirm
            detector.confirmations_due = CONFIRMATIONS

    def _note_surprise(self, view: View, trail: Array, found: Registration) -> None:
        """Starts a trial if there is none, and remembers a picture that was displaced.

        A change shows wherever the head looks, so at first it is sent back to a posture that it
        knew.
        """
        stay = self.stay
        is_first = not self._trial
        self._points_before = min(self._points_before, len(self.points.all))
        if is_first:
            self._trial = Trial(stay.with_prior(stay.next_prior(len(self.points.all))))
            # A room that has just moved though the wheels stood was this same accident.
            is_unexplained = stay.prior.suspicion == _AGAINST_ODOMETRY_NATS
            self._trial.is_counted = is_unexplained and stay.room.fixations < _NEW_FIXATIONS
        if found.alignments:
            self._displaced = [*self._displaced, (view, trail, found)][-len(stay.cameras) :]
            postures = np.array([link.partner.trail[-1] for link in found.links])
            away_rad = (np.abs(postures - trail[-1]) * stay.belief.motors.gains).max(1)
            is_far = away_rad > 2 * TELLING_MOVE_RAD
            if is_first and is_far.any():
                self._look_back = postures[is_far.argmax()]

    def _learn_from_displaced(self, confirmed: Registration) -> None:
        """Learns from the displaced pictures, once the room is found in its place again.

        The model was then at fault, and a proposal may explain those pictures.
        """
        standing = {link.partner for link in confirmed.links}
        for view, trail, found in self._displaced:
            expected = self.stay.predict(view, trail, np.zeros_like(trail[-1]))
            is_near = np.linalg.norm(expected.error(found.R_world_camera)) < _MOST_OWN_ERROR_RAD
            if is_near and any(link.partner in standing for link in found.links):
                self.stay.reconsider()
                self.stay.add(view, trail, found.R_world_camera, found.links)
        self._displaced = []
        self._points_before = sys.maxsize

    def _leave_room(self, camera: int, found: Registration) -> None:
        """Begins a new stay after the base has moved, with all that was learned as its prior."""
        stay = self.stay
        diagnosis = self.watch.diagnoses[camera]
        prior = stay.next_prior(min(self._points_before, len(self.points.all)))
        self._points_before = sys.maxsize
        base_pose = diagnosis.last.base_pose if diagnosis.last else None
        if diagnosis.turn.any():
            prior = self.points.learned_by(prior, stay.belief)
            assert prior.learned
            learned = with_uncertain_place(prior.learned, stay.belief, diagnosis.turn)
            suspicion = _WITHOUT_ODOMETRY_NATS if base_pose is None else _AGAINST_ODOMETRY_NATS
            prior = replace(prior, learned=learned, suspicion=suspicion)
        self.stay = stay.with_prior(prior)
        self._displaced = []
        self._new_until = 0
        self.stay.room.keyframes += [link.partner for link in found.links]
        if diagnosis.has_driven(base_pose):
            self._trial = None
        self.watch.entered_room(base_pose)
        self._count_change()

    def _take_change(self) -> None:
        """Moves the points from before a change into the prior, and makes the change news.

        Those points describe the head as it was.
        """
        stay = self.stay
        prior = self.points.learned_by(stay.prior, stay.belief)
        if prior is not stay.prior:
            stay.prior = prior
            stay.refit()
        if self._change_sentence():
            self._new_until = stay.room.fixations + _NEW_FIXATIONS

    def _change_sentence(self) -> str:
        """Returns the changes of the head that the stay has adopted, in words, if there are any."""
        changes = (p for p in self.stay.proposals if p.group == CHANGE and not p.moves_base)
        return ", and ".join(change.sentence for change in changes)

    def _count_change(self) -> None:
        """Counts a change, but only once for each trial."""
        if not (self._trial and self._trial.is_counted):
            self.changes += 1
        if self._trial:
            self._trial.is_counted = True

    def _restart_watch(self, new_until: int = 0) -> None:
        self.watch = Watch(self.stay.joints, self.stay.cameras, self.stay.settings.least_sharpness)
        self._trial = None
        self._displaced = []
        self._look_back = np.zeros(0)
        self._points_before = sys.maxsize
        self._new_until = new_until  # in fixations of the room
