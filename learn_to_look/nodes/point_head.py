"""Serves control_msgs/action/PointHead by look_at, for clients written for other heads."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from control_msgs.action import PointHead
from geometry_msgs.msg import Point, PointStamped
from learn_to_look_interfaces.msg import Alpha, Gaze
from learn_to_look_interfaces.srv import LookAt, TransformPoint
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.client import Client
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name
from std_msgs.msg import Header

from learn_to_look.control.requests import LookReport, shortfall
from learn_to_look.description.urdf import names_in
from learn_to_look.geometry import pointing
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import Ticker, rotation_of, vector_of
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.running import StartError, run

_TIMEOUT_S = 6.0  # for another node; longer than tf_adapter can wait
_LOOK_S = 20.0  # for settling and corrections, beyond the travel
_ASSUMED_RAD_S = 1.0  # for the timeout of a look whose speed is left to the planner
_SLOWEST_RAD_S = 0.05  # however long min_duration is, so that corrections end


@dataclass(frozen=True)
class Parameters:
    action_name: str = parameter("point_head", "The name that your clients call.")
    tolerance_rad: float = parameter(
        0.02,
        "A goal succeeds if both its measured and its stated error are within this.",
        between=(0.001, 1),
    )
    camera_frame: str = parameter(
        "",
        "The camera's optical frame in the robot's model, or those of several. With it, a goal's "
        "pointing_frame and pointing_axis are aimed; without, always the middle of the picture.",
    )


class _GoalEndedError(Exception):
    """A goal ends without success. PointHead's result is empty, so the reason is only logged."""


