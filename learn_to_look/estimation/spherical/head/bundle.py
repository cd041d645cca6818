"""The posterior: lens, alpha and the keyframes' poses, fitted together by Gauss-Newton.

Links align poses to each other through the lens, in pixels. Each pose is tied to the motor model by
a Student-t noise whose variances are fitted too. The covariance is the Laplace approximation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from learn_to_look.estimation.spherical.belief import (
    BACKLASH,
    MOTORS,
    NAMES,
    OFFSET,
    SphericalBelief,
)
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.room.links import Keyframe, Link, Quadratic, robust_weights
from learn_to_look.estimation.spherical.room.parallax import strays_px
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import exp, log

_COUNT = len(NAMES)
_MOST_STEPS = 20
_STUDENT_DEGREES = 8
_LONGEST_STEP = np.array([0.25, np.inf, np.inf, 0.15, 0.15, 0.03, 0.03, 0.03])  # of the lens
_VIEW_RANGE_RAD = np.radians([140, 4])
_MOST_HALF_BACKLASH = 0.05  # of a servo's range


@dataclass(frozen=True, eq=False)
class _MotorErrors:
    """Each pose's difference from the motor model's, as a term of the fit."""

    residuals: Array  # (keyframes, 3)
    design: Array  # (keyframes, 3, unknowns)
    precision: Array  # (keyframes, 3, 3), before the robust weight
    weights: Array
    shapes: Array  # as `SphericalBelief.noise_shapes`


def refine(
    belief: SphericalBelief, prior: Prior, keyframes: Sequence[Keyframe]
) -> tuple[SphericalBelief, Array]:
    """Moves the keyframes to the best fit. Returns the belief, and their motor errors as chi^2."""
    trails = np.array([each.trail for each in keyframes])
    poses = np.array([each.R_world_camera for each in keyframes])
    number = {keyframe: index for index, keyframe in enumerate(keyframes)}
    links = [link for each in keyframes for link in each.links]
    ends = [(number[link.partner], number[each]) for each in keyframes for link in each.links]
    for _ in range(_MOST_STEPS):
        errors = _motor_errors(belief, trails, poses)
        hessian, gradient = _link_equations(belief.lens, links, np.array(ends, int), poses)
        weighted = (errors.precision * errors.weights[:, None, None]) @ errors.design
        weighted = weighted.reshape(3 * len(poses), -1)
        hessian += errors.design.reshape(weighted.shape).T @ weighted
        gradient += errors.residuals.ravel() @ weighted
        prior_hessian, prior_gradient = prior.normal_equations(belief.mean)
        hessian[:_COUNT, :_COUNT] += prior_hessian
        gradient[:_COUNT] += prior_gradient
        factor = cho_factor(hessian, check_finite=False)
        step = -cho_solve(factor, gradient, check_finite=False)
        gain = -step @ gradient
        step /= max(1.0, (np.abs(step[:8]) / _LONGEST_STEP).max())
        belief = replace(belief, mean=_bounded(belief.mean + step[:_COUNT], belief, prior))
        poses = poses @ exp(step[_COUNT:].reshape(-1, 3))
        if gain < 1:
            break
    covariance = cho_solve(factor, np.eye(len(hessian)), check_finite=False)
    errors = replace(errors, residuals=errors.residuals + errors.design @ step)
    error_covariances = _place(keyframes, poses, covariance, errors)
    belief = replace(
        _with_noise(belief, prior, errors, error_covariances),
        covariance=(covariance[:_COUNT, :_COUNT] + covariance[:_COUNT, :_COUNT].T) / 2,
    )
    return belief, np.einsum("ki,kij,kj->k", errors.residuals, errors.precision, errors.residuals)


def _motor_errors(belief: SphericalBelief, trails: Array, poses: Array) -> _MotorErrors:
    kinematics, count = belief.motors.after(trails), len(poses)
    residuals = log(transposed(kinematics.R_world_camera) @ poses)
    design = np.zeros((count, 3, _COUNT + 3 * count))
    design[..., MOTORS] = -kinematics.by_parameters
    design[..., _COUNT:] = np.eye(3 * count).reshape(count, 3, -1)
    precision = np.linalg.inv(belief.noise(kinematics, cautious=False))
    chi2 = np.einsum("ki,kij,kj->k", residuals, precision, residuals)
    weights = (_STUDENT_DEGREES + 3) / (_STUDENT_DEGREES + chi2)
    return _MotorErrors(
        residuals, design, precision, np.minimum(weights, 1), belief.noise_shapes(kinematics)
    )


def _link_equations(
    lens: Lens, links: Sequence[Link], ends: Array, poses: Array
) -> tuple[Array, Array]:
    """The links' Hessian and gradient. A link is linearised anew only when it has moved."""
    size = _COUNT + 3 * len(poses)
    if not links:
        return np.zeros((size, size)), np.zeros(size)
    R_b_a = transposed(poses[ends[:, 1]]) @ poses[ends[:, 0]]
    quadratics = [
        link.quadratic or _linearise(link, lens, R) for link, R in zip(links, R_b_a, strict=True)
    ]
    moved = np.c_[
        lens.parameters - [each.lens_parameters for each in quadratics],
        log(R_b_a @ transposed(np.array([each.R_b_a for each in quadratics]))),
    ]
    hessians = np.array([each.hessian for each in quadratics])
    gradients = np.array([each.gradient for each in quadratics])
    strain = np.einsum("li,lij,lj->l", moved, hessians, moved)
    for index in np.flatnonzero((strain > 4) | (np.abs(moved[:, 0]) > 0.01)):
        fresh = _linearise(links[index], lens, R_b_a[index])
        hessians[index], gradients[index], moved[index] = fresh.hessian, fresh.gradient, 0
    gradients += np.einsum("lij,lj->li", hessians, moved)
    # The link turns by w = R_b_a delta_a - delta_b.
    chain = np.zeros((len(links), 11, 14))
    chain[:, :8, :8], chain[:, 8:, 8:11], chain[:, 8:, 11:] = np.eye(8), R_b_a, -np.eye(3)
    pose_rows = (_COUNT + 3 * ends[..., None] + np.arange(3)).reshape(-1, 6)
    rows = np.c_[np.tile(np.arange(8), (len(links), 1)), pose_rows]
    cells = rows[:, :, None] * size + rows[:, None, :]
    hessian = np.bincount(cells.ravel(), (transposed(chain) @ hessians @ chain).ravel(), size**2)
    gradient = np.bincount(rows.ravel(), (gradients[:, None] @ chain).ravel(), size)
    return hessian.reshape(size, size), gradient


