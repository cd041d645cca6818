"""The nodes around a simulated head, in a sandbox, and the truth about how they do."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from learn_to_look_interfaces.action import Calibrate
from learn_to_look_interfaces.msg import Alpha, SimulatorTruth
from learn_to_look_interfaces.srv import LookAt
from rclpy.action import ActionClient
from std_msgs.msg import Bool

from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.simulator import Parameters, build_head
from learn_to_look.testing.sandbox import PATIENCE_S, Sandbox

NODES = ("simulator", "image_subscriber", "estimator", "saccade_planner")


class SimulatedRobot:
    """Each keyword names a node and holds its parameters; None leaves that node out.

    `remap` is by node too. `head` is a twin of the simulator's, which answers for the truth.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        namespace: str = "",
        remap: Mapping[str, Mapping[str, str]] | None = None,
        **parameters: Mapping[str, Any] | None,
    ) -> None:
        self.sandbox, self.namespace = sandbox, namespace
        usual: dict[str, Mapping[str, Any] | None] = {name: {} for name in NODES}
        self.nodes = {
            name: sandbox.start(name, namespace, (remap or {}).get(name), **given)
            for name, given in (usual | parameters).items()
            if given is not None
        }
        simulated = dict(parameters.get("simulator") or {})
        simulated.pop("use_sim_time", None)
        self.head = build_head(Parameters(**simulated))
        self.truth = self.listen(SimulatorTruth, "truth")
        self.alpha = self.listen(Alpha, "alpha", qos.LATCHED)
        self.at_rest = self.listen(Bool, "at_rest", qos.LATCHED)
        self._calibrate = ActionClient(sandbox.node, Calibrate, self.name("calibrate"))
        sandbox.on_exit(self._calibrate.destroy)

    def name(self, relative: str) -> str:
        return f"/{self.namespace}/{relative}".replace("//", "/")

    def listen(self, kind: Any, topic: str, quality: Any = qos.EVENTS) -> list[Any]:
        return self.sandbox.listen(kind, self.name(topic), quality)

    def call(self, kind: Any, service: str, /, **fields: Any) -> Any:
        return self.sandbox.call(kind, self.name(service), **fields)

    def wait_until_at_rest(self) -> None:
        self.sandbox.wait_until(lambda: self.at_rest and self.at_rest[-1].data, "the head to rest")

    def start_calibration(self, hear: Callable[[Any], None] = lambda _: None, **goal: Any) -> Any:
        """The goal's handle. `hear` is given each feedback."""
        self.sandbox.wait_until(self._calibrate.server_is_ready, "the calibrate action")
        sent = self._calibrate.send_goal_async(Calibrate.Goal(**goal), lambda m: hear(m.feedback))
        return self.sandbox.result(sent)

    def outcome(self, handle: Any) -> Any:
        return self.sandbox.result(handle.get_result_async(), 5 * PATIENCE_S).result

    def calibrate(self, hear: Callable[[Any], None] = lambda _: None, **goal: Any) -> Any:
        self.wait_until_at_rest()
        return self.outcome(self.start_calibration(hear, **goal))

    def look(self, **fields: Any) -> Any:
        return self.call(LookAt, "look_at", **fields)

    def true_angles(self) -> Array:
        """In the next frame."""
        count = len(self.truth)
        self.sandbox.wait_until(lambda: len(self.truth) > count, "a frame")
        return np.array(self.truth[-1].angles)

    def look_at_pixel(self, u: float, v: float, **fields: Any) -> tuple[Any, float]:
        """From rest. The answer, and by how many degrees it truly missed."""
        point = self.head.point_at_pixel((u, v), self.true_angles())
        answer = self.look(x=float(u), y=float(v), **fields)
        return answer, self.head.miss_deg(point, self.true_angles())
