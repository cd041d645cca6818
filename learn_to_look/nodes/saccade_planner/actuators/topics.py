"""The topics of ros2_control's joint trajectory controller and forward position controller."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Duration
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from learn_to_look.control.actuators import Actuator, Command, SetPointStream, in_order
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.saccade_planner.actuators.controllers import subscribers_to
from learn_to_look.timing.trajectory import Trajectory


class TrajectoryTopic(Actuator):
    """An actuator that publishes each command as one JointTrajectory."""

    def __init__(self, node: Node, joints: Sequence[str]) -> None:
        self._joints = joints
        self._publisher = node.create_publisher(JointTrajectory, "joint_trajectory", qos.EVENTS)
        self._controllers = subscribers_to(node, self._publisher, joints)

    def hindrance(self) -> str:
        return self._controllers.hindrance()

    def send(self, command: Command, now_s: float) -> None:
        self._publisher.publish(trajectory_message(self._joints, command.trajectory))


class ForwardTopic(SetPointStream):
    """An actuator that streams set-points to a forward position controller.

    Its messages name no joints, so the set-points are put in the controller's own order.
    """

    def __init__(self, node: Node, joints: Sequence[str]) -> None:
        super().__init__(self._publish_set_points)
        self._joints = joints
        self._publisher = node.create_publisher(Float64MultiArray, "commands", qos.EVENTS)
        self._controllers = subscribers_to(node, self._publisher, joints)

    def hindrance(self) -> str:
        return self._controllers.hindrance()

    def _publish_set_points(self, posture: Array) -> None:
        set_points = in_order(posture, self._joints, self._controllers.order)
        self._publisher.publish(Float64MultiArray(data=set_points))


def trajectory_message(joints: Sequence[str], trajectory: Trajectory) -> JointTrajectory:
    """Returns a message without a stamp or velocities, which every trajectory controller takes."""
    times_ns = np.rint(1e9 * (trajectory.times_s - trajectory.times_s[0])).astype(int).tolist()
    points = []
    for time_ns, posture in zip(times_ns[1:], trajectory.postures[1:].tolist(), strict=True):
        time = Duration(sec=time_ns // 10**9, nanosec=time_ns % 10**9)
        points.append(JointTrajectoryPoint(positions=posture, time_from_start=time))
    return JointTrajectory(joint_names=list(joints), points=points)
