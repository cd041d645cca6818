"""The Kalman filters of both models, and the free energy of their updates."""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array, mahalanobis2


def update_pixels(
    mean: Array, variance: Array, seen: Array, sensor_variance: Array | float
) -> tuple[Array, Array]:
    """Returns the mean and the variance of each world pixel lambda, given the sensor's psi.

    K = sigma^2 / (sigma^2 + q^2),    mu' = mu + K (psi - mu),    sigma'^2 = (1 - K) sigma^2
    """
    gain = variance / (variance + sensor_variance)
    return mean + gain * (seen - mean), (1 - gain) * variance


def update_vector(
    mean: Array, covariance: Array, design: Array, seen: Array, noise: Array
) -> tuple[Array, Array]:
    """Returns the mean and the covariance of alpha, given tau = C alpha + noise of covariance Q.

    K = Sigma C' (C Sigma C' + Q)^-1. The Joseph form keeps the covariance positive.
    """
    gain = np.linalg.solve(design @ covariance @ design.T + noise, design @ covariance).T
    kept = np.eye(len(mean)) - gain @ design
    return mean + gain @ (seen - design @ mean), kept @ covariance @ kept.T + gain @ noise @ gain.T


def pixel_free_energy(
    mean: Array, variance: Array, seen: Array, sensor_variance: float, weight: Array
) -> tuple[float, float]:
    """Returns the two terms of F = E_q[-log p(psi | lambda)] + KL(q || previous q), for the pixels.

    This is equation 44 of the viewpoint paper. The update is exact, so the terms add up to
    -log p(psi), which is its equation 45.
    """
    new_mean, new_variance = update_pixels(mean, variance, seen, sensor_variance)
    misfit = ((seen - new_mean) ** 2 + new_variance) / sensor_variance
    reconstruction = misfit + float(np.log(2 * np.pi * sensor_variance))
    shrinkage = new_variance / variance
    divergence = shrinkage + (new_mean - mean) ** 2 / variance - 1 - np.log(shrinkage)
    return float((weight * reconstruction).sum() / 2), float((weight * divergence).sum() / 2)


def gaussian_divergence(shift: Array, covariance: Array, prior_covariance: Array) -> float:
    """Returns KL(N(m + shift, covariance) || N(m, prior_covariance)), in nats."""
    ratio = np.linalg.solve(prior_covariance, covariance)
    spread = np.trace(ratio) - len(shift) - np.linalg.slogdet(ratio)[1]
    return float(spread + mahalanobis2(shift, prior_covariance)) / 2
