"""Keyframes, and the links that join two of them by the patches that both show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from learn_to_look.estimation.patches import NO_MATCHES, Matches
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
        """Returns R_other_self, and the parallax between the two of a point at an inverse depth."""
        R_other_world = other.R_world_camera.T
        shift = R_other_world @ (self.position - other.position)
        return R_other_world @ self.R_world_camera, inverse_depth * shift

    def lens(self, belief: SphericalBelief) -> Lens:
        return belief.of(self.view.camera).lens


@dataclass(eq=False)
class Keyframe(Viewpoint):
    """A picture that is kept, with the Jacobian of its pose by the parameters."""

    trail: Array
    pose_by_parameters: Array  # (3, parameters)
    pose_covariance: Array  # given the parameters
    motor_error_covariance: Array  # of the pose's difference from the motor model's
    links: list[Link] = field(default_factory=list)
    linked_at_focal_px: float = 0.0  # 0 asks for new links
    moving: Array | None = None  # which tiles show things that move, as far as its links tell

    @classmethod
    def expected(cls, belief: SphericalBelief, view: View, trail: Array) -> Keyframe:
        """Returns a keyframe at the pose that the motor model gives, with no links."""
        kinematics = belief.of(view.camera).motors.after(trail)
        jacobian = np.zeros((3, len(belief.mean)))
        jacobian[:, belief.layout.alpha] = kinematics.by_alpha
        noise = belief.noise(kinematics)
        return cls(
            view, kinematics.R_world_camera, kinematics.position, trail, jacobian, noise, noise
        )

    def shows_still(self, pixels: Array) -> Array:
        """Returns, for each pixel of its frame, whether nothing there is known to move."""
        if self.moving is None:
            return np.ones(len(pixels), bool)
        return np.asarray(~self.moving[self.view.tiles_at(pixels)])

    def keep_links(self, kept: list[Link]) -> None:
        """Replaces the links by some of them, and asks for new ones if too few are left."""
        if len(kept) < min(len(self.links), 2):
            self.linked_at_focal_px = 0.0
        self.links = kept


@dataclass(frozen=True, eq=False)
class Link:
    """Matches between a `partner`, as picture a, and the picture that holds the link, as b."""

    partner: Keyframe
    matches: Matches
    inverse_depths: Array | float = 1.0  # a first guess, over the room's typical one
    lost: Matches = NO_MATCHES  # the patches that were sought and not found

    @property
    def lost_share(self) -> float:
        return len(self.lost) / (len(self.lost) + len(self.matches))


def kinematics_of(belief: SphericalBelief, keyframes: Sequence[Keyframe]) -> Kinematics:
    """Returns the motor model's kinematics for all keyframes at once, each for its own camera."""
    motors = replace(
        belief.motors, camera=np.array([keyframe.view.camera for keyframe in keyframes])
    )
    return motors.after(np.array([keyframe.trail for keyframe in keyframes]))


def link_ends(keyframes: Sequence[Keyframe]) -> tuple[Array, Array]:
    """Returns the indices of each link's partner, and of its holder."""
    number = {keyframe: index for index, keyframe in enumerate(keyframes)}
    ends = [(number[link.partner], number[holder]) for holder in keyframes for link in holder.links]
    partners, holders = np.reshape(ends, (-1, 2)).astype(int).T
    return partners, holders
