"""The set-points that bring the head onto a target's path, and to rest at its end."""

from __future__ import annotations

import math

import numpy as np

from learn_to_look.estimation.model import Belief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.planner import Planner
from learn_to_look.timing.ramps import STEP_S, Caps, Takeover, braking, ramped, stepwise
from learn_to_look.timing.trajectory import Trajectory

_CATCHING_UP_S = 0.06  # the time constant of closing in: shorter passes on the detector's noise
_BRAKING_SHARE = 0.7  # of the acceleration cap that it counts on, so that it never overshoots
_CROSSING_RAD_S = 0.03  # from this speed on, a motor keeps to one side of its gear's backlash
_CROSSING_PER_S = 1.5  # and a shaft that is off the path counts as this fast, for each radian
_ARRIVED_RAD = 1e-3  # under a fine servo's tick


def steer(
    start: Takeover,
    standing: Array,
    path: Array,
    planner: Planner[Belief],
    caps: Caps,
    at_rest: bool,
) -> Trajectory:
    """Returns the set-points from `start`, at which the shafts are `standing`.

    `path` has the shafts' places one step apart. Far from it, the caps make this a saccade, which
    is carried to its end if the target is `at_rest`.
    """
    low, high = planner.limits.T
    steps = np.diff(path, axis=0)
    goal = _motor_goal(start.posture, standing, path, planner.half_backlash, at_rest)

    share = -math.expm1(-STEP_S / _CATCHING_UP_S)
    max_change = caps.acceleration_rad_s2 * STEP_S**2  # from one step's move to the next
    postures = [start.posture]
    last_move = start.velocity * STEP_S
    lowest = np.minimum(low, start.posture)
    highest = np.maximum(high, start.posture)
    for step in steps:
        here = postures[-1]
        gap = goal - here
        to_goal, to_low, to_high = _longest_move(
            np.array([np.abs(gap), here - low, high - here]), _BRAKING_SHARE * max_change
        )
        move = _clip(step + _clip(share * gap, -to_goal, to_goal), -to_low, to_high)
        move = move / max(caps.travel_s(move) / STEP_S, 1)
        last_move = _clip(move, last_move - max_change, last_move + max_change)
        postures.append(_clip(here + last_move, lowest, highest))
        goal = goal + step

    tracking = stepwise(start.time_s, np.array(postures))
    end = Takeover(tracking.times_s[-1], postures[-1], (postures[-1] - postures[-2]) / STEP_S)
    stop = braking(end, caps, planner.limits)
    goal = goal.clip(low, high)
    if at_rest and np.abs(goal - stop.postures[-1]).max() > _ARRIVED_RAD:
        return tracking.then(ramped(end, goal[None], caps, planner.limits))
    return tracking.then(stop)


def _motor_goal(
    motors: Array, standing: Array, path: Array, half_backlash: Array, at_rest: bool
) -> Array:
    """Returns the set-points that hold the shafts at the start of the path, despite backlash.

    A motor that has to push its shaft leads it by half the backlash. One that need not keeps the
    slack that it has.
    """
    gap = path[0] - standing
    if at_rest:
        pushing = np.where(np.abs(gap) > _ARRIVED_RAD, np.sign(gap), 0.0)
    else:
        speeds = (path[1] - path[0]) / STEP_S + _CROSSING_PER_S * gap
        pushing = np.clip(speeds / _CROSSING_RAD_S, -1, 1)
    slack = np.clip(motors - standing, -half_backlash, half_backlash)
    return np.asarray(path[0] + pushing * half_backlash + (1 - np.abs(pushing)) * slack)


def _longest_move(room: Array, max_change: float) -> Array:
    """Returns the longest step after which a joint can still stop within that room."""
    stoppable = np.sqrt(max_change**2 / 4 + 2 * max_change * np.maximum(room, 0))
    return np.asarray(np.minimum(room, stoppable - max_change / 2))


def _clip(values: Array, low: Array, high: Array) -> Array:
    """Clips like `np.clip`, which takes several times as long on so few values."""
    return np.asarray(np.minimum(np.maximum(values, low), high))
