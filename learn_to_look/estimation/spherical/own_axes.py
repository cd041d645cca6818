"""Writing a URDF from the learned axes of a head that has none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from learn_to_look.description.own_urdf import Axis, own_urdf
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp, rigid

_SAME_GAIN = 0.002  # as a share: a tenth of a degree, one radian from the middle


def urdf_of(belief: SphericalBelief, base_link: str, joints: Sequence[str], limits: Array) -> str:
    """Returns a URDF that is exact at the forward posture, but for the gears' backlash."""
    if not belief.metric:
        raise ValueError("a URDF needs metres: give the head a depth camera, or lens_offset_m")
    if belief.mean[belief.layout.couplings].any():
        raise ValueError("each servo turns both joints, which a URDF cannot express")
    if belief.orientation_problem:
        raise ValueError(belief.orientation_problem)
    forward = belief.motors.at(belief.forward_posture)
    pose = belief.T_base_world @ rigid(forward.R_world_camera, forward.position)
    axes = []
    T_zero_forward = np.eye(4)
    for servo in belief.motors.carrier, 1 - belief.motors.carrier:
        turn = pose[:3, :3] @ forward.by_shafts[:, servo]
        shift = pose[:3, :3] @ forward.shift_by_shafts[:, servo]
        gain = float(np.linalg.norm(turn))
        point = pose[:3, 3] + np.cross(turn, shift) / gain**2
        low, high = limits[servo].tolist()
        rounded_gain = 1.0 if abs(gain - 1) < _SAME_GAIN else gain
        axis = Axis(joints[servo], turn / gain, point, rounded_gain, (low, high))
        R = T_zero_forward[:3, :3]
        t = T_zero_forward[:3, 3]
        axes.append(replace(axis, direction=R @ axis.direction, point=R @ point + t))
        back = exp(-axis.gain * belief.forward_posture[servo] * axis.direction)
        T_zero_forward = T_zero_forward @ rigid(back, point - back @ point)
    return own_urdf(base_link, axes, T_zero_forward @ pose)
