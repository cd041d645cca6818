"""The lens file, and whatever stood in its place."""

import cv2
import numpy as np
import pytest
import yaml

from learn_to_look.geometry.cameras import Camera
from learn_to_look.storage.camera_info import retire_camera_info, write_camera_info

MATRIX = np.array([[500.0, 0, 300], [0, 505, 250], [0, 0, 1]])
CAMERA = Camera(MATRIX, np.array([-0.1, 0.02, 0.003, 0.004]), (640, 480))
USERS = "image_width: 640\ncamera_matrix: {rows: 3}\n"


def project(path, point):
    info = yaml.safe_load(path.read_text())
    matrix, distortion = (
        np.array(info[k]["data"]) for k in ("camera_matrix", "distortion_coefficients")
    )
    at_rest = np.zeros(3)
    return cv2.projectPoints(np.array([point]), at_rest, at_rest, matrix.reshape(3, 3), distortion)[
        0
    ].ravel()


def test_a_mirrored_cameras_file_is_for_the_drivers_own_frames(tmp_path):
    write_camera_info(flipped := tmp_path / "flipped.yaml", CAMERA)
    write_camera_info(own := tmp_path / "own.yaml", CAMERA, mirrored=True)
    u, v = project(flipped, (0.4, 0.3, 1))
    assert project(own, (-0.4, 0.3, 1)) == pytest.approx((639 - u, v))


def test_the_users_own_calibrations_outlast_every_export(tmp_path):
    path = tmp_path / "camera_info.yaml"
    for text in (USERS, USERS + "# another\n"):
        path.write_text(text)
        retire_camera_info(path)
        write_camera_info(path, CAMERA)
        write_camera_info(path, CAMERA)
    retire_camera_info(path)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {
        "camera_info.yaml.previous": USERS,
        "camera_info.yaml.previous.2": USERS + "# another\n",
    }


def test_a_parameter_file_is_refused(tmp_path):
    (path := tmp_path / "head.yaml").write_text(text := "/**:\n  ros__parameters: {ids: [1, 2]}\n")
    with pytest.raises(ValueError, match=r"head\.yaml is not a camera calibration"):
        write_camera_info(path, CAMERA)
    assert [each.read_text() for each in tmp_path.iterdir()] == [text]


def test_a_link_stays_a_link_and_a_loop_is_named(tmp_path):
    (link := tmp_path / "link.yaml").symlink_to("real.yaml")
    write_camera_info(link, CAMERA)
    assert link.is_symlink() and (tmp_path / "real.yaml").exists()
    (loop := tmp_path / "loop.yaml").symlink_to("loop.yaml")
    with pytest.raises(OSError, match=r"loop\.yaml"):
        write_camera_info(loop, CAMERA)


def test_a_fisheye_has_four_terms_which_a_mirror_leaves_alone(tmp_path):
    fisheye = Camera(MATRIX, CAMERA.distortion, CAMERA.size, "equidistant")
    write_camera_info(path := tmp_path / "fisheye.yaml", fisheye, mirrored=True)
    info = yaml.safe_load(path.read_text())
    assert info["distortion_model"] == "equidistant"
    assert info["distortion_coefficients"]["data"] == CAMERA.distortion.tolist()
