"""TF for the planner. It asks tf_adapter, a node of its own, so that the planner needs no tf2."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from geometry_msgs.msg import Point, PointStamped, PoseStamped
from learn_to_look_interfaces.srv import TransformPoint, WatchFrame
from rclpy.node import Node
from std_msgs.msg import Header

from learn_to_look.control.requests import Ending, Look, Status, Steps, TargetKind
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of, vector_of
from learn_to_look.nodes.common.asking import Asker
from learn_to_look.nodes.common.base_poses import BasePoses
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds, stamp_at
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.timing.poses import PoseHistory

_TIMEOUT_S = 6.0  # longer than tf_adapter may wait for a transform
_RENEWAL_S = 1.0  # a watch must be renewed within 5 s
_UNUSED_S = 3.0  # a frame that nothing has asked for in this time is no longer watched


@dataclass
class _Watch:
    """A frame in which tf_adapter has been asked to keep publishing the base's pose."""

    request: WatchFrame.Request
    used_s: float
    renewed_s: float
    turns_with_head: bool
    poses: PoseHistory = field(default_factory=PoseHistory)


class TfClient:
    """A client of tf_adapter, which serves as the planner state's `tf`."""

    def __init__(self, node: Node, stopwatch: Stopwatch, step: Callable[[], None]) -> None:
        self._stopwatch = stopwatch
        self._step = step
        self._transform = node.create_client(TransformPoint, "transform_point")
        self._watch = node.create_client(WatchFrame, "watch_frame")
        self._base_poses = BasePoses(node, stopwatch)
        self._frame_poses = Polled(node, PoseStamped, "frame_poses", qos.HISTORY)
        self._watches: dict[str, _Watch] = {}

    @property
    def world_frame(self) -> str:
        return self._base_poses.frame

    @property
    def world(self) -> PoseHistory:
        return self._base_poses.history

    def poll(self, in_use: bool) -> None:
        """Takes the poses that have come, and keeps them coming while a request may need them."""
        self._base_poses.poll()
        for pose in self._frame_poses:
            self._note(pose)
        now_s = self._stopwatch.now_s()
        for frame, watch in list(self._watches.items()):
            if not in_use and now_s - watch.used_s > _UNUSED_S:
                del self._watches[frame]
            elif now_s - watch.renewed_s > _RENEWAL_S:
                watch.renewed_s = now_s
                renewal = self._watch.call_async(watch.request)
                self._watch.remove_pending_request(renewal)  # its answer is not needed

    def transform(self, look: Look, base_frame: str) -> Steps[Array]:
        """Returns the look's coordinates in the base frame, at its stamp."""
        x, y, z = look.coordinates
        header = Header(stamp=stamp_at(look.stamp), frame_id=look.frame_id)
        request = TransformPoint.Request(
            point=PointStamped(header=header, point=Point(x=x, y=y, z=z)),
            target_frame=base_frame,
            is_direction=look.kind == TargetKind.DIRECTION,
        )
        answer = yield from self._ask(self._transform, request, look.frame_id)
        return vector_of(answer.point)

    def watch(self, frame: str, camera_frame: str) -> Steps[PoseHistory | None]:
        """Returns the base's poses in a frame, or None if that frame turns with the camera."""
        now_s = self._stopwatch.now_s()
        if frame not in self._watches:
            request = WatchFrame.Request(frame=frame, camera_frame=camera_frame)
            answer = yield from self._ask(self._watch, request, frame)
            self._watches[frame] = _Watch(request, now_s, now_s, answer.turns_with_head)
            for pose in answer.poses:
                self._note(pose)
        watch = self._watches[frame]
        watch.used_s = now_s
        return None if watch.turns_with_head else watch.poses

    def _note(self, pose: PoseStamped) -> None:
        if watch := self._watches.get(pose.header.frame_id):
            time_s = self._stopwatch.seconds_at(nanoseconds(pose.header.stamp))
            watch.poses.add(time_s, transform_of(pose.pose))

    def _ask(self, client: Any, request: Any, frame: str) -> Steps[Any]:
        """Returns tf_adapter's answer to a request about a frame, or raises if it has none."""
        unknown = f"cannot find the frame '{frame}'"
        if not client.service_is_ready():
            raise Ending(Status.INVALID, f"{unknown}: tf_adapter is not running")
        timeout_message = f"{unknown}: tf_adapter does not answer"
        asker = Asker(client, self._stopwatch, self._step, _TIMEOUT_S, timeout_message)
        answer = yield from asker.ask(request)
        if not answer.success:
            raise Ending(Status.INVALID, answer.message)
        return answer
