"""A point whose place on the robot is known, seen at a pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.variables import Terms, Values
from learn_to_look.estimation.view import picture_scale
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import exp, hat

_DETECTOR_PX = 0.3  # of the picture: one sigma of a good detector
_ARM_M = 0.0006  # one sigma of a good arm


@dataclass(frozen=True, eq=False)
class KnownPoint:
    point: Array  # in the base frame
    pixel: Array
    trail: Array
    motor_error: Array  # from the motor model's pose to the frame's own
    covariance: Array  # of that


class KnownPointFactor:
    """The noise is a good detector's and a good arm's as `head` sees them, times `widening`."""

    def __init__(
        self, points: Sequence[KnownPoint], head: SphericalBelief, widening: float
    ) -> None:
        columns = map(np.array, zip(*(vars(each).values() for each in points), strict=True))
        self._points, self._pixels, self._trails, errors, covariances = columns
        self._R_motors_frames = exp(errors)
        seen = (self._by_the_motors(head)[:, None] @ self._R_motors_frames)[:, 0]
        by_point = head.lens.jacobians(seen)[1]
        by_turn = by_point @ hat(seen)
        noise = by_turn @ covariances @ transposed(by_turn)
        noise += _ARM_M**2 * by_point @ transposed(by_point)
        noise += (_DETECTOR_PX / picture_scale(head.size)) ** 2 * np.eye(2)
        self.roots = np.linalg.cholesky(widening * noise)

    def linearise(self, values: Values) -> Terms:
        residuals, jacobians = self.whitened(values.head)
        cost = (residuals**2).sum() / 2 + np.log(np.linalg.det(self.roots)).sum()
        everything = np.arange(len(values.head.mean))
        rows = residuals.reshape(1, -1), jacobians.reshape(1, -1, len(everything))
        return Terms.of(cost, everything, np.zeros((1, 0), int), *rows)

    def whitened(self, head: SphericalBelief) -> tuple[Array, Array]:
        """The pixels' residuals (n, 2) and their Jacobians, in units of the noise."""
        expected = self._by_the_motors(head)
        seen = (expected[:, None] @ self._R_motors_frames)[:, 0]
        by_lens, by_point = head.lens.jacobians(seen)
        turn, shift = head.base_jacobian(head.motors.after(self._trails))
        jacobians = by_point @ transposed(self._R_motors_frames) @ (hat(expected) @ turn - shift)
        jacobians[..., head.lens_entries] = by_lens
        residuals = head.lens.project(seen) - self._pixels
        whiteners = np.linalg.inv(self.roots)
        return np.einsum("nij,nj->ni", whiteners, residuals), whiteners @ jacobians

    def _by_the_motors(self, head: SphericalBelief) -> Array:
        """The points in the camera's frame, as the motor model has that."""
        kinematics, T_base_world = head.motors.after(self._trails), head.T_base_world
        in_world = (self._points - T_base_world[:3, 3]) @ T_base_world[:3, :3]
        return np.asarray(
            ((in_world - kinematics.position)[:, None] @ kinematics.R_world_camera)[:, 0]
        )
