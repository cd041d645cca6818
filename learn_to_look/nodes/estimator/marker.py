"""Takes sightings of the marker on `marker_link`, and follows it until there are enough."""

from __future__ import annotations

import math
from typing import NamedTuple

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
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds
from learn_to_look.nodes.common.messages import grey_detail_of
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.estimator.known_points import KnownPoints
from learn_to_look.nodes.estimator.session import Session
from learn_to_look.nodes.estimator.worker import Worker
from learn_to_look.timing.poses import PoseHistory


class _Tolerance(NamedTuple):
    shift_m: float
    turn_rad: float


_STILL = _Tolerance(0.0005, 0.003)  # within this, the link is at rest
_MOVED = _Tolerance(0.005, 0.03)  # beyond this, the head follows it and searches again
_NEW_POSE = _Tolerance(0.03, 0.17)  # beyond this, another sighting is worth taking
_TICK_S = 0.1
_RENEWAL_S = 2.0  # a watch must be renewed within 5 s
_AROUND_S = (-0.4, -0.2, 0.1)  # a link at rest stands still at these times around a frame
_MAX_TRIES = 3  # frames of one pose and posture that are searched
_FAILURES_TO_WARN = 3 * _MAX_TRIES  # searches in a row: one pose may just hide the marker


class Marker:
    """Finds an ArUco marker whenever its link rests in a new pose, and has the learner use it."""

    def __init__(self, node: Node, link: str, session: Session, points: KnownPoints) -> None:
        self._node = node
        self._link = link.lstrip("/")
        self._session = session
        self._points = points
        self._stopwatch = Stopwatch(node)
        self._worker = Worker(node)
        self._picker = MarkerPicker()
        self._poses = PoseHistory()  # of the base in the link's frame
        self._renewed_s = -math.inf
        self._followed: Array | None = None  # the link's pose when the head was last sent there
        self._sighted: Array | None = None  # and at the last sighting
        self._tried_pose: Array | None = None  # and at the first of the current tries
        self._tried_move = 0
        self._tries = 0
        self._failures = 0  # searches since the marker was last found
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

    def warning(self) -> str:
        """Returns what the user should do or know, if anything."""
        if self._pose_at(self._stopwatch.now_s()) is None:
            return f"TF does not tell where the marker_link '{self._link}' is"
        if self._refusal or self._picker.remark:
            return self._refusal or self._picker.remark
        advice = self._session.state.marker_advice
        if advice and self._failures >= _FAILURES_TO_WARN:
            return f"no marker is seen on '{self._link}': turn it to the camera, or bring it nearer"
        return f"to place the head on the robot, {advice}" if advice else ""

    def _on_tick(self) -> None:
        now_s = self._stopwatch.now_s()
        self._renew_watch(now_s)
        pose = self._pose_at(now_s)
        if pose is not None:
            self._follow(pose)

    def _renew_watch(self, now_s: float) -> None:
        """Keeps tf_adapter publishing the link's pose. Its answer is not needed."""
        if now_s - self._renewed_s > _RENEWAL_S and self._watch.service_is_ready():
            self._renewed_s = now_s
            future = self._watch.call_async(WatchFrame.Request(frame=self._link))
            self._watch.remove_pending_request(future)

    def _follow(self, pose: Array) -> None:
        """Sends the head after the link, for as long as more sightings are needed."""
        state = self._session.state
        if self._followed is None or not (state.calibrated and state.marker_advice):
            self._followed = pose  # so that the head moves only once the user moves the arm
        elif _differ(pose, self._followed, _MOVED):
            self._followed = pose
            x, y, z = pose[:3, 3].tolist()
            self._target.publish(Target(kind=Target.POINT, x=x, y=y, z=z))

    async def _on_frame(self, frame: HeadFrame) -> None:
        exposed_s = self._stopwatch.seconds_at(nanoseconds(frame.exposed))
        pose = self._resting_pose(exposed_s)
        state = self._session.state
        if pose is None or not state.calibrated or not self._is_worth_a_search(frame, pose):
            return
        try:
            gaze = await self._points.resting_gaze(nanoseconds(frame.header.stamp))
        except ValueError:
            return  # the next frame of this rest will do
        grey = grey_detail_of(frame)
        pixel = await self._worker.run(
            lambda: self._picker.pixel_in(grey, state.belief, gaze, pose[:3, 3])
        )
        if pixel is None:
            self._failures += 1
        elif self._resting_pose(exposed_s) is not None:
            await self._take_sighting(pixel, pose, gaze)

    async def _take_sighting(self, pixel: Array, pose: Array, gaze: Gaze) -> None:
        self._sighted = pose
        self._failures = 0
        self._refusal = ""
        u, v = pixel
        try:
            answer = await self._points.learn(Learner.observe_marker, u, v, pose, gaze)
        except ValueError as error:
            self._refusal = f"a sighting of the marker was not taken: {error}"
        else:
            self._node.get_logger().info(answer)

    def _is_worth_a_search(self, frame: HeadFrame, pose: Array) -> bool:
        """Returns whether to search this frame, and counts the attempt."""
        if self._sighted is not None and not _differ(pose, self._sighted, _NEW_POSE):
            return False
        if (
            self._tried_pose is None
            or self._tried_move != frame.move_id
            or _differ(pose, self._tried_pose, _MOVED)
        ):
            self._tried_move = frame.move_id
            self._tried_pose = pose
            self._tries = 0
        self._tries += 1
        return self._tries <= _MAX_TRIES

    def _resting_pose(self, time_s: float) -> Array | None:
        """Returns the link's pose at that time, unless it moved around then."""
        pose = self._pose_at(time_s)
        if pose is None:
            return None
        for offset_s in _AROUND_S:
            other = self._pose_at(time_s + offset_s)
            if other is None or _differ(other, pose, _STILL):
                return None
        return pose

    def _pose_at(self, time_s: float) -> Array | None:
        """Returns T_base_link at that time, or None if TF has not given it."""
        for message in self._messages:
            if message.header.frame_id == self._link:
                stamp_s = self._stopwatch.seconds_at(nanoseconds(message.header.stamp))
                self._poses.add(stamp_s, np.linalg.inv(transform_of(message.pose)))
        return self._poses.at(time_s)


def _differ(first: Array, second: Array, tolerance: _Tolerance) -> bool:
    shift_m = np.linalg.norm(first[:3, 3] - second[:3, 3])
    turn_rad = np.linalg.norm(log(first[:3, :3].T @ second[:3, :3]))
    return bool(shift_m > tolerance.shift_m or turn_rad > tolerance.turn_rad)
