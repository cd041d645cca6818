"""What the three nodes decide, around a simulated head, on a clock that the test turns."""

import math
from dataclasses import replace

import numpy as np

from learn_to_look.control.actuators import Actuator
from learn_to_look.control.arbiter import Arbiter, Job
from learn_to_look.control.calibrating import calibrate
from learn_to_look.control.commander import Commander
from learn_to_look.control.following import follow
from learn_to_look.control.frames import Frame, Frames
from learn_to_look.control.looking import look_at
from learn_to_look.control.requests import (
    Calibration,
    CalibrationReport,
    Ending,
    FollowReport,
    Look,
    LookReport,
    Status,
    TargetKind,
)
from learn_to_look.control.state import Knowledge, PlannerState, Timing
from learn_to_look.simulator import TimedHead
from learn_to_look.simulator import Timing as TrueTiming
from learn_to_look.timing.poses import PoseHistory
from learn_to_look.timing.ramps import Caps
from learn_to_look.timing.settling import Phase, SettleDetector

PIXEL, DIRECTION, POINT = TargetKind.PIXEL, TargetKind.DIRECTION, TargetKind.POINT


class Odometry:
    """The planner's `Tf`. `frames` has a function of time for each: the base's pose in it."""

    def __init__(self, frames):
        self.frames, self.histories = frames, {name: PoseHistory() for name in frames}
        self.world_frame = "odom" if "odom" in frames else ""
        self.world = self.histories.get("odom", PoseHistory())

    def add(self, frame, pose_at):
        self.frames[frame], self.histories[frame] = pose_at, PoseHistory()

    def publish(self, now_s):
        for name, pose_at in self.frames.items():
            self.histories[name].add(now_s, pose_at(now_s))

    def watch(self, frame, camera_frame):
        yield
        if frame not in self.histories:
            raise Ending(Status.INVALID, f"no frame '{frame}'")
        return self.histories[frame]

    def transform(self, look, base_frame):
        poses = yield from self.watch(look.frame_id, "")
        return np.linalg.solve(poses.at(look.stamp_s), [*look.coordinates, look.kind == POINT])[:3]


class Request:
    """The figures of its report are its own attributes too."""

    def __init__(self, report):
        self.report, self.status, self.message, self.told = report, None, "", []

    def __getattr__(self, name):
        return getattr(self.report, name)

    def answer(self, ending):
        assert self.status is None, "answered twice"
        self.status, self.message = ending.status, ending.message

    def tell(self):
        self.told.append(replace(self.report))


class Topic(Actuator):
    """A trajectory controller on the bench's head."""

    def __init__(self, bench):
        self.bench = bench

    def send(self, command, now_s):
        bench, path = self.bench, command.trajectory
        bench.sent.append(path)
        if bench.obeys:
            bench.timed.follow(path.times_s[1:] - now_s, path.postures[1:], now_s)


