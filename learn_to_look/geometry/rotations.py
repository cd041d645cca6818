"""Rotations as matrices and rotation vectors, for one or a stack of them.

`R_a_b` takes vectors from frame b to frame a. Perturbations act on the right, R Exp(delta), so
that delta and its covariance are in the camera's own frame.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.geometry.arrays import Array

# Row i is hat(e_i), flattened.
_GENERATORS = np.array([np.cross(axis, np.eye(3)).T for axis in np.eye(3)]).reshape(3, 9)
_NEARLY_HALF_A_TURN = -0.99  # a cosine


def hat(vector: Array) -> Array:
    """Returns the skew-symmetric matrices (..., 3, 3) of vectors (..., 3): hat(a) b = a x b."""
    matrix: Array = (vector @ _GENERATORS).reshape(*vector.shape[:-1], 3, 3)
    return matrix


def exp(rotation_vector: Array) -> Array:
    """Returns the rotations (..., 3, 3) of rotation vectors w (..., 3), by Rodrigues' formula.

        Exp(w) = I + sin(t) / t hat(w) + (1 - cos t) / t^2 hat(w)^2,    t = |w|

    1 - cos t is computed as 2 sin^2(t / 2), which stays accurate at small angles.
    """
    cross, angle = _cross_and_angle(rotation_vector)
    half = np.sin(angle / 2) / angle
    rotation: Array = np.eye(3) + np.sin(angle) / angle * cross + 2 * half**2 * cross @ cross
    return rotation


def log(rotation: Array) -> Array:
    """Returns the rotation vectors (..., 3) of rotations R (..., 3, 3), at most pi long.

    Log(R) = t a,    where sin(t) hat(a) = (R - R') / 2 and cos t = (trace R - 1) / 2
    """
    entries = rotation.reshape(*rotation.shape[:-2], 9)
    sine = entries @ _GENERATORS.T / 2
    trace = entries[..., ::4].sum(-1, keepdims=True)
    cosine = (trace - 1) / 2
    if (cosine < _NEARLY_HALF_A_TURN).any():  # the sine then no longer shows the axis
        vectors: Array = Rotation.from_matrix(rotation.reshape(-1, 3, 3)).as_rotvec()
        return vectors.reshape(sine.shape)
    length = np.sqrt((sine * sine).sum(-1, keepdims=True) + 1e-30)
    return np.asarray(sine * np.arctan2(length, cosine) / length)


def quaternion(rotation: Array) -> Array:
    """Returns the quaternion (x, y, z, w) of one rotation matrix.

    It is (sin(t / 2) a, cos(t / 2)) for the angle t about the axis a. SciPy's conversion is slower,
    since it checks the matrix.
    """
    vector = log(rotation)
    angle = math.sqrt(vector @ vector) + 1e-30
    return np.append(vector * (math.sin(angle / 2) / angle), math.cos(angle / 2))


def right_jacobian(rotation_vector: Array) -> Array:
    """Returns J (..., 3, 3) such that Exp(w + dw) = Exp(w) Exp(J dw) to first order.

    J = I - (1 - cos t) / t^2 hat(w) + (t - sin t) / t^3 hat(w)^2, for w (..., 3) and t = |w|.
    """
    cross, angle = _cross_and_angle(rotation_vector)
    half = np.sin(angle / 2) / angle
    jacobian: Array = (
        np.eye(3) - 2 * half**2 * cross + (angle - np.sin(angle)) / angle**3 * cross @ cross
    )
    return jacobian


def between(start: Array, end: Array) -> Array:
    """Returns the shortest rotation (3, 3) that takes one unit vector (3,) to another."""
    normal = hat(start) @ end
    sine = max(float(np.linalg.norm(normal)), 1e-12)
    return exp(normal * np.arctan2(sine, start @ end) / sine)


def spread_of_turns(rotations: Array) -> tuple[float, float, str]:
    """Returns a frame's RMS turns about its two principal axes, and the axis to turn about next.

    The principal axes are the eigenvectors of the covariance of Log(R_0' R_i), for `rotations`
    (n, 3, 3). The next axis is whichever of the frame's x, y and z is least like the first of them.
    """
    turns = log(rotations[0].T @ rotations)
    variances, axes = np.linalg.eigh(np.cov(turns.T, bias=True))
    _, second_rad, first_rad = np.sqrt(variances.clip(0)).tolist()
    return first_rad, second_rad, "xyz"[int(np.abs(axes[:, -1]).argmin())]


def rigid(rotation: Array, translation: Array) -> Array:
    """Returns T_a_b (..., 4, 4), from R_a_b (..., 3, 3) and b's origin in a (..., 3)."""
    transform = np.zeros((*rotation.shape[:-2], 4, 4))
    transform[..., :3, :3] = rotation
    transform[..., :3, 3] = translation
    transform[..., 3, 3] = 1
    return transform


def _cross_and_angle(vector: Array) -> tuple[Array, Array]:
    """Returns hat(w) (..., 3, 3) and |w| (..., 1, 1), which is kept above zero as a divisor."""
    angle = np.sqrt(np.einsum("...i,...i->...", vector, vector) + 1e-24)
    return hat(vector), angle[..., None, None]
