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
# Noise beyond a hobby servo's may come from a false link, or a term that more pictures will show:
_ROUGH_RAD = np.radians(0.2)
_FIXATIONS_IF_ROUGH = 24
_FIXATIONS_TO_CALIBRATE = 20  # more than most heads need, so that the bar seldom goes back
# A lens far off the axes aims well before its focal length is fit to be exported:
_FOCAL_SIGMA = 0.002  # relative: what is good enough
_FIXATIONS_FOR_THE_LENS = 25  # the most that are spent on it
_BAR_EXPONENT = 0.7  # with it, the bar grows about evenly with the fixations
_LINKING_VIEW = 0.7  # of the view: a keyframe this near will place a picture
_PLACING_ERROR = 3  # over the number of keyframes: a placed pose's share of one move's variance
_MISFIT_CAUTION = 2.0  # the residuals show only what the fit could not absorb
_DIAGONALS = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
# Unless it is given, the lens offset is known only in units of the room's depth, and not at all
# along the gaze:
_SCALE_SIGMA = 0.5  # relative
_UNSEEN_OFFSET_M = 0.03


def miss_variances(
    belief: SphericalBelief, target: Target, in_world: Target, end: Kinematics
) -> tuple[float, float]:
    """Returns the model's share of a look's mean square miss, in square radians, in two parts.

    The second is what no picture after the look could measure. A target that was picked in a
    picture has none, and shares most of the model's errors with the move, so that they cancel.
    """
    is_metric = target.is_depth_read or not target.inverse_depth_sigma
    covariance = _metric_covariance(belief) if is_metric else belief.covariance_at_seen_depths
    if target.gaze is None:
        jacobian = _base_target_jacobian(belief, in_world, end)
        return 0.0, float(np.trace(jacobian @ covariance @ jacobian.T)) / belief.focal_px**2

    layout = belief.layout
    first = belief.of(0)
    start = first.motors.after(target.gaze.trail)
    jacobian = _move_jacobian(first, belief, start, end, target.inverse_depth)
    by_depth = jacobian[:, layout.inverse_depth] / max(target.inverse_depth, 1e-9)
    if target.is_depth_read:
        jacobian[:, layout.depth_scale] = jacobian[:, layout.inverse_depth]
    if is_metric:  # the target's depth does not scale with the room's
        jacobian[:, layout.inverse_depth] = 0.0
    variance = np.trace(jacobian @ covariance @ jacobian.T)
    variance += np.trace(target.gaze.covariance[:2, :2])
    variance += (by_depth**2).sum() * target.inverse_depth_sigma**2
    moved_rad = np.linalg.norm((end.R_world_camera - start.R_world_camera) @ belief.lens.gaze)
    return float(variance + (_MISFIT_CAUTION * belief.misfit * moved_rad) ** 2), 0.0


def _base_target_jacobian(belief: SphericalBelief, in_world: Target, end: Kinematics) -> Array:
    """Returns the Jacobian of the miss in pixels, for a target given in the base frame."""
    gaze = belief.lens.gaze
    turn, shift = belief.base_jacobian(end)
    inverse_depth = in_world.inverse_depth / np.linalg.norm(in_world.vector_from(end.position))
    by_lens, by_point = belief.lens.jacobians(gaze)
    jacobian: Array = by_point @ (hat(gaze) @ turn - inverse_depth * shift)
    jacobian[:, belief.lens_entries] = by_lens if belief.described else 0.0
    return jacobian


def fraction(
    belief: SphericalBelief, coverage: Coverage, goal_over_miss: float, needs_floor: bool
) -> float:
    """Returns how far the calibration has come: 1 or more if it may end.

    If the goal is relative to the floor, the floor and the lens must be known well enough too.
    """
    kept = coverage.fixations - coverage.discarded
    share = goal_over_miss**_BAR_EXPONENT if belief.calibrated else kept / _FIXATIONS_TO_CALIBRATE
    is_rough = belief.noise_variances.max() > _ROUGH_RAD**2
    floor_share = kept / (_FIXATIONS_IF_ROUGH if is_rough else _FIXATIONS_TO_KNOW_THE_FLOOR)
    lens_share = max(_FOCAL_SIGMA / _reducible_focal_sigma(belief), kept / _FIXATIONS_FOR_THE_LENS)
    return min(share, floor_share, lens_share) if needs_floor else share


def _reducible_focal_sigma(belief: SphericalBelief) -> float:
    """Returns the part of the focal length's relative sigma that more pictures can remove.

    Without a metric scale, the uncertainty due to a lens ahead of the pivot outlasts any number of
    pictures. So the variance is conditioned on the offsets.
    """
    focal = belief.layout.lenses[:, FOCAL]
    covariance = belief.covariance
    variances = covariance[focal, focal]
    if not belief.metric:
        offsets = belief.layout.parallax
        cross = covariance[focal, offsets]
        explained = cross @ np.linalg.pinv(covariance[offsets, offsets]) @ cross.T
        variances = variances - np.diag(explained)
    return float(np.sqrt(variances.max()))


