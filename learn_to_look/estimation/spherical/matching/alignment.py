"""Which keyframes a picture overlaps, and the pose that each of them gives it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from learn_to_look.estimation.patches import track
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import inverse_depths
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link, Viewpoint
from learn_to_look.estimation.view import COARSE, TILE_PX, picture_scale
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import BY_PARALLAX, BY_SOURCE, BY_TURN, FOCAL
from learn_to_look.geometry.rotations import exp

MOST_MATCHES = 64  # for each link; more add time, and little that is independent
LEAST_MATCHES = 5  # three angles and the focal length, and one to spare
TEMPERING = 3.0  # neighbouring patches share their errors, so each counts for this much less

_NEIGHBOURS = 10  # keyframes that are tried for overlap
_MARGIN_TILES = 0.6  # a patch needs this much room to the picture's edge
_SECOND_SIGHT = 0.2  # the worth of a tile that a keyframe chosen earlier shows too
LEAST_ERROR_PX = 0.03  # of the picture: interpolation is no better than this
_AGREEING_PX = 1.0  # of the picture
_CORNER_VARIANCE = 0.3**2  # of the picture: a patch that is this sure both ways is a corner
_FINE_REACH_PX = 2.0  # of the picture: tracking without the coarsest level reaches this far
_MEDIAN_OF_SQUARE = 0.455  # of a standard normal variable
CAUCHY_CHI2 = 6.0  # the surprise at which a match counts half
_CONFIRMING_SHARE, _CONVINCING_SHARE = 0.25, 0.3  # of the patches tried; people hide the rest
# The precisions of the three angles and the log focal length, so that few matches give a number:
_DAMPING = (1e2, 1e2, 1e2, 1.0)
_ZOOM_CHI2 = 16.0
_ROUNDS = 5  # of reweighting


@dataclass(frozen=True, eq=False)
class Alignment:
    """A link with the pose that it alone gives its picture, and how many patches agree on that."""

    link: Link
    R_world_camera: Array
    information: Array  # of that pose, in the camera's frame
    agreeing: int
    corners: int  # those of them that are pinned both ways
    tried: int
    unexplained_px: float = 0.0  # what no turn explains of the typical patch, in the picture
    zoom: float = 0.0  # by which share its lens is longer than its partner's, if clearly so
    sharpness: float = 1.0
    likeness: float = 0.0  # for each patch tried: tells the true place from a look-alike

    @property
    def confirms(self) -> bool:
        """Enough for a pose that was expected."""
        return bool(
            self.agreeing
            >= np.clip(_CONFIRMING_SHARE * self.tried, LEAST_MATCHES, 2 * LEAST_MATCHES)
        )

    def convinces(self, is_expected: bool = False) -> bool:
        """Enough for a pose that was searched for.

        Edges alone match anywhere along them, so they count only near where the motors point.
        """
        ample = self.agreeing >= max(2 * LEAST_MATCHES, _CONVINCING_SHARE * self.tried)
        return ample and (is_expected or self.corners >= LEAST_MATCHES)


Overlap: TypeAlias = tuple[Keyframe, Array]  # with the pixels of the other picture that it shows


def overlaps(
    at: Viewpoint,
    keyframes: Sequence[Keyframe],
    belief: SphericalBelief,
    count: int,
    only_still: bool = False,
) -> list[Overlap]:
    """Keyframes that between them share most of a picture's texture.

    A pose that is in doubt should rest on `only_still` things.
    """
    if not keyframes:
        return []
    R_a_b = transposed(np.array([each.R_world_camera for each in keyframes])) @ at.R_world_camera
    nearest = np.argsort(-R_a_b[:, 2, 2], kind="stable")[:_NEIGHBOURS]
    tiles = at.view.tile_centres
    directions = at.lens(belief).directions(tiles) @ transposed(R_a_b[nearest])
    cameras = np.array([keyframes[index].view.camera for index in nearest])
    shared = np.zeros(directions.shape[:2], bool)
    for camera in np.unique(cameras).tolist():
        lens = belief.of(camera).lens
        rows = np.flatnonzero(cameras == camera)
        pixels = lens.pixels(directions[rows])
        shared[rows] = lens.contains(pixels, _MARGIN_TILES * TILE_PX / picture_scale(lens.size))
        for row, places in zip(rows, pixels, strict=True):
            keyframe = keyframes[nearest[row]]
            shared[row] &= keyframe.view.is_textured_at(places)
            if only_still:
                shared[row] &= keyframe.shows_still(places)
    shared[shared.sum(1) < LEAST_MATCHES] = False
    chosen: list[Overlap] = []
    worth = np.ones(shared.shape[1])
    while len(chosen) < count and shared.any():
        best = int((shared @ worth).argmax())
        chosen.append((keyframes[nearest[best]], tiles[shared[best]]))
        worth[shared[best]] *= _SECOND_SIGHT
        shared[best] = False
    return chosen


def align(
    belief: SphericalBelief,
    at: Viewpoint,
    overlap: Overlap,
    coarsest: int = COARSE,
    gate_px: float = np.inf,
) -> Alignment:
    """Tracks patches from about the right pose, and fits the pose to those within a gate of it."""
    partner = overlap[0]
    pixels = overlap[1][:MOST_MATCHES]
    lens = at.lens(belief)
    view = at.view
    R_b_a, parallax = partner.seen_from(at, belief.inverse_depth)
    origin = at.position * belief.inverse_depth
    rays = lens.rays(pixels) @ at.R_world_camera.T
    guesses, sigmas = inverse_depths(belief.depths, belief.depth_spread, origin, rays)
    unsure_px = 3 * sigmas * np.linalg.norm(parallax) * lens.focal_px * view.scale
    coarsest = COARSE if unsure_px.max() > _FINE_REACH_PX else coarsest
    parallaxes = guesses[:, None] * parallax
    matches, found, correlations, sharpness = track(
        partner.view, view, pixels, (partner.lens(belief), lens), R_b_a, parallaxes, coarsest
    )
    if np.isfinite(gate_px):
        expected = partner.lens(belief).reproject(pixels, R_b_a.T, -parallaxes @ R_b_a, lens)
        moved = ((expected - matches.pixels_a) * matches.axes[:, 0]).sum(1)
        found &= np.abs(moved) * partner.view.scale < gate_px + unsure_px
    link = Link(partner, matches[found], guesses[found], matches[~found])
    fitted = fit_pose(belief, at, link, len(pixels), sigmas[found])
    nats = -np.log1p(-correlations[found].clip(0, 0.999)).sum() / max(found.sum(), 1)
    likeness = nats * fitted.agreeing / (len(pixels) + LEAST_MATCHES)
    return replace(fitted, sharpness=sharpness, likeness=likeness)


def fit_pose(
    belief: SphericalBelief, at: Viewpoint, link: Link, tried: int, sigmas: Array | None = None
) -> Alignment:
    """Gauss-Newton on the three angles, under weights that forget the outliers.

    The focal length is free while the outliers are found, or a wrong one would make many. Each
    patch's inverse depth is free by its sigma, and so is that of all together.
    """
    matches = link.matches
    scale = at.view.scale
    count = len(link.matches)
    if count < LEAST_MATCHES:
        return Alignment(link, at.R_world_camera, np.zeros((3, 3)), 0, 0, tried)
    sigmas = np.full(count, belief.depth_spread) if sigmas is None else sigmas
    R_b_a, parallax = link.partner.seen_from(at, belief.inverse_depth)
    guesses = np.broadcast_to(link.inverse_depths, count)
    lenses = link.partner.lens(belief), at.lens(belief)
    start, jacobian = matches.linearise(lenses, R_b_a, guesses[:, None] * parallax)
    by_depth = jacobian[..., BY_PARALLAX] @ parallax * sigmas[:, None]
    by_zoom = jacobian[..., FOCAL] - jacobian[..., BY_SOURCE][..., FOCAL]
    # The columns: three angles, the focal length, the common depth, the residual, and a zoom.
    table = np.dstack([jacobian[..., BY_TURN], jacobian[..., FOCAL], by_depth, start, by_zoom])
    residuals = start
    depths = np.zeros(count)
    prior = np.diag([*_DAMPING, 2.0, 0.0, 1.0])
    for _ in range(_ROUNDS):
        weights = robust_weights(residuals, matches.variances, scale, depths**2)[0]
        pull = weights * by_depth
        absorbed = np.einsum("ni,nij->nj", pull, table)
        absorbed /= (pull * by_depth).sum(1, keepdims=True) + 1 / (3 * TEMPERING)
        left = table - by_depth[..., None] * absorbed[:, None]
        sums = (table * weights[..., None]).reshape(-1, 7).T @ left.reshape(-1, 7) + prior
        solution = np.r_[-np.linalg.solve(sums[:5, :5], sums[:5, 5]), 1, 0]
        residuals = left @ solution
        depths = -absorbed @ solution / 2
    agreeing = (np.abs(residuals) < _AGREEING_PX / scale + 2 * matches.variances**0.5 * (0, 1)).all(
        1
    )
    corners = agreeing & (matches.variances[:, 1] * scale**2 < _CORNER_VARIANCE)
    zoom = _zoom(sums)
    by_common = sums[4].copy()
    sums -= np.outer(by_common, by_common) / by_common[4]
    turn = -np.linalg.solve(sums[:3, :3], sums[:3, 5])
    depth = -(by_common[:3] @ turn + by_common[5]) / by_common[4]
    excess = _excess(left @ np.r_[turn, 0, depth, 1, 0], matches.variances)
    link = replace(link, inverse_depths=guesses + sigmas * (solution[4] + 2 * depths))
    pose = at.R_world_camera @ exp(-turn)
    counts = int(agreeing.sum()), int(corners.sum()), tried
    return Alignment(link, pose, sums[:3, :3], *counts, float(np.sqrt(excess)) * scale, zoom)


def _zoom(sums: Array) -> float:
    """From the normal equations of `fit_pose`. 0 unless it is beyond chance."""
    free = [0, 1, 2, 3, 4, 6]
    covariance = np.linalg.inv(sums[np.ix_(free, free)])
    zoom = -covariance[-1] @ sums[free, 5]
    return float(zoom) if zoom**2 > _ZOOM_CHI2 * covariance[-1, -1] else 0.0


def robust_weights(
    residuals: Array, variances: Array, scale: float, more_chi2: Array
) -> tuple[Array, float]:
    """Cauchy weights for one link's residuals (n, 2), and its unexplained variance.

    Each variance gains what the link's median residual shows beyond the patches' own noise. So a
    link that the model cannot explain, a false one above all, loses its say as a whole.
    """
    excess = _excess(residuals, variances)
    total = variances + max(excess, (LEAST_ERROR_PX / scale) ** 2)
    chi2 = (residuals**2 / total).sum(1) + more_chi2
    return 1 / (total * (1 + chi2[:, None] / CAUCHY_CHI2) * TEMPERING), excess


def _excess(residuals: Array, variances: Array) -> float:
    middle = len(residuals) // 2
    typical = np.partition(residuals[:, 0] ** 2, middle)[middle] / _MEDIAN_OF_SQUARE
    return float(max(typical - np.partition(variances[:, 0], middle)[middle], 0.0))
