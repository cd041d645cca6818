"""A node's health on /diagnostics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import clock_problem

OK = DiagnosticStatus.OK
WARN = DiagnosticStatus.WARN
ERROR = DiagnosticStatus.ERROR
STOPPED = "stopped: call resume"  # the planner's message, which `learn-to-look status` looks for
WARNING_S = 5.0  # a passing problem is reported for long enough to be read
_PERIOD_S = 1.0  # as diagnostic_updater has it


@dataclass(frozen=True)
class Health:
    """A node's status: OK, WARN or ERROR, a sentence, and named values to show with it."""

    level: bytes
    message: str
    values: Mapping[str, object] = field(default_factory=dict)


class Diagnostics:
    """Asks for the node's health every second, publishes it, and logs each problem and its end."""

    def __init__(self, node: Node, check: Callable[[], Health]) -> None:
        self._node = node
        self._check = check
        self._last = Health(OK, "")
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", qos.EVENTS)
        # On the wall clock, so that a simulated clock that never starts can be reported too.
        node.create_timer(_PERIOD_S, self.publish, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def publish(self) -> None:
        problem = clock_problem(self._node)
        health = Health(ERROR, problem) if problem else self._check()
        if health.level != OK and health.message != self._last.message:
            self._node.get_logger().warning(health.message)
        if health.level == OK and self._last.level != OK:
            self._node.get_logger().info(health.message)
        self._last = health
        status = DiagnosticStatus(
            level=health.level,
            name=self._node.get_fully_qualified_name(),
            message=health.message,
            hardware_id=self._node.get_namespace(),
            values=[KeyValue(key=key, value=str(value)) for key, value in health.values.items()],
        )
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publisher.publish(DiagnosticArray(header=header, status=[status]))