def misses(
    belief: SphericalBelief, coverage: Coverage, postures: Array, limits: Array
) -> tuple[Array, Array]:
    """Returns the RMS miss of a typical look at a pixel from each posture, and its floor."""
    view_rad = float(np.sqrt(belief.lens.view_rad.prod()))
    start, end = _typical_moves(belief, postures, limits, _TYPICAL_MOVE * view_rad)
    noise = np.trace(belief.noise(end)[..., :2, :2], axis1=-2, axis2=-1).mean(-1)
    # The first pose is as uncertain as the last unless the mosaic can place it.
    unplaced = _unplaced_share(belief, coverage, start.R_world_camera[..., 0, :, 2])
    jacobian = _move_jacobian(belief, belief, start, end, belief.inverse_depth)
    traces = np.einsum("...ij,...ij->...", jacobian @ belief.covariance_at_seen_depths, jacobian)
    misfit_rad = _MISFIT_CAUTION * belief.misfit * _TYPICAL_MOVE * view_rad  # on each of two axes
    model = traces.mean(-1) + 2 * misfit_rad**2
    floor = noise * (1 - belief.error_correlations.max())  # what has structure is not noise
    return np.sqrt((1 + unplaced) * noise + model).clip(0, np.pi), np.sqrt(floor)


def _typical_moves(
    belief: SphericalBelief, postures: Array, limits: Array, turn_rad: float
) -> tuple[Kinematics, Kinematics]:
    """Returns the starts and the ends (..., 4) of four diagonal moves from each posture."""
    motors = belief.motors
    servos = np.arange(len(limits))
    reach = np.minimum(turn_rad / np.maximum(motors.gains, 1e-9), np.ptp(limits, axis=1) / 2)
    directions = _DIAGONALS[:, servos % 2] / np.sqrt(max(len(limits) / 2, 1))
    starts = np.repeat(postures[..., None, :], len(directions), axis=-2)
    ends = (starts + reach * directions).clip(*limits.T)
    sides = np.broadcast_to(np.sign(directions), starts.shape)
    # Every other servo has to cross its backlash.
    return motors.at(starts, sides * (-1) ** servos), motors.at(ends, -sides)


def _move_jacobian(
    source: SphericalBelief,
    belief: SphericalBelief,
    start: Kinematics,
    end: Kinematics,
    inverse_depth: float,
) -> Array:
    """Returns the Jacobian of a move's miss, in radians across and down, by the parameters.

    The target was seen at the start by the `source`'s camera, and is missed by the belief's.
    """
    layout = belief.layout
    lens = belief.lens
    R_end_world = transposed(end.R_world_camera)
    R_end_start = R_end_world @ start.R_world_camera
    parallax = inverse_depth * (R_end_world @ (start.position - end.position)[..., None])
    start_rays = (lens.gaze - parallax[..., 0])[..., None, :] @ R_end_start
    target = source.lens.project(start_rays[..., 0, :])
    in_view = source.lens.contains(target, -1.0)[..., None]
    pixels = np.where(in_view, target, source.lens.middle)[..., None, :]
    turns = np.where(in_view[..., None], R_end_start, np.eye(3))
    _, reprojection = lens.reproject_jacobian(pixels, turns, transposed(parallax), source.lens)
    reprojection = reprojection[..., 0, :, :]

    turn_by_alpha: Array = R_end_start @ start.by_alpha - end.by_alpha
    by_offsets = inverse_depth * (R_end_start @ start.shift_by_offsets - end.shift_by_offsets)
    parallax_by_parameters = np.concatenate([by_offsets, parallax], -1)
    jacobian = np.zeros((*reprojection.shape[:-1], len(belief.mean)))
    jacobian[..., belief.lens_entries] = reprojection[..., BY_LENS] - reprojection[..., BY_SOURCE]
    jacobian[..., source.lens_entries] += reprojection[..., BY_SOURCE]
    jacobian[..., layout.alpha] = reprojection[..., BY_TURN] @ turn_by_alpha
    jacobian[..., layout.parallax] = reprojection[..., BY_PARALLAX] @ parallax_by_parameters
    return np.asarray(jacobian / lens.focal_px)


def _metric_covariance(belief: SphericalBelief) -> Array:
    """Returns the parameters' covariance for a target whose distance is given in metres."""
    if belief.metric:
        return belief.covariance
    scale = np.zeros(len(belief.mean))
    ahead = np.zeros(len(belief.mean))
    scale[belief.layout.offsets] = _SCALE_SIGMA * belief.mean[belief.layout.offsets]
    ahead[belief.layout.forward_offset] = _UNSEEN_OFFSET_M
    return np.asarray(belief.covariance + np.outer(scale, scale) + np.outer(ahead, ahead))


def _unplaced_share(belief: SphericalBelief, coverage: Coverage, gazes: Array) -> Array:
    """Returns the share of each gaze's motor noise that registration would leave."""
    known = coverage.R_world_camera[coverage.textures.any((1, 2)), :, 2]
    near = (gazes @ known.T > np.cos(_LINKING_VIEW * belief.lens.view_rad.min())).any(-1)
    return np.where(near, min(1.0, _PLACING_ERROR / max(len(known), 1)), 1.0)
