"""Rotations as matrices and rotation vectors, for one or a stack of them.

`R_a_b` takes vectors from frame b to frame a. Perturbations act on the right, R Exp(delta), so
that delta and its covariance are in the camera's own frame.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.geometry.arrays import Array

_GENERATORS = np.array([np.cross(axis, np.eye(3)).T for axis in np.eye(3)]).reshape(3, 9)
_NEARLY_HALF_A_TURN = -0.99  # a cosine


def hat(vector: Array) -> Array:
    """The matrix of the cross product: hat(a) b = a x b."""
    matrix: Array = (vector @ _GENERATORS).reshape(*vector.shape[:-1], 3, 3)
    return matrix


def exp(rotation_vector: Array) -> Array:
    """The rotation about a vector by its length (Rodrigues)."""
    cross, angle = _cross_and_angle(rotation_vector)
    half = np.sin(angle / 2) / angle
    rotation: Array = np.eye(3) + np.sin(angle) / angle * cross + 2 * half**2 * cross @ cross
    return rotation


def log(rotation: Array) -> Array:
    """The rotation vector of a rotation, at most pi long."""
    entries = rotation.reshape(*rotation.shape[:-2], 9)
    sine = entries @ _GENERATORS.T / 2
    cosine = (entries[..., ::4].sum(-1, keepdims=True) - 1) / 2
    if (cosine < _NEARLY_HALF_A_TURN).any():  # the sine then no longer shows the axis
        vectors: Array = Rotation.from_matrix(rotation.reshape(-1, 3, 3)).as_rotvec()
        return vectors.reshape(sine.shape)
    length = np.sqrt((sine * sine).sum(-1, keepdims=True) + 1e-30)
    return np.asarray(sine * np.arctan2(length, cosine) / length)


def quaternion(rotation: Array) -> Array:
    """Returns x, y, z and w, without the time that SciPy takes to check the matrix."""
    vector = log(rotation)
    angle = math.sqrt(vector @ vector) + 1e-30
    return np.append(vector * (math.sin(angle / 2) / angle), math.cos(angle / 2))


def right_jacobian(rotation_vector: Array) -> Array:
    """J such that Exp(w + dw) = Exp(w) Exp(J dw), to first order."""
    cross, angle = _cross_and_angle(rotation_vector)
    half = np.sin(angle / 2) / angle
    jacobian: Array = (
        np.eye(3) - 2 * half**2 * cross + (angle - np.sin(angle)) / angle**3 * cross @ cross
    )
    return jacobian


def between(start: Array, end: Array) -> Array:
    """The shortest rotation that takes one unit vector to another."""
    normal = hat(start) @ end
    sine = max(float(np.linalg.norm(normal)), 1e-12)
    return exp(normal * np.arctan2(sine, start @ end) / sine)


def spread_of_turns(rotations: Array) -> tuple[float, float, str]:
    """Returns a frame's RMS turns about its two chief axes, and the axis to turn about next.

    That is whichever of its own x, y and z is least like the first of those.
    """
    variances, axes = np.linalg.eigh(np.cov(log(rotations[0].T @ rotations).T, bias=True))
    _, second_rad, first_rad = np.sqrt(variances.clip(0)).tolist()
    return first_rad, second_rad, "xyz"[int(np.abs(axes[:, -1]).argmin())]


def rigid(rotation: Array, translation: Array) -> Array:
    """The 4x4 transforms T_a_b, from R_a_b and b's origin in a."""
    transform = np.zeros((*rotation.shape[:-2], 4, 4))
    transform[..., :3, :3] = rotation
    transform[..., :3, 3] = translation
    transform[..., 3, 3] = 1
    return transform


def _cross_and_angle(vector: Array) -> tuple[Array, Array]:
    angle = np.sqrt(np.einsum("...i,...i->...", vector, vector) + 1e-24)
    return hat(vector), angle[..., None, None]
