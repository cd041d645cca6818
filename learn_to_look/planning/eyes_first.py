"""How eyes and a neck share a move: the eyes go first, and the neck follows under a steady gaze.

A head whose joints are all needed to aim it has only eyes, and goes straight to its posture.
"""

from __future__ import annotations

import math

import numpy as np

from learn_to_look.estimation.model import Belief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning import planner_for
from learn_to_look.planning.limits import finite_limits
from learn_to_look.planning.planner import Planner
from learn_to_look.planning.targets import Target

_NECK_STEP_RAD = 0.1  # between waypoints: on the line between two, the gaze strays by under a tick
_MIN_NECK_RAD = 0.02  # a shorter move is over within a frame, so the eyes cannot lead
_COMFORT = 0.15  # of an eye's range, each way from its middle: enough to verge on a hand
_EASING_S = 0.25  # the time constant with which eyes are drawn back into that range


def route(planner: Planner[Belief], target: Target, start: Array, posture: Array) -> Array:
    """Returns the set-points (n, servos) by which to reach a posture aimed from `start`.

    An eye that goes out and comes back ends on the other side of its backlash. The last waypoint
    allows for that.
    """
    neck_rad = np.abs(posture - start)[~planner.eyes].max(initial=0.0)
    if neck_rad < _MIN_NECK_RAD:
        return posture[None]
    waypoints = []
    for share in np.linspace(0, 1, math.ceil(neck_rad / _NECK_STEP_RAD), endpoint=False):
        near = np.where(planner.eyes, posture, start + share * (posture - start))
        pinned = np.where(planner.eyes[:, None], planner.limits, near[:, None])
        waypoints.append(planner_for(planner.belief, pinned).centring(target, near))
    shafts = posture - np.sign(posture - start) * planner.half_backlash
    last = shafts + np.sign(shafts - waypoints[-1]) * planner.half_backlash
    waypoints.append(np.where(planner.eyes, last, posture))
    return np.asarray(np.clip(waypoints, *planner.limits.T))


def eased(planner: Planner[Belief], target: Target, shafts: Array, elapsed_s: float) -> Array:
    """Returns the shafts that centre a pursued target, `elapsed_s` after `shafts` did.

    The eyes take most of its motion at once, and the neck relieves them gradually.
    """
    if not planner.eyes.all():
        limits = finite_limits(planner.limits, shafts)
        middle = limits.mean(1)
        reach = _COMFORT * np.ptp(limits, axis=1)
        comfort = np.column_stack([middle - reach, middle + reach])
        relaxed = planner_for(planner.belief, np.where(planner.eyes[:, None], comfort, limits))
        share = -math.expm1(-max(elapsed_s, 0.0) / _EASING_S)
        shafts = shafts + share * (relaxed.centring(target, shafts) - shafts)
    return planner.centring(target, shafts)
