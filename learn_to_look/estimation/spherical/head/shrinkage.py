"""Priors for what may be next to nothing or plenty, as Gaussians that the fit can use.

Such a quantity has one of several sigmas, each as likely as the others. A dozen moves cannot pay
for fitting it freely where it is absent, and a narrow prior would hide it where it is large.
"""

import numpy as np
from scipy.special import softmax

from learn_to_look.geometry.arrays import Array


def prior_variances(estimates: Array, variances: Array, sigmas: Array) -> Array:
    """For the data's own estimates: the Gaussians that shrink them as all sigmas together do."""
    totals = variances[:, None] + sigmas**2
    chances = softmax(-(estimates[:, None] ** 2 / totals + np.log(totals)) / 2, axis=1)
    return np.asarray(np.average(sigmas**2 + 0 * totals, 1, chances / totals))


def pooled_covariance(estimates: Array, variances: Array, sigmas: Array) -> Array:
    """For quantities that tend to be alike: they share the last sigma, and differ by any."""
    count = len(estimates)
    from_mean = np.eye(count) - 1 / count
    own = prior_variances(from_mean @ estimates, from_mean**2 @ variances, sigmas)
    return np.asarray(sigmas[-1] ** 2 + np.diag(own) * count / max(count - 1, 1))
