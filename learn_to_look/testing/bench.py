"""The logic of the three nodes around a simulated head, without ROS and on a scripted clock."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.control.actuators import Actuator, Command
from learn_to_look.control.arbiter import Arbiter, Job
from learn_to_look.control.calibrating import calibrate
from learn_to_look.control.commander import Commander, Purpose
from learn_to_look.control.detections import Box, Detections
from learn_to_look.control.finding import find
from learn_to_look.control.following import follow
from learn_to_look.control.frames import Frame, Frames
from learn_to_look.control.looking import look_at
from learn_to_look.control.requests import (
    Calibration,
    CalibrationReport,
    Ending,
    Finding,
    FindReport,
    FollowReport,
    Look,
    LookReport,
    Status,
    Steps,
    TargetKind,
)
from learn_to_look.control.state import Knowledge, PlannerState, Timing
from learn_to_look.estimation.depth_images import shrink_depth
from learn_to_look.estimation.view import shrink
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.simulator import Exposure, Head, TimedHead
from learn_to_look.simulator import Timing as TrueTiming
from learn_to_look.timing.moves import Move
from learn_to_look.timing.poses import PoseHistory
from learn_to_look.timing.ramps import Caps
from learn_to_look.timing.settling import Phase, SettleDetector
from learn_to_look.timing.trajectory import Trajectory

PIXEL = TargetKind.PIXEL
DIRECTION = TargetKind.DIRECTION
POINT = TargetKind.POINT
_START_S = 100.0
_JOINT_PERIOD_S = 0.02  # the most between two joint states
_RESTING_GAZE_S = 0.5  # between two located frames while nothing changes
# As the saccade planner's parameters have them by default:
_ARRIVAL_TOLERANCE_RAD = 0.035
_DEAD_ZONE_RAD = 0.01
_SILENCE_S = 2.0
_LOOK_TIMEOUT_S = 20


class _Odometry:
    """A stand-in for TF. `frames` gives the base's pose in each frame, as a function of time."""

    def __init__(self, frames: dict[str, Callable[[float], Array]]) -> None:
        self.frames = frames
        self.histories = {name: PoseHistory() for name in frames}
        self.world_frame = "odom" if "odom" in frames else ""
        self.world = self.histories.get("odom", PoseHistory())

    def add(self, frame: str, pose_at: Callable[[float], Array]) -> None:
        self.frames[frame] = pose_at
        self.histories[frame] = PoseHistory()

    def publish(self, now_s: float) -> None:
        for name, pose_at in self.frames.items():
            self.histories[name].add(now_s, pose_at(now_s))

    def watch(self, frame: str, camera_frame: str) -> Steps[PoseHistory]:
        yield
        if frame not in self.histories:
            raise Ending(Status.INVALID, f"no frame '{frame}'")
        return self.histories[frame]

    def transform(self, look: Look, base_frame: str) -> Steps[Array]:
        poses = yield from self.watch(look.frame_id, "")
        pose = poses.at(look.stamp_s)
        assert pose is not None
        return np.linalg.solve(pose, look.homogeneous)[:3]


class Request:
    """A request as its client sees it. The fields of its report are its own attributes too."""

    job: Job

    def __init__(self, report: Any) -> None:
        self.report = report
        self.status: Status | None = None
        self.message = ""
        self.feedback: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.report, name)

    def answer(self, ending: Ending) -> None:
        assert self.status is None, "answered twice"
        self.status = ending.status
        self.message = ending.message

    def record_feedback(self) -> None:
        self.feedback.append(replace(self.report))


