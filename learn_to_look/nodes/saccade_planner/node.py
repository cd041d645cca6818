"""Inverts alpha and explores. The only node that commands the head."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped, PoseArray, PoseStamped
from learn_to_look_interfaces.action import Calibrate, Check, Find, Follow
from learn_to_look_interfaces.msg import HeadCommand, Target
from learn_to_look_interfaces.srv import LookAt
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_msgs.msg import String
from std_srvs.srv import Trigger

from learn_to_look.control.actuators import STREAM_PERIOD_S
from learn_to_look.control.arbiter import Answer, Arbiter, Job
from learn_to_look.control.calibrating import calibrate, how_far, preview
from learn_to_look.control.checking import check
from learn_to_look.control.commander import Commander, Purpose
from learn_to_look.control.finding import find
from learn_to_look.control.following import follow
from learn_to_look.control.frames import Frames
from learn_to_look.control.keeping_clear import ArmGuard
from learn_to_look.control.looking import look_at
from learn_to_look.control.requests import (
    Calibration,
    CalibrationReport,
    Checking,
    CheckReport,
    Ending,
    Finding,
    FindReport,
    FollowReport,
    Look,
    LookReport,
    Status,
)
from learn_to_look.control.state import PlannerState
from learn_to_look.description import HeadDescription
from learn_to_look.description.links import Links, is_arm
from learn_to_look.description.urdf import Urdf, names_in
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch, clock_problem
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, WARNING_S, Diagnostics, Health
from learn_to_look.nodes.common.lean_node import LeanNode
from learn_to_look.nodes.common.messages import arrow_message, floats
from learn_to_look.nodes.common.parameters import declare
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.robot_description import read_description
from learn_to_look.nodes.common.running import StartError, run
from learn_to_look.nodes.saccade_planner.actions import JobServer
from learn_to_look.nodes.saccade_planner.actuators import make_actuator
from learn_to_look.nodes.saccade_planner.detections import DetectionsTopic
from learn_to_look.nodes.saccade_planner.inputs import Inputs, look_of
from learn_to_look.nodes.saccade_planner.judge import Judge
from learn_to_look.nodes.saccade_planner.moveit import MoveIt
from learn_to_look.nodes.saccade_planner.parameters import Parameters
from learn_to_look.nodes.saccade_planner.search_display import SearchDisplay
from learn_to_look.nodes.saccade_planner.tf import TfClient
from learn_to_look.storage.files import home_of
from learn_to_look.timing.moves import Move
from learn_to_look.timing.ramps import Caps

_TICK_S = 0.1  # between steps when no news comes, so that timeouts end
_LAST_COMMAND_S = 2.0  # the longest that the end waits for a hold to go out
_MOST_BEHIND_S = 0.03  # a frame: a face that sways is then missed by a third more
_LOOK_FIELDS = ("tolerance_px", "tolerance_rad", "max_corrections", "timeout_s", "dry_run")
_WELL = (Status.REACHED, Status.UNVERIFIED, Status.PLANNED, Status.PREEMPTED, Status.STOPPED)


class SaccadePlanner(LeanNode):
    def __init__(self) -> None:
        super().__init__("saccade_planner")
        self._given = given = declare(self, Parameters)
        self._stopwatch = stopwatch = Stopwatch(self)
        self._rng = np.random.default_rng(given.seed)
        joints = given.joints or ("pan", "tilt")
        limits = given.limits()
        description = None
        if given.camera_frame:
            description = read_description(
                self, given.camera_frame, given.joints, limits, given.flange
            )
            joints = description.joints
            limits = description.limits
        self._actuator = make_actuator(self, stopwatch, joints, given)
        self._actuator_timer = self.create_timer(STREAM_PERIOD_S, self._step_actuator)
        self._commands = self.create_publisher(HeadCommand, "head_command", qos.LATCHED)
        self._intended = self.create_publisher(PoseStamped, "intended_gaze", qos.LATCHED)
        self._planned = self.create_publisher(PoseArray, "planned_poses", qos.LATCHED)
        tolerance = given.arrival_tolerance_rad if given.feedback else 0.0
        caps = Caps(np.full(len(joints), given.max_speed_rad_s), given.max_acceleration_rad_s2)
        guard = self._guard_for(description) if description and is_arm(description) else None
        caps = caps.lowered_to(given.arm_speed_rad_s) if guard else caps
        head = Commander(joints, limits, caps, tolerance, self._actuator, self._announce, guard)
        self._tf = TfClient(self, stopwatch, self._step)
        self._judge = Judge(self, stopwatch, self._step)
        self._state = PlannerState(
            head,
            given.silence_s,
            self._tf,
            given.dead_zone_rad,
            bool(given.camera_frame),
            given.search_s,
            other_cameras=[Frames() for _ in names_in(given.camera_frame)[1:]],
        )
        self._arbiter = arbiter = Arbiter(self._state, np.array(given.window_rad), self._note)
        self._stop_file = home_of(self.get_namespace()) / "stopped"
        arbiter.stopped = self._stop_file.exists()
        self._calibrates_unasked = given.calibrate_at_start and not arbiter.stopped
        self._warning = ""
        self._warned_s = -math.inf
        self._inputs = Inputs(
            self, stopwatch, self._state, self._step, lambda: arbiter.needs_frames
        )
        if description:
            self._heed_speed_limits(String(data=description.text))
        self.create_subscription(String, "robot_description", self._heed_speed_limits, qos.LATCHED)
        self._search_display = SearchDisplay(self)
        self._detections: DetectionsTopic | None = None
        if given.detections_topic:
            self._detections = DetectionsTopic(
                self, stopwatch, given, arbiter.hear, self._step_for_stream, arbiter.choose
            )
        self._ticks = self.create_timer(_TICK_S, self._tick)
        self._serve()
        Diagnostics(self, self._health)

    def destroy_node(self) -> None:
        if self._state.head.under_way:
            self._inputs.poll()
            self._arbiter.stop(self._stopwatch.now_s())
        deadline_s = time.monotonic() + _LAST_COMMAND_S
        while self._actuator.step(self._stopwatch.now_s()) and time.monotonic() < deadline_s:
            time.sleep(STREAM_PERIOD_S)
        for action in self._actions:
            action.server.destroy()
        super().destroy_node()

    def _guard_for(self, arm: HeadDescription) -> ArmGuard:
        given = self._given
        links = Links(arm)
        if not given.feedback:
            raise StartError("an arm's joints must report, since it starts where you put it")
        moveit = MoveIt(self, self._stopwatch, self._step, given.validity_service)
        bounds_looks = links.has_urdfs_limits(arm.limits)
        return ArmGuard(links, given.clearance_m, bounds_looks, moveit.objection)

    def _show_poses(self, poses: list[Array]) -> None:
        planned = PoseArray(poses=list(map(arrow_message, poses)))
        planned.header.frame_id = self._state.known.base_frame
        self._planned.publish(planned)

    def _serve(self) -> None:
        waiting = ReentrantCallbackGroup()  # a handler that awaits must not hold up the others
        self.create_service(
            LookAt, "look_at", self._on_look_at, callback_group=waiting, qos_profile=qos.SERVICES
        )
        self.create_service(Trigger, "stop", self._on_stop, qos_profile=qos.SERVICES)
        self.create_service(Trigger, "resume", self._on_resume, qos_profile=qos.SERVICES)
        self._targets = Polled(
            self, Target, "target", qos.ANY_PUBLISHER_NEWEST, self._on_target, lambda: True
        )
        self.create_subscription(PointStamped, "clicked_point", self._on_click, qos.NEWEST)
        self._actions = (
            JobServer(
                self,
                Calibrate,
                "calibrate",
                CalibrationReport,
                self._on_calibrate,
                _calibration_result,
                self._step,
            ),
            JobServer(
                self, Check, "check", CheckReport, self._on_check, self._check_result, self._step
            ),
            JobServer(
                self, Follow, "follow", FollowReport, self._on_follow, _follow_result, self._step
            ),
            JobServer(self, Find, "find", FindReport, self._on_find, _find_result, self._step),
        )

    def _step(self) -> None:
        self._inputs.poll()
        for target in self._targets:  # or a slow step would pass for the end of the stream
            self._arbiter.stream(look_of(target, self._stopwatch))
        if self._detections:
            self._detections.poll()
        self._tf.poll(self._arbiter.is_waiting)
        self._arbiter.step(self._stopwatch.now_s())

    def _tick(self) -> None:
        self._step()
        self._search_display.update(self._state)
        if self._calibrates_unasked and not self._state.hindrance():
            self._calibrates_unasked = False
            self._on_calibrate(
                Calibrate.Goal(), CalibrationReport(), lambda: None, self._note_calibration
            )

    def _heed_speed_limits(self, urdf: String) -> None:
        """Also without `camera_frame`, if the robot has a URDF that names the head's joints."""
        head = self._state.head
        try:
            head.caps = head.caps.lowered_to(Urdf(urdf.data).max_speeds(head.feedback.joints))
        except ValueError as error:
            self.get_logger().warning(f"the URDF's speed limits are not heeded: {error}")

    def _step_actuator(self) -> None:
        if not self._actuator.step(self._stopwatch.now_s()):
            self._actuator_timer.cancel()

    def _announce(self, move: Move, tolerance: float, purpose: Purpose) -> None:
        head = self._state.head
        knowledge = self._state.knowledge
        assert head.limits is not None
        if self._actuator.needs_steps and self._actuator_timer.is_canceled():
            self._actuator_timer.reset()
        command = HeadCommand(
            move_id=move.id,
            joint_names=head.feedback.joints,
            start=floats(move.start),
            posture=floats(move.posture),
            trail=floats(move.trail),
            duration_s=move.duration_s,
            ramp_s=move.ramp_s,
            arrival_tolerance_rad=tolerance,
            lower_limits_rad=floats(head.limits[:, 0]),
            upper_limits_rad=floats(head.limits[:, 1]),
            is_check=purpose is Purpose.CHECK,
            is_pursuit=purpose is Purpose.PURSUIT,
            is_arm=head.guard is not None,
        )
        command.header.stamp = self.get_clock().now().to_msg()
        self._commands.publish(command)
        is_wanted = self._arbiter.activity != "following" or self._intended.get_subscription_count()
        if knowledge and knowledge.belief.calibrated and is_wanted:
            gaze = knowledge.belief.expect(move.trail)
            pose = PoseStamped(pose=arrow_message(knowledge.belief.optical_pose(gaze)))
            pose.header.frame_id = knowledge.base_frame
            pose.header.stamp = self.get_clock().now().to_msg()
            self._intended.publish(pose)

    def _admits(self, request: Look | Calibration | Checking | Finding, job: Job) -> bool:
        """Answers a request that cannot be served, before it can pre-empt a sound one."""
        try:
            request.check()
        except Ending as refusal:
            job.end(refusal)
        if problem := clock_problem(self):
            job.end(Ending(Status.FAULT, problem))
        return not job.over

    def _look(self, look: Look, report: LookReport, answer: Answer) -> None:
        timeout_s = look.timeout_s or self._given.look_timeout_s
        job = Job(look_at(self._state, look, report), answer, timeout_s)
        if self._admits(look, job):
            self._arbiter.look(job, look.dry_run)
            self._step()

    async def _on_look_at(self, request: LookAt.Request, _: Any) -> LookAt.Response:
        look = look_of(
            request, self._stopwatch, **{name: getattr(request, name) for name in _LOOK_FIELDS}
        )
        report = LookReport()
        ended = Future(executor=self.executor)
        self._look(look, report, ended.set_result)
        ending = await ended
        return LookAt.Response(status=int(ending.status), message=ending.message, **asdict(report))

    def _on_click(self, click: PointStamped) -> None:
        point = click.point
        target = Target(header=click.header, kind=Target.POINT, x=point.x, y=point.y, z=point.z)
        self._look(look_of(target, self._stopwatch), LookReport(), self._note)

    def _on_target(self, target: Target) -> None:
        self._arbiter.stream(look_of(target, self._stopwatch))
        self._step_for_stream()

    def _step_for_stream(self) -> None:
        self._step()
        if not self._arbiter.needs_frames and self._arbiter.is_waiting:
            self._ticks.reset()  # a pursuit's own steps leave a tick nothing to do

    def _on_stop(self, *_: Any) -> Trigger.Response:
        self._calibrates_unasked = False
        self._inputs.poll()
        self._arbiter.stop(self._stopwatch.now_s())
        self._step()
        message = "stopped; the head holds until resume"
        try:  # so that the planner's successor holds it too
            self._stop_file.parent.mkdir(parents=True, exist_ok=True)
            self._stop_file.touch()
        except OSError as error:
            message += f", or until this node restarts: {error}"
        return Trigger.Response(success=True, message=message)

    def _on_resume(self, *_: Any) -> Trigger.Response:
        self._arbiter.resume()
        message = "requests are served again"
        try:
            self._stop_file.unlink(missing_ok=True)
        except OSError as error:
            message += f", until this node restarts: {error}"
        return Trigger.Response(success=True, message=message)

    def _on_calibrate(
        self,
        asked: Calibrate.Goal,
        report: CalibrationReport,
        tell: Callable[[], None],
        answer: Answer,
    ) -> Job:
        given = self._given
        most = asked.max_fixations or given.max_fixations
        goal = Calibration(asked.kind, asked.accuracy_rad, most, asked.max_speed_rad_s)
        steps = calibrate(self._state, goal, self._rng, given.exploration, report, tell)
        if asked.dry_run:
            steps = preview(self._state, self._rng, self._show_poses)
        job = Job(steps, answer)
        if not self._admits(goal, job):
            return job
        if asked.dry_run:
            self._arbiter.look(job, dry_run=True)
        else:
            self._arbiter.calibrate(job)
        if self._state.head.guard:
            self.get_logger().info(how_far(self._state.head))
        self._step()
        return job

    def _on_check(
        self, asked: Check.Goal, report: CheckReport, tell: Callable[[], None], answer: Answer
    ) -> Job:
        goal = Checking(asked.max_speed_rad_s)
        judge = partial(self._judge.ask, asked.calibration_file)
        job = Job(check(self._state, goal, judge, report, tell), answer)
        if self._admits(goal, job):
            self._arbiter.calibrate(job, "check")
            self._step()
        return job

    def _check_result(self, ending: Ending, _: CheckReport) -> Check.Result:
        is_judged = ending.status in (Status.REACHED, Status.MISSED)
        return Check.Result(
            success=ending.status is Status.REACHED,
            message=ending.message,
            predictions=self._judge.predictions if is_judged else [],
        )

    def _on_follow(
        self, asked: Follow.Goal, report: FollowReport, tell: Callable[[], None], answer: Answer
    ) -> Job:
        look = look_of(asked, self._stopwatch)
        job = Job(follow(self._state, look, report, tell), answer)
        if self._admits(look, job):
            self._arbiter.follow(job)
            self._step()
        return job

    def _on_find(
        self, asked: Find.Goal, report: FindReport, tell: Callable[[], None], answer: Answer
    ) -> Job:
        goal = Finding(asked.class_id, asked.track_id, asked.timeout_s, asked.max_speed_rad_s)
        job = Job(find(self._state, self._arbiter.detector, goal, report, tell), answer)
        if not self._detections:
            job.end(Ending(Status.INVALID, "nothing can be found without a detections_topic"))
        elif self._admits(goal, job):
            self._arbiter.follow(job, "find")
            self._step()
        return job

    def _note(self, ending: Ending) -> None:
        """The answer to a request whose sender cannot be answered."""
        if ending.status not in _WELL:
            self._warning, self._warned_s = ending.message, self._stopwatch.now_s()

    def _note_calibration(self, ending: Ending) -> None:
        self.get_logger().info(f"the calibration has ended: {ending.message}")
        self._note(ending)

    def _health(self) -> Health:
        self._step()
        head = self._state.head
        values: dict[str, object] = {
            "joints' lag, s": f"{head.joints.lag_s:.3f}",
            "speed caps, rad/s": head.caps.speeds_rad_s.round(3).tolist(),
            "detections' offset, s": f"{self._state.stamps.offset_s:.3f}",
        }
        behind_s = self._state.pace.behind_s(self._state.now_s)
        values["behind, s"] = f"{behind_s:.3f}"
        if behind_s > _MOST_BEHIND_S:
            self._warning = (
                f"following is {1e3 * behind_s:.0f} ms behind its best: the computer is too busy"
            )
            self._warned_s = self._state.now_s
        if head.limits is not None:
            values["limits"] = head.free_limits.round(3).tolist()
        if hindrance := self._state.hindrance():
            return Health(ERROR, hindrance, values)
        if self._arbiter.stopped:
            return Health(WARN, "stopped: call resume", values)
        if self._state.now_s - self._warned_s < WARNING_S:
            return Health(WARN, self._warning, values)
        known = self._state.known
        if problem := known.obstacle or known.fault:
            return Health(WARN, problem, values)
        if not known.belief.calibrated and self._arbiter.activity == "idle":
            return Health(WARN, "idle, and not calibrated: send a calibrate goal", values)
        if head.limits is not None and (head.free_limits != head.limits).any():
            return Health(WARN, "keeping away from where a joint stalled, until resume", values)
        return Health(OK, self._arbiter.activity, values)


def _calibration_result(ending: Ending, report: CalibrationReport) -> Calibrate.Result:
    return Calibrate.Result(
        success=ending.status in (Status.REACHED, Status.PLANNED),
        message=ending.message,
        fixations=report.fixations,
        predicted_error_rad=report.predicted_error_rad,
    )


def _follow_result(ending: Ending, _: FollowReport) -> Follow.Result:
    return Follow.Result(status=int(ending.status), message=ending.message)


def _find_result(ending: Ending, report: FindReport) -> Find.Result:
    return Find.Result(
        status=int(ending.status),
        message=ending.message,
        track_id=report.track_id,
        seen_share=report.seen_share,
    )


def main() -> None:
    run(SaccadePlanner)
