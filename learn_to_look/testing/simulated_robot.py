"""The nodes around a simulated head, in a sandbox, and the truth about how they do."""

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
from learn_to_look.testing.sandbox import PATIENCE_S, Sandbox

NODES = ("simulator", "image_subscriber", "estimator", "saccade_planner")
_DRIVE_M_S, _TURN_DEG_S = 0.5, 60.0  # brisk for a service robot
_DETECTOR_PX, _ARM_M = 0.5, 0.0005  # one sigma of a detector, and of an arm's kinematics
# For known points: a direction to look in, then a place in the picture and its depth in metres.
_SIGHTINGS = (
    ((1.0, 0.7, -0.3), (0.2, 0.25), 0.4),
    ((1.0, -0.7, 0.1), (0.8, 0.8), 0.9),
    ((1.0, 0.1, -0.35), (0.6, 0.2), 0.6),
    ((1.0, -0.8, -0.3), (0.3, 0.75), 0.5),
    ((1.0, 0.6, 0.2), (0.85, 0.45), 0.8),
    ((1.0, 0.0, 0.0), (0.45, 0.55), 0.7),
)
_MOST_GRIPPER_POSES = 40
_GRIPPER_PAUSE_S = 5.0
_SIGHTED = "sightings are used"  # in the estimator's log
_STILL_NS = 10**8  # a few frames with no news of the base, whose truth is told only as it moves


