"""Pairs each camera frame with the posture at which it was exposed, and says if it had settled."""

import ctypes
import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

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
from learn_to_look.nodes.common.pursuit import PursuitMonitor
from learn_to_look.nodes.common.running import run
from learn_to_look.nodes.depth_stream import DepthStream
from learn_to_look.storage.camera_info import is_rectified
from learn_to_look.storage.encodings import decode, decode_compressed
from learn_to_look.timing.moves import Move
from learn_to_look.timing.settling import FrameState, Phase, SettleDetector

_SILENCE_S = 2.0  # without frames, before the diagnostics say so
_MATCHING_S = 0.5  # between checks of who publishes frames, and who listens
_RESTING_PERIOD_S = 0.085  # between the frames that are passed on at rest: every third at 30 Hz
_DETAIL_PERIOD_S = 0.25  # between the frames in which a marker is sought
_RESTED_S = 0.5  # before any is left out: by then the estimator has had its pick

# The options of mallopt(3), as in glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_MIB = 1024 * 1024


@dataclass(frozen=True)
class Parameters:
    compressed: bool = parameter(False, "Read JPEG or PNG from `image_raw/compressed`.")
    mirrored: bool = parameter(
        False, "The camera delivers a mirror image. Pixel targets work without it; others do not."
    )
    depth_topic: str = parameter(
        "", "[Depth](depth.md) that is aligned to the frames. Empty: none."
    )


class _Arrival(NamedTuple):
    """A camera's message, and when it arrived."""

    image: Any  # an Image or a CompressedImage
    time_s: float  # on the stopwatch
    time_ns: int  # on the node's clock


