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
    """The camera's pose, and the Jacobians of its turn and shift in its own frame."""

    R_world_camera: Array  # (..., 3, 3)
    position: Array  # (..., 3), in metres
    # Of six rows, the first three are the turn and the last three the shift.
    by_axes: Array  # (..., 6, joints, 3)
    by_joints: Array  # (..., 6, joints)
    by_order: Array  # (..., 6)
    shift_by_pivots: Array  # (..., 3, joints, 3)


@dataclass(frozen=True, eq=False)
class Chain:
    """The joints' axes and pivots, in the world frame at the reference posture.

    `order` is the share of the first joint's turn that comes before the others. It is 1 if the
    first joint carries the second, and 0 the other way round. Letting it lie between makes "which
    carries which" one more number of a Gaussian posterior.
    """

    axes: Array  # (joints, 3)
    pivots: Array  # (joints, 3)
    order: float = 1.0

    def poses(self, angles: Array, R_mount: Array, mount_position: Array) -> tuple[Array, Array]:
        """Returns R_world_camera (..., 3, 3) and the position (..., 3), for angles (..., joints).

        From the mount inwards, each joint applies

            R <- Exp(q axis) R,    position <- pivot + Exp(q axis) (position - pivot)

        Without the Jacobians, it takes a fraction of the time of `at`.
        """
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
        """The joint of each step from the base outwards, and the step's share of its angle.

        The first joint turns twice: by `order` before the others, and by the rest after them.
        """
        count = len(self.axes)
        return [*range(count), 0], np.r_[self.order, np.ones(count - 1), 1 - self.order]

    def at(self, angles: Array, R_mount: Array, mount_position: Array) -> ChainPose:
        """Returns the pose of `poses` with its Jacobians, for joint angles (..., joints).

        A small turn w about a step's pivot turns the camera by B w and shifts it by
        B hat(pivot - position) w. B takes vectors from the frame beyond that step into the
        camera's, and the position is the camera's in that frame.
        """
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
        # From the camera inwards. `link` is the frame beyond the present step.
        R_camera_link = transposed(R_mount)
        position = mount_position[..., None] + np.zeros((*stack, 3, 1))
        for step, joint in reversed(list(enumerate(joints))):
            pivot = self.pivots[joint, :, None]
            shift_by_turn = R_camera_link @ hat((pivot - position)[..., 0])
            by_turn = np.concatenate(np.broadcast_arrays(R_camera_link, shift_by_turn), -2)
            by_axes[..., joint, :] += by_turn @ by_vectors[step]
            by_amounts[..., step] = by_turn @ self.axes[joint]
            position = pivot + turns[step] @ (position - pivot)
            by_pivots[..., joint, :] -= R_camera_link
            R_camera_link = R_camera_link @ transposed(turns[step])
            by_pivots[..., joint, :] += R_camera_link
        by_order = angles[..., :1] * (by_amounts[..., 0] - by_amounts[..., -1])
        by_joints = by_amounts @ (np.eye(count)[joints] * shares[:, None])
        R_world_camera = transposed(R_camera_link)
        return ChainPose(R_world_camera, position[..., 0], by_axes, by_joints, by_order, by_pivots)
