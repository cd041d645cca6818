"""Why a picture is not where the room remembers it. The frame from before the move decides.

If the two frames agree with the motors, the base has moved, and the head is sound. If they show no
motion about some joints, those or the camera are stuck. Anything else counts against the head.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.changes.detector import TELLING_MOVE_RAD
from learn_to_look.estimation.spherical.matching.alignment import align, overlaps
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.matching.registrar import Registrar, Registration
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import log

# Either of these motions of the base shifts a room by about a servo's noise:
_DRIVEN_RAD = np.radians(0.1)
_DRIVEN_M = 0.003
_NOT_MOVED = 0.15  # of the move that a joint was commanded to make
_SAME_GREY = 20  # two coarse pictures of one view differ by no more, whatever their noise
_FROZEN = "the camera is frozen: it sends one and the same picture"
_STUCK_MOVES = 2  # once may be a base that turned just as far the other way


@dataclass(frozen=True, eq=False)
class _Frame:
    """A frame at rest, with how it compared with the room."""

    view: View
    trail: Array
    base_pose: Array | None
    contradicted: bool
    showed_parallax: bool

    @property
    def disputed(self) -> bool:
        """Whether it seemed to be taken from another place than the room was."""
        return self.contradicted or self.showed_parallax


class Diagnosis:
    """The cause of one camera's surprises. It sees each frame of a calibrated head at rest."""

    def __init__(self, joints: tuple[str, ...], least_sharpness: float) -> None:
        self.fault = ""
        self.room_is_stale = False
        # The room's rotation as last measured, unless odometry accounts for it:
        self.turn: Array = np.zeros(3)
        self.last: _Frame | None = None
        self._joints = joints
        self._least_sharpness = least_sharpness
        self._before: _Frame | None = None  # the last frame at another posture
        self._room_pose: Array | None = None  # the base's pose when the room was seen
        self._sound_trail: Array | None = None  # of the last frame that was confirmed
        self._stuck = np.zeros(len(joints), bool)
        self._stuck_moves = 0

    def has_driven(self, base_pose: Array | None) -> bool:
        """Returns whether TF says that the base has left the place that the room was seen from."""
        return _differ(self._room_pose, base_pose)

    def disputes(self, trail: Array) -> bool:
        """Returns whether this camera's frame of that trail seems taken from another place."""
        return bool(self.last and self.last.disputed and np.array_equal(self.last.trail, trail))

    def entered_room(self, base_pose: Array | None) -> None:
        self.room_is_stale = False
        self.turn = np.zeros(3)
        self._room_pose = base_pose

    def explain(
        self, prediction: Prediction, found: Registration, base_pose: Array | None
    ) -> Registration:
        """Returns the registration `found` in the room, or one that explains the frame better."""
        belief = prediction.belief
        view = prediction.view
        trail = prediction.trail
        is_inconclusive = found.alignments and not (found.confirms or found.contradicts)
        if view.quality is not Quality.GOOD or is_inconclusive:
            return found
        is_new_move = self.last is not None and not np.array_equal(self.last.trail[-1], trail[-1])
        if is_new_move:
            self._before = self.last
        self.last = _Frame(view, trail, base_pose, found.contradicts, found.shows_parallax)
        self._measure_turn(prediction, found, base_pose)
        if found.shows_parallax:
            found = self._by_the_parallax(prediction, found, base_pose)
        elif found.confirms:
            self.room_is_stale = False
            self._room_pose = base_pose
        else:
            found = self._by_the_move(prediction, found, base_pose, is_new_move)
        if found.new_room:
            self.room_is_stale = True
        if found.confirms and (self._has_thawed(view) or self._has_moved_again(belief, trail)):
            self.fault = ""
            self._sound_trail = trail
            self._stuck_moves = 0
        if self.fault:
            found = replace(found, quality=Quality.STUCK, alignments=(), new_room=False)
        showed_parallax = self.last.showed_parallax and not found.new_room
        self.last = replace(
            self.last, contradicted=found.contradicts, showed_parallax=showed_parallax
        )
        return found

    def _measure_turn(
        self, prediction: Prediction, found: Registration, base_pose: Array | None
    ) -> None:
        """Updates `turn`, the rotation of the room that odometry does not account for."""
        # A base whose odometry was not received in this room, as after loading, may have driven.
        may_have_driven = base_pose is not None and self._room_pose is None
        is_in_place = found.confirms and not found.shows_parallax
        if self.has_driven(base_pose) or may_have_driven or is_in_place:
            self.turn = np.zeros(3)
        elif found.alignments:
            self.turn = prediction.R_world_camera @ prediction.error(found.R_world_camera)

    def _by_the_parallax(
        self, prediction: Prediction, found: Registration, base_pose: Array | None
    ) -> Registration:
        """Explains a frame that is in its place, but shows parallax against the room.

        A short drive may cause that. If two such frames show no parallax between them, there was a
        drive. Otherwise the model is at fault.
        """
        before = self._before
        if self.has_driven(base_pose):
            return _arrived(prediction)
        if not (before and before.disputed):
            return found
        moved = self._between(prediction, before)
        if moved.confirms and not moved.shows_parallax:
            return replace(moved, new_room=True)
        return replace(found, shows_parallax=not (moved.confirms and before.showed_parallax))

    def _between(self, prediction: Prediction, before: _Frame) -> Registration:
        """Registers the frame against the one from before the move alone."""
        pair = prediction.against([Keyframe.expected(prediction.belief, before.view, before.trail)])
        return Registrar(pair, self._least_sharpness, on_trial=True).register(search=False)

    def _by_the_move(
        self,
        prediction: Prediction,
        found: Registration,
        base_pose: Array | None,
        is_new_move: bool,
    ) -> Registration:
        """Explains a frame that the room does not confirm, by the move that led to it."""
        belief = prediction.belief
        trail = prediction.trail
        before = self._before
        elsewhere = self.room_is_stale or self.has_driven(base_pose)
        arrived = _arrived(prediction)
        if found.within_backlash and not (elsewhere or (before and before.disputed)):
            return found
        if not before or _differ(before.base_pose, base_pose):
            return arrived if self.has_driven(base_pose) else found
        commanded_rad = np.abs(trail[-1] - before.trail[-1]) - 2 * belief.motors.gears.half_backlash
        commanded_rad *= belief.motors.gains * belief.layout.drives[belief.camera_index].any(0)
        needs_explaining = elsewhere or found.quality is not Quality.GOOD
        if needs_explaining and commanded_rad.max() > TELLING_MOVE_RAD:
            moved = self._between(prediction, before)
            is_backlash = found.quality is Quality.DISPLACED and prediction.lies_in_backlash(
                prediction.error(found.R_world_camera), found.covariance
            )
            if moved.confirms and is_backlash and not elsewhere:
                return found  # two unseen moves can leave the gears alike
            if moved.confirms:
                is_new = elsewhere or found.quality is Quality.DISPLACED or before.disputed
                if is_new and moved.shows_parallax:
                    return arrived  # the frame before was taken from another place too
                return replace(moved, new_room=is_new)
            stuck = self._find_stuck(prediction, before, commanded_rad)
            if stuck.any():
                self._stuck = stuck
                if is_new_move:
                    self._stuck_moves += 1
                if self._stuck_moves >= _STUCK_MOVES:
                    self.fault = self._fault_of(prediction.view, before.view)
                return replace(found, quality=Quality.STUCK, alignments=())
            if moved.contradicts:
                return found if found.contradicts else moved
        return arrived if self.has_driven(base_pose) else found

    def _find_stuck(self, prediction: Prediction, before: _Frame, commanded_rad: Array) -> Array:
        """Returns a mask of the joints that have not moved since the last confirmed frame.

        It tests two kinds of hypothesis on the two frames: that all are stuck, or that one is.
        """
        belief = prediction.belief
        count = len(commanded_rad)
        sound = before.trail if self._sound_trail is None else self._sound_trail
        was_commanded = commanded_rad > TELLING_MOVE_RAD
        hypotheses = [np.ones(count, bool), *np.eye(count, dtype=bool)[was_commanded]]
        for stuck in hypotheses:
            first = Keyframe.expected(belief, before.view, np.where(stuck, sound, before.trail))
            later = Keyframe.expected(
                belief, prediction.view, np.where(stuck, sound, prediction.trail)
            )
            for overlap in overlaps(later, [first], belief, 1):
                found = align(belief, later, overlap)
                gap_rad = np.linalg.norm(log(later.R_world_camera.T @ found.R_world_camera))
                if found.convinces() and gap_rad < _NOT_MOVED * commanded_rad[stuck].max():
                    return np.asarray(stuck & was_commanded)
        return np.zeros(count, bool)

    def _fault_of(self, view: View, before: View) -> str:
        if np.array_equal(view.picture, before.picture):
            return _FROZEN
        names = " and ".join(np.array(self._joints)[self._stuck])
        is_same_view = np.allclose(view.levels[-1], before.levels[-1], atol=_SAME_GREY)
        if self._stuck.sum() == 1 and not is_same_view:
            return f"{names} does not turn the camera: check that servo's power and horn"
        return (
            f"the picture does not move with {names}: something hangs before the lens, or the"
            " servos have no power"
        )

    def _has_thawed(self, view: View) -> bool:
        """Returns whether a camera that was frozen sends new pictures again."""
        before = self._before.view if self._before else view
        return self.fault == _FROZEN and not np.array_equal(view.picture, before.picture)

    def _has_moved_again(self, belief: SphericalBelief, trail: Array) -> bool:
        """Returns whether the joints that were stuck are now seen away from where they stuck."""
        if not self.fault or self._sound_trail is None:
            return True
        away_rad = np.abs(trail[-1] - self._sound_trail[-1]) * belief.motors.gains
        return bool((away_rad[self._stuck] > TELLING_MOVE_RAD).any())


def _arrived(prediction: Prediction) -> Registration:
    """Returns the registration of a new room's first picture, which the motors alone place."""
    return Registration(Quality.GOOD, prediction.R_world_camera, prediction.noise, new_room=True)


def _differ(first: Array | None, second: Array | None) -> bool:
    """Returns whether two poses of the base are both known, and apart."""
    if first is None or second is None:
        return False
    change = np.linalg.solve(first, second)
    turn_rad, shift_m = np.linalg.norm([log(change[:3, :3]), change[:3, 3]], axis=1)
    return bool(turn_rad > _DRIVEN_RAD or shift_m > _DRIVEN_M)
