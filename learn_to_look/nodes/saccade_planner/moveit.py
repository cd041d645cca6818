"""Asks MoveIt, if it runs, whether an arm's path is free of collisions."""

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
    """A client of MoveIt's validity service. Once that is seen, every move needs its consent."""

    def __init__(
        self, node: Node, stopwatch: Stopwatch, step: Callable[[], None], service: str
    ) -> None:
        self._node = node
        self._stopwatch = stopwatch
        self._step = step
        self._service = node.resolve_service_name(service)
        self._asker: Asker | None = None

    def collision_on(self, joints: Sequence[str], path: Array) -> Steps[str]:
        """Returns a sentence if some posture of the path is in collision, or else ""."""
        if self._asker is None:
            self._asker = self._connect()
        if self._asker is None:
            return ""
        for posture in path:
            request = self._asker.client.srv_type.Request()
            request.robot_state.is_diff = True  # so that what the gripper holds stays on it
            request.robot_state.joint_state.name = list(joints)
            request.robot_state.joint_state.position = floats(posture)
            answer = yield from self._asker.ask(request)
            if not answer.valid:
                bodies = "the arm"
                if answer.contacts:
                    contact = answer.contacts[0]
                    bodies = f"{contact.contact_body_1} and {contact.contact_body_2}"
                return f"MoveIt finds {bodies} in collision on the way"
        return ""

    def _connect(self) -> Asker | None:
        """Returns a caller of the service, or None while the service is not in the graph."""
        if self._service not in dict(self._node.get_service_names_and_types()):
            return None
        try:
            from moveit_msgs.srv import GetStateValidity
        except ModuleNotFoundError as error:
            sentence = f"MoveIt serves {self._service}, but it cannot be asked: install moveit_msgs"
            raise Ending(Status.FAULT, sentence) from error
        client = self._node.create_client(GetStateValidity, self._service)
        timeout_message = f"MoveIt does not answer on {self._service}"
        return Asker(client, self._stopwatch, self._step, _TIMEOUT_S, timeout_message)
