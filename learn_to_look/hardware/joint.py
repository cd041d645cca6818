"""The safety rules of one joint: its limits, speed cap, start, stalls and overloads."""

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from learn_to_look.hardware.guards import STALL_RAD, RecoveryPolicy, StallDetector
from learn_to_look.hardware.problem import AlertError, BusError, FaultKind, Problem, ReplyError
from learn_to_look.hardware.servo import Command, Condition, Motion, Servo

_BACK_OFF_RAD = 0.7 * STALL_RAD  # less than a stall, so that a jammed joint retreats only once
_RESTING_RAD = 0.02  # how far from its goal, or beyond its limit, a healthy joint may rest
_MAX_FAILED_POLLS = 8  # in a row: too many for a cable that is only noisy
_CONDITION_PERIOD_S = 1.0  # between reads of the settings, which are too long for every poll


class Waypoint(NamedTuple):
    """A position, and when to be there, in seconds from the start of its trajectory."""

    position_rad: float
    time_s: float


class _Segment(NamedTuple):
    """The move to one waypoint."""

    start_s: float  # on the monotonic clock
    duration_s: float
    position_rad: float


class _LostMove(NamedTuple):
    """A servo that stopped answering in mid-move, and when that move would have ended."""

    servo: Servo
    end_s: float


