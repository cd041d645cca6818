"""The simulator node as a robot: its wheels, its URDF, its TF and its ailments."""

import numpy as np
import pytest
from robot import Robot

# isort: split
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseStamped
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.robot_description import read_description
from learn_to_look.nodes.common.running import StartError
from learn_to_look.simulator import CAMERA_FRAME

ALONE = {"image_subscriber": None, "estimator": None, "saccade_planner": None}


def test_it_drives_describes_itself_and_ails(ros):
    robot = Robot(ros, simulator={"head": "service", "odometry": "topic"}, **ALONE)
    poses, frames = robot.listen(PoseStamped, "base_pose"), robot.listen(Image, "image_raw")
    start = robot.head.base_pose
    robot.drive(-0.1, 0.05, 20)
    robot.true_angles()
    travelled = np.linalg.solve(start, robot.head.base_pose)
    assert travelled[0, 3] < 0 < travelled[1, 0]
    ros.wait_until(
        lambda: poses and np.allclose(transform_of(poses[-1].pose), travelled), "odometry"
    )

    assert read_description(ros.node, CAMERA_FRAME).joints == ("pan", "tilt")
    with pytest.raises(StartError, match="camera_lnik"):
        read_description(ros.node, "camera_lnik")

    for frozen in (True, False):
        robot.call(SetBool, "simulator/freeze_camera", data=frozen)
        ros.wait_until(
            lambda f=frozen: len(frames) > 1 and (frames[-1].data == frames[-2].data) == f
        )


def test_another_heads_trajectory_does_not_move_it(ros):
    robot = Robot(ros, **ALONE)
    commands = ros.publisher(JointTrajectory, "joint_trajectory")
    for joint, time_s in (("pan", 1), ("other_pan", 1000)):
        point = JointTrajectoryPoint(positions=[0.3], time_from_start=Duration(sec=time_s))
        commands.publish(JointTrajectory(joint_names=[joint], points=[point]))
    ros.wait_until(lambda: robot.true_angles()[0] > 0.25, "the pan to arrive")
    ros.wait_until(lambda: not robot.truth[-1].in_motion, "the head to rest")


def test_tf_has_the_nominal_robot_on_its_odometry(ros):
    tf2_ros = pytest.importorskip(
        "tf2_ros", reason="tf2 has no wheels: source a ROS 2 installation"
    )
    simulator = {"head": "service", "odometry": "tf", "start_posture": [np.pi / 2, 0.0]}
    Robot(ros, simulator=simulator, **ALONE)
    tree, latest = tf2_ros.Buffer(), Time()
    ros.on_exit(tf2_ros.TransformListener(tree, ros.node).unregister)
    ros.wait_until(lambda: tree.can_transform("odom", CAMERA_FRAME, latest), "TF")
    lens = tree.lookup_transform("odom", CAMERA_FRAME, latest).transform.translation
    assert (lens.x, lens.y, lens.z) == pytest.approx((0.13, 0.12, 1.46), abs=1e-6)
