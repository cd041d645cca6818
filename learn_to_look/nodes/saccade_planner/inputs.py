"""Turns what the other nodes publish into the planner's state."""

from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PointStamped
from learn_to_look_interfaces import msg
from learn_to_look_interfaces.srv import TransformPoint
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from learn_to_look.control.frames import Frame
from learn_to_look.control.requests import Ending, Look, Status, Steps, TargetKind
from learn_to_look.control.state import Knowledge, PlannerState
from learn_to_look.estimation.beliefs import belief_from
from learn_to_look.estimation.results import Coverage, Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.sphere import Grid
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds, stamp_at
from learn_to_look.nodes.common.encodings import decode
from learn_to_look.nodes.common.messages import trail_of, unpack
from learn_to_look.timing.settling import Phase

_ADAPTER_TIMEOUT_S = 5.0  # the longest that tf_adapter may wait for a transform


class Inputs:
    """Calls `step` after each message that a request may be waiting for."""

    def __init__(
        self, node: Node, stopwatch: Stopwatch, state: PlannerState, step: Callable[[], None]
    ) -> None:
        self._stopwatch, self._state, self._step = stopwatch, state, step
        node.create_subscription(msg.Observation, "observation", self._on_frame, qos.EVENTS)
        node.create_subscription(msg.Gaze, "gaze", self._on_gaze, qos.EVENTS)
        node.create_subscription(msg.Alpha, "alpha", self._on_alpha, qos.LATCHED)
        node.create_subscription(msg.Coverage, "coverage", self._on_coverage, qos.LATCHED)
        node.create_subscription(msg.MosaicGrid, "mosaic_grid", self._on_grid, qos.LATCHED)
        node.create_subscription(msg.JointFault, "joint_faults", self._on_fault, qos.EVENTS)
        if state.head.reports:
            node.create_subscription(JointState, "joint_states", self._on_joints, qos.ANY_PUBLISHER)

    def _on_frame(self, observation: msg.Observation) -> None:
        frame = Frame(
            number=observation.frame_number,
            stamp=nanoseconds(observation.header.stamp),
            picture=decode(observation.picture),
            size=(observation.width, observation.height),
            mirrored=observation.mirrored,
            move_id=observation.move_id,
            trail=trail_of(observation),
            posture_sigma=np.array(observation.slack),
            phase=Phase(observation.phase),
            reason=observation.doubt,
        )
        self._state.frames.add(frame, self._stopwatch.now_s())
        self._step()

    def _on_gaze(self, message: msg.Gaze) -> None:
        covariance = np.reshape(message.covariance, (3, 3))
        gaze = Gaze(trail_of(message), np.array(message.pose), covariance, message.registered)
        self._state.frames.locate(message.frame_number, gaze, self._stopwatch.now_s())
        self._step()

    def _on_alpha(self, alpha: msg.Alpha) -> None:
        limits = np.column_stack([alpha.lower_limits_rad, alpha.upper_limits_rad])
        self._state.knowledge = Knowledge(
            belief=belief_from(unpack(alpha.archive)),
            move_id=alpha.move_id,
            base_frame=alpha.header.frame_id,
            verified=alpha.verified,
            learning=alpha.learning,
            status=alpha.status,
            obstacle=alpha.obstacle,
            limits=limits if limits.size else None,
        )
        self._step()

    def _on_coverage(self, coverage: msg.Coverage) -> None:
        self._state.coverage = coverage.move_id, Coverage(**unpack(coverage.archive))
        self._step()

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
        self._state.head.feedback.note(joints.name, joints.position, self._stopwatch.now_s())


class Transformer:
    """Asks the TF adapter, which is a node of its own so that the planner needs no tf2."""

    def __init__(self, node: Node, stopwatch: Stopwatch, step: Callable[[], None]) -> None:
        self._client = node.create_client(TransformPoint, "transform_point")
        self._stopwatch, self._step = stopwatch, step

    def __call__(self, look: Look, base_frame: str) -> Steps[Array]:
        unknown = f"cannot express '{look.frame_id}' in '{base_frame}'"
        if not self._client.service_is_ready():
            raise Ending(Status.INVALID, f"{unknown}: tf_adapter is not running")
        x, y, z = look.coordinates
        header = Header(stamp=stamp_at(look.stamp), frame_id=look.frame_id)
        request = TransformPoint.Request(
            point=PointStamped(header=header, point=Point(x=x, y=y, z=z)),
            target_frame=base_frame,
            is_direction=look.kind == TargetKind.DIRECTION,
        )
        future, asked_s = self._client.call_async(request), self._stopwatch.now_s()
        future.add_done_callback(lambda _: self._step())
        try:
            while not future.done():
                if self._stopwatch.now_s() - asked_s > _ADAPTER_TIMEOUT_S:
                    raise Ending(Status.FAULT, f"{unknown}: tf_adapter does not answer")
                yield
        finally:
            self._client.remove_pending_request(future)
        if not (answer := future.result()).success:
            raise Ending(Status.INVALID, answer.message)
        return np.array([answer.point.x, answer.point.y, answer.point.z])


def look_of(request: Any, **more: Any) -> Look:
    """Of a Target message, or of the fields that a LookAt request shares with one."""
    return Look(
        kind=request.kind,
        coordinates=(request.x, request.y, request.z),
        stamp=nanoseconds(request.header.stamp),
        frame_id=request.header.frame_id,
        max_speed_rad_s=request.max_speed_rad_s,
        **more,
    )
