"""A head on a robot that drives, and that has a URDF."""

import sys
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from robot import Robot
from scipy.spatial.transform import Rotation

# isort: split
from geometry_msgs.msg import Point, PointStamped, TransformStamped
from learn_to_look_interfaces.msg import Gaze, HeadCommand
from learn_to_look_interfaces.srv import LookAt, ObservePoint, UseFile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header, String

from learn_to_look.description import HeadDescription
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.clock import nanoseconds, stamp_at
from learn_to_look.simulator import CAMERA_FRAME, HEADS, Head

Ask, Answer = LookAt.Request, LookAt.Response
URDF = {"camera_frame": CAMERA_FRAME}
EXAMPLE = Path(__file__).parents[2] / "examples" / "observe_marker.py"


def service_robot(ros, odometry="none", **others):
    simulator = {"head": "service", "furnished": True, "odometry": odometry}
    robot = Robot(ros, simulator=simulator, estimator=URDF, saccade_planner=URDF, **others)
    assert robot.calibrate().success
    return robot


@pytest.mark.parametrize("odometry", ["topic", "none"])
def test_a_base_that_drives_between_looks_keeps_the_calibration(ros, saved, odometry):
    robot = Robot(ros, simulator={"odometry": odometry, "furnished": True}, estimator=saved)
    gazes, moves = robot.listen(Gaze, "gaze"), robot.listen(HeadCommand, "head_command")
    assert robot.calibrate().success
    robot.look(kind=Ask.DIRECTION, x=1.0)
    looks, errors_deg = [], []
    for turn_deg, side in zip([25, -3, 12, -30, 1, -15, 20, -8], [1, -1] * 4, strict=True):
        robot.drive(0.05 * side, 0.02, turn_deg)
        robot.wait_until_at_rest()
        looks.append(robot.look_at_pixel(160 + 60 * side, 120 + 25 * side, tolerance_px=2.0))
        ros.wait_until(lambda: gazes[-1].settled and gazes[-1].move_id == moves[-1].move_id, "gaze")
        lens = transform_of(gazes[-1].optical_pose)[:3, 2]
        errors_deg.append(np.degrees(lens - robot.head.pose(robot.true_angles())[0][:, 2]))
    assert np.ptp(errors_deg, axis=0).max() < 1.5  # it moves with the joints, not with the base
    assert all(alpha.calibrated for alpha in robot.alpha)
    assert len(uncertainties := [a.message for a, _ in looks if a.status != Answer.REACHED]) < 2, (
        uncertainties
    )
    assert max(miss_deg for _, miss_deg in looks) < 0.8


def test_the_mosaic_stands_around_the_head_and_not_around_the_base(ros):
    robot = service_robot(ros)
    clouds = robot.listen(PointCloud2, "mosaic_cloud", qos.LATCHED)
    ros.wait_until(lambda: clouds, "the mosaic")
    places = np.frombuffer(clouds[-1].data, "<f4").reshape(-1, 4)[:, :3]
    _, lens = robot.head.pose(np.zeros(2))
    assert np.linalg.norm(places - lens, axis=1) == pytest.approx(1, abs=0.25)


def test_known_points_fix_the_heads_place_and_the_urdf_comes_back_corrected(ros):
    robot = service_robot(ros)
    gazes, gripper = robot.listen(Gaze, "gaze"), np.array([0.62, 0.1, 1.25])
    assert robot.alpha[-1].header.frame_id == "base_link"
    assert list(robot.alpha[-1].upper_limits_rad) == [1.3, 0.8]
    answer, miss_deg = robot.look_at_point(gripper)
    assert 0.5 < miss_deg < 2 * np.degrees(answer.predicted_error_rad)

    for pixel, known in robot.sightings(np.random.default_rng(0)):
        answer = robot.observe_point(pixel, known)
        assert answer.success, answer.message
    assert not robot.observe_point(pixel, known + 0.1).success
    stale = robot.call(ObservePoint, "observe_point", header=Header(stamp=stamp_at(1)))
    assert (stale.success, "stamp" in stale.message) == (False, True)
    assert robot.look_at_point(gripper)[1] < 0.35
    lens = transform_of(gazes[-1].optical_pose)[:3, 3]
    assert lens == pytest.approx(robot.head.pose(robot.true_angles())[1], abs=0.005)

    path = Path(robot.call(UseFile, "export_urdf").message.removeprefix("wrote "))
    pan = HeadDescription.from_urdf(path.read_text(), CAMERA_FRAME).origins[0]
    assert np.degrees(pan[1, 0]) == pytest.approx(HEADS["service"].pan_rpy_deg[2], abs=0.4)
    robot.nodes["estimator"].interrupt()

    calibration = path.with_name("calibration.npz")
    urdfs = {
        "own": path.read_text(),
        "moved": robot.head.urdf().replace('xyz="0.15 0 1.3"', 'xyz="0.15 0 1.4"'),
    }
    for name, text in urdfs.items():
        ros.node.create_publisher(String, f"/{name}/robot_description", qos.LATCHED).publish(
            String(data=text)
        )
    own, moved = (
        ros.start("estimator", name, calibration_file=calibration, **URDF) for name in urdfs
    )
    ros.wait_until(lambda: "loaded" in own.log, "the calibration to load with its own URDF")
    assert (moved.process.wait(60), "another place" in moved.log) == (2, True)


