"""The posterior over alpha in the paper's model: tau ~ N(C(a) alpha, Q)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import rigid

PICTURE_WIDTH_PX = 160  # Table I is in pixels of a picture this wide

Features: TypeAlias = Callable[[Array], Array]


def linear_features(action: Array) -> Array:
    """Returns the paper's phi(a): the change of each set-point, and 1."""
    return np.array([action[0], action[1], 1.0])


@dataclass(frozen=True, eq=False)
class PlanarBelief:
    """The posterior over alpha, and where the picture was at one known posture.

    alpha is in pixels of the small picture. A pose is the place (x, y, 0) of the picture's middle
    on the mosaic. For directions, the mosaic stands 1 m ahead, where a picture is 1 m wide.
    """

    model: ClassVar[str] = "planar"
    camera: ClassVar[None] = None
    orientation_problem: ClassVar[str] = ""
    camera_count: ClassVar[int] = 1

    size: tuple[int, int]
    mean: Array
    covariance: Array
    motor_variance: float
    known_posture: Array
    known_pose: Array
    calibrated: bool = False
    features: Features = linear_features

    def of(self, camera: int) -> PlanarBelief:
        return self

    @property
    def names(self) -> tuple[str, ...]:
        count = len(self.mean) // 2
        return tuple(f"shift_{axis}_{index}" for axis in "xy" for index in range(count))

    @property
    def scale(self) -> float:
        """Pixels of the small picture for each pixel of the frame."""
        return PICTURE_WIDTH_PX / self.size[0]

    @property
    def focal_px(self) -> float:
        """The frame's width, by convention only: this model knows nothing of angles."""
        return float(self.size[0])

    @property
    def focal_sigma_share(self) -> float:
        return 0.0

    @property
    def middle(self) -> Array:
        return np.asarray((np.array(self.size) - 1) / 2)

    def design(self, action: Array) -> Array:
        """Returns the design matrix C, which has one block phi(a)' for each element of tau."""
        return np.kron(np.eye(2), np.asarray(self.features(action), float))

    def tau(self, action: Array) -> tuple[Array, Array]:
        """Returns the mean C mu and the covariance C Sigma C' + Q of the shift by an action."""
        design = self.design(action)
        covariance = design @ self.covariance @ design.T + self.motor_variance * np.eye(2)
        return design @ self.mean, covariance

    def follow(self, gaze: Gaze, posture: Array) -> Gaze:
        shift, covariance = self.tau(posture - gaze.posture)
        pose = gaze.pose - np.r_[shift, 0.0]
        return Gaze(extend_trail(gaze.trail, posture), pose, np.pad(covariance, (0, 1)))

    def expect(self, trail: Array) -> Gaze:
        known = Gaze(extend_trail(None, self.known_posture), self.known_pose, np.zeros((3, 3)))
        expected = self.follow(known, trail[-1])
        return Gaze(trail, expected.pose, expected.covariance)

    def direction(self, gaze: Gaze, pixel: Array) -> Array:
        x, y = gaze.pose[:2] + (np.asarray(pixel, float) - self.middle) * self.scale
        return unit(np.array([PICTURE_WIDTH_PX, -x, -y]))

    def pixel(self, gaze: Gaze, direction: Array) -> Array:
        place = -PICTURE_WIDTH_PX * direction[1:] / max(direction[0], 1e-6)
        pixel: Array = self.middle + (place - gaze.pose[:2]) / self.scale
        return pixel

    def optical_pose(self, gaze: Gaze) -> Array:
        """Returns the pose of an upright camera that faces the picture's place on the mosaic."""
        forward = self.direction(gaze, self.middle)
        right = unit(np.cross(forward, [0.0, 0, 1]))
        return rigid(np.stack([right, np.cross(forward, right), forward], -1), np.zeros(3))

    def read_inverse_depth(self, reading: float) -> float:
        return 0.0

    def inverse_depth_at(
        self, gaze: Gaze, pixel: Array, stated: float = 0.0
    ) -> tuple[float, float]:
        return stated, 0.0

    def fields(self) -> dict[str, Any]:
        """Returns every field but the features, which are code."""
        fields = {name: value for name, value in vars(self).items() if name != "features"}
        return {"model": self.model, **fields}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> PlanarBelief:
        width, height = fields["size"]
        return cls(
            (int(width), int(height)),
            np.array(fields["mean"]),
            np.array(fields["covariance"]),
            float(fields["motor_variance"]),
            np.array(fields["known_posture"]),
            np.array(fields["known_pose"]),
            bool(fields["calibrated"]),
        )