class Bench:
    """`stamp` turns the time of an exposure into the frame's stamp. TF has `odom` and `map`."""

    def __init__(
        self,
        learner,
        head,
        feedback=True,
        tf=True,
        stamp=float,
        frame_s=1 / 30,
        actuator=Topic,
        speeds=2.0,
        **timing,
    ):
        self.learner, self.head, self.now_s, self.frame_s = learner, head, 100.0, frame_s
        self.timed, self.joints = TimedHead(head, TrueTiming(**timing), 100.0), head.chain.joints
        self.detectors = [SettleDetector() for _ in head.lenses]
        self.stamp, self.camera_runs, self.estimator_hears, self.obeys = stamp, True, True, True
        self.sent, self.complaints, self.exposures = [], [], []
        self.tf = Odometry(dict.fromkeys(("odom", "map") * tf, self.timed.base_pose))
        self.actuator, caps = actuator(self), Caps(np.broadcast_to(speeds, len(self.joints)))
        commander = Commander(
            self.joints,
            np.array(head.limits),
            caps,
            0.035 * feedback,
            self.actuator,
            self._announce,
        )
        self.state = PlannerState(commander, 2.0, self.tf, 0.01, bool(learner.description))
        self.state.other_cameras = [Frames() for _ in head.lenses[1:]]
        self.arbiter = Arbiter(self.state, np.ones(2), self.complaints.append)
        self._learned_move, self._located, self._located_s = 0, None, 0.0
        self._publish_model()
        if not feedback:
            commander.go(head.servos.shafts, 0.0, self.now_s)
        self.run_until(lambda: self.state.has_learned())
        self.sent.clear()

    def forget_the_nodes(self):
        """As a planner that has only just started."""
        self.state.frames, self.state.was_ready = Frames(), False

    # Requests

    def request(self, kind, coordinates, stamp_s=0.0, **fields):
        times = {"stamp": round(stamp_s * 1e9), "stamp_s": stamp_s, "received_s": self.now_s}
        return Look(kind, (*coordinates, 0.0)[:3], **times, **fields)

    def start_look(self, kind, coordinates, **fields):
        look, request = self.request(kind, coordinates, **fields), Request(LookReport())
        job = Job(look_at(self.state, look, request.report), request.answer, look.timeout_s or 20)
        self.arbiter.look(job, look.dry_run)
        self.arbiter.step(self.now_s)
        return request

    def look(self, kind, coordinates, **fields):
        return self.finish(self.start_look(kind, coordinates, **fields))

    def start_calibration(self, **fields):
        goal, request = Calibration(**{"max_fixations": 99, **fields}), Request(CalibrationReport())
        steps = calibrate(
            self.state, goal, np.random.default_rng(0), "", request.report, request.tell
        )
        self.arbiter.calibrate(Job(steps, request.answer))
        return request

    def start_following(self, kind, coordinates, **fields):
        look, request = self.request(kind, coordinates, **fields), Request(FollowReport())
        request.job = Job(follow(self.state, look, request.report, request.tell), request.answer)
        self.arbiter.follow(request.job)
        return request

    def stream(self, kind, coordinates, **fields):
        self.arbiter.stream(self.request(kind, coordinates, **fields))
        self.arbiter.step(self.now_s)

    # The truth

    def miss_deg(self, point_in_room):
        return self.head.miss_deg(self.head.to_base(point_in_room))

    def point_at(self, pixel):
        return self.head.to_room(self.head.point_at_pixel(pixel))

    # Time

    def finish(self, request, timeout_s=60):
        self.run_until(lambda: request.status, timeout_s)
        return request

    def run(self, seconds):
        for _ in range(round(seconds / self.frame_s)):
            self.tick()

    def run_until(self, condition, timeout_s=20):
        deadline_s = self.now_s + timeout_s
        while not condition():
            assert self.now_s < deadline_s
            self.tick()

    def tick(self):
        for _ in range(steps := math.ceil(self.frame_s / 0.02)):
            self.now_s += self.frame_s / steps
            self.actuator.step(self.now_s)
            shafts = self.timed.shafts(self.now_s)
            self.tf.publish(self.now_s)
            if self.state.head.reports:
                self.state.head.note_joints(self.joints, shafts, self.now_s)
                for detector in self.detectors:
                    detector.feedback.note(self.joints, shafts, self.now_s)
        if self.camera_runs:
            for camera in reversed(range(len(self.detectors))):
                self._frame(camera)
        self.arbiter.step(self.now_s)

    def _announce(self, move, tolerance, is_check):
        for detector in self.detectors:
            detector.command(move, self.joints, tolerance)

    def _frame(self, camera):
        state, detector = self.state, self.detectors[camera]
        exposure, model = self.timed.capture(self.now_s, camera), detector.timing_model
        if not camera:
            self.exposures.append(replace(exposure, picture=None))
            state.timing = Timing(model.moves, model.delay_s, model.speed)
        if not (seen := detector.frame(exposure.picture, self.now_s)):
            return
        stamp_s, move_id = self.stamp(exposure.exposed_s), detector.move.id
        posture = move_id, seen.trail, seen.posture_sigma, seen.phase, seen.reason
        picture = exposure.picture, self.head.spec.size, False
        times = stamp_s, self.now_s - model.delay_s
        number, stamp = len(self.exposures), round(stamp_s * 1e9)
        frame = Frame(number, stamp, *picture, *posture, *times, camera=camera)
        [state.frames, *state.other_cameras][camera].add(frame, self.now_s)
        is_news = self._located != (move_id, seen.phase) and seen.phase is not Phase.MOVING
        if self.estimator_hears and not camera and (is_news or self.now_s - self._located_s > 0.5):
            self._locate(frame)

    def _locate(self, frame):
        self._located, self._located_s = (frame.move_id, frame.phase), self.now_s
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

    def _publish_model(self):
        learner, move_id = self.learner, self._learned_move
        words = (
            learner.status,
            "",
            None,
            learner.fault,
            learner.unconfirmed,
        )
        self.state.knowledge = Knowledge(
            learner.belief, move_id, "base", learner.verified, True, *words
        )
        self.state.coverage = move_id, learner.coverage
