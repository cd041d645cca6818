"""A standard detector's messages, through the running nodes."""

import importlib.util

import numpy as np
import pytest
from robot import Robot

# isort: split
from learn_to_look_interfaces.action import Find
from learn_to_look_interfaces.msg import HeadTruth
from learn_to_look_interfaces.srv import LookAt
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2

from learn_to_look.nodes.client import HeadClient
from learn_to_look.nodes.common import qos

THINGS = {"person": ("3", np.array([2.0, 0.5, 0.1])), "cup": ("4", np.array([1.2, -1.3, -0.3]))}


def test_a_class_is_followed_by_its_head_another_is_found_and_the_choice_can_change(ros, saved):
    vision = pytest.importorskip("vision_msgs.msg", reason="vision_msgs has no wheels")
    planner = {"detections_topic": "boxes", "target_class": "person", "spot_in_box": [0.5, 0.1]}
    robot = Robot(ros, estimator=saved, saccade_planner=planner)
    boxes = ros.publisher(vision.Detection2DArray, "boxes")
    beliefs = robot.listen(PointCloud2, "search_belief", qos.LATCHED)

    def detect(truth):
        message = vision.Detection2DArray(header=truth.header)
        for name, (track_id, top) in THINGS.items():
            pixel = robot.head.pixel_of_point(top, np.array(truth.angles))
            if ((pixel > 10) & (pixel < (310, 230))).all():
                found = vision.Detection2D(id=track_id, results=[vision.ObjectHypothesisWithPose()])
                found.results[0].hypothesis.class_id = name
                middle = found.bbox.center.position
                middle.x, middle.y = (pixel + np.array([0, 24])).tolist()
                found.bbox.size_x, found.bbox.size_y = 30.0, 60.0
                message.detections.append(found)
        boxes.publish(message)

    def choose(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return robot.call(SetParameters, "saccade_planner/set_parameters", parameters=parameters)

    ros.node.create_subscription(HeadTruth, "head_truth", detect, qos.NEWEST)
    ros.wait_until(lambda: robot.miss_deg(THINGS["person"][1]) < 1, "the person to be centred")
    assert choose("target_class", "").results[0].successful
    with HeadClient() as client:
        found = client.find("cup")
        assert (found.status, found.track_id) == (LookAt.Response.REACHED, "4"), found.message
        assert robot.miss_deg(THINGS["cup"][1]) < 2.5
        assert client.find(track_id="3").status == LookAt.Response.REACHED
    assert any(each.width for each in beliefs)
    robot.look(kind=LookAt.Request.DIRECTION, x=1.0, y=-0.7)
    assert choose("target_id", 4).results[0].successful
    ros.wait_until(lambda: robot.miss_deg(THINGS["cup"][1]) < 1, "the cup to be centred")
    assert not choose("target_id", 0.5).results[0].successful


def test_without_a_detector_find_is_refused_and_a_missing_package_is_named(ros, saved):
    Robot(ros, estimator=saved).wait_until_at_rest()
    with HeadClient() as client:
        answer = client.find("cup")
    assert isinstance(answer, Find.Result) and "without a detections_topic" in answer.message
    if not importlib.util.find_spec("vision_msgs"):
        planner = ros.start("saccade_planner", "other", detections_topic="boxes")
        assert planner.process.wait(60) == 2 and "needs vision_msgs" in planner.log
