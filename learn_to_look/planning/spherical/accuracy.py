"""By how much a look can be expected to miss: one look, and looks all over the workspace."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import BY_LENS, BY_PARALLAX, BY_SOURCE, BY_TURN, FOCAL
from learn_to_look.geometry.motors import Kinematics
from learn_to_look.geometry.rotations import hat
from learn_to_look.planning.targets import Target

_TYPICAL_MOVE = 0.26  # of the view each way: the RMS distance of a random pixel from the middle
_FIXATIONS_TO_KNOW_THE_FLOOR = 10  # before that it is mostly the prior's, and too high
# Noise beyond a hobby servo's may be a false link's, or a term's that more pictures will show:
_ROUGH_RAD, _FIXATIONS_IF_ROUGH = np.radians(0.2), 24
_FIXATIONS_TO_CALIBRATE = 20  # more than most heads need, so that the bar seldom goes back
# A lens far off the axes aims well before its focal length is fit to be exported:
_FOCAL_SIGMA, _FIXATIONS_FOR_THE_LENS = 0.002, 25  # as a share; at most
_BAR_EXPONENT = 0.7  # with it, the bar grows about evenly with the fixations
_LINKING_VIEW = 0.7  # of the view: a keyframe this near will place a picture
_MISFIT_CAUTION = 2.0  # the residuals show only what the fit could not absorb
_DIAGONALS = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
# Unless it is told, the lever is known only in units of the room's depth, and not along the gaze:
_SCALE_SIGMA, _UNSEEN_OFFSET_M = 0.5, 0.03


def miss_variances(
    belief: SphericalBelief, target: Target, in_world: Target, end: Kinematics
) -> tuple[float, float]:
    """The model's share of a look's mean square miss, in square radians, in two parts.

    The second is what no picture after the look could measure. A target that was picked in a
    picture has none, and shares most of the model's errors with the move, so that they cancel.
    """
    layout = belief.layout
    gaze = belief.lens.gaze
    first = belief.of(0)
    is_seen = bool(target.inverse_depth_sigma) and not target.is_depth_read  # else it is in metres
    covariance = belief.covariance_at_seen_depths if is_seen else _metric_covariance(belief)
    if target.gaze is None:
        towards = in_world.vector_from(end.position)
        turn, shift = belief.base_jacobian(end)
        inverse_depth = target.inverse_depth / np.linalg.norm(towards)
        by_lens, by_point = belief.lens.jacobians(gaze)
        design = by_point @ (hat(gaze) @ turn - inverse_depth * shift)
        design[:, belief.lens_entries] = by_lens * belief.described
        return 0.0, float(np.trace(design @ covariance @ design.T)) / belief.focal_px**2
    start = first.motors.after(target.gaze.trail)
    design = _move_design(first, belief, start, end, target.inverse_depth)
    by_depth = design[:, layout.inverse_depth] / max(target.inverse_depth, 1e-9)
    if target.is_depth_read:
        design[:, layout.depth_scale] = design[:, layout.inverse_depth]
    design[:, layout.inverse_depth] *= is_seen
    moved_rad = np.linalg.norm((end.R_world_camera - start.R_world_camera) @ gaze)
    variance = np.trace(design @ covariance @ design.T) + np.trace(target.gaze.covariance[:2, :2])
    variance += (by_depth**2).sum() * target.inverse_depth_sigma**2
    return float(variance + (_MISFIT_CAUTION * belief.misfit * moved_rad) ** 2), 0.0


def fraction(
    belief: SphericalBelief, coverage: Coverage, goal_over_miss: float, needs_floor: bool
) -> float:
    kept = coverage.fixations - coverage.discarded
    share = goal_over_miss**_BAR_EXPONENT if belief.calibrated else kept / _FIXATIONS_TO_CALIBRATE
    is_rough = belief.noise_variances.max() > _ROUGH_RAD**2
    knows_floor = kept / (_FIXATIONS_IF_ROUGH if is_rough else _FIXATIONS_TO_KNOW_THE_FLOOR)
    knows_lens = max(
        _FOCAL_SIGMA / _reducible_focal_sigma(belief),
        kept / _FIXATIONS_FOR_THE_LENS,
    )
    return min(share, knows_floor, knows_lens) if needs_floor else share


def _reducible_focal_sigma(belief: SphericalBelief) -> float:
    """Without metres, the doubt about a lens ahead of the pivot outlasts any number of pictures."""
    focal = belief.layout.lenses[:, FOCAL]
    covariance = belief.covariance
    variances = covariance[focal, focal]
    if not belief.metric:
        offsets = belief.layout.parallax
        crossed = covariance[focal, offsets]
        variances = variances - np.diag(
            crossed @ np.linalg.pinv(covariance[offsets, offsets]) @ crossed.T
        )
    return float(np.sqrt(variances.max()))


def misses(
    belief: SphericalBelief, coverage: Coverage, postures: Array, limits: Array
) -> tuple[Array, Array]:
    """The RMS miss of a typical look at a pixel from each posture, and its floor."""
    motors = belief.motors
    view_rad = float(np.sqrt(belief.lens.view_rad.prod()))
    span = np.ptp(limits, axis=1)
    reach = np.minimum(_TYPICAL_MOVE * view_rad / np.maximum(motors.gains, 1e-9), span / 2)
    ways = _DIAGONALS[:, np.arange(len(span)) % 2] / np.sqrt(max(len(span) / 2, 1))
    starts = postures[..., None, :] + 0 * ways
    ends = (starts + reach * ways).clip(*limits.T)
    sides = np.broadcast_to(np.sign(ways), starts.shape)
    start = motors.at(starts, sides * (-1) ** np.arange(len(span)))
    end = motors.at(ends, -sides)
    noise = np.trace(belief.noise(end)[..., :2, :2], axis1=-2, axis2=-1).mean(-1)
    # The first pose is as uncertain as the last unless the mosaic can place it.
    unplaced = _unplaced_share(belief, coverage, start.R_world_camera[..., 0, :, 2])
    design = _move_design(belief, belief, start, end, belief.inverse_depth)
    model = np.einsum("...ij,...ij->...", design @ belief.covariance_at_seen_depths, design).mean(
        -1
    )
    model += (_MISFIT_CAUTION * belief.misfit * _TYPICAL_MOVE * view_rad) ** 2 * 2
    floor = noise * (1 - belief.error_correlations.max())  # what has structure is not noise
    return np.sqrt((1 + unplaced) * noise + model).clip(0, np.pi), np.sqrt(floor)


def _move_design(
    source: SphericalBelief,
    belief: SphericalBelief,
    start: Kinematics,
    end: Kinematics,
    inverse_depth: float,
) -> Array:
    """How the miss of a move, in radians across and down, follows each parameter.

    The target was seen at the start by the `source`'s camera, and is missed by the belief's.
    """
    layout = belief.layout
    lens = belief.lens
    R_end_world = transposed(end.R_world_camera)
    R_end_start = R_end_world @ start.R_world_camera
    parallax = inverse_depth * (R_end_world @ (start.position - end.position)[..., None])
    target = source.lens.project(
        ((lens.gaze - parallax[..., 0])[..., None, :] @ R_end_start)[..., 0, :]
    )
    in_view = source.lens.contains(target, -1.0)[..., None]
    pixels = np.where(in_view, target, source.lens.middle)[..., None, :]
    turns = np.where(in_view[..., None], R_end_start, np.eye(3))
    jacobian = lens.reproject_jacobian(pixels, turns, transposed(parallax), source.lens)[1][
        ..., 0, :, :
    ]
    design = np.zeros((*jacobian.shape[:-1], len(belief.mean)))
    design[..., belief.lens_entries] = jacobian[..., BY_LENS] - jacobian[..., BY_SOURCE]
    design[..., source.lens_entries] += jacobian[..., BY_SOURCE]
    design[..., layout.alpha] = jacobian[..., BY_TURN] @ (
        R_end_start @ start.by_alpha - end.by_alpha
    )
    by_offsets = inverse_depth * (R_end_start @ start.shift_by_offsets - end.shift_by_offsets)
    design[..., layout.parallax] = jacobian[..., BY_PARALLAX] @ np.concatenate(
        [by_offsets, parallax], -1
    )
    return np.asarray(design / lens.focal_px)


def _metric_covariance(belief: SphericalBelief) -> Array:
    """For a target whose distance is given in metres."""
    if belief.metric:
        return belief.covariance
    scale, ahead = np.zeros((2, len(belief.mean)))
    scale[belief.layout.offsets] = _SCALE_SIGMA * belief.mean[belief.layout.offsets]
    ahead[belief.layout.forward_offset] = _UNSEEN_OFFSET_M
    return np.asarray(belief.covariance + np.outer(scale, scale) + np.outer(ahead, ahead))


def _unplaced_share(belief: SphericalBelief, coverage: Coverage, gazes: Array) -> Array:
    known = coverage.R_world_camera[coverage.textures.any((1, 2)), :, 2]
    near = (gazes @ known.T > np.cos(_LINKING_VIEW * belief.lens.view_rad.min())).any(-1)
    return np.where(near, min(1.0, 3 / max(len(known), 1)), 1.0)
