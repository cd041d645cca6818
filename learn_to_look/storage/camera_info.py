"""Reading a lens from a CameraInfo, and writing one as the YAML that ROS camera drivers load."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera, Readout
from learn_to_look.storage import files

_LEAST_TERMS = {"plumb_bob": 5, "equidistant": 4}
_HEADING = b"# Learned by learn_to_look, which replaces this file. Delete this line to keep it.\n"


def stated_camera(info: Any, is_rectified: bool) -> Camera:
    """Returns the lens of the frames that a CameraInfo of ROS 1 or ROS 2 comes with."""
    is_ros1 = hasattr(info, "K")
    fields = (info.K, info.D, info.R, info.P) if is_ros1 else (info.k, info.d, info.r, info.p)
    matrix, distortion, rotation, projection = (np.array(values, float) for values in fields)
    size = int(info.width), int(info.height)
    sensor = Camera(matrix.reshape(3, 3), distortion, size, info.distortion_model)
    if projection[0] > 0:  # some drivers fill in only K and D
        rotation = rotation.reshape(3, 3) if rotation.any() else np.eye(3)
        sensor = replace(sensor, stereo=(rotation, projection.reshape(3, 4)))
    region = info.roi
    binning = (max(int(info.binning_x), 1), max(int(info.binning_y), 1))
    width, height = (int(region.width), int(region.height)) if region.width else size
    readout = Readout(sensor, (int(region.x_offset), int(region.y_offset)), binning, is_rectified)
    return readout.camera((width // binning[0], height // binning[1]))


def is_rectified(image_topic: str) -> bool:
    """Returns whether a topic's name says that its images are rectified.

    ROS's convention is image_rect and image_rect_color, or a namespace such as rect.
    """
    return any(word in ("rect", "rectified") for word in re.split("[/_]", image_topic))


def write_camera_infos(
    path: Path, cameras: Sequence[Camera], mirrored: Sequence[bool] = (), caveat: str = ""
) -> list[Path]:
    """Writes a file for each camera, and returns their paths: NAME.yaml, NAME_2.yaml and so on."""
    paths = [numbered(path, index) for index in range(len(cameras))]
    for index, (own, camera) in enumerate(zip(paths, cameras, strict=True)):
        # A pair's rectification is of the flipped frames, and would not fit the drivers' own.
        lens = replace(camera, stereo=None) if any(mirrored) else camera
        is_mirrored = index < len(mirrored) and mirrored[index]
        write_camera_info(own, lens, mirrored=is_mirrored, caveat=caveat)
    return paths


def numbered(path: Path, camera: int) -> Path:
    """Returns the path for the camera of that index: NAME for the first, then NAME_2 and so on."""
    return path.with_stem(f"{path.stem}_{camera + 1}") if camera else path


def write_camera_info(
    path: Path, camera: Camera, name: str = "camera", mirrored: bool = False, caveat: str = ""
) -> None:
    """Writes the YAML of camera_calibration_parsers.

    `mirrored` says that the lens was learned on flipped frames; the file is for the driver's own
    raw frames, at full size. A `caveat` stands at its top, as a comment.
    Anybody else's calibration is kept as NAME.previous. Another kind of file raises ValueError.
    """
    camera = flipped(camera) if mirrored else camera
    camera = camera.of_sensor
    count = max(camera.distortion.size, _LEAST_TERMS.get(camera.model, 0))
    distortion = np.zeros((1, count))
    distortion[0, : camera.distortion.size] = camera.distortion.ravel()
    document = {
        "image_width": int(camera.size[0]),
        "image_height": int(camera.size[1]),
        "camera_name": name,
        "camera_matrix": _matrix(camera.matrix),
        "distortion_model": camera.model,
        "distortion_coefficients": _matrix(distortion),
        "rectification_matrix": _matrix(camera.rectification),
        "projection_matrix": _matrix(camera.projection),
    }
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None)
    if caveat:
        text = f"# {caveat}\n{text}"
    files.write(path, _HEADING + text.encode(), _backup_if_not_ours(path))


def flipped(camera: Camera) -> Camera:
    """Returns the lens of the same frames, flipped left to right."""
    matrix = camera.matrix.copy()
    distortion = camera.distortion.flatten()
    matrix[0, 2] = camera.size[0] - 1 - matrix[0, 2]
    if camera.model != "equidistant":  # p2 is the one term that is odd in x
        distortion[3:4] = 0.0 - distortion[3:4]  # a plain minus would write a zero as -0.0
    return replace(camera, matrix=matrix, distortion=distortion)


def retire_camera_info(path: Path) -> None:
    """Removes the file if this package wrote it, since it belongs to an earlier result."""
    if path.is_file() and path.read_bytes().startswith(_HEADING):
        path.unlink()


def _backup_if_not_ours(path: Path) -> Path | None:
    """Returns where to keep another tool's calibration, or None if there is nothing to keep."""
    content = files.content_of(path)
    if content.startswith(_HEADING) or not content.strip():
        return None
    if b"camera_matrix" not in content or b"ros__parameters" in content:
        raise ValueError(f"{path} is not a camera calibration, so it stays: name another file")
    return files.free_backup(files.resolved(path))


def _matrix(values: Array) -> dict[str, Any]:
    return {"rows": values.shape[0], "cols": values.shape[1], "data": values.ravel().tolist()}
