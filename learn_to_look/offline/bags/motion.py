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
_COARSE_S, _FINE_S = 0.02, 0.001  # steps of the search
_LEAST_PEAK = 0.15  # of the phase correlation; unrelated pictures stay below it
_NOISE = 0.003  # of a shift, as a share of the picture's shorter side
_NO_COST = 1e-6  # what rounding leaves of a perfect fit
_REWEIGHTINGS = 3  # enough to be rid of people who cross the view
_EXPLAINS = 0.7  # a joint of the head lowers the cost to less than this share
_LONGEST_INTERVAL_S, _LEAST_SHIFTS = 0.2, 30  # so many shifts of a video are no accident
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
        return np.asarray(np.interp(times_s, self.times_s, self.positions))


@dataclass(frozen=True, eq=False)
class Shifts:
    """How far the picture moved, as a share of its shorter side, between pairs of times."""

    times_s: Array  # (n, 2)
    shifts: Array  # (n, 2)

    @classmethod
    def measure(cls, views: Iterable[tuple[int, View]], times_s: Array) -> Shifts:
        """Between those of the numbered frames that follow one another."""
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
    def show_motion(self) -> bool:
        """Whether the frames follow the picture's motion, and are not just taken between moves."""
        moved = np.linalg.norm(self.shifts, axis=1) > 3 * _NOISE
        brief = np.diff(self.times_s)[:, 0] < _LONGEST_INTERVAL_S
        return bool((moved & brief).sum() >= _LEAST_SHIFTS)

    def fit(self, tracks: Sequence[Track], offset_s: float) -> tuple[float, Array]:
        """The Cauchy cost that is left, and the picture's shift for a radian of each joint."""
        changes = np.zeros((len(self.shifts), len(tracks)))
        for column, track in zip(changes.T, tracks, strict=True):
            column[:] = np.diff(track.at(self.times_s - offset_s))[:, 0]
        weights = np.ones((len(changes), 1))
        for _ in range(_REWEIGHTINGS):
            weighted = (weights * changes).T
            gains = np.linalg.pinv(weighted @ changes) @ weighted @ self.shifts
            misfit = np.sum((self.shifts - changes @ gains) ** 2, 1, keepdims=True) / _NOISE**2
            weights = 1 / (1 + misfit)
        return float(np.log1p(misfit).sum()), gains

    def explained_by(self, tracks: Sequence[Track], offset_s: float) -> bool:
        """Not if there are so few shifts that any joints would explain them."""
        is_telling = len(self.shifts) > _SHIFTS_FOR_A_JOINT * len(tracks)
        return is_telling and self.fit(tracks, offset_s)[0] < _EXPLAINS * self.fit([], offset_s)[0]

    def offset_s(self, tracks: Sequence[Track], near_s: float) -> float:
        """How much later a frame is stamped than the joints that it shows."""
        for reach_s, step_s in ((MOST_OFFSET_S, _COARSE_S), (2 * _COARSE_S, _FINE_S)):
            offsets_s = near_s + np.arange(-reach_s, reach_s + step_s / 2, step_s)
            costs = np.array([self.fit(tracks, offset_s)[0] for offset_s in offsets_s])
            # Frames that were taken only at rest fit alike over a range, whose middle is safest.
            alike = offsets_s[costs <= _AS_GOOD * costs.min() + _NO_COST]
            near_s = float(alike[len(alike) // 2])
        return near_s

    def head_among(self, tracks: Sequence[Track], near_s: float) -> list[tuple[Track, ...]]:
        """The one or two joints that explain it best: several such choices if they tie."""
        offset_s = self.offset_s(tracks, near_s)
        best: list[tuple[Track, ...]] = []
        least = self.fit([], offset_s)[0]
        for count in (1, 2):
            costs = {each: self.fit(each, offset_s)[0] for each in combinations(tracks, count)}
            if min(costs.values(), default=np.inf) * _AS_GOOD**2 < least:
                least = min(costs.values())
                best = [each for each, cost in costs.items() if cost <= _AS_GOOD * least]
        return best