class Joint:
    """A named servo, moved only within its limits and under its speed cap.

    It is engaged while it has a servo. After a BusError from any method, `release` it.
    """

    def __init__(
        self,
        name: str,
        servo_id: int,
        limits_rad: tuple[float, float] = (-math.inf, math.inf),
        max_speed_rad_s: float = 2.0,
    ) -> None:
        if not limits_rad[0] < limits_rad[1]:
            raise ValueError(f"limits: the lower limit of {name} must be below its upper one")
        self.name = name
        self.id = servo_id
        self.servo: Servo | None = None
        # Why it is not engaged. A goal then gets this answer, since REFUSED would suggest a limit.
        self.fault = Problem(name, FaultKind.COMMUNICATION, "not connected yet")
        self.alerts: tuple[str, ...] = ()  # faults that the servo reports but works with
        self.problems: deque[Problem] = deque()  # for the driver to pass on
        self._limits_rad = limits_rad
        self._max_speed_rad_s = max_speed_rad_s
        # The ticks between these two are clear of the obstacles that it has met.
        self._lowest_clear_tick = -math.inf
        self._highest_clear_tick = math.inf
        self._plan: deque[_Segment] = deque()
        self._recovery = RecoveryPolicy()
        self._lost: _LostMove | None = None

    @property
    def reach_rad(self) -> tuple[float, float]:
        """The limits in force once engaged: the user's, the servo's own and the obstacles'."""
        return self._model.to_rad(self._clamp(-math.inf)), self._model.to_rad(self._clamp(math.inf))

    def engage(self, servo: Servo) -> None:
        """Turns torque on, holding the servo where it stands: its old goal could be anywhere."""
        model = servo.model
        self._model = model
        cap = int(self._max_speed_rad_s / model.speed_unit_rad_s)
        self._top_speed = min(cap, model.table.max_speed)
        if self._top_speed < 1:  # to a servo, speed 0 means unlimited
            raise BusError(
                f"max_speed_rad_s is below the slowest that an {model.name} can go: raise it"
            )
        condition = servo.condition()
        motion = servo.motion()
        self._limit_ticks = self._combined_limits(condition)
        hold = Command(self._starting_goal(condition, motion), self._top_speed)
        # A Feetech servo forgets its heat as it cools. A power cycle shows by a speed of zero.
        was_hot = "overheating" in self._recovery.causes and motion.command.speed != 0
        if condition.shut_down or was_hot:
            raise self._recover(servo, condition, hold)
        servo.clear_watchdog()
        servo.confirm(hold)
        servo.set_torque(True)
        if not servo.condition().torque_on:
            raise AlertError(f"ID {self.id} does not turn its torque on: check its power supply")
        self._command = hold
        self._stall = StallDetector(model)
        self._motion = replace(motion, command=hold)
        self._read_at = time.monotonic()
        self._condition_read_at = -math.inf
        self._failed_polls = 0
        self._estimate = float(motion.position), self._read_at
        self._recovery.reset()
        self.servo = servo
        self._lost = None

    def release(self, error: BusError) -> None:
        """Forgets the servo and the plan, so that no move resumes by surprise.

        A servo that no longer answers may still obey, so its move is stopped as well.
        """
        if not isinstance(error, ReplyError):
            self._lost = None
        elif self.servo:
            left_s = self._time_left_s()
            if left_s:
                self._send(self.servo, round(self._estimated_tick()), self._command.speed)
                self._lost = _LostMove(self.servo, time.monotonic() + left_s)
        fault = Problem(self.name, error.kind, str(error))
        if self.servo or fault != self.fault:
            self.problems.append(fault)
        self.fault = fault
        self.servo = None
        self._plan.clear()

    def follow(self, waypoints: Iterable[Waypoint]) -> None:
        """Replaces the plan, or stops if there are no waypoints. Unless engaged, it refuses."""
        if self.servo is None:
            self.problems.append(self.fault)
            return
        self._plan.clear()
        now = time.monotonic()
        last_s = 0.0
        for position_rad, time_s in waypoints:
            self._plan.append(_Segment(now + last_s, time_s - last_s, position_rad))
            last_s = time_s
        if not self._plan and self._time_left_s():
            self._send(self.servo, round(self._estimated_tick()), self._top_speed)

    def resend(self) -> None:
        """Writes the last command again, if no reply has shown that it arrived.

        A lost servo gets it only while its move could go on. Later it may have been turned by hand.
        """
        if self.servo and self._motion.command != self._command:
            self.servo.send(self._command)
        elif self._lost and time.monotonic() < self._lost.end_s:
            self._lost.servo.send(self._command)

    def advance(self) -> None:
        """Sends the servo towards the waypoint that is due, if one is."""
        now = time.monotonic()
        due = None
        while self._plan and self._plan[0].start_s <= now:
            due = self._plan.popleft()
        if due is None or self.servo is None:
            return
        wanted = self._model.to_tick(due.position_rad)
        goal = self._clamp(wanted)
        self._send(self.servo, goal, self._speed(goal, due.duration_s, now))
        if abs(goal - wanted) > 1:
            self._report(
                FaultKind.REFUSED, f"a goal was cut short at the limits, {self._reach_text()}"
            )

    def poll(self) -> float | None:
        """Returns the present angle, or None if the servo did not just confirm that all is well."""
        if self.servo is None:
            self.resend()
            return None
        try:
            self._check(self.servo)
        except ReplyError:
            self.resend()
            self._failed_polls += 1
            if self._failed_polls >= _MAX_FAILED_POLLS:
                raise
            return None
        self._failed_polls = 0
        return self._model.to_rad(self._motion.position)

    def _check(self, servo: Servo) -> None:
        """Reads the servo's motion, and reacts to a fault, a lost command or a stall."""
        motion = servo.motion(attempts=1)
        now = time.monotonic()
        obeys = motion.command == self._command
        stalled = obeys and self._stall.stalled(motion, now)
        alerted = motion.error != self._motion.error
        condition_is_due = now - self._condition_read_at > _CONDITION_PERIOD_S
        if stalled or alerted or not obeys or condition_is_due:
            self._check_condition(servo.condition(attempts=1))
        self._motion = motion
        self._read_at = now
        self._estimate = float(motion.position), now
        if not obeys:
            raise ReplyError(f"ID {self.id} does not take goals: check its cable")
        if stalled:
            self._back_off(servo, motion.position)

    def _check_condition(self, condition: Condition) -> None:
        """Raises AlertError if the servo has lost its torque, and reports any new lesser fault."""
        if condition.shut_down:
            self._recovery.causes.update(condition.causes)
            raise AlertError(self._shutdown_text())
        if not condition.torque_on:
            raise AlertError(f"ID {self.id} has restarted: check that its power supply is enough")
        if set(condition.faults) - set(self.alerts):
            self._report(
                FaultKind.ALERT, f"ID {self.id} reports a fault: {', '.join(condition.faults)}"
            )
        self.alerts = condition.faults
        self._condition_read_at = time.monotonic()

    def _combined_limits(self, condition: Condition) -> tuple[int, int]:
        """Returns the lowest and highest tick within both the user's limits and the servo's."""
        low = max(self._model.to_tick(self._limits_rad[0]), condition.lowest)
        high = min(self._model.to_tick(self._limits_rad[1]), condition.highest)
        if low + 1 > high:
            raise BusError(f"the limits lie outside those that ID {self.id} has: change them")
        return math.ceil(low), math.floor(high)

    def _starting_goal(self, condition: Condition, motion: Motion) -> int:
        """Returns the goal that holds the joint still. Raises BusError if it is out of range."""
        model = self._model
        low, high = self._limit_ticks
        place = f"ID {self.id} is at {model.to_rad(motion.position):.1f} rad"
        # Torque folds the position into one turn, which would leave the goal a whole turn away.
        if motion.position not in condition.turn:
            raise BusError(
                f"{place}, across its encoder's wrap: turn it back by hand, or refit the horn so "
                "that the head's middle is near the servo's centre"
            )
        tolerance = _RESTING_RAD / model.tick_rad
        if not low - tolerance <= motion.position <= high + tolerance:
            raise BusError(
                f"{place}, outside its limits of {model.to_rad(low):.3f} to "
                f"{model.to_rad(high):.3f}: turn it inside them by hand while its torque is off, "
                "or widen them"
            )
        # A loaded servo rests short of its goal. With its position as the new goal, it would sag
        # further at each start.
        holding = condition.torque_on and abs(motion.command.goal - motion.position) <= tolerance
        goal = motion.command.goal if holding else motion.position
        return min(max(goal, low), high)

    def _recover(self, servo: Servo, condition: Condition, hold: Command) -> AlertError:
        """Restarts an overloaded servo if that is due, and returns the error to raise anyway."""
        self._recovery.causes.update(condition.causes)
        now = time.monotonic()
        text = self._shutdown_text()
        if not self._recovery.allowed(now):
            return AlertError(f"{text}: remove the cause, then switch its power off and on")
        if self._recovery.claim_attempt(now):
            servo.recover(hold)
        return AlertError(text)

    def _back_off(self, servo: Servo, position: int) -> None:
        """Retreats from an obstacle, and makes the place that it retreats to a limit."""
        direction = self._stall.direction
        edge = self._clamp(position - direction * _BACK_OFF_RAD / self._model.tick_rad)
        if direction > 0:
            self._highest_clear_tick = edge
        else:
            self._lowest_clear_tick = edge
        self._plan.clear()
        self._send(servo, edge, self._command.speed)
        self._report(
            FaultKind.STALL,
            f"stalled at {self._model.to_rad(position):.3f} rad and backed off; until the driver "
            f"restarts it stays within {self._reach_text()}",
        )

    def _speed(self, goal: int, duration_s: float, now: float) -> int:
        """Returns the speed, in the servo's units, that reaches a goal in time or is the cap."""
        if duration_s <= 0:
            return self._top_speed
        model = self._model
        position = self._motion.position
        # It has moved on since it was read. Without counting that, a stop would creep back.
        unseen_rad = min(
            abs(self._command.goal - position) * model.tick_rad,
            self._command.speed * model.speed_unit_rad_s * (now - self._read_at),
        )
        distance_rad = abs(goal - position) * model.tick_rad + unseen_rad
        wanted = min(distance_rad / duration_s / model.speed_unit_rad_s, self._top_speed)
        return max(math.ceil(wanted), 1)  # 0 would mean unlimited

    def _estimated_tick(self) -> float:
        """Extrapolates the last reading by the commands since: a failing bus gives no new one."""
        tick, since = self._estimate
        travel = self._ticks_per_s(self._command) * (time.monotonic() - since)
        return tick + min(max(self._command.goal - tick, -travel), travel)

    def _time_left_s(self) -> float:
        """Returns how long it may move on after the last reading, or 0 if it is at rest.

        The last command may not have arrived, so the one that the servo reported counts too.
        """
        resting_ticks = _RESTING_RAD / self._model.tick_rad
        left_s = 0.0
        for command in (self._command, self._motion.command):
            distance_ticks = abs(command.goal - self._motion.position)
            if command.speed and distance_ticks > resting_ticks:
                left_s = max(left_s, distance_ticks / self._ticks_per_s(command))
        return left_s

    def _ticks_per_s(self, command: Command) -> float:
        return command.speed * self._model.speed_unit_rad_s / self._model.tick_rad

    def _send(self, servo: Servo, goal: int, speed: int) -> None:
        self._estimate = self._estimated_tick(), time.monotonic()
        self._command = Command(self._clamp(goal), speed)
        self._stall.arrived = False
        servo.send(self._command)

    def _clamp(self, tick: float) -> int:
        """Returns the nearest tick that is clear of obstacles and, above all, within the limits."""
        tick = min(max(tick, self._lowest_clear_tick), self._highest_clear_tick)
        low, high = self._limit_ticks
        return round(min(max(tick, low), high))

    def _reach_text(self) -> str:
        low_rad, high_rad = self.reach_rad
        return f"{low_rad:.3f} to {high_rad:.3f} rad"

    def _shutdown_text(self) -> str:
        causes = ", ".join(sorted(self._recovery.causes)) or "torque limit 0"
        return f"ID {self.id} has shut down ({causes})"

    def _report(self, kind: FaultKind, message: str) -> None:
        self.problems.append(Problem(self.name, kind, message))
