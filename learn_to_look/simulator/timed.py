"""A head whose moves take time and whose frames arrive late. The caller supplies the clock."""

import bisect
import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array, Limits
from learn_to_look.simulator.chain import placed
from learn_to_look.simulator.head import Head

_STEP_S = 0.004  # of the integration: shorter than an exposure
_ARRIVED_RAD = 1e-5  # far below a tick; an exponential approach would never end
_PACE_S = 0.2  # between the movers' paces
_HISTORY = 2048  # steps: eight seconds of unbroken motion


@dataclass(frozen=True)
class Timing:
    """How the servos and the camera behave in time."""

    speed_deg_s: float = 120.0  # nominal; the most that any servo does
    settling_s: float = 0.08  # five time constants of the final approach
    delay_s: float = 0.06  # from the shutter's closing to the frame's delivery
    exposure_s: float = 0.01
    bracket: Limits = ((-math.inf, math.inf),)  # where the shafts stall: all, or each


@dataclass(frozen=True)
class Exposure:
    """A frame, and the truth about the moment at which it was taken."""

    picture: Array
    exposed_s: float  # the middle of the exposure
    in_motion: bool
    shafts: Array
    angles: Array  # for the `angles` of Head's truth queries
    base_pose: Array = field(default_factory=lambda: np.eye(4))  # T_room_base


class _Sample(NamedTuple):
    time_s: float
    shafts: Array
    angles: Array
    moving: bool


