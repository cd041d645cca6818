"""Where the head was in the last seconds, and how far it lags behind its commands."""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.trajectory import PostureHistory, Trajectory

_FIRST_LAG_S = 0.04  # that of a smart servo
_LONGEST_LAG_S = 0.4  # that of the softest controller
_MIN_REPORT_INTERVAL_S = 0.008  # of those that are kept: some robots send a thousand a second
_STALE_S = 0.5  # older reports say less than the commands do
_SPAN_S = 0.1  # over which a speed is measured: several reports, and many ticks
# The lag is measured between these speeds:
_SLOWEST_RAD_S = 0.05  # encoder ticks hide the lag of a slower joint
_FASTEST_RAD_S = 1.0  # a faster joint may be saturated
_LAG_GAIN = 0.05  # averages 20 samples


class JointHistory:
    """The motors as commanded and as reported, and the shafts that follow them with backlash."""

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
        """Records the positions that the joints have reported."""
        shafts = self._reported_shafts
        if time_s >= shafts.newest_s + _MIN_REPORT_INTERVAL_S:
            self.reported.add(time_s, positions)
            shafts.add(time_s, self._drag(shafts.newest if shafts else positions, positions))

    def command(self, trajectory: Trajectory) -> None:
        """Records a command, which replaces earlier ones from its start on."""
        history = self._commanded_shafts
        shafts = history.at(trajectory.times_s[0]) if history else trajectory.postures[0]
        path = []
        for posture in trajectory.postures:
            shafts = self._drag(shafts, posture)
            path.append(shafts)
        self.commanded.extend(trajectory)
        history.extend(Trajectory(trajectory.times_s, np.array(path)))

    def motors(self, times_s: Array) -> Array:
        """Returns the positions (times, joints) on the motors' side of the gears."""
        return self._combined(self.reported, self.commanded, times_s)

    def shafts(self, times_s: Array) -> Array:
        """Returns the positions (times, joints) on the output side of the gears."""
        return self._combined(self._reported_shafts, self._commanded_shafts, times_s)

    def learn_lag(self) -> None:
        """Updates `lag_s`: at a steady speed, the joints trail their set-points by speed * lag."""
        if not (self.commanded and self.reported):
            return
        time_s = self.reported.newest_s - _SPAN_S / 2
        before, position, after = self.reported.at(time_s + _SPAN_S * np.array([-0.5, 0, 0.5]))
        velocity = (after - before) / _SPAN_S
        if _SLOWEST_RAD_S < np.abs(velocity).max() < _FASTEST_RAD_S:
            lag_s = (self.commanded.at(time_s) - position) @ velocity / (velocity @ velocity)
            self.lag_s += _LAG_GAIN * (min(max(lag_s, 0.0), _LONGEST_LAG_S) - self.lag_s)

    def _drag(self, shafts: Array, motors: Array) -> Array:
        """Returns where the shafts are once the motors have dragged them through the backlash."""
        backlash = self.half_backlash
        return np.asarray(np.minimum(np.maximum(shafts, motors - backlash), motors + backlash))

    def _combined(
        self, reported: PostureHistory, commanded: PostureHistory, times_s: Array
    ) -> Array:
        """Returns the reported positions, continued beyond the last report by the commands."""
        if not commanded:
            return reported.at(times_s)
        newest_s = reported.newest_s
        if newest_s < times_s.min() - _STALE_S:
            return commanded.at(times_s - self.lag_s)
        since = commanded.at(np.maximum(np.r_[newest_s, times_s], newest_s) - self.lag_s)
        return np.asarray(reported.at(times_s) + since[1:] - since[0])
