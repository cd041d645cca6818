"""Depth that another driver publishes reaches the frames at rest, or its problem is named."""

import time

import numpy as np
import pytest
from robot import Robot

# isort: split
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, PoseStamped, Quaternion
from learn_to_look_interfaces.msg import HeadFrame
from learn_to_look_interfaces.srv import UseFile
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from learn_to_look import Learner
from learn_to_look.nodes.common.messages import depth_message, depth_of
from learn_to_look.nodes.depth_stream import DepthStream
from learn_to_look.simulator import CAMERA_FRAME
from learn_to_look.simulator.depth_camera import SCALE


def test_it_is_passed_on_at_the_pictures_size_and_named_if_absent_or_of_another_shape(ros):
    robot = Robot(ros, image_subscriber={"depth_topic": "aligned"})
    robot.wait_for_diagnosis("image_subscriber", "no depth arrives on /aligned")
    driver, frames = ros.publisher(Image, "aligned"), robot.listen(HeadFrame, "head_frame")
    images = [np.full((120, 160), 1.5)]
    ros.node.create_timer(0.1, lambda: driver.publish(depth_message(images[-1], Header())))
    ros.wait_until(lambda: frames and frames[-1].depth.data, "a frame with depth")
    depth_m = depth_of(next(each for each in frames if each.depth.data))
    assert depth_m.shape == (240, 320) and depth_m == pytest.approx(1.5)
    images.append(np.ones((120, 212)))
    robot.wait_for_diagnosis("image_subscriber", "not aligned")


def test_the_first_frame_of_each_rest_has_depth_although_that_comes_seldom(ros):
    robot = Robot(ros, image_subscriber={"depth_topic": "aligned"})
    driver, frames = ros.publisher(Image, "aligned"), robot.listen(HeadFrame, "head_frame")
    image = depth_message(np.full((120, 160), 1.5), Header())
    ros.node.create_timer(0.2, lambda: driver.publish(image))
    ros.wait_until(lambda: frames and frames[-1].depth.data, "a frame with depth")
    frames.clear()
    assert robot.calibrate().success
    settled = [each for each in list(frames) if each.phase == HeadFrame.SETTLED]
    firsts = {each.move_id: each for each in reversed(settled)}
    assert len(firsts) > 5
    assert np.mean([len(each.depth.data) > 0 for each in firsts.values()]) > 0.8


def test_depth_that_was_taken_during_the_move_is_not_used(ros):
    stream = DepthStream(ros.node, "aligned")
    driver = ros.publisher(Image, "aligned")
    frame = HeadFrame(width=320, height=240, phase=HeadFrame.SETTLED)
    frame.header.stamp = Time(sec=10)

    def taken_after(depth_m, stamp):
        driver.publish(depth_message(np.full((120, 160), depth_m), Header(stamp=stamp)))
        return stream.take(frame, (240, 320), now_s=0.0)

    def is_heard_but_not_used():
        assert taken_after(1.0, Time(sec=9, nanosec=500_000_000)) is None
        return not stream.warning(now_s=0.0)

    ros.wait_until(is_heard_but_not_used, "the late depth")
    ros.wait_until(lambda: taken_after(2.0, Time(sec=10)) is not None, "depth from the rest")
    assert taken_after(2.0, Time(sec=10)) == pytest.approx(2.0)


@pytest.mark.parametrize("odometry", ["topic", "tf"])
def test_a_drawn_marker_places_the_head_and_gives_the_depths_scale(ros, odometry):
    if odometry == "tf":
        pytest.importorskip("tf2_ros", reason="tf2 has no wheels")
    urdf = {"camera_frame": CAMERA_FRAME}
    robot = Robot(
        ros,
        simulator={"head": "service", "odometry": odometry, "depth": True, "frame_rate_hz": 15},
        image_subscriber={"depth_topic": "depth/image_raw"},
        estimator={**urdf, "marker_link": "gripper"},
        saccade_planner=urdf,
        tf_adapter={} if odometry == "tf" else None,
    )
    assert robot.calibrate().success
    robot.wait_for_diagnosis("estimator", "marker_link 'gripper'")
    arm = ros.publisher(PoseStamped, "gripper_pose")

    def show_its_back():
        pose = PoseStamped()
        pose.pose.position = Point(x=0.6, y=0.1 * (int(time.monotonic() / 3) % 3), z=1.2)
        pose.pose.orientation = Quaternion(y=-(0.5**0.5), w=0.5**0.5)
        arm.publish(pose)

    timer = ros.node.create_timer(0.2, show_its_back)
    robot.wait_for_diagnosis("estimator", "no marker is seen on 'gripper'")
    timer.cancel()
    robot.show_marker(np.random.default_rng(0))
    answer, miss_deg = robot.look_at_point(np.array([0.62, 0.1, 1.25]))
    stated_deg = np.degrees(answer.predicted_error_rad)
    assert stated_deg < 0.35 and miss_deg < 3 * stated_deg  # one look's miss scatters widely
    saved = Learner.load(robot.call(UseFile, "save").message.removeprefix("saved "))
    scale = next(each for each in saved.summary() if each.name == "depth scale")
    assert scale.sigma < 0.01 and scale.value == pytest.approx(SCALE, abs=4 * scale.sigma)
