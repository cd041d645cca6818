"""Robots' drivers, each by the rules in its source, in front of a simulator's topics.

python servers.py action|stretch|interbotix JOINT JOINT
"""

import sys
import time
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.nodes.common.adapting import Ticker
from learn_to_look.nodes.common.clock import nanoseconds

PERIOD_S = 0.02


class Driver(Node):
    """Its servos run a profile of their own to each goal, as Dynamixels do."""

    def __init__(self, name, joints):
        super().__init__(name)
        self.joints, self.position, self.goal = joints, None, None
        self.set_point, self.velocity = None, np.zeros(2)
        self.speeds, self.acceleration = np.full(2, 3.14), 5.6  # a LoCoBot's
        self.commands = self.create_publisher(Float64MultiArray, "/simulated/commands", 10)
        self.create_subscription(JointState, "joint_states", self.note, 1)
        self.create_timer(PERIOD_S, self.run_profile)

    def note(self, state):
        self.position = np.array(state.position)

    def run_profile(self):
        if self.goal is None:
            return
        self.set_point = self.position if self.set_point is None else self.set_point
        gap, change = self.goal - self.set_point, self.acceleration * PERIOD_S
        stoppable = np.sqrt(change**2 / 4 + 2 * self.acceleration * np.abs(gap)) - change / 2
        wanted = np.sign(gap) * np.min([self.speeds, stoppable, np.abs(gap) / PERIOD_S], axis=0)
        self.velocity = wanted.clip(self.velocity - change, self.velocity + change)
        self.set_point = self.set_point + self.velocity * PERIOD_S
        self.commands.publish(Float64MultiArray(data=self.set_point.tolist()))


class Server(Driver):
    def __init__(self, name, joints):
        from control_msgs.action import FollowJointTrajectory

        super().__init__(name, joints)
        self.result, self.active, self.accepted_s = FollowJointTrajectory.Result, None, 0.0
        self.ticker = Ticker(self)
        self.server = ActionServer(
            self,
            FollowJointTrajectory,
            f"/{name}/follow_joint_trajectory",
            self.execute,
            goal_callback=self.judge,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )

    def judge(self, goal):
        if self.is_acceptable(goal.trajectory):
            self.accepted_s = time.monotonic()
            return GoalResponse.ACCEPT
        print("rejected", flush=True)
        return GoalResponse.REJECT

    async def execute(self, handle):
        self.active = handle
        self.begin(handle.request.trajectory)
        while not self.has_succeeded(handle.request.trajectory):
            await self.ticker.tick()
            if handle.is_cancel_requested:
                handle.canceled()
                return self.result()
            if self.active is not handle:
                handle.abort()
                return self.result(error_code=self.PRE_EMPTED)
        handle.succeed()
        return self.result()


class TrajectoryController(Server):
    PRE_EMPTED = -1

    def __init__(self, joints):
        super().__init__("head_controller", joints)
        self.declare_parameter("joints", joints)
        self.out = self.create_publisher(JointTrajectory, "/simulated/joint_trajectory", 10)

    def is_acceptable(self, trajectory):
        times_ns = [nanoseconds(point.time_from_start) for point in trajectory.points]
        is_rising = times_ns and (np.diff(times_ns) > 0).all()
        is_whole = {*trajectory.joint_names} == {*self.joints}
        return is_rising and is_whole and not any(trajectory.points[-1].velocities)

    def begin(self, trajectory):
        self.out.publish(trajectory)

    def has_succeeded(self, trajectory):
        end_s = nanoseconds(trajectory.points[-1].time_from_start) / 1e9
        return time.monotonic() > self.accepted_s + end_s


class Stretch(Server):
    PRE_EMPTED = 0

    def __init__(self, joints):
        super().__init__("stretch_controller", joints)

    def is_acceptable(self, _):
        is_active = self.active and self.active.is_active
        return not (is_active and time.monotonic() - self.accepted_s < 0.2)

    def begin(self, trajectory):
        if trajectory.joint_names == self.joints:
            point = trajectory.points[-1]
            self.goal, self.speeds = np.array(point.positions), np.array(point.velocities)
            self.acceleration = point.accelerations[0]

    def has_succeeded(self, trajectory):
        """A goal for the arm lasts until it is ended."""
        is_heads = trajectory.joint_names == self.joints
        return is_heads and (np.abs(self.goal - self.position) < (0.15, 0.52)).all()


class Interbotix(Driver):
    """Its group lists the tilt first."""

    def __init__(self, joints):
        from interbotix_xs_msgs.msg import JointGroupCommand
        from interbotix_xs_msgs.srv import RobotInfo

        super().__init__("xs_sdk", joints)
        self.groups = {"all": ["waist", *joints], "arm": ["waist"], "camera": joints[::-1]}
        self.create_subscription(JointGroupCommand, "commands/joint_group", self.obey, 10)
        self.create_service(RobotInfo, "get_robot_info", self.tell)

    def obey(self, command):
        assert command.name == "camera"
        self.goal = np.array(command.cmd[::-1])

    def tell(self, request, response):
        if request.name in self.groups:
            response.mode, response.joint_names = "position", self.groups[request.name]
            response.name = list(self.groups) if request.name == "all" else [request.name]
        return response


if __name__ == "__main__":
    rclpy.init()
    kind = {"action": TrajectoryController, "stretch": Stretch, "interbotix": Interbotix}
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(kind[sys.argv[1]](sys.argv[2:4]))
