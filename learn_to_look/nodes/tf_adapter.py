"""Joins the head to TF: publishes its calibrated optical frame, and transforms look_at's points."""

import time
from collections import deque
from dataclasses import dataclass

import numpy as np
import tf2_ros
from geometry_msgs.msg import Point, TransformStamped, Vector3
from learn_to_look_interfaces.msg import Gaze
from learn_to_look_interfaces.srv import TransformPoint
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.time import Time

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import Ticker, rotation_of, vector_of
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.nodes.common.diagnostics import ERROR, OK, Diagnostics, Health
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.running import run

_WILD_STAMP_S = 2.0  # usb_cam's stamps are up to one second early


@dataclass(frozen=True)
class Parameters:
    optical_frame: str = parameter(
        "", "The frame to publish; empty: calibrated_optical_frame, under the node's namespace."
    )
    wait_s: float = parameter(0.5, "How long to wait for a late transform.", between=(0, 5))


class _Tree(tf2_ros.Buffer):
    """The TF tree, which notices when somebody else publishes a frame that we mean to own."""

    def __init__(self, node: Node, own_frame: str) -> None:
        super().__init__(node=node)
        self.own_frame = own_frame
        self.sent: deque[TransformStamped] = deque(maxlen=256)
        self.rival_parent = ""

    def set_transform(self, transform: TransformStamped, authority: str) -> None:
        self._watch(transform)
        super().set_transform(transform, authority)

    def set_transform_static(self, transform: TransformStamped, authority: str) -> None:
        self._watch(transform)
        super().set_transform_static(transform, authority)

    def _watch(self, transform: TransformStamped) -> None:
        ours = (sent.header == transform.header for sent in reversed(self.sent))
        if transform.child_frame_id.lstrip("/") == self.own_frame and not any(ours):
            self.rival_parent = transform.header.frame_id


class TfAdapter(Node):
    def __init__(self) -> None:
        super().__init__("tf_adapter")
        parameters = declare(self, Parameters)
        frame = parameters.optical_frame or f"{self.get_namespace()}/calibrated_optical_frame"
        self._wait_s, self._ticker = parameters.wait_s, Ticker(self)
        self._tree = _Tree(self, frame.lstrip("/"))
        self._listener = tf2_ros.TransformListener(self._tree, self)
        self._broadcaster = tf2_ros.TransformBroadcaster(self)
        self.create_subscription(Gaze, "gaze", self._broadcast, qos.EVENTS)
        self.create_service(
            TransformPoint, "transform_point", self._serve, callback_group=ReentrantCallbackGroup()
        )
        Diagnostics(self, self._health)

    def _broadcast(self, gaze: Gaze) -> None:
        if not gaze.calibrated or self._tree.rival_parent:
            return
        transform = TransformStamped(header=gaze.header, child_frame_id=self._tree.own_frame)
        # The camera's stamp is what a detector will ask for, unless it is no time at all.
        if abs(nanoseconds(gaze.header.stamp) - nanoseconds(gaze.exposed)) > _WILD_STAMP_S * 1e9:
            transform.header.stamp = gaze.exposed
        lens = gaze.optical_pose.position
        transform.transform.translation = Vector3(x=lens.x, y=lens.y, z=lens.z)
        transform.transform.rotation = gaze.optical_pose.orientation
        self._tree.sent.append(transform)
        self._broadcaster.sendTransform(transform)

    async def _serve(
        self, request: TransformPoint.Request, response: TransformPoint.Response
    ) -> TransformPoint.Response:
        header = request.point.header
        source, target = header.frame_id.lstrip("/"), request.target_frame.lstrip("/")
        try:
            transform = (await self._look_up(target, source, Time.from_msg(header.stamp))).transform
        except (tf2_ros.TransformException, ValueError) as error:  # or a negative stamp
            response.message = f"no transform from frame '{source}' to '{target}': {error}"
            return response
        shift = np.zeros(3) if request.is_direction else vector_of(transform.translation)
        x, y, z = (
            rotation_of(transform.rotation) @ vector_of(request.point.point) + shift
        ).tolist()
        response.success, response.point = True, Point(x=x, y=y, z=z)
        return response

    async def _look_up(self, target: str, source: str, stamp: Time) -> TransformStamped:
        """tf2's own timeout sleeps, and so would keep out the very transform that it waits for."""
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
        if tree.rival_parent:
            return Health(
                ERROR,
                f"another node publishes the frame '{tree.own_frame}' (under "
                f"'{tree.rival_parent}'), so this one does not: give optical_frame a new name",
            )
        if not tree.sent:
            return Health(OK, "waiting for a calibrated gaze")
        return Health(OK, f"publishing '{tree.own_frame}' under '{tree.sent[-1].header.frame_id}'")


def main() -> None:
    run(TfAdapter)


if __name__ == "__main__":
    main()
