"""Where the head was in the last seconds, and how far it lags behind its commands."""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.trajectory import PostureHistory, Trajectory

_FIRST_LAG_S, _LONGEST_LAG_S = 0.04, 0.4  # of a smart servo, and of the softest controller
_CLOSEST_S = 0.008  # between the reports that are kept: some robots send a thousand a second
_FRESH_S = 0.5  # older reports say less than the commands do
_SPAN_S = 0.1  # over which a speed is measured: several reports, and many ticks
_TELLING_RAD_S = 0.05, 1.0  # ticks hide the lag of slower joints, and faster ones may be flat out
_LAG_GAIN = 0.05  # averages 20 samples


class JointHistory:
    """The motors as commanded and as reported, and the shafts that they drag through the play."""

    def __init__(self) -> None:
        self.lag_s = _FIRST_LAG_S
        self.half_backlash: Array | float = 0.0
        self.commanded = PostureHistory()
        self.reported = PostureHistory()
        self._commanded_shafts = PostureHistory()
        self._reported_shafts = PostureHistory()

    def __bool__(self) -> bool:
        return bool(self.commanded or self.reported)

    def report(self, time_s: float, positions: Array) -> None:
        shafts = self._reported_shafts
        if time_s >= shafts.newest_s + _CLOSEST_S:
            self.reported.add(time_s, positions)
            shafts.add(time_s, self._drag(shafts.newest if shafts else positions, positions))

    def command(self, trajectory: Trajectory) -> None:
        told = self._commanded_shafts
        times_s = trajectory.times_s
        shafts = [told.at(times_s[0]) if told else trajectory.postures[0]]
        for posture in trajectory.postures:
            shafts.append(self._drag(shafts[-1], posture))
        self.commanded.extend(trajectory)
        told.extend(Trajectory(times_s, np.array(shafts[1:])))

    def motors(self, times_s: Array) -> Array:
        """(times, joints), before the gears."""
        return self._joined(self.reported, self.commanded, times_s)

    def shafts(self, times_s: Array) -> Array:
        """(times, joints), behind the gears."""
        return self._joined(self._reported_shafts, self._commanded_shafts, times_s)

    def learn_lag(self) -> None:
        """At a steady speed, the joints are behind their set-points by that speed times the lag."""
        if not (self.commanded and self.reported):
            return
        time_s = self.reported.newest_s - _SPAN_S / 2
        before, position, after = self.reported.at(time_s + _SPAN_S * np.array([-0.5, 0, 0.5]))
        velocity = (after - before) / _SPAN_S
        if _TELLING_RAD_S[0] < np.abs(velocity).max() < _TELLING_RAD_S[1]:
            lag_s = (self.commanded.at(time_s) - position) @ velocity / (velocity @ velocity)
            self.lag_s += _LAG_GAIN * (min(max(lag_s, 0.0), _LONGEST_LAG_S) - self.lag_s)

    def _drag(self, shafts: Array, motors: Array) -> Array:
        backlash = self.half_backlash
        return np.asarray(np.minimum(np.maximum(shafts, motors - backlash), motors + backlash))

    def _joined(self, reported: PostureHistory, told: PostureHistory, times_s: Array) -> Array:
        """Beyond the last report, the head is taken to move as it was told."""
        if not told:
            return reported.at(times_s)
        if reported.newest_s < times_s.min() - _FRESH_S:
            return told.at(times_s - self.lag_s)
        since = told.at(
            np.maximum(np.r_[reported.newest_s, times_s], reported.newest_s) - self.lag_s
        )
        return np.asarray(reported.at(times_s) + since[1:] - since[0])