class ImageSubscriber(LeanNode):
    """Shrinks and times one camera's frames, and publishes them on `head_frame`."""

    def __init__(self) -> None:
        super().__init__("image_subscriber")
        self._settings = declare(self, Parameters)
        _reuse_freed_memory()
        self._stopwatch = Stopwatch(self)
        self._detector = SettleDetector()
        self._frame_number = time.time_ns() // 1000  # so that it grows across restarts too
        self._heard_s = -math.inf
        self._error = ""
        self._reason = ""
        self._is_at_rest: bool | None = None
        self._moving_s = -math.inf  # when a frame last came while the head was not at rest
        self._passed_s = -math.inf  # when the last frame came that was passed on
        self._left_out: _Arrival | None = None  # the newest frame, unless it was passed on
        self._passes_all = True  # since each frame's calibrated CameraInfo is wanted
        self._head_frames = self.create_publisher(HeadFrame, "head_frame", qos.EVENTS)
        self._detailed = self.create_publisher(HeadFrame, "detailed_frame", qos.NEWEST)
        self._detailed_s = -math.inf
        self._at_rest = self.create_publisher(Bool, "at_rest", qos.LATCHED)
        self._timing = self.create_publisher(MoveTiming, "move_timing", qos.LATCHED)
        self._is_arm = False
        self._announce(at_rest=False)
        self._pursuit = PursuitMonitor()
        # A pursuit has a command for every frame, so each frame takes them and none wakes the node.
        self._commands = Polled(
            self,
            HeadCommand,
            "head_command",
            qos.LATCHED_EVENTS,
            self._on_command,
            urgent=lambda: not self._pursuit.is_active,
        )
        self.create_subscription(JointFault, "joint_faults", self._on_fault, qos.EVENTS)
        self._joint_states = Polled(self, JointState, "joint_states", qos.ANY_PUBLISHER)
        self._masks = Polled(self, Image, "mask", qos.LATCHED)
        depth_topic = self._settings.depth_topic
        self._depth = DepthStream(self, depth_topic) if depth_topic else None
        suffix = "/compressed" if self._settings.compressed else ""
        self._topic = self.resolve_topic_name("image_raw") + suffix
        self._camera = self._subscribe(ReliabilityPolicy.RELIABLE)
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_MATCHING_S, self._match_camera, clock=steady_clock)
        Diagnostics(self, self._health)

    def _subscribe(self, reliability: ReliabilityPolicy) -> Any:
        message_type = CompressedImage if self._settings.compressed else Image
        newest = QoSProfile(depth=1, reliability=reliability)
        return self.create_subscription(message_type, self._topic, self._on_frame, newest)

    def _match_camera(self) -> None:
        """Notes whether every frame is wanted, and subscribes again if the camera's QoS asks."""
        self._passes_all = bool(self.count_subscribers("calibrated/camera_info"))
        cameras = self.get_publishers_info_by_topic(self._topic)
        wanted = qos.camera_reliability(cameras)
        if cameras and wanted != self._camera.qos_profile.reliability:
            self.destroy_subscription(self._camera)
            self._camera = self._subscribe(wanted)

    def _on_command(self, command: HeadCommand) -> None:
        if self._left_out:  # so that all which were left out lie between two of the same rest
            self._pass_on(self._left_out)
        self._is_arm = command.is_arm
        now_s = self._stopwatch.now_s()
        if self._pursuit.is_active:  # it has waited for this frame, half an interval on average
            now_s -= self._detector.timing_model.frame_interval_s / 2
        self._pursuit.note_command(command)
        move = Move(
            command.move_id,
            now_s,
            np.array(command.start),
            trail_of(command),
            command.duration_s,
            command.ramp_s,
            command.is_pursuit,
        )
        self._detector.command(move, tuple(command.joint_names), command.arrival_tolerance_rad)
        self._announce(at_rest=False)

    def _poll(self, now_s: float) -> None:
        """Gives the detector the joint states and the mask that have arrived."""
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
        if not self._is_at_rest:
            self._moving_s = now_s
        arrival = _Arrival(image, now_s, self.get_clock().now().nanoseconds)
        is_idle = now_s - self._moving_s > _RESTED_S and not self._passes_all
        if is_idle and now_s - self._passed_s < _RESTING_PERIOD_S:
            self._left_out = arrival
            self._detector.note_arrival(now_s)
        else:
            self._pass_on(arrival)

    def _pass_on(self, arrival: _Arrival) -> None:
        """Decodes a frame, has the detector judge it, and publishes it."""
        image, now_s, now_ns = arrival
        self._left_out = None
        self._passed_s = now_s
        exposed_ns = now_ns - 1e9 * self._detector.timing_model.delay_s
        try:
            frame = decode_compressed(image) if self._settings.compressed else decode(image)
            if self._settings.mirrored:
                frame = cv2.flip(frame, 1)
            picture = shrink(frame)
        except ValueError as error:
            self._error = f"{self._topic}: {error}"
            return
        self._error = ""
        self._poll(now_s)
        self._frame_number += 1
        head_frame = HeadFrame(
            header=image.header,
            frame_number=self._frame_number,
            exposed=stamp_at(exposed_ns),
            picture=image_message(picture, image.header),
            width=frame.shape[1],
            height=frame.shape[0],
            mirrored=self._settings.mirrored,
            rectified=is_rectified(self._topic),
        )
        if state := self._detector.frame(picture, now_s):
            self._describe(head_frame, state)
            positions = self._detector.feedback.positions(now_s)
            if state.phase is Phase.SETTLED and positions is not None:
                head_frame.positions = floats(positions)
            if state.phase is Phase.SETTLED and self._is_arm:
                head_frame.detail = image_message(detail_of(frame), image.header)
        self._add_depth(head_frame, picture.shape, now_s)
        self._head_frames.publish(head_frame)
        if head_frame.phase == Phase.SETTLED:
            self._pass_on_in_detail(head_frame, frame, now_s)
        self._reason = head_frame.reason
        self._announce(at_rest=head_frame.phase == Phase.SETTLED)

    def _pass_on_in_detail(self, head_frame: HeadFrame, frame: Array, now_s: float) -> None:
        """Publishes a larger picture now and then, if the estimator is looking for a marker."""
        if now_s - self._detailed_s > _DETAIL_PERIOD_S and self._detailed.get_subscription_count():
            self._detailed_s = now_s
            head_frame.detail = image_message(detail_of(frame), head_frame.header)
            self._detailed.publish(head_frame)

    def _add_depth(self, head_frame: HeadFrame, shape: tuple[int, ...], now_s: float) -> None:
        """Adds the depth. A move counts as over only with it, since its last frame is learned."""
        if not self._depth:
            return
        depth_m = self._depth.take(head_frame, shape, now_s)
        if depth_m is None:
            if head_frame.phase == Phase.SETTLED and self._depth.is_expected(now_s):
                head_frame.phase = int(Phase.MOVING)
            return
        if self._settings.mirrored:
            depth_m = np.fliplr(depth_m)
        head_frame.depth = depth_message(depth_m, head_frame.header)

    def _describe(self, head_frame: HeadFrame, state: FrameState) -> None:
        """Fills in the move, the posture and the phase."""
        move = self._detector.move
        assert move is not None
        head_frame.move_id = move.id
        head_frame.change = floats(move.change)
        head_frame.posture = floats(state.trail[-1])
        head_frame.trail = floats(state.trail)
        head_frame.posture_sigma = floats(state.posture_sigma)
        head_frame.phase = int(state.phase)
        head_frame.reason = state.reason

    def _announce(self, at_rest: bool) -> None:
        """Publishes `at_rest` and the timing of moves, if the head has started or stopped."""
        if at_rest == self._is_at_rest:
            return
        self._is_at_rest = at_rest
        self._at_rest.publish(Bool(data=at_rest))
        timing_model = self._detector.timing_model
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
        if self._reason:
            return Health(WARN, self._reason, values)
        if self._depth and (warning := self._depth.warning(self._passed_s)):
            return Health(WARN, warning, values)
        return Health(OK, f"frames arrive on {self._topic}", values)


def _reuse_freed_memory() -> None:
    """Makes glibc keep freed memory for reuse. Where there is no mallopt, it does nothing.

    By default glibc returns each large frame's pages to the kernel, and must get them again.
    Side by side on 1080p frames, this node took 1.9 times the processor time without this call.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(_M_TRIM_THRESHOLD, 128 * _MIB)
        mallopt(_M_TOP_PAD, 64 * _MIB)
        mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)


def main() -> None:
    run(ImageSubscriber)


if __name__ == "__main__":
    main()
