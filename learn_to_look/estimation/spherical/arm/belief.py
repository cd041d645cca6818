"""The posterior of an arm, and what it says of the camera's mount."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import Kinematics
from learn_to_look.geometry.rotations import exp, rigid

_WOBBLE_RADIUS_M = 0.5  # a wobble comes from joints about this far from the camera


class ArmBelief(SphericalBelief):
    """The posterior over an arm's lens, mount and joint zeros. Its links are as in the URDF."""

    model: ClassVar[str] = "arm"

    @property
    def T_drawn_camera(self) -> Array:
        """The camera's pose in the frame where the URDF has it."""
        return rigid(exp(self.mean[self.layout.mount_turns]), self.mean[self.layout.mount_shifts])

    @property
    def mount_sigma_rad(self) -> float:
        """The RMS error of the mount's rotation, over all three axes together."""
        return float(np.linalg.norm(self.sigmas[self.layout.mount_turns]))

    @property
    def mount_sigma_m(self) -> float:
        """The RMS error of the mount's position, over all three axes together."""
        return float(np.linalg.norm(self.sigmas[self.layout.mount_shifts]))

    def noise_shapes(self, kinematics: Kinematics) -> Array:
        return self.pose_noise_shapes(kinematics)[..., :3, :3]

    def pose_noise_shapes(self, kinematics: Kinematics) -> Array:
        """Returns the covariances (..., servos + 1, 6, 6) that `noise_variances` scale.

        Each is of a turn in the camera's frame and then a shift in the world.
        """
        shifts = kinematics.R_world_camera @ kinematics.shift_by_shafts
        twists = np.concatenate([kinematics.by_shafts, shifts], -2)
        twists = twists / np.linalg.norm(kinematics.by_shafts, axis=-2, keepdims=True)
        about_axes = np.einsum("...ic,...jc->...cij", twists, twists)
        if len(self.servos) == 1:  # the joint of a bare flange never turns, and so never errs
            about_axes = np.zeros_like(about_axes)
        wobble = np.diag(np.repeat([1, _WOBBLE_RADIUS_M**2], 3))
        wobbles = np.broadcast_to(wobble, about_axes[..., :1, :, :].shape)
        return np.concatenate([about_axes, wobbles], -3)
