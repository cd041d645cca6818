"""Aiming something that rides on the head, such as a lamp, and not the camera itself."""

import math

import numpy as np

from learn_to_look.geometry import rotations
from learn_to_look.geometry.arrays import Array, unit

_UP = np.array([0.0, 0.0, 1.0])
_MOST_ITERATIONS = 50
_TOLERANCE_RAD = 1e-6


def angle_between(first: Array, second: Array) -> float:
    """Returns atan2(|a x b|, a . b): the angle in radians between vectors (3,) of any length."""
    return math.atan2(float(np.linalg.norm(np.cross(first, second))), float(first @ second))


def pan_and_tilt(start: Array, end: Array) -> Array:
    """Returns the radians to the left, then upwards, between two directions in the base frame."""
    start_azimuth = math.atan2(start[1], start[0])
    end_azimuth = math.atan2(end[1], end[0])
    pan = math.remainder(end_azimuth - start_azimuth, math.tau)
    return np.array([pan, angle_between(start, _UP) - angle_between(end, _UP)])


def gaze_for_pointer(R_base_optical: Array, origin: Array, axis: Array, target: Array) -> Array:
    """Returns the direction (3,) in which the camera must look for a pointer to hit a target.

    The pointer's origin and axis are in the optical frame's axes, and the target and the result in
    the base frame's. Both points are measured from the pivot. R_base_optical is any pose that the
    head has had; it gives the camera's roll.
    """
    if target @ target <= origin @ origin:
        raise ValueError("the target is no further from the pivot than the pointing frame is")
    # The head only turns, so the target will be at the spot of the pointer's line that is as far
    # from the pivot: |origin + s axis| = |target|, which is a quadratic in s.
    along = float(origin @ unit(axis))
    discriminant = along**2 + float(target @ target - origin @ origin)
    spot = origin + (math.sqrt(discriminant) - along) * unit(axis)

    right = unit(np.cross(R_base_optical[:, 2], _UP))
    pan = 0.0
    tilt = 0.0
    for _ in range(_MOST_ITERATIONS):
        turned = rotations.exp(pan * _UP) @ rotations.exp(tilt * right) @ R_base_optical
        if angle_between(turned @ spot, target) < _TOLERANCE_RAD:
            gaze: Array = turned[:, 2]
            return gaze
        more_pan, more_tilt = pan_and_tilt(turned @ spot, target)
        pan += more_pan
        tilt += more_tilt
    raise ValueError("no pan and tilt bring the pointing axis onto the target")
