"""Postures over time: a path that is commanded, and the path that the joints have taken."""

from __future__ import annotations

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
        """Returns the posture at one time, or one for each of many."""
        times_s = np.asarray(time_s, float)
        postures = np.empty((*times_s.shape, self.postures.shape[1]))
        for joint, column in enumerate(self.postures.T):
            postures[..., joint] = np.interp(times_s, self.times_s, column)
        return postures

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
        """Returns this trajectory until the later one begins, followed by that one."""
        is_earlier = self.times_s < later.times_s[0]
        times_s = np.concatenate([self.times_s[is_earlier], later.times_s])
        return Trajectory(times_s, np.vstack([self.postures[is_earlier], later.postures]))


class PostureHistory:
    """The last seconds of a trajectory that grows at its end."""

    def __init__(self) -> None:
        self._trajectory = Trajectory(np.zeros(0), np.zeros((0, 0)))

    def __bool__(self) -> bool:
        return bool(self._trajectory.times_s.size)

    @property
    def newest_s(self) -> float:
        return float(self._trajectory.times_s[-1]) if self else -np.inf

    @property
    def newest(self) -> Array:
        return np.asarray(self._trajectory.postures[-1])

    def add(self, time_s: float, posture: Array) -> None:
        self.extend(Trajectory(np.array([time_s]), np.array([posture])))

    def extend(self, later: Trajectory) -> None:
        """Appends a trajectory. Like a new command, it replaces what was held from its start on."""
        old = self._trajectory
        time_s = later.times_s[0]
        first, last = old.times_s.searchsorted((time_s - KEPT_S, time_s)).tolist()
        kept = slice(max(first - 1, 0), last)  # one more, for the line that leads in
        if last:
            times_s = np.concatenate([old.times_s[kept], later.times_s])
            later = Trajectory(times_s, np.concatenate([old.postures[kept], later.postures]))
        self._trajectory = later

    def at(self, time_s: ArrayLike) -> Array:
        return self._trajectory.at(time_s)
