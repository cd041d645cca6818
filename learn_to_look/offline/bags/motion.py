"""The joints' motion against the pictures': which joints turn the camera, and the clocks' offset.

From one frame to the next the picture shifts by about a fixed matrix times the joints' change.
That needs no lens, and fits only for the right joints at the right offset.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array

MOST_OFFSET_S = 1.2  # usb_cam's stamps can be a second early
STILL_RAD = 0.004  # a servo at rest hunts by up to two ticks
_COARSE_S = 0.02  # the step of the first search for the offset
_FINE_S = 0.001  # the step of the second, around the result of the first
_LEAST_PEAK = 0.15  # of the phase correlation; unrelated pictures stay below it
_NOISE = 0.003  # of a shift, as a share of the picture's shorter side
_NO_COST = 1e-6  # what rounding leaves of a perfect fit
_REWEIGHTINGS = 3  # enough to be rid of people who cross the view
_EXPLAINS = 0.7  # a joint of the head lowers the cost to less than this share
_LONGEST_INTERVAL_S = 0.2  # between two frames that count as a video
_LEAST_SHIFTS = 30  # so many shifts of a video are no accident
_SHIFTS_FOR_A_JOINT = 3  # one gives its gain and one the clocks' offset, whatever they show
_AS_GOOD = 1.05  # costs within this ratio cannot be told apart


@dataclass(frozen=True, eq=False)
class Track:
    """A joint's positions at rising times."""

    name: str
    times_s: Array
    positions: Array

    @property
    def moves(self) -> bool:
        return bool(np.ptp(self.positions) > 5 * STILL_RAD)

    def at(self, times_s: Array) -> Array:
        """Returns the positions at these times, by linear interpolation."""
        return np.asarray(np.interp(times_s, self.times_s, self.positions))


@dataclass(frozen=True, eq=False)
class Shifts:
    """How far the picture moved, as a share of its shorter side, between pairs of times."""

    times_s: Array  # (n, 2)
    shifts: Array  # (n, 2)

    @classmethod
    def measure(cls, views: Iterable[tuple[int, View]], times_s: Array) -> Shifts:
        """Measures the shift between each two successive frames, by phase correlation."""
        rows = []
        last_number = -2
        last = np.zeros(0)
        for number, view in views:
            picture = view.levels[1] - view.levels[1].mean()
            picture *= cv2.createHanningWindow(picture.shape[::-1], cv2.CV_32F)
            if number == last_number + 1 and picture.shape == last.shape:
                shift_px, peak = cv2.phaseCorrelate(last, picture)
                if peak > _LEAST_PEAK:
                    shift = np.divide(shift_px, min(picture.shape))
                    rows.append([times_s[number - 1 : number + 1], shift])
            last_number = number
            last = picture
        table = np.reshape(rows, (-1, 2, 2))
        return cls(table[:, 0], table[:, 1])

    @property
    def has_motion(self) -> bool:
        """Whether the frames follow the picture's motion, and are not just taken between moves."""
        moved = np.linalg.norm(self.shifts, axis=1) > 3 * _NOISE
        brief = np.diff(self.times_s)[:, 0] < _LONGEST_INTERVAL_S
        return bool((moved & brief).sum() >= _LEAST_SHIFTS)

    def fit(self, tracks: Sequence[Track], offset_s: float) -> tuple[float, Array]:
        """Fits the shifts to the joints' changes, by iteratively reweighted least squares.

        Returns the Cauchy cost that is left, and the picture's shift for a radian of each joint.
        """
        changes = np.zeros((len(self.shifts), len(tracks)))
        for column, track in enumerate(tracks):
            changes[:, column] = np.diff(track.at(self.times_s - offset_s))[:, 0]
        weights = np.ones((len(changes), 1))
        for _ in range(_REWEIGHTINGS):
            weighted = (weights * changes).T
            gains = np.linalg.pinv(weighted @ changes) @ weighted @ self.shifts
            residuals = self.shifts - changes @ gains
            misfit = np.sum(residuals**2, axis=1, keepdims=True) / _NOISE**2
            weights = 1 / (1 + misfit)
        return float(np.log1p(misfit).sum()), gains

    def _cost(self, tracks: Sequence[Track], offset_s: float) -> float:
        cost, _ = self.fit(tracks, offset_s)
        return cost

    def explained_by(self, tracks: Sequence[Track], offset_s: float) -> bool:
        """Returns whether these joints account for the shifts."""
        if len(self.shifts) <= _SHIFTS_FOR_A_JOINT * len(tracks):
            return False  # any joints would explain so few
        return self._cost(tracks, offset_s) < _EXPLAINS * self._cost([], offset_s)

    def offset_s(self, tracks: Sequence[Track], near_s: float) -> float:
        """Returns how much later a frame is stamped than the joints that it shows."""
        for reach_s, step_s in ((MOST_OFFSET_S, _COARSE_S), (2 * _COARSE_S, _FINE_S)):
            offsets_s = near_s + np.arange(-reach_s, reach_s + step_s / 2, step_s)
            costs = np.array([self._cost(tracks, offset_s) for offset_s in offsets_s])
            # Frames that were taken only at rest fit alike over a range, whose middle is safest.
            alike = offsets_s[costs <= _AS_GOOD * costs.min() + _NO_COST]
            near_s = float(alike[len(alike) // 2])
        return near_s

    def head_among(self, tracks: Sequence[Track], near_s: float) -> list[tuple[Track, ...]]:
        """Returns the one or two joints that explain the shifts best; several sets if they tie."""
        offset_s = self.offset_s(tracks, near_s)
        best: list[tuple[Track, ...]] = []
        least = self._cost([], offset_s)
        for count in (1, 2):
            costs = {joints: self._cost(joints, offset_s) for joints in combinations(tracks, count)}
            if min(costs.values(), default=np.inf) * _AS_GOOD**2 < least:
                least = min(costs.values())
                best = [joints for joints, cost in costs.items() if cost <= _AS_GOOD * least]
        return best
