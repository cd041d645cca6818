"""Naming the mistake in an arm's poses: the other reading of them that explains the pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from learn_to_look.estimation.spherical.arm.mounting import find_mounting
from learn_to_look.estimation.spherical.arm.pairs import ArmKeyframe, Pair
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import rigid

_LEAST_PAIRS = 6
_LEAST_SHARE = 0.7  # of the witnesses, which another reading must explain
_LEAST_LEAD = 0.15  # by which that share must exceed the stated reading's


def likeliest_misreading(
    stated: Mapping[ArmKeyframe, Array],
    others: Mapping[str, Array],
    pairs: Sequence[Pair],
    lens: Lens,
) -> str:
    """Returns the name of the reading that clearly explains the pairs best, or "" if none does.

    `stated` has the flange's pose for each keyframe. Each of the `others` has such poses too, in
    the same order.
    """
    pairs = [pair for pair in pairs if pair.holds]
    if len(pairs) < _LEAST_PAIRS or not others:
        return ""
    shares = {}
    for name, poses in others.items():
        flanges = dict(zip(stated, poses, strict=True))
        shares[name] = find_mounting(pairs, flanges, lens).share
    best = max(shares, key=lambda name: shares[name])
    needed = max(_LEAST_SHARE, find_mounting(pairs, stated, lens).share + _LEAST_LEAD)
    return best if shares[best] >= needed else ""


def misread_joints(
    drawn: SphericalBelief, keyframes: Sequence[ArmKeyframe], joints: Sequence[str]
) -> dict[str, Array]:
    """Returns the flange's poses under each usual mistake in the joints' readings."""
    postures = np.array([keyframe.trail[-1] for keyframe in keyframes])
    if not np.ptp(postures, axis=0).any():
        return {}
    readings = {
        "the joints' readings are degrees, and were taken for radians": np.radians(postures),
        "the joints' readings are radians, and were taken for degrees": np.degrees(postures),
    }
    for index, joint in enumerate(joints):
        negated = postures.copy()
        negated[:, index] *= -1
        readings[f"the joint '{joint}' turns the other way than the URDF has it"] = negated
    poses = {}
    for sentence, reading in readings.items():
        kinematics = drawn.motors.at(reading)
        poses[sentence] = rigid(kinematics.R_world_camera, kinematics.position)
    return poses
