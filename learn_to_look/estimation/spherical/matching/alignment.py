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
_TEMPERING = 3.0  # neighbouring patches share their errors, so each counts for this much less

_NEIGHBOURS = 10  # keyframes that are tried for overlap
_MARGIN_TILES = 0.6  # a patch needs this much room to the picture's edge
_SHARED_TILE_WORTH = 0.2  # the worth of a tile that a keyframe chosen earlier shows too
_LEAST_ERROR_PX = 0.03  # of the picture: interpolation is no better than this
_AGREEING_PX = 1.0  # of the picture
_CORNER_VARIANCE = 0.3**2  # of the picture: a patch that is this sure both ways is a corner
_FINE_REACH_PX = 2.0  # of the picture: tracking without the coarsest level reaches this far
_MEDIAN_OF_SQUARE = 0.455  # of a standard normal variable
CAUCHY_CHI2 = 6.0  # the chi^2 at which a match has half its weight
# The shares of the patches tried that must be inliers. They are low, since people may hide many.
_CONFIRMING_SHARE = 0.25  # at a pose that was expected
_CONVINCING_SHARE = 0.3  # at a pose that was searched for
# The precisions of the three angles and the log focal length, so that few matches give a number:
_DAMPING = (1e2, 1e2, 1e2, 1.0)
_ZOOM_CHI2 = 16.0  # four sigmas
_ROUNDS = 5  # of reweighting

# The columns of the system that `fit_pose` solves:
_TURN = slice(0, 3)
_FOCAL = 3
_COMMON_DEPTH = 4
_RESIDUAL = 5
_ZOOM = 6
_COLUMNS = 7
_UNKNOWNS = slice(0, _RESIDUAL)  # those that are free while the outliers are found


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
        """Whether enough patches agree to accept a pose that was expected."""
        needed = np.clip(_CONFIRMING_SHARE * self.tried, LEAST_MATCHES, 2 * LEAST_MATCHES)
        return bool(self.agreeing >= needed)

    def convinces(self, is_expected: bool = False) -> bool:
        """Returns whether enough patches agree to accept a pose that was searched for.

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
    """Returns up to `count` keyframes that between them share most of a picture's texture.

    `only_still` leaves out what is known to move, which an uncertain pose should not rest on.
    """
    if not keyframes:
        return []
    R_a_b = (
        transposed(np.array([keyframe.R_world_camera for keyframe in keyframes]))
        @ at.R_world_camera
    )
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
    # The choice is greedy, and prefers tiles that no keyframe chosen so far shows.
    chosen: list[Overlap] = []
    worth = np.ones(shared.shape[1])
    while len(chosen) < count and shared.any():
        best = int((shared @ worth).argmax())
        chosen.append((keyframes[nearest[best]], tiles[shared[best]]))
        worth[shared[best]] *= _SHARED_TILE_WORTH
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
    partner, shared_pixels = overlap
    pixels = shared_pixels[:MOST_MATCHES]
    lens = at.lens(belief)
    view = at.view
    R_b_a, parallax = partner.seen_from(at, belief.inverse_depth)
    origin = at.position * belief.inverse_depth
    rays = lens.rays(pixels) @ at.R_world_camera.T
    guesses, sigmas = inverse_depths(belief.depths, belief.depth_spread, origin, rays)
    unsure_px = 3 * sigmas * np.linalg.norm(parallax) * lens.focal_px * view.scale
    if unsure_px.max() > _FINE_REACH_PX:
        coarsest = COARSE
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
    """Fits a picture's three angles to a link, by Gauss-Newton with robust weights.

    The focal length is free while the outliers are found, or a wrong one would make many. Each
    patch's inverse depth is free by its sigma, and so is that of all together.
    """
    matches = link.matches
    scale = at.view.scale
    count = len(matches)
    if count < LEAST_MATCHES:
        return Alignment(link, at.R_world_camera, np.zeros((3, 3)), 0, 0, tried)
    sigmas = np.full(count, belief.depth_spread) if sigmas is None else sigmas
    R_b_a, parallax = link.partner.seen_from(at, belief.inverse_depth)
    guesses = np.broadcast_to(link.inverse_depths, count)
    lenses = link.partner.lens(belief), at.lens(belief)
    start, jacobian = matches.linearise(lenses, R_b_a, guesses[:, None] * parallax)
    by_depth = jacobian[..., BY_PARALLAX] @ parallax * sigmas[:, None]
    by_zoom = jacobian[..., FOCAL] - jacobian[..., BY_SOURCE][..., FOCAL]
    table = np.dstack([jacobian[..., BY_TURN], jacobian[..., FOCAL], by_depth, start, by_zoom])
    residuals = start
    depths = np.zeros(count)
    prior = np.diag([*_DAMPING, 2.0, 0.0, 1.0])
    for _ in range(_ROUNDS):
        weights = _robust_weights(residuals, matches.variances, scale, depths**2)
        # Each patch's own depth is eliminated by a Schur complement.
        pull = weights * by_depth
        absorbed = np.einsum("ni,nij->nj", pull, table)
        absorbed /= (pull * by_depth).sum(1, keepdims=True) + 1 / (3 * _TEMPERING)
        left = table - by_depth[..., None] * absorbed[:, None]
        weighted = (table * weights[..., None]).reshape(-1, _COLUMNS)
        normal = weighted.T @ left.reshape(-1, _COLUMNS) + prior
        step = -np.linalg.solve(normal[_UNKNOWNS, _UNKNOWNS], normal[_UNKNOWNS, _RESIDUAL])
        solution = np.r_[step, 1, 0]
        residuals = left @ solution
        depths = -absorbed @ solution / 2
    # A patch on an edge may be further off along its second axis, where it is less certain.
    tolerances = _AGREEING_PX / scale + 2 * matches.variances**0.5 * (0, 1)
    agreeing = (np.abs(residuals) < tolerances).all(1)
    corners = agreeing & (matches.variances[:, 1] * scale**2 < _CORNER_VARIANCE)
    turn, depth, information = _solve_at_fixed_lens(normal)
    excess = _excess(left @ np.r_[turn, 0, depth, 1, 0], matches.variances)
    return Alignment(
        replace(link, inverse_depths=guesses + sigmas * (solution[_COMMON_DEPTH] + 2 * depths)),
        at.R_world_camera @ exp(-turn),
        information,
        agreeing=int(agreeing.sum()),
        corners=int(corners.sum()),
        tried=tried,
        unexplained_px=float(np.sqrt(excess)) * scale,
        zoom=_zoom(normal),
    )


def _solve_at_fixed_lens(normal: Array) -> tuple[Array, float, Array]:
    """Returns the turn, the common depth and the turn's information, with the lens held."""
    by_common = normal[_COMMON_DEPTH]
    reduced = normal - np.outer(by_common, by_common) / by_common[_COMMON_DEPTH]
    information = reduced[_TURN, _TURN]
    turn = -np.linalg.solve(information, reduced[_TURN, _RESIDUAL])
    depth = -(by_common[_TURN] @ turn + by_common[_RESIDUAL]) / by_common[_COMMON_DEPTH]
    return turn, depth, information


