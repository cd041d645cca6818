"""The paper's motion match: a keyframe's turn is the motors', give or take their noise.

    e = Log(R_motors' R_keyframe),    e ~ Student(0, Q)

Q has a variance about each servo's axis, and a wobble about all. Those are fitted too. For an arm,
e goes on with the keyframe's shift.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.spherical.graph.variables import Terms, Values
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import right_jacobian

_STUDENT_DEGREES = 8  # tails heavy enough that one bad move does not bend the fit
_BASE_TURN_RAD = np.radians(1)  # one sigma, of a base that has not yet come to rest


@dataclass(frozen=True, eq=False)
class Noise:
    """Variances as in `SphericalBelief.noise_variances`, and the samples that each rests on."""

    variances: Array
    samples: Array

    def cost(self, variances: Array) -> float:
        """Of other variances, with this as their prior."""
        ratios = self.variances / variances
        return float(self.samples @ (ratios - 1 - np.log(ratios)) / 2)


class MotorFactor:
    """Q is that of the values which it is made from. `expected` is the prior of its variances."""

    def __init__(self, values: Values, expected: Noise) -> None:
        head = values.head
        self._expected = expected
        self._variances = head.noise_variances
        self._shapes = values.noise_shapes
        scales = head.noise_scales(values.kinematics, cautious=False)
        covariances = np.einsum("kc,kcij->kij", scales, self._shapes)
        if values.unsettled:
            up = head.R_base_world[2] @ values.kinematics.R_world_camera[: values.unsettled]
            covariances[: values.unsettled] += _BASE_TURN_RAD**2 * up[:, :, None] * up[:, None]
        roots = np.linalg.cholesky(covariances)
        self._whiteners = np.linalg.inv(roots)
        self._normaliser = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum()
        self._normaliser += expected.cost(self._variances)

    def linearise(self, values: Values) -> Terms:
        errors = values.motor_errors
        chi2 = self.chi2(values)
        by_turn = np.linalg.inv(right_jacobian(values.turn_errors))
        count, size = errors.shape
        by_alpha = values.kinematics.by_alpha
        jacobians = np.zeros((count, size, by_alpha.shape[-1] + size))
        jacobians[..., -size:] = np.eye(size)
        jacobians[:, :3, : by_alpha.shape[-1] + 3] = np.dstack(
            [-transposed(by_turn) @ by_alpha, by_turn]
        )
        whiteners = self._whiteners * np.sqrt(self.weights(values))[:, None, None]
        cost = (_STUDENT_DEGREES + size) / 2 * np.log1p(chi2 / _STUDENT_DEGREES).sum()
        return Terms.of(
            self._normaliser + cost,
            np.r_[values.head.layout.alpha],
            values.error_entries,
            np.einsum("kij,kj->ki", whiteners, errors),
            whiteners @ jacobians,
        )

    def chi2(self, values: Values) -> Array:
        return np.asarray(
            (np.einsum("kij,kj->ki", self._whiteners, values.motor_errors) ** 2).sum(1)
        )

    def weights(self, values: Values) -> Array:
        size = self._whiteners.shape[-1]
        return np.asarray((_STUDENT_DEGREES + size) / (_STUDENT_DEGREES + self.chi2(values)))

    def fitted_noise(self, values: Values, error_covariances: Array) -> Noise:
        """Each variance is its share of the squared errors over its share of their freedom.

        This is the update of Fellner and Schall, with the prior as that many more samples.
        """
        weights = self.weights(values)
        variances = self._variances
        precision = transposed(self._whiteners) @ self._whiteners
        pull = np.einsum("kij,kj->ki", precision, values.motor_errors)
        free = precision - precision @ (weights[:, None, None] * error_covariances) @ precision
        # Pictures at one set-point, as along a row of a scan, are one sample of that servo's noise.
        postures = np.array([each.trail[-1] for each in values.keyframes])
        shares = np.c_[1 / (postures[:, None] == postures).sum(1), np.ones(len(postures))]
        pulls = np.einsum("ki,kcij,kj->kc", pull, self._shapes, pull)
        squares = variances**2 * (weights @ (shares * pulls))
        samples = (variances * np.einsum("kc,kij,kcij->c", shares, free, self._shapes)).clip(0)
        squares += self._expected.samples * self._expected.variances
        samples += self._expected.samples
        return Noise(squares / samples, samples)
