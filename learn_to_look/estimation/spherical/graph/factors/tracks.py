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
_USUAL_INVERSE_DEPTH, _INVERSE_DEPTH_SIGMA = (
    2.0,
    10.0,
)  # per metre; only a turn on the spot needs it
_FIRST_ROUNDS, _LATER_ROUNDS = 5, 2  # of placing the landmarks
_STALE_CHI2, _STALE_STEP = 30.0, 0.003  # in radians and metres: an expansion serves up to these


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each sighting, in the order of the landmarks."""

    landmark: Array
    keyframe: Array
    feature: Array
    pixels: Array
    blurs: Array

    @cached_property
    def firsts(self) -> Array:
        """Each landmark's first row."""
        return np.flatnonzero(np.diff(self.landmark, prepend=-1))

    def summed(self, values: Array) -> Array:
        """Over each landmark's rows."""
        return np.asarray(np.add.reduceat(values, self.firsts))


@dataclass(frozen=True, eq=False)
class Landmarks:
    """For each: its place in the world, and one sigma of its distance, as a share."""

    places: Array
    sigmas: Array
    misses_px: Array  # for each sighting
    noise_px: float  # that those show, for a blur of one


class TrackFactor:
    """`noise_px` is one sigma of a feature whose blur is one.

    Its local variables are the lens, and then a turn and a position of each keyframe.
    """

    def __init__(self, tracks: Tracks, noise_px: float) -> None:
        self.tracks = tracks
        self.noise_px = noise_px
        self._points: Array | None = None  # x, y and rho, as they were last solved for
        self._expansion: tuple[Values, Quadratic] | None = None

    def linearise(self, values: Values) -> Terms:
        quadratic, moved = self._near(values)
        chain = _chain(values)
        gradient = (quadratic.gradient + quadratic.hessian @ moved) @ chain
        hessian = chain.T @ quadratic.hessian @ chain
        everything = np.arange(values.size)
        nothing = np.zeros((1, 0), int)
        return Terms(quadratic.cost_at(moved), everything, nothing, gradient[None], hessian[None])

    def landmarks(self, values: Values) -> Landmarks:
        tracks = self.tracks
        seen = self._placed(values)
        anchors = tracks.keyframe[tracks.firsts]
        rho = seen.points[:, 2]
        rays = np.einsum("lij,lj->li", values.R_world_cameras[anchors], seen.rays)
        places = values.positions[anchors] + rays / rho.clip(1e-3)[:, None]
        sigmas = np.sqrt(_TEMPERING * np.linalg.inv(seen.stiffness)[:, 2, 2]) / rho.clip(1e-9)
        misses = np.linalg.norm(seen.residuals, axis=1)
        lengths = np.bincount(tracks.landmark)[tracks.landmark]
        left = 1 - 3 / (2 * lengths)  # of a sighting's variance, once its landmark is fitted
        noise_px = self.noise_px * float(np.median(misses / np.sqrt(left))) / _MEDIAN_CHI
        return Landmarks(places, sigmas, misses * self.noise_px * tracks.blurs, noise_px)

    def _near(self, values: Values) -> tuple[Quadratic, Array]:
        """An expansion that holds at these values, and the step from where it was made."""
        if self._expansion and self._expansion[0].head.lens_models == values.head.lens_models:
            there, quadratic = self._expansion
            turns = log(transposed(there.R_world_cameras) @ values.R_world_cameras)
            steps = np.column_stack([turns, values.positions - there.positions])
            moved = np.r_[values.head.lens.parameters - there.head.lens.parameters, steps.ravel()]
            if (
                np.abs(steps).max() < _STALE_STEP
                and moved @ quadratic.hessian @ moved < _STALE_CHI2
            ):
                return quadratic, moved
        quadratic = self._placed(values).eliminated(len(values.keyframes))
        self._expansion = values, quadratic
        return quadratic, quadratic.at

    def _placed(self, values: Values) -> _Seen:
        tracks = self.tracks
        points = self._points
        rounds = _LATER_ROUNDS
        if points is None:
            rays = values.head.lens.rays(tracks.pixels[tracks.firsts])
            points = np.insert(rays[:, :2] / rays[:, 2:], 2, _USUAL_INVERSE_DEPTH, axis=1)
            rounds = _FIRST_ROUNDS
        seen = _Seen(tracks, self.noise_px, values, points)
        for _ in range(rounds):
            seen = _Seen(tracks, self.noise_px, values, seen.points + seen.step)
        self._points = seen.points
        return seen


