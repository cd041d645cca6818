"""Cameras that come, go and differ."""

import cv2
import numpy as np
import pytest
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import HeadCommand, HeadFrame
from learn_to_look_interfaces.srv import LookAt
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image, PointCloud2

from learn_to_look.nodes.common import qos
from learn_to_look.storage.encodings import decode
from learn_to_look.timing.ramps import STEP_S

ALONE = {"simulator": None, "estimator": None, "saccade_planner": None}
FRAME = np.zeros((480, 640, 3), np.uint8)
FRAME[:, :320] = (255, 0, 0)


def stream(ros, publisher, message, until):
    def sent():
        publisher.publish(message)
        return until()

    return ros.wait_until(sent, "a frame to get through", period_s=0.05)


def test_cameras_of_either_reliability_are_heard_and_their_problems_named(ros):
    robot = Robot(ros, **ALONE)
    observations = robot.listen(HeadFrame, "head_frame")
    robot.wait_for_diagnosis("image_subscriber", "/image_raw has no publisher")
    raw = Image(width=640, height=480, step=1920, encoding="bgr8")
    raw.data.frombytes(FRAME.tobytes())
    for reliability in (ReliabilityPolicy.BEST_EFFORT, ReliabilityPolicy.RELIABLE):
        camera = ros.node.create_publisher(
            Image, "image_raw", QoSProfile(depth=1, reliability=reliability)
        )
        raw.header.frame_id = reliability.name

        def matched(reliability=reliability):
            readers = ros.node.get_subscriptions_info_by_topic("/image_raw")
            same = [reader.qos_profile.reliability for reader in readers] == [reliability]
            return same and observations and observations[-1].header.frame_id == reliability.name

        stream(ros, camera, raw, matched)
        ros.node.destroy_publisher(camera)
    assert (observations[-1].width, observations[-1].picture.width) == (640, 320)
    camera, log = ros.publisher(Image, "image_raw"), robot.nodes["image_subscriber"]
    raw.encoding = "32FC1"
    stream(ros, camera, raw, lambda: "'32FC1' is not one of" in log.log)
    robot.wait_for_diagnosis("image_subscriber", "/image_raw is silent")
    assert log.log.count("32FC1") == 1


def test_compressed_and_mirrored_frames(ros):
    parameters = {"compressed": True, "mirrored": True}
    remap = {"image_subscriber": {"image_raw": "/usb/image"}}
    robot = Robot(ros, remap=remap, image_subscriber=parameters, **ALONE)
    observations = robot.listen(HeadFrame, "head_frame")
    message = CompressedImage(format="png", data=cv2.imencode(".png", FRAME)[1].tobytes())
    stream(ros, ros.publisher(CompressedImage, "/usb/image/compressed"), message, observations.copy)
    assert decode(observations[0].picture)[0, [0, -1]].tolist() == [[0, 0, 0], [255, 0, 0]]
    assert (observations[0].mirrored, observations[0].move_id) == (True, 0)


def test_a_cancel_cuts_a_move_short_while_1080p_streams_and_the_mosaic_is_read(ros):
    robot = Robot(ros, simulator={"size": [1920, 1080]})
    clouds = robot.listen(PointCloud2, "mosaic_cloud", qos.LATCHED)
    commands = robot.listen(HeadCommand, "head_command")
    ros.wait_until(lambda: clouds, "the mosaic")
    handle = robot.start_calibration(max_speed_rad_s=0.002)
    ros.wait_until(lambda: commands and commands[-1].duration_s > 2, "a slow move")
    ros.wait_until(lambda: robot.truth and robot.truth[-1].in_motion, "motion")
    move = commands[-1]
    handle.cancel_goal_async()
    assert robot.outcome(handle).message == "cancelled"
    ros.wait_until(lambda: commands[-1] is not move, "the halt")
    assert list(commands[-1].posture) == pytest.approx(commands[-1].start, abs=0.002 * STEP_S * 3)
    observations = robot.listen(HeadFrame, "head_frame")
    seen = ros.wait_until(observations.copy, "a frame")[0]
    assert seen.width == 1920
    assert len(seen.picture.data) < 250_000  # what the other nodes queue and keep


def test_a_simulated_clock_that_never_starts_is_named(ros):
    robot = Robot(ros, **ALONE | {"saccade_planner": {"use_sim_time": True}})
    answer = robot.look(x=1.0)
    assert (answer.status, "/clock" in answer.message) == (LookAt.Response.FAULT, True)
    assert "/clock" in robot.outcome(robot.start_calibration()).message
    robot.wait_for_diagnosis("saccade_planner", "/clock")
