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

_DRIVEN_RAD, _DRIVEN_M = np.radians(0.1), 0.003  # either shifts a room by about a servo's noise
_NOT_MOVED = 0.15  # of the move that a joint was asked for
_SAME_GREY = 20  # two coarse pictures of one view differ by no more, whatever their noise
_FROZEN = "the camera is frozen: it sends one and the same picture"
_STUCK_MOVES = 2  # once may be a base that turned just as far the other way


@dataclass(frozen=True, eq=False)
class _Frame:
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
    """Is shown every frame that one camera of a calibrated head takes at rest."""

    def __init__(self, joints: tuple[str, ...], least_sharpness: float) -> None:
        self.fault = ""
        self.room_is_stale = False
        self.turn: Array = np.zeros(
            3
        )  # of the room, as last measured, unless odometry accounts for it
        self.last: _Frame | None = None
        self._joints = joints
        self._least_sharpness = least_sharpness
        self._before: _Frame | None = None  # the last at another posture
        self._room_pose: Array | None = None  # of the base
        self._sound_trail: Array | None = None  # of the last frame that was confirmed
        self._stuck = np.zeros(len(joints), bool)
        self._stuck_moves = 0

    def has_driven(self, base_pose: Array | None) -> bool:
        """Whether TF says that the base has left the place that the room was seen from."""
        return _differ(self._room_pose, base_pose)

    def disputes(self, trail: Array) -> bool:
        """Whether this camera's frame of that posture seems to be taken from another place."""
        return bool(self.last and self.last.disputed and np.array_equal(self.last.trail, trail))

    def entered_room(self, base_pose: Array | None) -> None:
        self.room_is_stale = False
        self.turn = np.zeros(3)
        self._room_pose = base_pose

    def explain(
        self, prediction: Prediction, found: Registration, base_pose: Array | None
    ) -> Registration:
        """The registration in the room, or a better one."""
        belief = prediction.belief
        view = prediction.view
        trail = prediction.trail
        if view.quality is not Quality.GOOD or (
            found.alignments and not (found.confirms or found.contradicts)
        ):
            return found
        if is_new_move := bool(self.last and not np.array_equal(self.last.trail[-1], trail[-1])):
            self._before = self.last
        self.last = _Frame(view, trail, base_pose, found.contradicts, found.shows_parallax)
        # A base with odometry that was not heard in this room, as after loading, may have driven.
        is_unheard = base_pose is not None and self._room_pose is None
        if (
            self.has_driven(base_pose)
            or is_unheard
            or (found.confirms and not found.shows_parallax)
        ):
            self.turn = np.zeros(3)
        elif found.alignments:
            self.turn = prediction.R_world_camera @ prediction.error(found.R_world_camera)
        if found.shows_parallax:
            found = self._by_the_parallax(prediction, found, base_pose)
        elif found.confirms:
            self.room_is_stale = False
            self._room_pose = base_pose
        else:
            found = self._by_the_move(prediction, found, base_pose, is_new_move)
        self.room_is_stale |= found.new_room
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

    def _by_the_parallax(
        self, prediction: Prediction, found: Registration, base_pose: Array | None
    ) -> Registration:
        """A short drive may leave the room in its place, and show only as parallax against it.

        If two such frames show none between them, there was one. Else the model is at fault.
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
        pair = prediction.against([Keyframe.expected(prediction.belief, before.view, before.trail)])
        return Registrar(pair, self._least_sharpness, on_trial=True).register(search=False)

    def _by_the_move(
        self,
        prediction: Prediction,
        found: Registration,
        base_pose: Array | None,
        is_new_move: bool,
    ) -> Registration:
        belief = prediction.belief
        trail = prediction.trail
        before = self._before
        elsewhere = self.room_is_stale or self.has_driven(base_pose)
        arrived = _arrived(prediction)
        if found.within_backlash and not (elsewhere or (before and before.disputed)):
            return found
        if not before or _differ(before.base_pose, base_pose):
            return arrived if self.has_driven(base_pose) else found
        asked_rad = np.abs(trail[-1] - before.trail[-1]) - 2 * belief.motors.gears.half_backlash
        asked_rad *= belief.motors.gains * belief.layout.drives[belief.camera_index].any(0)
        if asked_rad.max() > TELLING_MOVE_RAD and (elsewhere or found.quality is not Quality.GOOD):
            moved = self._between(prediction, before)
            is_slack = found.quality is Quality.DISPLACED and prediction.lies_in_backlash(
                prediction.error(found.R_world_camera), found.covariance
            )
            if moved.confirms and is_slack and not elsewhere:
                return found  # two unseen moves can leave the gears alike
            if moved.confirms:
                is_new = elsewhere or found.quality is Quality.DISPLACED or before.disputed
                if is_new and moved.shows_parallax:
                    return arrived  # the frame before was taken from another place too
                return replace(moved, new_room=is_new)
            if (stuck := self._find_stuck(prediction, before, asked_rad)).any():
                self._stuck, self._stuck_moves = stuck, self._stuck_moves + is_new_move
                if self._stuck_moves >= _STUCK_MOVES:
                    self.fault = self._fault_of(prediction.view, before.view)
                return replace(found, quality=Quality.STUCK, alignments=())
            if moved.contradicts:
                return found if found.contradicts else moved
        return arrived if self.has_driven(base_pose) else found

    def _find_stuck(self, prediction: Prediction, before: _Frame, asked_rad: Array) -> Array:
        """Which joints the two frames show to be still where they last were sound: all, or one."""
        belief = prediction.belief
        count = len(asked_rad)
        sound = before.trail if self._sound_trail is None else self._sound_trail
        for stuck in (
            np.ones(count, bool),
            *np.eye(count, dtype=bool)[asked_rad > TELLING_MOVE_RAD],
        ):
            first, later = (
                Keyframe.expected(belief, view, np.where(stuck, sound, trail))
                for view, trail in (
                    (before.view, before.trail),
                    (prediction.view, prediction.trail),
                )
            )
            for overlap in overlaps(later, [first], belief, 1):
                found = align(belief, later, overlap)
                gap_rad = np.linalg.norm(log(later.R_world_camera.T @ found.R_world_camera))
                if found.convinces() and gap_rad < _NOT_MOVED * asked_rad[stuck].max():
                    return np.asarray(stuck & (asked_rad > TELLING_MOVE_RAD))
        return np.zeros(count, bool)

    def _fault_of(self, view: View, before: View) -> str:
        if np.array_equal(view.picture, before.picture):
            return _FROZEN
        names = " and ".join(np.array(self._joints)[self._stuck])
        if self._stuck.sum() == 1 and not np.allclose(
            view.levels[-1], before.levels[-1], atol=_SAME_GREY
        ):
            return f"{names} does not turn the camera: check that servo's power and horn"
        return (
            f"the picture does not move with {names}: something hangs before the lens, or the"
            " servos have no power"
        )

    def _has_thawed(self, view: View) -> bool:
        before = self._before.view if self._before else view
        return self.fault == _FROZEN and not np.array_equal(view.picture, before.picture)

    def _has_moved_again(self, belief: SphericalBelief, trail: Array) -> bool:
        """Whether the joints that were stuck are now seen away from where they stuck."""
        if not self.fault or self._sound_trail is None:
            return True
        away_rad = np.abs(trail[-1] - self._sound_trail[-1]) * belief.motors.gains
        return bool((away_rad[self._stuck] > TELLING_MOVE_RAD).any())


def _arrived(prediction: Prediction) -> Registration:
    return Registration(Quality.GOOD, prediction.R_world_camera, prediction.noise, new_room=True)


def _differ(first: Array | None, second: Array | None) -> bool:
    """Whether two poses of the base are both known, and apart."""
    if first is None or second is None:
        return False
    change = np.linalg.solve(first, second)
    turn_rad, shift_m = np.linalg.norm([log(change[:3, :3]), change[:3, 3]], axis=1)
    return bool(turn_rad > _DRIVEN_RAD or shift_m > _DRIVEN_M)
