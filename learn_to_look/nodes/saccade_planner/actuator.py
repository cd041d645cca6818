"""Passes the planner's commands on: to the other nodes, and to whatever turns the joints."""

import numpy as np
from learn_to_look_interfaces.msg import MoveCommand
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from learn_to_look.control.commander import Command
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.messages import floats
from learn_to_look.timing.moves import Move

_RAMP_STEP_S = 0.02  # the period of a hobby servo's pulses


class Actuator:
    """A forward position controller knows no speed, so it is fed a ramp of set-points."""

    def __init__(
        self, node: Node, stopwatch: Stopwatch, joints: tuple[str, ...], forward: bool
    ) -> None:
        self._node, self._stopwatch, self._joints = node, stopwatch, list(joints)
        self._commands = node.create_publisher(MoveCommand, "move_command", qos.LATCHED)
        self._forward, self._ramp = forward, None
        if forward:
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
        message = MoveCommand(
            move_id=move.id,
            joint_names=self._joints,
            start=floats(move.start),
            posture=floats(move.posture),
            trail=floats(move.trail),
            duration_s=move.duration_s,
            arrival_tolerance_rad=command.tolerance,
            lower_limits_rad=floats(limits[:, 0]),
            upper_limits_rad=floats(limits[:, 1]),
        )
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._commands.publish(message)
        if command.drives and self._forward:
            self._start_ramp(move)
        elif command.drives:
            duration = Duration(seconds=move.duration_s).to_msg()
            point = JointTrajectoryPoint(positions=floats(move.posture), time_from_start=duration)
            self._head.publish(JointTrajectory(joint_names=self._joints, points=[point]))

    def _start_ramp(self, move: Move) -> None:
        def step() -> None:
            elapsed_s = self._stopwatch.now_s() - move.issued_s + _RAMP_STEP_S
            posture = move.posture_after(elapsed_s, move.duration_s)
            self._head.publish(Float64MultiArray(data=floats(posture)))
            if np.array_equal(posture, move.posture):
                timer.cancel()

        if self._ramp:
            self._node.destroy_timer(self._ramp)
        self._ramp = timer = self._node.create_timer(_RAMP_STEP_S, step)
        step()
