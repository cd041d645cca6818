"""The cost of one keyframe's links, as a quadratic that serves until the values have moved.

A landmark is a patch of the keyframe b that holds the links. Each partner a shows it at

    project_a(R_a_b ray_b + (1 + d) parallax)

where the parallax is b's position in a, times the room's typical inverse depth. Residuals are in
pixels, since residuals between rays let the focal length collapse.

The local variables are all lenses, the readout time, the log of the typical inverse depth as a
depth camera reads it, the room's `depths`, and then a turn, Exp(w) R_a_b, and a parallax for each
link.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.depths import Depths, Structure
from learn_to_look.estimation.spherical.graph.factors.sightings import DISPARITY_PX_M, Sightings
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import LENS_NAMES
from learn_to_look.geometry.rotations import exp, hat

_MOST_PASSES, _LINEAR_PX = 3, 0.03  # of the picture: what a depth's change may leave beyond linear
_NUDGE = 1e-3  # of d


@dataclass(frozen=True, eq=False)
class Site:
    """The local variables of one keyframe, or of a stack of them."""

    shared: Array  # those that come before the links'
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
    landmark = structure.landmark
    room = slice(head.layout.depth_scale.stop, sites.shared.shape[1])
    model = _Model(seen, structure, sites, head)
    depths, design, bending = model.linearised(np.concatenate(guesses))
    design[..., room] = depths.by_depth[..., None] * depths.by_room[landmark, None]

    # The more parallax, the better the depths are known, and the more their integral costs.
    pull = depths.weights * depths.by_depth
    by_match = np.einsum("ni,nij->nj", depths.variances[landmark, None] * pull, bending)
    occam = np.add.reduceat(by_match, structure.first_matches)
    growth = np.repeat(occam[:, None] / (depths.freedom.sum(1)[:, None, None] + 1e-30), 2, 1)
    growth[..., room][..., :2] = np.eye(2)
    occam[:, room][:, :2] = depths.freedom
    curvatures = transposed(growth) @ (depths.information[..., None] * growth)

    design = design.reshape(pull.size, -1)
    couplings = csr_matrix((pull.ravel(), (landmark.repeat(2), np.arange(pull.size)))) @ design
    slopes = depths.eliminate(couplings)
    weighted = design * depths.weights.reshape(-1, 1)
    expansions = []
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
                model.rays[its].copy(),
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
        self._seen = seen
        self._structure = structure
        self._head = head
        own = structure.holder[structure.landmark], seen.link
        self._parallax = sites.parallax[own]
        self._shared = sites.shared.shape[1]
        # A rolling shutter takes each row at another time.
        self._sweep = np.einsum("nc,nci->ni", seen.rows * (-1, 1), sites.spins[own])
        readout_s = head.mean[head.layout.readout]
        self._shear = exp(readout_s * self._sweep) if self._sweep.any() else np.eye(3)
        R_a_b = self._shear @ sites.R_a_b[own]

        landmarks = len(structure.holder)
        pixels = np.zeros((landmarks, 2))
        cameras = np.zeros(landmarks, int)
        pixels[structure.landmark] = seen.pixels_b
        cameras[structure.landmark] = seen.cameras[:, 1]
        self.rays = np.zeros((landmarks, 3))  # each in its own keyframe
        by_lenses = np.zeros((landmarks, 3, head.layout.lens.stop))
        for camera, its, entries in self._by_camera(cameras):
            lens = head.of(camera).lens
            self.rays[its], by_lenses[its, :, entries] = lens.rays_jacobian(pixels[its])
        self._turned = np.einsum("nij,nj->ni", R_a_b, self.rays[structure.landmark])
        # How the point in a follows b's lens, and a turn of the link:
        self._by_source, self._by_turn = R_a_b @ by_lenses[structure.landmark], -hat(self._turned)
        self._read = np.flatnonzero(seen.disparities)
        read = structure.landmark[self._read]
        along = self.rays[read, 2]
        self._typical_px = DISPARITY_PX_M * head.inverse_depth / head.depth_scale / along
        self._log_along_by_lenses = by_lenses[read, 2] / along[:, None]

    def linearised(self, d: Array) -> tuple[Depths, Array, Array]:
        """The depths, the residuals' Jacobian at them, and that Jacobian's derivative by d."""
        landmark = self._structure.landmark
        room = self._head.mean[self._head.layout.depths]
        lengths = np.linalg.norm(self._parallax, axis=1)
        for passes_left in reversed(range(_MOST_PASSES)):
            residuals, by_parallax, design = self._at(d[landmark])
            by_depth = np.einsum("nij,nj->ni", by_parallax, self._parallax)
            by_depth[self._read, 0] = self._typical_px
            at_typical = residuals - by_depth * d[landmark, None]
            depths = Depths(self._structure, room, at_typical, by_depth, self._seen.variances)
            change = (depths.means - d)[landmark]
            beyond_px = (change * lengths) ** 2 * np.abs(by_parallax[:, 0]).max(1)
            if not passes_left or np.mean(beyond_px > _LINEAR_PX) < 0.1:
                break
            d = depths.means
        if not (lengths.any() or self._read.size):
            return depths, design, np.zeros_like(design)
        bending = (self._at(d[landmark] + _NUDGE)[2] - design) / _NUDGE
        return depths, design + change[:, None, None] * bending, bending

    def _at(self, d: Array) -> tuple[Array, Array, Array]:
        """The residuals, and their derivatives by the parallax and by the local variables."""
        seen = self._seen
        head = self._head
        count = len(d)
        points = self._turned + (1 + d)[:, None] * self._parallax
        misses = np.zeros((count, 2))
        by_parallax = np.zeros((count, 2, 3))
        design = np.zeros((count, 2, self._shared + 6 * MOST_LINKS))
        for camera, its, entries in self._by_camera(seen.cameras[:, 0]):
            lens = head.of(camera).lens
            misses[its] = lens.project(points[its]) - seen.pixels_a[its]
            by_lens, by_point = lens.jacobians(points[its])
            design[its, :, entries] = seen.axes[its] @ by_lens
            by_parallax[its] = seen.axes[its] @ by_point
        design[..., head.layout.lens] += by_parallax @ self._by_source
        by_link = np.zeros((count, 2, 6))
        by_link[..., :3] = by_parallax @ self._by_turn
        if self._sweep.any():
            design[..., head.layout.readout.start] = np.einsum(
                "nij,nj->ni", by_link[..., :3], self._sweep
            )
            by_link[..., :3] = by_link[..., :3] @ self._shear
        by_link[..., 3:] = (1 + d)[:, None, None] * by_parallax
        design[..., self._shared :].reshape(count, 2, MOST_LINKS, 6)[
            np.arange(count), :, seen.link
        ] = by_link
        residuals = np.einsum("nij,nj->ni", seen.axes, misses)
        disparities = (1 + d[self._read]) * self._typical_px
        residuals[self._read, 0] = disparities - seen.disparities[self._read]
        design[self._read, 0, head.layout.depth_scale.start] = disparities
        design[self._read, 0, head.layout.lens] = -disparities[:, None] * self._log_along_by_lenses
        return residuals, by_parallax, design

    def _by_camera(self, cameras: Array) -> Iterator[tuple[int, Array | slice, slice]]:
        """Each camera, which rows are its own, and where its lens stands."""
        count = self._head.camera_count
        for camera in range(count):
            entries = slice(len(LENS_NAMES) * camera, len(LENS_NAMES) * (camera + 1))
            yield camera, cameras == camera if count > 1 else slice(None), entries
