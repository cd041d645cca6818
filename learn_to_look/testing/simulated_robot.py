"""The nodes around a simulated head, in a sandbox, with the ground truth to judge them by."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PoseStamped, Twist, Vector3
from learn_to_look_interfaces.action import Calibrate
from learn_to_look_interfaces.msg import Alpha, HeadTruth, Target
from learn_to_look_interfaces.srv import LookAt, ObservePoint
from std_msgs.msg import Bool, Header

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp, rigid
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.action_client import ThreadSafeActionClient
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.nodes.common.handshake import Handshake
from learn_to_look.nodes.common.messages import pose_message
from learn_to_look.nodes.simulator import Parameters, build_head
from learn_to_look.testing.sandbox import TIMEOUT_S, NodeProcess, Sandbox

NODES = ("simulator", "image_subscriber", "estimator", "saccade_planner")
_DRIVE_M_S = 0.5  # brisk for a service robot
_TURN_DEG_S = 60.0
_DETECTOR_PX = 0.5  # one sigma of a detector
_ARM_M = 0.0005  # one sigma of an arm's kinematics
# For known points: a direction to look in, then a place in the picture and its depth in metres.
_SIGHTINGS = (
    ((1.0, 0.7, -0.3), (0.2, 0.25), 0.4),
    ((1.0, -0.7, 0.1), (0.8, 0.8), 0.9),
    ((1.0, 0.1, -0.35), (0.6, 0.2), 0.6),
    ((1.0, -0.8, -0.3), (0.3, 0.75), 0.5),
    ((1.0, 0.6, 0.2), (0.85, 0.45), 0.8),
    ((1.0, 0.0, 0.0), (0.45, 0.55), 0.7),
)
_MAX_GRIPPER_POSES = 40
_GRIPPER_PAUSE_S = 5.0
_SIGHTED = "sightings are used"  # in the estimator's log
_STILL_NS = 10**8  # a few frames without a base pose, which is published only while the base moves


class SimulatedRobot:
    """The package's nodes around a simulated head, with clients for their interfaces.

    Each keyword names a node and holds its parameters; None leaves that node out. `remap` is by
    node too. `head` is a copy of the simulator's head, from which the ground truth is computed.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        namespace: str = "",
        remap: Mapping[str, Mapping[str, str]] | None = None,
        **parameters: Mapping[str, Any] | None,
    ) -> None:
        self.sandbox = sandbox
        self.namespace = namespace
        remap = remap or {}
        defaults: dict[str, Mapping[str, Any] | None] = {name: {} for name in NODES}
        self.nodes: dict[str, NodeProcess] = {}
        for name, given in (defaults | parameters).items():
            if given is not None:
                self.nodes[name] = sandbox.start(name, namespace, remap.get(name), **given)
        simulated = dict(parameters.get("simulator") or {})
        simulated.pop("use_sim_time", None)
        self.head = build_head(Parameters(**simulated))
        if "image_subscriber" in self.nodes:
            self._start_other_image_subscribers()
        self.truth = self.listen(HeadTruth, "head_truth")
        self.base_truth = self.listen(PoseStamped, "base_truth", qos.LATCHED_EVENTS)
        self._velocity = sandbox.node.create_publisher(Twist, self.name("cmd_vel"), qos.EVENTS)
        self.alpha = self.listen(Alpha, "alpha", qos.LATCHED)
        self.at_rest = self.listen(Bool, "at_rest", qos.LATCHED)
        self._calibrate = ThreadSafeActionClient(sandbox.node, Calibrate, self.name("calibrate"))
        self._handshake = Handshake(sandbox.node, self.name("calibrate/_action/send_goal"))
        sandbox.on_exit(self._calibrate.destroy)

    def _start_other_image_subscribers(self) -> None:
        """Starts one for each camera after the first, in that camera's namespace."""
        shared_topics = ("head_command", "joint_states", "joint_faults")
        remap = {topic: self.name(topic) for topic in shared_topics}
        for camera in range(1, len(self.head.lenses)):
            namespace = self.name(camera_topic(camera, ""))
            node = self.sandbox.start("image_subscriber", namespace, remap)
            self.nodes[camera_topic(camera, "image_subscriber")] = node

    def name(self, relative: str) -> str:
        """Returns the absolute name of a topic or service in the robot's namespace."""
        return f"/{self.namespace}/{relative}".replace("//", "/")

    def listen(self, kind: Any, topic: str, quality: Any = qos.EVENTS) -> list[Any]:
        return self.sandbox.listen(kind, self.name(topic), quality)

    def call(self, kind: Any, service: str, /, **fields: Any) -> Any:
        return self.sandbox.call(kind, self.name(service), **fields)

    def wait_until_at_rest(self) -> None:
        self.sandbox.wait_until(lambda: self.at_rest and self.at_rest[-1].data, "the head to rest")
        if "estimator" in self.nodes:  # whose topic may be discovered later
            self.sandbox.wait_until(lambda: self.alpha, "alpha")

    def start_calibration(
        self, on_feedback: Callable[[Any], None] = lambda _: None, **goal: Any
    ) -> Any:
        """Sends a goal with these fields to the calibrate action, and returns its handle."""
        self.sandbox.wait_until(self._calibrate.server_is_ready, "the calibrate action")
        self.sandbox.wait_until(self._handshake.done, "the calibrate action to know its client")
        sent = self._calibrate.send_goal_async(
            Calibrate.Goal(**goal), lambda message: on_feedback(message.feedback)
        )
        return self.sandbox.result(sent)

    def outcome(self, handle: Any) -> Any:
        """Waits for a calibration to end, and returns its result."""
        return self.sandbox.result(handle.get_result_async(), 5 * TIMEOUT_S).result

    def calibrate(self, on_feedback: Callable[[Any], None] = lambda _: None, **goal: Any) -> Any:
        """Runs a calibration once the head is at rest, and returns its result."""
        self.wait_until_at_rest()
        return self.outcome(self.start_calibration(on_feedback, **goal))

    def look(self, **fields: Any) -> Any:
        """Calls look_at with these request fields, and returns its response."""
        return self.call(LookAt, "look_at", **fields)

    def set_velocity(self, forward_m_s: float, turn_deg_s: float, left_m_s: float = 0.0) -> None:
        """Sets the base's velocity, which it keeps until the next call."""
        self.sandbox.wait_until(self._velocity.get_subscription_count, "the simulator's base")
        linear = Vector3(x=float(forward_m_s), y=float(left_m_s))
        self._velocity.publish(Twist(linear=linear, angular=Vector3(z=math.radians(turn_deg_s))))

    def drive(self, forward_m: float, left_m: float, turn_deg: float) -> None:
        """Drives and turns at once, by about so much. Returns when a frame shows it at rest."""
        time_s = max(math.hypot(forward_m, left_m) / _DRIVE_M_S, abs(turn_deg) / _TURN_DEG_S)
        self.set_velocity(forward_m / time_s, turn_deg / time_s, left_m / time_s)
        sent_ns = self.sandbox.node.get_clock().now().nanoseconds
        time.sleep(time_s)
        self.set_velocity(0, 0)

        def has_stopped() -> bool:
            if not (self.truth and self.base_truth):
                return False
            moved_ns = nanoseconds(self.base_truth[-1].header.stamp)
            return sent_ns < moved_ns < nanoseconds(self.truth[-1].exposed) - _STILL_NS

        self.sandbox.wait_until(has_stopped, "the base to drive and stop")

    def true_angles(self) -> Array:
        """Returns the true joint angles in the next frame, and updates the base pose of `head`."""
        count = len(self.truth)
        self.sandbox.wait_until(lambda: len(self.truth) > count and self.base_truth, "a frame")
        self.head.base_pose = transform_of(self.base_truth[-1].pose)
        return np.array(self.truth[-1].angles)

    def miss_deg(self, point_in_room: Array) -> float:
        """Returns the angle between a point and the middle of the next frame."""
        angles = self.true_angles()
        return self.head.miss_deg(self.head.to_base(point_in_room), angles)

    def look_at_pixel(self, u: float, v: float, **fields: Any) -> tuple[Any, float]:
        """Looks at a pixel, from rest. Returns the response, and the true miss in degrees."""
        angles = self.true_angles()
        point = self.head.to_room(self.head.point_at_pixel((u, v), angles))
        return self.look(x=float(u), y=float(v), **fields), self.miss_deg(point)

    def look_at_point(self, point: Array, **fields: Any) -> tuple[Any, float]:
        """Looks at a point of the base frame. Returns the response and the true miss in degrees."""
        answer = self.look(kind=LookAt.Request.POINT, **_xyz(point), **fields)
        return answer, self.worst_miss_deg(point, self.true_angles())

    def worst_miss_deg(self, point: Array, angles: Array) -> float:
        """Returns the largest miss of a point of the base frame, among the aimable cameras."""
        cameras = self.head.chain.aimable()
        return max(self.head.miss_deg(point, angles, camera) for camera in cameras)

    def sightings(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Turns the head six ways, and each time yields a gripper's pixel and point, with noise."""
        for direction, place, depth_m in _SIGHTINGS:
            self.look(kind=LookAt.Request.DIRECTION, **_xyz(direction))
            pixel = np.multiply(place, self.head.spec.size)
            point = self.head.point_at_pixel(pixel, self.true_angles(), depth_m)
            yield pixel + rng.normal(0, _DETECTOR_PX, 2), point + rng.normal(0, _ARM_M, 3)

    def observe_point(self, pixel: Array, point: Array, frame_id: str = "") -> Any:
        """Reports that the last frame shows a point at a pixel, and returns the response."""
        header = Header(stamp=self.truth[-1].header.stamp, frame_id=frame_id)
        u, v = pixel.tolist()
        return self.call(
            ObservePoint, "observe_point", header=header, u=u, v=v, point=Point(**_xyz(point))
        )

    def show_marker(self, rng: np.random.Generator) -> None:
        """Moves the gripper to one pose after another, as a user would, until that is enough."""
        arm = self.sandbox.publisher(PoseStamped, self.name("gripper_pose"))
        estimator = self.nodes["estimator"]
        for count in range(_MAX_GRIPPER_POSES):
            R_base_gripper, position = self._random_gripper_pose(rng)
            sightings = estimator.log.count(_SIGHTED)
            for share in np.linspace(0.9, 1, 4):  # the last few centimetres of its way
                pose = rigid(R_base_gripper, position * (share, 1, 1))
                arm.publish(PoseStamped(pose=pose_message(pose)))
                time.sleep(0.1)
            pause_s = _GRIPPER_PAUSE_S / 2 if count == 0 else _GRIPPER_PAUSE_S
            deadline_s = time.monotonic() + pause_s
            while time.monotonic() < deadline_s and estimator.log.count(_SIGHTED) == sightings:
                time.sleep(0.05)
            if "that is enough" in estimator.log:
                return
        raise TimeoutError(f"the marker was not seen often enough:\n{estimator.log}")

    def _random_gripper_pose(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Returns a rotation and a position that roughly face the camera at a random posture."""
        angles = rng.uniform((-0.7, -0.1), (0.7, 0.5))
        depth_m = rng.uniform(0.35, 0.8)
        position = self.head.point_at_pixel(self.head.lens.middle, angles, depth_m)
        R_base_optical, _ = self.head.pose(angles)
        return R_base_optical @ exp(rng.uniform(-0.5, 0.5, 3)), position

    def show_target(
        self, path: Callable[[float], Array], time_s: float
    ) -> list[tuple[float, Array]]:
        """Acts as a detector for `time_s`: publishes a moving point's pixel while it is in view.

        `path` gives the point, in the base frame, by the seconds since the first frame. Returns
        each frame's time and true angles.
        """
        detector = self.sandbox.publisher(Target, self.name("target"))
        rng = np.random.default_rng(0)
        width, height = self.head.spec.size
        index = len(self.truth)
        self.true_angles()  # waits for the first frame
        start_ns = nanoseconds(self.truth[index].exposed)
        frames = []
        elapsed_s = 0.0
        while elapsed_s < time_s:
            if len(self.truth) == index:
                self.true_angles()  # waits for the next one
            truth = self.truth[index]
            index += 1
            elapsed_s = (nanoseconds(truth.exposed) - start_ns) / 1e9
            angles = np.array(truth.angles)
            frames.append((elapsed_s, angles))
            pixel = self.head.pixel_of_point(path(elapsed_s), angles)
            u, v = (pixel + rng.normal(0, _DETECTOR_PX, 2)).tolist()
            if 0 <= u < width and 0 <= v < height:
                detector.publish(Target(header=truth.header, x=u, y=v))
        return frames


def walking_face(time_s: float) -> Array:
    """Returns the position, in the base frame, of a face that goes to and fro 2 m away."""
    azimuth = 0.35 * math.sin(0.9 * time_s) + 0.1 * math.sin(1.7 * time_s)
    return np.array([2 * math.cos(azimuth), 2 * math.sin(azimuth), 1.4])


def _xyz(vector: Any) -> dict[str, float]:
    return dict(zip("xyz", map(float, vector), strict=True))
