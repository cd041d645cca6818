"""Heads with more joints or more cameras than a pan-tilt has."""

import numpy as np
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import Gaze
from learn_to_look_interfaces.srv import LookAt, UseFile
from sensor_msgs.msg import CameraInfo

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.offline.replay import replay
from learn_to_look.report import write_results
from learn_to_look.testing.simulated_robot import walking_face
from learn_to_look.testing.stereo import rectification_errors

EYES = {"camera_frame": "left_optical_frame, right_optical_frame"}


def calibrated(ros, head, urdf=EYES, **estimator):
    simulator = {"head": head, "furnished": True, "frame_rate_hz": 20.0}
    robot = Robot(ros, simulator=simulator, estimator=urdf | estimator, saccade_planner=urdf)
    result = robot.calibrate()
    assert result.success, result.message
    return robot


def test_two_eyes_on_a_neck_verge_follow_and_outlive_one_camera(ros, tmp_path):
    robot = calibrated(ros, "humanoid", record_folder=tmp_path / "recording")
    head, gazes = robot.head, robot.listen(Gaze, "camera_2/gaze")
    for pixel, point in robot.sightings(np.random.default_rng(0)):
        assert robot.observe_point(pixel, point).success
    answer, miss_deg = robot.look_at_point(np.array([0.5, 0.12, 1.35]))
    assert miss_deg < 0.5 and len(answer.posture) == 6, answer.message
    heard = len(gazes)
    ros.wait_until(lambda: len(gazes) > heard and gazes[-1].settled, "the right eye's gaze")
    lens = transform_of(gazes[-1].optical_pose)[:3, 3]
    assert np.linalg.norm(lens - head.pose(robot.true_angles(), camera=1)[1]) < 0.006

    def face(time_s):
        """It leaves at 5 degrees a second: how fast a head keeps up is for the benchmark."""
        return walking_face(time_s / 6)

    robot.look_at_point(face(0))
    frames = robot.show_target(face, 5.0)
    assert np.median([robot.worst_miss_deg(face(t), angles) for t, angles in frames if t > 3]) < 3

    robot.nodes["camera_2/image_subscriber"].interrupt()
    robot.wait_for_diagnosis("estimator", "camera_2/image_subscriber")
    robot.wait_until_at_rest()
    robot.look_at_point(face(0))  # following has ended where the clock had it, maybe on an outline
    assert robot.look_at_pixel(120, 140, tolerance_px=2.0)[0].status == LookAt.Response.REACHED

    report = write_results(tmp_path, replay(tmp_path / "recording"), "two eyes").read_text()
    assert "right_tilt" in report and "right_optical_frame" in report


def test_a_stereo_pair_is_exported_and_published_rectified(ros):
    robot = calibrated(ros, "stereo")
    paths = robot.call(UseFile, "export_camera_info").message.removeprefix("wrote ").split(" and ")
    rows_px, depths = rectification_errors(robot.head, paths)
    assert np.sqrt(np.mean(rows_px**2)) < 0.3
    assert abs(np.median(depths)) < 0.04
    lenses = robot.listen(CameraInfo, "camera_2/calibrated/camera_info", qos.LATCHED)
    right = ros.wait_until(lambda: lenses and lenses[-1], "the right camera's lens")
    assert right.header.frame_id == "right_optical_frame"
    assert abs(right.p[3] / right.p[0] + 0.1) < 0.005


def test_a_head_of_one_joint_does_what_it_can(ros):
    robot = calibrated(ros, "turret", {"camera_frame": "camera_optical_frame"})
    robot.look(kind=LookAt.Request.DIRECTION, x=1.0)
    point = robot.head.point_at_pixel((80, 60), robot.true_angles())
    answer = robot.look(x=80.0, y=60.0)
    assert answer.status != LookAt.Response.REACHED
    assert abs(robot.head.pixel_of_point(point, robot.true_angles())[0] - 159.5) < 5