class Topic(Actuator):
    """A trajectory controller on the bench's head."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench

    def send(self, command: Command, now_s: float) -> None:
        path = command.trajectory
        self.bench.sent.append(path)
        if self.bench.obeys:
            self.bench.timed.follow(path.times_s[1:] - now_s, path.postures[1:], now_s)


class Bench:
    """A simulated head with a learner and a planner. Time passes only in `tick`.

    `stamp` turns the time of an exposure into the frame's stamp. With `tf`, there are the frames
    `odom` and `map`. With `depth`, the frames at rest carry a depth image. `timing` holds the
    fields of the simulator's `Timing`.
    """

    def __init__(
        self,
        learner: Learner,
        head: Head,
        feedback: bool = True,
        tf: bool = True,
        stamp: Callable[[float], float] = float,
        frame_s: float = 1 / 30,
        actuator: Callable[[Bench], Actuator] = Topic,
        speeds: ArrayLike = 2.0,
        depth: bool = False,
        **timing: Any,
    ) -> None:
        self.learner = learner
        self.head = head
        self.stamp = stamp
        self.frame_s = frame_s
        self.now_s = _START_S
        self.timed = TimedHead(head, TrueTiming(**timing), _START_S)
        self.joints = head.chain.joints
        self.detectors = [SettleDetector() for _ in head.lenses]
        self.camera_runs = True
        self.estimator_hears = True
        self.obeys = True
        self.sent: list[Trajectory] = []
        self.complaints: list[Ending] = []
        self.exposures: list[Exposure] = []  # without their pictures
        tf_frames = ("odom", "map") if tf else ()
        self.tf = _Odometry(dict.fromkeys(tf_frames, self.timed.base_pose))
        self.actuator = actuator(self)
        caps = Caps(np.broadcast_to(speeds, len(self.joints)))
        tolerance = _ARRIVAL_TOLERANCE_RAD if feedback else 0.0
        commander = Commander(
            self.joints, np.array(head.limits), caps, tolerance, self.actuator, self._announce
        )
        self.state = PlannerState(
            commander,
            _SILENCE_S,
            self.tf,
            dead_zone_rad=_DEAD_ZONE_RAD,
            has_urdf=bool(learner.description),
            other_cameras=[Frames() for _ in head.lenses[1:]],
        )
        self.arbiter = Arbiter(self.state, np.ones(2), self.complaints.append)
        self._has_depth = depth
        self._learned_move = 0
        self._located: tuple[int, Phase] | None = None
        self._located_s = 0.0
        self._publish_model()
        if not feedback:
            commander.go(head.servos.shafts, 0.0, self.now_s)
        self.run_until(self.state.has_learned)
        self.sent.clear()

    def forget_the_nodes(self) -> None:
        """Makes the planner's state like that of one which has only just started."""
        self.state.frames = Frames()
        self.state.was_ready = False

    # Requests

    def request(
        self, kind: int, coordinates: Iterable[float], stamp_s: float = 0.0, **fields: Any
    ) -> Look:
        """Returns a look that is received now. A pixel may leave out its depth."""
        values = list(coordinates)
        if len(values) == 2:
            values.append(0.0)
        x, y, z = values[:3]
        stamp = round(stamp_s * 1e9)
        return Look(kind, (x, y, z), stamp, stamp_s=stamp_s, received_s=self.now_s, **fields)

    def start_look(self, kind: int, coordinates: Iterable[float], **fields: Any) -> Request:
        look = self.request(kind, coordinates, **fields)
        request = Request(LookReport())
        timeout_s = look.timeout_s or _LOOK_TIMEOUT_S
        job = Job(look_at(self.state, look, request.report), request.answer, timeout_s)
        self.arbiter.look(job, look.dry_run)
        self.arbiter.step(self.now_s)
        return request

    def look(self, kind: int, coordinates: Iterable[float], **fields: Any) -> Request:
        return self.finish(self.start_look(kind, coordinates, **fields))

    def start_calibration(self, max_fixations: int = 99, **fields: Any) -> Request:
        goal = Calibration(max_fixations=max_fixations, **fields)
        request = Request(CalibrationReport())
        rng = np.random.default_rng(0)
        steps = calibrate(self.state, goal, rng, "", request.report, request.record_feedback)
        self.arbiter.calibrate(Job(steps, request.answer))
        return request

    def start_following(self, kind: int, coordinates: Iterable[float], **fields: Any) -> Request:
        look = self.request(kind, coordinates, **fields)
        request = Request(FollowReport())
        steps = follow(self.state, look, request.report, request.record_feedback)
        request.job = Job(steps, request.answer)
        self.arbiter.follow(request.job)
        return request

    def start_finding(self, **fields: Any) -> Request:
        request = Request(FindReport())
        detector = self.arbiter.detector
        goal = Finding(**fields)
        steps = find(self.state, detector, goal, request.report, request.record_feedback)
        self.arbiter.follow(Job(steps, request.answer), "find")
        return request

    def detect(self, boxes: Sequence[Box], stamp_s: float) -> None:
        """Gives the planner a detector's message."""
        self.arbiter.hear(Detections(self.request(PIXEL, (0.0, 0.0), stamp_s), boxes))
        self.arbiter.step(self.now_s)

    def stream(self, kind: int, coordinates: Iterable[float], **fields: Any) -> None:
        """Gives the planner one target of a stream."""
        self.arbiter.stream(self.request(kind, coordinates, **fields))
        self.arbiter.step(self.now_s)

    # The truth

    def miss_deg(self, point_in_room: Array) -> float:
        """Returns the angle by which the camera really misses a point."""
        return self.head.miss_deg(self.head.to_base(point_in_room))

    def point_at(self, pixel: ArrayLike) -> Array:
        """Returns the point of the room that a pixel shows now."""
        return self.head.to_room(self.head.point_at_pixel(pixel))

    # Time

    def finish(self, request: Request, timeout_s: float = 60) -> Request:
        """Runs until the request is answered, and returns it."""
        self.run_until(lambda: request.status, timeout_s)
        return request

    def run(self, seconds: float) -> None:
        for _ in range(round(seconds / self.frame_s)):
            self.tick()

    def run_until(self, condition: Callable[[], object], timeout_s: float = 20) -> None:
        deadline_s = self.now_s + timeout_s
        while not condition():
            assert self.now_s < deadline_s
            self.tick()

    def tick(self) -> None:
        """Lets the time of one frame pass."""
        steps = math.ceil(self.frame_s / _JOINT_PERIOD_S)
        for _ in range(steps):
            self.now_s += self.frame_s / steps
            self.actuator.step(self.now_s)
            shafts = self.timed.shafts(self.now_s).tolist()
            self.tf.publish(self.now_s)
            if self.state.head.reports:
                self.state.head.note_joints(self.joints, shafts, self.now_s)
                for detector in self.detectors:
                    detector.feedback.note(self.joints, shafts, self.now_s)
        if self.camera_runs:
            for camera in reversed(range(len(self.detectors))):
                self._capture(camera)
        self.arbiter.step(self.now_s)

    def _announce(self, move: Move, tolerance: float, purpose: Purpose) -> None:
        for detector in self.detectors:
            detector.command(move, self.joints, tolerance)

    def _capture(self, camera: int) -> None:
        """Takes one camera's frame, and does with it what image_subscriber does."""
        state = self.state
        is_first_camera = camera == 0
        detector = self.detectors[camera]
        exposure = self.timed.capture(self.now_s, camera)
        picture = shrink(exposure.picture)
        model = detector.timing_model
        if is_first_camera:
            self.exposures.append(replace(exposure, picture=np.zeros(0)))
            state.timing = Timing(model.moves, model.delay_s, model.speed)
        seen = detector.frame(picture, self.now_s)
        if not seen:
            return
        assert detector.move
        stamp_s = self.stamp(exposure.exposed_s)
        frame = Frame(
            number=len(self.exposures),
            stamp=round(stamp_s * 1e9),
            picture=picture,
            size=self.head.spec.size,
            mirrored=False,
            move_id=detector.move.id,
            trail=seen.trail,
            posture_sigma=seen.posture_sigma,
            phase=seen.phase,
            reason=seen.reason,
            stamp_s=stamp_s,
            exposed_s=self.now_s - model.delay_s,
            camera=camera,
        )
        if self._has_depth and is_first_camera and seen.phase is Phase.SETTLED:
            depth_m = self.head.depth(exposure.angles, exposure.base_pose)
            frame.depth_m = shrink_depth(depth_m, frame.size, picture.shape)
        frames = state.frames if is_first_camera else state.other_cameras[camera - 1]
        frames.add(frame, self.now_s)
        if self.estimator_hears and is_first_camera and self._is_worth_locating(frame):
            self._locate(frame)

    def _is_worth_locating(self, frame: Frame) -> bool:
        """Returns whether the frame is the first of its phase after a move, or one is overdue."""
        is_new = self._located != (frame.move_id, frame.phase) and frame.phase is not Phase.MOVING
        return is_new or self.now_s - self._located_s > _RESTING_GAZE_S

    def _locate(self, frame: Frame) -> None:
        """Locates a frame as the estimator does, and learns from a move's first settled one."""
        self._located = frame.move_id, frame.phase
        self._located_s = self.now_s
        odometry = self.tf.frames.get("odom")
        base_pose = odometry(frame.exposed_s) if odometry else None
        located = self.learner.locate(frame.view, frame.trail, frame.posture_sigma, base_pose)
        self._publish_model()
        self.state.frames.locate(frame.number, located.fixation.gaze, self.now_s)
        if frame.phase is Phase.SETTLED and frame.move_id != self._learned_move:
            self.arbiter.step(self.now_s)
            self.learner.learn(located)
            self._learned_move = frame.move_id
            self._publish_model()

    def _publish_model(self) -> None:
        learner = self.learner
        self.state.knowledge = Knowledge(
            belief=learner.belief,
            move_id=self._learned_move,
            base_frame="base",
            verified=learner.verified,
            learning=True,
            status=learner.status,
            obstacle="",
            limits=None,
            fault=learner.fault,
            unconfirmed=learner.unconfirmed,
        )
        self.state.coverage = self._learned_move, learner.coverage
