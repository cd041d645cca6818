"""An arm in MuJoCo, whose URDF has no camera: over ROS it calibrates, looks and is checked."""

import ctypes.util
import math

import numpy as np
import pytest
import yaml
from robot import Robot

# isort: split
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseArray
from learn_to_look_interfaces.action import Check
from learn_to_look_interfaces.msg import Target
from learn_to_look_interfaces.srv import LookAt, UseFile
from sensor_msgs.msg import PointCloud2
from trajectory_msgs.msg import JointTrajectory
from wrists import farthest_m, wrist

if not ctypes.util.find_library("OSMesa"):
    pytest.skip("needs software OpenGL: on Debian, libosmesa6", allow_module_level=True)
physics = pytest.importorskip("learn_to_look.simulator.physics.robot", reason="needs MuJoCo")

from learn_to_look.cli import main  # noqa: E402
from learn_to_look.geometry.pointing import angle_between  # noqa: E402
from learn_to_look.nodes.common import qos  # noqa: E402
from learn_to_look.nodes.common.action_client import ThreadSafeActionClient  # noqa: E402
from learn_to_look.simulator.lens import Lens  # noqa: E402
from learn_to_look.simulator.physics.builds import ARM  # noqa: E402

LENS = Lens(ARM.camera)


def arm_in(ros, **planner):
    ros.start("physics_simulator", robot="arm", frame_rate_hz=8.0)
    described = {"camera_frame": ARM.camera_frame, "flange": ARM.flange, "joints": [*ARM.joints]}
    robot = Robot(ros, simulator=None, estimator=described, saccade_planner=described | planner)
    robot.trajectories = robot.listen(JointTrajectory, "joint_trajectory")
    robot.wait_until_at_rest()
    return robot


def set_points(robot):
    points = [point for each in robot.trajectories for point in each.points]
    return np.array([ARM.start_rad, *(point.positions for point in points)])


def test_it_calibrates_looks_and_is_checked_within_its_clearance(ros, tmp_path):
    robot, twin = arm_in(ros, arm_speed_rad_s=1.0), physics.PhysicsRobot(build=ARM)
    planned = robot.listen(PoseArray, "planned_poses", qos.LATCHED)
    ended = ros.result(robot.start_calibration(dry_run=True).get_result_async())
    assert ended.status == GoalStatus.STATUS_SUCCEEDED
    assert ended.result.success and "10 cm" in ended.result.message
    assert len(ros.wait_until(planned.copy, "the poses")[0].poses) > 10 and not robot.trajectories

    outcome = robot.calibrate()
    assert outcome.success and outcome.fixations <= 40, outcome.message
    point = twin.point_along(LENS.ray((400.0, 180.0)), robot.truth[-1].angles)
    answer = robot.look(kind=LookAt.Request.POINT, **dict(zip("xyz", point.tolist(), strict=True)))
    assert answer.status == answer.REACHED, answer.message
    seen = np.linalg.solve(twin.camera_pose(robot.truth[-1].angles), [*point, 1])[:3]
    assert math.degrees(angle_between(seen, LENS.ray(LENS.middle))) < 0.25

    answer = robot.look(kind=LookAt.Request.DIRECTION, z=1.0)
    assert answer.status == answer.UNREACHABLE and "clearance" in answer.message
    detector, count = ros.publisher(Target, "target"), len(robot.truth)
    for frames in range(1, 25):  # a target that stays at the picture's edge leads ever further
        ros.wait_until(lambda n=count + frames: len(robot.truth) > n, "a frame")
        detector.publish(Target(header=robot.truth[-1].header, x=600.0, y=60.0))
    assert 0.07 < farthest_m(wrist(), set_points(robot)) < 0.1
    checking = ThreadSafeActionClient(ros.node, Check, "check")
    ros.on_exit(checking.destroy)
    ros.wait_until(checking.server_is_ready)
    verdict = robot.outcome(ros.result(checking.send_goal_async(Check.Goal())))
    assert verdict.success, verdict.message

    clouds = robot.listen(PointCloud2, "mosaic_cloud", qos.LATCHED)
    cloud = np.frombuffer(ros.wait_until(clouds.copy, "the cloud")[0].data, "<f4").reshape(-1, 4)
    assert np.quantile(cloud[:, 2], 0.1) == pytest.approx(0, abs=0.01)
    assert robot.call(UseFile, "save", path=str(tmp_path / "arm.npz")).success
    assert not main(["report", str(tmp_path / "arm.npz"), "--out", str(tmp_path / "out")])
    mount = yaml.safe_load((tmp_path / "out" / "hand_eye.yaml").read_text())
    place = [mount["transform"]["translation"][axis] for axis in "xyz"]
    assert place == pytest.approx(twin.model.body(ARM.camera_frame).pos, abs=0.0015)


def test_it_is_slow_and_goes_nowhere_that_moveit_objects_to(ros):
    validity = pytest.importorskip("moveit_msgs.srv", reason="moveit_msgs has no wheel")

    def answer(request, response):
        state = request.robot_state.joint_state
        response.valid = state.position[state.name.index("waist")] < 0.01
        return response

    ros.node.create_service(validity.GetStateValidity, "/check_state_validity", answer)
    robot = arm_in(ros)
    assert robot.calibrate(max_fixations=5).fixations == 5
    assert set_points(robot)[:, 0].max() < 0.01 < -set_points(robot)[:, 0].min()
    for trajectory in robot.trajectories:
        ends = trajectory.points[0], trajectory.points[-1]
        seconds = ends[1].time_from_start.sec + 1e-9 * ends[1].time_from_start.nanosec
        assert np.abs(np.subtract(ends[1].positions, ends[0].positions)).max() <= 0.3 * seconds
