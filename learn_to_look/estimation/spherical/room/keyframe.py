"""Keyframes, and the links that join two of them by the patches that both show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.motors import Kinematics

MOST_LINKS = 4  # for each keyframe; the fit's time grows with it


@dataclass(eq=False)
class Viewpoint:
    """A picture and its pose. The position, in metres, comes from the motor model."""

    view: View
    R_world_camera: Array
    position: Array

    def seen_from(self, other: Viewpoint, inverse_depth: float) -> tuple[Array, Array]:
        """R_other_self, and the parallax between the two of something at an inverse depth."""
        R_other_world = other.R_world_camera.T
        shift = R_other_world @ (self.position - other.position)
        return R_other_world @ self.R_world_camera, inverse_depth * shift

    def lens(self, belief: SphericalBelief) -> Lens:
        return belief.of(self.view.camera).lens


@dataclass(eq=False)
class Keyframe(Viewpoint):
    """A picture that is kept, with how its pose follows the parameters."""

    trail: Array
    pose_by_parameters: Array  # (3, parameters)
    pose_covariance: Array  # given the parameters
    motor_error_covariance: Array  # of the pose's difference from the motor model's
    links: list[Link] = field(default_factory=list)
    linked_at_focal_px: float = 0.0  # 0 asks for new links

    @classmethod
    def expected(cls, belief: SphericalBelief, view: View, trail: Array) -> Keyframe:
        """One that follows the motor model, until it is fitted."""
        kinematics, slopes = (
            belief.of(view.camera).motors.after(trail),
            np.zeros((3, len(belief.mean))),
        )
        slopes[:, belief.layout.alpha], noise = kinematics.by_alpha, belief.noise(kinematics)
        pose = kinematics.R_world_camera, kinematics.position
        return cls(view, *pose, trail, slopes, noise, noise)


@dataclass(frozen=True, eq=False)
class Link:
    """Matches between a `partner`, as picture a, and the picture that holds the link, as b."""

    partner: Keyframe
    matches: Matches
    inverse_depths: Array | float = 1.0  # a first guess, over the room's typical one


def kinematics_of(belief: SphericalBelief, keyframes: Sequence[Keyframe]) -> Kinematics:
    motors = replace(belief.motors, camera=np.array([each.view.camera for each in keyframes]))
    return motors.after(np.array([each.trail for each in keyframes]))
