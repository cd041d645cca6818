"""Depth that another driver publishes reaches the frames at rest, or its trouble is named."""

import numpy as np
import pytest
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import HeadFrame
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from learn_to_look.nodes.common.messages import depth_message, depth_of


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
