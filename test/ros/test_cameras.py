"""image_subscriber with cameras that come, go and differ."""

import cv2
import numpy as np
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import Observation
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from learn_to_look.nodes.encodings import decode

ALONE = {"simulator": None, "estimator": None, "saccade_planner": None}
FRAME = np.zeros((480, 640, 3), np.uint8)
FRAME[:, :320] = (255, 0, 0)


def stream(ros, publisher, message, until):
    def sent():
        publisher.publish(message)
        return until()

    return ros.wait_until(sent, "a frame to get through", period_s=0.05)


def test_cameras_of_either_reliability_are_heard_and_their_troubles_named(ros):
    robot = Robot(ros, **ALONE)
    observations = robot.listen(Observation, "observation")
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
    observations = robot.listen(Observation, "observation")
    message = CompressedImage(format="png", data=cv2.imencode(".png", FRAME)[1].tobytes())
    stream(ros, ros.publisher(CompressedImage, "/usb/image/compressed"), message, observations.copy)
    assert decode(observations[0].picture)[0, [0, -1]].tolist() == [[0, 0, 0], [255, 0, 0]]
    assert (observations[0].mirrored, observations[0].move_id) == (True, 0)
