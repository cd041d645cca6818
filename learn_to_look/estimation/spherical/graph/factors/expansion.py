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

_MOST_PASSES = 3  # of solving for the depths
_LINEAR_PX = 0.03  # of the picture: the second-order error that a depth's change may leave
_MOST_NONLINEAR = 0.1  # the share of the matches that may be left with more
_DIFFERENCE_STEP = 1e-3  # of d


@dataclass(frozen=True, eq=False)
class Site:
    """The local variables of one keyframe, or of a stack of them."""

    shared: Array  # those that come before the links' own
    R_a_b: Array  # (MOST_LINKS, 3, 3)
    parallax: Array  # (MOST_LINKS, 3)
    spins: Array  # (MOST_LINKS, 2, 3): of a and of b while they were read out, in a, per second

    def __getitem__(self, index: int | Array) -> Site:
        return Site(self.shared[index], self.R_a_b[index], self.parallax[index], self.spins[index])


@dataclass(frozen=True, eq=False)
class Expansion:
    """One keyframe's cost to second order in its v local variables, around a `site`."""

    sightings: Sightings
    lens_models: tuple[str, ...]
    site: Site
    cost: float
    gradient: Array  # (v,)
    hessian: Array  # (v, v)
    unexplained_px: Array  # (MOST_LINKS,): a link's noise beyond its patches' own, in the picture
    rays: Array  # (l, 3): of the landmarks, in the keyframe
    depths: Array  # (l,): d
    depth_variances: Array  # (l,)
    depths_by_variables: Array  # (l, v)


def expand(
    sightings: Sequence[Sightings], guesses: Sequence[Array], sites: Site, head: SphericalBelief
) -> list[Expansion]:
    """Returns the expansions of several keyframes, which is far quicker than one by one.

    `guesses` are of d. With the residuals r, their weights W and Jacobian J (2 n, v), the
    couplings C = by_depth' W J (l, v) and the depths' covariance S (l, l):

        gradient = J' W r,    hessian = J' W J - C' S C

    Each also gets its part of `_occam_terms`.
    """
    joined, structure = Sightings.joined(sightings)
    landmark = structure.landmark
    room = slice(head.layout.depth_scale.stop, sites.shared.shape[1])
    model = _Model(joined, structure, sites, head)
    depths, jacobian, jacobian_by_depth = model.linearised(np.concatenate(guesses))
    jacobian[..., room] = depths.by_depth[..., None] * depths.by_room[landmark, None]
    occam_gradients, occam_hessians = _occam_terms(depths, structure, jacobian_by_depth, room)

    weighted_by_depth = (depths.weights * depths.by_depth).ravel()
    count = len(weighted_by_depth)
    jacobian = jacobian.reshape(count, -1)
    couplings = csr_matrix((weighted_by_depth, (landmark.repeat(2), np.arange(count)))) @ jacobian
    slopes = depths.eliminate(couplings)
    weighted = jacobian * depths.weights.reshape(-1, 1)
    expansions = []
    for index, (matches, landmarks) in enumerate(structure.parts()):
        rows = slice(2 * matches.start, 2 * matches.stop)
        gradient = depths.residuals[matches].ravel() @ weighted[rows]
        hessian = weighted[rows].T @ jacobian[rows] + couplings[landmarks].T @ slopes[landmarks]
        slopes[landmarks, room] += depths.by_room[landmarks]
        expansions.append(
            Expansion(
                sightings=sightings[index],
                lens_models=head.lens_models,
                site=sites[index],
                cost=depths.costs[index],
                gradient=gradient + occam_gradients[index],
                hessian=(hessian + hessian.T) / 2 + occam_hessians[index],
                unexplained_px=depths.unexplained_px[index],
                rays=model.rays[landmarks].copy(),
                depths=depths.means[landmarks].copy(),
                depth_variances=depths.variances[landmarks].copy(),
                depths_by_variables=slopes[landmarks].astype(np.float32),
            )
        )
    return expansions


def _occam_terms(
    depths: Depths, structure: Structure, jacobian_by_depth: Array, room: slice
) -> tuple[Array, Array]:
    """Returns the gradients (h, v) and Hessians (h, v, v) of the depths' Occam factor.

    The more parallax, the better the depths are known, and the more their integral costs:

        gradient = sum over the matches of variance(d) by_depth' W (dJ / dd)

    For the logs of the swell and of the relief's sigma, it is their degrees of freedom instead.
    The Hessian takes each other variable to act as a change of both of those logs.
    """
    spreads = slice(room.start, room.start + 2)
    gains = depths.variances[structure.landmark, None] * (depths.weights * depths.by_depth)
    by_match = np.einsum("ni,nij->nj", gains, jacobian_by_depth)
    gradients = np.add.reduceat(by_match, structure.first_matches)
    total_freedom = depths.freedom.sum(1)[:, None, None] + 1e-30
    growth = np.repeat(gradients[:, None] / total_freedom, 2, 1)
    growth[..., spreads] = np.eye(2)
    gradients[:, spreads] = depths.freedom
    return gradients, transposed(growth) @ (depths.information[..., None] * growth)


