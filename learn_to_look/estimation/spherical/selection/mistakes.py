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
from learn_to_look.estimation.spherical.selection.starts import seated
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import log

# Shares of the turns that a reading leaves unexplained:
_FAIR, _AS_GOOD = 0.5, 0.15
_LENGTHENINGS = 0.25, 8.0  # of the focal length that was told: the least and the most


def other_reading(fit: Fit, name: str) -> Start | None:
    """With nothing of what the present reading needed to explain the pictures."""
    present = fit.head.reading
    if name == present or name not in _fair_readings(fit):
        return None
    prior = fit.explanation.prior.read_as(name)
    lens = fit.head.layout.lens
    assert prior.readings
    head = _stated_head(prior, fit.head, name).with_values(lens, fit.head.mean[lens])
    nats = prior.readings[name].log_odds - prior.readings[present].log_odds
    return Start(seated(Values(head, fit.keyframes, fit.values.R_world_cameras), head), nats, prior)


@lru_cache(maxsize=1)  # every reading asks of the same fit
def _fair_readings(fit: Fit) -> list[str]:
    """Those that do about as well as any. None if the URDF does, as it is written."""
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
    bar = min(*shares.values(), _FAIR) + _AS_GOOD
    if present == AS_WRITTEN and shares[present] < bar:
        return []
    return [name for name, share in shares.items() if share < bar]


def _stated_head(prior: Prior, head: SphericalBelief, name: str) -> SphericalBelief:
    assert prior.readings
    return replace(
        prior.readings.applied_to(head, name),
        mean=prior.stated.mean,
        covariance=prior.stated.covariance,
        noise_variances=prior.noise.variances,
        noise_samples=prior.noise.samples,
    )


def _seen_turns(values: Values, head: SphericalBelief) -> Array:
    """Of each link, by its matches alone: a wrong reading bends the fitted lens and poses."""
    turns = []
    for holder in values.keyframes:
        for link in holder.links:
            rays_a = link.partner.lens(head).rays(link.matches.pixels_a)
            rays_b = holder.lens(head).rays(link.matches.pixels_b)
            turns.append(Rotation.align_vectors(rays_a, rays_b)[0].as_rotvec())
    return np.array(turns)


def _unexplained(values: Values, head: SphericalBelief, seen: Array) -> float:
    """A longer lens makes a turn across the picture seem larger, and leaves a roll as it is."""
    poses = kinematics_of(head, values.keyframes).R_world_camera
    a, b = link_ends(values.keyframes)
    expected = log(transposed(poses[a]) @ poses[b])
    across = (seen[:, :2] * expected[:, :2]).sum()
    lengthened = np.clip((seen[:, :2] ** 2).sum() / max(across, 1e-12), *_LENGTHENINGS)
    turns = seen / (lengthened, lengthened, 1)
    return float(np.linalg.norm(turns - expected) / (np.linalg.norm(turns) + 1e-12))
