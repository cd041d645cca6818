"""The chain of joints that carries the camera, as a product of exponentials.

    T_world_camera = Exp(q_1 axis_1, pivot_1) ... Exp(q_m axis_m, pivot_m) mount

The world is the first camera's frame at the reference posture, as it was first mounted. Each axis
is scaled by its gain, and passes through its pivot. Any URDF has this form, with q = 0 for joints
that carry other cameras.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import exp, hat, right_jacobian


@dataclass(frozen=True, eq=False)
class ChainPose:
    """The camera's pose, and how it turns and shifts in its own frame when something changes."""

    R_world_camera: Array  # (..., 3, 3)
    position: Array  # (..., 3), in metres
    # Six rows are a turn, then a shift:
    by_axes: Array  # (..., 6, joints, 3)
    by_joints: Array  # (..., 6, joints)
    by_order: Array  # (..., 6)
    shift_by_pivots: Array  # (..., 3, joints, 3)


@dataclass(frozen=True, eq=False)
class Chain:
    """`order` is the share of the first joint's turn that comes before the others.

    It is 1 if the first joint carries the second, and 0 the other way round. Letting it lie between
    makes "which carries which" one more number of a Gaussian posterior.
    """

    axes: Array  # (joints, 3)
    pivots: Array  # (joints, 3)
    order: float = 1.0

    def poses(self, angles: Array, R_mount: Array, mount_position: Array) -> tuple[Array, Array]:
        """Returns the camera's rotation and position alone, in a fraction of the time of `at`."""
        joints, shares = self._steps
        turns = exp((angles[..., joints] * shares)[..., None] * self.axes[joints])
        R_world_camera = R_mount
        position = mount_position[:, None]
        for step in reversed(range(len(joints))):
            turn = turns[..., step, :, :]
            pivot = self.pivots[joints[step], :, None]
            R_world_camera = turn @ R_world_camera
            position = pivot + turn @ (position - pivot)
        return R_world_camera, position[..., 0]

    @cached_property
    def _steps(self) -> tuple[list[int], Array]:
        """The joints in the order in which they turn, and each one's share of its angle."""
        count = len(self.axes)
        return [*range(count), 0], np.r_[self.order, np.ones(count - 1), 1 - self.order]

    def at(self, angles: Array, R_mount: Array, mount_position: Array) -> ChainPose:
        """For one row of q, or a stack of them."""
        count = len(self.axes)
        stack = angles.shape[:-1]
        joints, shares = self._steps
        amounts = angles[..., joints] * shares
        vectors = amounts[..., None] * self.axes[joints]
        turns = np.moveaxis(exp(vectors), -3, 0)
        by_vectors = np.moveaxis(right_jacobian(vectors) * amounts[..., None, None], -3, 0)
        by_axes = np.zeros((*stack, 6, count, 3))
        by_pivots = np.zeros((*stack, 3, count, 3))
        by_amounts = np.zeros((*stack, 6, count + 1))
        # From the camera inwards. `back` takes vectors from beyond a turn into the camera's frame.
        back = transposed(R_mount)
        position = mount_position[..., None] + np.zeros((*stack, 3, 1))
        for step, joint in reversed(list(enumerate(joints))):
            axis = self.axes[joint]
            pivot = self.pivots[joint, :, None]
            by_turn = np.concatenate(
                np.broadcast_arrays(back, back @ hat((pivot - position)[..., 0])), -2
            )
            by_axes[..., joint, :] += by_turn @ by_vectors[step]
            by_amounts[..., step] = by_turn @ axis
            position = pivot + turns[step] @ (position - pivot)
            by_pivots[..., joint, :] -= back
            back = back @ transposed(turns[step])
            by_pivots[..., joint, :] += back
        by_order = angles[..., :1] * (by_amounts[..., 0] - by_amounts[..., -1])
        by_joints = by_amounts @ (np.eye(count)[joints] * shares[:, None])
        R_world_camera = transposed(back)
        return ChainPose(R_world_camera, position[..., 0], by_axes, by_joints, by_order, by_pivots)
