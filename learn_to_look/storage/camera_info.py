"""The learned lens as ROS camera drivers read it."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from learn_to_look.estimation.results import Camera
from learn_to_look.geometry.arrays import Array


def write_camera_info(path: Path, camera: Camera, name: str = "camera") -> None:
    """Write the YAML of camera_calibration_parsers, for a single camera that is not rectified."""
    plumb_bob = np.zeros((1, 5))
    plumb_bob[0, : camera.distortion.size] = camera.distortion.ravel()
    document = {
        "image_width": int(camera.size[0]),
        "image_height": int(camera.size[1]),
        "camera_name": name,
        "camera_matrix": _matrix(camera.matrix),
        "distortion_model": "plumb_bob",
        "distortion_coefficients": _matrix(plumb_bob),
        "rectification_matrix": _matrix(np.eye(3)),
        "projection_matrix": _matrix(np.column_stack([camera.matrix, np.zeros(3)])),
    }
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None)
    Path(path).write_text(text, encoding="utf-8")


def _matrix(values: Array) -> dict[str, Any]:
    return {"rows": values.shape[0], "cols": values.shape[1], "data": values.ravel().tolist()}
