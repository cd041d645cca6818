"""Joins the head to TF, so that no other node needs tf2.

It publishes the calibrated optical frame, transforms points, and passes on where the base is: in
the world's frame always, and in any other on request.

The planner and the estimator could each listen to TF instead, but tf2_ros wakes its node for every
message and copies every transform in Python. With 20 links and odometry at 50 Hz, a listener took
about 25 times the processor time of reading the poses from this node. Here that is paid once, and
not on the thread that commands the head.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tf2_ros
from geometry_msgs.msg import Point, Pose, PoseStamped, TransformStamped, Vector3
from learn_to_look_interfaces.msg import Gaze
from learn_to_look_interfaces.srv import TransformPoint, WatchFrame
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Bool, Header

from learn_to_look.description.urdf import names_in
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import Ticker, rotation_of, vector_of
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.clock import nanoseconds, stamp_at
from learn_to_look.nodes.common.diagnostics import ERROR, OK, Diagnostics, Health
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.running import run

_MAX_STAMP_ERROR_S = 2.0  # usb_cam's stamps are up to one second early
_POSE_PERIOD_NS = 15e6  # the least between two poses: lets 50 Hz odometry through whole
_STATIC_PERIOD_NS = 2e8  # between the poses in a frame that is fixed to the base
_RECENT_AGES_MS = (300, 250, 200, 150, 100, 50, 0)  # of the poses that begin a watch
_RESTING_PERIOD_S = 1 / 30  # so that TF is never a frame behind the camera
_WATCH_S = 5.0  # as WatchFrame promises


@dataclass(frozen=True)
class Parameters:
    optical_frame: str = parameter(
        "", "The frame to publish; empty: calibrated_optical_frame, under the node's namespace."
    )
    world_frame: str = parameter(
        "odom", "A frame that stays put. If TF lacks it, the pictures alone tell of the base."
    )
    camera_frame: str = parameter(
        "", "As the estimator's. Further cameras' frames end in _2 and so on."
    )
    wait_s: float = parameter(0.5, "How long to wait for a late transform.", between=(0, 5))


class _Tree(tf2_ros.Buffer):
    """The TF tree, which notices when somebody else publishes a frame that we mean to own."""

    def __init__(self, node: Node, own_frames: list[str]) -> None:
        super().__init__(node=node)
        self.own_frames = own_frames
        self.sent: deque[TransformStamped] = deque(maxlen=256)
        self.rival: TransformStamped | None = None  # of an own frame, from another node
        self._parents: dict[str, str] = {}

    def turns_with_head(self, frame: str, camera_frame: str, base: str) -> bool:
        """Returns whether a frame is, or hangs on, a camera or a link between it and the base."""
        head_frames = (self._ancestry(camera_frame) | set(self.own_frames)) - self._ancestry(base)
        return not head_frames.isdisjoint(self._ancestry(frame))

    def _ancestry(self, frame: str) -> set[str]:
        """Returns the frame and all its ancestors."""
        frames = set()
        while frame and frame not in frames:
            frames.add(frame)
            frame = self._parents.get(frame, "")
        return frames

    def set_transform(self, transform: TransformStamped, authority: str) -> None:
        self._note(transform)
        super().set_transform(transform, authority)

    def set_transform_static(self, transform: TransformStamped, authority: str) -> None:
        self._note(transform)
        super().set_transform_static(transform, authority)

    def _note(self, transform: TransformStamped) -> None:
        child = transform.child_frame_id.lstrip("/")
        self._parents[child] = transform.header.frame_id.lstrip("/")
        if child in self.own_frames and not self._was_sent(transform):
            self.rival = transform

    def _was_sent(self, transform: TransformStamped) -> bool:
        return any(sent.header == transform.header for sent in reversed(self.sent))


class _Listener(tf2_ros.TransformListener):
    """A listener that calls `on_update` after each message on /tf."""

    def __init__(self, tree: _Tree, node: Node, on_update: Callable[[], None]) -> None:
        super().__init__(tree, node)
        self._on_update = on_update

    def callback(self, data: Any) -> None:
        super().callback(data)
        self._on_update()


@dataclass
class _Watch:
    """A standing request for the base's pose in one TF frame."""

    publisher: Any
    until_s: float
    sent_ns: int = 0  # the stamp of the last pose that was published


