"""The safety rules of one joint: its limits, speed cap, start, stalls and overloads."""

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from learn_to_look.hardware.guards import STALL_RAD, Revivals, StallDetector
from learn_to_look.hardware.problem import AlertError, BusError, FaultKind, Problem, ReplyError
from learn_to_look.hardware.servo import Command, Condition, Motion, Servo

_BACK_OFF_RAD = 0.7 * STALL_RAD  # less than a stall, so that a jammed joint retreats only once
_RESTING_RAD = 0.02  # how far from its goal, or beyond its limit, a healthy joint may rest
_MISSES_TO_LOSE = 8  # polls in a row: too many for a cable that is only noisy
_AUDIT_S = 1.0  # between reads of the settings, which are too long for every poll


class Waypoint(NamedTuple):
    """Where to be, and when, in seconds from the start of its trajectory."""

    position_rad: float
    time_s: float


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
        # Why it is not engaged; also its answer to a goal, which REFUSED would blame on a limit.
        self.fault = Problem(name, FaultKind.COMMUNICATION, "not connected yet")
        self.alerts: tuple[str, ...] = ()  # faults that the servo reports but works with
        self.news: deque[Problem] = deque()  # for the driver to pass on
        self._limits_rad = limits_rad
        self._max_speed_rad_s = max_speed_rad_s
        self._clear = [-math.inf, math.inf]  # the ticks between the obstacles that it has met
        self._plan: deque[tuple[float, float, float]] = deque()  # start, duration, angle
        self._revivals = Revivals()
        self._lost: tuple[Servo, float] | None = None  # in mid-move, and when that would have ended

    @property
    def reach_rad(self) -> tuple[float, float]:
        """The limits in force once engaged: the user's, the servo's own and the obstacles'."""
        return self._model.to_rad(self._bound(-math.inf)), self._model.to_rad(self._bound(math.inf))

    def engage(self, servo: Servo) -> None:
        """Take hold of the servo where it stands. Its old goal could be anywhere."""
        self._model = model = servo.model
        cap = int(self._max_speed_rad_s / model.speed_unit_rad_s)
        self._top_speed = min(cap, model.table.most_speed)
        if self._top_speed < 1:  # to a servo, speed 0 means unlimited
            raise BusError(
                f"max_speed_rad_s is below the slowest that an {model.name} can go: raise it"
            )
        condition = servo.condition()
        motion = servo.motion()
        self._allowed = self._allowed_ticks(condition)
        hold = Command(self._starting_goal(condition, motion), self._top_speed)
        # A Feetech servo forgets its heat as it cools. A power cycle shows by a speed of zero.
        was_hot = "overheating" in self._revivals.causes and motion.command.speed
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
        self._audited_at = -math.inf
        self._misses = 0
        self._estimate = float(motion.position), self._read_at
        self._revivals.reset()
        self.servo = servo
        self._lost = None

    def release(self, error: BusError) -> None:
        """Forget the servo and the plan: a move must not resume by surprise.

        A servo that no longer answers may still obey, so its move is stopped as well.
        """
        if not isinstance(error, ReplyError):
            self._lost = None
        elif self.servo and (left_s := self._time_left_s()):
            self._send(self.servo, round(self._estimated_tick()), self._command.speed)
            self._lost = self.servo, time.monotonic() + left_s
        fault = Problem(self.name, error.kind, str(error))
        if self.servo or fault != self.fault:
            self.news.append(fault)
        self.fault = fault
        self.servo = None
        self._plan.clear()

    def follow(self, waypoints: Iterable[Waypoint]) -> None:
        """Replace the plan; with no waypoints, stop. A joint that is not engaged refuses."""
        if self.servo is None:
            self.news.append(self.fault)
            return
        self._plan.clear()
        now = time.monotonic()
        last_s = 0.0
        for position_rad, time_s in waypoints:
            self._plan.append((now + last_s, time_s - last_s, position_rad))
            last_s = time_s
        if not self._plan and self._time_left_s():
            self._send(self.servo, round(self._estimated_tick()), self._top_speed)

    def resend(self) -> None:
        """Write the last command again, if no reply has shown that it arrived.

        A lost servo is told only while its move could go on. Later it may have been turned by hand.
        """
        if self.servo and self._motion.command != self._command:
            self.servo.send(self._command)
        elif self._lost and time.monotonic() < self._lost[1]:
            self._lost[0].send(self._command)

    def advance(self) -> None:
        """Send the servo on its way to the waypoint that is due, if one is."""
        now = time.monotonic()
        due = None
        while self._plan and self._plan[0][0] <= now:
            due = self._plan.popleft()
        if due is None or self.servo is None:
            return
        _, duration_s, position_rad = due
        wanted = self._model.to_tick(position_rad)
        goal = self._bound(wanted)
        self._send(self.servo, goal, self._speed(goal, duration_s, now))
        if abs(goal - wanted) > 1:
            self._tell(
                FaultKind.REFUSED, f"a goal was cut short at the limits, {self._reach_text()}"
            )

    def poll(self) -> float | None:
        """The present angle, or None if the servo did not just confirm that all is well."""
        if self.servo is None:
            self.resend()
            return None
        try:
            self._check(self.servo)
        except ReplyError:
            self.resend()
            self._misses += 1
            if self._misses >= _MISSES_TO_LOSE:
                raise
            return None
        self._misses = 0
        return self._model.to_rad(self._motion.position)

    def _check(self, servo: Servo) -> None:
        motion = servo.motion(attempts=1)
        now = time.monotonic()
        obeys = motion.command == self._command
        stalled = obeys and self._stall.stalled(motion, now)
        alerted = motion.error != self._motion.error
        if stalled or alerted or not obeys or now - self._audited_at > _AUDIT_S:
            self._audit(servo.condition(attempts=1))
        self._motion = motion
        self._read_at = now
        self._estimate = float(motion.position), now
        if not obeys:
            raise ReplyError(f"ID {self.id} does not take goals: check its cable")
        if stalled:
            self._back_off(servo, motion.position)

    def _audit(self, condition: Condition) -> None:
        if condition.shut_down:
            self._revivals.causes.update(condition.causes)
            raise AlertError(self._shutdown_text())
        if not condition.torque_on:
            raise AlertError(f"ID {self.id} has restarted: check that its power supply is enough")
        if set(condition.faults) - set(self.alerts):
            self._tell(
                FaultKind.ALERT, f"ID {self.id} reports a fault: {', '.join(condition.faults)}"
            )
        self.alerts = condition.faults
        self._audited_at = time.monotonic()

    def _allowed_ticks(self, condition: Condition) -> tuple[int, int]:
        low = max(self._model.to_tick(self._limits_rad[0]), condition.lowest)
        high = min(self._model.to_tick(self._limits_rad[1]), condition.highest)
        if low + 1 > high:
            raise BusError(f"the limits lie outside those that ID {self.id} has: change them")
        return math.ceil(low), math.floor(high)

    def _starting_goal(self, condition: Condition, motion: Motion) -> int:
        model = self._model
        low, high = self._allowed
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
        # A loaded servo rests short of its goal. To make that the goal would sag at each start.
        holding = condition.torque_on and abs(motion.command.goal - motion.position) <= tolerance
        return min(max(motion.command.goal if holding else motion.position, low), high)

    def _recover(self, servo: Servo, condition: Condition, hold: Command) -> AlertError:
        """Revive it after an overload, if that is due. Either way it is of no use just now."""
        self._revivals.causes.update(condition.causes)
        now = time.monotonic()
        text = self._shutdown_text()
        if not self._revivals.allowed(now):
            return AlertError(f"{text}: remove the cause, then switch its power off and on")
        if self._revivals.take(now):
            servo.revive(hold)
        return AlertError(text)

    def _back_off(self, servo: Servo, position: int) -> None:
        way = self._stall.way
        edge = self._bound(position - way * _BACK_OFF_RAD / self._model.tick_rad)
        self._clear[way > 0] = edge
        self._plan.clear()
        self._send(servo, edge, self._command.speed)
        self._tell(
            FaultKind.STALL,
            f"stalled at {self._model.to_rad(position):.3f} rad and backed off; until the driver "
            f"restarts it stays within {self._reach_text()}",
        )

    def _speed(self, goal: int, duration_s: float, now: float) -> int:
        if duration_s <= 0:
            return self._top_speed
        model = self._model
        position = self._motion.position
        # It has gone on since it was read. Without counting that, a stop would creep back.
        unseen_rad = min(
            abs(self._command.goal - position) * model.tick_rad,
            self._command.speed * model.speed_unit_rad_s * (now - self._read_at),
        )
        distance_rad = abs(goal - position) * model.tick_rad + unseen_rad
        wanted = min(distance_rad / duration_s / model.speed_unit_rad_s, self._top_speed)
        return max(math.ceil(wanted), 1)

    def _estimated_tick(self) -> float:
        """The last reading, carried on by the commands since. A failing bus gives no new one."""
        tick, since = self._estimate
        travel = self._ticks_per_s(self._command) * (time.monotonic() - since)
        return tick + min(max(self._command.goal - tick, -travel), travel)

    def _time_left_s(self) -> float:
        """How long it may go on from the last reading, whether or not the last command arrived."""
        position = self._motion.position
        resting = _RESTING_RAD / self._model.tick_rad
        commands = (self._command, self._motion.command)
        moving = [each for each in commands if each.speed and abs(each.goal - position) > resting]
        return max((abs(c.goal - position) / self._ticks_per_s(c) for c in moving), default=0.0)

    def _ticks_per_s(self, command: Command) -> float:
        return command.speed * self._model.speed_unit_rad_s / self._model.tick_rad

    def _send(self, servo: Servo, goal: int, speed: int) -> None:
        self._estimate = self._estimated_tick(), time.monotonic()
        self._command = Command(self._bound(goal), speed)
        self._stall.arrived = False
        servo.send(self._command)

    def _bound(self, tick: float) -> int:
        tick = min(max(tick, self._clear[0]), self._clear[1])
        return round(min(max(tick, self._allowed[0]), self._allowed[1]))

    def _reach_text(self) -> str:
        return "{:.3f} to {:.3f} rad".format(*self.reach_rad)

    def _shutdown_text(self) -> str:
        causes = ", ".join(sorted(self._revivals.causes)) or "torque limit 0"
        return f"ID {self.id} has shut down ({causes})"

    def _tell(self, kind: FaultKind, message: str) -> None:
        self.news.append(Problem(self.name, kind, message))
