"""Nodes that die, and starts from a saved file."""

import signal
from pathlib import Path

import cv2
import numpy as np
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import FreeEnergy
from learn_to_look_interfaces.srv import LookAt
from trajectory_msgs.msg import JointTrajectory

from learn_to_look import Learner
from learn_to_look.nodes.clock import nanoseconds

Ask, Answer = LookAt.Request, LookAt.Response


def test_each_node_is_killed_during_a_calibration_and_started_again(ros):
    robot = Robot(ros, saccade_planner={"silence_s": 3.0})
    sent = robot.listen(JointTrajectory, "joint_trajectory")
    energies = robot.listen(FreeEnergy, "free_energy")
    causes = {
        "estimator": "the estimator is silent",
        "image_subscriber": "no frames arrive",
        "simulator": "no frames arrive",
        "saccade_planner": None,
    }
    for name, cause in causes.items():
        robot.wait_for_diagnosis("saccade_planner", "idle")
        moves, handle = len(sent), robot.start_calibration(accuracy_rad=1e-6)
        ros.wait_until(lambda moves=moves: len(sent) > moves + 1, "two moves")
        robot.nodes[name].kill()
        if cause:
            result = robot.outcome(handle)
            assert (result.success, cause in result.message) == (False, True), result.message
        robot.nodes[name].start()
    robot.wait_for_diagnosis("saccade_planner", "idle")
    assert robot.calibrate().success
    assert robot.look(kind=Ask.DIRECTION, x=1.0).moves == 1
    assert robot.look_at_pixel(100, 80)[1] < 0.4
    assert all((np.abs(each.points[0].positions) <= (0.6, 0.35)).all() for each in sent)
    moving = {nanoseconds(frame.header.stamp) for frame in robot.truth if frame.in_motion}
    assert not moving & {nanoseconds(each.header.stamp) for each in energies if each.learned}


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
        saccade_planner={"silence_s": 3.0},
    )
    robot.wait_until_at_rest()
    assert (robot.alpha[0].calibrated, robot.alpha[0].verified) == (True, False)
    assert list(robot.alpha[-1].upper_limits) == [0.9, 0.4]
    robot.wait_for_diagnosis("saccade_planner", "idle")
    unmoved, _ = robot.look_at_pixel(159.5, 119.5)
    assert (unmoved.status, "yet to confirm" in unmoved.message) == (Answer.UNVERIFIED, True)
    looks = [robot.look_at_pixel(u, 140, tolerance_px=3.0) for u in (60, 80, 240)]
    assert looks[-1][0].status == Answer.REACHED
    assert max(miss_deg for _, miss_deg in looks) < 0.4

    slow = ros.call_async(LookAt, "look_at", kind=Ask.DIRECTION, x=1.0, y=-1.0, max_speed=0.03)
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
    robot = Robot(ros, simulator={"size": [256, 192]}, estimator=saved)
    robot.wait_for_diagnosis("estimator", "frames of 320x240, but the camera sends 256x192")
    answer = robot.look(x=50.0, y=50.0)
    assert (answer.status, "256x192" in answer.message) == (Answer.NOT_CALIBRATED, True)
    assert "256x192" in robot.calibrate().message
    assert robot.nodes["estimator"].interrupt() == 0
    assert (ros.folder.parent / "calibration.npz").read_bytes() == calibration.read_bytes()


def test_a_remounted_camera_is_reported_recovered_from_and_saved(ros, saved):
    estimator = {**saved, "save_period_s": 1}
    robot = Robot(ros, simulator={"mount_rpy_deg": [14.0, 6.0, -4.0]}, estimator=estimator)
    robot.wait_until_at_rest()
    assert robot.calibrate().success
    assert "lasting surprise" in robot.nodes["estimator"].log
    robot.look(kind=Ask.DIRECTION, x=1.0)
    assert robot.look_at_pixel(80, 160)[1] < 0.4
    ros.wait_until(Path(saved["calibration_file"] + ".previous").exists, "a save on the timer")
