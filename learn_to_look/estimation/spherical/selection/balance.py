"""Where a top-heavy head tips over. It is an interval and no Gaussian, so it is kept apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.geometry.rotations import log


def rebalanced(belief: SphericalBelief, keyframes: Keyframes) -> SphericalBelief:
    """Each keyframe that may lean either way shows which, and so narrows down the balance."""
    if not np.ptp(belief.balance, axis=0).any():
        return belief
    kinematics = kinematics_of(belief, keyframes)
    gears = belief.motors.gears
    balance = belief.balance.copy()
    for row, servo in np.argwhere(kinematics.tipping):
        keyframe = keyframes[row]
        axis = kinematics.by_q[row, :, servo]
        s = gears.mixed(keyframe.trail[-1])
        error = log(kinematics.R_world_camera[row].T @ keyframe.R_world_camera)
        is_telling = keyframe.links and axis.any() and gears.lean[servo]
        if is_telling and balance[0, servo] < s[servo] < balance[1, servo]:
            side = gears.tipped(s)[servo] + error @ axis / (axis @ axis) / gears.lean[servo]
            balance[int(side > 0), servo] = s[servo]
    return replace(belief, balance=balance)
