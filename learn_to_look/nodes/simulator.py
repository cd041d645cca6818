"""The simulated head as a camera driver and a joint controller would show it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import HeadTruth
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray, Header
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.clock import Stopwatch, stamp_at
from learn_to_look.nodes.common.messages import depth_message, floats, image_message, waypoints_of
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.running import StartError, run
from learn_to_look.nodes.simulated_base import SimulatedBase
from learn_to_look.simulator import (
    FURNITURE,
    HEADS,
    HOTEL_ROOM,
    Exposure,
    Head,
    Panel,
    Room,
    TimedHead,
    Timing,
)

_LAST_STAMP_NS = 2 * 10**18  # in 2033: where stamps that run backwards count down from
_CAMERAS_DRIFT = 0.03  # each is so much slower than the one before, so none are synchronised
_JOINT_PERIOD_S = 0.025  # 40 Hz, as servos on a serial bus manage


@dataclass(frozen=True)
class Parameters:
    head: str = parameter("smart", "The cameras and their servos.", choices=tuple(HEADS))
    scene: str = parameter("", "An equirectangular photograph; empty: a hotel room.")
    seed: int = parameter(0, "Of the noise.", between=(0, 2**31 - 1))
    size: tuple[int, ...] = parameter(
        (), "Width and height; empty: the head's own.", between=(64, 4096), lengths=(0, 2)
    )
    mount_rpy_deg: tuple[float, ...] = parameter(
        (), "The camera on its bracket; empty: the head's own.", lengths=(0, 3)
    )
    panel_m: float = parameter(
        0.0, "The distance of a near thing straight ahead; 0: none.", between=(0, 2)
    )
    mirrored: bool = parameter(False, "Deliver a mirror image.")
    covered: bool = parameter(False, "Leave the lens cap on.")
    joints: tuple[str, ...] = parameter((), "The joints' names; empty: the head's own.")
    start_posture: tuple[float, ...] = parameter((), "In radians; empty: zeros.")
    bracket_lower: tuple[float, ...] = parameter((), "Where each joint stalls; empty: nowhere.")
    bracket_upper: tuple[float, ...] = parameter((), "As bracket_lower.")
    speed_deg_s: float = parameter(120.0, "The servos' top speed.", between=(1, 2000))
    settling_s: float = parameter(0.08, "The final approach of a move.", between=(0, 2))
    joint_reports: str = parameter(
        "measured", "What `joint_states` holds.", choices=("measured", "echo", "none")
    )
    frame_rate_hz: float = parameter(30.0, "Frames a second.", between=(1, 120))
    delay_s: float = parameter(0.06, "From exposure to delivery.", between=(0, 2))
    stamps: str = parameter("exposure", "Of the frames.", choices=("exposure", "zero", "backwards"))
    stamp_offset_s: float = parameter(0.0, "Added to the stamps of `exposure`.", between=(-10, 10))
    best_effort: bool = parameter(False, "Publish frames best effort, not reliable.")
    furnished: bool = parameter(False, "Put a table, a wardrobe and shelves in the room.")
    depth: bool = parameter(
        False, "Publish depth at rest on `depth/image_raw`. It reads 3% too far."
    )
    odometry: str = parameter(
        "none",
        "Where the base's pose goes: to TF with the URDF's links, or to `base_pose`.",
        choices=("none", "tf", "topic"),
    )


def build_head(parameters: Parameters) -> Head:
    """Returns the simulated head that the parameters describe.

    Whoever builds the same head can turn the angles on `head_truth` into misses.
    """
    spec = HEADS[parameters.head]
    overrides: dict[str, Any] = {"mirrored": parameters.mirrored}
    if parameters.size:
        overrides["size"] = parameters.size
    if parameters.mount_rpy_deg:
        overrides["mount_rpy_deg"] = parameters.mount_rpy_deg
    photograph = Path(parameters.scene).expanduser() if parameters.scene else HOTEL_ROOM
    panels = (Panel(distance_m=parameters.panel_m),) if parameters.panel_m else ()
    room = Room(photograph, panels=panels, furniture=FURNITURE if parameters.furnished else ())
    spec = replace(spec, **overrides)
    for name in ("joints", "start_posture", "bracket_lower", "bracket_upper"):
        if len(getattr(parameters, name)) not in (0, len(spec.limits)):
            raise StartError(f"parameter '{name}' must be a list of {len(spec.limits)} values")
    head = Head(spec, room, parameters.seed, parameters.start_posture or None)
    head.covered = parameters.covered
    return head


def _timing(parameters: Parameters, joint_count: int) -> Timing:
    lowest = parameters.bracket_lower or (-np.inf,) * joint_count
    highest = parameters.bracket_upper or (np.inf,) * joint_count
    bracket = tuple(zip(lowest, highest, strict=True))
    return Timing(
        parameters.speed_deg_s, parameters.settling_s, parameters.delay_s, bracket=bracket
    )


class Simulator(Node):
    """Follows joint commands, and publishes frames, joint states and the ground truth."""

    def __init__(self) -> None:
        super().__init__("simulator")
        parameters = declare(self, Parameters)
        self._settings = parameters
        self._stopwatch = Stopwatch(self)
        try:
            head = build_head(parameters)
        except (OSError, ValueError) as error:
            raise StartError(f"parameter 'scene': {error}") from error
        self._joints = parameters.joints or head.chain.joints
        timing = _timing(parameters, len(self._joints))
        self._head = TimedHead(head, timing, self._stopwatch.now_s())
        self._goal = np.array(parameters.start_posture or head.servos.shafts)
        self._base = SimulatedBase(
            self, self._stopwatch, self._head, self._joints, parameters.odometry
        )
        is_described = parameters.odometry == "tf" or head.spec.cameras
        self._frame_ids = head.chain.cameras if is_described else ("camera",)
        self._offer_fault("~/freeze_camera", partial(setattr, head, "frozen"))
        self._offer_fault("~/block_lens", partial(setattr, head, "blocked"))
        self._offer_fault("~/kill_servo", partial(head.kill_servo, 0))
        lossy = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        frames_qos = lossy if parameters.best_effort else qos.NEWEST
        self._frames = [
            self.create_publisher(Image, camera_topic(camera, "image_raw"), frames_qos)
            for camera in range(len(self._frame_ids))
        ]
        self._depth = None
        self._cached_depth: Image | None = None
        self._cached_scene = b""
        if parameters.depth:
            self._depth = self.create_publisher(Image, "depth/image_raw", qos.NEWEST)
        self._truth = self.create_publisher(HeadTruth, "head_truth", qos.EVENTS)
        self.create_subscription(
            JointTrajectory, "joint_trajectory", self._on_trajectory, qos.EVENTS
        )
        self.create_subscription(Float64MultiArray, "commands", self._on_positions, qos.EVENTS)
        for camera in range(len(self._frames)):
            period_s = (1 + camera * _CAMERAS_DRIFT) / parameters.frame_rate_hz
            self.create_timer(period_s, partial(self._publish_frame, camera))
        if parameters.joint_reports != "none":
            self._states = self.create_publisher(JointState, "joint_states", qos.EVENTS)
            self.create_timer(_JOINT_PERIOD_S, self._publish_joints)

    def _offer_fault(self, service: str, switch: Callable[[bool], None]) -> None:
        """Creates a service that switches a simulated fault on and off."""

        def serve(request: SetBool.Request, _: object) -> SetBool.Response:
            switch(request.data)
            return SetBool.Response(success=True)

        self.create_service(SetBool, service, serve)

    def _on_trajectory(self, trajectory: JointTrajectory) -> None:
        times_s, postures = waypoints_of(trajectory, self._joints, self._goal)
        if postures:
            self._goal = postures[-1]
            self._head.follow(times_s, postures, self._stopwatch.now_s())

    def _on_positions(self, command: Float64MultiArray) -> None:
        if len(command.data) == len(self._joints) and np.isfinite(command.data).all():
            self._goal = np.array(command.data)
            self._head.command(self._goal, self._stopwatch.now_s())

    def _publish_frame(self, camera: int) -> None:
        now_s = self._stopwatch.now_s()
        now_ns = self.get_clock().now().nanoseconds
        exposure = self._head.capture(now_s, camera)
        exposed_ns = now_ns - round(1e9 * (now_s - exposure.exposed_s))
        header = Header(
            stamp=stamp_at(self._stamp_ns(exposed_ns)), frame_id=self._frame_ids[camera]
        )
        truth = HeadTruth(
            header=header,
            exposed=stamp_at(exposed_ns),
            angles=floats(exposure.angles),
            in_motion=exposure.in_motion,
        )
        if camera == 0:
            self._base.publish_truth(exposure.base_pose, truth.exposed)
            self._truth.publish(truth)
            if self._depth and not exposure.in_motion:  # tracing those too would fill a core
                self._depth.publish(self._depth_image(exposure, header))
        self._frames[camera].publish(image_message(exposure.picture, header))

    def _stamp_ns(self, exposed_ns: int) -> int:
        """Returns the stamp that the camera's driver gives a frame, as `stamps` asks."""
        if self._settings.stamps == "zero":
            return 0
        if self._settings.stamps == "backwards":
            return _LAST_STAMP_NS - exposed_ns
        return exposed_ns + round(1e9 * self._settings.stamp_offset_s)

    def _depth_image(self, exposure: Exposure, header: Header) -> Image:
        """Returns the depth of an exposure. It is ray-traced again only if something has moved."""
        head = self._head.head
        marker_poses = [marker.T_base_marker for marker in head.markers]
        poses = [exposure.angles, exposure.base_pose, *marker_poses]
        scene = b"".join(pose.tobytes() for pose in poses)
        if self._cached_depth is None or scene != self._cached_scene:
            depth_m = head.depth(exposure.angles, exposure.base_pose)
            self._cached_depth = depth_message(depth_m, header)
            self._cached_scene = scene
        self._cached_depth.header = header
        return self._cached_depth

    def _publish_joints(self) -> None:
        echo = self._settings.joint_reports == "echo"
        positions = self._goal if echo else self._head.shafts(self._stopwatch.now_s())
        header = Header(stamp=self.get_clock().now().to_msg())
        state = JointState(header=header, name=self._joints, position=floats(positions))
        self._states.publish(state)


def main() -> None:
    run(Simulator)


if __name__ == "__main__":
    main()