class TimedHead:
    """Drives a Head through time. Not thread-safe; a clock that runs backwards stands still."""

    def __init__(self, head: Head, timing: Timing | None = None, now_s: float = 0.0) -> None:
        self.head = head
        self.timing = timing or Timing()
        self._position = self._goal = head.servos.shafts
        self._speed = np.radians(self.timing.speed_deg_s)
        self._now_s = self._paced_s = now_s
        self._history: deque[_Sample] = deque(maxlen=_HISTORY)
        self._path: tuple[Array, Array] | None = None  # times, and the set-points to pass then
        self._twists = deque([(-math.inf, np.zeros(3))], _HISTORY)  # each with its start
        self._record()

    def command(self, posture: ArrayLike, now_s: float, speed_rad_s: ArrayLike = math.inf) -> None:
        """Set off towards a posture, no faster than one speed, or one for each servo."""
        self._advance(now_s)
        self._goal = self.head.servos.to_tick(posture)
        self._path = None
        self._speed = np.minimum(speed_rad_s, np.radians(self.timing.speed_deg_s))
        self._record()

    def follow(self, times_s: ArrayLike, postures: ArrayLike, now_s: float) -> None:
        """Ramp from the present set-points through postures, so many seconds from now."""
        self._advance(now_s)
        path = np.vstack([self._within_bracket(self._set_points()), postures])
        self.command(path[-1], now_s)
        if np.ptp(path, axis=0).any():
            self._path = self._now_s + np.append(0, times_s), np.vstack([path[:-1], self._goal])
            self._record()

    def drive(self, shafts: ArrayLike, now_s: float) -> None:
        """Put the shafts where somebody else, such as an emulated servo bus, says they are."""
        self._advance(now_s)
        self._position = self._goal = np.array(shafts, float)
        self._path = None
        self._turn(self._position)

    def roll(self, forward_m_s: float, left_m_s: float, turn_rad_s: float, now_s: float) -> None:
        """Keep the base moving along its own axes, until it is told otherwise or meets a wall."""
        self._advance(now_s)
        self._twists.append((self._now_s, np.array([forward_m_s, left_m_s, turn_rad_s])))

    def base_pose(self, now_s: float, ago_s: float = 0.0) -> Array:
        """T_room_base, now or a moment ago."""
        self._advance(now_s)
        pose = self.head.base_pose
        end_s = self._now_s
        then_s = self._now_s - ago_s
        for start_s, twist in reversed(self._twists):
            if twist.any():
                forward_m, left_m, turn_rad = _arc(twist * (max(start_s, then_s) - end_s))
                pose = pose @ placed((forward_m, left_m, 0), (0, 0, turn_rad))
            if (end_s := start_s) <= then_s:
                break
        return pose

    def shafts(self, now_s: float) -> Array:
        """What the encoders read."""
        self._advance(now_s)
        return self.head.servos.shafts.copy()

    def moving(self, now_s: float) -> bool:
        """Whether a shaft is still on its way."""
        self._advance(now_s)
        return self._under_way()

    def stalled(self, now_s: float) -> bool:
        """Whether the head has come to rest against the bracket, short of its goal."""
        return not self.moving(now_s) and bool((self._end() != self._goal).any())

    def capture(self, now_s: float, camera: int = 0) -> Exposure:
        """The frame that a camera delivers at this moment."""
        self._advance(now_s)
        if now_s - self._paced_s >= _PACE_S:
            self._paced_s = now_s
            self.head.movers.step()
        closed_s = now_s - self.timing.delay_s
        opening = self._at(closed_s - self.timing.exposure_s)
        closing = self._at(closed_s)
        turned = bool((opening.angles != closing.angles).any())
        base_pose = self.base_pose(now_s, self.timing.delay_s + self.timing.exposure_s / 2)
        return Exposure(
            picture=self.head.photograph(opening.angles, closing.angles, base_pose, camera),
            exposed_s=closed_s - self.timing.exposure_s / 2,
            in_motion=turned or opening.moving or closing.moving,
            shafts=closing.shafts,
            angles=(opening.angles + closing.angles) / 2,
            base_pose=base_pose,
        )

    def _advance(self, now_s: float) -> None:
        if (self._history[-1].angles != self.head.servos.angles).any():
            self._record()  # a slipped horn
        if (twist := self._twists[-1][1]).any() and now_s > self._now_s:
            forward_m, left_m, turn_rad = _arc(twist * (now_s - self._now_s))
            try:
                self.head.drive(forward_m, left_m, math.degrees(turn_rad))
            except ValueError:  # it has met a wall
                self._twists.append((self._now_s, np.zeros(3)))
        while self._now_s < now_s and self._under_way():
            step_s = min(_STEP_S, now_s - self._now_s)
            self._now_s = min(self._now_s + _STEP_S, now_s)
            share = -math.expm1(-5 * step_s / max(self.timing.settling_s, 1e-9))
            most = self._speed * step_s
            step = np.clip((self._set_points() - self._position) * share, -most, most)
            self._position = self._within_bracket(self._position + step)
            arrived = np.abs(self._position - self._end()) < _ARRIVED_RAD
            self._position = np.where(arrived, self._end(), self._position)
            self._turn(self.head.servos.to_tick(self._position))
            if self._path and self._now_s >= self._path[0][-1]:
                self._path = None
                self._record()
        if not self._under_way():
            self._position = self._end()  # or the next move would start up to half a tick behind
        self._now_s = max(self._now_s, now_s)

    def _turn(self, shafts: Array) -> None:
        if (shafts != self.head.servos.shafts).any():
            self.head.servos.turn(shafts)
            self._record()

    def _set_points(self) -> Array:
        if self._path is None:
            return self._goal
        return np.array([np.interp(self._now_s, self._path[0], each) for each in self._path[1].T])

    def _under_way(self) -> bool:
        to_tick = self.head.servos.to_tick
        return bool(self._path or (to_tick(self._position) != to_tick(self._end())).any())

    def _end(self) -> Array:
        return self._within_bracket(self._goal)

    def _within_bracket(self, shafts: Array) -> Array:
        lowest, highest = np.transpose(self.timing.bracket)
        servos = self.head.servos
        return np.where(servos.dead, servos.shafts, np.clip(shafts, lowest, highest))

    def _record(self) -> None:
        servos = self.head.servos
        self._history.append(_Sample(self._now_s, servos.shafts, servos.angles, self._under_way()))

    def _at(self, time_s: float) -> _Sample:
        later = bisect.bisect_right(self._history, time_s, key=lambda sample: sample.time_s)
        return self._history[max(later - 1, 0)]


def _arc(travel: Array) -> tuple[float, float, float]:
    """Where a base ends that goes forward, goes left and turns by so much, all at once."""
    forward_m, left_m, turn_rad = travel
    chord = complex(forward_m, left_m) * np.exp(0.5j * turn_rad) * np.sinc(turn_rad / math.tau)
    return chord.real, chord.imag, turn_rad
