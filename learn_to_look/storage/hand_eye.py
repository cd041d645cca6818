"""A wrist camera's mount, in the forms that other packages take."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import yaml
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.spherical.arm.hand_eye import HandEye
from learn_to_look.geometry.arrays import Array
from learn_to_look.storage import files

YAML = "hand_eye.yaml"
_EASY_HANDEYE = "hand_eye.calib"

_DECIMALS = 7


def write_hand_eye(folder: Path, mount: HandEye) -> None:
    """Writes the mount in this package's YAML, and in the format of easy_handeye2.

    Another mount that either file held is kept under a new name.
    """
    own = {
        "parent_frame": mount.flange,
        "child_frame": mount.camera,
        "transform": _transform(mount.T_flange_camera),
        "sigma_m": round(mount.sigma_m, _DECIMALS),
        "sigma_rad": round(mount.sigma_rad, _DECIMALS),
        "publisher": publisher_line(mount),
    }
    # Its loader refuses any key that its message lacks.
    easy_handeye = {
        "parameters": {
            "name": "hand_eye",
            "calibration_type": "eye_in_hand",
            "robot_base_frame": mount.base,
            "robot_effector_frame": mount.flange,
            "tracking_base_frame": mount.root,
            "tracking_marker_frame": "",
        },
        "transform": _transform(mount.T_flange_root),
    }
    for name, content in ((_EASY_HANDEYE, easy_handeye), (YAML, own)):
        data = yaml.safe_dump(content, sort_keys=False, width=1000).encode()
        path = folder / name
        is_other = files.content_of(path) not in (b"", data)
        files.write(path, data, files.free_backup(path) if is_other else None)


def retire_hand_eye(folder: Path) -> None:
    """Gives the files of an earlier result, if there are any, the names of backups."""
    files.retire(folder / YAML)
    files.retire(folder / _EASY_HANDEYE)


def publisher_line(mount: HandEye) -> str:
    """Returns the command that puts the camera's root link into TF."""
    transform = _transform(mount.T_flange_root)
    words = ["ros2", "run", "tf2_ros", "static_transform_publisher"]
    for axis, value in transform["translation"].items():
        words += [f"--{axis}", f"{value:.6f}"]
    for axis, value in transform["rotation"].items():
        words += [f"--q{axis}", f"{value:.6f}"]
    return shlex.join([*words, "--frame-id", mount.flange, "--child-frame-id", mount.root])


def _transform(pose: Array) -> dict[str, Any]:
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat()
    return {
        "translation": dict(zip("xyz", pose[:3, 3].round(_DECIMALS).tolist(), strict=True)),
        "rotation": dict(zip("xyzw", quaternion.round(_DECIMALS).tolist(), strict=True)),
    }
