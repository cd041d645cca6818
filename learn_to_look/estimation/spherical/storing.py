"""A stay and the known points as named arrays, and back. Parameters are matched by their names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from learn_to_look.description.readings import AS_WRITTEN
from learn_to_look.estimation.spherical.graph.factors.known_points import KnownPoint
from learn_to_look.estimation.spherical.graph.factors.motors import Noise
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.known_points import KnownPoints
from learn_to_look.estimation.spherical.stay import Stay


def state_of(stay: Stay, points: KnownPoints) -> dict[str, Any]:
    """Returns all that a calibration file stores of a stay and the known points."""
    belief = stay.belief
    prior = stay.prior
    lens = belief.layout.lens
    state = {
        "parameter_names": belief.names,
        "belief_mean": belief.mean,
        "belief_covariance": belief.covariance,
        "belief_calibrated": belief.calibrated,
        "proposals": np.array(list(stay.adopted), str),
        "frame_sizes": belief.sizes,
        "lens_models": belief.lens_models,
        "readings": np.array([belief.reading, *belief.rival_readings]),
        "told_lens_mean": prior.stated.mean[lens],
        "told_lens_sigmas": np.sqrt(np.diag(prior.stated.covariance))[lens],
        "reference_posture": belief.reference_posture,
        "balance": belief.balance,
        "travelled": belief.travelled,
        "noise_variances": belief.noise_variances,
        "noise_samples": belief.noise_samples,
        "misfit": belief.misfit,
        "depth_uncertainty": np.broadcast_to(belief.depth_uncertainty, belief.mean.shape),
        "metric": (prior.is_metric, belief.metric),
        "tempering": belief.tempering,
        "error_correlations": belief.error_correlations,
        "depths": belief.depths,
        "known_point": [known.point for known in points.all],
        "known_pixel": [known.pixel for known in points.all],
        "known_trail": [known.trail for known in points.all],
        "known_motor_error": [known.motor_error for known in points.all],
        "known_covariance": [known.covariance for known in points.all],
        "known_marker": [known.marker for known in points.all],
        "known_link_turn": [known.R_base_link for known in points.all],
        "known_read_m": [known.read_m for known in points.all],
        "marker_means": [marker.mean for marker in points.markers],
        "marker_covariances": [marker.covariance for marker in points.markers],
        **stay.room.state(),
    }
    if prior.learned:
        state["earlier_mean"] = prior.learned.mean
        state["earlier_covariance"] = prior.learned.covariance
        state["earlier_noise_variances"] = prior.noise.variances
        state["earlier_noise_samples"] = prior.noise.samples
        state["earlier_suspicion"] = prior.suspicion
        state["earlier_points"] = prior.points_before, prior.points_learned
    return state


def restored(state: Mapping[str, Any], blank: Stay) -> tuple[Stay, KnownPoints]:
    """Returns the stay and the known points that `state_of` stored.

    `blank` holds what the user states now, and gives any parameter that the state lacks.
    """
    prior = blank.prior
    head = blank.belief
    if readings := prior.readings:
        reading, *rivals = np.asarray(state.get("readings", [AS_WRITTEN])).tolist()
        prior = prior.read_as(reading)
        head = readings.applied_to(head, reading)
        head = replace(head, rival_readings=tuple(rivals))
    names = head.names
    lens = head.layout.lens
    # This matrix takes a stored vector to the present order.
    reorder = np.eye(len(names))[:, [names.index(name) for name in state["parameter_names"]]]
    lacking = ~reorder.any(1)

    def gaussian(part: str) -> Gaussian:
        mean = reorder @ state[f"{part}_mean"] + np.where(lacking, prior.stated.mean, 0.0)
        covariance = reorder @ state[f"{part}_covariance"] @ reorder.T
        covariance += np.where(np.outer(lacking, lacking), prior.stated.covariance, 0.0)
        return Gaussian(mean, covariance)

    stated = prior.stated.held(lens, state["told_lens_mean"])
    stated = stated.widened(lens, state["told_lens_sigmas"])
    was_metric, is_metric = np.asarray(state.get("metric", (False, False))).tolist()
    prior = replace(prior, stated=stated, is_metric=prior.is_metric or was_metric)
    if "earlier_mean" in state:
        before, learned = state["earlier_points"].tolist()
        noise = Noise(state["earlier_noise_variances"], state["earlier_noise_samples"])
        prior = replace(
            prior,
            learned=gaussian("earlier"),
            noise=noise,
            suspicion=float(state["earlier_suspicion"]),
            points_before=before,
            points_learned=learned,
        )
    stay = blank.with_prior(prior, head)
    posterior = gaussian("belief")
    stay.adopted = state["proposals"].tolist()
    stay.belief = replace(
        stay.belief,
        mean=posterior.mean,
        covariance=posterior.covariance,
        calibrated=bool(state["belief_calibrated"]),
        lens_models=tuple(state["lens_models"].tolist()),
        reference_posture=state["reference_posture"],
        balance=state["balance"],
        travelled=state["travelled"],
        noise_variances=state["noise_variances"],
        noise_samples=state["noise_samples"],
        misfit=float(state["misfit"]),
        depth_uncertainty=reorder @ state.get("depth_uncertainty", np.zeros(reorder.shape[1])),
        metric=prior.is_metric or is_metric,
        tempering=float(state["tempering"]),
        error_correlations=state["error_correlations"],
        depths=state["depths"],
    )
    stay.room.restore(state, stay.belief)
    for keyframe in stay.room.keyframes:
        keyframe.pose_by_parameters = keyframe.pose_by_parameters @ reorder.T
    return stay, _restored_points(state)


def _restored_points(state: Mapping[str, Any]) -> KnownPoints:
    columns = "point", "pixel", "trail", "motor_error", "covariance"
    rows = zip(*(state[f"known_{name}"] for name in columns), strict=True)
    points = [KnownPoint(*row) for row in rows]
    for index, marker in enumerate(state.get("known_marker", ())):
        turn = state["known_link_turn"][index]
        read_m = float(state["known_read_m"][index])
        points[index] = replace(points[index], marker=int(marker), R_base_link=turn, read_m=read_m)
    markers = map(Gaussian, state.get("marker_means", ()), state.get("marker_covariances", ()))
    return KnownPoints(points, list(markers))
