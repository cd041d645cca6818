"""Pairs each camera frame with the posture at which it was exposed, and says if it had settled."""

import ctypes
import math
import time
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from learn_to_look_interfaces.msg import HeadCommand, HeadFrame, JointFault, MoveTiming
from rclpy.clock import Clock, ClockType
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image, JointState
from std_msgs.msg import Bool

from learn_to_look.estimation.view import detail_of, shrink
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch, stamp_at
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Health
from learn_to_look.nodes.common.lean_node import LeanNode
from learn_to_look.nodes.common.messages import depth_message, floats, image_message, trail_of
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.running import run
from learn_to_look.nodes.depth_stream import DepthStream
from learn_to_look.storage.camera_info import is_rectified
from learn_to_look.storage.encodings import decode, decode_compressed
from learn_to_look.timing.moves import PURSUIT_S, Move
from learn_to_look.timing.settling import FrameState, Phase, SettleDetector

_SILENCE_S = 2.0  # without frames, before the diagnostics say so
_MATCHING_S = 0.5  # between checks of who publishes frames, and who listens
_RESTING_PERIOD_S = 0.085  # between the frames that are passed on at rest: every third at 30 Hz
_DETAIL_PERIOD_S = 0.25  # between the frames in which a marker is sought
_RESTED_S = 0.5  # before any is left out: by then the estimator has had its pick
_MALLOC_BYTES = {-1: 128 << 20, -2: 64 << 20, -3: 32 << 20}  # trim threshold, pad, mmap threshold


@dataclass(frozen=True)
class Parameters:
    compressed: bool = parameter(False, "Read JPEG or PNG from `image_raw/compressed`.")
    mirrored: bool = parameter(
        False, "The camera delivers a mirror image. Pixel targets work without it; others do not."
    )
    depth_topic: str = parameter(
        "", "[Depth](depth.md) that is aligned to the frames. Empty: none."
    )


