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
_SETTLING_TIME_CONSTANTS = 5
_MOVER_PERIOD_S = 0.2  # between the movers' steps
_HISTORY = 2048  # steps: eight seconds of unbroken motion


@dataclass(frozen=True)
class Timing:
    """The servos' dynamics and the camera's latency, for a `TimedHead`."""

    speed_deg_s: float = 120.0  # nominal; the most that any servo does
    settling_s: float = 0.08  # five time constants of the final approach
    delay_s: float = 0.06  # from the shutter's closing to the frame's delivery
    exposure_s: float = 0.01  # a frame is blurred by the motion in this time
    # Mechanical stops at which the shafts stall, in radians: one pair for all, or one for each
    bracket: Limits = ((-math.inf, math.inf),)


@dataclass(frozen=True)
class Exposure:
    """A frame from `TimedHead.capture`, with the ground truth of the moment of its exposure."""

    picture: Array  # 8-bit BGR
    exposed_s: float  # the middle of the exposure, on the caller's clock
    in_motion: bool  # a servo was moving; the base does not count
    shafts: Array  # what the encoders read as the shutter closed, in radians
    angles: Array  # the true joint angles, to pass as `angles` to the methods of `Head`
    base_pose: Array = field(default_factory=lambda: np.eye(4))  # T_room_base


class _Sample(NamedTuple):
    time_s: float
    shafts: Array
    angles: Array
    moving: bool


class _Path(NamedTuple):
    """Set-points to pass, and when."""

    times_s: Array
    postures: Array


class _Twist(NamedTuple):
    """The base's velocity from a moment on."""

    start_s: float
    velocity: Array  # forward and left in m/s, and turning in rad/s


