"""Where an arm looks from next: the posture within its clearance that shows most of the mount."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.geometry.arrays import Array, transposed, unit
from learn_to_look.geometry.rotations import hat, log
from learn_to_look.planning.clearance import Clearance, straight_path

_CANDIDATES = 200  # random paths from the start
_SHARES = np.linspace(0, 1, 13)[1:]  # the steps along each path
_WIDEST_RAD = 0.6  # of any joint from the start, for the sake of cables, and of the camera's roll
_BLIND_TURN_RAD = 0.2  # of the camera, while its direction on the flange is unknown
_KNOWN_MOUNT_RAD = 0.1
_OFF_THE_SCENE = 0.4  # of the view: how far the first picture's middle may stray from another's
_RETREAT = 0.7  # of those, for each picture in a row that matched nothing
_MAX_RETREATS = 4
# The noise of a pose. Only the ratio of the two matters much:
_TURN_SIGMA_RAD = 0.001
_SHIFT_SIGMA_M = 0.0005
_PRIOR_SIGMA = 0.05  # radians and metres


def next_posture(
    belief: ArmBelief,
    coverage: Coverage,
    posture: Array,
    limits: Array,
    clearance: Clearance,
    rng: np.random.Generator,
) -> Array:
    """Returns the most informative candidate that a straight move reaches within the clearance."""
    share = _RETREAT ** min(coverage.failures, _MAX_RETREATS)
    candidates = _candidates(belief, limits, clearance, rng, share)
    seen = _pose_jacobians(belief, np.vstack([clearance.start, coverage.postures]))
    information = np.einsum("kri,krj->ij", seen, seen) + np.eye(seen.shape[-1]) / _PRIOR_SIGMA**2
    jacobians = _pose_jacobians(belief, candidates)
    covariances = jacobians @ np.linalg.solve(information, transposed(jacobians))
    nats = np.linalg.slogdet(np.eye(6) + covariances)[1] / 2
    for candidate in candidates[np.argsort(-nats)]:
        if clearance.allows(straight_path(posture, candidate)).all():
            return np.asarray(candidate)
    return clearance.shortened(posture, clearance.start)


def _candidates(
    belief: ArmBelief, limits: Array, clearance: Clearance, rng: np.random.Generator, share: float
) -> Array:
    """Returns the start, and the farthest allowed posture on each of many random paths from it.

    Paths that move the links little are likelier. `share` scales how far they may go.
    """
    start = clearance.start
    costs = clearance.links.sweep(start) / clearance.planned_m**2
    costs += np.eye(len(start)) / _WIDEST_RAD**2
    draws = rng.standard_normal((_CANDIDATES, len(start)))
    paths = draws @ np.linalg.inv(np.linalg.cholesky(costs))
    paths *= _WIDEST_RAD / np.abs(paths).max(1, keepdims=True)
    bounds = np.column_stack([limits, start])  # the start may lie beyond a limit
    postures = start + share * _SHARES[:, None] ** 2 * paths[:, None]
    postures = postures.clip(bounds.min(1), bounds.max(1))
    is_clear = clearance.links.travel_m(start, postures) <= clearance.planned_m
    is_allowed = is_clear & _keeps_the_scene(belief, start, postures, share)
    lengths = np.logical_and.accumulate(is_allowed, axis=1).sum(1)  # up to the first that is not
    ends = postures[np.arange(len(paths)), lengths - 1]
    return np.vstack([start, ends[lengths > 0]])


def _keeps_the_scene(belief: ArmBelief, start: Array, postures: Array, share: float) -> Array:
    """Returns whether each posture should still show the scene of the first picture."""
    first = belief.motors.at(start)
    others = belief.motors.at(postures)
    turns_rad = np.linalg.norm(log(first.R_world_camera.T @ others.R_world_camera), axis=-1)
    if belief.mount_sigma_rad > _KNOWN_MOUNT_RAD:
        return np.asarray(turns_rad < share * _BLIND_TURN_RAD)
    scene = first.position + first.R_world_camera[:, 2] / belief.inverse_depth
    cosines = (unit(scene - others.position) * others.R_world_camera[..., 2]).sum(-1)
    is_in_view = cosines > np.cos(share * _OFF_THE_SCENE * belief.lens.view_rad.min())
    return np.asarray(is_in_view & (turns_rad < _WIDEST_RAD))


def _pose_jacobians(belief: ArmBelief, postures: Array) -> Array:
    """Returns the whitened Jacobians of the measured poses by the mount and the joints' zeros.

    Pictures give the poses in a frame of their own. Its rotation, position and scale are unknown
    too, and are the last seven columns.
    """
    layout = belief.layout
    kinematics = belief.motors.at(postures)
    entries = np.r_[layout.mount_turns, layout.mount_shifts, layout.zero]
    turn, shift = belief.base_jacobian(kinematics)
    R_camera_world = transposed(kinematics.R_world_camera)
    position = kinematics.position
    turn = np.dstack([turn[..., entries], R_camera_world, np.zeros((len(postures), 3, 4))])
    by_rotation = -R_camera_world @ hat(position)
    by_scale = R_camera_world @ position[..., None]
    shift = np.dstack([shift[..., entries], by_rotation, R_camera_world, by_scale])
    return np.concatenate([turn / _TURN_SIGMA_RAD, shift / _SHIFT_SIGMA_M], axis=1)