class ImageSubscriber(LeanNode):
    def __init__(self) -> None:
        super().__init__("image_subscriber")
        self._given = declare(self, Parameters)
        _reuse_freed_memory()
        self._stopwatch = Stopwatch(self)
        self._detector = SettleDetector()
        self._frame_number = time.time_ns() // 1000
        self._heard_s = -math.inf
        self._error = ""
        self._reason = ""
        self._is_at_rest: bool | None = None
        self._moving_s = self._passed_s = -math.inf
        self._left_out: tuple[Any, float, int] | None = None
        self._passes_all = True
        self._observations = self.create_publisher(HeadFrame, "head_frame", qos.EVENTS)
        self._detailed = self.create_publisher(HeadFrame, "detailed_frame", qos.NEWEST)
        self._detailed_s = -math.inf
        self._at_rest = self.create_publisher(Bool, "at_rest", qos.LATCHED)
        self._timing = self.create_publisher(MoveTiming, "move_timing", qos.LATCHED)
        self._is_arm = False
        self._announce(at_rest=False)
        self._pursued_s = -math.inf
        self._commands = Polled(
            self,
            HeadCommand,
            "head_command",
            qos.LATCHED_EVENTS,
            self._on_command,
            self._needs_commands,
        )
        self.create_subscription(JointFault, "joint_faults", self._on_fault, qos.EVENTS)
        self._joint_states = Polled(self, JointState, "joint_states", qos.ANY_PUBLISHER)
        self._masks = Polled(self, Image, "mask", qos.LATCHED)
        self._depth = (
            DepthStream(self, self._given.depth_topic) if self._given.depth_topic else None
        )
        suffix = "/compressed" if self._given.compressed else ""
        self._topic = self.resolve_topic_name("image_raw") + suffix
        self._camera = self._subscribe(ReliabilityPolicy.RELIABLE)
        self.create_timer(
            _MATCHING_S, self._match_camera, None, Clock(clock_type=ClockType.STEADY_TIME)
        )
        Diagnostics(self, self._health)

    def _subscribe(self, reliability: ReliabilityPolicy) -> Any:
        kind = CompressedImage if self._given.compressed else Image
        newest = QoSProfile(depth=1, reliability=reliability)
        return self.create_subscription(kind, self._topic, self._on_frame, newest)

    def _match_camera(self) -> None:
        """Best effort can lose every large frame, and reliable hears no best-effort camera."""
        self._passes_all = bool(self.count_subscribers("calibrated/camera_info"))
        cameras = self.get_publishers_info_by_topic(self._topic)
        offered = {camera.qos_profile.reliability for camera in cameras}
        lossy = ReliabilityPolicy.BEST_EFFORT
        wanted = lossy if lossy in offered else ReliabilityPolicy.RELIABLE
        if offered and wanted != self._camera.qos_profile.reliability:
            self.destroy_subscription(self._camera)
            self._camera = self._subscribe(wanted)

    def _needs_commands(self) -> bool:
        """A pursuit's come with every frame, so each frame takes them along."""
        return time.monotonic() - self._pursued_s > PURSUIT_S

    def _on_command(self, command: HeadCommand) -> None:
        if self._left_out:  # so that all which were left out lie between two of the same rest
            self._pass_on(*self._left_out)
        self._is_arm = command.is_arm
        now_s = self._stopwatch.now_s()
        start = np.array(command.start)
        trail = trail_of(command)
        if not self._needs_commands():  # it has waited for this frame
            now_s -= self._detector.timing_model.frame_interval_s / 2
        self._pursued_s = time.monotonic() if command.is_pursuit else -math.inf
        times_s = command.duration_s, command.ramp_s
        move = Move(command.move_id, now_s, start, trail, *times_s, command.is_pursuit)
        self._detector.command(move, tuple(command.joint_names), command.arrival_tolerance_rad)
        self._announce(at_rest=False)

    def _poll(self, now_s: float) -> None:
        for state in self._joint_states:
            self._detector.feedback.note(state.name, state.position, now_s)
        for mask in self._masks:
            self._detector.mask = (
                cv2.cvtColor(decode(mask), cv2.COLOR_BGR2GRAY) if mask.data else None
            )

    def _on_fault(self, fault: JointFault) -> None:
        self._detector.fault(fault.joint_name, fault.message)

    def _on_frame(self, image: Any) -> None:
        for command in self._commands:
            self._on_command(command)
        now_s = self._stopwatch.now_s()
        self._heard_s = time.monotonic()
        self._moving_s = self._moving_s if self._is_at_rest else now_s
        self._left_out = image, now_s, self.get_clock().now().nanoseconds
        is_idle = now_s - self._moving_s > _RESTED_S and not self._passes_all
        if is_idle and now_s - self._passed_s < _RESTING_PERIOD_S:
            self._detector.note_arrival(now_s)
        else:
            self._pass_on(*self._left_out)

    def _pass_on(self, image: Any, now_s: float, now_ns: int) -> None:
        self._left_out = None
        self._passed_s = now_s
        exposed_ns = now_ns - 1e9 * self._detector.timing_model.delay_s
        try:
            frame = decode_compressed(image) if self._given.compressed else decode(image)
            frame = cv2.flip(frame, 1) if self._given.mirrored else frame
            picture = shrink(frame)
        except ValueError as error:
            self._error = f"{self._topic}: {error}"
            return
        self._error = ""
        self._poll(now_s)
        self._frame_number += 1
        observation = HeadFrame(
            header=image.header,
            frame_number=self._frame_number,
            exposed=stamp_at(exposed_ns),
            picture=image_message(picture, image.header),
            width=frame.shape[1],
            height=frame.shape[0],
            mirrored=self._given.mirrored,
            rectified=is_rectified(self._topic),
        )
        if state := self._detector.frame(picture, now_s):
            self._describe(observation, state)
            positions = self._detector.feedback.positions(now_s)
            if state.phase is Phase.SETTLED and positions is not None:
                observation.positions = floats(positions)
            if state.phase is Phase.SETTLED and self._is_arm:
                observation.detail = image_message(detail_of(frame), image.header)
        self._add_depth(observation, picture.shape, now_s)
        self._observations.publish(observation)
        if observation.phase == Phase.SETTLED:
            self._pass_on_in_detail(observation, frame, now_s)
        self._reason = observation.reason
        self._announce(at_rest=observation.phase == Phase.SETTLED)

    def _pass_on_in_detail(self, observation: HeadFrame, frame: Array, now_s: float) -> None:
        if now_s - self._detailed_s > _DETAIL_PERIOD_S and self._detailed.get_subscription_count():
            self._detailed_s = now_s
            observation.detail = image_message(detail_of(frame), observation.header)
            self._detailed.publish(observation)

    def _add_depth(self, observation: HeadFrame, shape: tuple[int, ...], now_s: float) -> None:
        size = (observation.width, observation.height)
        is_settled = observation.phase == Phase.SETTLED
        if (
            self._depth
            and (depth_m := self._depth.take(now_s, is_settled, size, shape)) is not None
        ):
            depth_m = np.fliplr(depth_m) if self._given.mirrored else depth_m
            observation.depth = depth_message(depth_m, observation.header)

    def _describe(self, observation: HeadFrame, state: FrameState) -> None:
        move = self._detector.move
        assert move is not None
        observation.move_id = move.id
        observation.change = floats(move.change)
        observation.posture = floats(state.trail[-1])
        observation.trail = floats(state.trail)
        observation.posture_sigma = floats(state.posture_sigma)
        observation.phase = int(state.phase)
        observation.reason = state.reason

    def _announce(self, at_rest: bool) -> None:
        if at_rest == self._is_at_rest:
            return
        self._is_at_rest, timing_model = at_rest, self._detector.timing_model
        self._at_rest.publish(Bool(data=at_rest))
        timing = MoveTiming(
            moves=timing_model.moves,
            delay_s=timing_model.delay_s,
            speed_rad_s=timing_model.speed,
            settling_s=timing_model.settling_s,
            frame_interval_s=timing_model.frame_interval_s,
        )
        timing.header.stamp = self.get_clock().now().to_msg()
        self._timing.publish(timing)

    def _health(self) -> Health:
        timing_model = self._detector.timing_model
        values = {
            "frames a second": f"{1 / timing_model.frame_interval_s:.1f}",
            "delay, s": f"{timing_model.delay_s:.3f}" if timing_model.moves else "not measured yet",
        }
        if time.monotonic() - self._heard_s > _SILENCE_S:
            self._announce(at_rest=False)
            cause = (
                "is silent: see whether the camera's driver could open its device"
                if self.count_publishers(self._topic)
                else "has no publisher"
            )
            return Health(ERROR, f"no frames: {self._topic} {cause}")
        if self._error:
            return Health(ERROR, self._error)
        if complaint := self._reason or (self._depth and self._depth.complaint(self._passed_s)):
            return Health(WARN, complaint, values)
        return Health(OK, f"frames arrive on {self._topic}", values)


def _reuse_freed_memory() -> None:
    """glibc hands each large frame's pages back, and getting them anew doubles this node's cost."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, size in _MALLOC_BYTES.items():
            mallopt(option, size)


def main() -> None:
    run(ImageSubscriber)


if __name__ == "__main__":
    main()
