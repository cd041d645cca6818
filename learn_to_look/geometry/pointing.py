"""Aiming something that rides on the head, such as a lamp, and not the camera itself."""

import math

import numpy as np

from learn_to_look.geometry import rotations
from learn_to_look.geometry.arrays import Array, unit

_UP = np.array([0.0, 0.0, 1.0])
_ROUNDS = 50
_EXACT_RAD = 1e-6


def angle_between(first: Array, second: Array) -> float:
    """In radians, for vectors of any length."""
    return math.atan2(float(np.linalg.norm(np.cross(first, second))), float(first @ second))


def pan_and_tilt(start: Array, end: Array) -> Array:
    """The turn to the left, and then upwards, from one direction in the base frame to another."""
    azimuths = [math.atan2(y, x) for x, y, _ in (start, end)]
    pan = math.remainder(azimuths[1] - azimuths[0], math.tau)
    return np.array([pan, angle_between(start, _UP) - angle_between(end, _UP)])


def gaze_for_pointer(R_base_optical: Array, origin: Array, axis: Array, target: Array) -> Array:
    """Where the camera must look for a pointer to point at a target.

    The pointer's origin and axis are in the optical frame's axes, and the target and the result in
    the base frame's. Both points are measured from the pivot. R_base_optical is any pose that the
    head has had; it gives the camera's roll.
    """
    # The head only turns, so the target will be where the pointer's line is as far from the pivot.
    along = float(origin @ unit(axis))
    squared = along**2 + float(target @ target - origin @ origin)
    if target @ target <= origin @ origin:
        raise ValueError("the target is no further from the pivot than the pointing frame is")
    spot = origin + (math.sqrt(squared) - along) * unit(axis)

    right = unit(np.cross(R_base_optical[:, 2], _UP))
    pan = tilt = 0.0
    for _ in range(_ROUNDS):
        turned = rotations.exp(pan * _UP) @ rotations.exp(tilt * right) @ R_base_optical
        if angle_between(turned @ spot, target) < _EXACT_RAD:
            gaze: Array = turned[:, 2]
            return gaze
        more_pan, more_tilt = pan_and_tilt(turned @ spot, target)
        pan = pan + more_pan
        tilt = tilt + more_tilt
    raise ValueError("no pan and tilt bring the pointing axis onto the target")