class TfAdapter(Node):
    """Broadcasts each camera's gaze to TF, and answers the other nodes' questions about TF."""

    def __init__(self) -> None:
        super().__init__("tf_adapter")
        parameters = declare(self, Parameters)
        frame = parameters.optical_frame or f"{self.get_namespace()}/calibrated_optical_frame"
        self._wait_s = parameters.wait_s
        self._ticker = Ticker(self)
        camera_count = len(names_in(parameters.camera_frame))
        self._tree = _Tree(self, _own_frames(frame.lstrip("/"), camera_count))
        self._base_frame = ""
        self._world_frame = parameters.world_frame.lstrip("/")
        self._world = _Watch(self.create_publisher(PoseStamped, "base_pose", qos.EVENTS), math.inf)
        self._frame_poses = self.create_publisher(PoseStamped, "frame_poses", qos.EVENTS)
        self._watches: dict[str, _Watch] = {}
        self._listener = _Listener(self._tree, self, self._publish_poses)
        self.create_timer(_STATIC_PERIOD_NS / 1e9, self._publish_poses)
        self._broadcaster = tf2_ros.TransformBroadcaster(self)
        self._resting: dict[str, Gaze] = {}  # by frame, for as long as the head is at rest
        self._is_at_rest: dict[str, bool] = {}
        for camera, own in enumerate(self._tree.own_frames):
            on_gaze = partial(self._on_gaze, own)
            on_rest = partial(self._on_rest, own)
            self.create_subscription(Gaze, camera_topic(camera, "gaze"), on_gaze, qos.EVENTS)
            self.create_subscription(Bool, camera_topic(camera, "at_rest"), on_rest, qos.LATCHED)
        self.create_timer(_RESTING_PERIOD_S, self._repeat_at_rest)
        # Reentrant, since both services may wait for a transform.
        options = {"callback_group": ReentrantCallbackGroup(), "qos_profile": qos.SERVICES}
        self.create_service(TransformPoint, "transform_point", self._transform_point, **options)
        self.create_service(WatchFrame, "watch_frame", self._watch_frame, **options)
        Diagnostics(self, self._health)

    def _on_gaze(self, frame: str, gaze: Gaze) -> None:
        self._base_frame = gaze.header.frame_id
        self._resting.pop(frame, None)
        if gaze.calibrated:
            self._broadcast(frame, gaze, later_ns=0)
            if gaze.settled and self._is_at_rest.get(frame):
                self._resting[frame] = gaze

    def _on_rest(self, frame: str, at_rest: Bool) -> None:
        self._is_at_rest[frame] = at_rest.data
        if not at_rest.data:
            self._resting.pop(frame, None)

    def _repeat_at_rest(self) -> None:
        """Broadcasts each resting gaze again, with a current stamp.

        Few frames are located at rest, and TF cannot look up a time after its last transform.
        """
        now_ns = self.get_clock().now().nanoseconds
        for frame, gaze in self._resting.items():
            age_ns = now_ns - nanoseconds(gaze.exposed)
            if 0 < age_ns < _MAX_STAMP_ERROR_S * 1e9:
                self._broadcast(frame, gaze, age_ns)

    def _broadcast(self, frame: str, gaze: Gaze, later_ns: int) -> None:
        """Broadcasts a gaze, stamped as the camera would stamp a picture `later_ns` after it."""
        if self._tree.rival:
            return
        stamp_ns = nanoseconds(gaze.header.stamp)
        exposed_ns = nanoseconds(gaze.exposed)
        if abs(stamp_ns - exposed_ns) > _MAX_STAMP_ERROR_S * 1e9:  # the camera's stamp is unusable
            stamp_ns = exposed_ns
        header = Header(stamp=stamp_at(stamp_ns + later_ns), frame_id=gaze.header.frame_id)
        transform = TransformStamped(header=header, child_frame_id=frame)
        lens = gaze.optical_pose.position
        transform.transform.translation = Vector3(x=lens.x, y=lens.y, z=lens.z)
        transform.transform.rotation = gaze.optical_pose.orientation
        self._tree.sent.append(transform)
        self._broadcaster.sendTransform(transform)

    def _publish_poses(self) -> None:
        """Publishes the base's pose in the world's frame and in each watched frame."""
        now_s = time.monotonic()
        now_ns = self.get_clock().now().nanoseconds
        self._watches = {
            frame: watch for frame, watch in self._watches.items() if watch.until_s > now_s
        }
        self._publish_pose(self._world_frame, self._world, now_ns)
        for frame, watch in self._watches.items():
            self._publish_pose(frame, watch, now_ns)

    def _publish_pose(self, frame: str, watch: _Watch, now_ns: int) -> None:
        """Publishes the base's latest pose in a frame, if TF has it and it is new enough."""
        try:
            latest = self._tree.lookup_transform(frame, self._base_frame, Time())
        except tf2_ros.TransformException:
            return
        stamp_ns = nanoseconds(latest.header.stamp)
        period_ns = _POSE_PERIOD_NS
        if stamp_ns == 0:  # every link is static
            stamp_ns = now_ns
            period_ns = _STATIC_PERIOD_NS / 2  # so that a timer that fires early is not skipped
        if abs(stamp_ns - watch.sent_ns) >= period_ns:
            watch.sent_ns = stamp_ns
            watch.publisher.publish(_pose_message(latest, stamp_ns))

    async def _watch_frame(
        self, request: WatchFrame.Request, response: WatchFrame.Response
    ) -> WatchFrame.Response:
        frame = request.frame.lstrip("/")
        base = self._base_frame
        try:
            latest = await self._look_up(frame, base, Time())
        except tf2_ros.TransformException as error:
            response.message = f"no transform from frame '{frame}' to '{base}': {error}"
            return response
        response.success = True
        if self._tree.turns_with_head(frame, request.camera_frame.lstrip("/"), base):
            response.turns_with_head = True
            return response
        self._watches[frame] = _Watch(self._frame_poses, time.monotonic() + _WATCH_S)
        latest_ns = nanoseconds(latest.header.stamp) or self.get_clock().now().nanoseconds
        response.poses = self._recent_poses(frame, base, latest_ns)
        return response

    def _recent_poses(self, frame: str, base: str, latest_ns: int) -> list[PoseStamped]:
        """Returns those of the base's recent poses in a frame that TF has, oldest first."""
        poses = []
        for age_ms in _RECENT_AGES_MS:
            stamp_ns = latest_ns - age_ms * 10**6
            if stamp_ns > 0:
                with suppress(tf2_ros.TransformException):
                    transform = self._tree.lookup_transform(frame, base, Time(nanoseconds=stamp_ns))
                    poses.append(_pose_message(transform, stamp_ns))
        return poses

    async def _transform_point(
        self, request: TransformPoint.Request, response: TransformPoint.Response
    ) -> TransformPoint.Response:
        header = request.point.header
        source = header.frame_id.lstrip("/")
        target = request.target_frame.lstrip("/")
        try:
            transform = (await self._look_up(target, source, Time.from_msg(header.stamp))).transform
        except (tf2_ros.TransformException, ValueError) as error:  # or a negative stamp
            response.message = f"no transform from frame '{source}' to '{target}': {error}"
            return response
        shift = np.zeros(3) if request.is_direction else vector_of(transform.translation)
        point = rotation_of(transform.rotation) @ vector_of(request.point.point) + shift
        x, y, z = point.tolist()
        response.success = True
        response.point = Point(x=x, y=y, z=z)
        return response

    async def _look_up(self, target: str, source: str, stamp: Time) -> TransformStamped:
        """Returns T_target_source, for which it waits up to `wait_s` without blocking the node.

        tf2's own timeout sleeps, and so would keep out the very transform that it waits for.
        """
        deadline = time.monotonic() + self._wait_s
        while True:
            try:
                return self._tree.lookup_transform(target, source, stamp)
            except tf2_ros.TransformException:
                if time.monotonic() >= deadline:
                    raise
            await self._ticker.tick()

    def _health(self) -> Health:
        tree = self._tree
        if tree.rival:
            return Health(
                ERROR,
                f"another node publishes the frame '{tree.rival.child_frame_id}' (under "
                f"'{tree.rival.header.frame_id}'), so this one does not: give optical_frame a new"
                " name",
            )
        if not tree.sent:
            return Health(OK, "waiting for a calibrated gaze")
        values = {f"base in '{self._world_frame}'": "known" if self._world.sent_ns else "not in TF"}
        frames = "' and '".join(tree.own_frames)
        return Health(OK, f"publishing '{frames}' under '{self._base_frame}'", values)


def _own_frames(first: str, camera_count: int) -> list[str]:
    """Returns the name of each camera's calibrated frame. There is always at least one."""
    further = [f"{first}_{number}" for number in range(2, camera_count + 1)]
    return [first, *further]


def _pose_message(link: TransformStamped, stamp_ns: int) -> PoseStamped:
    shift = link.transform.translation
    pose = Pose(
        position=Point(x=shift.x, y=shift.y, z=shift.z), orientation=link.transform.rotation
    )
    return PoseStamped(
        header=Header(stamp=stamp_at(stamp_ns), frame_id=link.header.frame_id), pose=pose
    )


def main() -> None:
    run(TfAdapter)


if __name__ == "__main__":
    main()
