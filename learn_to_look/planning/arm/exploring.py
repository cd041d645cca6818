"""Where an arm looks from next: the posture within its clearance that shows most of the mount."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.geometry.arrays import Array, transposed, unit
from learn_to_look.geometry.rotations import hat, log
from learn_to_look.planning.clearance import Clearance, straight_way

_CANDIDATES, _SHARES = 200, np.linspace(0, 1, 13)[1:]  # ways from the start, and postures on each
_WIDEST_RAD = 0.6  # of any joint from the start, for the sake of cables, and of the camera's roll
_BLIND_TURN_RAD = 0.2  # of the camera, while nobody knows which way it looks
_KNOWN_MOUNT_RAD = 0.1
_OFF_THE_SCENE = 0.4  # of the view: how far the first picture's middle may stray from another's
_RETREAT = 0.7  # of those, for each picture in a row that matched nothing
_TURN_SIGMA_RAD, _SHIFT_SIGMA_M = 0.001, 0.0005  # of a pose; only their ratio matters much
_PRIOR_SIGMA = 0.05  # radians and metres


def next_posture(
    belief: ArmBelief,
    coverage: Coverage,
    posture: Array,
    limits: Array,
    clearance: Clearance,
    rng: np.random.Generator,
) -> Array:
    candidates = _candidates(belief, limits, clearance, rng, _RETREAT ** min(coverage.failures, 4))
    seen = _design(belief, np.vstack([clearance.start, coverage.postures]))
    information = np.einsum("kri,krj->ij", seen, seen) + np.eye(seen.shape[-1]) / _PRIOR_SIGMA**2
    design = _design(belief, candidates)
    spread = design @ np.linalg.solve(information, transposed(design))
    nats = np.linalg.slogdet(np.eye(6) + spread)[1] / 2
    for candidate in candidates[np.argsort(-nats)]:
        if clearance.allows(straight_way(posture, candidate)).all():
            return np.asarray(candidate)
    return clearance.shortened(posture, clearance.start)


def _candidates(
    belief: ArmBelief, limits: Array, clearance: Clearance, rng: np.random.Generator, share: float
) -> Array:
    """The far ends of random ways from the start. Ways that move the links little are likelier."""
    start = clearance.start
    costs = clearance.links.sweep(start) / clearance.planned_m**2
    costs += np.eye(len(start)) / _WIDEST_RAD**2
    ways = rng.standard_normal((_CANDIDATES, len(start))) @ np.linalg.inv(np.linalg.cholesky(costs))
    ways *= _WIDEST_RAD / np.abs(ways).max(1, keepdims=True)
    room = np.column_stack([limits, start])
    postures = start + share * _SHARES[:, None] ** 2 * ways[:, None]
    postures = postures.clip(room.min(1), room.max(1))
    is_clear = clearance.links.travel_m(start, postures) <= clearance.planned_m
    lengths = np.cumprod(is_clear & _keeps_the_scene(belief, start, postures, share), axis=1).sum(1)
    return np.vstack([start, postures[np.arange(len(ways)), lengths - 1][lengths > 0]])


def _keeps_the_scene(belief: ArmBelief, start: Array, postures: Array, share: float) -> Array:
    first = belief.motors.at(start)
    others = belief.motors.at(postures)
    turns_rad = np.linalg.norm(log(first.R_world_camera.T @ others.R_world_camera), axis=-1)
    if belief.mount_sigma_rad > _KNOWN_MOUNT_RAD:
        return np.asarray(turns_rad < share * _BLIND_TURN_RAD)
    scene = first.position + first.R_world_camera[:, 2] / belief.inverse_depth
    cosines = (unit(scene - others.position) * others.R_world_camera[..., 2]).sum(-1)
    is_in_view = cosines > np.cos(share * _OFF_THE_SCENE * belief.lens.view_rad.min())
    return np.asarray(is_in_view & (turns_rad < _WIDEST_RAD))


def _design(belief: ArmBelief, postures: Array) -> Array:
    """How the pose that the pictures show follows the mount and the zeros, in units of its noise.

    Pictures show it in a frame of their own, whose turn, place and scale are unknown too.
    """
    layout = belief.layout
    kinematics = belief.motors.at(postures)
    entries = np.r_[layout.mount_turns, layout.mount_shifts, layout.zero]
    turn, shift = (each[..., entries] for each in belief.base_jacobian(kinematics))
    back = transposed(kinematics.R_world_camera)
    position = kinematics.position
    turn = np.dstack([turn, back, np.zeros((len(postures), 3, 4))])
    shift = np.dstack([shift, -back @ hat(position), back, back @ position[..., None]])
    return np.concatenate([turn / _TURN_SIGMA_RAD, shift / _SHIFT_SIGMA_M], axis=1)
