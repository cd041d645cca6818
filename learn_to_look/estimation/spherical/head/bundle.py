"""The posterior: lens, alpha, lever and the keyframes' poses, fitted together by Gauss-Newton.

Links tie poses to each other through the lens, in pixels. Each pose is tied to the motor model by
a Student-t noise whose variances are fitted too. The covariance is the Laplace approximation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.head.factors import Factors
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, kinematics_of
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import ASPECT, FOCAL, RADIAL
from learn_to_look.geometry.motors import Kinematics
from learn_to_look.geometry.rotations import exp, log

_MOST_STEPS = 20
_CONVERGED_CHI2 = 16.0  # a step of under four sigmas is as good as linear, so it is the last
_OVERSHOOT = 0.5  # of the last step: one that must go back so far makes the next ones shorter
_STUDENT_DEGREES = 8  # tails heavy enough that one bad move does not bend the fit
# The longest steps over which the linearisation holds: in a logarithm, a distortion term, metres.
_LONGEST_LOG, _LONGEST_RADIAL, _LONGEST_M = 0.25, 0.15, 0.06
_VIEW_RANGE_RAD = np.radians([140, 4])  # of a pinhole with that focal length
_KEYFRAMES_TO_CORRELATE, _CHANCE_SIGMAS, _MOST_CORRELATION = 12, 3.0, 0.95
_NOTABLE_ERROR_RAD = np.radians(0.15)  # the links' own errors, which are correlated, are far less
_MOST_NOISE_GROWTH = 1.3  # of its sigma, in each room after the first
_MOST_HALF_BACKLASH = 0.05  # of a servo's range


@dataclass(frozen=True, eq=False)
class _MotorErrors:
    """Each pose's difference from the motor model's, as a term of the fit."""

    residuals: Array  # (keyframes, 3)
    by_parameters: Array  # (keyframes, 3, parameters)
    precision: Array  # (keyframes, 3, 3), before the robust weight
    shapes: Array  # as `SphericalBelief.noise_shapes`

    @classmethod
    def of(cls, belief: SphericalBelief, kinematics: Kinematics, poses: Array) -> _MotorErrors:
        by_parameters = np.zeros((len(poses), 3, len(belief.mean)))
        by_parameters[..., belief.layout.alpha] = -kinematics.by_alpha
        precision = np.linalg.inv(belief.noise(kinematics, cautious=False))
        residuals = log(transposed(kinematics.R_world_camera) @ poses)
        return cls(residuals, by_parameters, precision, belief.noise_shapes(kinematics))

    @property
    def chi2(self) -> Array:
        return np.asarray(np.einsum("ki,kij,kj->k", self.residuals, self.precision, self.residuals))

    def add_to(self, hessian: Array, gradient: Array) -> Array:
        """Adds its normal equations. Returns the robust weights."""
        weights = np.minimum((_STUDENT_DEGREES + 3) / (_STUDENT_DEGREES + self.chi2), 1)
        precision, count = self.precision * weights[:, None, None], self.by_parameters.shape[-1]
        crossed = (precision @ self.by_parameters).reshape(-1, count)
        hessian[:count, :count] += self.by_parameters.reshape(-1, count).T @ crossed
        hessian[count:, :count] += crossed
        hessian[:count, count:] += crossed.T
        hessian[_pose_blocks(count, len(weights))] += precision
        gradient[:count] += self.residuals.ravel() @ crossed
        gradient[count:] += (precision @ self.residuals[..., None]).ravel()
        return np.asarray(weights)


def refine(
    belief: SphericalBelief, prior: Prior, keyframes: Sequence[Keyframe]
) -> tuple[SphericalBelief, Array]:
    """Moves the keyframes to the best fit. Returns the belief, and their motor errors as chi^2."""
    poses, count = np.array([each.R_world_camera for each in keyframes]), len(belief.mean)
    kinematics, longest = kinematics_of(belief, keyframes), _longest_step(belief)
    step, damping = np.zeros(count + 3 * len(poses)), 1.0
    for _ in range(_MOST_STEPS):
        hessian, gradient = Factors(belief, keyframes, poses, kinematics).normal_equations()
        errors = _MotorErrors.of(belief, kinematics, poses)
        weights = errors.add_to(hessian, gradient)
        prior_hessian, prior_gradient = prior.normal_equations(belief)
        hessian[:count, :count] += prior_hessian
        gradient[:count] += prior_gradient
        factor = cho_factor(hessian, check_finite=False)
        if step @ gradient > _OVERSHOOT * (step @ hessian @ step):  # else it may swing for ever
            damping /= 2
        step = -damping * cho_solve(factor, gradient, check_finite=False)
        gain = -damping * step @ gradient
        step /= max(1.0, (np.abs(step[:count]) / longest).max())
        belief = replace(belief, mean=_bounded(belief.mean + step[:count], belief, prior))
        turns, kinematics = step[count:].reshape(-1, 3), kinematics_of(belief, keyframes)
        poses = poses @ exp(turns)
        if gain < _CONVERGED_CHI2:
            break
    covariance = cho_solve(factor, np.eye(len(hessian)), check_finite=False)
    errors = replace(
        errors, residuals=errors.residuals + turns + errors.by_parameters @ step[:count]
    )
    error_covariances = _place(keyframes, poses, kinematics, covariance, errors)
    factors, shared = Factors(belief, keyframes, poses, kinematics), covariance[:count, :count]
    belief = replace(
        _with_noise(belief, prior, errors, weights, error_covariances, _shares(keyframes)),
        covariance=(shared + shared.T) / 2,
        depths=factors.depths(),
        misfit=factors.misfit(),
        error_correlations=_correlations(errors.residuals * weights[:, None] ** 0.5, poses),
    )
    return belief, errors.chi2


def _correlations(errors: Array, poses: Array) -> Array:
    """Noise has none, neither with those of keyframes nearby nor with the one before."""
    count, squares = len(errors), (errors**2).sum()
    if count < _KEYFRAMES_TO_CORRELATE or squares < count * _NOTABLE_ERROR_RAD**2:
        return np.zeros(2)
    apart2 = 2 - 2 * poses[..., 2] @ poses[..., 2].T + np.diag(np.full(count, np.inf))
    products, spread = errors @ errors.T, errors.T @ errors / count

    def correlation(pairs: Array) -> float:
        pairs = pairs + pairs.T
        total, chance = (pairs * products).sum(), np.sqrt(2 * (pairs**2).sum() * (spread**2).sum())
        share = total / pairs.sum() / np.trace(spread) * (total > _CHANCE_SIGMAS * chance)
        return min(float(share), _MOST_CORRELATION)

    nearest = np.eye(count)[apart2.argmin(1)]
    around = np.exp(-apart2 / (2 * np.median(apart2.min(1)) + 1e-9))
    return np.array([max(map(correlation, (nearest, around))), correlation(np.eye(count, k=1))])


def _pose_blocks(parameters: int, keyframes: int) -> tuple[Array, Array]:
    """The index of each pose's own 3x3 block."""
    rows = parameters + np.arange(3 * keyframes).reshape(-1, 3)
    return rows[:, :, None], rows[:, None, :]


