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
from functools import partial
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
    "stop": Trigger,
    "resume": Trigger,
    "reset": Trigger,
}


class Following:
    """A follow goal that is running, as `follow_point` and `follow_direction` return it.

    End it with `cancel`, or use it in a `with` statement. Its attributes hold the latest feedback:

    - `error_rad`: the angle between the gaze and the target, or NaN before the first feedback.
    - `reachable`: False while the target is out of reach, and the head waits at its limits.
    """

    def __init__(
        self, start: Callable[[Callable[[Any], None]], Any], end: Callable[[Any, Any], None]
    ) -> None:
        self.error_rad = math.nan
        self.reachable = True
        self._handle = start(self._on_feedback)
        self._end = end
        self._result_future = self._handle.get_result_async()

    def __enter__(self) -> "Following":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    @property
    def result(self) -> Any:
        """None while the goal runs, and then a Follow.Result whose `message` says why it ended."""
        return self._result_future.result().result if self._result_future.done() else None

    def cancel(self) -> None:
        """Ends the goal, and waits until the planner confirms it. It is safe to call again."""
        self._end(self._handle, self._result_future)

    def _on_feedback(self, message: Any) -> None:
        self.error_rad = message.feedback.error_rad
        self.reachable = message.feedback.reachable


class HeadClient:
    """A blocking client of the head whose nodes run in `namespace`.

    It has its own ROS context, node and thread, so it needs no `rclpy.init` and may be called from
    your node's callbacks. Use it in a `with` statement, or call `close` at the end.

    A request that the head refuses or fails raises nothing: read `status` or `success`, and
    `message`, in the answer. A head that does not answer for `patience_s` raises TimeoutError.

    `options` are further fields of the request, such as `tolerance_px=2.0`. A field that is left
    out takes the planner's default. An unknown name raises AttributeError, and a value of the
    wrong type TypeError or ValueError.
    """

    def __init__(self, namespace: str = "", patience_s: float = 60.0) -> None:
        self._patience_s = patience_s
        self._cleanup = ExitStack()
        self._connecting = threading.Lock()
        context = rclpy.Context()
        self._context = context
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self._cleanup.callback(context.try_shutdown)
        node = rclpy.create_node("head_client", namespace=namespace, context=context)
        self._cleanup.callback(node.destroy_node)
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
            self._cleanup.callback(action.destroy)
        self._following: Following | None = None
        self._node = node
        self._handshakes: dict[str, Handshake] = {}
        ending = threading.Event()
        spinner = threading.Thread(target=_spin, args=(node, ending), daemon=True)
        spinner.start()
        self._cleanup.callback(spinner.join)
        self._cleanup.callback(ending.set)

    def __enter__(self) -> "HeadClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels this client's last follow goal, if it still runs, and shuts the client down."""
        with self._cleanup:
            if self._following:
                self._following.cancel()

    def calibrate(
        self, on_progress: Callable[[Calibrate.Feedback], object] | None = None, **options: Any
    ) -> Calibrate.Result:
        """Moves the head around until it can aim, and returns when that has ended.

        The result has `success`, `message`, `fixations` and `predicted_error_rad`. `on_progress` is
        called on the caller's thread with each feedback, whose `progress` goes from 0 to 1.

        An error in `on_progress` cancels the calibration. So does Ctrl-C, unless `rclpy.init` has
        installed its signal handler, which disconnects this client before it can cancel.

        Options: `accuracy_rad`, `max_fixations`, `max_speed_rad_s`, `dry_run` (for an arm), and
        `kind=Calibrate.Goal.MOSAIC` to fill in the mosaic instead.
        """
        return self._run_goal("calibrate", Calibrate, options, on_progress)

    def check(self, **options: Any) -> Check.Result:
        """Makes about six moves, and returns how well the URDF and the calibration predict them.

        Nothing is learned. `message` has a line for each of the `predictions`, and `success` says
        whether the last holds, which is the calibration's if there is one.

        Options: `calibration_file` (on the estimator's computer) and `max_speed_rad_s`.
        """
        return self._run_goal("check", Check, options, None)

    def find(self, class_id: str = "", **options: Any) -> Find.Result:
        """Looks around until the detector reports that class, or any class for "", and centres it.

        The planner needs a `detections_topic`. The result's `status` is one of LookAt.Response's:
        REACHED if it is centred, UNVERIFIED if it was found but not centred, MISSED if not found.

        Options: `track_id`, `timeout_s` and `max_speed_rad_s`.
        """
        return self._run_goal("find", Find, {"class_id": class_id, **options}, None)

    def look_at_pixel(
        self, u: float, v: float, header: Header | None = None, **options: Any
    ) -> LookAt.Response:
        """Centres the pixel in column `u` and row `v`, and returns when the look has ended.

        Pass the header of the image that the pixel is from; without one, the latest is meant. The
        answer's `status` is LookAt.Response.REACHED if the miss was measured to be within the
        tolerance. Otherwise, `message` says what happened.

        Options: `tolerance_px`, `tolerance_rad`, `max_corrections`, `max_speed_rad_s`, `timeout_s`,
        `dry_run`, and `depth_m`: the depth along the optical axis, as a depth camera gives it, or
        0 if it is unknown.
        """
        depth_m = options.pop("depth_m", 0.0)
        return self._look(LookAt.Request.PIXEL, (u, v, depth_m), header, options)

    def look_at_point(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> LookAt.Response:
        """Centres a point, given in metres in the header's TF frame, or else in the base frame.

        The answer and the options are those of `look_at_pixel`, without `depth_m`.
        """
        return self._look(LookAt.Request.POINT, (x, y, z), header, options)

    def look_in_direction(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> LookAt.Response:
        """Looks along a vector, given in the header's TF frame, or else in the base frame.

        The answer and the options are those of `look_at_pixel`, without `depth_m`.
        """
        return self._look(LookAt.Request.DIRECTION, (x, y, z), header, options)

    def follow_pixel(
        self, u: float, v: float, header: Header | None = None, **options: Any
    ) -> None:
        """Publishes one detection of a target to follow, at column `u` and row `v`.

        Call it for every detection, with the header of its image. It returns at once and gets no
        answer. The head comes to rest when the calls stop, and ignores them during other requests.

        Options: `max_speed_rad_s`, and `depth_m` as for `look_at_pixel`.
        """
        depth_m = options.pop("depth_m", 0.0)
        target = _filled(Target(), header=header or Header(), x=u, y=v, z=depth_m, **options)
        with _unless_shut_down(self._context):
            self._target.publish(target)

    def follow_point(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> Following:
        """Starts to keep a point centred, and returns a `Following` with which to watch or end it.

        The point is in metres in the header's TF frame, or else in the base frame. With a zero
        stamp, the head stays on it however that frame or the base moves.

        Option: `max_speed_rad_s`.
        """
        return self._follow(Follow.Goal.POINT, (x, y, z), header, options)

    def follow_direction(
        self, x: float, y: float, z: float, header: Header | None = None, **options: Any
    ) -> Following:
        """Starts to keep the gaze along a vector, and returns a `Following` to watch or end it.

        The header and the option are those of `follow_point`.
        """
        return self._follow(Follow.Goal.DIRECTION, (x, y, z), header, options)

    def observe_point(
        self, u: float, v: float, point: Sequence[float], header: Header | None = None
    ) -> ObservePoint.Response:
        """Teaches the head that the pixel (`u`, `v`) shows a known point, such as the gripper.

        A few such points, near and far, fix where the head sits on the robot. `point` is x, y and
        z in metres, in the header's TF frame or else in the base frame. The header's stamp names
        the image, or is zero for the latest, and the head must have been at rest in it.

        The answer's `message` says how many points are used, or without `success` why not this.
        """
        x, y, z = point
        request = _filled(ObservePoint.Request(), header=header or Header(), u=u, v=v)
        request.point = _filled(Point(), x=x, y=y, z=z)
        return self._call("observe_point", request)

    def export_urdf(self, path: str | os.PathLike[str] = "") -> UseFile.Response:
        """Writes the calibrated URDF to a path on the estimator's computer.

        The default is `calibrated.urdf` beside the calibration file. The answer's `message` names
        the file, or without `success` says why none was written.
        """
        return self._call("export_urdf", UseFile.Request(path=os.fspath(path)))

    def reset(self) -> Trigger.Response:
        """Makes the estimator start again with no calibration. Call `calibrate` next.

        The old calibration is kept under a dated name, which the answer's `message` gives.
        """
        return self._call("reset", Trigger.Request())

    def stop(self) -> None:
        """Brakes the head and holds it. Every move is refused until `resume` is called."""
        self._call("stop", Trigger.Request())

    def resume(self) -> None:
        """Lets the head move again after `stop`. Requests that were stopped must be sent again."""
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
        self._following = Following(partial(self._send, "follow", goal), self._cancel)
        return self._following

    def _run_goal(
        self,
        action: str,
        action_type: Any,
        options: dict[str, Any],
        on_feedback: Callable[[Any], object] | None,
    ) -> Any:
        """Sends a goal and returns its result. Any error on the way cancels the goal."""
        feedbacks: list[Any] = []  # queued, so that `on_feedback` runs on the caller's thread
        handle = self._send(action, _filled(action_type.Goal(), **options), feedbacks.append)
        if not handle.accepted:
            return action_type.Result(message="the planner rejected the goal")
        result_future = handle.get_result_async()
        try:
            while True:
                self._wait(lambda: feedbacks or result_future.done())
                if not feedbacks:
                    break
                feedback = feedbacks.pop(0).feedback
                if on_feedback:
                    on_feedback(feedback)
        finally:
            self._cancel(handle, result_future)
        return result_future.result().result

    def _send(self, action: str, goal: Any, on_feedback: Callable[[Any], None]) -> Any:
        """Sends a goal and returns its handle."""
        self._connect(f"{action}/_action/send_goal", self._actions[action].server_is_ready)
        sending = self._actions[action].send_goal_async(goal, on_feedback)
        self._wait(sending.done)
        return sending.result()

    def _cancel(self, handle: Any, result_future: Any) -> None:
        """Cancels a goal and waits for its end, unless it has ended or the planner is gone."""
        if result_future.done() or not self._context.ok():
            return
        if self._clients["stop"].service_is_ready():
            self._wait(handle.cancel_goal_async().done)
            self._wait(result_future.done)

    def _call(self, service: str, request: Any, extra_s: float = 0.0) -> Any:
        self._connect(service, self._clients[service].service_is_ready)
        answer = self._clients[service].call_async(request)
        self._wait(answer.done, extra_s)
        return answer.result()

    def _connect(self, service: str, is_ready: Callable[[], bool]) -> None:
        """Waits until the client and the server have discovered each other."""
        self._wait(is_ready)
        with self._connecting:
            if service not in self._handshakes:
                self._handshakes[service] = Handshake(self._node, service)
            self._wait(self._handshakes[service].done)

    def _wait(self, condition: Callable[[], object], extra_s: float = 0.0) -> None:
        deadline = time.monotonic() + self._patience_s + extra_s
        while not condition():
            if time.monotonic() > deadline:
                head = f"the head in namespace '{self._node.get_namespace()}'"
                raise TimeoutError(f"{head} does not answer: are its nodes running?")
            time.sleep(_POLL_S)


def _spin(node: Node, ending: threading.Event) -> None:
    with _unless_shut_down(node.context):
        spin(node, ending).shutdown()


@contextmanager
def _unless_shut_down(context: rclpy.Context) -> Iterator[None]:
    """Ignores errors once the context is shut down.

    On Ctrl-C, rclpy's handler shuts down every context of the process, and so this client's too.
    """
    try:
        yield
    except Exception:
        if context.ok():
            raise


def _filled(message: Any, **fields: Any) -> Any:
    """Sets a message's fields, with checks of their names and types, and returns the message.

    Jazzy's own messages ignore a misspelt field, and abort the process on `2` for `2.0`.
    """
    for name, value in fields.items():
        kind = type(getattr(message, name))
        if kind is not float and not isinstance(value, kind):
            raise TypeError(f"{name} must be {kind.__name__}, not {value!r}")
        setattr(message, name, kind(value) if kind in (float, int) else value)
    return message