class TimedHead:
    """A `Head` whose moves take time and whose frames arrive late. It is not thread-safe.

    Every method takes the caller's time as `now_s`, and first simulates up to it. A clock that
    runs backwards stands still. Move the servos only through this object; ask `head` for the
    ground truth.
    """

    def __init__(self, head: Head, timing: Timing | None = None, now_s: float = 0.0) -> None:
        self.head = head
        self.timing = timing or Timing()
        self._position = head.servos.shafts  # of the shafts, before rounding to ticks
        self._goal = head.servos.shafts
        self._speed = np.radians(self.timing.speed_deg_s)
        self._now_s = now_s
        self._movers_stepped_s = now_s
        self._history: deque[_Sample] = deque(maxlen=_HISTORY)
        self._path: _Path | None = None
        self._twists = deque([_Twist(-math.inf, np.zeros(3))], maxlen=_HISTORY)
        self._record()

    def command(self, posture: ArrayLike, now_s: float, speed_rad_s: ArrayLike = math.inf) -> None:
        """Starts a move to a posture, in place of any earlier move.

        `speed_rad_s` caps the speed further than `timing` does: one value, or one for each servo.
        """
        self._advance(now_s)
        self._goal = self.head.servos.to_tick(posture)
        self._path = None
        self._speed = np.minimum(speed_rad_s, np.radians(self.timing.speed_deg_s))
        self._record()

    def follow(self, times_s: ArrayLike, postures: ArrayLike, now_s: float) -> None:
        """Starts a linear ramp from the present set-points through postures, one in each row.

        `times_s` says when to pass each, in seconds from `now_s`, and must increase.
        """
        self._advance(now_s)
        path = np.vstack([self._within_bracket(self._set_points()), postures])
        self.command(path[-1], now_s)
        if np.ptp(path, axis=0).any():
            self._path = _Path(
                times_s=self._now_s + np.append(0, times_s),
                postures=np.vstack([path[:-1], self._goal]),
            )
            self._record()

    def drive(self, shafts: ArrayLike, now_s: float) -> None:
        """Puts the shafts at these radians at once, and ends any move. To move the base, `roll`.

        It is for callers that simulate the servos themselves, such as an emulated servo bus.
        """
        self._advance(now_s)
        self._goal = np.array(shafts, float)
        self._position = self._goal
        self._path = None
        self._turn(self._position)

    def roll(self, forward_m_s: float, left_m_s: float, turn_rad_s: float, now_s: float) -> None:
        """Sets the base's velocity along its own axes, until the next call or an obstacle."""
        self._advance(now_s)
        self._twists.append(_Twist(self._now_s, np.array([forward_m_s, left_m_s, turn_rad_s])))

    def base_pose(self, now_s: float, ago_s: float = 0.0) -> Array:
        """Returns the 4x4 T_room_base as it was `ago_s` before `now_s`."""
        self._advance(now_s)
        pose = self.head.base_pose
        end_s = self._now_s
        then_s = self._now_s - ago_s
        # Undo the base's motion, newest first.
        for start_s, velocity in reversed(self._twists):
            if velocity.any():
                forward_m, left_m, turn_rad = _arc(velocity * (max(start_s, then_s) - end_s))
                pose = pose @ placed((forward_m, left_m, 0), (0, 0, turn_rad))
            if start_s <= then_s:
                break
            end_s = start_s
        return pose

    def shafts(self, now_s: float) -> Array:
        """Returns what the encoders read, in nominal radians."""
        self._advance(now_s)
        return self.head.servos.shafts.copy()

    def moving(self, now_s: float) -> bool:
        """Returns whether any servo is still moving, or following a ramp."""
        self._advance(now_s)
        return self._under_way()

    def stalled(self, now_s: float) -> bool:
        """Returns whether the head rests short of its goal: at the bracket, or by a dead servo."""
        return not self.moving(now_s) and bool((self._reachable_goal() != self._goal).any())

    def capture(self, now_s: float, camera: int = 0) -> Exposure:
        """Returns the frame that a camera delivers at `now_s`. It was exposed `delay_s` earlier."""
        self._advance(now_s)
        if now_s - self._movers_stepped_s >= _MOVER_PERIOD_S:
            self._movers_stepped_s = now_s
            self.head.movers.step()
        closed_s = now_s - self.timing.delay_s
        opening = self._sample_at(closed_s - self.timing.exposure_s)
        closing = self._sample_at(closed_s)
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
        """Simulates the base and the servos up to that time."""
        if (self._history[-1].angles != self.head.servos.angles).any():
            self._record()  # a horn has slipped
        self._advance_base(now_s)
        while self._now_s < now_s and self._under_way():
            self._step_servos(now_s)
        if not self._under_way():
            # Otherwise the next move would start up to half a tick behind.
            self._position = self._reachable_goal()
        self._now_s = max(self._now_s, now_s)

    def _advance_base(self, now_s: float) -> None:
        velocity = self._twists[-1].velocity
        if velocity.any() and now_s > self._now_s:
            forward_m, left_m, turn_rad = _arc(velocity * (now_s - self._now_s))
            try:
                self.head.drive(forward_m, left_m, math.degrees(turn_rad))
            except ValueError:  # it has met an obstacle
                self._twists.append(_Twist(self._now_s, np.zeros(3)))

    def _step_servos(self, until_s: float) -> None:
        """Integrates one step of a first-order lag with a speed limit."""
        step_s = min(_STEP_S, until_s - self._now_s)
        self._now_s = min(self._now_s + _STEP_S, until_s)
        share = -math.expm1(-_SETTLING_TIME_CONSTANTS * step_s / max(self.timing.settling_s, 1e-9))
        max_step = self._speed * step_s
        step = np.clip((self._set_points() - self._position) * share, -max_step, max_step)
        position = self._within_bracket(self._position + step)
        goal = self._reachable_goal()
        self._position = np.where(np.abs(position - goal) < _ARRIVED_RAD, goal, position)
        self._turn(self.head.servos.to_tick(self._position))
        if self._path is not None and self._now_s >= self._path.times_s[-1]:
            self._path = None
            self._record()

    def _turn(self, shafts: Array) -> None:
        if (shafts != self.head.servos.shafts).any():
            self.head.servos.turn(shafts)
            self._record()

    def _set_points(self) -> Array:
        if self._path is None:
            return self._goal
        times_s, postures = self._path
        return np.array([np.interp(self._now_s, times_s, column) for column in postures.T])

    def _under_way(self) -> bool:
        if self._path is not None:
            return True
        to_tick = self.head.servos.to_tick
        return bool((to_tick(self._position) != to_tick(self._reachable_goal())).any())

    def _reachable_goal(self) -> Array:
        return self._within_bracket(self._goal)

    def _within_bracket(self, shafts: Array) -> Array:
        """Returns the nearest positions that the shafts can reach. A dead one stays where it is."""
        lowest, highest = np.transpose(self.timing.bracket)
        servos = self.head.servos
        return np.where(servos.dead, servos.shafts, np.clip(shafts, lowest, highest))

    def _record(self) -> None:
        servos = self.head.servos
        self._history.append(_Sample(self._now_s, servos.shafts, servos.angles, self._under_way()))

    def _sample_at(self, time_s: float) -> _Sample:
        """Returns the last sample up to that time, or else the oldest that is kept."""
        later = bisect.bisect_right(self._history, time_s, key=lambda sample: sample.time_s)
        return self._history[max(later - 1, 0)]


def _arc(travel: Array) -> tuple[float, float, float]:
    """Returns the displacement of a base that goes forward, goes left and turns, all at once.

    This is the exponential map of SE(2): the arc's chord is turned by half the angle.
    """
    forward_m, left_m, turn_rad = travel
    chord = complex(forward_m, left_m) * np.exp(0.5j * turn_rad) * np.sinc(turn_rad / math.tau)
    return chord.real, chord.imag, turn_rad
