"""Checks a stereo pair's calibration files against a simulated head, as ROS would use them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import yaml

from learn_to_look.geometry.arrays import Array
from learn_to_look.simulator import Head

_POINTS = 2000
_NEAREST_M = 0.4
_FARTHEST_M = 10.0


class _Calibration(NamedTuple):
    """The matrices of a camera's YAML file, by their names in CameraInfo."""

    K: Array
    D: Array
    R: Array
    P: Array

    def rectify(self, pixels: Array) -> Array:
        rectified = cv2.undistortPoints(pixels[:, None], self.K, self.D, R=self.R, P=self.P)
        return np.asarray(rectified[:, 0])


def rectification_errors(head: Head, paths: Sequence[Path | str]) -> tuple[Array, Array]:
    """Returns the vertical disparities in pixels, and the relative errors of depth.

    They are of random points that both cameras see. `paths` are the left and the right file.
    """
    rng = np.random.default_rng(0)
    inverse_depths = rng.uniform(1 / _FARTHEST_M, 1 / _NEAREST_M, (_POINTS, 1))
    rays = head.lens.ray(rng.uniform(0, 1, (_POINTS, 2)) * head.spec.size)
    R_base_optical, lens_position = head.pose()
    in_camera = rays / rays[:, 2:] / inverse_depths
    in_base = lens_position + in_camera @ R_base_optical.T
    pixels = np.array([head.pixel_of_point(in_base, camera=camera) for camera in (0, 1)])
    seen = ((pixels >= 0) & (pixels < head.spec.size)).all(axis=(0, 2))
    left, right = (_read_calibration(path) for path in paths)
    disparities = left.rectify(pixels[0, seen]) - right.rectify(pixels[1, seen])
    depths_m = -right.P[0, 3] / disparities[:, 0]  # P[0, 3] is -focal length * baseline
    true_depths_m = in_camera[seen] @ left.R[2]  # along the rectified camera's axis
    return disparities[:, 1], depths_m / true_depths_m - 1


def _read_calibration(path: Path | str) -> _Calibration:
    content = yaml.safe_load(Path(path).read_text())

    def matrix(key: str) -> Array:
        return np.reshape(content[key]["data"], (content[key]["rows"], -1))

    return _Calibration(
        K=matrix("camera_matrix"),
        D=matrix("distortion_coefficients"),
        R=matrix("rectification_matrix"),
        P=matrix("projection_matrix"),
    )
