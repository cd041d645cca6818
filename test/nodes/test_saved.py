"""Starts from a saved file, also with a head that has changed since."""

import signal
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from robot import Robot

# isort: split
from learn_to_look_interfaces.srv import LookAt
from sensor_msgs.msg import CameraInfo

from learn_to_look import Learner
from learn_to_look.nodes.common import qos

Ask, Answer = LookAt.Request, LookAt.Response


def test_a_saved_file_serves_at_once_unverified_and_silence_ends_a_slow_move(ros, saved, tmp_path):
    """With a mirrored camera whose stamps are zero, at another pose than the file was saved at."""
    mask = np.full((24, 32), 255, np.uint8)
    mask[:3, :8] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    robot = Robot(
        ros,
        simulator={"start_posture": [0.5, -0.2], "stamps": "zero", "mirrored": True},
        image_subscriber={"mirrored": True},
        estimator={**saved, "mask_file": tmp_path / "mask.png"},
    )
    robot.wait_until_at_rest()
    assert (robot.alpha[0].calibrated, robot.alpha[0].verified) == (True, False)
    assert list(robot.alpha[-1].upper_limits_rad) == [0.9, 0.4]
    robot.wait_for_diagnosis("saccade_planner", "idle")
    unmoved, _ = robot.look_at_pixel(159.5, 119.5)
    assert (unmoved.status, "yet to confirm" in unmoved.message) == (Answer.UNVERIFIED, True), (
        unmoved.message
    )
    looks = [robot.look_at_pixel(u, 140, tolerance_px=3.0) for u in (60, 80, 240)]
    assert looks[-1][0].status == Answer.REACHED
    assert max(miss_deg for _, miss_deg in looks) < 0.4

    slow = ros.call_async(
        LookAt, "look_at", kind=Ask.DIRECTION, x=1.0, y=-1.0, max_speed_rad_s=0.03
    )
    ros.wait_until(lambda: robot.truth[-1].in_motion, "motion")
    for _ in range(2):  # as Ctrl-C arrives under ros2 launch
        robot.nodes["estimator"].process.send_signal(signal.SIGINT)
    answer = ros.result(slow)
    assert (answer.status, answer.message) == (Answer.FAULT, "the estimator is silent")
    ros.wait_until(lambda: not robot.truth[-1].in_motion, "the head to stop")
    assert robot.true_angles()[0] > -0.5
    assert robot.nodes["estimator"].process.wait(60) == 0
    kept = Learner.load(saved["calibration_file"])
    assert kept.fixations > 20
    assert (kept.mask[0, 0], kept.mask[0, -1]) == (1, 0)


def test_another_camera_mode_is_never_aimed_with_and_leaves_the_file(ros, saved, calibration):
    robot = Robot(ros, simulator={"size": [320, 180]}, estimator=saved)
    robot.wait_for_diagnosis("estimator", "frames of 320x240, but the camera sends 320x180")
    answer = robot.look(x=50.0, y=50.0)
    assert (answer.status, "320x180" in answer.message) == (Answer.NOT_CALIBRATED, True)
    assert "320x180" in robot.calibrate().message
    assert robot.nodes["estimator"].interrupt() == 0
    assert (ros.folder.parent / "calibration.npz").read_bytes() == calibration.read_bytes()


def test_another_resolution_serves_once_confirmed_and_a_wrong_camera_info_is_named(ros, saved):
    path = Path(saved["calibration_file"])
    before = path.read_bytes()
    robot = Robot(ros, simulator={"size": [400, 300]}, estimator={**saved, "save_period_s": 1})
    lenses = robot.listen(CameraInfo, "calibrated/camera_info", qos.LATCHED)
    result = robot.calibrate()
    assert (result.success, result.fixations < 15) == (True, True), result.message
    answer, miss_deg = robot.look_at_pixel(120, 180, tolerance_px=3.0)
    assert (answer.status, miss_deg < 0.5) == (Answer.REACHED, True)
    lens = lenses[-1]
    assert (lens.width, lens.k[0]) == (400, pytest.approx(robot.head.lens.focal_px, rel=0.01))

    driver = ros.publisher(CameraInfo, "camera_info")
    wrong = CameraInfo(width=400, height=300, k=[500.0, 0, 200, 0, 500, 150, 0, 0, 1])
    for stated, words in [(wrong, "focal lengths of 500 and 500 px"), (lens, "and confirmed")]:
        each_frame = ros.node.create_timer(0.1, partial(driver.publish, stated))  # as drivers do
        robot.wait_for_diagnosis("estimator", words)
        each_frame.cancel()

    ros.wait_until(path.with_name("calibration.400x300.npz").exists, "a save beside the file")
    assert Learner.load(path.with_name("calibration.400x300.npz")).size == (400, 300)
    assert path.read_bytes() == before


def test_a_remounted_camera_is_reported_recovered_from_and_saved(ros, saved):
    estimator = {**saved, "save_period_s": 1}
    robot = Robot(ros, simulator={"mount_rpy_deg": [14.0, 6.0, -4.0]}, estimator=estimator)
    robot.wait_until_at_rest()
    assert robot.calibrate().success
    assert "lasting surprise" in robot.nodes["estimator"].log
    robot.look(kind=Ask.DIRECTION, x=1.0)
    assert robot.look_at_pixel(80, 160)[1] < 0.4
    ros.wait_until(Path(saved["calibration_file"] + ".previous").exists, "a save on the timer")


def test_another_crop_of_the_same_size_is_reported_and_every_miss_is_told_truly(ros, saved):
    robot = Robot(ros, simulator={"head": "narrow"}, estimator=saved)
    robot.wait_until_at_rest()
    looks = [robot.look_at_pixel(u, 120.0) for u in (100.0, 220.0) * 6]
    assert {answer.status for answer, _ in looks[:3]} <= {Answer.UNVERIFIED, Answer.NOT_CALIBRATED}
    for answer, miss_deg in looks:
        if answer.status == Answer.REACHED:
            assert np.degrees(answer.measured_error_rad) == pytest.approx(miss_deg, abs=0.3)
    assert any("has changed" in alpha.status for alpha in robot.alpha)


def test_a_corrective_move_removes_the_parallax_of_a_near_thing(ros, saved):
    robot = Robot(ros, simulator={"head": "offset", "panel_m": 0.5}, estimator=saved)
    robot.wait_until_at_rest()

    def miss_deg(**fields):
        robot.look(kind=Ask.DIRECTION, x=1.0, y=0.35)
        pixel = robot.head.pixel_of_point((0.5, 0, 0), robot.true_angles())
        return robot.look_at_pixel(*pixel, **fields)[1]

    assert miss_deg() > 0.6  # first, since every move teaches it some of the parallax
    assert miss_deg(tolerance_px=1.0) < 0.4