def _longest_step(belief: SphericalBelief) -> Array:
    layout, longest = belief.layout, np.full(len(belief.mean), np.inf)
    longest[layout.lenses[:, [FOCAL, ASPECT]]] = longest[layout.inverse_depth] = _LONGEST_LOG
    longest[layout.lenses[:, RADIAL]], longest[layout.lever] = _LONGEST_RADIAL, _LONGEST_M
    return longest


def _bounded(mean: Array, belief: SphericalBelief, prior: Prior) -> Array:
    play, focal = belief.layout.half_backlash, belief.layout.lenses[:, FOCAL]
    bounds = belief.sizes.max(1) / 2 / np.tan(_VIEW_RANGE_RAD[:, None] / 2)
    mean[focal] = mean[focal].clip(*np.log(bounds))
    mean[play] = np.minimum(mean[play], _MOST_HALF_BACKLASH * prior.span)
    return mean


def _place(
    keyframes: Sequence[Keyframe],
    poses: Array,
    kinematics: Kinematics,
    covariance: Array,
    errors: _MotorErrors,
) -> Array:
    """Gives each keyframe its share of the posterior. Returns its motor error's covariance."""
    count = errors.by_parameters.shape[-1]
    parameters, shared = (
        covariance[:count, :count],
        covariance[count:, :count].reshape(-1, 3, count),
    )
    slopes = shared @ np.linalg.inv(parameters)
    given = covariance[_pose_blocks(count, len(poses))] - slopes @ transposed(shared)
    design = slopes + errors.by_parameters
    error_covariances: Array = given + design @ parameters @ transposed(design)
    for index, each in enumerate(keyframes):
        each.R_world_camera, each.position = poses[index], kinematics.position[index]
        each.pose_by_parameters, each.pose_covariance = slopes[index], given[index]
        each.motor_error_covariance = error_covariances[index]
    return error_covariances


def _shares(keyframes: Sequence[Keyframe]) -> Array:
    """Pictures at one set-point, as along a row of a scan, are one sample of that servo's noise."""
    postures = np.array([each.trail[-1] for each in keyframes])
    return np.column_stack([1 / (postures[:, None] == postures).sum(1), np.ones(len(postures))])


def _with_noise(
    belief: SphericalBelief,
    prior: Prior,
    errors: _MotorErrors,
    weights: Array,
    covariances: Array,
    shares: Array,
) -> SphericalBelief:
    """Each variance is its share of the squared errors over its share of their freedom.

    This is the update of Fellner and Schall, with the prior as that many more samples.
    """
    precision = errors.precision
    pull = np.einsum("kij,kj->ki", precision, errors.residuals)
    free = precision - precision @ (weights[:, None, None] * covariances) @ precision
    variances = belief.noise_variances
    squares = variances**2 * np.einsum(
        "kc,ki,kcij,kj->c", weights[:, None] * shares, pull, errors.shapes, pull
    )
    samples = (variances * np.einsum("kc,kij,kcij->c", shares, free, errors.shapes)).clip(0)
    squares += prior.noise_samples * prior.noise_variances
    samples += prior.noise_samples
    # Turns of the base pass for noise, and the more noise there is, the larger turns would pass.
    most = np.inf if prior.is_fresh else _MOST_NOISE_GROWTH**2 * prior.noise_variances
    return replace(
        belief, noise_variances=np.minimum(squares / samples, most), noise_samples=samples
    )
