"""What the `learn-to-look` command asks of the ROS graph: where the heads are, and how they do."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from learn_to_look_interfaces.msg import Alpha, HeadCommand, MoveTiming
from learn_to_look_interfaces.srv import UseFile
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from learn_to_look.nodes.client import HeadClient
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.diagnostics import ERROR, STOPPED

_DISCOVERY_S = 15.0  # for a node that runs to be heard of, even on a busy network
_OTHERS_S = 1.2  # after the first, for the rest: each node reports once a second
_ANSWER_S = 30.0  # for a service; saving takes longest
_RESEND_S = 2.0  # a new client's first answer can be lost while discovery is under way
_POLL_S = 0.02
_NEEDED = ("image_subscriber", "estimator", "saccade_planner")
_HEAD_TYPES = {"learn_to_look_interfaces/msg/Alpha", "learn_to_look_interfaces/msg/HeadCommand"}

_Report = tuple[str, dict[str, str]]  # a node's message and values


class Terminal:
    """A short-lived node, spun only while it waits. A ValueError says what it did not find."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self._cleanup.callback(context.try_shutdown)
        self.node = rclpy.create_node("_learn_to_look_terminal", context=context)
        self._cleanup.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._cleanup.callback(self._executor.shutdown)
        self._executor.add_node(self.node)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def heads(self, namespace: str | None) -> Iterator[str]:
        """Yields the given namespace once a head is seen in it, or for None all that have one."""
        named = None if namespace is None else "/" + namespace.strip("/")

        def matching() -> list[str]:
            return [found for found in self._head_namespaces() if named in (None, found)]

        if not self.wait(matching, _DISCOVERY_S):
            others = ", ".join(self._head_namespaces())
            hint = f"there is one in {others}" if others else "launch one, and check ROS_DOMAIN_ID"
            where = f" in {named}" if named else ""
            raise ValueError(f"no head runs{where}: {hint}")
        first_found = matching()
        yield from first_found  # at once, for a stop
        if not named:
            self.wait(lambda: False, _OTHERS_S)
            yield from (found for found in matching() if found not in first_found)

    def head(self, namespace: str | None) -> str:
        """Returns the namespace of the head. If there are several, one must be named."""
        heads = list(self.heads(namespace))
        if len(heads) > 1:
            raise ValueError(f"name one head with --namespace: {', '.join(heads)}")
        return heads[0]

    def client(self, namespace: str | None) -> HeadClient:
        return HeadClient(self.head(namespace))

    def header(self, frame: str) -> Header:
        """Returns a header for that TF frame, so that the caller need not import ROS."""
        return Header(frame_id=frame)

    def trigger(self, namespace: str, service: str) -> None:
        self._call(Trigger, _qualified(namespace, service), Trigger.Request())

    def save(self, namespace: str, path: Path) -> None:
        self._call(UseFile, _qualified(namespace, "save"), UseFile.Request(path=str(path)))

    def joints(self, namespace: str) -> tuple[str, ...]:
        """Returns the names of the head's joints, or none if no planner has published them."""
        commands = self._listen(HeadCommand, _qualified(namespace, "head_command"))
        return tuple(commands[-1].joint_names) if self.wait(lambda: commands, _OTHERS_S) else ()

    def status(self, namespace: str) -> tuple[str, dict[str, _Report]]:
        """Returns why the head cannot look now, or "" if it can, and each of its nodes' report."""
        heard: dict[str, Any] = {}

        def note(diagnostics: DiagnosticArray) -> None:
            for status in diagnostics.status:
                if status.hardware_id == namespace:
                    heard[status.name.rpartition("/")[2]] = status

        self.node.create_subscription(DiagnosticArray, "/diagnostics", note, qos.EVENTS)
        alphas = self._listen(Alpha, _qualified(namespace, "alpha"))
        timings = self._listen(MoveTiming, _qualified(namespace, "move_timing"))
        self.wait(lambda: all(name in heard for name in _NEEDED), _DISCOVERY_S)
        self.wait(lambda: False, _OTHERS_S)
        reports = {
            name: (heard[name].message, {pair.key: pair.value for pair in heard[name].values})
            for name in sorted(heard)
        }
        if timings and timings[-1].moves and "image_subscriber" in reports:
            _, values = reports["image_subscriber"]
            values["speed, rad/s"] = f"{timings[-1].speed_rad_s:.2f}"
            values["settling, s"] = f"{timings[-1].settling_s:.3f}"
        return _obstacle(heard, alphas[-1] if alphas else None), reports

    def _head_namespaces(self) -> list[str]:
        """Returns the namespaces that hold a head.

        A head is recognised by its publishers, since a mere client also lists its services.
        """
        namespaces = set()
        for topic, types in self.node.get_topic_names_and_types():
            if _HEAD_TYPES.intersection(types) and self.node.count_publishers(topic):
                namespaces.add(topic.rpartition("/")[0] or "/")
        return sorted(namespaces)

    def _listen(self, ros_type: Any, topic: str) -> list[Any]:
        """Subscribes to a latched topic, and returns the list that its messages are added to."""
        messages: list[Any] = []
        self.node.create_subscription(ros_type, topic, lambda m: messages.append(m), qos.LATCHED)
        return messages

    def _call(self, ros_type: Any, name: str, request: Any) -> None:
        """Calls a service until it answers, so it must be one that does no harm if called twice."""
        client = self.node.create_client(ros_type, name)
        answers = []
        if not self.wait(client.service_is_ready, _DISCOVERY_S):
            raise ValueError(f"nothing serves {name}: has its node ended?")
        for _ in range(round(_ANSWER_S / _RESEND_S)):
            answers.append(client.call_async(request))
            if self.wait(lambda: any(answer.done() for answer in answers), _RESEND_S):
                answer = next(answer for answer in answers if answer.done()).result()
                if not answer.success:
                    raise ValueError(answer.message)
                return
        raise ValueError(f"{name} does not answer")

    def wait(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Spins the node until the condition holds or time is up, and returns whether it holds."""
        deadline = time.monotonic() + timeout_s
        while not condition() and time.monotonic() < deadline:
            self._executor.spin_once(_POLL_S)
        return bool(condition())


def _qualified(namespace: str, name: str) -> str:
    return f"{namespace.rstrip('/')}/{name}"


def _obstacle(heard: dict[str, Any], alpha: Alpha | None) -> str:
    """Returns what keeps the head from looking, if anything, by its diagnostics and its belief."""
    for name in _NEEDED:
        if name not in heard:
            return f"{name} is not running"
        if heard[name].level == ERROR or heard[name].message == STOPPED:
            return str(heard[name].message)
    if not (alpha and alpha.calibrated):
        return "it is not calibrated: run `learn-to-look calibrate`"
    return str(alpha.obstacle)
