"""Judges a stereo pair's two files by a simulated head's truth, using them as ROS's tools do."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml

from learn_to_look.geometry.arrays import Array
from learn_to_look.simulator import Head

_POINTS = 2000
_NEAREST_M = 0.4
_FARTHEST_M = 10.0
_MATRICES = (
    "camera_matrix",
    "distortion_coefficients",
    "rectification_matrix",
    "projection_matrix",
)


def rectification_errors(head: Head, paths: Sequence[Path | str]) -> tuple[Array, Array]:
    """Of points that both cameras see: the vertical disparity, and the relative error of depth."""
    rng = np.random.default_rng(0)
    inverse_depths = rng.uniform(1 / _FARTHEST_M, 1 / _NEAREST_M, (_POINTS, 1))
    rays = head.lens.ray(rng.uniform(0, 1, (_POINTS, 2)) * head.spec.size)
    R_base_optical, lens = head.pose()
    in_camera = rays / rays[:, 2:] / inverse_depths
    pixels = np.array(
        [head.pixel_of_point(lens + in_camera @ R_base_optical.T, None, c) for c in (0, 1)]
    )
    seen = ((pixels >= 0) & (pixels < head.spec.size)).all(axis=(0, 2))
    files = [yaml.safe_load(Path(path).read_text()) for path in paths]
    matrices = [[np.reshape(f[m]["data"], (f[m]["rows"], -1)) for m in _MATRICES] for f in files]
    left, right = (
        cv2.undistortPoints(own[seen, None], K, D, R=R, P=P)[:, 0]
        for own, (K, D, R, P) in zip(pixels, matrices, strict=True)
    )
    depths_m = -matrices[1][3][0, 3] / (left - right)[:, 0]
    return (left - right)[:, 1], depths_m / (in_camera[seen] @ matrices[0][2][2]) - 1
