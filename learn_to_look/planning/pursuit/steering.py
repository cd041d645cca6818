"""The set-points that bring the head onto a target's path, and to rest at its end."""

from __future__ import annotations

import math

import numpy as np

from learn_to_look.estimation.model import Belief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.planner import Planner

STEP_S = 0.04  # between set-points: a few cycles of a controller or of a servo bus

_CATCHING_UP_S = 0.06  # the time constant of closing in: shorter passes on the detector's noise
_BRAKING = np.array([[2 / 3], [1 / 3]])  # of the last step, in the two that follow it
_CROSSING_RAD_S = 0.03  # from this speed on, a motor keeps to one side of its gear's play
_CROSSING_PER_S = 1.5  # and a shaft that is off the path counts as this fast, for each radian
_ARRIVED_RAD = 1e-3  # under a fine servo's tick


def steer(
    start: Array,
    standing: Array,
    path: Array,
    planner: Planner[Belief],
    max_speed_rad_s: float,
    at_rest: bool,
) -> tuple[Array, Array]:
    """Seconds from now and set-points, from `start`, at which the shafts are `standing`.

    `path` has the shafts' places one step apart. Far from it, the speed cap makes this a saccade,
    which is carried to its end if the target is `at_rest`.
    """
    play, (low, high) = planner.half_backlash, planner.limits.T
    steps = np.diff(path, axis=0)
    speeds = steps[0] / STEP_S + _CROSSING_PER_S * (path[0] - standing)
    pushing = np.clip(speeds / _CROSSING_RAD_S, -1, 1)
    if at_rest:
        pushing = np.sign(path[0] - standing) * (np.abs(path[0] - standing) > _ARRIVED_RAD)
    goal = path[0] + pushing * play + (1 - np.abs(pushing)) * np.clip(start - standing, -play, play)
    share, longest = -math.expm1(-STEP_S / _CATCHING_UP_S), max_speed_rad_s * STEP_S
    postures = [start]
    for step in np.vstack([steps, _BRAKING * steps[-1]]):
        wanted = postures[-1] + step + share * (goal - postures[-1])
        move = np.minimum(np.maximum(wanted, low), high) - postures[-1]
        postures.append(postures[-1] + move * longest / max(np.abs(move).max(), longest))
        goal = goal + step
    elapsed_s, goal = STEP_S * np.arange(len(postures)), goal.clip(low, high)
    if at_rest and (left := np.abs(goal - postures[-1]).max()) > _ARRIVED_RAD:
        last_s = elapsed_s[-1] + max(left / max_speed_rad_s, STEP_S)
        return np.r_[elapsed_s, last_s], np.array([*postures, goal])
    return elapsed_s, np.array(postures)