class PointHeadAdapter(Node):
    """Turns each PointHead goal into a `look_at` request. A newer goal aborts an older one."""

    def __init__(self) -> None:
        super().__init__("point_head")
        self._settings = declare(self, Parameters)
        self._ticker = Ticker(self)
        self._gaze: Gaze | None = None
        self._newest: ServerGoalHandle | None = None
        self._look: LookAt.Request | None = None  # the one that the head is moving for
        self._target = np.zeros(3)  # what it is to look at, in the base frame
        self._look_at = self.create_client(LookAt, "look_at")
        self._transform_point = self.create_client(TransformPoint, "transform_point")
        self._alpha = Alpha()
        self._alphas = Polled(self, Alpha, "alpha", qos.LATCHED)
        self.create_subscription(Gaze, "gaze", self._on_gaze, qos.NEWEST)
        try:
            validate_topic_name(self._settings.action_name)
        except InvalidTopicNameException as error:
            raise StartError(f"parameter 'action_name': {error}") from error
        self._server = ActionServer(
            self,
            PointHead,
            self._settings.action_name,
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def _on_gaze(self, gaze: Gaze) -> None:
        self._gaze = gaze
        if self._look and self._newest:
            to_target = self._target - _lens_position(gaze)
            error_rad = pointing.angle_between(_optical_axis(gaze), to_target)
            self._newest.publish_feedback(PointHead.Feedback(pointing_angle_error=error_rad))

    async def _execute(self, handle: ServerGoalHandle) -> PointHead.Result:
        self._newest = handle
        try:
            await self._point(handle)
            handle.succeed()
        except _GoalEndedError as reason:
            if self._look and handle is self._newest:
                self._halt()
            if handle.is_cancel_requested:
                handle.canceled()
            else:
                self.get_logger().warning(f"goal aborted: {reason}")
                handle.abort()
        return PointHead.Result()

    async def _point(self, handle: ServerGoalHandle) -> None:
        """Carries out a goal. Raises _GoalEndedError unless the head ends within tolerance."""
        # A wait, since the result of a calibration can overtake the first calibrated gaze.
        why = "the head is not calibrated, or the estimator is not running"
        await self._wait(handle, lambda: self._gaze and self._gaze.calibrated, why)
        look = await self._request(handle, self._gaze)
        to_target = self._target - _lens_position(self._gaze)
        turn_rad = pointing.pan_and_tilt(_optical_axis(self._gaze), to_target)
        travel_rad = float(np.abs(turn_rad).max())
        look.max_speed_rad_s = _speed_rad_s(handle.request, travel_rad)
        look.timeout_s = _LOOK_S + 2 * travel_rad / (look.max_speed_rad_s or _ASSUMED_RAD_S)
        look.tolerance_rad = self._settings.tolerance_rad
        self._look = look
        answer = await self._call(handle, self._look_at, look, look.timeout_s)
        self._look = None
        report = LookReport(
            predicted_error_rad=answer.predicted_error_rad,
            measured_error_rad=answer.measured_error_rad,
        )
        for alpha in self._alphas:
            self._alpha = alpha
        if why := shortfall(answer.status, report, look.tolerance_rad, self._alpha.verified):
            raise _GoalEndedError(f"{why}: {answer.message}")

    async def _request(self, handle: ServerGoalHandle, gaze: Gaze) -> LookAt.Request:
        """Returns the look for a goal, in the goal's frame if possible, since the base may move."""
        goal = handle.request
        header = goal.target.header
        point = vector_of(goal.target.point)
        target = point
        if header.frame_id.lstrip("/") not in ("", gaze.header.frame_id):
            target = await self._transform(handle, goal.target, gaze.header.frame_id)
        if not np.isfinite([*target, *vector_of(goal.pointing_axis), goal.max_velocity]).all():
            raise _GoalEndedError("the goal holds a number that is not finite")
        has_pointer = goal.pointing_frame and vector_of(goal.pointing_axis).any()
        if has_pointer and self._settings.camera_frame:
            header = Header()
            target = await self._for_pointer(handle, gaze, target)
            point = target
        self._target = target
        x, y, z = point.tolist()
        return LookAt.Request(header=header, kind=LookAt.Request.POINT, x=x, y=y, z=z)

    async def _for_pointer(self, handle: ServerGoalHandle, gaze: Gaze, target: Array) -> Array:
        """Returns the point to look at so that the goal's pointing axis meets the target.

        Both are in the base frame. Of the robot's model, only the rigid link from the camera to
        the pointer is used, and not its nominal joints.
        """
        goal = handle.request
        camera_frame = names_in(self._settings.camera_frame)[0]
        x, y, z = vector_of(goal.pointing_axis).tolist()
        start = PointStamped(header=Header(frame_id=goal.pointing_frame))
        tip = PointStamped(header=start.header, point=Point(x=x, y=y, z=z))
        origin = await self._transform(handle, start, camera_frame)
        axis = await self._transform(handle, tip, camera_frame) - origin
        R_base_optical = rotation_of(gaze.optical_pose.orientation)
        ray = target - _lens_position(gaze)
        try:  # a point as far away as the target, so that it hardly matters where the lens goes
            direction = pointing.gaze_for_pointer(R_base_optical, origin, axis, ray)
            return np.asarray(_lens_position(gaze) + np.linalg.norm(ray) * direction)
        except ValueError as error:
            raise _GoalEndedError(f"'{goal.pointing_frame}': {error}") from error

    async def _transform(self, handle: ServerGoalHandle, point: PointStamped, frame: str) -> Array:
        request = TransformPoint.Request(point=point, target_frame=frame)
        answer = await self._call(handle, self._transform_point, request)
        if not answer.success:
            raise _GoalEndedError(answer.message)
        return vector_of(answer.point)

    async def _call(
        self, handle: ServerGoalHandle, client: Client, request: Any, extra_s: float = 0.0
    ) -> Any:
        await self._wait(handle, client.service_is_ready, f"nobody serves {client.srv_name}")
        answer = client.call_async(request)
        try:
            await self._wait(handle, answer.done, f"{client.srv_name} did not answer", extra_s)
        finally:
            client.remove_pending_request(answer)
        return answer.result()

    async def _wait(
        self, handle: ServerGoalHandle, done: Callable[[], object], why: str, extra_s: float = 0.0
    ) -> None:
        """Waits for `done`, or raises _GoalEndedError: on a timeout, a cancel or a newer goal."""
        deadline = time.monotonic() + _TIMEOUT_S + extra_s
        while not handle.is_cancel_requested and handle is self._newest:
            if done():
                return
            if time.monotonic() > deadline:
                raise _GoalEndedError(why)
            await self._ticker.tick()
        raise _GoalEndedError("a newer goal took its place")

    def _halt(self) -> None:
        """Halts the head by a look along its current gaze.

        `stop` followed by `resume` could lift somebody else's stop.
        """
        self._look = None
        x, y, z = _optical_axis(self._gaze).tolist()
        self._look_at.call_async(LookAt.Request(kind=LookAt.Request.DIRECTION, x=x, y=y, z=z))


def _optical_axis(gaze: Gaze) -> Array:
    return rotation_of(gaze.optical_pose.orientation)[:, 2]


def _lens_position(gaze: Gaze) -> Array:
    return vector_of(gaze.optical_pose.position)


def _speed_rad_s(goal: PointHead.Goal, travel_rad: float) -> float:
    """Returns the speed that the goal allows, in rad/s, or zero to leave it to the planner."""
    duration_s = Duration.from_msg(goal.min_duration).nanoseconds / 1e9
    speed_rad_s = math.inf
    if duration_s > 0:
        speed_rad_s = max(travel_rad / duration_s, _SLOWEST_RAD_S)
    if goal.max_velocity > 0:
        speed_rad_s = min(speed_rad_s, goal.max_velocity)
    return speed_rad_s if speed_rad_s < math.inf else 0.0


def main() -> None:
    run(PointHeadAdapter)


if __name__ == "__main__":
    main()
