"""Keyframes, and the links that align two of them together by the points that both show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from learn_to_look.estimation.patches import Matches, track
from learn_to_look.estimation.view import TILE_PX, View
from learn_to_look.geometry.arrays import Array, scattered, transposed
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import exp

MOST_MATCHES = 64
LEAST_MATCHES = 5
TEMPERING = 3.0  # neighbouring patches share their errors, so each counts for this much less

_NEIGHBOURS = 10
_LEAST_ERROR_PX = 0.03  # of the picture: interpolation is no better than this
_CORNER_VARIANCE = 0.3**2  # of the picture
_POSE_DAMPING = np.diag([1e2, 1e2, 1e2, 1.0])
_MEDIAN_OF_SQUARE = 0.455  # of a standard normal variable


@dataclass(eq=False)
class Keyframe:
    """A picture that is kept, with its pose and how that pose follows the parameters."""

    view: View
    trail: Array
    R_world_camera: Array
    pose_by_parameters: Array  # (3, parameters)
    pose_covariance: Array  # given the parameters
    motor_error_covariance: Array  # of the pose's difference from the motor model's
    links: list[Link] = field(default_factory=list)
    linked_at_focal_px: float = 0.0  # 0 asks for new links


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A link's cost around one lens and rotation, and its residuals there."""

    lens_parameters: Array
    R_b_a: Array
    hessian: Array
    gradient: Array
    directions_b: Array
    strays_px: Array  # see `parallax.strays_px`


@dataclass(eq=False)
class Link:
    """Matches between a `partner`, as picture a, and the picture that holds the link, as b."""

    partner: Keyframe
    matches: Matches
    quadratic: Quadratic | None = None


@dataclass(frozen=True, eq=False)
class Alignment:
    """A link with the pose that it alone gives its picture, and how many patches agree on that."""

    link: Link
    R_world_camera: Array
    information: Array  # of that pose, in the camera's frame
    agreeing: int
    corners: int  # those of them that are pinned both ways
    tried: int
    sharpness: float = 1.0
    likeness: float = 0.0  # for each patch tried: tells the true place from a look-alike

    @property
    def confirms(self) -> bool:
        """Enough for a pose that was expected."""
        return self.agreeing >= min(max(0.25 * self.tried, LEAST_MATCHES), 2 * LEAST_MATCHES)

    @property
    def convinces(self) -> bool:
        """Enough for a pose that was searched for. Edges alone match anywhere along them."""
        ample = self.agreeing >= max(2 * LEAST_MATCHES, 0.3 * self.tried)
        return ample and self.corners >= LEAST_MATCHES


Overlap: TypeAlias = tuple[Keyframe, Array]  # with the pixels of the other picture that it shows


def overlaps(
    view: View, R_world_camera: Array, keyframes: Sequence[Keyframe], lens: Lens, count: int
) -> list[Overlap]:
    """Keyframes that between them share most of a picture's texture."""
    if not keyframes:
        return []
    R_a_b = transposed(np.array([each.R_world_camera for each in keyframes])) @ R_world_camera
    nearest = np.argsort(-R_a_b[:, 2, 2], kind="stable")[:_NEIGHBOURS]
    pixels = lens.transfer(view.tile_centres, R_a_b[nearest])
    shared = lens.contains(pixels, 0.6 * TILE_PX / view.scale)
    for row, index in enumerate(nearest):
        shared[row] &= keyframes[index].view.is_textured_at(pixels[row])
    shared[shared.sum(1) < LEAST_MATCHES] = False
    chosen: list[Overlap] = []
    worth = np.ones(shared.shape[1])
    while len(chosen) < count and shared.any():
        best = int((shared @ worth).argmax())
        chosen.append((keyframes[nearest[best]], view.tile_centres[shared[best]]))
        worth[shared[best]] *= 0.2
        shared[best] = False
    return chosen


def align(
    view: View,
    R_world_camera: Array,
    overlap: Overlap,
    lens: Lens,
    coarsest: int,
    patches: int = MOST_MATCHES,
    gate_px: float = np.inf,
) -> Alignment:
    """Tracks patches from about the right pose, and fits the pose to those within a gate of it."""
    partner, pixels = overlap
    if len(pixels) > patches:
        pixels = pixels[scattered(len(pixels))[:patches]]
    R_b_a = R_world_camera.T @ partner.R_world_camera
    matches, correlations, sharpness = track(partner.view, view, pixels, lens, R_b_a, coarsest)
    if np.isfinite(gate_px) and len(matches):
        moved = lens.transfer(matches.pixels_a, R_b_a) - matches.pixels_b
        near = np.abs((moved * matches.axes[:, 0]).sum(1)) * view.scale < gate_px
        matches, correlations = matches[near], correlations[near]
    found = fit_pose(Link(partner, matches), R_b_a, lens, len(pixels))
    nats = -np.log1p(-correlations.clip(0, 0.999)).sum() / max(len(matches), 1)
    return replace(found, sharpness=sharpness, likeness=nats * found.agreeing / (len(pixels) + 5))


def fit_pose(link: Link, R_b_a: Array, lens: Lens, tried: int) -> Alignment:
    """Gauss-Newton on the three angles, under weights that forget the outliers.

    The focal length is free while the outliers are found, or a wrong one would make many.
    """
    matches, scale = link.matches, link.partner.view.scale
    turn, information, agreeing = np.zeros(3), np.zeros((3, 3)), np.zeros(len(matches), bool)
    if len(matches) >= LEAST_MATCHES:
        start, jacobian = matches.linearise(lens, R_b_a)
        design, residuals = jacobian[..., [8, 9, 10, 0]].reshape(-1, 4), start
        for _ in range(5):
            weighted = design.T * robust_weights(residuals, matches.variances, scale).ravel()
            hessian, gradient = weighted @ design + _POSE_DAMPING, weighted @ start.ravel()
            residuals = start - (design @ np.linalg.solve(hessian, gradient)).reshape(-1, 2)
        gate_px = 1 / scale + 2 * np.sqrt(matches.variances) * (0, 1)
        agreeing = (np.abs(residuals) < gate_px).all(1)
        information = hessian[:3, :3]
        turn = -np.linalg.solve(information, gradient[:3])
    R_world_camera = link.partner.R_world_camera @ (exp(turn) @ R_b_a).T
    corners = agreeing & (matches.variances[:, 1] * scale**2 < _CORNER_VARIANCE)
    return Alignment(
        link, R_world_camera, information, int(agreeing.sum()), int(corners.sum()), tried
    )


def robust_weights(residuals: Array, variances: Array, scale: float) -> Array:
    """Cauchy weights for one link's residuals (n, 2).

    Each variance gains what the link's median residual shows beyond the patches' own noise. So a
    link that the model cannot explain, a false one above all, loses its say as a whole.
    """
    middle = len(residuals) // 2
    typical = np.partition(residuals[:, 0] ** 2, middle)[middle] / _MEDIAN_OF_SQUARE
    excess = typical - np.partition(variances[:, 0], middle)[middle]
    total = variances + max(excess, (_LEAST_ERROR_PX / scale) ** 2)
    surprise = (residuals**2 / total).sum(1, keepdims=True)
    weights: Array = 1 / (total * (1 + surprise / 6) * TEMPERING)
    return weights
