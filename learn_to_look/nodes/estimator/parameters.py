"""The estimator's parameters."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common.parameters import parameter
from learn_to_look.nodes.common.running import StartError
from learn_to_look.settings import EDGES, Settings, TableOne
from learn_to_look.storage.files import home_of

_DEFAULTS = Settings()
_MASK_THRESHOLD = 127  # and not zero, since a JPEG's black is not quite that


def _planar_sigma(name: str, meaning: str) -> Any:
    """Returns the field for one of the standard deviations in the paper's Table 1."""
    description = f"Planar model: the standard deviation of {meaning}."
    return parameter(getattr(_DEFAULTS.table_one, name), description, between=(0.0001, 10_000))


@dataclass(frozen=True)
class Parameters:
    model: str = parameter(
        "spherical", "`planar` is the paper's model.", choices=("spherical", "planar")
    )
    camera_frame: str = parameter(
        "", "The cameras' optical frames in the URDF, with commas; empty: use no URDF."
    )
    joints: tuple[str, ...] = parameter((), "With a URDF: the head's joints; empty: find them.")
    flange: str = parameter("", "The link that carries a camera which the URDF lacks.")
    marker_link: str = parameter(
        "", "A TF frame that carries [an ArUco marker](marker.md#a-marker-on-the-gripper)."
    )
    base_frame: str = parameter(
        "head_base",
        "Without a URDF: at the pivot, z along the carrying axis, x as `forward_posture` looks.",
    )
    forward_posture: tuple[float, ...] = parameter(
        (0.0, 0.0), "The set-points at which the head looks along x.", lengths=(2,)
    )
    upper_edge: str = parameter(
        _DEFAULTS.upper_edge,
        "Without a URDF: the picture's edge that is uppermost; `bottom` if it hangs upside down.",
        choices=("", *EDGES),
    )
    lens_offset_m: tuple[float, ...] = parameter(
        _DEFAULTS.lens_offset_m,
        "The lens from the pivot: right, down and forward as the camera sees.",
        between=(-1, 1),
        lengths=(3,),
    )
    scene_distance_m: float = parameter(
        _DEFAULTS.scene_distance_m, "Typical, as a first guess.", between=(0.05, 1000)
    )
    nominal_gain: float = parameter(
        _DEFAULTS.nominal_gain,
        "The camera's turn for each radian of set-point, as a prior; 0 if unknown.",
        between=(0, 100),
    )
    keyframes: int = parameter(
        _DEFAULTS.keyframes, "Pictures kept for refinement; time and memory grow.", between=(8, 512)
    )
    least_sharpness: float = parameter(
        _DEFAULTS.least_sharpness,
        "A frame less sharp than this share of the remembered view is blurred.",
        between=(0, 0.95),
    )
    mask_file: str = parameter(
        "", "A picture that is black where the first camera's frames are to be ignored."
    )
    frozen: bool = parameter(False, "Start with learning frozen.")
    calibration_file: str = parameter(
        "", "Empty: `learn_to_look/NAMESPACE/calibration.npz` in the ROS home folder."
    )
    save_period_s: float = parameter(30.0, "Between saves while it learns.", between=(0.5, 86400))
    mosaic_period_s: float = parameter(2.0, "The least between two mosaics.", between=(0.2, 3600))
    record_folder: str = parameter("", "Record the run here, for `learn-to-look replay`.")
    light_prior: float = _planar_sigma("light_prior", "light that has not been seen")
    light_drift: float = _planar_sigma("light_drift", "the light's change in one fixation")
    sensor_noise: float = _planar_sigma("sensor_noise", "a pixel's noise")
    alpha_prior_px: float = _planar_sigma("alpha_prior_px", "alpha at the start")
    alpha_drift_px: float = _planar_sigma("alpha_drift_px", "alpha's change in one fixation")
    motor_noise_px: float = _planar_sigma("motor_noise_px", "a move's error")

    def settings(self) -> Settings:
        """Returns the learner's settings. Raises StartError if parameters conflict."""
        if not self.base_frame or self.base_frame.startswith("/"):
            raise StartError("parameter 'base_frame' must be a name that does not start with /")
        if self.camera_frame and self.model == "planar":
            raise StartError("parameter 'camera_frame' needs the spherical model")
        if self.marker_link and not self.camera_frame:
            raise StartError("parameter 'marker_link' needs the robot's URDF: set camera_frame")
        first, second = self.forward_posture
        right, down, forward = self.lens_offset_m
        table_one = {field.name: getattr(self, field.name) for field in fields(TableOne)}
        try:
            return Settings(
                keyframes=self.keyframes,
                nominal_gain=self.nominal_gain,
                least_sharpness=self.least_sharpness,
                forward_posture=(first, second),
                upper_edge=self.upper_edge,
                lens_offset_m=(right, down, forward),
                scene_distance_m=self.scene_distance_m,
                table_one=TableOne(**table_one),
            )
        except ValueError as error:
            raise StartError(f"parameter {error}") from error

    def calibration_path(self, namespace: str) -> Path:
        return Path(self.calibration_file or home_of(namespace) / "calibration.npz").expanduser()

    def mask(self) -> Array | None:
        """Reads `mask_file`, if there is one, as 255 for pixels to use and 0 for the others."""
        if not self.mask_file:
            return None
        picture = cv2.imread(os.path.expanduser(self.mask_file), cv2.IMREAD_GRAYSCALE)
        if picture is None:
            raise StartError(f"parameter 'mask_file': {self.mask_file} is not a readable picture")
        is_used = picture > _MASK_THRESHOLD
        if not is_used.any():
            raise StartError(f"parameter 'mask_file': {self.mask_file} is dark all over")
        return np.where(is_used, 255, 0).astype(np.uint8)
