"""Turns what the other nodes publish into the planner's state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from learn_to_look_interfaces import msg
from rclpy.node import Node
from sensor_msgs.msg import JointState

from learn_to_look.control.frames import Frame, Frames
from learn_to_look.control.requests import Look
from learn_to_look.control.state import Knowledge, PlannerState, Timing
from learn_to_look.estimation.beliefs import belief_from
from learn_to_look.estimation.results import Coverage, Gaze
from learn_to_look.geometry.sphere import Grid
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.clock import SenderClock, Stopwatch, nanoseconds
from learn_to_look.nodes.common.messages import depth_of, trail_of, unpack
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.storage.encodings import decode
from learn_to_look.timing.settling import Phase

_Callback = Callable[[Any], None]


class Inputs:
    """The planner's subscriptions. They call `step` after each message that a job may wait for.

    The streams wake the node only while a request `is_waiting`. Else `poll` takes them in bulk.
    """

    def __init__(
        self,
        node: Node,
        stopwatch: Stopwatch,
        state: PlannerState,
        step: Callable[[], None],
        is_waiting: Callable[[], bool],
    ) -> None:
        self._stopwatch = stopwatch
        self._state = state
        self._step = step
        self._joints_clock = SenderClock(stopwatch)
        self._streams: list[tuple[Polled, _Callback]] = []
        self._subscribe_to_camera(node, 0, state.frames, urgent=is_waiting)
        for camera, frames in enumerate(state.other_cameras, start=1):
            self._subscribe_to_camera(node, camera, frames, urgent=lambda: False)
        if state.head.reports:
            joints = Polled(
                node,
                JointState,
                "joint_states",
                qos.ANY_PUBLISHER,
                self._on_joints,
                lambda: is_waiting() and not self._joints_clock.is_stamped,
            )
            self._streams.append((joints, self._on_joints))
        self._streams += [
            (Polled(node, msg.MosaicGrid, "mosaic_grid", qos.LATCHED_EVENTS), self._on_grid),
            (Polled(node, msg.MoveTiming, "move_timing", qos.LATCHED), self._on_timing),
            (Polled(node, msg.JointFault, "joint_faults", qos.EVENTS), self._on_fault),
        ]
        node.create_subscription(msg.Alpha, "alpha", self._then_step(self._on_alpha), qos.LATCHED)
        node.create_subscription(
            msg.Coverage, "coverage", self._then_step(self._on_coverage), qos.LATCHED
        )

    def poll(self) -> None:
        """Takes the messages that are waiting, without a step."""
        for messages, callback in self._streams:
            for message in messages:
                callback(message)

    def _subscribe_to_camera(
        self, node: Node, camera: int, frames: Frames, urgent: Callable[[], bool]
    ) -> None:
        for kind, name, callback in (
            (msg.HeadFrame, "head_frame", partial(self._on_frame, frames, camera)),
            (msg.Gaze, "gaze", partial(self._on_gaze, frames)),
        ):
            topic = camera_topic(camera, name)
            polled = Polled(node, kind, topic, qos.EVENTS, self._then_step(callback), urgent)
            self._streams.append((polled, callback))

    def _then_step(self, callback: _Callback) -> _Callback:
        """Returns a callback that calls the given one, and then steps the planner."""

        def stepping(message: Any) -> None:
            callback(message)
            self._step()

        return stepping

    def _on_frame(self, frames: Frames, camera: int, observation: msg.HeadFrame) -> None:
        stamp = nanoseconds(observation.header.stamp)
        frame = Frame(
            number=observation.frame_number,
            stamp=stamp,
            picture=decode(observation.picture),
            size=(observation.width, observation.height),
            mirrored=observation.mirrored,
            move_id=observation.move_id,
            trail=trail_of(observation),
            posture_sigma=np.array(observation.posture_sigma),
            phase=Phase(observation.phase),
            reason=observation.reason,
            stamp_s=self._stopwatch.seconds_at(stamp),
            exposed_s=self._stopwatch.seconds_at(nanoseconds(observation.exposed)),
            camera_frame=observation.header.frame_id,
            camera=camera,
            depth_m=depth_of(observation),
        )
        frames.add(frame, self._stopwatch.now_s())

    def _on_gaze(self, frames: Frames, message: msg.Gaze) -> None:
        covariance = np.reshape(message.covariance, (3, 3))
        trail = trail_of(message, len(self._state.head.feedback.joints))
        gaze = Gaze(trail, np.array(message.pose), covariance, message.registered)
        frames.locate(message.frame_number, gaze, self._stopwatch.now_s())

    def _on_alpha(self, alpha: msg.Alpha) -> None:
        limits = np.column_stack([alpha.lower_limits_rad, alpha.upper_limits_rad])
        self._state.frames.gaze_heard_s = self._stopwatch.now_s()
        self._state.knowledge = Knowledge(
            belief=belief_from(unpack(alpha.archive)),
            move_id=alpha.move_id,
            base_frame=alpha.header.frame_id,
            verified=alpha.verified,
            learning=alpha.learning,
            status=alpha.status,
            obstacle=alpha.obstacle,
            limits=limits if limits.size else None,
            fault=alpha.fault,
            unconfirmed=alpha.unconfirmed,
            mistake=alpha.mistake,
            export_refusal=alpha.export_refusal,
        )

    def _on_coverage(self, coverage: msg.Coverage) -> None:
        self._state.coverage = coverage.move_id, Coverage(**unpack(coverage.archive))

    def _on_grid(self, message: msg.MosaicGrid) -> None:
        grid = Grid(
            message.left, message.top, message.step, message.width, message.height, message.flat
        )
        self._state.note_mosaic(nanoseconds(message.header.stamp), grid)

    def _on_fault(self, fault: msg.JointFault) -> None:
        head = self._state.head
        if fault.joint_name in head.feedback.joints and head.blocked is None:
            head.blocked = fault.kind in (fault.STALL, fault.REFUSED)

    def _on_joints(self, joints: JointState) -> None:
        head = self._state.head
        if not set(head.feedback.joints).isdisjoint(joints.name):
            time_s = self._joints_clock.time_of(joints.header.stamp)
            head.note_joints(joints.name, joints.position, time_s)

    def _on_timing(self, timing: msg.MoveTiming) -> None:
        self._state.timing = Timing(timing.moves, timing.delay_s, timing.speed_rad_s)


def look_of(request: Any, stopwatch: Stopwatch, **more: Any) -> Look:
    """Converts a Target message, or the same fields of a LookAt request or a Follow goal."""
    stamp = nanoseconds(request.header.stamp)
    return Look(
        kind=request.kind,
        coordinates=(request.x, request.y, request.z),
        stamp=stamp,
        frame_id=request.header.frame_id,
        max_speed_rad_s=request.max_speed_rad_s,
        stamp_s=stopwatch.seconds_at(stamp),
        received_s=stopwatch.now_s(),
        **more,
    )
