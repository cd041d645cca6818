"""Which of a detector's boxes is the one that is being followed.

Each box is carried on at its last velocity, so two that cross come apart again as they went in.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from learn_to_look.geometry.arrays import Array, unit

_KEPT_S = 1.5  # without a box: long enough to pass behind somebody
_NOISE_RAD, _NOISE_OF_SIZE = 0.005, 0.03  # one sigma of a box's place
_SIZE_SIGMA, _SIZE_GAIN = 0.12, 0.2  # of the log of its size; and the weight of the newest
_FIRST_SPEED_RAD_S, _SWERVE = 0.5, 0.02  # one sigma; and the noise of speed, in rad²/s³
_FARTHEST_RAD = 0.35  # from where it should be: any further, and it is another thing
_SAME_ID_NATS = 20.0
_CLEAR_NATS = 3.0  # by which a box must fit its track better than any track that has none
_TAILS = 6.0  # Student's degrees of freedom
_NEVER = 1e6


@dataclass(frozen=True, eq=False)
class Seen:
    """A box as a direction in the base frame, with its height in radians and any id."""

    direction: Array
    size_rad: float
    track_id: str = ""


class _Track:
    """A Kalman filter whose rows are the direction and its rate."""

    def __init__(self, time_s: float, seen: Seen) -> None:
        self.state = np.array([seen.direction, np.zeros(3)])
        self.size_rad = seen.size_rad
        self.track_id = seen.track_id
        self.seen_s = self._time_s = time_s
        self._covariance = np.diag([self._noise, _FIRST_SPEED_RAD_S**2])

    def predict(self, time_s: float) -> None:
        dt = max(time_s - self._time_s, 0.0)
        self._time_s = time_s
        F = np.array([[1, dt], [0, 1]])
        Q = _SWERVE * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        self.state = F @ self.state
        self._covariance = F @ self._covariance @ F.T + Q

    def cost(self, seen: Seen) -> float:
        """Returns the negative log likelihood that this is its box."""
        gap2 = ((seen.direction - self.state[0]) ** 2).sum()
        variance = self._variance
        is_named = bool(self.track_id) and seen.track_id == self.track_id
        if gap2 > _FARTHEST_RAD**2 and not is_named:
            return _NEVER
        chi2 = gap2 / variance + (np.log(seen.size_rad / self.size_rad) / _SIZE_SIGMA) ** 2
        nats = (_TAILS + 3) / 2 * np.log1p(chi2 / _TAILS) + np.log(variance / _NOISE_RAD**2)
        return float(nats - _SAME_ID_NATS * is_named)

    def update(self, seen: Seen) -> None:
        gain = self._covariance[0] / self._variance
        self.state += np.outer(gain, seen.direction - self.state[0])
        self._covariance -= np.outer(gain, self._covariance[0])
        self.size_rad += _SIZE_GAIN * (seen.size_rad - self.size_rad)
        self.track_id = seen.track_id
        self.seen_s = self._time_s

    @property
    def _noise(self) -> float:
        return _NOISE_RAD**2 + (_NOISE_OF_SIZE * self.size_rad) ** 2

    @property
    def _variance(self) -> float:
        return float(self._covariance[0, 0] + self._noise)


class Association:
    """Stays with one thing among several. Until it has one, it takes the nearest to the gaze."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._own: _Track | None = None

    @property
    def track_id(self) -> str:
        return self._own.track_id if self._own else ""

    def choose(self, time_s: float, boxes: Sequence[Seen], gaze: Array) -> Array | None:
        """Returns its own one's direction in this frame, or None if the frame does not show it."""
        self._tracks = [each for each in self._tracks if abs(time_s - each.seen_s) < _KEPT_S]
        for track in self._tracks:
            track.predict(time_s)
        shown = self._assign(time_s, boxes)
        if self._own not in self._tracks:
            self._own = max(shown, key=lambda track: shown[track] @ gaze, default=None)
        return shown.get(self._own) if self._own else None

    def _assign(self, time_s: float, boxes: Sequence[Seen]) -> dict[_Track, Array]:
        """A box that either of two tracks may own teaches neither: one hides the other."""
        tracks = list(self._tracks)
        shown = {}
        costs = np.reshape(
            [[t.cost(box) for box in boxes] for t in tracks], (len(tracks), len(boxes))
        )
        pairs = [
            (t, b)
            for t, b in zip(*linear_sum_assignment(costs), strict=True)
            if costs[t, b] < _NEVER
        ]
        boxless = [t for t in range(len(tracks)) if all(t != taken for taken, _ in pairs)]
        for t, b in pairs:
            rivals = [other for other in boxless if costs[other, b] < costs[t, b] + _CLEAR_NATS]
            if rivals and time_s - tracks[t].seen_s < _KEPT_S / 2:
                shown.update({tracks[each]: unit(tracks[each].state[0]) for each in (t, *rivals)})
            else:
                tracks[t].update(boxes[b])
                shown[tracks[t]] = boxes[b].direction
        for b, box in enumerate(boxes):
            if all(b != taken for _, taken in pairs):
                self._tracks.append(_Track(time_s, box))
                shown[self._tracks[-1]] = box.direction
        return shown
