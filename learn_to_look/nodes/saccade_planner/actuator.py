"""Passes the planner's commands on: to the other nodes, and to whatever turns the joints."""

from __future__ import annotations

from learn_to_look_interfaces.msg import HeadCommand
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from learn_to_look.control.commander import Command
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.messages import floats
from learn_to_look.nodes.common.released import PublisherWithReleased
from learn_to_look.timing.trajectory import Trajectory

_RAMP_STEP_S = 0.02  # the period of a hobby servo's pulses


class Actuator:
    """A forward position controller knows no speed, so it is fed a ramp of set-points."""

    def __init__(
        self, node: Node, stopwatch: Stopwatch, joints: tuple[str, ...], forward: bool
    ) -> None:
        self._node, self._stopwatch, self._joints = node, stopwatch, list(joints)
        self._commands = PublisherWithReleased(node, HeadCommand, "head_command", qos.LATCHED)
        self._forward = forward
        self._ramp: Trajectory | None = None
        if forward:
            self._timer = node.create_timer(_RAMP_STEP_S, self._send_set_points)
            self._timer.cancel()
            self._head = node.create_publisher(Float64MultiArray, "commands", qos.EVENTS)
        else:
            self._head = node.create_publisher(JointTrajectory, "joint_trajectory", qos.EVENTS)

    def unheard(self) -> str:
        """A sentence if no controller listens."""
        if self._head.get_subscription_count():
            return ""
        return f"nothing subscribes to {self._head.topic_name}: is the head's driver running?"

    def send(self, command: Command, limits: Array) -> None:
        move = command.move
        message = HeadCommand(
            move_id=move.id,
            joint_names=self._joints,
            start=floats(move.start),
            posture=floats(move.posture),
            trail=floats(move.trail),
            duration_s=move.duration_s,
            arrival_tolerance_rad=command.tolerance,
            lower_limits_rad=floats(limits[:, 0]),
            upper_limits_rad=floats(limits[:, 1]),
            is_check=command.is_check,
        )
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._commands.publish(message)
        if command.drives and self._forward:
            self._ramp = command.trajectory
            if self._timer.is_canceled():
                self._timer.reset()
                self._send_set_points()
        elif command.drives:
            self._head.publish(self._message_of(command.trajectory))

    def _message_of(self, trajectory: Trajectory) -> JointTrajectory:
        """With no stamp and no velocities, which is what every such controller takes."""
        times_s, postures = trajectory.times_s, trajectory.postures.tolist()
        points = [
            JointTrajectoryPoint(
                positions=posture, time_from_start=Duration(seconds=time_s).to_msg()
            )
            for time_s, posture in zip(times_s[1:] - times_s[0], postures[1:], strict=True)
        ]
        return JointTrajectory(joint_names=self._joints, points=points)

    def _send_set_points(self) -> None:
        assert self._ramp is not None
        time_s = self._stopwatch.now_s() + _RAMP_STEP_S
        self._head.publish(Float64MultiArray(data=floats(self._ramp.at(time_s))))
        if time_s >= self._ramp.times_s[-1]:
            self._timer.cancel()
