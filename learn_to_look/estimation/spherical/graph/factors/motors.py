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
        """Returns the negative log density of other variances, with this as their prior.

        It is sum(n (t - 1 - log t)) / 2, for n samples and t = own variance / other variance.
        """
        ratios = self.variances / variances
        return float(self.samples @ (ratios - 1 - np.log(ratios)) / 2)


class MotorFactor:
    """The cost of the k keyframes' motor errors e (k, size), with nu degrees of freedom.

        cost = sum((nu + size) / 2 log(1 + e' Q^-1 e / nu) + log det(Q) / 2) + the variances' prior

    Q (k, size, size) stays that of the values which it is made from. `expected` is the prior of its
    variances.
    """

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
        """Returns e' Q^-1 e (k,) for each keyframe."""
        whitened = np.einsum("kij,kj->ki", self._whiteners, values.motor_errors)
        return np.asarray((whitened**2).sum(1))

    def weights(self, values: Values) -> Array:
        """Returns each keyframe's weight (k,) under Student's tails: (nu + size) / (nu + chi2)."""
        size = self._whiteners.shape[-1]
        return np.asarray((_STUDENT_DEGREES + size) / (_STUDENT_DEGREES + self.chi2(values)))

    def fitted_noise(self, values: Values, error_covariances: Array) -> Noise:
        """Returns the noise that the errors show, given their posterior C (k, size, size).

        Each variance v is its share of the squared errors over its share of their degrees of
        freedom. With P = Q^-1, the variance's shape S and the weight w, summed over the keyframes:

            v <- v^2 sum(w e' P S P e) / (v sum(trace((P - w P C P) S)))

        This is the update of Fellner and Schall, with the prior as that many more samples.
        """
        weights = self.weights(values)
        variances = self._variances
        precision = transposed(self._whiteners) @ self._whiteners
        scores = np.einsum("kij,kj->ki", precision, values.motor_errors)
        free = precision - precision @ (weights[:, None, None] * error_covariances) @ precision
        # Pictures at one set-point, as along a row of a scan, are one sample of that servo's noise.
        postures = np.array([keyframe.trail[-1] for keyframe in values.keyframes])
        repeats = (postures[:, None] == postures).sum(1)
        shares = np.c_[1 / repeats, np.ones(len(postures))]
        squared_scores = np.einsum("ki,kcij,kj->kc", scores, self._shapes, scores)
        squares = variances**2 * (weights @ (shares * squared_scores))
        samples = (variances * np.einsum("kc,kij,kcij->c", shares, free, self._shapes)).clip(0)
        squares += self._expected.samples * self._expected.variances
        samples += self._expected.samples
        return Noise(squares / samples, samples)
