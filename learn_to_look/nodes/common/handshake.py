"""Makes sure that a server can answer a client, before the client asks for something that matters.

`service_is_ready` only says that the client has discovered the server. If the server has not yet
discovered the client's reader, rmw_fastrtps waits 0.1 s for it and then drops the answer, although
the request was carried out (`__rmw_send_response` in rmw_response.cpp).

A process announces its readers reliably and in the order of their making. So once the server's node
has answered a client that was made later, it knows the earlier one too. That later client asks a
harmless question, as often as it takes.
"""

import time
from contextlib import suppress
from typing import Any

from rcl_interfaces.srv import GetParameterTypes
from rclpy.node import Node, NodeNameNonExistentError

_RETRY_S = 0.25  # longer than the server is held up by an answer that it cannot send


class Handshake:
    """A probe of the node that offers a service. Create it after the service's client.

    For an action, the service is `<action>/_action/send_goal`.
    """

    def __init__(self, node: Node, service: str) -> None:
        self._node = node
        self._service = node.resolve_service_name(service)
        self._probe: Any = None
        self._questions: list[Any] = []
        self._asked_s = 0.0

    def done(self) -> bool:
        """Returns whether the server's node has answered a probe, and sends another if one is due.

        Poll it before each call, since the server may have restarted. The node must be spinning.
        """
        if any(question.done() for question in self._questions):
            while self._questions:
                self._probe.remove_pending_request(self._questions.pop())
            return True
        if self._probe is None:
            self._probe = self._create_probe()
        due = not self._questions or time.monotonic() - self._asked_s > _RETRY_S
        if due and self._probe and self._probe.service_is_ready():
            self._questions.append(self._probe.call_async(GetParameterTypes.Request()))
            self._asked_s = time.monotonic()
        return False

    def _create_probe(self) -> Any:
        """Returns a client of a service that every node has, or None if no server is found."""
        for name, namespace in self._node.get_node_names_and_namespaces():
            with suppress(NodeNameNonExistentError):  # it has just left
                served = self._node.get_service_names_and_types_by_node(name, namespace)
                if self._service in dict(served):
                    probed = f"{namespace.rstrip('/')}/{name}/get_parameter_types"
                    return self._node.create_client(GetParameterTypes, probed)
        return None
