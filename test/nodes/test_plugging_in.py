"""What the nodes find out about a robot before they move it."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from robot import Robot

# isort: split
from rclpy.duration import Duration
from std_msgs.msg import Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.cli import main
from learn_to_look.nodes.common import qos
from learn_to_look.simulator import CAMERA_FRAME, Head

ROOT = Path(__file__).parents[2]
SLOW_FRAMES = {"frame_rate_hz": 15.0}


def test_the_urdfs_speed_holds_also_without_a_camera_frame(ros):
    sent = ros.listen(JointTrajectory, "joint_trajectory")
    urdf = ros.node.create_publisher(String, "robot_description", qos.LATCHED)
    urdf.publish(String(data=Head().urdf().replace('velocity="2"', 'velocity="0.7"')))
    robot = Robot(ros, "", {"simulator": {"robot_description": "unused"}}, SLOW_FRAMES)
    ros.wait_until(urdf.get_subscription_count)
    robot.calibrate(max_fixations=6)
    speeds = []
    for trajectory in sent:
        times_s = [
            Duration.from_msg(p.time_from_start).nanoseconds / 1e9 for p in trajectory.points
        ]
        steps = np.abs(np.diff([point.positions for point in trajectory.points], axis=0))
        speeds += (steps.max(axis=1) / np.diff(times_s)).tolist()
    assert 0.5 < max(speeds) < 0.7001


@pytest.mark.parametrize(
    ("controller", "kind", "topic"),
    [
        ("trajectory", JointTrajectory, "joint_trajectory"),
        ("forward", Float64MultiArray, "commands"),
    ],
)
def test_a_controller_that_also_has_an_arm_is_sent_nothing(ros, controller, kind, topic):
    ros.node.declare_parameter("joints", ["elbow", "pan", "tilt"])
    sent, unheard = ros.listen(kind, topic), {"simulator": {topic: "unused"}}
    robot = Robot(ros, "", unheard, SLOW_FRAMES, {"controller": controller})
    robot.wait_for_diagnosis("saccade_planner", "/sandbox also moves 'elbow'")
    assert main(["stop"]) == 0
    assert sent == []


def test_a_forward_controller_gets_the_set_points_in_its_own_order(ros):
    simulator = {"joints": ["tilt", "pan"], "start_posture": [0.1, -0.3], **SLOW_FRAMES}
    sent = ros.listen(Float64MultiArray, "commands")
    robot = Robot(ros, "", None, simulator, {"controller": "forward"})
    robot.wait_until_at_rest()
    assert robot.calibrate(max_fixations=1).fixations == 1
    assert list(sent[0].data) == pytest.approx([0.1, -0.3], abs=0.05)


@pytest.mark.parametrize(
    ("controller", "package"), [("stretch", "control_msgs"), ("interbotix", "interbotix_xs_msgs")]
)
def test_a_missing_package_gets_one_line(ros, controller, package):
    if importlib.util.find_spec(package):
        pytest.skip(f"{package} is installed")
    planner = ros.start("saccade_planner", controller=controller)
    assert planner.process.wait(60) == 2
    assert f"needs the ROS package {package}" in planner.log.splitlines()[-1]


def test_discover_prints_the_launch_line_and_moves_nothing(ros, capsys):
    sent = ros.listen(JointTrajectory, "/bot/joint_trajectory")
    ros.start("simulator", "bot", head="service", size=[320, 240], **SLOW_FRAMES)
    ros.wait_until(lambda: ros.node.count_publishers("/bot/joint_states"))
    assert main(["discover"]) == 0
    line = capsys.readouterr().out.splitlines()[-1]
    assert f"image_topic:=/bot/image_raw camera_frame:={CAMERA_FRAME} " in line
    assert line.endswith("controller:=trajectory trajectory_topic:=/bot/joint_trajectory")
    assert sent == []


def test_an_optical_frame_that_only_its_driver_publishes_serves(ros):
    tf2_msgs = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs has no wheel")
    from geometry_msgs.msg import TransformStamped

    link = TransformStamped(child_frame_id="color_optical")
    link.header.frame_id = CAMERA_FRAME
    static = ros.node.create_publisher(tf2_msgs.TFMessage, "/bot/tf_static", qos.LATCHED)
    described, remap = {"camera_frame": "color_optical"}, {"/tf_static": "/bot/tf_static"}
    remaps = dict.fromkeys(("estimator", "saccade_planner"), remap)
    robot = Robot(ros, "", remaps, {"head": "service"}, described, estimator=described)
    ros.wait_until(lambda: static.get_subscription_count() == 2)
    static.publish(tf2_msgs.TFMessage(transforms=[link]))
    assert robot.calibrate().success


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/robots/*")), ids=lambda path: path.stem)
def test_a_preset_holds_only_launch_arguments(path):
    known = re.findall(r'^    "(\w+)": \(', (ROOT / "launch/robot.launch.py").read_text(), re.M)
    assert {"controller", "camera_frame"} < set(yaml.safe_load(path.read_text())) < set(known)
