"""Asks MoveIt, if it runs, whether an arm's way is free."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rclpy.node import Node

from learn_to_look.control.requests import Ending, Status, Steps
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common.asking import Asker
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.messages import floats

_TIMEOUT_S = 5.0  # for one answer


class MoveIt:
    """Once its service has been seen, no move is made without its word."""

    def __init__(
        self, node: Node, stopwatch: Stopwatch, step: Callable[[], None], service: str
    ) -> None:
        self._node = node
        self._stopwatch = stopwatch
        self._step = step
        self._service = node.resolve_service_name(service)
        self._asker: Asker | None = None

    def objection(self, joints: Sequence[str], way: Array) -> Steps[str]:
        """Returns a sentence if some posture of the way is in collision."""
        self._asker = self._asker or self._connect()
        if not self._asker:
            return ""
        for posture in way:
            request = self._asker.client.srv_type.Request()
            request.robot_state.is_diff = True  # so that what the gripper holds stays on it
            request.robot_state.joint_state.name = list(joints)
            request.robot_state.joint_state.position = floats(posture)
            answer = yield from self._asker.ask(request)
            if not answer.valid:
                pairs = (f"{c.contact_body_1} and {c.contact_body_2}" for c in answer.contacts)
                return f"MoveIt finds {next(pairs, 'the arm')} in collision on the way"
        return ""

    def _connect(self) -> Asker | None:
        if self._service not in dict(self._node.get_service_names_and_types()):
            return None
        try:
            from moveit_msgs.srv import GetStateValidity
        except ModuleNotFoundError as error:
            sentence = f"MoveIt serves {self._service}, but it cannot be asked: install moveit_msgs"
            raise Ending(Status.FAULT, sentence) from error
        client = self._node.create_client(GetStateValidity, self._service)
        silence = f"MoveIt does not answer on {self._service}"
        return Asker(client, self._stopwatch, self._step, _TIMEOUT_S, silence)
