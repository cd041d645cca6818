"""A client of control_msgs' FollowJointTrajectory action."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from action_msgs.msg import GoalInfo, GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.node import Node
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from unique_identifier_msgs.msg import UUID

from learn_to_look.control.actuators import Command
from learn_to_look.control.goals import STRETCH_PERIOD_S, Goals, cruising_speeds
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.messages import floats
from learn_to_look.nodes.saccade_planner.actuators.controllers import Controllers
from learn_to_look.nodes.saccade_planner.actuators.topics import trajectory_message
from learn_to_look.nodes.saccade_planner.parameters import Parameters

_REMEMBERED_GOALS = 256  # far more than can be active at once
_ACTIVE = GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING


class TrajectoryAction(Goals):
    """An actuator that sends each command as a goal of the action.

    It never pre-empts another node's goal, which on Stretch may be the arm's.
    """

    def __init__(
        self, node: Node, stopwatch: Stopwatch, joints: Sequence[str], given: Parameters
    ) -> None:
        self._is_stretch = given.controller == "stretch"
        name = node.resolve_topic_name(given.trajectory_action)
        least_period_s = STRETCH_PERIOD_S if self._is_stretch else 0.0
        super().__init__(self, name, max(given.goal_period_s, least_period_s))
        self._stopwatch = stopwatch
        self._joints = joints
        self._own_ids: deque[bytes] = deque(maxlen=_REMEMBERED_GOALS)
        self._has_foreign_goal = False
        self._client = ActionClient(node, FollowJointTrajectory, name)
        # Not through the goal's handle, which comes only with the server's answer.
        self._cancel = node.create_client(CancelGoal, f"{name}/_action/cancel_goal")
        status = f"{name}/_action/status"
        node.create_subscription(GoalStatusArray, status, self._on_status, qos.LATCHED)
        self._absence = f"nothing serves {name}: is the head's driver running?"
        self._controllers = Controllers(
            node, joints, partial(node.get_publishers_info_by_topic, status), self._absence
        )

    def hindrance(self) -> str:
        if not self._client.server_is_ready():
            return self._absence
        if self._has_foreign_goal:
            return f"another node has a goal at {self.name}, which a look would abort"
        return self._controllers.hindrance()

    def send_goal(self, command: Command) -> None:
        if self._is_stretch:
            trajectory = _stretch_message(self._joints, command)
        else:
            trajectory = trajectory_message(self._joints, command.trajectory)
        self._own_ids.append(uuid4().bytes)
        goal = FollowJointTrajectory.Goal(trajectory=trajectory)
        answer = self._client.send_goal_async(goal, goal_uuid=self._last_id())
        answer.add_done_callback(partial(self._on_answer, command))

    def cancel_goal(self) -> None:
        request = CancelGoal.Request(goal_info=GoalInfo(goal_id=self._last_id()))
        call = self._cancel.call_async(request)
        self._cancel.remove_pending_request(call)  # the goal's result says how it ended

    def _last_id(self) -> UUID:
        return UUID(uuid=list(self._own_ids[-1]))

    def _on_answer(self, command: Command, answer: Any) -> None:
        handle = answer.result()
        self.note_answer(command, handle.accepted, self._stopwatch.now_s())
        if handle.accepted:
            handle.get_result_async().add_done_callback(partial(self._on_result, command))

    def _on_result(self, command: Command, answer: Any) -> None:
        result = answer.result().result
        is_cancelled = answer.result().status == GoalStatus.STATUS_CANCELED
        self.note_result(command, result.error_code, result.error_string, is_cancelled)

    def _on_status(self, goals: GoalStatusArray) -> None:
        active = (goal for goal in goals.status_list if goal.status in _ACTIVE)
        ids = (bytes(goal.goal_info.goal_id.uuid) for goal in active)
        self._has_foreign_goal = any(goal_id not in self._own_ids for goal_id in ids)


def _stretch_message(joints: Sequence[str], command: Command) -> JointTrajectory:
    """Returns the command as a trajectory of one point, for Stretch.

    In its position mode Stretch ignores times, and reads a point's velocity as its speed.
    """
    point = JointTrajectoryPoint(
        positions=floats(command.trajectory.postures[-1]),
        velocities=floats(cruising_speeds(command)),
        accelerations=[command.caps.acceleration_rad_s2] * len(joints),
        time_from_start=Duration(seconds=command.trajectory.duration_s).to_msg(),
    )
    return JointTrajectory(joint_names=list(joints), points=[point])
