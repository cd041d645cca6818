"""The variables of the graph, and what a factor says of them.

A step has one entry for each of the head's parameters, in the order of its `Layout`. Then come a
turn of each keyframe in its own frame and, if the base is not held still, a shift of each in the
world. The landmarks' depths are eliminated inside their factor, so the solver never holds them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, kinematics_of
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import ASPECT, FOCAL, RADIAL
from learn_to_look.geometry.motors import Kinematics
from learn_to_look.geometry.rotations import exp, log

# The longest steps over which a linearisation holds:
_REACH_LOG_FOCAL = 0.25
_REACH_RADIAL = 0.15  # in a distortion term
_REACH_M = 0.06  # in an offset
_REACH_LOG_DEPTH = 1.5
_REACH_RAD = 0.3  # in the turn that the motors give any keyframe

_VIEW_RANGE_RAD = np.radians([140, 4])  # a focal length stays within those of these pinholes


@dataclass(frozen=True, eq=False)
class Values:
    """A value for every variable of the graph.

    The `head`'s mean holds its parameters. The poses of the k keyframes are `R_world_cameras`
    (k, 3, 3) and `shifts` (k, 3), and not those that the `keyframes` themselves hold.
    """

    head: SphericalBelief
    keyframes: Sequence[Keyframe] = ()
    R_world_cameras: Array = field(default_factory=lambda: np.zeros((0, 3, 3)))
    shifts: Array = field(default_factory=lambda: np.zeros((0, 3)))  # metres, for all or for none
    unsettled: int = 0  # so many of the first keyframes were taken before the base stood still

    @property
    def size(self) -> int:
        """The length of a step."""
        return len(self.head.mean) + 3 * len(self.keyframes) + self.shifts.size

    @cached_property
    def turn_entries(self) -> Array:
        """The indices (k, 3) of each keyframe's turn in a step."""
        return len(self.head.mean) + np.arange(3 * len(self.keyframes)).reshape(-1, 3)

    @property
    def shift_entries(self) -> Array:
        """The indices (k, 3) of each keyframe's shift in a step; (0, 3) if there are no shifts."""
        return np.asarray(self.turn_entries[: len(self.shifts)] + self.turn_entries.size)

    @cached_property
    def kinematics(self) -> Kinematics:
        """The pose that the motors alone give each keyframe, with its Jacobians."""
        return kinematics_of(self.head, self.keyframes)

    @cached_property
    def turn_errors(self) -> Array:
        """Log(R_motors' R_keyframe) (k, 3): the turn from the motors' pose to each keyframe's."""
        return log(transposed(self.kinematics.R_world_camera) @ self.R_world_cameras)

    @property
    def motor_errors(self) -> Array:
        """The errors (k, e) that the motors' noise must explain. For a head, the turns alone."""
        return self.turn_errors

    @property
    def error_entries(self) -> Array:
        """The indices (k, e) in a step of the variables that the `motor_errors` are about."""
        return self.turn_entries

    @property
    def noise_shapes(self) -> Array:
        """The covariances (k, components, e, e) that the noise's variances scale."""
        return self.head.noise_shapes(self.kinematics)

    @property
    def positions(self) -> Array:
        """Each keyframe's position (k, 3) in the world, in metres."""
        if len(self.shifts):
            return np.asarray(self.kinematics.position + self.shifts)
        return self.kinematics.position.copy()

    @cached_property
    def reach(self) -> Array:
        """The longest step (p,) that is safe in each of the head's parameters."""
        layout = self.head.layout
        reach = np.full(len(self.head.mean), np.inf)
        reach[layout.lenses[:, [FOCAL, ASPECT]]] = _REACH_LOG_FOCAL
        reach[layout.lenses[:, RADIAL]] = _REACH_RADIAL
        reach[layout.offsets] = _REACH_M
        reach[layout.room] = _REACH_LOG_DEPTH
        if self.keyframes:
            reach[layout.alpha] = _REACH_RAD / (np.abs(self.kinematics.by_alpha).max((0, 1)) + 1e-9)
        return reach

    def stepped(self, step: Array) -> Values:
        """Returns the values after a step (size,): R Exp(turn) for rotations, and else the sum."""
        layout = self.head.layout
        mean = self.head.mean + step[: len(self.head.mean)]
        if not self.head.metric:
            # Pictures fix only the offsets times the inverse depth, so that is kept linear.
            offsets = layout.offsets
            nearer = step[layout.inverse_depth]
            rescaled = (mean[offsets] + nearer * self.head.mean[offsets]) / np.exp(nearer)
            mean[offsets] = np.where(step[offsets] != 0, rescaled, mean[offsets])
        focal = layout.lenses[:, FOCAL]
        bounds_px = self.head.sizes.max(1) / 2 / np.tan(_VIEW_RANGE_RAD[:, None] / 2)
        mean[focal] = mean[focal].clip(*np.log(bounds_px))
        return replace(
            self,
            head=replace(self.head, mean=mean),
            R_world_cameras=self.R_world_cameras @ exp(step[self.turn_entries]),
            shifts=self.shifts + step[self.shift_entries],
        )


@dataclass(frozen=True, eq=False)
class Terms:
    """A factor's cost in nats, and its gradient and Gauss-Newton Hessian as a sum of n terms.

    Each term depends on the `shared` entries of a step, and then on its `own`.
    """

    cost: float
    shared: Array  # (s,)
    own: Array  # (n, o)
    gradients: Array  # (n, s + o)
    hessians: Array  # (n, s + o, s + o)

    @classmethod
    def of(
        cls, cost: float, shared: Array, own: Array, residuals: Array, jacobians: Array
    ) -> Terms:
        """Returns the terms J' r and J' J, for whitened r (n, rows) and J (n, rows, s + o)."""
        gradients = np.einsum("nr,nri->ni", residuals, jacobians)
        return cls(cost, shared, own, gradients, jacobians.swapaxes(1, 2) @ jacobians)

    @classmethod
    def dense(cls, cost: float, gradient: Array, hessian: Array) -> Terms:
        """Returns one term on the first s entries of a step: a gradient (s,), a Hessian (s, s)."""
        no_own = np.zeros((1, 0), int)
        return cls(cost, np.arange(len(gradient)), no_own, gradient[None], hessian[None])

    def add_to(self, hessian: Array, gradient: Array) -> None:
        """Adds the terms, in place, to a graph's Hessian (size, size) and gradient (size,)."""
        count = len(self.shared)
        own = self.own
        gradient[self.shared] += self.gradients[:, :count].sum(0)
        hessian[np.ix_(self.shared, self.shared)] += self.hessians[:, :count, :count].sum(0)
        gradient += np.bincount(own.ravel(), self.gradients[:, count:].ravel(), len(gradient))
        coupling = _summed(self.hessians[:, count:, :count], own, np.arange(count), len(gradient))
        hessian[:, self.shared] += coupling[:, :count]
        hessian[self.shared] += coupling[:, :count].T
        hessian += _summed(self.hessians[:, count:, count:], own, own[:, None], len(gradient))


class Factor(Protocol):
    """One kind of measurement's share of the cost."""

    def linearise(self, values: Values) -> Terms:
        """Returns its cost, gradient and Hessian at these values.

        The cost is a negative log density, so that those of different graphs can be compared.
        """


def _summed(blocks: Array, rows: Array, columns: Array, size: int) -> Array:
    """Returns the sum (size, size) of blocks (n, r, c), each at its rows (n, r) and columns."""
    cells = rows[:, :, None] * size + columns
    return np.bincount(cells.ravel(), blocks.ravel(), size**2).reshape(size, size)