class _Seen:
    """The residuals at some points and their Jacobians, in units of the noise."""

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
        roots = np.sqrt((_STUDENT_DEGREES + 2) / (_STUDENT_DEGREES + self._chi2))
        self._weighted = roots[:, None] * self.residuals
        self._by_lens, self._by_place = (
            each * (roots / sigmas)[:, None, None] for each in lens.jacobians(self._in_camera)
        )
        self._by_point = self._by_place @ by_point
        self.stiffness = tracks.summed(transposed(self._by_point) @ self._by_point)
        self.stiffness += np.diag([1, 1, 1 / _INVERSE_DEPTH_SIGMA**2])
        self._pull = tracks.summed(np.einsum("nri,nr->ni", self._by_point, self._weighted))

    @property
    def step(self) -> Array:
        """Gauss-Newton's for the points. A false track must not throw its point far."""
        step = -np.linalg.solve(self.stiffness, self._pull[..., None])[..., 0]
        return np.asarray(step / np.abs(step / (0.1, 0.1, 5)).max(1, keepdims=True).clip(1))

    def eliminated(self, keyframes: int) -> Quadratic:
        """The cost in the local variables, by Schur's complement."""
        tracks = self._tracks
        terms = self._by_lens.shape[-1]
        by_position = -self.points[tracks.landmark, 2, None, None] * self._R_camera_world
        by_pose = self._by_place @ np.dstack([hat(self._in_camera), by_position])
        jacobians = np.dstack([self._by_lens, by_pose])
        size = terms + 6 * keyframes
        hessian = np.zeros((size, size))
        gradient = np.zeros(size)
        for keyframe in range(keyframes):
            entries = np.r_[:terms, terms + 6 * keyframe + np.arange(6)]
            its = tracks.keyframe == keyframe
            rows = jacobians[its].reshape(-1, len(entries))
            hessian[np.ix_(entries, entries)] += rows.T @ rows
            gradient[entries] += self._weighted[its].ravel() @ rows

        whiteners = np.linalg.inv(np.linalg.cholesky(self.stiffness))
        each = whiteners[tracks.landmark] @ transposed(self._by_point) @ jacobians
        of_poses = np.zeros((len(self.points), 3, keyframes, 6))
        of_poses[tracks.landmark, :, tracks.keyframe] = each[..., terms:]
        of_lens = tracks.summed(each[..., :terms]).reshape(-1, terms)
        couplings = np.hstack([of_lens, of_poses.reshape(len(of_lens), -1)])
        pull = (whiteners @ self._pull[..., None]).ravel()
        cost = (_STUDENT_DEGREES + 2) / 2 * np.log1p(self._chi2 / _STUDENT_DEGREES).sum()
        return Quadratic(
            np.zeros(size),
            (cost - pull @ pull / 2) / _TEMPERING,
            (gradient - pull @ couplings) / _TEMPERING,
            (hessian - couplings.T @ couplings) / _TEMPERING,
        )


def _chain(values: Values) -> Array:
    """How the local variables follow the entries of a step."""
    layout = values.head.layout
    kinematics = values.kinematics
    every = np.arange(len(values.keyframes))[:, None]
    poses = np.zeros((len(every), 6, values.size))
    poses[every, np.arange(6), np.hstack([values.turn_entries, values.shift_entries])] = 1
    poses[:, 3:, layout.alpha] = kinematics.R_world_camera @ kinematics.shift_by_alpha
    poses[:, 3:, layout.offsets] = kinematics.R_world_camera @ kinematics.shift_by_offsets
    return np.vstack([np.eye(layout.lens.stop, values.size), *poses])
