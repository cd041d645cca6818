"""Turns look_at calls, clicked points and action goals into jobs for the arbiter."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped
from learn_to_look_interfaces.action import Calibrate, Check, Find, Follow
from learn_to_look_interfaces.msg import Target
from learn_to_look_interfaces.srv import LookAt
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from learn_to_look.control.arbiter import Answer, Arbiter, Job
from learn_to_look.control.calibrating import calibrate, describe_arm_bounds, preview
from learn_to_look.control.checking import check
from learn_to_look.control.finding import find
from learn_to_look.control.following import follow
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
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch, clock_problem
from learn_to_look.nodes.saccade_planner.actions import JobServer
from learn_to_look.nodes.saccade_planner.inputs import look_of
from learn_to_look.nodes.saccade_planner.judge import Judge
from learn_to_look.nodes.saccade_planner.outputs import Outputs
from learn_to_look.nodes.saccade_planner.parameters import Parameters


class RequestServer:
    """The servers of the planner's requests. Each admitted request is followed by a `step`.

    `note_ending` gets the answers that have nobody to go to.
    """

    def __init__(
        self,
        node: Node,
        stopwatch: Stopwatch,
        given: Parameters,
        arbiter: Arbiter,
        outputs: Outputs,
        step: Callable[[], None],
        note_ending: Answer,
    ) -> None:
        self._node = node
        self._stopwatch = stopwatch
        self._given = given
        self._arbiter = arbiter
        self._state = arbiter.state
        self._outputs = outputs
        self._step = step
        self._note_ending = note_ending
        self._rng = np.random.default_rng(given.seed)
        self._judge = Judge(node, stopwatch, step)
        waiting = ReentrantCallbackGroup()  # a handler that awaits must not hold up the others
        node.create_service(
            LookAt, "look_at", self._on_look_at, callback_group=waiting, qos_profile=qos.SERVICES
        )
        node.create_subscription(PointStamped, "clicked_point", self._on_click, qos.NEWEST)
        serve = partial(JobServer, node, step)
        self._actions = (
            serve(Calibrate, "calibrate", CalibrationReport, self._on_calibrate, _calibrate_result),
            serve(Check, "check", CheckReport, self._on_check, self._check_result),
            serve(Follow, "follow", FollowReport, self._on_follow, _follow_result),
            serve(Find, "find", FindReport, self._on_find, _find_result),
        )

    def start_default_calibration(self) -> None:
        """Starts a calibration that no client has asked for, and logs its ending."""

        def answer(ending: Ending) -> None:
            self._node.get_logger().info(f"the calibration has ended: {ending.message}")
            self._note_ending(ending)

        self._on_calibrate(Calibrate.Goal(), CalibrationReport(), lambda: None, answer)

    def destroy(self) -> None:
        for action in self._actions:
            action.server.destroy()

    def _validate(self, request: Look | Calibration | Checking | Finding, job: Job) -> bool:
        """Returns whether a request can be served. If not, ends its job before it pre-empts any."""
        try:
            request.check()
        except Ending as refusal:
            job.end(refusal)
        if problem := clock_problem(self._node):
            job.end(Ending(Status.FAULT, problem))
        return not job.over

    def _start_look(self, look: Look, report: LookReport, answer: Answer) -> None:
        timeout_s = look.timeout_s or self._given.look_timeout_s
        job = Job(look_at(self._state, look, report), answer, timeout_s)
        if self._validate(look, job):
            self._arbiter.look(job, look.dry_run)
            self._step()

    async def _on_look_at(self, request: LookAt.Request, _: Any) -> LookAt.Response:
        look = look_of(
            request,
            self._stopwatch,
            tolerance_px=request.tolerance_px,
            tolerance_rad=request.tolerance_rad,
            max_corrections=request.max_corrections,
            timeout_s=request.timeout_s,
            dry_run=request.dry_run,
        )
        report = LookReport()
        ended = Future(executor=self._node.executor)
        self._start_look(look, report, ended.set_result)
        ending = await ended
        return LookAt.Response(status=int(ending.status), message=ending.message, **asdict(report))

    def _on_click(self, click: PointStamped) -> None:
        point = click.point
        target = Target(header=click.header, kind=Target.POINT, x=point.x, y=point.y, z=point.z)
        self._start_look(look_of(target, self._stopwatch), LookReport(), self._note_ending)

    def _on_calibrate(
        self,
        request: Calibrate.Goal,
        report: CalibrationReport,
        send_feedback: Callable[[], None],
        answer: Answer,
    ) -> Job:
        fixations = request.max_fixations or self._given.max_fixations
        goal = Calibration(request.kind, request.accuracy_rad, fixations, request.max_speed_rad_s)
        if request.dry_run:
            steps = preview(self._state, self._rng, self._show_poses)
        else:
            policy = self._given.exploration
            steps = calibrate(self._state, goal, self._rng, policy, report, send_feedback)
        job = Job(steps, answer)
        if not self._validate(goal, job):
            return job
        if request.dry_run:
            self._arbiter.look(job, dry_run=True)
        else:
            self._arbiter.calibrate(job)
        if self._state.head.guard:
            self._node.get_logger().info(describe_arm_bounds(self._state.head))
        self._step()
        return job

    def _show_poses(self, poses: list[Array]) -> None:
        self._outputs.publish_planned_poses(poses, self._state.known.base_frame)

    def _on_check(
        self,
        request: Check.Goal,
        report: CheckReport,
        send_feedback: Callable[[], None],
        answer: Answer,
    ) -> Job:
        goal = Checking(request.max_speed_rad_s)
        judge = partial(self._judge.ask, request.calibration_file)
        job = Job(check(self._state, goal, judge, report, send_feedback), answer)
        if self._validate(goal, job):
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
        self,
        request: Follow.Goal,
        report: FollowReport,
        send_feedback: Callable[[], None],
        answer: Answer,
    ) -> Job:
        look = look_of(request, self._stopwatch)
        job = Job(follow(self._state, look, report, send_feedback), answer)
        if self._validate(look, job):
            self._arbiter.follow(job)
            self._step()
        return job

    def _on_find(
        self,
        request: Find.Goal,
        report: FindReport,
        send_feedback: Callable[[], None],
        answer: Answer,
    ) -> Job:
        goal = Finding(
            request.class_id, request.track_id, request.timeout_s, request.max_speed_rad_s
        )
        job = Job(find(self._state, self._arbiter.detector, goal, report, send_feedback), answer)
        if not self._given.detections_topic:
            job.end(Ending(Status.INVALID, "nothing can be found without a detections_topic"))
        elif self._validate(goal, job):
            self._arbiter.follow(job, "find")
            self._step()
        return job


def _calibrate_result(ending: Ending, report: CalibrationReport) -> Calibrate.Result:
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
