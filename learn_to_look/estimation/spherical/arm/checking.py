"""Checking that a belief predicts an arm's pictures from the joints alone, at any depths."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Check
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.arm.motion import missing_motion
from learn_to_look.estimation.spherical.arm.pairs import Pair, motor_poses
from learn_to_look.estimation.spherical.arm.stay import ArmStay
from learn_to_look.geometry.arrays import Array

_FEATURE_SHARE = 0.0005  # of the width: the usual miss of a feature under the true poses
_TOO_FAR = 1.5  # times the servos' noise; one move's median miss is about half of that noise
_LEAST_PAIRS = 3


def miss_px(pair: Pair, belief: ArmBelief) -> float:
    """Returns the median miss of a pair's witnesses, at the poses that the motors give."""
    poses = motor_poses(belief, [pair.a, pair.b])
    return float(np.median(pair.misses_px(pair.witnesses, belief.lens, poses)))


def allowed_px(belief: ArmBelief, trail: Array) -> float:
    """Returns the largest RMS miss that the noise of the servos and the features explains."""
    noise_rad = np.sqrt(np.trace(belief.noise(belief.motors.after(trail))))
    noise_px = np.hypot(noise_rad * belief.focal_px, _FEATURE_SHARE * max(belief.size))
    return _TOO_FAR * float(noise_px)


def check(name: str, belief: ArmBelief, stay: ArmStay) -> Check:
    """Returns how well a belief predicts the pictures of a stay."""
    pairs = stay.true_pairs
    if len(pairs) < _LEAST_PAIRS:
        return Check(name, np.zeros(0), belief.focal_px, stay.objection)
    move_misses_px = []
    for keyframe in stay.linked:
        pair_misses_px = [miss_px(pair, belief) for pair in pairs if pair.b is keyframe]
        if pair_misses_px:
            move_misses_px.append(np.median(pair_misses_px))
    misses_px = np.array(move_misses_px)
    objection = missing_motion(motor_poses(belief, stay.linked), "camera")
    if np.sqrt(np.mean(misses_px**2)) > allowed_px(belief, pairs[-1].b.trail):
        objection = "the moves land further off than the servos' noise explains"
    return Check(name, misses_px, belief.focal_px, objection)
