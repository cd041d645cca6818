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
_LEAST_SHARE, _LEAST_LEAD = (
    0.7,
    0.15,
)  # of the witnesses: explained, and beyond the stated reading's


def likeliest_misreading(
    stated: Mapping[ArmKeyframe, Array],
    others: Mapping[str, Array],
    pairs: Sequence[Pair],
    lens: Lens,
) -> str:
    """Returns the name of one of the `others`, or nothing. Each has a pose for each keyframe."""
    pairs = [each for each in pairs if each.holds]
    if len(pairs) < _LEAST_PAIRS or not others:
        return ""
    shares = {
        name: find_mounting(pairs, dict(zip(stated, poses, strict=True)), lens).share
        for name, poses in others.items()
    }
    best = max(shares, key=shares.__getitem__)
    needed = max(_LEAST_SHARE, find_mounting(pairs, stated, lens).share + _LEAST_LEAD)
    return best if shares[best] >= needed else ""


def misread_joints(
    drawn: SphericalBelief, keyframes: Sequence[ArmKeyframe], joints: Sequence[str]
) -> dict[str, Array]:
    """Returns the flange's poses under each usual mistake in the joints' readings."""
    postures = np.array([each.trail[-1] for each in keyframes])
    if not np.ptp(postures, axis=0).any():
        return {}
    readings = {
        "the joints' readings are degrees, and were taken for radians": np.radians(postures),
        "the joints' readings are radians, and were taken for degrees": np.degrees(postures),
    }
    for joint, signs in zip(joints, 1 - 2 * np.eye(len(joints)), strict=True):
        readings[f"the joint '{joint}' turns the other way than the URDF has it"] = postures * signs
    poses = {name: drawn.motors.at(each) for name, each in readings.items()}
    return {name: rigid(each.R_world_camera, each.position) for name, each in poses.items()}
