"""A head's delay, speed and settling time, fitted to its latest moves.

seen moving for = max(time given, distance / speed) + settling
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learn_to_look.geometry.arrays import Array

LONGEST_DELAY_S = 1.2  # assumed until a move has been seen to begin
PURSUIT_S = 0.6  # after its last command, a pursuit is taken to go on for so long

_INSTANT_S = 1e-6
_MEMORY = 15  # moves; short, since a camera that restarts may come back with another delay
_GUESSED_DELAY_S = 0.1  # that of a USB camera
_GUESSED_SETTLING_S = 0.3  # that of a soft servo
_GUESSED_SPEED = 10.0  # rad/s: faster than any head, so that the time given decides
_DELAY_MARGIN_S = 0.3  # over the one delay seen; it shrinks with their number
_INTERVAL_GAIN = 0.05  # averages 20 frames
_LONGEST_GAP = 3  # a gap in the frames counts as at most this many intervals
_SPEED_CANDIDATES = 100
_TIE_FRAMES = 20  # fits are tied if they differ by less than one frame in so many moves


@dataclass(frozen=True, eq=False)
class Move:
    """A command, as of the moment when it arrived. `start` is NaN if it is unknown."""

    id: int
    issued_s: float
    start: Array
    trail: Array
    duration_s: float
    ramp_s: float = 0.0  # of that, to speed up; it takes as long to slow down
    is_pursuit: bool = False  # the next command will come before it ends

    @property
    def posture(self) -> Array:
        return np.asarray(self.trail[-1])

    @cached_property
    def change(self) -> Array:
        return np.asarray(np.nan_to_num(self.posture - self.start))

    @cached_property
    def distance(self) -> float:
        """The travel of the servo that has furthest to go."""
        return float(np.abs(self.change).max())

    def held_back_s(self, distance_rad: float) -> float:
        """Returns how much later the move covers a distance with its ramp than at full speed."""
        if not (self.ramp_s and self.distance):
            return 0.0
        cruising_s = distance_rad / self.distance * max(self.duration_s - self.ramp_s, _INSTANT_S)
        cruising_s = min(cruising_s, self.ramp_s / 2)
        return float(np.sqrt(2 * cruising_s * self.ramp_s) - cruising_s)

    def posture_after(self, elapsed_s: float, travel_s: float) -> Array:
        """Returns the posture of a head that goes in a straight line and takes `travel_s`."""
        ramp_s = max(min(self.ramp_s, travel_s / 2), _INSTANT_S)
        cruise_s = max(travel_s - ramp_s, _INSTANT_S)
        gone_s = _ramped_s(elapsed_s, ramp_s) - _ramped_s(elapsed_s - cruise_s, ramp_s)
        share = gone_s / cruise_s
        return np.asarray(self.posture - (1 - share) * self.change)


def _ramped_s(elapsed_s: float, ramp_s: float) -> float:
    """Returns how far a joint has come that ramps up and then cruises, in seconds of cruising."""
    ramping_s = min(max(elapsed_s, 0.0), ramp_s)
    return ramping_s**2 / (2 * ramp_s) + max(elapsed_s - ramp_s, 0.0)


class TimingModel:
    """The timing that has been measured so far. Medians make it robust to an outlier."""

    def __init__(self) -> None:
        self.moves = 0
        self.delay_s = _GUESSED_DELAY_S
        self.longest_delay_s = LONGEST_DELAY_S
        self.speed = _GUESSED_SPEED
        self.settling_s = _GUESSED_SETTLING_S
        self.frame_interval_s = 1 / 30
        self._delays: deque[float] = deque(maxlen=_MEMORY)
        # Each move's distance, the time it was given, and the time it was seen moving.
        self._travels: deque[tuple[float, float, float]] = deque(maxlen=_MEMORY)
        self._fastest = _GUESSED_SPEED  # the highest speed that the servos may be capable of

    def travel_s(self, move: Move) -> float:
        """Returns the least time that a move should take.

        A speed from short moves alone is a poor guide, so it is not extrapolated beyond them.
        """
        longest_s = max((seen_s for _, _, seen_s in self._travels), default=0.0)
        return max(move.duration_s, min(move.distance / self._fastest, longest_s))

    def note_interval(self, interval_s: float) -> None:
        """Records the time between two frames."""
        interval_s = min(interval_s, _LONGEST_GAP * self.frame_interval_s)
        self.frame_interval_s += _INTERVAL_GAIN * (interval_s - self.frame_interval_s)

    def note_delay(self, delay_s: float) -> None:
        """Records the time from a command until the frames showed its move."""
        self.moves += 1
        self._delays.append(delay_s)
        self.delay_s = float(np.median(self._delays))
        margin_s = self.frame_interval_s + _DELAY_MARGIN_S / len(self._delays)
        self.longest_delay_s = max(self._delays) + margin_s

    def note_travel(self, move: Move, moving_s: float) -> None:
        """Records how long the pictures showed a move, and fits the speed and the settling time."""
        self._travels.append((move.distance, max(move.duration_s, 1e-3), moving_s))
        distances, given_s, seen_s = np.transpose(self._travels)
        asked = (distances / given_s).max()
        shown = (distances / (np.maximum(seen_s, given_s) + self.frame_interval_s)).max()
        speeds = np.geomspace(asked, shown, _SPEED_CANDIDATES)
        remainders_s = seen_s - np.maximum(given_s, distances / speeds[:, None])
        settling_s = np.maximum(np.median(remainders_s, axis=1), 0)
        residuals_s = np.sort(np.abs(remainders_s - settling_s[:, None]), axis=1)
        costs_s = residuals_s[:, : max(len(seen_s) - 1, 1)].mean(axis=1)  # without the worst move
        # Frames are too coarse to tell close fits apart: of those, take the fastest.
        best = int(np.argmax(costs_s <= costs_s.min() + self.frame_interval_s / _TIE_FRAMES))
        self.speed = float(speeds[best])
        self.settling_s = float(settling_s[best])
        # Servos that kept up with the highest speed asked of them have not shown their limit.
        self._fastest = _GUESSED_SPEED if best == 0 else self.speed
