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

_DIFFERENCE_STEP = 1e-7  # in set-points


@dataclass(frozen=True)
class Kinematics:
    """A camera's pose, and the Jacobians of its turn and shift in its own frame.

    `by_x` is d turn / d x, and `shift_by_x` is d shift / d x. `alpha` and `offsets` are the blocks
    of the `Layout`, and q is the output of the `Gears`.
    """

    R_world_camera: Array  # (..., 3, 3)
    position: Array  # (..., 3), in metres
    by_alpha: Array  # (..., 3, alpha)
    by_shafts: Array  # (..., 3, servos)
    by_q: Array  # (..., 3, servos)
    shift_by_alpha: Array  # (..., 3, alpha)
    shift_by_offsets: Array  # (..., 3, offsets)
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
    _recent: list[tuple[Array, Kinematics]] = field(default_factory=list, init=False, repr=False)

    @cached_property
    def chain(self) -> Chain:
        """The chain of joints that the parameters describe."""
        layout = self.layout
        values = self.parameters
        pivots = np.vstack([values[layout.gaps].reshape(-1, 3), [0, 0, 0]]) - values[layout.offset]
        return Chain(values[layout.axes].reshape(-1, 3), pivots, values[layout.order].item())

    @cached_property
    def mounts(self) -> tuple[Array, Array, Array]:
        """Each camera's rotation at the reference posture, its Jacobian, and its position.

        The rotation is nominal Exp(turn). The shapes are (cameras, 3, 3) twice, and (cameras, 3).
        """
        turns = self.parameters[self.layout.mount_turns].reshape(-1, 3)
        positions = self.parameters[self.layout.mount_shifts].reshape(-1, 3)
        return self.nominal_mounts @ exp(turns), right_jacobian(turns), positions

    @cached_property
    def axes(self) -> Array:
        """The turn (servos, 3) for one unit of each set-point, of the camera that it turns most.

        It is given in the first camera's frame at the reference posture.
        """
        R_mounts = self.mounts[0]
        axes = transposed(self.layout.drives @ self.gears.mixing) @ self.chain.axes
        axes = axes @ R_mounts[0]  # (cameras, servos, 3)
        most_turned = (axes**2).sum(2).argmax(0)
        return np.asarray(axes[most_turned, np.arange(axes.shape[1])])

    @cached_property
    def gains(self) -> Array:
        """The radians (servos,) that each set-point turns a camera for each of its units."""
        gains: Array = np.linalg.norm(self.axes, axis=1)
        return gains

    @property
    def carrier(self) -> int:
        """The joint that carries the others, or the only one that has moved."""
        if not self.gains.all():
            return int(self.gains.argmax())
        return 1 if self.chain.order < 0.5 else 0

    def _joint_angles(self, q: Array) -> Array:
        """Returns the angles (..., joints) for q (..., servos): 0 off this camera's chain."""
        return np.asarray((self.layout.drives[self.camera] @ q[..., None])[..., 0])

    def after(self, trail: Array) -> Kinematics:
        """Returns the kinematics at the end of a trail, or of a stack (..., rows, servos)."""
        for known, kinematics in self._recent:  # one frame asks for the same many times
            if np.array_equal(known, trail):
                return kinematics
        gears = replace(self.gears, travelled=travelled(trail))
        kinematics = self._kinematics(gears, *gears.shafts(trail))
        kinematics = replace(kinematics, swept=gears.swept(trail), run=gears.run(trail))
        self._recent[:] = [*self._recent[-1:], (np.array(trail), kinematics)]  # the last two
        return kinematics

    def at(self, shafts: Array, side: Array | None = None) -> Kinematics:
        """Returns the kinematics at shafts (..., servos), on that `side` of their backlash."""
        if side is None:
            side = np.zeros_like(shafts)
        return self._kinematics(self.gears, shafts, side)

    def pose(self, shafts: Array) -> tuple[Array, Array]:
        """Returns R_world_camera (..., 3, 3) and the position (..., 3) at shafts (..., servos)."""
        R_mounts, _, positions = self.mounts
        angles = self._joint_angles(self.gears.turns(shafts))
        return self.chain.poses(angles, R_mounts[self.camera], positions[self.camera])

    def steering(self, shafts: Array) -> Steering:
        """Returns the pose at shafts (servos,), and its Jacobians (3, servos) by the shafts.

        They are forward differences, which for so few joints are several times as quick as `at`.
        """
        steps = np.eye(len(shafts) + 1, len(shafts), -1) * _DIFFERENCE_STEP  # the first is zero
        rotations, positions = self.pose(shafts + steps)
        R_camera_world = rotations[0].T
        changes = R_camera_world @ rotations[1:]  # each is I + hat(turn), to first order
        by_shafts = changes[:, [2, 0, 1], [1, 2, 0]].T / _DIFFERENCE_STEP
        shift_by_shafts = R_camera_world @ (positions[1:] - positions[0]).T / _DIFFERENCE_STEP
        return Steering(rotations[0], positions[0], by_shafts, shift_by_shafts)

    def _kinematics(self, gears: Gears, shafts: Array, side: Array) -> Kinematics:
        """Returns the kinematics by the chain rule: from shafts to q, joint angles and the pose."""
        stack = shafts.shape[:-1]
        R_mount, by_mount, position = (values[self.camera] for values in self.mounts)
        pose = self.chain.at(self._joint_angles(gears.turns(shafts)), R_mount, position)
        by_q = pose.by_joints @ self.layout.drives[self.camera]
        by_shafts, by_gears = gears.jacobians(shafts, side, by_q)

        # (..., 1, cameras, 1): only a camera's own mount moves it.
        one_hot = np.eye(len(self.nominal_mounts))[self.camera][..., None, :, None]
        one_hot = one_hot + np.zeros((*stack, 1, 1, 1))
        by_mounts = (one_hot * by_mount[..., None, :]).reshape(*stack, 3, -1)
        # The blocks are in the order of the layout.
        alpha_blocks = (
            pose.by_axes.reshape(*stack, 6, -1),
            by_gears,
            pose.by_order[..., None],
            np.concatenate([by_mounts, np.zeros_like(by_mounts)], -2),
        )
        offset_blocks = (
            -pose.shift_by_pivots.sum(-2, keepdims=True),
            pose.shift_by_pivots[..., :-1, :],
            one_hot * transposed(R_mount)[..., None, :],
        )
        by_alpha = np.concatenate(alpha_blocks, -1)
        return Kinematics(
            R_world_camera=pose.R_world_camera,
            position=pose.position,
            by_alpha=by_alpha[..., :3, :],
            by_shafts=by_shafts[..., :3, :],
            by_q=by_q[..., :3, :],
            shift_by_alpha=by_alpha[..., 3:, :],
            shift_by_offsets=np.concatenate(offset_blocks, -2).reshape(*stack, 3, -1),
            shift_by_shafts=by_shafts[..., 3:, :],
            tipping=np.abs(gears.tipped(gears.mixed(shafts))) < 1,
            swept=np.where(side, np.inf, 0),
            run=np.full(shafts.shape, np.inf),
        )
