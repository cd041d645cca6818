"""The Gaussian posterior over the lens and alpha, with the noise that was learned beside it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from learn_to_look.estimation.results import Camera, Gaze
from learn_to_look.geometry.arrays import Array, transposed, unit
from learn_to_look.geometry.lens import LENS_NAMES, Lens
from learn_to_look.geometry.motors import MOTOR_NAMES, Kinematics, Motors, extend_trail
from learn_to_look.geometry.rotations import exp, log, rigid

NAMES = LENS_NAMES + MOTOR_NAMES
LENS, MOTORS = slice(0, len(LENS_NAMES)), slice(len(LENS_NAMES), len(NAMES))
OFFSET, SIDEWAYS_OFFSET, FORWARD_OFFSET = slice(5, 8), slice(5, 7), 7
AXES, CURVATURE, BACKLASH, ORDER = slice(8, 14), slice(14, 16), slice(16, 18), 18
PARALLAX_CELL = 1 / 6  # of the view

_PICTURE_UP = np.array([0.0, -1, 0])


@dataclass(frozen=True, eq=False)
class SphericalBelief:
    """The parameters of `Lens` and `Motors`, in the order of `NAMES`.

    A move ends off its expected pose by noise about each servo's axis and a wobble about all:
    `noise_variances` holds those three, in square radians, and `noise_samples` what they rest on.
    `parallax` is what no rotation explains, place by place: see `parallax.parallax_map`.
    """

    model: ClassVar[str] = "spherical"
    names: ClassVar[tuple[str, ...]] = NAMES
    up_is_known: ClassVar[bool] = True

    size: tuple[int, int]
    mean: Array
    covariance: Array
    reference_posture: Array
    forward_posture: Array
    upside_down: bool
    noise_variances: Array
    noise_samples: Array
    parallax: Array = field(default_factory=lambda: np.zeros((0, 4)))
    calibrated: bool = False

    @cached_property
    def lens(self) -> Lens:
        return Lens(self.mean[LENS], self.size)

    @cached_property
    def motors(self) -> Motors:
        return Motors(self.mean[MOTORS], self.reference_posture)

    @property
    def focal_px(self) -> float:
        return self.lens.focal_px

    @property
    def middle(self) -> Array:
        return self.lens.middle

    @property
    def camera(self) -> Camera:
        focal, (x, y, k1, k2) = self.focal_px, self.mean[1:5]
        matrix = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
        return Camera(matrix, np.array([k1, k2, 0, 0, 0]), self.size)

    @cached_property
    def motor_covariance(self) -> Array:
        """The covariance of alpha given the lens. Shifts of the picture are known this well."""
        return np.linalg.inv(np.linalg.inv(self.covariance)[MOTORS, MOTORS])

    @cached_property
    def axis_sigma(self) -> Array:
        """The standard deviation of each servo's axis, as a share of its gain."""
        variances = np.diag(self.motor_covariance)[:6].reshape(2, 3).sum(1)
        sigma: Array = np.sqrt(variances) / np.maximum(self.motors.gains, 1e-30)
        return sigma

    @cached_property
    def misfit(self) -> float:
        """The parallax that nine places in ten stay below, in radians for each radian moved."""
        return float(np.quantile(self.parallax[:, 3], 0.9)) if len(self.parallax) else 0.0

    def misfit_at(self, direction: Array) -> float:
        """The misfit, or more if a place around a direction of the world has shown more."""
        around = np.cos(1.2 * PARALLAX_CELL * self.lens.view_rad.max())
        near = self.parallax[:, :3] @ direction > around
        return float(self.parallax[near, 3].max(initial=self.misfit))

    def noise_shapes(self, kinematics: Kinematics) -> Array:
        """The three covariances (..., 3, 3, 3) that `noise_variances` scale."""
        axes = unit(transposed(kinematics.by_shafts))
        about_axes = axes[..., :, None] * axes[..., None, :]
        wobble = np.broadcast_to(np.eye(3), about_axes[..., :1, :, :].shape)
        return np.concatenate([about_axes, wobble], -3)

    def noise(self, kinematics: Kinematics, cautious: bool = True) -> Array:
        """The covariance of where a move ends, in the camera's frame.

        Caution widens a variance that rests on few samples, as Student's distribution does.
        """
        variances = self.noise_variances * (1 + cautious * 2 / self.noise_samples)
        # A short run may or may not have crossed the play, which no Gaussian over it can express.
        play, sigma = self.motors.half_backlash, np.sqrt(np.diag(self.covariance)[BACKLASH])
        unsure = ~kinematics.engaged | (kinematics.run < 2 * (play + 2 * sigma))
        loose = (unsure * sigma**2 + ~kinematics.engaged * play**2) * self.motors.gains**2
        scales = variances + np.concatenate([loose, np.zeros_like(loose[..., :1])], -1)
        noise: Array = np.einsum("...c,...cij->...ij", scales, self.noise_shapes(kinematics))
        return noise

    def move_variance(self, start: Kinematics, end: Kinematics, seen: bool = True) -> Array:
        """The mean square miss, in square radians, that the model's own error adds to a move.

        A target that is `seen` in the first picture shares the lens's error with the move.
        """
        lens = self.lens
        R_end_start = transposed(end.R_world_camera) @ start.R_world_camera
        target = lens.pixels(lens.gaze @ R_end_start)
        in_view = (seen & lens.contains(target, -1.0))[..., None]
        pixels = np.where(in_view, target, lens.middle)[..., None, :]
        turns = np.where(in_view[..., None], R_end_start, np.eye(3))
        jacobian = lens.transfer_jacobian(pixels, turns)[1][..., 0, :, :] / lens.focal_px
        by_motors = jacobian[..., 8:] @ (R_end_start @ start.by_parameters - end.by_parameters)
        design = np.concatenate([jacobian[..., :8], by_motors], -1)
        variance: Array = np.einsum("...ij,...ij->...", design @ self.covariance, design)
        return variance

    def expect(self, trail: Array) -> Gaze:
        kinematics = self.motors.after(trail)
        return Gaze(trail, log(kinematics.R_world_camera), self.noise(kinematics))

    def follow(self, gaze: Gaze, posture: Array) -> Gaze:
        return self.expect(extend_trail(gaze.trail, posture))

    def direction(self, gaze: Gaze, pixel: Array) -> Array:
        direction: Array = self.optical_pose(gaze)[:3, :3] @ self.lens.directions(np.asarray(pixel))
        return direction

    def pixel(self, gaze: Gaze, direction: Array) -> Array:
        return self.lens.pixels(unit(direction) @ self.optical_pose(gaze)[:3, :3])

    @cached_property
    def R_base_world(self) -> Array:
        """z lies along the carrying axis, and x under the gaze at the forward posture."""
        R_world_camera = self.motors.at(self.forward_posture).R_world_camera
        top = R_world_camera @ _PICTURE_UP * (-1 if self.upside_down else 1)
        axis = unit(self.motors.axes[self.motors.carrier])
        # A lone axis that lies across the picture is a tilt, and says nothing of up.
        if not self.motors.gains.all() and abs(axis[1]) <= abs(axis[0]):
            axis = unit(top - axis * (axis @ top))
        up = axis if axis @ top >= 0 else -axis
        left = unit(np.cross(up, R_world_camera @ self.lens.gaze + 1e-9 * top))
        return np.array([np.cross(left, up), left, up])

    def optical_pose(self, gaze: Gaze) -> Array:
        return rigid(self.R_base_world @ exp(gaze.pose), np.zeros(3))

    def fields(self) -> dict[str, Any]:
        return {"model": self.model, **{f.name: getattr(self, f.name) for f in fields(self)}}

    @classmethod
    def from_fields(cls, stored: Mapping[str, Any]) -> SphericalBelief:
        arrays = {f.name: np.array(stored[f.name]) for f in fields(cls)}
        values: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items()}
        return cls(**{**values, "size": tuple(values["size"].tolist())})