def test_the_example_gives_known_points_in_a_tf_frame(ros):
    tf2_ros = pytest.importorskip(
        "tf2_ros", reason="tf2 has no wheels: source a ROS 2 installation"
    )
    example = ros.run([sys.executable, str(EXAMPLE)])
    robot = service_robot(ros, "tf", tf_adapter={})
    detector, arm = ros.publisher(PointStamped, "detection"), tf2_ros.TransformBroadcaster(ros.node)

    def hold(place):
        transform = TransformStamped(child_frame_id="gripper_marker")
        transform.header = Header(stamp=ros.node.get_clock().now().to_msg(), frame_id="base_link")
        shift = transform.transform.translation
        shift.x, shift.y, shift.z = place.tolist()
        arm.sendTransform(transform)
        return transform.header.stamp

    for count, ((u, v), known) in enumerate(robot.sightings(np.random.default_rng(0)), 1):
        since = hold(known)

        def show(u=u, v=v, known=known, count=count, since=since):
            hold(known)
            header = robot.truth[-1].header
            if nanoseconds(header.stamp) > nanoseconds(since) + 10**8:
                detector.publish(PointStamped(header=header, point=Point(x=float(u), y=float(v))))
            return f"learned point {count}" in example.log

        ros.wait_until(show, "the point to be learned", period_s=0.05)
    robot.look(header=Header(frame_id="gripper_marker"), kind=Ask.POINT)
    assert robot.miss_deg(robot.head.to_room(known)) < 0.35
    assert (
        "'nowhere'"
        in robot.call(ObservePoint, "observe_point", header=Header(frame_id="nowhere")).message
    )


def test_a_marker_on_a_link_of_tf_places_the_head(ros):
    tf2_ros = pytest.importorskip("tf2_ros", reason="tf2 has no wheels")
    robot, rng = service_robot(ros, "tf", tf_adapter={}), np.random.default_rng(0)
    arm, spot = tf2_ros.StaticTransformBroadcaster(ros.node), np.array([0.04, -0.03, 0.05])
    for count, ((u, v), known) in enumerate(chain(robot.sightings(rng), robot.sightings(rng))):
        turn, link = Rotation.from_rotvec(rng.uniform(-0.7, 0.7, 3)), TransformStamped()
        link.header.frame_id, link.child_frame_id = "base_link", f"gripper_{count}"
        place, quaternion = link.transform.translation, link.transform.rotation
        place.x, place.y, place.z = (known - turn.apply(spot)).tolist()
        quaternion.x, quaternion.y, quaternion.z, quaternion.w = turn.as_quat().tolist()
        arm.sendTransform(link)
        header = Header(frame_id=link.child_frame_id)
        answer = robot.call(ObservePoint, "observe_marker", header=header, u=float(u), v=float(v))
        assert answer.success, answer.message
    assert robot.look_at_point(np.array([0.62, 0.1, 1.25]))[1] < 0.35
    assert "name the link" in robot.call(ObservePoint, "observe_marker").message


def test_a_start_waits_for_the_urdf_and_names_a_wrong_frame(ros):
    description = String(data=Head(HEADS["service"]).urdf())
    ros.node.create_publisher(String, "/robot/robot_description", qos.LATCHED).publish(description)
    waiting, wrong = (
        ros.start("estimator", **URDF),
        ros.start("estimator", "robot", camera_frame="cam"),
    )
    ros.wait_until(lambda: "waiting for the URDF on /robot_description" in waiting.log, "a warning")
    assert waiting.interrupt() == 2
    assert wrong.process.wait(60) == 2
    assert f"optical frames are '{CAMERA_FRAME}'" in wrong.log
