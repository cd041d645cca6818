"""PointHead and targets in TF frames, against the real control_msgs and tf2."""

import math

import numpy as np
import pytest

pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")
pytest.importorskip("tf2_ros", reason="needs tf2_ros, which a full ROS 2 has")
pytest.importorskip("control_msgs.action", reason="needs control_msgs: run rosdep install")

from action_msgs.msg import GoalStatus
from control_msgs.action import PointHead
from geometry_msgs.msg import Point, PointStamped, Quaternion, TransformStamped, Vector3
from learn_to_look_interfaces.srv import LookAt
from rclpy.duration import Duration
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from learn_to_look.geometry.pointing import angle_between
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.action_client import ThreadSafeActionClient

ACTION = "/head_controller/point_head_action"
HEIGHT_M = 1.5
LAMP_M = np.array([0.3, 0.0, 0.0])  # to the right of the lens


def fixed(parent, child, x=0.0, z=0.0, yaw=0.0):
    link = TransformStamped(header=Header(frame_id=parent), child_frame_id=child)
    link.transform.translation = Vector3(x=x, z=z)
    link.transform.rotation = Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    return link


class Client:
    """The head stands on a robot, turned a quarter to the left: it looks along base_link's y."""

    def __init__(self, robot, tolerance_rad=0.05):
        """With no URDF, the head's place in TF is in doubt by 0.035 rad."""
        self.robot, self.ros, self.errors_rad = robot, robot.sandbox, []
        self.ros.start("tf_adapter", "head")
        self.node = self.ros.start(
            "point_head",
            "head",
            camera_frame="camera_optical",
            action_name=ACTION,
            tolerance_rad=tolerance_rad,
        )
        links = [
            fixed("base_link", "head_base", z=HEIGHT_M, yaw=math.pi / 2),
            fixed("camera_optical", "lamp", x=float(LAMP_M[0])),
        ]
        self.ros.publisher(TFMessage, "/tf_static", qos.LATCHED).publish(
            TFMessage(transforms=links)
        )
        self.action = ThreadSafeActionClient(self.ros.node, PointHead, ACTION)
        self.ros.on_exit(self.action.destroy)
        self.ros.wait_until(self.action.server_is_ready)

    def send(self, x, y=2.0, frame="base_link", **fields):
        target = PointStamped(header=Header(frame_id=frame), point=Point(x=x, y=y, z=HEIGHT_M))
        self.errors_rad = errors = []
        sent = self.action.send_goal_async(
            PointHead.Goal(target=target, **fields),
            lambda message: errors.append(message.feedback.pointing_angle_error),
        )
        return self.ros.result(sent)

    def status(self, handle):
        return self.ros.result(handle.get_result_async()).status

    def set_off_slowly(self):
        handle = self.send(1.0, max_velocity=0.05)
        self.ros.wait_until(lambda: self.pan_rad() < -0.02, "the head to set off")
        return handle

    def pan_rad(self):
        return self.robot.true_angles()[0]

    def miss_rad(self, target, origin=(0, 0, 0)):
        """Of a line parallel to the optical axis. The learned base frame has the camera's yaw."""
        R_base_optical, _ = self.robot.head.pose(self.robot.true_angles())
        forward = self.robot.head.pose(np.zeros(2))[0][:, 2]
        turned = complex(*target) * complex(*forward[:2]) / abs(complex(*forward[:2]))
        ray = np.array([turned.real, turned.imag, 0]) - R_base_optical @ origin
        return angle_between(R_base_optical[:, 2], ray)


@pytest.fixture(scope="module")
def calibrated_client(robot):
    client = Client(robot)
    robot.wait_until_at_rest()
    assert client.status(client.send(0.0)) == GoalStatus.STATUS_ABORTED
    assert "not calibrated" in client.node.log
    assert robot.calibrate().success
    return client


@pytest.fixture
def client(calibrated_client):
    assert calibrated_client.status(calibrated_client.send(0.0)) == GoalStatus.STATUS_SUCCEEDED
    return calibrated_client


def test_a_goal_in_another_frame_lands_no_sooner_than_asked(client):
    seen = len(client.robot.truth)
    handle = client.send(-0.8, frame="/base_link", min_duration=Duration(seconds=1).to_msg())
    assert client.status(handle) == GoalStatus.STATUS_SUCCEEDED
    assert client.miss_rad((2.0, 0.8)) < 0.02
    assert client.errors_rad[0] > 0.2 > 0.03 > client.errors_rad[-1]
    moving = [truth.exposed for truth in client.robot.truth[seen:] if truth.in_motion]
    assert moving[-1].sec - moving[0].sec + 1e-9 * (moving[-1].nanosec - moving[0].nanosec) > 0.6


def test_a_pointing_frame_beside_the_camera_is_aimed(client):
    handle = client.send(0.0, pointing_frame="lamp", pointing_axis=Vector3(z=1.0))
    assert client.status(handle) == GoalStatus.STATUS_SUCCEEDED
    assert client.miss_rad((2.0, 0.0), LAMP_M) < 0.02 < 0.1 < client.miss_rad((2.0, 0.0))


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ({"x": 0.0, "y": -2.0}, "beyond the head's limits"),
        ({"x": 0.5, "frame": "kitchen"}, "frame 'kitchen'"),
        ({"x": math.nan}, "not finite"),
    ],
)
def test_a_goal_that_cannot_be_met_aborts_and_moves_nothing(client, goal, words):
    before_rad = client.pan_rad()
    assert client.status(client.send(**goal)) == GoalStatus.STATUS_ABORTED
    assert words in client.node.log
    assert client.pan_rad() == before_rad


def test_cancel_ends_the_move_and_leaves_the_head_free(client):
    handle = client.set_off_slowly()
    handle.cancel_goal_async()
    assert client.status(handle) == GoalStatus.STATUS_CANCELED
    client.robot.wait_until_at_rest()
    assert client.pan_rad() > -0.35


def test_a_newer_goal_takes_over(client):
    first, second = client.set_off_slowly(), client.send(-0.5)
    assert client.status(first) == GoalStatus.STATUS_ABORTED
    assert client.status(second) == GoalStatus.STATUS_SUCCEEDED
    assert client.miss_rad((2.0, 0.5)) < 0.02


def test_stop_aborts_the_goal_and_still_holds(client):
    handle = client.set_off_slowly()
    client.robot.call(Trigger, "stop")
    statuses = client.status(handle), client.status(client.send(0.0))
    client.robot.call(Trigger, "resume")
    assert statuses == (GoalStatus.STATUS_ABORTED,) * 2


def test_look_at_takes_a_point_in_the_calibrated_frame_at_its_stamp(client):
    """As a depth camera would report it, of a frame from before the head moved on."""
    robot = client.robot
    angles, then = robot.true_angles(), robot.truth[-1].header.stamp
    R_base_optical, _ = robot.head.pose(angles)
    assert client.status(client.send(0.4)) == GoalStatus.STATUS_SUCCEEDED
    header = Header(stamp=then, frame_id="head/calibrated_optical_frame")
    answer = robot.look(header=header, kind=LookAt.Request.POINT, x=-0.5, y=0.1, z=2.0)
    assert answer.moves == 1, answer.message
    assert robot.head.miss_deg(R_base_optical @ [-0.5, 0.1, 2.0], robot.true_angles()) < 1

    answer = robot.look(header=Header(frame_id="kitchen"), kind=LookAt.Request.DIRECTION, x=1.0)
    assert answer.status == answer.INVALID
    assert "'kitchen'" in answer.message
