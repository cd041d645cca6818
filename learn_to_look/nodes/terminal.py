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
from learn_to_look.nodes.common.diagnostics import ERROR

_DISCOVERY_S = 15.0  # for a node that runs to be heard of, even on a busy network
_OTHERS_S = 1.2  # after the first, for the rest: each node reports once a second
_ANSWER_S = 30.0  # for a service; saving takes longest
_RESEND_S = 2.0  # a new client's first answer can be lost while discovery is under way
_POLL_S = 0.02
_NEEDED = ("image_subscriber", "estimator", "saccade_planner")

Report = tuple[str, dict[str, str]]  # a node's message and values


class Terminal:
    """A short-lived node, spun only while it waits. A ValueError says what it did not find."""

    def __init__(self) -> None:
        self._tidying = ExitStack()
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self._tidying.callback(context.try_shutdown)
        self.node = rclpy.create_node("_learn_to_look_terminal", context=context)
        self._tidying.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._tidying.callback(self._executor.shutdown)
        self._executor.add_node(self.node)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self._tidying.close()

    def heads(self, namespace: str | None) -> Iterator[str]:
        """The namespace that was named, once it is seen to hold a head; or else all that do."""
        named = None if namespace is None else "/" + namespace.strip("/")

        def meant() -> list[str]:
            return [each for each in self._found() if named in (None, each)]

        if not self.wait(meant, _DISCOVERY_S):
            others = ", ".join(self._found())
            hint = f"there is one in {others}" if others else "launch one, and check ROS_DOMAIN_ID"
            raise ValueError(f"no head runs{f' in {named}' if named else ''}: {hint}")
        yield from (first := meant())  # at once, for a stop
        if not named:
            self.wait(lambda: False, _OTHERS_S)
            yield from (each for each in meant() if each not in first)

    def head(self, namespace: str | None) -> str:
        if len(heads := list(self.heads(namespace))) > 1:
            raise ValueError(f"name one head with --namespace: {', '.join(heads)}")
        return heads[0]

    def client(self, namespace: str | None) -> HeadClient:
        return HeadClient(self.head(namespace))

    def header(self, frame: str) -> Header:
        return Header(frame_id=frame)

    def trigger(self, namespace: str, service: str) -> None:
        self._call(Trigger, _name(namespace, service), Trigger.Request())

    def save(self, namespace: str, path: Path) -> None:
        self._call(UseFile, _name(namespace, "save"), UseFile.Request(path=str(path)))

    def joints(self, namespace: str) -> tuple[str, ...]:
        """Their names, or none if no planner has told them."""
        commands = self._listen(HeadCommand, _name(namespace, "head_command"))
        return tuple(commands[-1].joint_names) if self.wait(lambda: commands, _OTHERS_S) else ()

    def status(self, namespace: str) -> tuple[str, dict[str, Report]]:
        """Why the head cannot look now, if it cannot, and each of its nodes' own report."""
        heard: dict[str, Any] = {}

        def note(reports: DiagnosticArray) -> None:
            own = [each for each in reports.status if each.hardware_id == namespace]
            heard.update({each.name.rpartition("/")[2]: each for each in own})

        self.node.create_subscription(DiagnosticArray, "/diagnostics", note, qos.EVENTS)
        alphas = self._listen(Alpha, _name(namespace, "alpha"))
        timings = self._listen(MoveTiming, _name(namespace, "move_timing"))
        self.wait(lambda: all(name in heard for name in _NEEDED), _DISCOVERY_S)
        self.wait(lambda: False, _OTHERS_S)
        reports = {
            name: (heard[name].message, {each.key: each.value for each in heard[name].values})
            for name in sorted(heard)
        }
        if timings and timings[-1].moves and "image_subscriber" in reports:
            reports["image_subscriber"][1]["speed, rad/s"] = f"{timings[-1].speed_rad_s:.2f}"
            reports["image_subscriber"][1]["settling, s"] = f"{timings[-1].settling_s:.3f}"
        return _obstacle(heard, alphas[-1] if alphas else None), reports

    def _found(self) -> list[str]:
        """A head shows by its publishers: a mere client also lists its services in the graph."""
        kinds = {f"learn_to_look_interfaces/msg/{kind}" for kind in ("Alpha", "HeadCommand")}
        topics = self.node.get_topic_names_and_types()
        live = [n for n, types in topics if kinds & set(types) and self.node.count_publishers(n)]
        return sorted({name.rpartition("/")[0] or "/" for name in live})

    def _listen(self, kind: Any, topic: str) -> list[Any]:
        messages: list[Any] = []
        self.node.create_subscription(kind, topic, lambda m: messages.append(m), qos.LATCHED)
        return messages

    def _call(self, kind: Any, name: str, request: Any) -> None:
        """For services that may be called twice with no harm."""
        client = self.node.create_client(kind, name)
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

    def wait(self, condition: Callable[[], object], most_s: float) -> bool:
        deadline = time.monotonic() + most_s
        while not condition() and time.monotonic() < deadline:
            self._executor.spin_once(_POLL_S)
        return bool(condition())


def _name(namespace: str, name: str) -> str:
    return f"{namespace.rstrip('/')}/{name}"


def _obstacle(heard: dict[str, Any], alpha: Alpha | None) -> str:
    for name in _NEEDED:
        if name not in heard:
            return f"{name} is not running"
        if heard[name].level == ERROR or heard[name].message.startswith("stopped"):
            return str(heard[name].message)
    if not (alpha and alpha.calibrated):
        return "it is not calibrated: run `learn-to-look calibrate`"
    return str(alpha.obstacle)
