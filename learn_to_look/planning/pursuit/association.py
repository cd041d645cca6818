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
_NOISE_RAD = 0.005  # one sigma of a box's place
_NOISE_OF_SIZE = 0.03  # a further sigma of that place, as a share of the box's size
_SIZE_SIGMA = 0.12  # of the log of its size
_SIZE_GAIN = 0.2  # the weight of the newest size
_FIRST_SPEED_RAD_S = 0.5  # one sigma
_ACCELERATION_NOISE = 0.02  # rad²/s³
_FARTHEST_RAD = 0.35  # from where it should be: any further, and it is another thing
_SAME_ID_NATS = 20.0
_CLEAR_NATS = 3.0  # by which a box must fit its track better than any track that has none
_DEGREES_OF_FREEDOM = 6.0  # of Student's distribution
_IMPOSSIBLE_NATS = 1e6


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
        self.seen_s = time_s
        self._time_s = time_s
        self._covariance = np.diag([self._measurement_variance, _FIRST_SPEED_RAD_S**2])

    def predict(self, time_s: float) -> None:
        dt = max(time_s - self._time_s, 0.0)
        self._time_s = time_s
        F = np.array([[1, dt], [0, 1]])
        Q = _ACCELERATION_NOISE * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        self.state = F @ self.state
        self._covariance = F @ self._covariance @ F.T + Q

    def cost(self, seen: Seen) -> float:
        """Returns the negative log likelihood that this is its box."""
        gap2 = ((seen.direction - self.state[0]) ** 2).sum()
        variance = self._innovation_variance
        has_same_id = bool(self.track_id) and seen.track_id == self.track_id
        if gap2 > _FARTHEST_RAD**2 and not has_same_id:
            return _IMPOSSIBLE_NATS
        chi2 = gap2 / variance + (np.log(seen.size_rad / self.size_rad) / _SIZE_SIGMA) ** 2
        # Student's distribution in three dimensions: two of place, and one of size.
        nats = (_DEGREES_OF_FREEDOM + 3) / 2 * np.log1p(chi2 / _DEGREES_OF_FREEDOM)
        nats += np.log(variance / _NOISE_RAD**2)
        if has_same_id:
            nats -= _SAME_ID_NATS
        return float(nats)

    def update(self, seen: Seen) -> None:
        gain = self._covariance[0] / self._innovation_variance
        self.state += np.outer(gain, seen.direction - self.state[0])
        self._covariance -= np.outer(gain, self._covariance[0])
        self.size_rad += _SIZE_GAIN * (seen.size_rad - self.size_rad)
        self.track_id = seen.track_id
        self.seen_s = self._time_s

    @property
    def _measurement_variance(self) -> float:
        return _NOISE_RAD**2 + (_NOISE_OF_SIZE * self.size_rad) ** 2

    @property
    def _innovation_variance(self) -> float:
        return float(self._covariance[0, 0] + self._measurement_variance)


class Association:
    """Stays with one thing among several. Until it has one, it takes the nearest to the gaze."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._followed: _Track | None = None

    @property
    def track_id(self) -> str:
        return self._followed.track_id if self._followed else ""

    def choose(self, time_s: float, boxes: Sequence[Seen], gaze: Array) -> Array | None:
        """Returns the followed thing's direction in this frame, or None if it is not shown."""
        self._tracks = [track for track in self._tracks if abs(time_s - track.seen_s) < _KEPT_S]
        for track in self._tracks:
            track.predict(time_s)
        shown = self._assign(time_s, boxes)
        if self._followed not in self._tracks:
            self._followed = max(shown, key=lambda track: shown[track] @ gaze, default=None)
        return shown.get(self._followed) if self._followed else None

    def _assign(self, time_s: float, boxes: Sequence[Seen]) -> dict[_Track, Array]:
        """Assigns boxes to tracks, and returns the direction of each track that the frame shows.

        A box that either of two tracks may own updates neither, since one hides the other. A box
        that fits no track starts a new one.
        """
        tracks = list(self._tracks)
        costs = np.zeros((len(tracks), len(boxes)))
        for row, track in enumerate(tracks):
            costs[row] = [track.cost(box) for box in boxes]
        assigned = {
            row: column
            for row, column in zip(*linear_sum_assignment(costs), strict=True)
            if costs[row, column] < _IMPOSSIBLE_NATS
        }
        unassigned = [row for row in range(len(tracks)) if row not in assigned]
        shown = {}
        for row, column in assigned.items():
            track = tracks[row]
            rival_nats = costs[row, column] + _CLEAR_NATS
            rivals = [tracks[other] for other in unassigned if costs[other, column] < rival_nats]
            if rivals and time_s - track.seen_s < _KEPT_S / 2:
                for candidate in (track, *rivals):
                    shown[candidate] = unit(candidate.state[0])
            else:
                track.update(boxes[column])
                shown[track] = boxes[column].direction
        for column, box in enumerate(boxes):
            if column not in assigned.values():
                track = _Track(time_s, box)
                self._tracks.append(track)
                shown[track] = box.direction
        return shown
