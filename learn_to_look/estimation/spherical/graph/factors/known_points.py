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
_MARKER_STEPS = 6  # Gauss-Newton steps for the markers


@dataclass(frozen=True, eq=False)
class KnownPoint:
    """One sighting of a point or a marker, with the gaze of the frame that showed it."""

    point: Array  # in the base frame; for a marker, its link's origin
    pixel: Array
    trail: Array
    motor_error: Array  # from the motor model's pose to the frame's own
    covariance: Array  # (3, 3): of the motor error
    marker: int = -1  # which place on a link it shows, if any
    R_base_link: Array = field(default_factory=lambda: np.eye(3))
    read_m: float = 0.0  # its depth by a depth camera, or 0

    @classmethod
    def seen(cls, belief: SphericalBelief, gaze: Gaze, pixel: Array, point: Array) -> KnownPoint:
        """Returns the sighting of a point (3,) of the base frame, at a pixel of a located frame."""
        error = log(belief.motors.after(gaze.trail).R_world_camera.T @ exp(gaze.pose))
        return cls(point, pixel, gaze.trail, error, gaze.covariance)


@dataclass(frozen=True, eq=False)
class Whitened:
    """The residuals of n points and their Jacobians, in units of the noise.

    The markers are at their best places given the head.
    """

    residuals: Array  # (n, 2)
    by_head: Array  # (n, 2, parameters)
    by_markers: Array  # (n, 2, 3 markers)
    markers: Gaussian  # all their places, given the head
    cost: float
    depths_m: Array  # (n,): of the points, along the optical axis
    depths_by_head: Array  # (n, parameters)
    depths_by_markers: Array  # (n, 3 markers)

    @property
    def markers_by_head(self) -> Array:
        """How the best places follow the head: -C_markers J_markers' J_head (3 markers, p)."""
        coupling = np.einsum("nrm,nrp->mp", self.by_markers, self.by_head)
        return np.asarray(-self.markers.covariance @ coupling)

    def depth_sum(self, shares: Array) -> tuple[Array, float]:
        """Returns the gradient (p,) of shares . depths by the head, and its variance given that."""
        by_markers = shares @ self.depths_by_markers
        by_head = shares @ self.depths_by_head + by_markers @ self.markers_by_head
        return by_head, float(by_markers @ self.markers.covariance @ by_markers)

    def spread(self, covariance: Array) -> Array:
        """Returns the covariance (n, 2, 2) of the fitted pixels, for the head's posterior one."""
        by_head = self.by_head + self.by_markers @ self.markers_by_head
        of_markers = self.by_markers @ self.markers.covariance @ transposed(self.by_markers)
        return np.asarray(by_head @ covariance @ transposed(by_head) + of_markers)


class KnownPointFactor:
    """The reprojection error of known points.

        r = L^-1 (project(the point in the frame's camera) - pixel)
        cost = sum(|r|^2 / 2 + log det L) + the markers' priors

    L (n, 2, 2) is the Cholesky factor of the noise. That is the gaze's, a good detector's and a
    good arm's as `head` sees them, times `widening`. `markers` are the priors of their places.
    """

    def __init__(
        self,
        points: Sequence[KnownPoint],
        head: SphericalBelief,
        widening: float,
        markers: Sequence[Gaussian] = (),
    ) -> None:
        self._points = np.array([point.point for point in points])
        self._pixels = np.array([point.pixel for point in points])
        self._trails = np.array([point.trail for point in points])
        self._R_motors_frames = exp(np.array([point.motor_error for point in points]))

        # (n, 3, 3 markers): how each point follows the markers' places.
        shown = np.array([point.marker for point in points])
        one_hot = shown[:, None] == np.arange(len(markers))
        R_base_links = np.array([point.R_base_link for point in points])
        by_markers = np.einsum("nm,nij->nimj", one_hot, R_base_links)
        self._by_markers = by_markers.reshape(len(points), 3, -1)
        # The empty first blocks are for the case of no markers.
        self._means = np.concatenate([np.zeros(0), *(marker.mean for marker in markers)])
        precisions = (np.linalg.inv(marker.covariance) for marker in markers)
        self._precision = block_diag(np.zeros((0, 0)), *precisions)

        covariances = np.array([point.covariance for point in points])
        seen = (self._in_motor_frames(head, self._means)[:, None] @ self._R_motors_frames)[:, 0]
        _, by_point = head.lens.jacobians(seen)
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
        return Terms.dense(cost, gradient, (hessian + hessian.T) / 2)

    def whitened(self, head: SphericalBelief) -> Whitened:
        """Returns the residuals for a head, once Gauss-Newton has placed the markers."""
        whiteners = np.linalg.inv(self.roots)
        places = self._means
        kinematics = head.motors.after(self._trails)
        R_motors_base = transposed(head.R_base_world @ kinematics.R_world_camera)
        step = np.zeros(len(places))
        for _ in range(_MARKER_STEPS if len(places) else 1):
            places = places + step
            expected = self._in_motor_frames(head, places)
            seen = (expected[:, None] @ self._R_motors_frames)[:, 0]
            by_lens, by_point = (whiteners @ jacobian for jacobian in head.lens.jacobians(seen))
            by_expected = by_point @ transposed(self._R_motors_frames)
            residuals = np.einsum("nij,nj->ni", whiteners, head.lens.project(seen) - self._pixels)
            by_markers = by_expected @ R_motors_base @ self._by_markers
            hessian = self._precision + np.einsum("nrm,nrk->mk", by_markers, by_markers)
            prior_gradient = self._precision @ (places - self._means)
            gradient = prior_gradient + np.einsum("nrm,nr->m", by_markers, residuals)
            step = -np.linalg.solve(hessian, gradient)
        turn, shift = head.base_jacobian(kinematics)
        expected_by_head: Array = hat(expected) @ turn - shift
        by_head = by_expected @ expected_by_head
        by_head[..., head.lens_entries] = by_lens
        cost = ((residuals**2).sum() + prior_gradient @ (places - self._means)) / 2
        markers = Gaussian(places, np.linalg.inv(hessian))
        return Whitened(
            residuals,
            by_head,
            by_markers,
            markers,
            float(cost),
            depths_m=seen[:, 2],
            depths_by_head=expected_by_head[:, 2],
            depths_by_markers=(R_motors_base @ self._by_markers)[:, 2],
        )

    def _in_motor_frames(self, head: SphericalBelief, places: Array) -> Array:
        """Returns the points (n, 3) in the camera's frame, as the motor model has that."""
        kinematics = head.motors.after(self._trails)
        T_base_world = head.T_base_world
        in_base = self._points + self._by_markers @ places
        in_world = (in_base - T_base_world[:3, 3]) @ T_base_world[:3, :3]
        from_camera = in_world - kinematics.position
        return np.asarray((from_camera[:, None] @ kinematics.R_world_camera)[:, 0])
