"""The motors: gears and chain together, from set-points to a camera's pose."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.chain import Chain
from learn_to_look.geometry.gears import TRAIL_LENGTH, Gears, extend_trail, travelled
from learn_to_look.geometry.layout import Layout
from learn_to_look.geometry.rotations import exp, right_jacobian

__all__ = ["TRAIL_LENGTH", "Kinematics", "Motors", "Steering", "extend_trail"]

_NUDGE = 1e-7  # in set-points


@dataclass(frozen=True)
class Kinematics:
    """A camera's pose, and how it turns and shifts in its own frame when something changes."""

    R_world_camera: Array  # (..., 3, 3)
    position: Array  # (..., 3), in metres
    by_alpha: Array  # (..., 3, alpha)
    by_shafts: Array  # (..., 3, servos)
    by_q: Array  # (..., 3, servos)
    shift_by_alpha: Array  # (..., 3, alpha)
    shift_by_offsets: Array  # (..., 3, lever)
    shift_by_shafts: Array  # (..., 3, servos)
    tipping: Array  # (..., servos): True where the head may lean either way
    swept: Array  # (..., servos): see `Gears.swept`
    run: Array  # (..., servos): see `Gears.run`


@dataclass(frozen=True)
class Steering:
    """The part of the `Kinematics` that turning towards a target needs, for one posture."""

    R_world_camera: Array
    position: Array
    by_shafts: Array
    shift_by_shafts: Array


@dataclass(frozen=True, eq=False)
class Motors:
    """Motors with `parameters` as in a layout, for set-points in the servos' own unit.

    `camera` is the one whose pose they give, or an array with one for each posture of a stack.
    """

    layout: Layout
    parameters: Array
    gears: Gears
    nominal_mounts: Array  # (cameras, 3, 3): R_world_camera at the reference posture, as drawn
    camera: int | Array = 0
    _last: list[tuple[Array, Kinematics]] = field(default_factory=list, init=False, repr=False)

    @cached_property
    def chain(self) -> Chain:
        layout = self.layout
        values = self.parameters
        pivots = np.vstack([values[layout.gaps].reshape(-1, 3), [0, 0, 0]]) - values[layout.offset]
        return Chain(values[layout.axes].reshape(-1, 3), pivots, values[layout.order].item())

    @cached_property
    def mounts(self) -> tuple[Array, Array, Array]:
        """Each camera's rotation at the reference posture, its Jacobian, and its position."""
        turns, positions = (
            self.parameters[block].reshape(-1, 3)
            for block in (self.layout.mount_turns, self.layout.mount_shifts)
        )
        return self.nominal_mounts @ exp(turns), right_jacobian(turns), positions

    @cached_property
    def axes(self) -> Array:
        """The turn for one unit of each set-point, of the camera that it turns most.

        It is given in the first camera's frame at the reference posture.
        """
        axes = transposed(self.layout.drives @ self.gears.mixing) @ self.chain.axes
        axes = axes @ self.mounts[0][0]
        return np.asarray(axes[(axes**2).sum(2).argmax(0), np.arange(axes.shape[1])])

    @cached_property
    def gains(self) -> Array:
        """Radians for each unit of set-point."""
        gains: Array = np.linalg.norm(self.axes, axis=1)
        return gains

    @property
    def carrier(self) -> int:
        """The joint that carries the others, or the only one that has moved."""
        return int(self.chain.order < 0.5) if self.gains.all() else int(self.gains.argmax())

    def joint_angles(self, q: Array) -> Array:
        """0 for the joints that do not carry the camera."""
        return np.asarray((self.layout.drives[self.camera] @ q[..., None])[..., 0])

    def after(self, trail: Array) -> Kinematics:
        """The kinematics at the end of one trail, or of a stack of them."""
        for known, kinematics in self._last:  # one frame asks for the same many times
            if np.array_equal(known, trail):
                return kinematics
        gears = replace(self.gears, travelled=travelled(trail))
        kinematics = self._through(gears, *gears.shafts(trail))
        kinematics = replace(kinematics, swept=gears.swept(trail), run=gears.run(trail))
        self._last[:] = [*self._last[-1:], (np.array(trail), kinematics)]
        return kinematics

    def at(self, shafts: Array, side: Array | None = None) -> Kinematics:
        """The kinematics at given shaft positions, with the gears on `side` of their play."""
        return self._through(self.gears, shafts, 0 * shafts if side is None else side)

    def pose(self, shafts: Array) -> tuple[Array, Array]:
        """Returns one camera's rotation and position alone, for one posture or a stack."""
        R_mounts, _, positions = self.mounts
        angles = self.joint_angles(self.gears.turns(shafts))
        return self.chain.poses(angles, R_mounts[self.camera], positions[self.camera])

    def steering(self, shafts: Array) -> Steering:
        """By finite differences, which for so few joints are several times as quick as `at`."""
        turns, positions = self.pose(shafts + np.eye(len(shafts) + 1, len(shafts), -1) * _NUDGE)
        changes = turns[0].T @ turns[1:]
        by_shafts = changes[:, [2, 0, 1], [1, 2, 0]].T / _NUDGE
        shift_by_shafts = turns[0].T @ (positions[1:] - positions[0]).T / _NUDGE
        return Steering(turns[0], positions[0], by_shafts, shift_by_shafts)

    def _through(self, gears: Gears, shafts: Array, side: Array) -> Kinematics:
        rows = (*shafts.shape[:-1], 3, -1)
        drive = self.layout.drives[self.camera]
        R_mount, by_mount, position = (each[self.camera] for each in self.mounts)
        pose = self.chain.at(self.joint_angles(gears.turns(shafts)), R_mount, position)
        by_q = pose.by_joints @ drive
        by_shafts, by_gears = gears.jacobians(shafts, side, by_q)
        own = np.eye(len(self.nominal_mounts))[self.camera][..., None, :, None]
        own = own + np.zeros((*rows[:-1], 1, 1))
        by_mounts = (own * by_mount[..., None, :]).reshape(rows)
        parts = (
            pose.by_axes.reshape(*shafts.shape[:-1], 6, -1),
            by_gears,
            pose.by_order[..., None],
            np.concatenate([by_mounts, 0 * by_mounts], -2),
        )
        by_alpha = np.concatenate(parts, -1)
        by_offsets = (
            -pose.shift_by_pivots.sum(-2, keepdims=True),
            pose.shift_by_pivots[..., :-1, :],
            own * transposed(R_mount)[..., None, :],
        )
        return Kinematics(
            pose.R_world_camera,
            pose.position,
            by_alpha[..., :3, :],
            by_shafts[..., :3, :],
            by_q[..., :3, :],
            by_alpha[..., 3:, :],
            np.concatenate(by_offsets, -2).reshape(rows),
            by_shafts[..., 3:, :],
            np.abs(gears.tipped(gears.mixed(shafts))) < 1,
            np.where(side, np.inf, 0),
            np.full(shafts.shape, np.inf),
        )
