"""Which motion an arm has yet to make, before its pictures can show the camera's mount."""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import spread_of_turns

_LEAST_TURN_RAD = np.radians(1.5)  # RMS. With less, a millimetre of error becomes four centimetres
_LEAST_SHIFT_M = 0.005  # RMS, of the point on the flange that has moved least


def missing_motion(poses: Array, frame: str) -> str:
    """Returns a sentence that asks for the motion that the 4x4 poses lack, or "" if none.

    `frame` is the sentence's name for the frame whose poses they are.
    """
    rotations = poses[:, :3, :3]
    first_rad, second_rad, axis = spread_of_turns(rotations)
    cannot = "which cannot show where the camera is mounted"
    if first_rad < _LEAST_TURN_RAD:
        return f"the arm has made no turns, {cannot}: turn about the {frame}'s x and y axes"
    if second_rad < _LEAST_TURN_RAD:
        return f"all turns were about one axis, {cannot}: turn about the {frame}'s {axis} axis"
    # Turns about one point move the frame by (R - mean R) @ offset, for some fixed offset.
    by_offset = (rotations - rotations.mean(0)).reshape(-1, 3)
    shifts = (poses[:, :3, 3] - poses[:, :3, 3].mean(0)).ravel()
    residuals = shifts - by_offset @ np.linalg.lstsq(by_offset, shifts, rcond=None)[0]
    if np.linalg.norm(residuals) / np.sqrt(len(poses)) < _LEAST_SHIFT_M:
        return f"all turns were about one point, {cannot}: move the camera sideways too"
    return ""
