"""What a stay leaves to the next one, once its keyframes are dropped."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.motors import Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import ROOM_SIGMA, Prior

_MEMORY = 200  # fixations: what earlier stays taught fades over this many, so wear is followed
_ROOMS_MEMORY = 10  # fixations in one room that count as much for its depth as all earlier rooms
_NOISE_MEMORY = 20  # samples


def marginalise(prior: Prior, posterior: SphericalBelief, linked: int, points: int) -> Prior:
    """The next stay's prior. The posterior rests on `linked` keyframes, and on no point."""
    layout = posterior.layout
    before = prior.gaussian(posterior)
    variances = np.diag(posterior.covariance)
    stated = replace(prior, learned=None).gaussian(posterior)
    widest_variances = np.diag(stated.covariance)

    # Only the lens and the gears wear, and no sigma grows beyond that of ignorance.
    wearing = np.r_[layout.lens, layout.alpha]
    scales = np.ones(len(variances))
    widest = np.maximum(widest_variances / np.maximum(variances, 1e-300), 1)
    scales[wearing] = np.sqrt(np.minimum(np.exp(linked / _MEMORY), widest[wearing]))
    covariance = posterior.covariance * np.outer(scales, scales)

    # The next room is another, though like those so far.
    room = layout.room
    share = linked / (linked + _ROOMS_MEMORY)
    typical = before.mean[room] + share * (posterior.mean - before.mean)[room]
    unlike = np.sqrt((widest_variances - variances)[room].clip(0, ROOM_SIGMA**2))
    learned = Gaussian(posterior.mean, covariance).moved(room, typical).widened(room, unlike)

    # A small turn of the base passes for noise, until a stay is long enough to show otherwise.
    noise = Noise(posterior.noise_variances, np.minimum(posterior.noise_samples, _NOISE_MEMORY))
    if prior.learned and linked < _NOISE_MEMORY * posterior.camera_count:
        noise = prior.noise
    prior = replace(prior, learned=learned, noise=noise, is_metric=posterior.metric)
    return replace(prior, suspicion=0.0, points_before=points)
