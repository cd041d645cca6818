"""The depth of a pixel, from another camera's frame of the same moment. It needs no room."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.patches import AROUND, track
from learn_to_look.estimation.results import Gaze, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import NEIGHBOURS, inverse_depths
from learn_to_look.estimation.view import TILE_PX, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import BY_PARALLAX
from learn_to_look.planning.targets import Target

_NEAREST_M = 0.2
_DISTANT_PATCHES = 16  # the nearest textured ones, for a target that has little texture
_LEAST_POINTS, _AGREEMENT = 4, 0.1  # so many false matches never agree to this share of a depth
# In pixels of the picture:
_SWEEP_STEP_PX = 5.0  # tracking from the middle level reaches half of it either way
_OFF_THE_LINE_PX = 1.5  # from the epipolar line
_PATCH_ERROR_PX = 0.05
_CLEARLY_BEST = 0.6  # of the next best depth's unlikeness
_SAME_DEPTH_SIGMAS = 3.0


def triangulate(belief: SphericalBelief, target: Target, view: View, gaze: Gaze) -> Target:
    """Where the two frames disagree with the room they win, since things move."""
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
    around = target.pixel + AROUND / first.scale
    around = around[belief.lens.contains(around, TILE_PX / 2 / first.scale)]
    nearest = np.argsort(np.linalg.norm(first.tile_centres - target.pixel, axis=1))
    pixels = np.r_[
        around[first.is_textured_at(around)], first.tile_centres[nearest[:_DISTANT_PATCHES]]
    ]
    points = _points(belief, first, view, pixels, T_first_other)
    distances = np.linalg.norm(points[:, :3], axis=1)
    if len(points) <= NEIGHBOURS:  # too few to outvote a false match, so they must all agree
        if len(points) < _LEAST_POINTS or np.ptp(distances) > _AGREEMENT * distances.min():
            return target
        points = np.tile(points, (NEIGHBOURS // len(points) + 1, 1))
    # A new thing may be far nearer than the room, whose depth must not draw it back.
    ray = belief.lens.rays(target.pixel)
    spread = belief.depth_spread + 1 / np.median(distances)
    (inverse,), (sigma,) = np.multiply(
        inverse_depths(points, spread, np.zeros(3), ray[None]), belief.inverse_depth
    )
    vergence = own_gaze.covariance[1, 1] + gaze.covariance[1, 1]
    variance = sigma**2 + vergence / (T_first_other[:3, 3] ** 2).sum() * (not gaze.registered)
    gap = inverse - target.inverse_depth
    before = target.inverse_depth_sigma**2
    share = (
        1.0
        if gap**2 > _SAME_DEPTH_SIGMAS**2 * (variance + before)
        else before / (variance + before)
    )
    return replace(
        target,
        inverse_depth=float(target.inverse_depth + share * gap),
        inverse_depth_sigma=float(np.sqrt(share * variance)),
    )


def _points(
    belief: SphericalBelief, first: View, other: View, pixels: Array, T_first_other: Array
) -> Array:
    """Sweeps each patch along its epipolar line. Those found once, as `inverse_depths` wants."""
    R = T_first_other[:3, :3]
    baseline = T_first_other[:3, 3]
    lenses = belief.of(other.camera).lens, belief.lens
    px_per_inverse_m = float(np.linalg.norm(baseline)) * belief.focal_px * first.scale
    step = _SWEEP_STEP_PX / max(px_per_inverse_m, _SWEEP_STEP_PX * _NEAREST_M)
    tried = np.arange(step / 2, 1 / _NEAREST_M, step)
    guesses = np.tile(tried, len(pixels))
    parallaxes = guesses[:, None] * baseline
    matches, found, correlation, _ = track(
        other, first, pixels.repeat(len(tried), 0), lenses, R, parallaxes, 1
    )
    residuals, jacobian = matches.linearise(lenses, R, parallaxes)
    slopes = jacobian[..., BY_PARALLAX] @ baseline
    weights = 1 / (matches.variances + (_PATCH_ERROR_PX / first.scale) ** 2)
    precision = (weights * slopes**2).sum(1) + 1e-9
    change = -(weights * slopes * residuals).sum(1) / precision
    left = np.abs(residuals + slopes * change[:, None]) - 2 * np.sqrt(matches.variances)
    found &= left.max(1) * first.scale < _OFF_THE_LINE_PX
    inverse, precision, unlikeness = (
        each.reshape(len(pixels), -1)
        for each in (guesses + change, precision, np.where(found, 1 - correlation, np.inf))
    )
    best = np.arange(len(pixels)), unlikeness.argmin(1)
    rivals = np.where(np.abs(inverse - inverse[best][:, None]) > step / 2, unlikeness, np.inf)
    clear = unlikeness[best] < _CLEARLY_BEST * rivals.min(1)
    # Where the other camera cannot see the room behind, nothing would outdo a false match.
    clear &= lenses[0].contains(matches.pixels_a[:: len(tried)], TILE_PX / 2 / other.scale)
    distances = belief.inverse_depth / np.maximum(inverse[best], 1e-3)
    sigmas = precision[best] ** -0.5 / belief.inverse_depth
    return np.asarray(np.c_[belief.lens.rays(pixels) * distances[:, None], sigmas][clear])