def _linearise(link: Link, lens: Lens, R_b_a: Array) -> Quadratic:
    matches = link.matches
    residuals, jacobian = matches.linearise(lens, R_b_a)
    weights = robust_weights(residuals, matches.variances, link.partner.view.scale)
    jacobian = jacobian.reshape(-1, 11)
    weighted = jacobian.T * weights.ravel()
    link.quadratic = Quadratic(
        lens.parameters,
        R_b_a,
        weighted @ jacobian,
        weighted @ residuals.ravel(),
        lens.directions(matches.pixels_b),
        strays_px(residuals[:, 0], jacobian[::2, OFFSET]),
    )
    return link.quadratic


def _bounded(mean: Array, belief: SphericalBelief, prior: Prior) -> Array:
    mean[0] = mean[0].clip(*np.log(max(belief.size) / 2 / np.tan(_VIEW_RANGE_RAD / 2)))
    mean[OFFSET] = mean[OFFSET].clip(-0.3, 0.3)
    mean[BACKLASH] = np.minimum(mean[BACKLASH], _MOST_HALF_BACKLASH * prior.span)
    return mean


def _place(
    keyframes: Sequence[Keyframe], poses: Array, covariance: Array, errors: _MotorErrors
) -> Array:
    """Gives each keyframe its share of the posterior. Returns the covariances of the errors."""
    count = len(keyframes)
    shared = covariance[_COUNT:, :_COUNT].reshape(count, 3, _COUNT)
    own = np.einsum("kikj->kij", covariance[_COUNT:, _COUNT:].reshape(count, 3, count, 3))
    slopes = shared @ np.linalg.inv(covariance[:_COUNT, :_COUNT])
    given = own - slopes @ transposed(shared)
    design = slopes + errors.design[..., :_COUNT]
    error_covariances: Array = given + design @ covariance[:_COUNT, :_COUNT] @ transposed(design)
    for index, keyframe in enumerate(keyframes):
        keyframe.R_world_camera, keyframe.pose_by_parameters = poses[index], slopes[index]
        keyframe.pose_covariance, keyframe.motor_error_covariance = (
            given[index],
            error_covariances[index],
        )
    return error_covariances


def _with_noise(
    belief: SphericalBelief, prior: Prior, errors: _MotorErrors, error_covariances: Array
) -> SphericalBelief:
    """Each variance is its share of the squared errors over its share of their freedom.

    This is the update of Fellner and Schall, with the prior as that many more samples.
    """
    precision = errors.precision
    pull = np.einsum("kij,kj->ki", precision, errors.residuals)
    free = precision - precision @ (errors.weights[:, None, None] * error_covariances) @ precision
    variances = belief.noise_variances
    squares = variances**2 * np.einsum("k,ki,kcij,kj->c", errors.weights, pull, errors.shapes, pull)
    samples = (variances * np.einsum("kij,kcij->c", free, errors.shapes)).clip(0)
    squares += prior.noise_samples * prior.noise_variances
    samples += prior.noise_samples
    return replace(belief, noise_variances=squares / samples, noise_samples=samples)
