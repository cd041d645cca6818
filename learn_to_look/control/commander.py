"""Commands the head within its limits, and keeps track of where it is and where it was sent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from enum import Enum, auto

import numpy as np

from learn_to_look.control.actuators import Actuator, Command
from learn_to_look.control.keeping_clear import ArmGuard
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.timing.feedback import Feedback
from learn_to_look.timing.joints import JointHistory
from learn_to_look.timing.moves import Move
from learn_to_look.timing.ramps import STEP_S, Caps, Takeover, braking, ramped
from learn_to_look.timing.trajectory import KEPT_S, Trajectory

_LAG_S = 0.1  # a joint that keeps up reports a set-point no older than this
_CANCELLING_S = 0.06  # for a server that takes a hold only once its last goal is cancelled
_BACK_OFF_RAD = 0.03  # kept from whatever stopped a joint
_LEAST_RANGE_RAD = 0.1  # that obstacles leave a joint
_OUTSIDE_LIMITS_RAD = 0.1  # a joint found further outside its limits is not driven back
# The same margin if no limits were given: nothing says that it is unsafe, and a limp head sags.
_OUTSIDE_WINDOW_RAD = 1.0
_ADOPTED_SHARE = 0.25  # of the tolerance: a posture read off the joints holds while they read it
_HOLD_REPEATS = 3  # a hold may get lost
_HOLD_REPEAT_S = 0.3  # a working head has stopped this long after a hold
_STALL_S = 1.0  # a joint has stalled if it stands still for this long,
_STALL_TOLERANCES = 2  # and this many tolerances from its set-points
_TRAIL_SAMPLES = 40  # of the reported positions, from which a trail is reconstructed
_LOW, _HIGH = 0, 1  # the columns of limits


class Purpose(Enum):
    """The reason for a move."""

    LOOK = auto()
    CHECK = auto()  # whose picture is not learned from
    PURSUIT = auto()
    HOLD = auto()


_Announce = Callable[[Move, float, Purpose], None]  # the float is the arrival tolerance


class Commander:
    """The only source of commands to the head.

    `limits` has the shape (servo, low or high). A `tolerance` of zero means that the joints do not
    report. `announce` tells the other nodes of each move, also of one that somebody else has made.
    """

    def __init__(
        self,
        joints: Sequence[str],
        limits: Array | None,
        caps: Caps,
        tolerance: float,
        actuator: Actuator,
        announce: _Announce,
        guard: ArmGuard | None = None,
    ) -> None:
        self.feedback = Feedback(joints)
        self.joints = JointHistory()
        self.limits = limits
        self.caps = caps
        self.actuator = actuator
        self.guard = guard  # only an arm has one
        self.move: Move | None = None
        self.purpose = Purpose.HOLD  # of that move
        self.under_way = False  # driven somewhere, and not yet seen to have stopped
        # Whether the driver blames an obstacle for a fault in this move; None if it reported none.
        self.blocked: bool | None = None
        self._margin = _OUTSIDE_WINDOW_RAD if limits is None else _OUTSIDE_LIMITS_RAD
        self._tolerance = tolerance
        self._announce = announce
        self._move_tolerance = tolerance
        self._trail_before: Array | None = None
        self._hold_repeats = 0
        self._unsent = ""  # why the last command was held back
        self._next_id = time.time_ns() // 1000
        self.forget_obstacles()

    @property
    def reports(self) -> bool:
        """Whether the joints report their positions."""
        return self._tolerance > 0

    @property
    def free_limits(self) -> Array:
        """The limits, less what lies beyond an obstacle."""
        assert self.limits is not None
        return np.asarray(np.clip(self.limits, self._clear[:, :1], self._clear[:, 1:]))

    def note_joints(self, names: Sequence[str], positions: Sequence[float], time_s: float) -> None:
        """Records joint states that were measured at `time_s`. Other joints may be among them."""
        if self.feedback.note(names, positions, time_s) and not self.feedback.silence(time_s):
            self.joints.report(time_s, self.feedback.last.copy())

    @property
    def failure(self) -> str:
        """Why the move under way was not sent, or was refused or aborted; otherwise ""."""
        if not self.under_way:
            return ""
        return self._unsent or self.actuator.failure

    def earliest_s(self, now_s: float) -> float:
        """Returns when the next move can begin. Until then, the last one goes on."""
        return max(now_s, self.actuator.free_s)

    def position(self, now_s: float) -> Array | None:
        """Returns the reported position, else the commanded one, or None if neither is known."""
        reported = self.feedback.positions(now_s)
        if reported is not None and self.reports:
            return reported
        return self.joints.commanded.at(now_s) if self.move else None

    def trail(self, now_s: float) -> Array | None:
        """Returns the trail by which the head has come to where it is now."""
        if self.under_way and (position := self.position(now_s)) is not None:
            return extend_trail(self._trail_before, position)
        return self.move.trail if self.move else None

    def hindrance(self, now_s: float) -> str:
        """Returns why the joints must not be driven now, or "".

        They may have fallen silent, or one may be so far outside its limits that the way back
        could be the long way round.
        """
        if not self.reports:
            return ""
        if silence := self.feedback.silence(now_s):
            return silence
        if self.limits is None:
            return ""
        joints = zip(self.feedback.joints, self.feedback.last, self.limits, strict=True)
        for name, angle, (low, high) in joints:
            if not low - self._margin <= angle <= high + self._margin:
                return (
                    f"{name} is at {angle:.2f} rad, outside its limits of {low:.2f} to {high:.2f}:"
                    " switch the servos off and turn it inside them by hand, or widen them"
                )
        return ""

    def displaced(self, now_s: float) -> bool:
        """Returns whether the joints report a position other than the commanded one."""
        positions = self.feedback.positions(now_s)
        if not (self.reports and self.move) or positions is None:
            return False
        return bool(np.abs(positions - self.move.posture).max() > self._move_tolerance)

    def has_arrived(self, now_s: float) -> bool:
        """Returns whether the last move's time is over, and the joints do not contradict it."""
        return self._is_due(now_s) and not self.displaced(now_s)

    def go(
        self, postures: Array, speed: float, now_s: float, purpose: Purpose = Purpose.LOOK
    ) -> None:
        """Sets off to a posture, or through several, within the limits and the caps.

        A `speed` of zero means the speed cap.
        """
        limits = self.free_limits
        caps = self.caps.lowered_to(speed)
        postures = np.clip(np.atleast_2d(postures), *limits.T)
        start_s = self.earliest_s(now_s)
        position = self._start(now_s)
        self._trail_before = self.trail(now_s)
        if position is None:  # allow the time for the longest way that it may have to go
            start = np.full(len(limits), math.nan)
            travel_s = caps.travel_s(np.abs(postures[-1, :, None] - limits).max(axis=1))
            postures = postures[-1:]
            trajectory = Trajectory(start_s + np.array([0, travel_s]), postures[[0, 0]])
        else:
            start = position
            if self.guard and (clearance := self.guard.for_looks):
                postures = clearance.shortened(position, postures[-1])[None]
            takeover = self._takeover(position, now_s, start_s)
            trajectory = ramped(takeover, postures, caps, limits)
            if takeover.velocity.any():  # a joint may overshoot, and return through its backlash
                overshoot = _turning_points(trajectory, takeover.velocity, start)
                postures = np.vstack([overshoot, postures])
        trail = extend_trail(self._trail_before, postures[0])
        for posture in postures[1:]:
            trail = extend_trail(trail, posture)
        self._drive(start, trail, trajectory, caps, now_s, purpose)

    def glide(self, trajectory: Trajectory, speed: float, now_s: float) -> None:
        """Sends a pursuit's plan, which keeps to the limits and the caps itself.

        An arm waits at the edge of its clearance, for a plan that stays within it.
        """
        if not self._keeps_clear(trajectory):
            if self.under_way:
                self.halt(now_s)
            elif self.move:  # the pursuit has recorded its plan as commanded, and would build on it
                self.joints.command(Trajectory(np.array([now_s]), self.move.posture[None]))
            return
        start, end = trajectory.postures[[0, -1]]
        if self.move and not self.under_way:
            self._trail_before = self.move.trail
        self._trail_before = extend_trail(self._trail_before, start)
        trail = extend_trail(self._trail_before, end)
        self._drive(start, trail, trajectory, self.caps.lowered_to(speed), now_s, Purpose.PURSUIT)

    def halt(self, now_s: float) -> None:
        """Brakes, and holds. On which side of their backlash the gears then rest is unknown.

        A head at rest is sent a hold only if it reports a position within its limits.
        """
        position = self._start(now_s)
        if position is None or self.limits is None:
            return
        within = ((self.limits[:, _LOW] <= position) & (position <= self.limits[:, _HIGH])).all()
        if self.under_way or (self.reports and within and not self.feedback.silence(now_s)):
            repeats = _HOLD_REPEATS if self.under_way else 0
            start_s = min(self.earliest_s(now_s), now_s + _CANCELLING_S)
            stop = braking(self._takeover(position, now_s, start_s), self.caps, self.limits)
            start, end = stop.postures[[0, -1]]
            self._drive(start, extend_trail(None, end), stop, self.caps, now_s, Purpose.HOLD)
            self._hold_repeats = repeats

    def repeat_hold(self, now_s: float) -> None:
        """Repeats a halt that interrupted a move, unless the joints show that it was obeyed."""
        move = self.move
        if not (move and self._hold_repeats):
            return
        if now_s < move.issued_s + move.duration_s + _HOLD_REPEAT_S:
            return
        repeats = self._hold_repeats - 1
        self._hold_repeats = 0
        if self.displaced(now_s) or not self.reports or self.feedback.silence(now_s):
            self.under_way = True
            self.halt(now_s)
            self._hold_repeats = repeats

    def reported_trail(self, now_s: float) -> Array:
        """Returns the trail that the joints have reported, whoever has moved them."""
        trail = None
        for position in self.joints.reported.at(now_s + np.linspace(-KEPT_S, 0, _TRAIL_SAMPLES)):
            if trail is not None:  # a servo's hunting makes no turning points
                moved = np.abs(position - trail[-1]) > _ADOPTED_SHARE * self._tolerance
                position = np.where(moved, position, trail[-1])
            trail = extend_trail(trail, position)
        return np.vstack([np.asarray(trail)[:-1], self.feedback.last])

    def adopt(self, trail: Array, now_s: float) -> None:
        """Takes note of where the head was found, and does not move it."""
        self.joints.command(Trajectory(np.array([now_s]), trail[-1:]))
        move = Move(self._new_id(), now_s, trail[-1], trail, 0.0)
        self._begin(move, _ADOPTED_SHARE, Purpose.HOLD)

    def back_off(self, now_s: float) -> None:
        """Stops pushing after a move that ended short, and keeps away from what was in the way.

        If the driver has not said what happened, a joint met an obstacle if it moved, and was still
        short when its time was up. One that never moved may just be switched off. A move that ended
        early was ended by a fault that this node has not heard of, or has counted to another move.
        """
        if not (self.move and self.displaced(now_s)):
            return
        position = self.position(now_s)
        assert position is not None
        for servo, heading in enumerate(np.sign(self.move.change)):
            short = heading * (self.move.posture - position)[servo] > self._tolerance
            moved = heading * (position - self.move.start)[servo] > self._tolerance
            seems_blocked = moved and self._is_due(now_s)
            is_blocked = seems_blocked if self.blocked is None else self.blocked
            if short and is_blocked:
                self._keep_away(servo, heading, position[servo])
        self.halt(now_s)

    def stall(self, now_s: float) -> str:
        """Halts if a joint has stalled, and returns which one and where. Otherwise returns "".

        It does the work of `back_off` in a pursuit, whose commands overlap so that no move ends.
        """
        reported = self.joints.reported
        if not (self.under_way and reported):
            return ""
        times_s = now_s - np.array([KEPT_S, _STALL_S, _STALL_S / 2, 0])
        positions = reported.at(times_s)
        gaps = self.joints.commanded.at(times_s) - positions
        # The first sample only shows whether a joint has moved before. The rest span the stall.
        standing = np.ptp(positions[1:], axis=0) < _ADOPTED_SHARE * self._tolerance
        pushing = (gaps[1:] * np.sign(gaps[-1]) > _STALL_TOLERANCES * self._tolerance).all(axis=0)
        stalled = np.flatnonzero(standing & pushing)
        if stalled.size == 0:
            return ""
        servo = stalled[0]
        if np.ptp(positions[:, servo]) > self._tolerance:  # else it may just be switched off
            self._keep_away(servo, np.sign(gaps[-1, servo]), positions[-1, servo])
        self.halt(now_s)
        return f"{self.feedback.joints[servo]} stays at {positions[-1, servo]:.2f} rad"

    def note_rest(self, now_s: float) -> None:
        """Lets an arm's clearance follow whoever else moves it, while no request has the arm."""
        position = self.position(now_s)
        if self.guard and position is not None and not self.under_way:
            self.guard.found_at(position, now_s)

    def forget_obstacles(self) -> None:
        """Gives the joints their whole range again."""
        self._clear = np.array([[-math.inf, math.inf]] * len(self.feedback.joints))

    def _is_due(self, now_s: float) -> bool:
        """Returns whether the last move has had its time."""
        move = self.move
        return not move or now_s >= move.issued_s + move.duration_s + self.joints.lag_s

    def _keep_away(self, servo: int, heading: float, position: float) -> None:
        """Narrows a joint's range to end before an obstacle, unless too little would be left."""
        side, other_side = (_HIGH, _LOW) if heading > 0 else (_LOW, _HIGH)
        edge = position - heading * _BACK_OFF_RAD
        if heading * (edge - self.free_limits[servo, other_side]) > _LEAST_RANGE_RAD:
            self._clear[servo, side] = edge

    def _start(self, now_s: float) -> Array | None:
        """Returns the position as a set-point: a joint at its limit may read a little beyond it."""
        position = self.position(now_s)
        if position is None or self.limits is None:
            return position
        within = np.clip(position, *self.limits.T)
        return np.where(np.abs(within - position) <= self._tolerance, within, position)

    def _keeps_clear(self, trajectory: Trajectory) -> bool:
        """Returns whether a trajectory keeps an arm's clearance, judged from the last move's end.

        The trajectory's own start is only a forecast, and may lie outside.
        """
        clearance = self.guard.for_looks if self.guard else None
        if not clearance:
            return True
        last = self.move.posture if self.move else clearance.start
        return bool(clearance.allows(np.vstack([last, trajectory.postures])).all())

    def _takeover(self, position: Array, now_s: float, start_s: float) -> Takeover:
        """Returns the position and the velocity from which a new trajectory begins.

        They come from the set-points if the joints keep up with those, and else from the joints.
        A report lags behind a joint that moves, so commanding it would jerk that joint backwards.
        """
        commanded = self.joints.commanded
        reported = self.joints.reported
        if commanded:
            recent = commanded.at(now_s - np.arange(0, _LAG_S + STEP_S / 2, STEP_S / 2))
            gaps = position - np.clip(position, recent.min(axis=0), recent.max(axis=0))
            if not self.reports or np.abs(gaps).max() <= self._move_tolerance:
                return Takeover.of(commanded, start_s)
        velocity = np.zeros_like(position)
        if self.under_way and reported:
            before, after = reported.at(reported.newest_s - np.array([_LAG_S, 0]))
            max_speeds = self.caps.speeds_rad_s
            velocity = np.clip((after - before) / _LAG_S, -max_speeds, max_speeds)
        bounds = np.column_stack([self.free_limits, position])
        ahead = position + velocity * (start_s - now_s + _LAG_S)
        takeover = Takeover(start_s, ahead.clip(bounds.min(axis=1), bounds.max(axis=1)), velocity)
        if self._keeps_clear(braking(takeover, self.caps, self.free_limits)):
            return takeover
        return Takeover(start_s, position, np.zeros_like(position))  # a jerk is the lesser harm

    def _drive(
        self,
        start: Array,
        trail: Array,
        trajectory: Trajectory,
        caps: Caps,
        now_s: float,
        purpose: Purpose,
    ) -> None:
        """Records and announces a move, and sends it unless the actuator is hindered."""
        is_hold = purpose is Purpose.HOLD
        self.joints.command(trajectory)
        if self.guard:
            self.guard.sent_to(trail[-1], float(trajectory.times_s[-1]))
        duration_s = float(trajectory.times_s[-1] - now_s)
        move = Move(self._new_id(), now_s, start, trail, duration_s, trajectory.ramp_s)
        self._begin(move, 1.0, purpose)
        self.under_way = not is_hold
        self._unsent = self.actuator.hindrance()
        if not self._unsent:
            position = self.joints.motors(trajectory.times_s[:1])[0]
            self.actuator.send(Command(trajectory, caps, position, is_hold), now_s)

    def _new_id(self) -> int:
        self._next_id += 1
        return self._next_id

    def _begin(self, move: Move, tolerance_share: float, purpose: Purpose) -> None:
        self.move = move
        self.purpose = purpose
        self.under_way = False
        self.blocked = None
        self._hold_repeats = 0
        self._move_tolerance = self._tolerance * tolerance_share
        self._announce(move, self._move_tolerance, purpose)


def _turning_points(trajectory: Trajectory, velocity: Array, start: Array) -> Array:
    """Returns how far each joint gets in the direction of its initial velocity."""
    lowest = trajectory.postures.min(axis=0)
    highest = trajectory.postures.max(axis=0)
    return np.select([velocity < 0, velocity > 0], [lowest, highest], start)