class _Model:
    """The measurement model: where the partners should show the landmarks.

    A depth camera's reading should be the disparity (1 + d) times that at the typical depth.
    """

    def __init__(
        self, sightings: Sightings, structure: Structure, sites: Site, head: SphericalBelief
    ) -> None:
        self._sightings = sightings
        self._structure = structure
        self._head = head
        link_of = structure.holder[structure.landmark], sightings.link
        self._parallax = sites.parallax[link_of]
        self._shared = sites.shared.shape[1]
        # A rolling shutter takes each row at another time.
        self._sweep = np.einsum("nc,nci->ni", sightings.rows * (-1, 1), sites.spins[link_of])
        readout_s = head.mean[head.layout.readout]
        self._shear = exp(readout_s * self._sweep) if self._sweep.any() else np.eye(3)
        R_a_b = self._shear @ sites.R_a_b[link_of]

        landmarks = len(structure.holder)
        pixels = np.zeros((landmarks, 2))
        cameras = np.zeros(landmarks, int)
        pixels[structure.landmark] = sightings.pixels_b
        cameras[structure.landmark] = sightings.cameras[:, 1]
        self.rays = np.zeros((landmarks, 3))  # each in its own keyframe
        by_lenses = np.zeros((landmarks, 3, head.layout.lens.stop))
        for camera, chosen, entries in self._by_camera(cameras):
            lens = head.of(camera).lens
            self.rays[chosen], by_lenses[chosen, :, entries] = lens.rays_jacobian(pixels[chosen])
        self._turned = np.einsum("nij,nj->ni", R_a_b, self.rays[structure.landmark])
        # How the point in a follows b's lens, and a turn of the link:
        self._by_source = R_a_b @ by_lenses[structure.landmark]
        self._by_turn = -hat(self._turned)

        self._reading_rows = np.flatnonzero(sightings.disparities)
        read_landmarks = structure.landmark[self._reading_rows]
        ray_z = self.rays[read_landmarks, 2]
        self._typical_disparities = DISPARITY_PX_M * head.inverse_depth / head.depth_scale / ray_z
        self._log_z_by_lenses = by_lenses[read_landmarks, 2] / ray_z[:, None]

    def linearised(self, d: Array) -> tuple[Depths, Array, Array]:
        """Returns the depths, the residuals' Jacobian J (n, 2, v) at them, and dJ / dd (n, 2, v).

        It starts from the guess d (l,), and linearises again while the depths change much.
        """
        landmark = self._structure.landmark
        room = self._head.mean[self._head.layout.depths]
        lengths = np.linalg.norm(self._parallax, axis=1)
        for passes in range(1, _MOST_PASSES + 1):
            residuals, by_point_in_a, jacobian = self._at(d[landmark])
            by_depth = np.einsum("nij,nj->ni", by_point_in_a, self._parallax)
            by_depth[self._reading_rows, 0] = self._typical_disparities
            at_typical = residuals - by_depth * d[landmark, None]
            depths = Depths(self._structure, room, at_typical, by_depth, self._sightings.variances)
            change = (depths.means - d)[landmark]
            second_order_px = (change * lengths) ** 2 * np.abs(by_point_in_a[:, 0]).max(1)
            if passes == _MOST_PASSES or np.mean(second_order_px > _LINEAR_PX) < _MOST_NONLINEAR:
                break
            d = depths.means
        if not (lengths.any() or self._reading_rows.size):
            return depths, jacobian, np.zeros_like(jacobian)
        _, _, nearer_jacobian = self._at(d[landmark] + _DIFFERENCE_STEP)
        jacobian_by_depth = (nearer_jacobian - jacobian) / _DIFFERENCE_STEP
        return depths, jacobian + change[:, None, None] * jacobian_by_depth, jacobian_by_depth

    def _at(self, d: Array) -> tuple[Array, Array, Array]:
        """Returns the residuals (n, 2) at each match's d (n,), and two Jacobians.

        They are by the point in a (n, 2, 3), and by the local variables (n, 2, v).
        """
        sightings = self._sightings
        head = self._head
        count = len(d)
        points = self._turned + (1 + d)[:, None] * self._parallax
        errors_px = np.zeros((count, 2))
        by_point_in_a = np.zeros((count, 2, 3))
        jacobian = np.zeros((count, 2, self._shared + 6 * MOST_LINKS))
        for camera, chosen, entries in self._by_camera(sightings.cameras[:, 0]):
            lens = head.of(camera).lens
            errors_px[chosen] = lens.project(points[chosen]) - sightings.pixels_a[chosen]
            by_lens, by_point = lens.jacobians(points[chosen])
            jacobian[chosen, :, entries] = sightings.axes[chosen] @ by_lens
            by_point_in_a[chosen] = sightings.axes[chosen] @ by_point
        jacobian[..., head.layout.lens] += by_point_in_a @ self._by_source
        by_link = np.zeros((count, 2, 6))
        by_link[..., :3] = by_point_in_a @ self._by_turn
        if self._sweep.any():
            jacobian[..., head.layout.readout.start] = np.einsum(
                "nij,nj->ni", by_link[..., :3], self._sweep
            )
            by_link[..., :3] = by_link[..., :3] @ self._shear
        by_link[..., 3:] = (1 + d)[:, None, None] * by_point_in_a
        by_links = jacobian[..., self._shared :].reshape(count, 2, MOST_LINKS, 6)  # a view
        by_links[np.arange(count), :, sightings.link] = by_link
        residuals = np.einsum("nij,nj->ni", sightings.axes, errors_px)

        rows = self._reading_rows
        disparities = (1 + d[rows]) * self._typical_disparities
        residuals[rows, 0] = disparities - sightings.disparities[rows]
        jacobian[rows, 0, head.layout.depth_scale.start] = disparities
        jacobian[rows, 0, head.layout.lens] = -disparities[:, None] * self._log_z_by_lenses
        return residuals, by_point_in_a, jacobian

    def _by_camera(self, cameras: Array) -> Iterator[tuple[int, Array | slice, slice]]:
        """Yields each camera, the rows of `cameras` that name it, and the entries of its lens."""
        count = self._head.camera_count
        for camera in range(count):
            rows = cameras == camera if count > 1 else slice(None)  # a slice makes no copies
            yield camera, rows, slice(len(LENS_NAMES) * camera, len(LENS_NAMES) * (camera + 1))
