"""A head's ROS interface as plain blocking calls, for scripts and for other nodes' callbacks.

with HeadClient() as head:
    head.calibrate()
    print(head.look_at_pixel(500, 120).message)
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import rclpy
from geometry_msgs.msg import Point
from learn_to_look_interfaces.action import Calibrate, Check, Find, Follow
from learn_to_look_interfaces.msg import Target
from learn_to_look_interfaces.srv import LookAt, ObservePoint, UseFile
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.action_client import ThreadSafeActionClient
from learn_to_look.nodes.common.handshake import Handshake
from learn_to_look.nodes.common.running import spin

_POLL_S = 0.002  # far below a frame's interval
_SERVICES = {
    "look_at": LookAt,
    "observe_point": ObservePoint,
    "export_urdf": UseFile,
    **dict.fromkeys(("stop", "resume", "reset"), Trigger),
}


class Following:
    """A follow goal that runs. It ends at `cancel`, or with the `with` block that it opens."""

    def __init__(
        self, start: Callable[[Callable[[Any], None]], Any], end: Callable[[Any, Any], None]
    ) -> None:
        self.error_rad, self.reachable = math.nan, True  # the latest feedback
        self._handle = start(self._note)
        self._end = end
        self._ending = self._handle.get_result_async()

    def __enter__(self) -> "Following":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    @property
    def result(self) -> Any:
        """None while it runs. Then a Follow.Result, whose `message` says why it has ended."""
        return self._ending.result().result if self._ending.done() else None

    def cancel(self) -> None:
        self._end(self._handle, self._ending)

    def _note(self, message: Any) -> None:
        self.error_rad = message.feedback.error_rad
        self.reachable = message.feedback.reachable


class HeadClient:
    """Talks to the head in a namespace through a node and a thread of its own.

    The `options` of its methods are the other fields of LookAt, Target, Follow, Find, Calibrate
    and Check, such as `tolerance_px=2.0`. A head that says nothing for `patience_s` raises
    TimeoutError.
    """

    def __init__(self, namespace: str = "", patience_s: float = 60.0) -> None:
        self._patience_s = patience_s
        self._tidying = ExitStack()
        self._connecting = threading.Lock()
        self._context = context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self._tidying.callback(context.try_shutdown)
        node = rclpy.create_node("head_client", namespace=namespace, context=context)
        self._tidying.callback(node.destroy_node)
        self._clients = {
            name: node.create_client(kind, name, qos_profile=qos.SERVICES)
            for name, kind in _SERVICES.items()
        }
        self._target = node.create_publisher(Target, "target", qos.NEWEST)
        self._actions = {
            "calibrate": ThreadSafeActionClient(node, Calibrate, "calibrate"),
            "check": ThreadSafeActionClient(node, Check, "check"),
            "find": ThreadSafeActionClient(node, Find, "find"),
            "follow": ThreadSafeActionClient(node, Follow, "follow"),
        }
        for action in self._actions.values():
            self._tidying.callback(action.destroy)
        self._following: Following | None = None
        self._node = node
        self._handshakes = dict[str, Handshake]()
        ending = threading.Event()
        spinner = threading.Thread(target=_spin, args=(node, ending), daemon=True)
        spinner.start()
        self._tidying.callback(spinner.join)
        self._tidying.callback(ending.set)

    def __enter__(self) -> "HeadClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also ends what it had the head follow."""
        with self._tidying:
            if self._following:
                self._following.cancel()

    def calibrate(
        self, on_progress: Callable[[Calibrate.Feedback], object] | None = None, **options: Any
    ) -> Calibrate.Result:
        """Looks around until it can aim. An error in `on_progress` cancels it.

        So does Ctrl-C, unless `rclpy.init` has installed its handler, which first cuts us off.
        """
        return self._carry_out("calibrate", Calibrate, options, on_progress)

    def check(self, **options: Any) -> Check.Result:
        """Makes a few moves, and says how well the URDF and the calibration predict them."""
        return self._carry_out("check", Check, options, None)

    def find(self, class_id: str = "", **options: Any) -> Find.Result:
        """Looks around until the detector names that class, and centres it."""
        return self._carry_out("find", Find, {"class_id": class_id, **options}, None)

    def look_at_pixel(
        self, u: float, v: float, header: Header | None = None, **options: Any
    ) -> LookAt.Response:
        """Centres a pixel of the camera frame with this header, or else of the latest.

        The option `depth_m` is along the optical axis, as a depth camera gives it; 0 is unknown.
        """
        depth_m = options.pop("depth_m", 0.0)
        return self._look(LookAt.Request.PIXEL, (u, v, depth_m), header, options)

    def look_at_point(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> LookAt.Response:
        """Centres a point, in metres in the header's TF frame, or else in the base frame."""
        return self._look(LookAt.Request.POINT, (x, y, z), header, options)

    def look_in_direction(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> LookAt.Response:
        """Looks along a vector in the header's TF frame, or else in the base frame."""
        return self._look(LookAt.Request.DIRECTION, (x, y, z), header, options)

    def follow_pixel(
        self, u: float, v: float, header: Header | None = None, **options: Any
    ) -> None:
        """Returns at once. Call it for every detection, with the header of its frame."""
        depth_m = options.pop("depth_m", 0.0)
        target = _filled(Target(), header=header or Header(), x=u, y=v, z=depth_m, **options)
        with _unless_shut_down(self._context):
            self._target.publish(target)

    def follow_point(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> Following:
        """Stays on a point of the header's TF frame, however that or the base moves."""
        return self._follow(Follow.Goal.POINT, (x, y, z), header, options)

    def follow_direction(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> Following:
        """The same for a vector."""
        return self._follow(Follow.Goal.DIRECTION, (x, y, z), header, options)

    def observe_point(
        self, u: float, v: float, point: Sequence[float], header: Header | None = None
    ) -> ObservePoint.Response:
        """A pixel of the frame with the header's stamp shows a point of the header's TF frame."""
        x, y, z = point
        request = _filled(ObservePoint.Request(), header=header or Header(), u=u, v=v)
        return self._call("observe_point", _filled(request, point=_filled(Point(), x=x, y=y, z=z)))

    def export_urdf(self, path: str | os.PathLike[str] = "") -> UseFile.Response:
        """Writes the calibrated URDF on the estimator's computer, by default beside its file."""
        return self._call("export_urdf", UseFile.Request(path=os.fspath(path)))

    def reset(self) -> Trigger.Response:
        """Has the estimator start afresh, with no calibration."""
        return self._call("reset", Trigger.Request())

    def stop(self) -> None:
        """Holds the head where it is until `resume`."""
        self._call("stop", Trigger.Request())

    def resume(self) -> None:
        self._call("resume", Trigger.Request())

    def _look(
        self, kind: int, place: tuple[float, ...], header: Header | None, options: dict[str, Any]
    ) -> LookAt.Response:
        x, y, z = place
        request = _filled(LookAt.Request(kind=kind), header=header or Header(), x=x, y=y, z=z)
        _filled(request, **options)
        return self._call("look_at", request, request.timeout_s)

    def _follow(
        self, kind: int, place: tuple[float, ...], header: Header | None, options: dict[str, Any]
    ) -> Following:
        x, y, z = place
        goal = _filled(Follow.Goal(kind=kind), header=header or Header(), x=x, y=y, z=z, **options)
        self._following = Following(lambda hear: self._send("follow", goal, hear), self._cancel)
        return self._following

    def _carry_out(
        self, action: str, kind: Any, options: dict[str, Any], hear: Callable[[Any], object] | None
    ) -> Any:
        """The goal's result."""
        reports: list[Any] = []
        handle = self._send(action, _filled(kind.Goal(), **options), reports.append)
        if not handle.accepted:
            return kind.Result(message="the planner rejected the goal")
        ending = handle.get_result_async()
        try:
            while self._wait(lambda: reports or ending.done()) and reports:
                feedback = reports.pop(0).feedback
                if hear:
                    hear(feedback)
        finally:
            self._cancel(handle, ending)
        return ending.result().result

    def _send(self, action: str, goal: Any, hear: Callable[[Any], None]) -> Any:
        """The goal's handle."""
        self._connect(f"{action}/_action/send_goal", self._actions[action].server_is_ready)
        sending = self._actions[action].send_goal_async(goal, hear)
        self._wait(sending.done)
        return sending.result()

    def _cancel(self, handle: Any, ending: Any) -> None:
        if not ending.done() and self._context.ok() and self._clients["stop"].service_is_ready():
            self._wait(handle.cancel_goal_async().done)
            self._wait(ending.done)

    def _call(self, service: str, request: Any, extra_s: float = 0.0) -> Any:
        self._connect(service, self._clients[service].service_is_ready)
        answer = self._clients[service].call_async(request)
        self._wait(answer.done, extra_s)
        return answer.result()

    def _connect(self, service: str, is_ready: Callable[[], bool]) -> None:
        self._wait(is_ready)
        with self._connecting:
            self._wait(self._handshakes.setdefault(service, Handshake(self._node, service)).done)

    def _wait(self, condition: Callable[[], object], extra_s: float = 0.0) -> bool:
        deadline = time.monotonic() + self._patience_s + extra_s
        while not condition():
            if time.monotonic() > deadline:
                head = f"the head in namespace '{self._node.get_namespace()}'"
                raise TimeoutError(f"{head} does not answer: are its nodes running?")
            time.sleep(_POLL_S)
        return True


def _spin(node: Node, ending: threading.Event) -> None:
    with _unless_shut_down(node.context):
        spin(node, ending).shutdown()


@contextmanager
def _unless_shut_down(context: rclpy.Context) -> Iterator[None]:
    """On Ctrl-C, rclpy's handler shuts down every context of the process, and so ours too."""
    try:
        yield
    except Exception:
        if context.ok():
            raise


def _filled(message: Any, **fields: Any) -> Any:
    """Jazzy's messages ignore a misspelt field, and abort the process on `2` for `2.0`."""
    for name, value in fields.items():
        kind = type(getattr(message, name))
        if kind is not float and not isinstance(value, kind):
            raise TypeError(f"{name} must be {kind.__name__}, not {value!r}")
        setattr(message, name, kind(value) if kind in (float, int) else value)
    return message
