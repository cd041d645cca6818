"""With `marker_link`: takes sightings of its marker, and until there are enough follows it."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable

import numpy as np
from geometry_msgs.msg import PoseStamped
from learn_to_look_interfaces.msg import HeadFrame, Target
from learn_to_look_interfaces.srv import WatchFrame
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node

from learn_to_look.estimation.aruco import MarkerPicker
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import log
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.estimator.known_points import KnownPoints
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.nodes.estimator.worker import Worker
from learn_to_look.storage.encodings import decode
from learn_to_look.timing.poses import PoseHistory

_TICK_S, _RENEWAL_S = 0.1, 2.0  # a watch must be renewed within 5 s
_AROUND_S = np.array([-0.4, -0.2, 0.1])  # a link at rest stands still for this long around a frame
# In metres and in radians:
_STILL, _MOVED, _NEW_POSE = (0.0005, 0.003), (0.005, 0.03), (0.03, 0.17)
_TRIES = 3  # frames of one pose and posture that are searched


class Marker:
    """`learn` is as for `KnownPoints`."""

    def __init__(
        self,
        node: Node,
        link: str,
        state: Callable[[], LearnerState],
        points: KnownPoints,
        learn: Callable[[float, float, Array, Gaze], Awaitable[str]],
    ) -> None:
        self._node = node
        self._link = link.lstrip("/")
        self._state = state
        self._points = points
        self._learn = learn
        self._stopwatch = Stopwatch(node)
        self._worker = Worker(node)
        self._picker = MarkerPicker()
        self._poses = PoseHistory()  # of the base in the link's frame
        self._renewed_s = -math.inf
        self._followed: Array | None = None  # the link's pose when the head was last sent there
        self._sighted: Array | None = None  # and at the last sighting
        self._tried: tuple[int, Array] | None = None  # the move and the pose of the last search
        self._tries = 0
        self._refusal = ""
        self._watch = node.create_client(WatchFrame, "watch_frame")
        self._messages = Polled(node, PoseStamped, "frame_poses", qos.HISTORY)
        self._target = node.create_publisher(Target, "target", qos.NEWEST)
        one_at_a_time = MutuallyExclusiveCallbackGroup()
        node.create_subscription(
            HeadFrame, "detailed_frame", self._on_frame, qos.NEWEST, callback_group=one_at_a_time
        )
        node.create_timer(_TICK_S, self._on_tick)

    def close(self) -> None:
        self._worker.close()

    def complaint(self) -> str:
        """Returns what the user should do or know, if anything."""
        if self._pose_at(self._stopwatch.now_s()) is None:
            return f"TF does not tell where the marker_link '{self._link}' is"
        if self._refusal or self._picker.remark:
            return self._refusal or self._picker.remark
        advice = self._state().marker_advice
        return advice and f"to place the head on the robot, {advice}"

    def _on_tick(self) -> None:
        now_s = self._stopwatch.now_s()
        state = self._state()
        if now_s - self._renewed_s > _RENEWAL_S and self._watch.service_is_ready():
            self._renewed_s = now_s
            asked = self._watch.call_async(WatchFrame.Request(frame=self._link))
            self._watch.remove_pending_request(asked)
        if (pose := self._pose_at(now_s)) is None:
            return
        if self._followed is None or not (state.calibrated and state.marker_advice):
            self._followed = pose  # so that the head moves only once the user moves the arm
        elif _differ(pose, self._followed, _MOVED):
            self._followed = pose
            x, y, z = pose[:3, 3].tolist()
            self._target.publish(Target(kind=Target.POINT, x=x, y=y, z=z))

    async def _on_frame(self, frame: HeadFrame) -> None:
        exposed_s = self._stopwatch.seconds_at(nanoseconds(frame.exposed))
        pose = self._resting_pose(exposed_s)
        state = self._state()
        if pose is None or not state.calibrated or not self._is_worth_a_search(frame, pose):
            return
        grey = decode(frame.detail)[..., 0].copy()
        try:
            gaze = await self._points.resting_gaze(nanoseconds(frame.header.stamp))
            pixel = await self._worker.run(
                lambda: self._picker.pixel_in(grey, state.belief, gaze, pose[:3, 3])
            )
            if pixel is not None and self._resting_pose(exposed_s) is not None:
                self._sighted = pose
                self._refusal = ""
                self._node.get_logger().info(await self._learn(pixel[0], pixel[1], pose, gaze))
        except ValueError as error:
            self._refusal = f"a sighting of the marker was not taken: {error}"

    def _is_worth_a_search(self, frame: HeadFrame, pose: Array) -> bool:
        if self._sighted is not None and not _differ(pose, self._sighted, _NEW_POSE):
            return False
        tried = self._tried
        if not tried or tried[0] != frame.move_id or _differ(pose, tried[1], _MOVED):
            self._tried = (frame.move_id, pose)
            self._tries = 0
        self._tries += 1
        return self._tries <= _TRIES

    def _resting_pose(self, time_s: float) -> Array | None:
        """Returns the link's pose at that time, unless it moved around then."""
        if (pose := self._pose_at(time_s)) is None:
            return None
        around = map(self._pose_at, time_s + _AROUND_S)
        has_moved = any(each is None or _differ(each, pose, _STILL) for each in around)
        return None if has_moved else pose

    def _pose_at(self, time_s: float) -> Array | None:
        """Returns T_base_link."""
        for message in self._messages:
            if message.header.frame_id == self._link:
                stamp_s = self._stopwatch.seconds_at(nanoseconds(message.header.stamp))
                self._poses.add(stamp_s, np.linalg.inv(transform_of(message.pose)))
        return self._poses.at(time_s)


def _differ(first: Array, second: Array, least: tuple[float, float]) -> bool:
    shift_m = np.linalg.norm(first[:3, 3] - second[:3, 3])
    turn_rad = np.linalg.norm(log(first[:3, :3].T @ second[:3, :3]))
    return bool(shift_m > least[0] or turn_rad > least[1])
