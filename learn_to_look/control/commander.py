"""The head as its only commander knows it: where it is, where it may go, and what it was told."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.timing.feedback import Feedback
from learn_to_look.timing.moves import Move

_SHORTEST_S = 0.02  # of a move: two cycles of a usual controller
_SLOWEST_RAD_S = 1e-3  # so that every move ends
_BACK_OFF_RAD = 0.03  # kept from whatever stopped a joint
_LEAST_RANGE_RAD = 0.1  # that obstacles leave a joint
_OUTSIDE_LIMITS_RAD = 0.1  # a joint found further outside its limits is not driven back
_OUTSIDE_WINDOW_RAD = 1.0  # nobody has said that it is unsafe out there, and a limp head sags
_ADOPTED_SHARE = 0.25  # of the tolerance: a posture read off the joints holds while they read it


@dataclass(frozen=True)
class Command:
    """A move for the other nodes to know of. Unless it `drives`, the head is told nothing."""

    move: Move
    tolerance: float
    drives: bool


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
        self.limits = limits
        self.move: Move | None = None
        self.under_way = False  # driven somewhere, and not yet seen to have stopped
        self.blocked: bool | None = None  # by a driver's word on this move: an obstacle, or not
        self._margin = _OUTSIDE_WINDOW_RAD if limits is None else _OUTSIDE_LIMITS_RAD
        self._max_speed_rad_s, self._tolerance, self._send = max_speed_rad_s, tolerance, send
        self._move_tolerance = tolerance
        self._trail_before: Array | None = None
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

    def position(self, now_s: float) -> Array | None:
        """As the joints report it, else as it was commanded; None if neither is known."""
        if (reported := self.feedback.positions(now_s)) is not None and self.reports:
            return reported
        if move := self.move:
            return move.posture_after(now_s - move.issued_s, move.duration_s)
        return None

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

    def go(self, posture: Array, speed: float, now_s: float) -> None:
        """Sets off, within the limits and the speed cap. A `speed` of zero is the cap."""
        lowest, highest = self.free_limits.T
        posture = np.clip(posture, lowest, highest)
        start, self._trail_before = self._start(now_s), self.trail(now_s)
        if start is None:
            start, distance = np.full(2, math.nan), np.maximum(posture - lowest, highest - posture)
        else:
            distance = np.abs(posture - start)
        speed = max(min(speed or math.inf, self._max_speed_rad_s), _SLOWEST_RAD_S)
        duration_s = max(float(distance.max()) / speed, _SHORTEST_S)
        self._issue(start, extend_trail(self._trail_before, posture), duration_s, now_s, True)
        self.under_way = True

    def halt(self, now_s: float) -> None:
        """Commands the present position. Which side the gears then rest on is unknown."""
        position = self._start(now_s)
        if position is None or self.limits is None:
            return
        within = ((self.limits[:, 0] <= position) & (position <= self.limits[:, 1])).all()
        if self.under_way or (self.reports and within and not self.feedback.silence(now_s)):
            self._issue(position, extend_trail(None, position), _SHORTEST_S, now_s, True)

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
            side = int(heading > 0)
            edge = position[servo] - heading * _BACK_OFF_RAD
            room = heading * (edge - self.free_limits[servo, 1 - side])
            if (
                short
                and (moved if self.blocked is None else self.blocked)
                and room > _LEAST_RANGE_RAD
            ):
                self._clear[servo, side] = edge
        self.halt(now_s)

    def forget_obstacles(self) -> None:
        self._clear = np.array([[-math.inf, math.inf]] * 2)

    def _start(self, now_s: float) -> Array | None:
        """The position as a set-point: a joint at its limit may read a little beyond it."""
        if (position := self.position(now_s)) is None or self.limits is None:
            return position
        within = np.clip(position, *self.limits.T)
        return np.where(np.abs(within - position) <= self._tolerance, within, position)

    def _issue(
        self, start: Array, trail: Array, duration_s: float, now_s: float, drives: bool
    ) -> None:
        self._next_id += 1
        self.move = Move(self._next_id, now_s, start, trail, duration_s)
        self.under_way, self.blocked = False, None
        self._move_tolerance = self._tolerance * (1 if drives else _ADOPTED_SHARE)
        self._send(Command(self.move, self._move_tolerance, drives))
