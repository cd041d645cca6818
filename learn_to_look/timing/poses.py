"""The poses of one frame in another over the last seconds, as TF gives them."""

from __future__ import annotations

from bisect import bisect_left

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp, log, rigid
from learn_to_look.timing.trajectory import KEPT_S

_STALE_S = 1.2  # TF is as old as its slowest link, and some are published once a second
_EXTRAPOLATION_S = 0.5  # a base keeps its velocity for about this long
_VELOCITY_SPAN_S = 0.1  # averages out the jitter of odometry's stamps


class PoseHistory:
    """A buffer of 4x4 transforms that can be looked up by time."""

    def __init__(self) -> None:
        self._times_s: list[float] = []
        self._poses: list[Array] = []

    @property
    def newest_s(self) -> float:
        return self._times_s[-1] if self._times_s else -float("inf")

    def add(self, time_s: float, pose: Array) -> None:
        """Appends a pose, and drops any that it held for that time or later."""
        start = bisect_left(self._times_s, time_s - KEPT_S)
        end = bisect_left(self._times_s, time_s)
        self._times_s = [*self._times_s[start:end], time_s]
        self._poses = [*self._poses[start:end], pose]

    def at(self, time_s: float) -> Array | None:
        """Returns the pose, interpolated or extrapolated, or None if none is near that time."""
        times_s = self._times_s
        if not times_s or not times_s[0] - _STALE_S <= time_s <= times_s[-1] + _STALE_S:
            return None
        later = bisect_left(times_s, time_s)
        earlier = max(later - 1, 0)
        if later == len(times_s):
            later -= 1
            time_s = min(time_s, times_s[-1] + _EXTRAPOLATION_S)
            earlier = max(bisect_left(times_s, times_s[-1] - _VELOCITY_SPAN_S) - 1, 0)
        first = self._poses[earlier]
        second = self._poses[later]
        if (first == second).all():
            return second
        share = (time_s - times_s[earlier]) / (times_s[later] - times_s[earlier])
        turn = exp(share * log(first[:3, :3].T @ second[:3, :3]))
        return rigid(first[:3, :3] @ turn, first[:3, 3] + share * (second - first)[:3, 3])
