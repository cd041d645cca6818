"""Postures over time: a path that is commanded, and the path that the joints have taken."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.geometry.arrays import Array

KEPT_S = 4.0  # of any history: longer than a slow camera and a slow detector take together


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Straight lines between postures (points, joints). It rests before and after its times."""

    times_s: Array
    postures: Array

    def at(self, time_s: ArrayLike) -> Array:
        """The posture at one time, or one for each of many."""
        times_s = np.asarray(time_s, float)
        return np.stack([np.interp(times_s, self.times_s, each) for each in self.postures.T], -1)

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1] - self.times_s[0])

    @property
    def ramp_s(self) -> float:
        """How much longer it takes than it would at its top speed throughout."""
        distances = np.abs(np.diff(self.postures, axis=0)).max(axis=1)
        top_speed = (distances / np.diff(self.times_s)).max()
        return float(self.duration_s - distances.sum() / top_speed) if top_speed else 0.0

    def then(self, later: Trajectory) -> Trajectory:
        """This one, and then the other from where that begins."""
        is_earlier = self.times_s < later.times_s[0]
        times_s = np.concatenate([self.times_s[is_earlier], later.times_s])
        return Trajectory(times_s, np.vstack([self.postures[is_earlier], later.postures]))


class PostureHistory:
    """The last seconds of a trajectory that grows at its end."""

    def __init__(self) -> None:
        self._times_s: list[float] = []
        self._postures: list[Array] = []
        self._trajectory: Trajectory | None = None

    def __bool__(self) -> bool:
        return bool(self._times_s)

    @property
    def newest_s(self) -> float:
        return self._times_s[-1] if self._times_s else -np.inf

    @property
    def newest(self) -> Array:
        return self._postures[-1]

    def add(self, time_s: float, posture: Array) -> None:
        """Whatever it held for that time or later is dropped, as when a command is replaced."""
        kept = slice(*(bisect_left(self._times_s, t) for t in (time_s - KEPT_S, time_s)))
        kept = slice(max(kept.start - 1, 0), kept.stop)  # one more, for the line that leads in
        self._times_s = [*self._times_s[kept], time_s]
        self._postures = [*self._postures[kept], posture]
        self._trajectory = None

    def extend(self, trajectory: Trajectory) -> None:
        self.add(float(trajectory.times_s[0]), trajectory.postures[0])
        self._times_s += trajectory.times_s[1:].tolist()
        self._postures += list(trajectory.postures[1:])

    def at(self, time_s: ArrayLike) -> Array:
        if self._trajectory is None:
            self._trajectory = Trajectory(np.array(self._times_s), np.array(self._postures))
        return self._trajectory.at(time_s)
