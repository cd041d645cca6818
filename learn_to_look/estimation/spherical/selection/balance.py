"""Where a top-heavy head tips over. It is an interval and no Gaussian, so it is kept apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.geometry.rotations import log


def rebalanced(belief: SphericalBelief, keyframes: Keyframes) -> SphericalBelief:
    """Returns the belief with its balance (2, servos) narrowed by the keyframes that lie within.

    Such a keyframe's motor error e (3,) shows to which side it leans, about the joint's axis a:

        side = tipped(s) + e . a / (|a|^2 lean)
    """
    if not np.ptp(belief.balance, axis=0).any():
        return belief
    kinematics = kinematics_of(belief, keyframes)
    gears = belief.motors.gears
    balance = belief.balance.copy()
    low, high = balance  # views
    for row, servo in np.argwhere(kinematics.tipping):
        keyframe = keyframes[row]
        axis = kinematics.by_q[row, :, servo]
        s = gears.mixed(keyframe.trail[-1])
        shows_side = keyframe.links and axis.any() and gears.lean[servo]
        if shows_side and low[servo] < s[servo] < high[servo]:
            error = log(kinematics.R_world_camera[row].T @ keyframe.R_world_camera)
            side = gears.tipped(s)[servo] + error @ axis / (axis @ axis) / gears.lean[servo]
            if side > 0:
                high[servo] = s[servo]
            else:
                low[servo] = s[servo]
    return replace(belief, balance=balance)
