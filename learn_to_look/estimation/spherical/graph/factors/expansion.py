"""The cost of one keyframe's links, as a quadratic that serves until the values have moved.

A landmark is a patch of the keyframe b that holds the links. Each partner a shows it at

    project_a(R_a_b ray_b + (1 + d) parallax)

where the parallax is b's position in a, times the room's typical inverse depth. Residuals are in
pixels, since residuals between rays let the focal length collapse.

The local variables are all lenses, the readout time, the room's `depths`, and then a turn,
Exp(w) R_a_b, and a parallax for each link.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.depths import Depths, Structure
from learn_to_look.estimation.spherical.graph.factors.sightings import Sightings
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import BY_LENS, BY_PARALLAX, BY_SOURCE, BY_TURN
from learn_to_look.geometry.rotations import exp

_MOST_PASSES, _LINEAR_PX = 3, 0.03  # of the picture: what a depth's change may leave beyond linear
_NUDGE = 1e-3  # of d


@dataclass(frozen=True, eq=False)
class Site:
    """The local variables of one keyframe, or of a stack of them."""

    shared: Array  # the lenses, the readout time and the room's depths
    R_a_b: Array  # (MOST_LINKS, 3, 3)
    parallax: Array  # (MOST_LINKS, 3)
    spins: Array  # (MOST_LINKS, 2, 3): of a and of b while they were read out, in a, per second

    def __getitem__(self, index: int | Array) -> Site:
        return Site(*(values[index] for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Expansion:
    sightings: Sightings
    lens_models: tuple[str, ...]
    site: Site
    cost: float
    gradient: Array
    hessian: Array
    unexplained_px: Array  # each link's noise beyond its patches' own, in the picture
    # Of each landmark:
    rays: Array
    depths: Array  # d
    depth_variances: Array
    depths_by_variables: Array


def expand(
    each: Sequence[Sightings], guesses: Sequence[Array], sites: Site, head: SphericalBelief
) -> list[Expansion]:
    """Several keyframes at once, which is far quicker than one by one. `guesses` are of d."""
    seen, structure = Sightings.joined(each)
    landmark, room = structure.landmark, slice(head.layout.readout.stop, sites.shared.shape[1])
    model = _Model(seen, structure, sites, head)
    depths, design, bending = model.linearised(np.concatenate(guesses))
    design[..., room] = depths.by_depth[..., None] * depths.by_room[landmark, None]

    # The more parallax, the better the depths are known, and the more their integral costs.
    pull = depths.weights * depths.by_depth
    by_match = np.einsum("ni,nij->nj", depths.variances[landmark, None] * pull, bending)
    occam = np.add.reduceat(by_match, structure.first_matches)
    growth = np.repeat(occam[:, None] / (depths.freedom.sum(1)[:, None, None] + 1e-30), 2, 1)
    growth[..., room][..., :2], occam[:, room][:, :2] = np.eye(2), depths.freedom
    curvatures = transposed(growth) @ (depths.information[..., None] * growth)

    design = design.reshape(pull.size, -1)
    couplings = csr_matrix((pull.ravel(), (landmark.repeat(2), np.arange(pull.size)))) @ design
    slopes, weighted = depths.eliminate(couplings), design * depths.weights.reshape(-1, 1)
    rays, expansions = model.rays(), []
    for index, (matches, its) in enumerate(structure.parts()):
        rows = slice(2 * matches.start, 2 * matches.stop)
        hessian = weighted[rows].T @ design[rows] + couplings[its].T @ slopes[its]
        slopes[its, room] += depths.by_room[its]
        expansions.append(
            Expansion(
                each[index],
                head.lens_models,
                sites[index],
                depths.costs[index],
                depths.residuals[matches].ravel() @ weighted[rows] + occam[index],
                (hessian + hessian.T) / 2 + curvatures[index],
                depths.unexplained_px[index],
                rays[its].copy(),
                depths.means[its].copy(),
                depths.variances[its].copy(),
                slopes[its].astype(np.float32),
            )
        )
    return expansions


class _Model:
    """Where the partners should show the landmarks."""

    def __init__(
        self, seen: Sightings, structure: Structure, sites: Site, head: SphericalBelief
    ) -> None:
        self._seen, self._structure, self._head = seen, structure, head
        own = structure.holder[structure.landmark], seen.link
        self._parallax, self._shared = sites.parallax[own], sites.shared.shape[1]
        # A rolling shutter takes each row at another time.
        self._sweep = np.einsum("nc,nci->ni", seen.rows * (-1, 1), sites.spins[own])
        readout_s = head.mean[head.layout.readout]
        self._shear = exp(readout_s * self._sweep) if self._sweep.any() else np.eye(3)
        self._R_a_b = self._shear @ sites.R_a_b[own]

    def rays(self) -> Array:
        """Of the landmarks, each in its own keyframe."""
        seen, rays = self._seen, np.zeros((len(self._structure.holder), 3))
        for camera in np.unique(seen.cameras[:, 1]).tolist():
            its = seen.cameras[:, 1] == camera
            rays[self._structure.landmark[its]] = self._head.of(camera).lens.rays(
                seen.pixels_b[its]
            )
        return rays

    def linearised(self, d: Array) -> tuple[Depths, Array, Array]:
        """The depths, the residuals' Jacobian at them, and that Jacobian's derivative by d."""
        landmark, room = self._structure.landmark, self._head.mean[self._head.layout.depths]
        lengths = np.linalg.norm(self._parallax, axis=1)
        for passes_left in reversed(range(_MOST_PASSES)):
            residuals, by_parallax, design = self._at(d[landmark])
            by_depth = np.einsum("nij,nj->ni", by_parallax, self._parallax)
            at_typical = residuals - by_depth * d[landmark, None]
            depths = Depths(self._structure, room, at_typical, by_depth, self._seen.variances)
            change = (depths.means - d)[landmark]
            beyond_px = (change * lengths) ** 2 * np.abs(by_parallax[:, 0]).max(1)
            if not passes_left or np.mean(beyond_px > _LINEAR_PX) < 0.1:
                break
            d = depths.means
        if not lengths.any():
            return depths, design, np.zeros_like(design)
        bending = (self._at(d[landmark] + _NUDGE)[2] - design) / _NUDGE
        return depths, design + change[:, None, None] * bending, bending

    def _at(self, d: Array) -> tuple[Array, Array, Array]:
        """The residuals, and their derivatives by the parallax and by the local variables."""
        seen, head, count = self._seen, self._head, len(d)
        parallax, pairs = (1 + d)[:, None] * self._parallax, seen.cameras @ (head.camera_count, 1)
        residuals, by_parallax = np.zeros((count, 2)), np.zeros((count, 2, 3))
        by_link = np.zeros((count, 2, 6))
        design = np.zeros((count, 2, self._shared + 6 * MOST_LINKS))
        for pair in np.unique(pairs).tolist():
            its = pairs == pair if head.camera_count > 1 else slice(None)
            a, b = divmod(pair, head.camera_count)
            pixels, jacobian = head.of(a).lens.reproject_jacobian(
                seen.pixels_b[its, None], self._R_a_b[its], parallax[its, None], head.of(b).lens
            )
            jacobian = seen.axes[its] @ jacobian[:, 0]
            residuals[its] = np.einsum(
                "nij,nj->ni", seen.axes[its], pixels[:, 0] - seen.pixels_a[its]
            )
            lens_a, lens_b = (
                slice(BY_LENS.stop * each, BY_LENS.stop * (each + 1)) for each in (a, b)
            )
            design[its, :, lens_a] = jacobian[..., BY_LENS] - jacobian[..., BY_SOURCE]
            design[its, :, lens_b] += jacobian[..., BY_SOURCE]
            by_link[its, :, :3], by_parallax[its] = (
                jacobian[..., BY_TURN],
                jacobian[..., BY_PARALLAX],
            )
        if self._sweep.any():
            design[..., head.layout.readout.start] = np.einsum(
                "nij,nj->ni", by_link[..., :3], self._sweep
            )
            by_link[..., :3] = by_link[..., :3] @ self._shear
        by_link[..., 3:] = (1 + d)[:, None, None] * by_parallax
        design[..., self._shared :].reshape(count, 2, MOST_LINKS, 6)[
            np.arange(count), :, seen.link
        ] = by_link
        return residuals, by_parallax, design
