"""Read-only requests to other people's nodes, whose answers are polled for without blocking.

Unlike the calls of `asking.py`, these belong to no job. They wait for the service to appear, run
on the wall clock, and never time out.
"""

from __future__ import annotations

import math
import time
from pathlib import PurePosixPath
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node

OWN_DRIVER = "/dynamixel_driver"  # it leaves alone the joints that a trajectory does not name

_REPEAT_S = 0.5  # an answer to a new client may get lost
_UNKNOWN = "_NODE_NAME_UNKNOWN_"  # the middleware's name for a node that it is still discovering


class Inquiry:
    """One request to a service that changes nothing. It is repeated until there is an answer."""

    def __init__(self, node: Node, kind: Any, service: str, **fields: Any) -> None:
        self._node = node
        self._request = kind.Request(**fields)
        self._client = node.create_client(kind, service)
        self._future: Any = None
        self._answer: Any = None
        self._began_s = time.monotonic()
        self._asked_s = -math.inf

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._began_s

    def answer(self) -> Any:
        """Returns the answer, or None while there is none. Sends the request when that is due."""
        if self._future and self._future.done():
            self._answer = self._future.result()
        is_due = time.monotonic() - self._asked_s > _REPEAT_S
        if self._answer is None and is_due and self._client.service_is_ready():
            if self._future:
                self._client.remove_pending_request(self._future)
            self._future = self._client.call_async(self._request)
            self._asked_s = time.monotonic()
        return self._answer

    def close(self) -> None:
        self._node.destroy_client(self._client)


class JointsInquiry(Inquiry):
    """Asks a node for its parameter `joints`, which every controller of ros2_control has."""

    def __init__(self, node: Node, controller: str) -> None:
        super().__init__(node, GetParameters, f"{controller}/get_parameters", names=["joints"])

    def joints(self) -> list[str] | None:
        """Returns the joints' names: None until the answer, and none without such a parameter."""
        answer = self.answer()
        if answer is None:
            return None
        return [name for value in answer.values for name in value.string_array_value]


def interbotix_info_service(command_topic: str) -> str:
    """Returns the service of the SDK that subscribes to that topic."""
    return str(PurePosixPath(command_topic).parent.parent / "get_robot_info")


def node_of(endpoint: Any) -> str:
    """Returns the full name of a publisher's or a subscriber's node, or "" if not yet known."""
    if endpoint.node_name == _UNKNOWN:
        return ""
    return str(PurePosixPath(endpoint.node_namespace, endpoint.node_name))
