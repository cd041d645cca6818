"""An arm's keyframes, and pairs of them with the features that both seem to show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from learn_to_look.estimation.spherical.arm.features import Features, candidates
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, kinematics_of
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.motors import Kinematics
from learn_to_look.geometry.rotations import log, rigid

LEAST_MATCHES = 15  # an epipolar geometry takes seven, and chance adds a few
NEAREST_M = 0.05  # no lens is focused on anything nearer

_STILL_SHARE = 0.006  # of the width: a feature that moves less is carried along, as a finger is
_BENT_SHARE = 0.004  # of the width: how far distortion bends an epipolar line
_USUAL_DISTANCE_M = 0.4  # at which a shift changes the view as much as a turn by its angle


@dataclass(eq=False, kw_only=True)
class ArmKeyframe(Keyframe):
    """A keyframe with features and their landmarks.

    `T_world_base` is the identity, unless a table gives each picture the flange's pose.
    """

    features: Features
    T_world_base: Array
    is_carried: Array  # for each feature: whether it has stayed put while the arm moved
    landmarks: Array  # for each feature: its place in the world, or NaN
    is_fitted: bool = False  # whether tracks have placed it, and not the motors alone

    @classmethod
    def of(
        cls, belief: SphericalBelief, view: View, trail: Array, T_world_base: Array
    ) -> ArmKeyframe:
        """Returns the keyframe of a view, at the pose that the motors give."""
        features = Features.of(view)
        keyframe = cls(
            **vars(Keyframe.expected(belief, view.without_detail(), trail)),
            features=features,
            T_world_base=T_world_base,
            is_carried=np.zeros(len(features), bool),
            landmarks=np.full((len(features), 3), np.nan),
        )
        keyframe.place(motor_poses(belief, [keyframe])[0])
        return keyframe

    @property
    def T_world_camera(self) -> Array:
        return rigid(self.R_world_camera, self.position)

    def place(self, T_world_camera: Array) -> None:
        self.R_world_camera = T_world_camera[:3, :3]
        self.position = T_world_camera[:3, 3]


@dataclass(frozen=True, eq=False)
class Pair:
    """Two keyframes, and the candidate matches between them.

    The clear matches look alike and agree on some epipolar geometry. Those of them that the arm
    does not carry are the witnesses: they do not depend on the arm's poses, so they can test them.
    """

    a: ArmKeyframe
    b: ArmKeyframe
    rows: Array  # (n, 2): a feature of a and one of b, for each match that moved in the picture
    is_clear: Array  # for each row
    still: Array  # (m, 2): the unambiguous matches that did not move

    @classmethod
    def of(cls, a: ArmKeyframe, b: ArmKeyframe) -> Pair:
        """Matches the features of two keyframes."""
        rows, is_clear = candidates(a.features, b.features)
        pixels_a = a.features.pixels[rows[:, 0]]
        pixels_b = b.features.pixels[rows[:, 1]]
        width = a.view.size[0]
        is_still = np.linalg.norm(pixels_a - pixels_b, axis=1) < _STILL_SHARE * width
        tried = is_clear & ~is_still & ~a.is_carried[rows[:, 0]]
        agrees = np.zeros(len(rows), bool)
        if tried.sum() >= LEAST_MATCHES:
            fundamental, inliers = cv2.findFundamentalMat(
                pixels_a[tried], pixels_b[tried], cv2.FM_RANSAC, _BENT_SHARE * width
            )
            if fundamental is not None and inliers.sum() >= LEAST_MATCHES:
                agrees[tried] = inliers.ravel()
        return cls(a, b, rows[~is_still], agrees[~is_still], rows[is_still & is_clear])

    @property
    def is_free(self) -> Array:
        """The mask of the rows that show nothing that the arm carries."""
        is_carried = self.a.is_carried[self.rows[:, 0]] | self.b.is_carried[self.rows[:, 1]]
        return np.asarray(~is_carried)

    @property
    def witnesses(self) -> Array:
        """The rows that are clear, and show nothing that the arm carries."""
        return np.asarray(self.rows[self.is_clear & self.is_free])

    @property
    def holds(self) -> bool:
        """Whether it has more witnesses than chance would give."""
        return len(self.witnesses) >= LEAST_MATCHES

    def pixels(self, rows: Array) -> tuple[Array, Array]:
        """Returns the pixels of some rows in a, and those in b."""
        return self.a.features.pixels[rows[:, 0]], self.b.features.pixels[rows[:, 1]]

    def misses_px(self, rows: Array, lens: Lens, poses: Array) -> Array:
        """Returns each row's reprojection error in a, at the depth that suits it best.

        `poses` are T_world_camera of a and of b.
        """
        pixels_a, pixels_b = self.pixels(rows)
        T_a_b = np.linalg.solve(poses[0], poses[1])
        nearest = nearest_on_ray(lens.rays(pixels_a), lens.rays(pixels_b), T_a_b)
        return np.asarray(np.linalg.norm(lens.project(nearest) - pixels_a, axis=1))


def nearest_on_ray(rays_a: Array, rays_b: Array, T_a_b: Array) -> Array:
    """Returns the direction, in a, of the point on b's ray that comes nearest to a's ray.

    The point lies in front of b, so a mirrored solution of the epipolar equation does not pass.
    """
    far = np.einsum("...ij,...j->...i", T_a_b[..., :3, :3], rays_b)
    shift = T_a_b[..., :3, 3]
    residual = np.cross(rays_a, far)
    by_depth = np.cross(rays_a, shift)
    inverse_depths = -(residual * by_depth).sum(-1) / ((by_depth**2).sum(-1) + 1e-12)
    return np.asarray(far + inverse_depths.clip(0, 1 / NEAREST_M)[..., None] * shift)


def arm_kinematics(belief: SphericalBelief, keyframes: Sequence[ArmKeyframe]) -> Kinematics:
    """Returns the keyframes' kinematics, with each pose carried by its `T_world_base`."""
    on_base = kinematics_of(belief, keyframes)
    bases = np.array([keyframe.T_world_base for keyframe in keyframes])
    poses = bases @ rigid(on_base.R_world_camera, on_base.position)
    return replace(on_base, R_world_camera=poses[:, :3, :3], position=poses[:, :3, 3])


def motor_poses(belief: SphericalBelief, keyframes: Sequence[ArmKeyframe]) -> Array:
    """Returns each T_world_camera, by the motors alone."""
    kinematics = arm_kinematics(belief, keyframes)
    return rigid(kinematics.R_world_camera, kinematics.position)


def apart_rad(pose: Array, others: Array) -> Array:
    """Returns about how much the view differs from one 4x4 pose to each of the others."""
    turns = np.linalg.norm(log(transposed(pose[:3, :3]) @ others[:, :3, :3]), axis=1)
    shifts = np.linalg.norm(others[:, :3, 3] - pose[:3, 3], axis=1)
    return np.asarray(np.hypot(turns, shifts / _USUAL_DISTANCE_M))
