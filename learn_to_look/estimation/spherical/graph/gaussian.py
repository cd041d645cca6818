"""Gaussians over the head's parameters, and what measurements make of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from learn_to_look.geometry.arrays import Array

_OWN_SHARE = 1e-10  # of each variance, which no other parameter explains; it keeps Cholesky sound


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A parameter with no variance is held at its mean."""

    mean: Array
    covariance: Array

    @cached_property
    def free(self) -> Array:
        return np.flatnonzero(np.diag(self.covariance) > 0)

    @cached_property
    def root(self) -> Array:
        """The lower Cholesky factor of the free parameters' covariance."""
        covariance = self.covariance[np.ix_(self.free, self.free)]
        return np.linalg.cholesky(covariance + _OWN_SHARE * np.diag(np.diag(covariance)))

    def cost(self, values: Array) -> float:
        """Half the squared Mahalanobis distance of the free parameters."""
        gap = (values - self.mean)[self.free]
        return float(
            (solve_triangular(self.root, gap, lower=True, check_finite=False) ** 2).sum() / 2
        )

    def widened(self, entries: slice | Array, sigmas: Array | float) -> Gaussian:
        """After some parameters have each changed by an unknown amount."""
        variances = np.zeros(len(self.mean))
        variances[entries] = np.square(sigmas)
        return Gaussian(self.mean, self.covariance + np.diag(variances))

    def held(self, entries: slice | Array, means: Array | float) -> Gaussian:
        covariance = self.covariance.copy()
        covariance[entries] = 0
        covariance[:, entries] = 0
        return Gaussian(self.moved(entries, means).mean, covariance)

    def replaced(self, entries: Array, mean: Array, covariance: Array) -> Gaussian:
        """With another belief about some parameters, which is independent of the rest."""
        replaced = self.held(entries, mean)
        replaced.covariance[np.ix_(entries, entries)] = covariance
        return replaced

    def moved(self, entries: slice | Array, means: Array | float) -> Gaussian:
        mean = self.mean.copy()
        mean[entries] = means
        return Gaussian(mean, self.covariance)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The measurements' cost around some parameters, with all other variables integrated out.

    It covers the parameters that are held too, so it can tell what freeing them would bring.
    """

    at: Array
    cost: float
    gradient: Array
    hessian: Array

    def cost_at(self, parameters: Array) -> float:
        step = parameters - self.at
        return float(self.cost + step @ (self.gradient + self.hessian @ step / 2))

    def update(self, prior: Gaussian) -> tuple[Gaussian, float]:
        """The posterior, and the log evidence.

        With the prior's covariance L L', the posterior's is L (I + L' H L)^-1 L'. The determinant
        of that middle matrix is the Occam factor: what the prior pays for being wide.
        """
        free = prior.free
        root = prior.root
        block = np.ix_(free, free)
        middle = np.linalg.cholesky(np.eye(len(free)) + root.T @ self.hessian[block] @ root)
        pull = root.T @ (self.gradient + self.hessian @ (prior.mean - self.at))[free]
        whitened = -cho_solve((middle, True), pull, check_finite=False)
        spread = solve_triangular(middle, root.T, lower=True, check_finite=False)
        mean = prior.mean.copy()
        covariance = np.zeros_like(prior.covariance)
        mean[free] += root @ whitened
        covariance[block] = spread.T @ spread
        cost = self.cost_at(mean) + whitened @ whitened / 2
        return Gaussian(mean, covariance), float(-cost - np.log(np.diag(middle)).sum())