class SimulatedRobot:
    """Each keyword names a node and holds its parameters; None leaves that node out.

    `remap` is by node too. `head` is a twin of the simulator's, which answers for the truth.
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
        usual: dict[str, Mapping[str, Any] | None] = {name: {} for name in NODES}
        self.nodes = {
            name: sandbox.start(name, namespace, (remap or {}).get(name), **given)
            for name, given in (usual | parameters).items()
            if given is not None
        }
        simulated = dict(parameters.get("simulator") or {})
        simulated.pop("use_sim_time", None)
        self.head = build_head(Parameters(**simulated))
        if "image_subscriber" in self.nodes:
            shared = {
                name: self.name(name) for name in ("head_command", "joint_states", "joint_faults")
            }
            for camera in range(1, len(self.head.lenses)):
                inside = self.name(camera_topic(camera, ""))
                self.nodes[camera_topic(camera, "image_subscriber")] = sandbox.start(
                    "image_subscriber", inside, shared
                )
        self.truth = self.listen(HeadTruth, "head_truth")
        self.base_truth = self.listen(PoseStamped, "base_truth", qos.LATCHED_EVENTS)
        self._velocity = sandbox.node.create_publisher(Twist, self.name("cmd_vel"), qos.EVENTS)
        self.alpha = self.listen(Alpha, "alpha", qos.LATCHED)
        self.at_rest = self.listen(Bool, "at_rest", qos.LATCHED)
        self._calibrate = ThreadSafeActionClient(sandbox.node, Calibrate, self.name("calibrate"))
        self._handshake = Handshake(sandbox.node, self.name("calibrate/_action/send_goal"))
        sandbox.on_exit(self._calibrate.destroy)

    def name(self, relative: str) -> str:
        return f"/{self.namespace}/{relative}".replace("//", "/")

    def listen(self, kind: Any, topic: str, quality: Any = qos.EVENTS) -> list[Any]:
        return self.sandbox.listen(kind, self.name(topic), quality)

    def call(self, kind: Any, service: str, /, **fields: Any) -> Any:
        return self.sandbox.call(kind, self.name(service), **fields)

    def wait_until_at_rest(self) -> None:
        self.sandbox.wait_until(lambda: self.at_rest and self.at_rest[-1].data, "the head to rest")
        if "estimator" in self.nodes:  # whose topic may be discovered later
            self.sandbox.wait_until(lambda: self.alpha, "alpha")

    def start_calibration(self, hear: Callable[[Any], None] = lambda _: None, **goal: Any) -> Any:
        """The goal's handle. `hear` is given each feedback."""
        self.sandbox.wait_until(self._calibrate.server_is_ready, "the calibrate action")
        self.sandbox.wait_until(self._handshake.done, "the calibrate action to know its client")
        sent = self._calibrate.send_goal_async(Calibrate.Goal(**goal), lambda m: hear(m.feedback))
        return self.sandbox.result(sent)

    def outcome(self, handle: Any) -> Any:
        return self.sandbox.result(handle.get_result_async(), 5 * PATIENCE_S).result

    def calibrate(self, hear: Callable[[Any], None] = lambda _: None, **goal: Any) -> Any:
        self.wait_until_at_rest()
        return self.outcome(self.start_calibration(hear, **goal))

    def look(self, **fields: Any) -> Any:
        return self.call(LookAt, "look_at", **fields)

    def set_velocity(self, forward_m_s: float, turn_deg_s: float, left_m_s: float = 0.0) -> None:
        """Of the base, which keeps it."""
        self.sandbox.wait_until(self._velocity.get_subscription_count, "the simulator's base")
        linear = Vector3(x=float(forward_m_s), y=float(left_m_s))
        self._velocity.publish(Twist(linear=linear, angular=Vector3(z=math.radians(turn_deg_s))))

    def drive(self, forward_m: float, left_m: float, turn_deg: float) -> None:
        """By about so much, all at once. Returns when the frames show a base at rest again."""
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
        """In the next frame. The twin's base goes to where the simulator's was then."""
        count = len(self.truth)
        self.sandbox.wait_until(lambda: len(self.truth) > count and self.base_truth, "a frame")
        self.head.base_pose = transform_of(self.base_truth[-1].pose)
        return np.array(self.truth[-1].angles)

    def miss_deg(self, point_in_room: Array) -> float:
        """Between a point and the middle of the next frame."""
        angles = self.true_angles()
        return self.head.miss_deg(self.head.to_base(point_in_room), angles)

    def look_at_pixel(self, u: float, v: float, **fields: Any) -> tuple[Any, float]:
        """From rest. The answer, and by how many degrees it truly missed."""
        angles = self.true_angles()
        point = self.head.to_room(self.head.point_at_pixel((u, v), angles))
        return self.look(x=float(u), y=float(v), **fields), self.miss_deg(point)

    def look_at_point(self, point: Array, **fields: Any) -> tuple[Any, float]:
        """Of the base frame. The answer, and by how many degrees it truly missed."""
        answer = self.look(kind=LookAt.Request.POINT, **_xyz(point), **fields)
        return answer, self.worst_miss_deg(point, self.true_angles())

    def worst_miss_deg(self, point: Array, angles: Array) -> float:
        """Of the cameras that can be aimed at a point of the base frame."""
        return max(self.head.miss_deg(point, angles, each) for each in self.head.chain.aimable())

    def sightings(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Turns the head six ways. Each time, a gripper's pixel and point as a robot has them."""
        for direction, place, depth_m in _SIGHTINGS:
            self.look(kind=LookAt.Request.DIRECTION, **_xyz(direction))
            pixel = np.multiply(place, self.head.spec.size)
            point = self.head.point_at_pixel(pixel, self.true_angles(), depth_m)
            yield pixel + rng.normal(0, _DETECTOR_PX, 2), point + rng.normal(0, _ARM_M, 3)

    def observe_point(self, pixel: Array, point: Array, frame_id: str = "") -> Any:
        """In the last frame."""
        header = Header(stamp=self.truth[-1].header.stamp, frame_id=frame_id)
        u, v = pixel.tolist()
        return self.call(
            ObservePoint, "observe_point", header=header, u=u, v=v, point=Point(**_xyz(point))
        )

    def show_marker(self, rng: np.random.Generator) -> None:
        """Moves the gripper to one pose after another, as a user would, until that is enough."""
        arm = self.sandbox.publisher(PoseStamped, self.name("gripper_pose"))
        estimator = self.nodes["estimator"]
        for count in range(_MOST_GRIPPER_POSES):
            angles = rng.uniform((-0.7, -0.1), (0.7, 0.5))
            place = self.head.point_at_pixel(self.head.lens.middle, angles, rng.uniform(0.35, 0.8))
            turn = self.head.pose(angles)[0] @ exp(rng.uniform(-0.5, 0.5, 3))
            sightings = estimator.log.count(_SIGHTED)
            for share in np.linspace(0.9, 1, 4):  # the last few centimetres of its way
                arm.publish(PoseStamped(pose=pose_message(rigid(turn, place * (share, 1, 1)))))
                time.sleep(0.1)
            deadline_s = time.monotonic() + (_GRIPPER_PAUSE_S if count else _GRIPPER_PAUSE_S / 2)
            while time.monotonic() < deadline_s and estimator.log.count(_SIGHTED) == sightings:
                time.sleep(0.05)
            if "that is enough" in estimator.log:
                return
        raise TimeoutError(f"the marker was not seen often enough:\n{estimator.log}")

    def show_target(
        self, path: Callable[[float], Array], time_s: float
    ) -> list[tuple[float, Array]]:
        """Plays a detector that streams the pixel of a point of the base frame, if in view.

        Returns each frame's time and true angles.
        """
        detector = self.sandbox.publisher(Target, self.name("target"))
        rng = np.random.default_rng(0)
        seen = len(self.truth)
        frames = [(0.0, self.true_angles())]
        start_ns = nanoseconds(self.truth[seen].exposed)
        while frames[-1][0] < time_s:
            if len(self.truth) == seen:
                self.true_angles()
            truth = self.truth[seen]
            seen = seen + 1
            frames.append(((nanoseconds(truth.exposed) - start_ns) / 1e9, np.array(truth.angles)))
            pixel = self.head.pixel_of_point(path(frames[-1][0]), frames[-1][1])
            u, v = (pixel + rng.normal(0, _DETECTOR_PX, 2)).tolist()
            if 0 <= u < self.head.spec.size[0] and 0 <= v < self.head.spec.size[1]:
                detector.publish(Target(header=truth.header, x=u, y=v))
        return frames[1:]


def walking_face(time_s: float) -> Array:
    """In the base frame: 2 m away, it goes to and fro."""
    azimuth = 0.35 * math.sin(0.9 * time_s) + 0.1 * math.sin(1.7 * time_s)
    return np.array([2 * math.cos(azimuth), 2 * math.sin(azimuth), 1.4])


def _xyz(vector: Any) -> dict[str, float]:
    return dict(zip("xyz", map(float, vector), strict=True))
