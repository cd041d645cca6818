"""The depth of a pixel, from another camera's frame of the same moment. It needs no room."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.patches import PATCH_NODES_PX, track
from learn_to_look.estimation.results import Gaze, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import NEIGHBOURS, inverse_depths
from learn_to_look.estimation.view import TILE_PX, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import BY_PARALLAX
from learn_to_look.planning.targets import Target

_NEAREST_M = 0.2
_DISTANT_PATCHES = 16  # the nearest textured ones, for a target that has little texture
_MIN_POINTS = 4  # so many false matches never agree
_AGREEMENT = 0.1  # of the depth
# In pixels of the picture:
_SWEEP_STEP_PX = 5.0  # tracking from the middle level reaches half of it either way
_OFF_THE_LINE_PX = 1.5  # from the epipolar line
_PATCH_ERROR_PX = 0.05

_CLEARLY_BEST = 0.6  # of the next best depth's dissimilarity
_SAME_DEPTH_SIGMAS = 3.0


def triangulate(belief: SphericalBelief, target: Target, view: View, gaze: Gaze) -> Target:
    """Returns the target with the depth that another camera's view gives, if it gives one."""
    first = target.view
    own_gaze = target.gaze
    other = belief.of(view.camera)
    if not (first and own_gaze and target.inverse_depth_sigma and view.quality is Quality.GOOD):
        return target
    assert target.pixel is not None
    if not (own_gaze.registered and gaze.registered):  # noise that they share then cancels
        own_gaze = belief.expect(own_gaze.trail)
        gaze = other.expect(gaze.trail)
    T_first_other = np.linalg.solve(belief.optical_pose(own_gaze), other.optical_pose(gaze))
    pixels = _patches_near(belief, first, target.pixel)
    points = _points(belief, first, view, pixels, T_first_other)
    distances = np.linalg.norm(points[:, :3], axis=1)
    if len(points) <= NEIGHBOURS:  # too few to outvote a false match, so they must all agree
        if len(points) < _MIN_POINTS or np.ptp(distances) > _AGREEMENT * distances.min():
            return target
        points = np.tile(points, (NEIGHBOURS // len(points) + 1, 1))
    # A new thing may be far nearer than the room, whose depth must not draw it back.
    ray = belief.lens.rays(target.pixel)
    spread = belief.depth_spread + 1 / np.median(distances)
    means, sigmas = inverse_depths(points, spread, np.zeros(3), ray[None])
    inverse_depth, sigma = np.array([means[0], sigmas[0]], float) * belief.inverse_depth
    variance = sigma**2
    if not gaze.registered:  # the motors' error in vergence passes for disparity
        vergence_variance = own_gaze.covariance[1, 1] + gaze.covariance[1, 1]
        variance += vergence_variance / (T_first_other[:3, 3] ** 2).sum()
    return _fused(target, inverse_depth, variance)


def _patches_near(belief: SphericalBelief, view: View, pixel: Array) -> Array:
    """Returns the centres of the textured patches around a pixel, and of the nearest tiles."""
    around = pixel + PATCH_NODES_PX / view.scale
    around = around[belief.lens.contains(around, TILE_PX / 2 / view.scale)]
    nearest = np.argsort(np.linalg.norm(view.tile_centres - pixel, axis=1))[:_DISTANT_PATCHES]
    return np.concatenate([around[view.is_textured_at(around)], view.tile_centres[nearest]])


def _fused(target: Target, inverse_depth: float, variance: float) -> Target:
    """Returns the target after a Kalman update of its inverse depth.

    A measurement that contradicts the room's depth replaces it, since things move.
    """
    innovation = inverse_depth - target.inverse_depth
    prior_variance = target.inverse_depth_sigma**2
    if innovation**2 > _SAME_DEPTH_SIGMAS**2 * (variance + prior_variance):
        gain = 1.0
    else:
        gain = prior_variance / (variance + prior_variance)
    return replace(
        target,
        inverse_depth=float(target.inverse_depth + gain * innovation),
        inverse_depth_sigma=float(np.sqrt(gain * variance)),
    )


def _points(
    belief: SphericalBelief, first: View, other: View, pixels: Array, T_first_other: Array
) -> Array:
    """Sweeps each patch along its epipolar line, and triangulates those with one clear match.

    Returns rows of (x, y, z, sigma) in units of the room's depth, as `inverse_depths` takes them.
    """
    R = T_first_other[:3, :3]
    baseline = T_first_other[:3, 3]
    other_lens = belief.of(other.camera).lens
    lenses = other_lens, belief.lens
    px_per_inverse_m = float(np.linalg.norm(baseline)) * belief.focal_px * first.scale
    step = _SWEEP_STEP_PX / max(px_per_inverse_m, _SWEEP_STEP_PX * _NEAREST_M)
    tried = np.arange(step / 2, 1 / _NEAREST_M, step)
    guesses = np.tile(tried, len(pixels))
    parallaxes = guesses[:, None] * baseline
    matches, found, correlation, _ = track(
        other, first, pixels.repeat(len(tried), 0), lenses, R, parallaxes, 1
    )

    # One Gauss-Newton step refines each guess. The residual that is left lies across the line.
    residuals, jacobian = matches.linearise(lenses, R, parallaxes)
    slopes = jacobian[..., BY_PARALLAX] @ baseline
    weights = 1 / (matches.variances + (_PATCH_ERROR_PX / first.scale) ** 2)
    precision = (weights * slopes**2).sum(1) + 1e-9
    change = -(weights * slopes * residuals).sum(1) / precision
    off_line = np.abs(residuals + slopes * change[:, None]) - 2 * np.sqrt(matches.variances)
    found &= off_line.max(1) * first.scale < _OFF_THE_LINE_PX

    # From here on, each patch has a row, and each guess a column.
    inverse = (guesses + change).reshape(len(pixels), -1)
    precision = precision.reshape(len(pixels), -1)
    dissimilarity = np.where(found, 1 - correlation, np.inf).reshape(len(pixels), -1)
    best = np.arange(len(pixels)), dissimilarity.argmin(1)
    rivals = np.where(np.abs(inverse - inverse[best][:, None]) > step / 2, dissimilarity, np.inf)
    clear = dissimilarity[best] < _CLEARLY_BEST * rivals.min(1)
    # Where the other camera cannot see the room behind, nothing would outdo a false match.
    clear &= other_lens.contains(matches.pixels_a[:: len(tried)], TILE_PX / 2 / other.scale)
    distances = belief.inverse_depth / np.maximum(inverse[best], 1e-3)
    sigmas = precision[best] ** -0.5 / belief.inverse_depth
    return np.asarray(np.c_[belief.lens.rays(pixels) * distances[:, None], sigmas][clear])
