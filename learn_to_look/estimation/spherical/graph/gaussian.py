"""Gaussians over the head's parameters, and what measurements make of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from learn_to_look.geometry.arrays import Array

_JITTER = 1e-10  # a share of each variance, added so that Cholesky's factorisation succeeds


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A mean (p,) and a covariance (p, p). A parameter with no variance is held at its mean."""

    mean: Array
    covariance: Array

    @cached_property
    def free(self) -> Array:
        """The indices of the parameters that have a variance."""
        return np.flatnonzero(np.diag(self.covariance) > 0)

    @cached_property
    def root(self) -> Array:
        """The lower Cholesky factor of the free parameters' covariance."""
        covariance = self.covariance[np.ix_(self.free, self.free)]
        return np.linalg.cholesky(covariance + _JITTER * np.diag(np.diag(covariance)))

    def cost(self, values: Array) -> float:
        """Returns (x - mean)' C^-1 (x - mean) / 2 over the free parameters, for x (p,)."""
        error = (values - self.mean)[self.free]
        whitened = solve_triangular(self.root, error, lower=True, check_finite=False)
        return float((whitened**2).sum() / 2)

    def widened(self, entries: slice | Array, sigmas: Array | float) -> Gaussian:
        """Returns a copy with sigmas^2 added to some variances, as after an unknown change."""
        variances = np.zeros(len(self.mean))
        variances[entries] = np.square(sigmas)
        return Gaussian(self.mean, self.covariance + np.diag(variances))

    def held(self, entries: slice | Array, means: Array | float) -> Gaussian:
        """Returns a copy with some parameters fixed at `means`, and the others as they were."""
        covariance = self.covariance.copy()
        covariance[entries] = 0
        covariance[:, entries] = 0
        return Gaussian(self.moved(entries, means).mean, covariance)

    def replaced(self, entries: Array, mean: Array, covariance: Array) -> Gaussian:
        """Returns a copy with another belief about some parameters, independent of the rest."""
        replaced = self.held(entries, mean)
        replaced.covariance[np.ix_(entries, entries)] = covariance
        return replaced

    def moved(self, entries: slice | Array, means: Array | float) -> Gaussian:
        """Returns a copy with other means for some parameters."""
        mean = self.mean.copy()
        mean[entries] = means
        return Gaussian(mean, self.covariance)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The measurements' cost around the parameters `at`, with all other variables integrated out.

        cost(x) = cost + g' (x - at) + (x - at)' H (x - at) / 2

    g is the gradient (p,) and H the Hessian (p, p). It covers the parameters that are held too, so
    it can tell what freeing them would bring.
    """

    at: Array
    cost: float
    gradient: Array
    hessian: Array

    def cost_at(self, parameters: Array) -> float:
        step = parameters - self.at
        return float(self.cost + step @ (self.gradient + self.hessian @ step / 2))

    def update(self, prior: Gaussian) -> tuple[Gaussian, float]:
        """Returns the posterior and the log evidence, for a prior N(m, L L').

        Over the free parameters:

            M = I + L' H L,    z = -M^-1 L' (g + H (m - at))
            posterior = N(m + L z, L M^-1 L')
            log evidence = -cost(m + L z) - z' z / 2 - log det(M) / 2

        The last term is the Occam factor: what the prior pays for being wide.
        """
        free = prior.free
        root = prior.root
        block = np.ix_(free, free)
        middle_root = np.linalg.cholesky(np.eye(len(free)) + root.T @ self.hessian[block] @ root)
        gradient = root.T @ (self.gradient + self.hessian @ (prior.mean - self.at))[free]
        whitened = -cho_solve((middle_root, True), gradient, check_finite=False)
        posterior_root = solve_triangular(middle_root, root.T, lower=True, check_finite=False)
        mean = prior.mean.copy()
        mean[free] += root @ whitened
        covariance = np.zeros_like(prior.covariance)
        covariance[block] = posterior_root.T @ posterior_root
        cost = self.cost_at(mean) + whitened @ whitened / 2
        return Gaussian(mean, covariance), float(-cost - np.log(np.diag(middle_root)).sum())
