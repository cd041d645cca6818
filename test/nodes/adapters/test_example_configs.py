"""Each file in config/examples, read by ROS's own parser and checked by the nodes' own rules."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")

import rclpy
from learn_to_look_interfaces.srv import LookAt
from rclpy.duration import Duration
from robot import Robot
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.nodes.common.parameters import declare

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "config" / "examples"
OUR_NODES = ("dynamixel_driver", "estimator", "image_subscriber", "saccade_planner")


def sections(path):
    return {
        name: body["ros__parameters"] for name, body in yaml.safe_load(path.read_text()).items()
    }


def launch_arguments(path):
    return dict(re.findall(r"(\w+):=(\S+)", path.read_text()))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_name_in_an_example_reaches_its_node(ros, path):
    """ROS ignores a misspelt parameter or launch argument in silence."""
    launch_file = (ROOT / "launch" / "robot.launch.py").read_text()
    assert launch_arguments(path)
    assert all(f'"{argument}": (' in launch_file for argument in launch_arguments(path))
    for section, values in sections(path).items():
        namespace, _, name = section.replace("**", "any").rpartition("/")
        node = rclpy.create_node(
            name,
            context=ros.context,
            namespace=namespace,
            cli_args=["--ros-args", "--params-file", str(path)],
            automatically_declare_parameters_from_overrides=name not in OUR_NODES,
        )
        if name in OUR_NODES:
            declare(node, import_module(f"learn_to_look.nodes.{name}").Parameters)
        for key, value in values.items():
            if not isinstance(value, dict):
                assert node.get_parameter(key).value == value
        node.destroy_node()


def run_example(ros, name, topic, kind, **simulator):
    """Calibrates a simulated head and makes it look. Returns all that its controller was sent."""
    path = EXAMPLES / f"{name}.yaml"
    planner = sections(path)["/**/saccade_planner"]
    remapped = next(to for to in launch_arguments(path).values() if to.endswith(f"/{topic}"))
    sent, remap = ros.listen(kind, remapped), {topic: remapped}
    simulator |= {"joints": planner.get("joints", ["pan", "tilt"]), "frame_rate_hz": 15.0}
    robot = Robot(ros, "", {"simulator": remap, "saccade_planner": remap}, simulator, planner)
    outcome = robot.outcome(robot.start_calibration())
    assert outcome.success, outcome.message
    assert robot.look(kind=LookAt.Request.DIRECTION, x=1.0).moves == 1
    answer, miss_deg = robot.look_at_pixel(210, 90, tolerance_px=2.0)
    assert answer.status == answer.REACHED, answer.message
    assert miss_deg < 0.6
    return sent, planner


def test_a_joint_trajectory_controller_is_sent_only_what_it_accepts(ros):
    name = "joint_trajectory_controller"
    sent, _ = run_example(ros, name, "joint_trajectory", JointTrajectory)
    joints = sections(EXAMPLES / f"{name}.yaml")["head_controller"]["joints"]
    assert sent
    for trajectory in sent:  # the rules of its validate_trajectory_msg
        times_ns = [Duration.from_msg(p.time_from_start).nanoseconds for p in trajectory.points]
        assert trajectory.joint_names == joints
        assert (trajectory.header.stamp.sec, trajectory.header.stamp.nanosec) == (0, 0)
        assert all(len(p.positions) == 2 and not p.velocities for p in trajectory.points)
        assert times_ns and (np.diff([0, *times_ns]) > 0).all()


@pytest.mark.parametrize(
    ("name", "simulator"),
    [
        ("forward_position_controller", {}),
        ("no_feedback", {"head": "hobby", "joint_reports": "none"}),
    ],
)
def test_a_forward_controller_is_sent_ramps_within_the_limits(ros, name, simulator):
    sent, planner = run_example(ros, name, "commands", Float64MultiArray, **simulator)
    postures = np.array([command.data for command in sent])
    assert (postures >= planner["lower_limits_rad"]).all()
    assert (postures <= planner["upper_limits_rad"]).all()
    assert np.median(np.abs(np.diff(postures, axis=0)).max(axis=1)) < 0.15
