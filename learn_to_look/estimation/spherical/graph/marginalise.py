"""What a stay leaves to the next one, once its keyframes are dropped."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.motors import Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import ROOM_SIGMA, Prior
from learn_to_look.geometry.arrays import Array

_MEMORY = 200  # fixations: what earlier stays taught fades over this many, so wear is followed
_ROOMS_MEMORY = 10  # fixations in one room that count as much for its depth as all earlier rooms
_NOISE_MEMORY = 20  # samples


def marginalise(prior: Prior, posterior: SphericalBelief, linked: int, points: int) -> Prior:
    """Returns the next stay's prior.

    The posterior rests on `linked` keyframes, and on none of the `points` known points so far.
    """
    layout = posterior.layout
    uninformed = replace(prior, learned=None).gaussian(posterior)
    widest_variances = np.diag(uninformed.covariance)
    covariance = _faded_covariance(posterior, widest_variances, linked)

    # The next room is another, though like those so far.
    room = layout.room
    before = prior.gaussian(posterior)
    share = linked / (linked + _ROOMS_MEMORY)
    typical = before.mean[room] + share * (posterior.mean - before.mean)[room]
    lost_variances = widest_variances - np.diag(posterior.covariance)
    room_sigmas = np.sqrt(lost_variances[room].clip(0, ROOM_SIGMA**2))
    learned = Gaussian(posterior.mean, covariance).moved(room, typical).widened(room, room_sigmas)

    # A small turn of the base passes for noise, until a stay is long enough to show otherwise.
    if prior.learned and linked < _NOISE_MEMORY * posterior.camera_count:
        noise = prior.noise
    else:
        noise = Noise(posterior.noise_variances, np.minimum(posterior.noise_samples, _NOISE_MEMORY))
    return replace(
        prior,
        learned=learned,
        noise=noise,
        is_metric=posterior.metric,
        suspicion=0.0,
        points_before=points,
    )


def _faded_covariance(posterior: SphericalBelief, widest_variances: Array, linked: int) -> Array:
    """Returns the covariance (p, p) with the variances of what wears times exp(linked / memory).

    Only the lens and the motors wear, and no variance grows beyond the uninformed prior's.
    """
    wearing = np.r_[posterior.layout.lens, posterior.layout.alpha]
    variances = np.diag(posterior.covariance)
    most_growth = np.maximum(widest_variances / np.maximum(variances, 1e-300), 1)
    scales = np.ones(len(variances))
    scales[wearing] = np.sqrt(np.minimum(np.exp(linked / _MEMORY), most_growth[wearing]))
    return np.asarray(posterior.covariance * np.outer(scales, scales))
