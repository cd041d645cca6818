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

# The longest steps over which a linearisation holds: in a focal length's logarithm, a distortion
# term, metres, a depth's logarithm, and the turn of any keyframe by the motors.
_REACH_LOG, _REACH_RADIAL, _REACH_M, _REACH_DEPTH, _REACH_RAD = 0.25, 0.15, 0.06, 1.5, 0.3
_VIEW_RANGE_RAD = np.radians([140, 4])  # of a pinhole with that focal length


@dataclass(frozen=True, eq=False)
class Values:
    """The `head`'s mean holds its parameters. `keyframes` give only their trails and cameras."""

    head: SphericalBelief
    keyframes: Sequence[Keyframe] = ()
    R_world_cameras: Array = field(default_factory=lambda: np.zeros((0, 3, 3)))
    shifts: Array = field(default_factory=lambda: np.zeros((0, 3)))  # metres, for all or for none
    unsettled: int = 0  # so many of the first keyframes were taken before the base stood still

    @property
    def size(self) -> int:
        return len(self.head.mean) + 3 * len(self.keyframes) + self.shifts.size

    @cached_property
    def turn_entries(self) -> Array:
        """(keyframes, 3): where each one's turn stands in a step."""
        return len(self.head.mean) + np.arange(3 * len(self.keyframes)).reshape(-1, 3)

    @property
    def shift_entries(self) -> Array:
        return np.asarray(self.turn_entries[: len(self.shifts)] + self.turn_entries.size)

    @cached_property
    def kinematics(self) -> Kinematics:
        """Where the motors alone put each keyframe."""
        return kinematics_of(self.head, self.keyframes)

    @cached_property
    def turn_errors(self) -> Array:
        """The turn from there to each keyframe."""
        return log(transposed(self.kinematics.R_world_camera) @ self.R_world_cameras)

    @property
    def motor_errors(self) -> Array:
        """What the motors' noise must explain. For a head, that is the turn alone."""
        return self.turn_errors

    @property
    def error_entries(self) -> Array:
        return self.turn_entries

    @property
    def noise_shapes(self) -> Array:
        return self.head.noise_shapes(self.kinematics)

    @property
    def positions(self) -> Array:
        return np.asarray(self.kinematics.position + (self.shifts if len(self.shifts) else 0))

    @cached_property
    def reach(self) -> Array:
        """The longest step that is safe in each of the head's parameters."""
        layout = self.head.layout
        reach = np.full(len(self.head.mean), np.inf)
        reach[layout.lenses[:, [FOCAL, ASPECT]]] = _REACH_LOG
        reach[layout.lenses[:, RADIAL]] = _REACH_RADIAL
        reach[layout.offsets] = _REACH_M
        reach[layout.room] = _REACH_DEPTH
        if self.keyframes:
            reach[layout.alpha] = _REACH_RAD / (np.abs(self.kinematics.by_alpha).max((0, 1)) + 1e-9)
        return reach

    def stepped(self, step: Array) -> Values:
        mean = self.head.mean + step[: len(self.head.mean)]
        focal = self.head.layout.lenses[:, FOCAL]
        if not self.head.metric:  # pictures fix the lever times the inverse depth: keep that linear
            offsets = self.head.layout.offsets
            nearer = step[self.head.layout.inverse_depth]
            product = (mean[offsets] + nearer * self.head.mean[offsets]) / np.exp(nearer)
            mean[offsets] = np.where(step[offsets], product, mean[offsets])
        bounds = self.head.sizes.max(1) / 2 / np.tan(_VIEW_RANGE_RAD[:, None] / 2)
        mean[focal] = mean[focal].clip(*np.log(bounds))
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
        """For residuals (n, r) and their Jacobians (n, r, s + o), both in units of their noise."""
        gradients = np.einsum("nr,nri->ni", residuals, jacobians)
        return cls(cost, shared, own, gradients, jacobians.swapaxes(1, 2) @ jacobians)

    def add_to(self, hessian: Array, gradient: Array) -> None:
        count = len(self.shared)
        own = self.own
        gradient[self.shared] += self.gradients[:, :count].sum(0)
        hessian[np.ix_(self.shared, self.shared)] += self.hessians[:, :count, :count].sum(0)
        gradient += np.bincount(own.ravel(), self.gradients[:, count:].ravel(), len(gradient))
        crossed = _summed(self.hessians[:, count:, :count], own, np.arange(count), len(gradient))
        hessian[:, self.shared] += crossed[:, :count]
        hessian[self.shared] += crossed[:, :count].T
        hessian += _summed(self.hessians[:, count:, count:], own, own[:, None], len(gradient))


class Factor(Protocol):
    def linearise(self, values: Values) -> Terms:
        """The cost is a negative log density, so that those of different graphs can be compared."""


def _summed(blocks: Array, rows: Array, columns: Array, size: int) -> Array:
    cells = rows[:, :, None] * size + columns
    return np.bincount(cells.ravel(), blocks.ravel(), size**2).reshape(size, size)