def _zoom(normal: Array) -> float:
    """Returns the zoom that `fit_pose`'s normal equations give, or 0 if it is within chance."""
    free = [0, 1, 2, _FOCAL, _COMMON_DEPTH, _ZOOM]
    covariance = np.linalg.inv(normal[np.ix_(free, free)])
    zoom = -covariance[-1] @ normal[free, _RESIDUAL]
    return float(zoom) if zoom**2 > _ZOOM_CHI2 * covariance[-1, -1] else 0.0


def _robust_weights(residuals: Array, variances: Array, scale: float, more_chi2: Array) -> Array:
    """Returns Cauchy weights for one link's residuals (n, 2).

    Each variance gains what the link's median residual shows beyond the patches' own noise. So a
    link that the model cannot explain, a false one above all, loses weight as a whole.
    """
    excess = _excess(residuals, variances)
    total = variances + max(excess, (_LEAST_ERROR_PX / scale) ** 2)
    chi2 = (residuals**2 / total).sum(1) + more_chi2
    return np.asarray(1 / (total * (1 + chi2[:, None] / CAUCHY_CHI2) * _TEMPERING))


def _excess(residuals: Array, variances: Array) -> float:
    """Returns the variance that the median residual shows beyond the patches' own noise."""
    middle = len(residuals) // 2
    typical = np.partition(residuals[:, 0] ** 2, middle)[middle] / _MEDIAN_OF_SQUARE
    return float(max(typical - np.partition(variances[:, 0], middle)[middle], 0.0))
