"""What the limits allow: the postures, and all that can be seen from them."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Coverage, Regard
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, low_discrepancy_order
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.sphere import azimuth_elevation
from learn_to_look.planning.limits import finite_limits, spread_postures

_POSTURES = 625  # their views overlap widely for any lens
_FINE = 30_000  # directions, for a share that is good to 1%
_COARSE = 4000  # directions, for a share that is good to 3%


def field_of_regard(belief: SphericalBelief, bounds: Array) -> Regard:
    """Returns the field of view, the field that the bounds let the head see, and their ratio."""
    lens = belief.lens
    motors = belief.motors
    travels = np.ptp(motors.gears.turns(finite_limits(bounds).T), axis=0) * motors.gains
    # Each servo counts for the side of the picture that it moves the picture along, if it does.
    travel = np.bincount(np.abs(motors.axes[:, [1, 0, 2]]).argmax(1), travels, 3)[:2]
    regard_deg = np.degrees(np.minimum(travel + lens.view_rad, 2 * np.pi))
    directions = _lattice(_FINE)
    regard_sr = 4 * np.pi * _seen_by(lens, _workspace_poses(belief, bounds), directions).mean()
    view = np.degrees(lens.view_rad).tolist()
    regard = regard_deg.tolist()
    return Regard((view[0], view[1]), (regard[0], regard[1]), float(regard_sr / _view_sr(lens)))


def mosaic_share(belief: SphericalBelief, coverage: Coverage, limits: Array) -> float:
    """Returns the share of the field of regard that the views so far have shown."""
    directions = _lattice(_COARSE)
    poses = _workspace_poses(belief, limits)
    directions = directions[_seen_by(belief.lens, poses, directions)]
    return float(_seen_by(belief.lens, coverage.R_world_camera, directions).mean())


def in_view(lens: Lens, poses: Array, directions: Array, border_px: float = 0.0) -> Array:
    """Returns which directions the lens shows from each of its poses, as (poses, directions)."""
    is_shown = poses[:, :, 2] @ directions.T > np.cos(lens.reach_rad)
    pose, near = np.nonzero(is_shown)
    rays = np.einsum("ni,nij->nj", directions[near], poses[pose])
    is_shown[pose, near] = lens.contains(lens.pixels(rays), border_px)
    return np.asarray(is_shown)


def _workspace_poses(belief: SphericalBelief, limits: Array) -> Array:
    """Returns R_world_camera for postures all over the limits."""
    poses: Array = belief.motors.at(spread_postures(limits, _POSTURES)).R_world_camera
    # Poses far apart come first, so that few directions are left for the others to test.
    return poses[low_discrepancy_order(len(poses))]


def _seen_by(lens: Lens, poses: Array, directions: Array) -> Array:
    """Returns a mask of the directions that any of the poses shows."""
    unseen = np.arange(len(directions))
    for pose in poses:
        unseen = unseen[~in_view(lens, pose[None], directions[unseen])[0]]
    return ~np.isin(np.arange(len(directions)), unseen)


def _view_sr(lens: Lens) -> float:
    """Returns the solid angle of the picture: the integral of (1 - cos theta) d phi around it."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * lens.size - 0.5
    outline = lens.directions(np.linspace(corners[:-1], corners[1:], 100, axis=1).reshape(-1, 2))
    around, _ = azimuth_elevation(outline)
    return float(np.diff(np.unwrap(around)) @ (1 - (outline[1:, 2] + outline[:-1, 2]) / 2))


def _lattice(count: int) -> Array:
    """Returns a Fibonacci lattice: directions that each stand for the same solid angle."""
    steps = np.arange(count) + 0.5
    height = 1 - 2 * steps / count
    around = np.pi * (1 + np.sqrt(5)) * steps
    ring = np.sqrt(1 - height**2)
    return np.stack([ring * np.cos(around), ring * np.sin(around), height], -1)
