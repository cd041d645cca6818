"""The head as its only commander knows it: where it is, where it may go, and what it was told."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.timing.feedback import Feedback
from learn_to_look.timing.joints import JointHistory
from learn_to_look.timing.moves import Move
from learn_to_look.timing.trajectory import KEPT_S, Trajectory

_SHORTEST_S = 0.02  # of a move: two cycles of a usual controller
_SLOWEST_RAD_S = 1e-3  # so that every move ends
_BACK_OFF_RAD = 0.03  # kept from whatever stopped a joint
_LEAST_RANGE_RAD = 0.1  # that obstacles leave a joint
_OUTSIDE_LIMITS_RAD = 0.1  # a joint found further outside its limits is not driven back
_OUTSIDE_WINDOW_RAD = 1.0  # nobody has said that it is unsafe out there, and a limp head sags
_ADOPTED_SHARE = 0.25  # of the tolerance: a posture read off the joints holds while they read it
_HOLD_REPEAT_S, _HOLD_REPEATS = 0.3, 3  # a hold may get lost; a sound head has stopped by then
_STALL_S, _STALL_TOLERANCES = 1.0, 2  # a joint that stands this long this far from its set-points


@dataclass(frozen=True)
class Command:
    """A move for the other nodes to know of. Unless it `drives`, the head is told nothing."""

    move: Move
    trajectory: Trajectory
    tolerance: float
    drives: bool
    is_check: bool = False


class Commander:
    """`limits` is (servo, low or high). A `tolerance` of zero means joints that do not report."""

    def __init__(
        self,
        joints: Sequence[str],
        limits: Array | None,
        max_speed_rad_s: float,
        tolerance: float,
        send: Callable[[Command], None],
    ) -> None:
        self.feedback = Feedback(joints)
        self.joints = JointHistory()
        self.limits = limits
        self.move: Move | None = None
        self.under_way = False  # driven somewhere, and not yet seen to have stopped
        self.blocked: bool | None = None  # by a driver's word on this move: an obstacle, or not
        self._margin = _OUTSIDE_WINDOW_RAD if limits is None else _OUTSIDE_LIMITS_RAD
        self._max_speed_rad_s, self._tolerance, self._send = max_speed_rad_s, tolerance, send
        self._move_tolerance = tolerance
        self._trail_before: Array | None = None
        self._hold_repeats = 0
        self._next_id = time.time_ns() // 1000
        self.forget_obstacles()

    @property
    def reports(self) -> bool:
        return self._tolerance > 0

    @property
    def free_limits(self) -> Array:
        """The limits, less what lies beyond an obstacle."""
        assert self.limits is not None
        return np.asarray(np.clip(self.limits, self._clear[:, :1], self._clear[:, 1:]))

    def note_joints(self, names: Sequence[str], positions: Sequence[float], time_s: float) -> None:
        """Any joint states, with the time at which they were measured."""
        if self.feedback.note(names, positions, time_s) and not self.feedback.silence(time_s):
            self.joints.report(time_s, self.feedback.last.copy())

    def speed_for(self, asked_rad_s: float) -> float:
        """Within the cap, which zero asks for."""
        return max(min(asked_rad_s or math.inf, self._max_speed_rad_s), _SLOWEST_RAD_S)

    def position(self, now_s: float) -> Array | None:
        """As the joints report it, else as it was commanded; None if neither is known."""
        if (reported := self.feedback.positions(now_s)) is not None and self.reports:
            return reported
        return self.joints.commanded.at(now_s) if self.move else None

    def trail(self, now_s: float) -> Array | None:
        """The way that the head has come, up to where it is now."""
        if self.under_way and (position := self.position(now_s)) is not None:
            return extend_trail(self._trail_before, position)
        return self.move.trail if self.move else None

    def hindrance(self, now_s: float) -> str:
        """A sentence if the joints do not report, or if the way home may be the long way round."""
        if not self.reports:
            return ""
        if (silence := self.feedback.silence(now_s)) or self.limits is None:
            return silence
        joints = zip(self.feedback.joints, self.feedback.last, self.limits, strict=True)
        outside = (
            f"{name} is at {angle:.2f} rad, outside its limits of {low:.2f} to {high:.2f}:"
            " switch the servos off and turn it inside them by hand, or widen them"
            for name, angle, (low, high) in joints
            if not low - self._margin <= angle <= high + self._margin
        )
        return next(outside, "")

    def displaced(self, now_s: float) -> bool:
        """Whether the joints say that the head is elsewhere than commanded."""
        positions = self.feedback.positions(now_s)
        if not (self.reports and self.move) or positions is None:
            return False
        return bool(np.abs(positions - self.move.posture).max() > self._move_tolerance)

    def go(self, postures: Array, speed: float, now_s: float, is_check: bool = False) -> None:
        """Sets off to a posture, or through several, within the limits and the speed cap.

        A `speed` of zero is the cap.
        """
        lowest, highest = self.free_limits.T
        postures = np.clip(np.atleast_2d(postures), lowest, highest)
        start, self._trail_before = self._start(now_s), self.trail(now_s)
        if start is None:
            postures, start = postures[-1:], np.full(len(lowest), math.nan)
            path, distances = postures[[0, 0]], np.maximum(postures - lowest, highest - postures)
        else:
            distances = np.abs(np.diff(path := np.vstack([start, postures]), axis=0))
        durations_s = np.maximum(distances.max(axis=1) / self.speed_for(speed), _SHORTEST_S)
        self.joints.command(trajectory := Trajectory(now_s + np.r_[0, durations_s.cumsum()], path))
        trail = reduce(extend_trail, postures[1:], extend_trail(self._trail_before, postures[0]))
        self._issue(start, trail, float(durations_s.sum()), now_s, True, trajectory, is_check)
        self.under_way = True

    def glide(self, trajectory: Trajectory) -> None:
        """Sends a pursuit's plan, which keeps to the limits and the speed cap itself."""
        times_s, (start, *_, end) = trajectory.times_s, trajectory.postures
        passed = self._trail_before if self.under_way or not self.move else self.move.trail
        self._trail_before = extend_trail(passed, start)
        trail, duration_s = extend_trail(self._trail_before, end), float(times_s[-1] - times_s[0])
        self._issue(start, trail, duration_s, float(times_s[0]), True, trajectory)
        self.under_way = True

    def halt(self, now_s: float) -> None:
        """Commands the present position. Which side the gears then rest on is unknown."""
        position = self._start(now_s)
        if position is None or self.limits is None:
            return
        within = ((self.limits[:, 0] <= position) & (position <= self.limits[:, 1])).all()
        if self.under_way or (self.reports and within and not self.feedback.silence(now_s)):
            repeats = _HOLD_REPEATS * self.under_way
            self._issue(position, extend_trail(None, position), _SHORTEST_S, now_s, True)
            self._hold_repeats = repeats

    def repeat_hold(self, now_s: float) -> None:
        """After a halt in mid-move, unless the joints say that the head has obeyed it."""
        if not (self._hold_repeats and self.move and now_s > self.move.issued_s + _HOLD_REPEAT_S):
            return
        repeats, self._hold_repeats = self._hold_repeats - 1, 0
        if self.displaced(now_s) or not self.reports or self.feedback.silence(now_s):
            self.under_way = True
            self.halt(now_s)
            self._hold_repeats = repeats

    def reported_trail(self, now_s: float) -> Array:
        """The way by which the joints say that they came, whoever has moved them."""
        trail = None
        for position in self.joints.reported.at(now_s + np.linspace(-KEPT_S, 0, 40)):
            if trail is not None:  # a servo's hunting makes no turning points
                moved = np.abs(position - trail[-1]) > _ADOPTED_SHARE * self._tolerance
                position = np.where(moved, position, trail[-1])
            trail = extend_trail(trail, position)
        return np.vstack([np.asarray(trail)[:-1], self.feedback.last])

    def adopt(self, trail: Array, now_s: float) -> None:
        """Takes note of where the head was found, and does not move it."""
        self._issue(trail[-1], trail, 0.0, now_s, False)

    def back_off(self, now_s: float) -> None:
        """After a move that ended short: stop pushing, and keep away from what was in the way."""
        if not (self.move and self.displaced(now_s)):
            return
        position = self.position(now_s)
        assert position is not None
        for servo, heading in enumerate(np.sign(self.move.change)):
            short = heading * (self.move.posture - position)[servo] > self._tolerance
            moved = heading * (position - self.move.start)[servo] > self._tolerance
            if short and (moved if self.blocked is None else self.blocked):
                self._keep_away(servo, heading, position[servo])
        self.halt(now_s)

    def stall(self, now_s: float) -> str:
        """The same while commands follow each other, so that no move ends. A sentence if so."""
        reported = self.joints.reported
        if not (self.under_way and reported):
            return ""
        times_s = now_s - np.array([KEPT_S, _STALL_S, _STALL_S / 2, 0])
        positions, gaps = (each := reported.at(times_s)), self.joints.commanded.at(times_s) - each
        standing = np.ptp(positions[1:], axis=0) < _ADOPTED_SHARE * self._tolerance
        pushing = (gaps[1:] * np.sign(gaps[-1]) > _STALL_TOLERANCES * self._tolerance).all(axis=0)
        for servo in np.flatnonzero(standing & pushing):
            if np.ptp(positions[:, servo]) > self._tolerance:  # else it may only be switched off
                self._keep_away(servo, np.sign(gaps[-1, servo]), positions[-1, servo])
            self.halt(now_s)
            return f"{self.feedback.joints[servo]} stays at {positions[-1, servo]:.2f} rad"
        return ""

    def forget_obstacles(self) -> None:
        self._clear = np.array([[-math.inf, math.inf]] * len(self.feedback.joints))

    def _keep_away(self, servo: int, heading: float, position: float) -> None:
        side, edge = int(heading > 0), position - heading * _BACK_OFF_RAD
        if heading * (edge - self.free_limits[servo, 1 - side]) > _LEAST_RANGE_RAD:
            self._clear[servo, side] = edge

    def _start(self, now_s: float) -> Array | None:
        """The position as a set-point: a joint at its limit may read a little beyond it."""
        if (position := self.position(now_s)) is None or self.limits is None:
            return position
        within = np.clip(position, *self.limits.T)
        return np.where(np.abs(within - position) <= self._tolerance, within, position)

    def _issue(
        self,
        start: Array,
        trail: Array,
        duration_s: float,
        now_s: float,
        drives: bool,
        trajectory: Trajectory | None = None,
        is_check: bool = False,
    ) -> None:
        self._next_id += 1
        self.move = move = Move(self._next_id, now_s, start, trail, duration_s)
        if trajectory is None:
            ends = np.array([move.posture - move.change, move.posture])
            self.joints.command(trajectory := Trajectory(now_s + np.array([0, duration_s]), ends))
        self.under_way, self.blocked, self._hold_repeats = False, None, 0
        self._move_tolerance = self._tolerance * (1 if drives else _ADOPTED_SHARE)
        self._send(Command(move, trajectory, self._move_tolerance, drives, is_check))
