"""Set-points that speed up and slow down within a head's caps.

The ramp is in the points themselves, which are one step apart, so it reaches the joints also
through a controller that does not interpolate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.trajectory import PostureHistory, Trajectory

STEP_S = 0.04  # between set-points: a few cycles of a controller or of a servo bus
ACCELERATION_RAD_S2 = 15.0  # a head of 0.02 kg m^2 needs 0.3 N m, a fifth of a small servo's torque

_MIN_RAMP_STEPS = 3  # so that a slow move, too, begins at a third of its speed
_MAX_POINTS = 250  # between the ramps; only a move of over ten seconds has them further apart
_SLOWEST_RAD_S = 1e-3  # so that every move ends
_ROUNDING_RAD = 1e-6  # times are seconds since 1970, and good to a fraction of a microsecond


@dataclass(frozen=True, eq=False)
class Caps:
    """How fast each joint may turn, and how fast any may change its speed."""

    speeds_rad_s: Array
    acceleration_rad_s2: float = ACCELERATION_RAD_S2

    def lowered_to(self, speeds_rad_s: ArrayLike) -> Caps:
        """Returns caps no higher than one speed, or one for each joint. Zero lowers nothing."""
        asked = np.where(np.equal(speeds_rad_s, 0), math.inf, speeds_rad_s)
        lowered = np.maximum(np.minimum(self.speeds_rad_s, asked), _SLOWEST_RAD_S)
        return replace(self, speeds_rad_s=lowered)

    def travel_s(self, change: Array) -> float:
        """Returns the time for a straight move at full speed, without its ramps."""
        return float((np.abs(change) / self.speeds_rad_s).max())


@dataclass(frozen=True, eq=False)
class Takeover:
    """The time, posture and velocity at which new set-points take over from the old."""

    time_s: float
    posture: Array
    velocity: Array  # the mean over the step before

    @classmethod
    def of(cls, set_points: Trajectory | PostureHistory, time_s: float) -> Takeover:
        """Returns the state of the old set-points at a time."""
        before, posture = set_points.at([time_s - STEP_S, time_s])
        change = np.where(np.abs(posture - before) < _ROUNDING_RAD, 0, posture - before)
        return cls(time_s, posture, change / STEP_S)


def braking(start: Takeover, caps: Caps, limits: Array) -> Trajectory:
    """Returns a trajectory that brings each joint to rest in the direction that it is going."""
    speeds = np.abs(start.velocity)
    steps_to_rest = np.maximum(speeds / (caps.acceleration_rad_s2 * STEP_S), _MIN_RAMP_STEPS)
    last_step = math.ceil(steps_to_rest.max()) - 1 if speeds.any() else 1
    steps = np.arange(1, last_step + 1)
    velocities = start.velocity * np.maximum(1 - steps[:, None] / steps_to_rest, 0)
    postures = start.posture + STEP_S * velocities.cumsum(axis=0)
    lowest = np.minimum(limits[:, 0], start.posture)
    highest = np.maximum(limits[:, 1], start.posture)
    return stepwise(start.time_s, np.vstack([start.posture, postures.clip(lowest, highest)]))


def ramped(start: Takeover, waypoints: Array, caps: Caps, limits: Array) -> Trajectory:
    """Returns a trajectory along straight lines between waypoints (n, joints), ending at rest.

    It is the moving average of a path at constant speed, over the shortest window that keeps the
    acceleration cap. An average is never faster than that path, and never leaves its bounds.
    A head that is going the wrong way brakes first.
    """
    for window in count(1):
        # If the path has come here at the present velocity, its average is now at the start.
        ahead = start.posture + start.velocity * STEP_S * (window - 1) / 2
        is_inside = (limits[:, 0] <= ahead) & (ahead <= limits[:, 1])
        is_blocked = (start.velocity != 0) & ~is_inside
        if is_blocked.any() or start.velocity @ (waypoints[0] - ahead) < 0:
            stop = braking(start, caps, limits)
            rest = Takeover(stop.times_s[-1] + STEP_S, stop.postures[-1], np.zeros(len(limits)))
            return stop.then(ramped(rest, waypoints, caps, limits))
        path = _at_constant_speed(np.vstack([ahead, waypoints]), caps, window)
        if window < min(_MIN_RAMP_STEPS, len(path) - 1):
            continue
        velocities = _averaged(np.diff(path, axis=0) / STEP_S, start.velocity, window)
        changes = np.diff(velocities, axis=0, prepend=start.velocity[None], append=0)
        if np.abs(changes).max() <= caps.acceleration_rad_s2 * STEP_S:
            break
    postures = np.vstack([start.posture, start.posture + STEP_S * velocities.cumsum(axis=0)])
    postures[-1] = waypoints[-1]  # but for rounding, it is there already
    bounds = np.vstack([start.posture, ahead, waypoints])
    postures = postures.clip(bounds.min(axis=0), bounds.max(axis=0))
    return _thinned(stepwise(start.time_s, postures), window)


def stepwise(start_s: float, postures: Array) -> Trajectory:
    """Returns a trajectory through the postures, one step apart."""
    return Trajectory(start_s + STEP_S * np.arange(len(postures)), postures)


def _at_constant_speed(corners: Array, caps: Caps, least_steps: int) -> Array:
    """Returns postures one step apart, from the first corner to the last."""
    times_s = np.cumsum([0.0, *map(caps.travel_s, np.diff(corners, axis=0))])
    steps = max(math.ceil(times_s[-1] / STEP_S), least_steps)
    return Trajectory(times_s, corners).at(np.linspace(0, times_s[-1], steps + 1))


def _averaged(velocities: Array, before: Array, window: int) -> Array:
    """Returns the moving average of velocities (steps, joints), until it has come to rest."""
    padded = np.vstack([np.tile(before, (window - 1, 1)), velocities])
    kernel = np.full(window, 1 / window)
    return np.column_stack([np.convolve(joint, kernel)[window - 1 :] for joint in padded.T])


def _thinned(trajectory: Trajectory, ramp_steps: int) -> Trajectory:
    """Returns a long trajectory with fewer points between its ramps."""
    steps = np.arange(len(trajectory.times_s))
    stride = math.ceil(len(steps) / _MAX_POINTS)
    is_kept = (np.minimum(steps, steps[::-1]) <= ramp_steps) | (steps % stride == 0)
    return Trajectory(trajectory.times_s[is_kept], trajectory.postures[is_kept])
