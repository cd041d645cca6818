"""An arm's calibration as named arrays, and back. Its pictures are not kept: tables get cleared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from learn_to_look.estimation.model import prefixed, section
from learn_to_look.estimation.results import Scene
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.graph.factors.motors import Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import Prior


def state_of(belief: ArmBelief, next_prior: Prior, scene: Scene) -> dict[str, Any]:
    """Returns the arrays to store. `next_prior` is for the stay that follows the loading."""
    earlier = next_prior.learned or next_prior.stated
    return {
        "is_arm": True,
        "parameter_names": belief.names,
        "belief_mean": belief.mean,
        "belief_covariance": belief.covariance,
        "belief_calibrated": belief.calibrated,
        "frame_sizes": belief.sizes,
        "lens_models": belief.lens_models,
        "noise_variances": belief.noise_variances,
        "noise_samples": belief.noise_samples,
        "depths": belief.depths,
        "earlier_mean": earlier.mean,
        "earlier_covariance": earlier.covariance,
        "earlier_noise_variances": next_prior.noise.variances,
        "earlier_noise_samples": next_prior.noise.samples,
        **prefixed("scene", vars(scene)),
    }


def restored(
    state: Mapping[str, Any], blank: ArmBelief, prior: Prior
) -> tuple[ArmBelief, Prior, Scene]:
    """Returns what `state_of` was given. A parameter that the state lacks comes from `prior`."""
    entries = np.array([blank.names.index(name) for name in state["parameter_names"]])

    def gaussian(part: str) -> Gaussian:
        return prior.stated.replaced(entries, state[f"{part}_mean"], state[f"{part}_covariance"])

    posterior = gaussian("belief")
    belief = replace(
        blank,
        mean=posterior.mean,
        covariance=posterior.covariance,
        calibrated=True,
        lens_models=tuple(state["lens_models"].tolist()),
        noise_variances=state["noise_variances"],
        noise_samples=state["noise_samples"],
        depths=state["depths"],
    )
    noise = Noise(state["earlier_noise_variances"], state["earlier_noise_samples"])
    next_prior = replace(prior, learned=gaussian("earlier"), noise=noise)
    return belief, next_prior, Scene(**section("scene", state))
