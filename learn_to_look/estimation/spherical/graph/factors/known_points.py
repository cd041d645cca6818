"""A point of the robot, seen at a pixel: one whose place is known, or a marker on a known link.

A marker's place on its link is solved for at each linearisation, and then eliminated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import block_diag

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.variables import Terms, Values
from learn_to_look.estimation.view import picture_scale
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import exp, hat, log

_DETECTOR_PX = 0.3  # of the picture: one sigma of a good detector
_ARM_M = 0.0006  # one sigma of a good arm
_PLACING_ROUNDS = 6  # Gauss-Newton steps for the markers


@dataclass(frozen=True, eq=False)
class KnownPoint:
    point: Array  # in the base frame; for a marker, its link's origin
    pixel: Array
    trail: Array
    motor_error: Array  # from the motor model's pose to the frame's own
    covariance: Array  # of that
    marker: int = -1  # which place on a link it shows, if any
    R_base_link: Array = field(default_factory=lambda: np.eye(3))
    read_m: float = 0.0  # its depth by a depth camera, or 0

    @classmethod
    def seen(cls, belief: SphericalBelief, gaze: Gaze, pixel: Array, point: Array) -> KnownPoint:
        error = log(belief.motors.after(gaze.trail).R_world_camera.T @ exp(gaze.pose))
        return cls(point, pixel, gaze.trail, error, gaze.covariance)


@dataclass(frozen=True, eq=False)
class Whitened:
    """In units of the noise, with the markers at their best places given the head."""

    residuals: Array  # (n, 2)
    by_head: Array  # (n, 2, parameters)
    by_markers: Array  # (n, 2, 3 markers)
    markers: Gaussian  # all their places, given the head
    cost: float
    depths_m: Array  # of the points, with their derivatives:
    depths_by_head: Array
    depths_by_markers: Array

    @property
    def markers_by_head(self) -> Array:
        crossed = np.einsum("nrm,nrp->mp", self.by_markers, self.by_head)
        return np.asarray(-self.markers.covariance @ crossed)

    def depth_sum(self, shares: Array) -> tuple[Array, float]:
        """Returns how a weighted sum of the depths follows the head, and its own variance."""
        by_markers = shares @ self.depths_by_markers
        by_head = shares @ self.depths_by_head + by_markers @ self.markers_by_head
        return by_head, float(by_markers @ self.markers.covariance @ by_markers)

    def spread(self, covariance: Array) -> Array:
        """Returns the covariance (n, 2, 2) of the fitted pixels, for the head's posterior one."""
        by_head = self.by_head + self.by_markers @ self.markers_by_head
        of_markers = self.by_markers @ self.markers.covariance @ transposed(self.by_markers)
        return np.asarray(by_head @ covariance @ transposed(by_head) + of_markers)


class KnownPointFactor:
    """The noise is a good detector's and a good arm's as `head` sees them, times `widening`.

    `markers` are the priors of the markers' places.
    """

    def __init__(
        self,
        points: Sequence[KnownPoint],
        head: SphericalBelief,
        widening: float,
        markers: Sequence[Gaussian] = (),
    ) -> None:
        columns = map(np.array, zip(*(vars(each).values() for each in points), strict=True))
        self._points, self._pixels, self._trails, errors, covariances, shown, turns, _ = columns
        self._R_motors_frames = exp(errors)
        is_its = shown[:, None] == np.arange(len(markers))
        self._by_markers = np.einsum("nm,nij->nimj", is_its, turns).reshape(len(points), 3, -1)
        self._means = np.concatenate([np.zeros(0), *(each.mean for each in markers)])
        precisions = (np.linalg.inv(each.covariance) for each in markers)
        self._precision = block_diag(np.zeros((0, 0)), *precisions)
        seen = (self._by_the_motors(head, self._means)[:, None] @ self._R_motors_frames)[:, 0]
        by_point = head.lens.jacobians(seen)[1]
        by_turn = by_point @ hat(seen)
        noise = by_turn @ covariances @ transposed(by_turn)
        noise += _ARM_M**2 * by_point @ transposed(by_point)
        noise += (_DETECTOR_PX / picture_scale(head.size)) ** 2 * np.eye(2)
        self.roots = np.linalg.cholesky(widening * noise)

    def linearise(self, values: Values) -> Terms:
        whitened = self.whitened(values.head)
        by_head = whitened.by_head + whitened.by_markers @ whitened.markers_by_head
        gradient = np.einsum("nr,nrp->p", whitened.residuals, whitened.by_head)
        hessian = np.einsum("nrp,nrq->pq", whitened.by_head, by_head)
        cost = whitened.cost + np.log(np.linalg.det(self.roots)).sum()
        everything = np.arange(len(values.head.mean))
        nothing = np.zeros((1, 0), int)
        return Terms(cost, everything, nothing, gradient[None], (hessian + hessian.T)[None] / 2)

    def whitened(self, head: SphericalBelief) -> Whitened:
        whiteners = np.linalg.inv(self.roots)
        places = self._means
        kinematics = head.motors.after(self._trails)
        R_motors_base = transposed(head.R_base_world @ kinematics.R_world_camera)
        step = np.zeros(len(places))
        for _ in range(_PLACING_ROUNDS if len(places) else 1):
            places = places + step
            expected = self._by_the_motors(head, places)
            seen = (expected[:, None] @ self._R_motors_frames)[:, 0]
            by_lens, by_point = (whiteners @ each for each in head.lens.jacobians(seen))
            by_expected = by_point @ transposed(self._R_motors_frames)
            residuals = np.einsum("nij,nj->ni", whiteners, head.lens.project(seen) - self._pixels)
            by_markers = by_expected @ R_motors_base @ self._by_markers
            stiffness = self._precision + np.einsum("nrm,nrk->mk", by_markers, by_markers)
            pull = self._precision @ (places - self._means)
            step = -np.linalg.solve(stiffness, pull + np.einsum("nrm,nr->m", by_markers, residuals))
        turn, shift = head.base_jacobian(kinematics)
        moves: Array = hat(expected) @ turn - shift
        by_head = by_expected @ moves
        by_head[..., head.lens_entries] = by_lens
        cost = ((residuals**2).sum() + pull @ (places - self._means)) / 2
        markers = Gaussian(places, np.linalg.inv(stiffness))
        return Whitened(
            residuals,
            by_head,
            by_markers,
            markers,
            float(cost),
            seen[:, 2],
            moves[:, 2],
            (R_motors_base @ self._by_markers)[:, 2],
        )

    def _by_the_motors(self, head: SphericalBelief, places: Array) -> Array:
        """The points in the camera's frame, as the motor model has that."""
        kinematics = head.motors.after(self._trails)
        T_base_world = head.T_base_world
        in_base = self._points + self._by_markers @ places
        in_world = (in_base - T_base_world[:3, 3]) @ T_base_world[:3, :3]
        return np.asarray(
            ((in_world - kinematics.position)[:, None] @ kinematics.R_world_camera)[:, 0]
        )
