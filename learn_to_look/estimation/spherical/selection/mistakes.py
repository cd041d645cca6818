"""Which readings of the URDF are worth a fit: those whose joints turn as the pictures do."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.description.readings import AS_WRITTEN
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of, link_ends
from learn_to_look.estimation.spherical.selection.fit import Fit, Start
from learn_to_look.estimation.spherical.selection.starts import aligned_to_motors, turns_between
from learn_to_look.geometry.arrays import Array

# Shares of the turns that a reading leaves unexplained:
_FAIR = 0.5  # the best reading counts as leaving at most this
_AS_GOOD = 0.15  # one that is within this of the best is worth a fit
_FOCAL_RATIOS = 0.25, 8.0  # of the true focal length to the stated one: the least and the most


def other_reading(fit: Fit, name: str) -> Start | None:
    """Returns a start under the reading of that name, or None if it is not worth a fit.

    It keeps the fitted lens, and nothing else that the present reading needed to fit the pictures.
    """
    present = fit.head.reading
    if name == present or name not in _fair_readings(fit):
        return None
    prior = fit.explanation.prior.read_as(name)
    lens = fit.head.layout.lens
    assert prior.readings
    head = _stated_head(prior, fit.head, name).with_values(lens, fit.head.mean[lens])
    nats = prior.readings[name].log_odds - prior.readings[present].log_odds
    values = Values(head, fit.keyframes, fit.values.R_world_cameras)
    return Start(aligned_to_motors(values, head), nats, prior)


@lru_cache(maxsize=1)  # every reading asks of the same fit
def _fair_readings(fit: Fit) -> list[str]:
    """Returns the readings that do about as well as any; none if the URDF does as written."""
    prior = fit.explanation.prior
    present = fit.head.reading
    assert prior.readings
    if not fit.landmarks:
        return []
    seen = _seen_turns(fit.values, _stated_head(prior, fit.head, present))

    def unexplained(name: str) -> float:
        return _unexplained(fit.values, _stated_head(prior.read_as(name), fit.head, name), seen)

    if present == AS_WRITTEN and unexplained(present) < _AS_GOOD:
        return []
    shares = {name: unexplained(name) for name in prior.readings}
    limit = min(*shares.values(), _FAIR) + _AS_GOOD
    if present == AS_WRITTEN and shares[present] < limit:
        return []
    return [name for name, share in shares.items() if share < limit]


def _stated_head(prior: Prior, head: SphericalBelief, name: str) -> SphericalBelief:
    """Returns the head as the prior states it under a reading, with nothing learned."""
    assert prior.readings
    return replace(
        prior.readings.applied_to(head, name),
        mean=prior.stated.mean,
        covariance=prior.stated.covariance,
        noise_variances=prior.noise.variances,
        noise_samples=prior.noise.samples,
    )


def _seen_turns(values: Values, head: SphericalBelief) -> Array:
    """Returns each link's rotation vector (links, 3), from its matches alone.

    The fit's own will not do, since a wrong reading bends the fitted lens and poses.
    """
    turns = []
    for holder in values.keyframes:
        for link in holder.links:
            rays_a = link.partner.lens(head).rays(link.matches.pixels_a)
            rays_b = holder.lens(head).rays(link.matches.pixels_b)
            turns.append(Rotation.align_vectors(rays_a, rays_b)[0].as_rotvec())
    return np.array(turns)


def _unexplained(values: Values, head: SphericalBelief, seen: Array) -> float:
    """Returns |seen - expected| / |seen| over the links' turns (links, 3), for a head's motors.

    A longer lens makes a turn across the picture seem larger, and leaves a roll as it is. So the
    x and y of `seen` are first divided by the ratio of focal lengths that fits them best.
    """
    poses = kinematics_of(head, values.keyframes).R_world_camera
    a, b = link_ends(values.keyframes)
    expected = turns_between(poses, a, b)
    across = (seen[:, :2] * expected[:, :2]).sum()
    focal_ratio = np.clip((seen[:, :2] ** 2).sum() / max(across, 1e-12), *_FOCAL_RATIOS)
    turns = seen / (focal_ratio, focal_ratio, 1)
    return float(np.linalg.norm(turns - expected) / (np.linalg.norm(turns) + 1e-12))
