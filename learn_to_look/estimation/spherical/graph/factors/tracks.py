"""The image match of a camera that travels: each landmark is a point, seen in many keyframes.

    pixel = project(R_k' (R_0 (x, y, 1) + rho (c_0 - c_k)))

Keyframe 0 is the first that shows the landmark, and c is a keyframe's position. The landmark's x, y
and inverse depth rho are solved for at each linearisation, and then eliminated.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learn_to_look.estimation.spherical.graph.gaussian import Quadratic
from learn_to_look.estimation.spherical.graph.variables import Terms, Values
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import hat, log

_STUDENT_DEGREES = 4
_TEMPERING = 3.0  # so many sightings count as one: a feature drifts alike in neighbouring views
_MEDIAN_CHI = 1.177  # of the length of a standard normal pair
_USUAL_INVERSE_DEPTH = 2.0  # per metre: the first guess
_INVERSE_DEPTH_SIGMA = 10.0  # per metre; only a turn on the spot needs it
_FIRST_STEPS = 5  # of Gauss-Newton for the landmarks, from the first guess
_LATER_STEPS = 2  # from their last solution
_LONGEST_STEP = (0.1, 0.1, 5)  # in x, y and rho: a false track must not throw its point far
_STALE_CHI2 = 30.0  # an expansion serves until its variables have moved by this much
_STALE_STEP = 0.003  # or any keyframe by this, in radians or metres


@dataclass(frozen=True, eq=False)
class Tracks:
    """The n sightings of l landmarks: a row for each, in the order of the landmarks."""

    landmark: Array  # (n,)
    keyframe: Array  # (n,)
    feature: Array  # (n,): its index among that keyframe's features
    pixels: Array  # (n, 2)
    blurs: Array  # (n,): what each one's noise is multiplied by

    @cached_property
    def firsts(self) -> Array:
        """Each landmark's first row."""
        return np.flatnonzero(np.diff(self.landmark, prepend=-1))

    def summed(self, values: Array) -> Array:
        """Returns the sums (l, ...) of values (n, ...) over each landmark's rows."""
        return np.asarray(np.add.reduceat(values, self.firsts))


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The triangulated landmarks, and how well they fit their sightings."""

    places: Array  # (l, 3): in the world
    sigmas: Array  # (l,): of each one's distance, as a share
    misses_px: Array  # (n,): each sighting's reprojection error
    noise_px: float  # the sigma that those errors show, for a blur of one


class TrackFactor:
    """The reprojection error of the tracks, under Student's tails with nu degrees of freedom.

        r = (predicted - pixel) / (noise_px blur)
        cost = (nu + 2) / 2 sum(log(1 + |r|^2 / nu)) / tempering

    `noise_px` is one sigma of a feature whose blur is one. The factor's local variables are the
    lens, and then a turn and a position of each keyframe.
    """

    def __init__(self, tracks: Tracks, noise_px: float) -> None:
        self.tracks = tracks
        self.noise_px = noise_px
        self._points: Array | None = None  # x, y and rho, as they were last solved for
        self._expansion: tuple[Values, Quadratic] | None = None

    def linearise(self, values: Values) -> Terms:
        quadratic, moved = self._expansion_near(values)
        jacobian = _local_jacobian(values)
        gradient = (quadratic.gradient + quadratic.hessian @ moved) @ jacobian
        hessian = jacobian.T @ quadratic.hessian @ jacobian
        return Terms.dense(quadratic.cost_at(moved), gradient, hessian)

    def landmarks(self, values: Values) -> Landmarks:
        """Returns the landmarks, triangulated at these values."""
        tracks = self.tracks
        reprojection = self._triangulated(values)
        anchors = tracks.keyframe[tracks.firsts]
        rho = reprojection.points[:, 2]
        rays = np.einsum("lij,lj->li", values.R_world_cameras[anchors], reprojection.rays)
        places = values.positions[anchors] + rays / rho.clip(1e-3)[:, None]
        rho_variances = _TEMPERING * np.linalg.inv(reprojection.point_hessians)[:, 2, 2]
        sigmas = np.sqrt(rho_variances) / rho.clip(1e-9)
        misses = np.linalg.norm(reprojection.residuals, axis=1)
        lengths = np.bincount(tracks.landmark)[tracks.landmark]
        left = 1 - 3 / (2 * lengths)  # of a sighting's variance, once its landmark is fitted
        noise_px = self.noise_px * float(np.median(misses / np.sqrt(left))) / _MEDIAN_CHI
        return Landmarks(places, sigmas, misses * self.noise_px * tracks.blurs, noise_px)

    def _expansion_near(self, values: Values) -> tuple[Quadratic, Array]:
        """Returns an expansion that holds at these values, and the step from where it was made."""
        if self._expansion and self._expansion[0].head.lens_models == values.head.lens_models:
            there, quadratic = self._expansion
            turns = log(transposed(there.R_world_cameras) @ values.R_world_cameras)
            steps = np.column_stack([turns, values.positions - there.positions])
            moved = np.r_[values.head.lens.parameters - there.head.lens.parameters, steps.ravel()]
            is_near = np.abs(steps).max() < _STALE_STEP
            if is_near and moved @ quadratic.hessian @ moved < _STALE_CHI2:
                return quadratic, moved
        quadratic = self._triangulated(values).eliminated(len(values.keyframes))
        self._expansion = values, quadratic
        return quadratic, quadratic.at

    def _triangulated(self, values: Values) -> _Reprojection:
        """Solves for the points from their last solution, and returns the residuals there."""
        tracks = self.tracks
        points = self._points
        step_count = _LATER_STEPS
        if points is None:
            rays = values.head.lens.rays(tracks.pixels[tracks.firsts])
            points = np.insert(rays[:, :2] / rays[:, 2:], 2, _USUAL_INVERSE_DEPTH, axis=1)
            step_count = _FIRST_STEPS
        reprojection = _Reprojection(tracks, self.noise_px, values, points)
        for _ in range(step_count):
            reprojection = _Reprojection(
                tracks, self.noise_px, values, reprojection.points + reprojection.step
            )
        self._points = reprojection.points
        return reprojection


class _Reprojection:
    """The residuals (n, 2) and their Jacobians, in units of the noise.

    `points` (l, 3) holds each landmark's x, y and rho, in the keyframe that first shows it.
    """

    def __init__(self, tracks: Tracks, noise_px: float, values: Values, points: Array) -> None:
        self._tracks = tracks
        self.points = points
        lens: Lens = values.head.lens
        anchors = tracks.keyframe[tracks.firsts][tracks.landmark]
        R_camera_world = transposed(values.R_world_cameras)[tracks.keyframe]
        baselines = values.positions[anchors] - values.positions[tracks.keyframe]
        R_camera_anchor = R_camera_world @ values.R_world_cameras[anchors]
        by_point = np.dstack([R_camera_anchor[..., :2], R_camera_world @ baselines[..., None]])
        self.rays = np.insert(points[:, :2], 2, 1, axis=1)
        self._in_camera = np.einsum("nij,nj->ni", by_point, points[tracks.landmark])
        self._in_camera += R_camera_anchor[..., 2]
        self._R_camera_world = R_camera_world

        sigmas = noise_px * tracks.blurs
        self.residuals = (lens.project(self._in_camera) - tracks.pixels) / sigmas[:, None]
        self._chi2 = (self.residuals**2).sum(1)
        root_weights = np.sqrt((_STUDENT_DEGREES + 2) / (_STUDENT_DEGREES + self._chi2))
        self._weighted = root_weights[:, None] * self.residuals
        by_lens, by_place = lens.jacobians(self._in_camera)
        scales = (root_weights / sigmas)[:, None, None]
        self._by_lens = by_lens * scales
        self._by_place = by_place * scales
        self._by_point = self._by_place @ by_point
        self.point_hessians = tracks.summed(transposed(self._by_point) @ self._by_point)
        self.point_hessians += np.diag([1, 1, 1 / _INVERSE_DEPTH_SIGMA**2])
        self._point_gradients = tracks.summed(
            np.einsum("nri,nr->ni", self._by_point, self._weighted)
        )

    @property
    def step(self) -> Array:
        """The Gauss-Newton step (l, 3) of the points, each shortened to the longest allowed."""
        step = -np.linalg.solve(self.point_hessians, self._point_gradients[..., None])[..., 0]
        return np.asarray(step / np.abs(step / _LONGEST_STEP).max(1, keepdims=True).clip(1))

    def eliminated(self, keyframes: int) -> Quadratic:
        """Returns the cost in the local variables v, with the points p eliminated.

        With H_pp = L L' for each landmark, C = L^-1 H_pv and b = L^-1 g_p, the Schur complement is

            H = H_vv - C' C,    g = g_v - C' b,    cost = cost - b' b / 2
        """
        tracks = self._tracks
        lens_size = self._by_lens.shape[-1]
        by_position = -self.points[tracks.landmark, 2, None, None] * self._R_camera_world
        by_pose = self._by_place @ np.dstack([hat(self._in_camera), by_position])
        jacobians = np.dstack([self._by_lens, by_pose])
        size = lens_size + 6 * keyframes
        hessian = np.zeros((size, size))
        gradient = np.zeros(size)
        for keyframe in range(keyframes):
            entries = np.r_[:lens_size, lens_size + 6 * keyframe + np.arange(6)]
            in_keyframe = tracks.keyframe == keyframe
            rows = jacobians[in_keyframe].reshape(-1, len(entries))
            hessian[np.ix_(entries, entries)] += rows.T @ rows
            gradient[entries] += self._weighted[in_keyframe].ravel() @ rows

        whiteners = np.linalg.inv(np.linalg.cholesky(self.point_hessians))
        of_sightings = whiteners[tracks.landmark] @ transposed(self._by_point) @ jacobians
        of_poses = np.zeros((len(self.points), 3, keyframes, 6))
        of_poses[tracks.landmark, :, tracks.keyframe] = of_sightings[..., lens_size:]
        of_lens = tracks.summed(of_sightings[..., :lens_size]).reshape(-1, lens_size)
        couplings = np.hstack([of_lens, of_poses.reshape(len(of_lens), -1)])
        point_gradients = (whiteners @ self._point_gradients[..., None]).ravel()
        cost = (_STUDENT_DEGREES + 2) / 2 * np.log1p(self._chi2 / _STUDENT_DEGREES).sum()
        return Quadratic(
            np.zeros(size),
            (cost - point_gradients @ point_gradients / 2) / _TEMPERING,
            (gradient - point_gradients @ couplings) / _TEMPERING,
            (hessian - couplings.T @ couplings) / _TEMPERING,
        )


def _local_jacobian(values: Values) -> Array:
    """Returns d local variables / d step (lens + 6 keyframes, size)."""
    layout = values.head.layout
    kinematics = values.kinematics
    indices = np.arange(len(values.keyframes))[:, None]
    poses = np.zeros((len(indices), 6, values.size))
    poses[indices, np.arange(6), np.hstack([values.turn_entries, values.shift_entries])] = 1
    poses[:, 3:, layout.alpha] = kinematics.R_world_camera @ kinematics.shift_by_alpha
    poses[:, 3:, layout.offsets] = kinematics.R_world_camera @ kinematics.shift_by_offsets
    return np.vstack([np.eye(layout.lens.stop, values.size), *poses])
