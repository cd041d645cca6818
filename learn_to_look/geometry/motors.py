"""The motors: gears and chain together, from set-points to the camera's pose."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.chain import Chain
from learn_to_look.geometry.gears import TRAIL_LENGTH, Gears, extend_trail
from learn_to_look.geometry.layout import Layout

__all__ = ["TRAIL_LENGTH", "Kinematics", "Motors", "extend_trail"]


@dataclass(frozen=True)
class Kinematics:
    """The camera's pose, and how it turns and shifts in its own frame when something changes."""

    R_world_camera: Array  # (..., 3, 3)
    position: Array  # (..., 3), in metres
    by_alpha: Array  # (..., 3, alpha)
    by_shafts: Array  # (..., 3, servos)
    shift_by_lever: Array  # (..., 3, lever)
    shift_by_shafts: Array  # (..., 3, servos)
    engaged: Array  # (..., servos): False while a gear has never touched either side of its play
    run: Array | float = np.inf  # (..., servos): how far each has come since it last turned round


@dataclass(frozen=True, eq=False)
class Motors:
    """Motors with `parameters` as in a layout, for set-points in the servos' own unit."""

    layout: Layout
    parameters: Array
    reference_posture: Array

    @cached_property
    def gears(self) -> Gears:
        blocks = self.layout.curvature, self.layout.half_backlash
        return Gears(self.reference_posture, *(self.parameters[block] for block in blocks))

    @cached_property
    def chain(self) -> Chain:
        layout, values = self.layout, self.parameters
        pivots = np.vstack([values[layout.gaps].reshape(-1, 3), [0, 0, 0]]) - values[layout.offset]
        return Chain(values[layout.axes].reshape(-1, 3), pivots, values[layout.order].item())

    @cached_property
    def axes(self) -> Array:
        """The camera's turn for one unit of each set-point, at the reference posture."""
        axes: Array = self._drive.T @ self.chain.axes
        return axes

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
        return np.asarray(q @ self._drive.T)

    def after(self, trail: Array) -> Kinematics:
        """The kinematics at the end of one trail, or of a stack of them."""
        run = np.abs(trail[..., -1, :] - trail[..., -2, :])
        return replace(self.at(*self.gears.shafts(trail)), run=run)

    def at(self, shafts: Array, side: Array | None = None) -> Kinematics:
        """The kinematics at given shaft positions, with the gears on `side` of their play."""
        side, rows = np.zeros_like(shafts) if side is None else side, (*shafts.shape[:-1], 3, -1)
        q, slope, by_gears = self.gears.turns(shafts, side)
        pose = self.chain.at(self.joint_angles(q))
        by_q, by_pivots = pose.turn_by_joints @ self._drive, pose.shift_by_pivots
        by_alpha = [
            pose.turn_by_axes.reshape(rows),
            *(by_q * each[..., None, :] for each in by_gears.values()),
            pose.turn_by_order[..., None],
        ]
        by_lever = -by_pivots.sum(-2, keepdims=True), by_pivots[..., :-1, :]
        return Kinematics(
            pose.R_world_camera,
            pose.position,
            np.concatenate(by_alpha, -1),
            by_q * slope[..., None, :],
            np.concatenate(by_lever, -2).reshape(rows),
            pose.shift_by_joints @ self._drive * slope[..., None, :],
            side != 0,
        )

    @cached_property
    def _drive(self) -> Array:
        """How far each joint turns for each servo's q."""
        return np.eye(len(self.reference_posture))[list(self.layout.servos)]
