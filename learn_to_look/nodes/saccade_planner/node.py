"""Inverts alpha and explores. The only node that commands the head."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped, PoseStamped
from learn_to_look_interfaces.action import Calibrate
from learn_to_look_interfaces.msg import Target
from learn_to_look_interfaces.srv import LookAt
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from learn_to_look.control.arbiter import Answer, Arbiter, Job
from learn_to_look.control.calibrating import calibrate
from learn_to_look.control.commander import Command, Commander
from learn_to_look.control.looking import look_at
from learn_to_look.control.requests import (
    Calibration,
    CalibrationReport,
    Ending,
    Look,
    LookReport,
    Status,
    TargetKind,
)
from learn_to_look.control.state import PlannerState
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch, clock_trouble, nanoseconds
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Health
from learn_to_look.nodes.common.messages import arrow_message
from learn_to_look.nodes.common.parameters import declare
from learn_to_look.nodes.common.running import run
from learn_to_look.nodes.saccade_planner.actuator import Actuator
from learn_to_look.nodes.saccade_planner.inputs import Inputs, Transformer, look_of
from learn_to_look.nodes.saccade_planner.parameters import Parameters

_TICK_S = 0.1  # between steps when no news comes, so that timeouts end
_WARNING_S = 5.0  # that a trouble stays in the diagnostics
_LOOK_FIELDS = ("tolerance_px", "tolerance_rad", "max_corrections", "timeout_s", "dry_run")
_WELL = (Status.REACHED, Status.UNVERIFIED, Status.PLANNED, Status.PREEMPTED, Status.STOPPED)
_CANCELLED = Ending(Status.STOPPED, "cancelled")


class SaccadePlanner(Node):
    def __init__(self) -> None:
        super().__init__("saccade_planner")
        self._parameters = given = declare(self, Parameters)
        self._stopwatch = stopwatch = Stopwatch(self)
        self._rng = np.random.default_rng(given.seed)
        self._actuator = Actuator(self, stopwatch, given.joints, given.controller == "forward")
        self._intended = self.create_publisher(PoseStamped, "intended_gaze", qos.LATCHED)
        tolerance = given.arrival_tolerance_rad if given.feedback else 0.0
        head = Commander(given.joints, given.limits(), given.max_speed_rad_s, tolerance, self._send)
        transformer = Transformer(self, stopwatch, self._step)
        self._state = PlannerState(head, given.silence_s, transformer, self._actuator.unheard)
        self._arbiter = Arbiter(
            self._state, np.array(given.window_rad), given.dead_zone_rad, self._note
        )
        self._calibrations: dict[bytes, Job] = {}
        self._calibrates_unasked = given.calibrate_at_start
        self._warning, self._warned_s = "", -math.inf
        Inputs(self, stopwatch, self._state, self._step)
        self._serve()
        self.create_timer(_TICK_S, self._tick)
        Diagnostics(self, self._health)

    def destroy_node(self) -> None:
        if self._state.head.under_way:
            self._arbiter.stop(self._stopwatch.now_s())
        self._action.destroy()
        super().destroy_node()

    def _serve(self) -> None:
        waiting = ReentrantCallbackGroup()  # a handler that awaits must not hold up the others
        self.create_service(LookAt, "look_at", self._on_look_at, callback_group=waiting)
        self.create_service(Trigger, "stop", self._on_stop)
        self.create_service(Trigger, "resume", self._on_resume)
        self.create_subscription(Target, "target", self._on_target, qos.ANY_PUBLISHER_NEWEST)
        self.create_subscription(PointStamped, "clicked_point", self._on_click, qos.NEWEST)
        self._action = ActionServer(
            self,
            Calibrate,
            "calibrate",
            self._on_calibrate,
            cancel_callback=self._on_cancel,
            callback_group=waiting,
        )

    def _step(self) -> None:
        self._arbiter.step(self._stopwatch.now_s())

    def _tick(self) -> None:
        self._step()
        if self._calibrates_unasked and not self._state.hindrance():
            self._calibrates_unasked = False
            self._calibrate(
                Calibration(), CalibrationReport(), lambda: None, self._note_calibration
            )

    def _send(self, command: Command) -> None:
        limits, knowledge = self._state.head.limits, self._state.knowledge
        assert limits is not None
        self._actuator.send(command, limits)
        if knowledge and knowledge.belief.calibrated:
            gaze = knowledge.belief.expect(command.move.trail)
            pose = PoseStamped(pose=arrow_message(knowledge.belief.optical_pose(gaze)[:3, :3]))
            pose.header.frame_id = knowledge.base_frame
            pose.header.stamp = self.get_clock().now().to_msg()
            self._intended.publish(pose)

    def _admits(self, request: Look | Calibration, job: Job) -> bool:
        """Answers a request that cannot be served, before it can pre-empt a sound one."""
        try:
            request.check()
        except Ending as refusal:
            job.end(refusal)
        if trouble := clock_trouble(self):
            job.end(Ending(Status.FAULT, trouble))
        return not job.over

    def _look(self, look: Look, report: LookReport, answer: Answer) -> None:
        timeout_s = look.timeout_s or self._parameters.look_timeout_s
        job = Job(look_at(self._state, look, report), answer, timeout_s)
        if self._admits(look, job):
            self._arbiter.look(job, look.dry_run)
            self._step()

    async def _on_look_at(self, request: LookAt.Request, _: Any) -> LookAt.Response:
        look = look_of(request, **{name: getattr(request, name) for name in _LOOK_FIELDS})
        report, ended = LookReport(), Future(executor=self.executor)
        self._look(look, report, ended.set_result)
        ending = await ended
        return LookAt.Response(status=int(ending.status), message=ending.message, **asdict(report))

    def _on_click(self, click: PointStamped) -> None:
        point, stamp = click.point, nanoseconds(click.header.stamp)
        look = Look(TargetKind.POINT, (point.x, point.y, point.z), stamp, click.header.frame_id)
        self._look(look, LookReport(), self._note)

    def _on_target(self, target: Target) -> None:
        self._arbiter.follow(look_of(target))
        self._step()

    def _on_stop(self, *_: Any) -> Trigger.Response:
        self._calibrates_unasked = False
        self._arbiter.stop(self._stopwatch.now_s())
        self._step()
        return Trigger.Response(success=True, message="stopped; the head holds until resume")

    def _on_resume(self, *_: Any) -> Trigger.Response:
        self._arbiter.resume()
        return Trigger.Response(success=True, message="requests are served again")

    def _calibrate(
        self, goal: Calibration, report: CalibrationReport, tell: Callable[[], None], answer: Answer
    ) -> Job:
        given = self._parameters
        goal = replace(goal, max_fixations=goal.max_fixations or given.max_fixations)
        job = Job(calibrate(self._state, goal, self._rng, given.exploration, report, tell), answer)
        if self._admits(goal, job):
            self._arbiter.calibrate(job)
            self._step()
        return job

    async def _on_calibrate(self, handle: Any) -> Calibrate.Result:
        asked, key = handle.request, bytes(handle.goal_id.uuid)
        goal = Calibration(
            asked.kind, asked.accuracy_rad, asked.max_fixations, asked.max_speed_rad_s
        )
        report, ended = CalibrationReport(), Future(executor=self.executor)

        def tell() -> None:
            handle.publish_feedback(Calibrate.Feedback(**asdict(report)))

        ending = _CANCELLED
        if not handle.is_cancel_requested:
            self._calibrations[key] = self._calibrate(goal, report, tell, ended.set_result)
            ending = await ended
            del self._calibrations[key]
        success = ending.status is Status.REACHED
        (handle.succeed if success else handle.canceled if ending is _CANCELLED else handle.abort)()
        return Calibrate.Result(
            success=success,
            message=ending.message,
            fixations=report.fixations,
            predicted_error_rad=report.predicted_error_rad,
        )

    def _on_cancel(self, handle: Any) -> CancelResponse:
        if job := self._calibrations.get(bytes(handle.goal_id.uuid)):
            job.end(_CANCELLED)
            self._step()
        return CancelResponse.ACCEPT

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
        values = {} if head.limits is None else {"limits": head.free_limits.round(3).tolist()}
        if hindrance := self._state.hindrance():
            return Health(ERROR, hindrance, values)
        if self._arbiter.stopped:
            return Health(WARN, "stopped: call resume", values)
        if self._state.now_s - self._warned_s < _WARNING_S:
            return Health(WARN, self._warning, values)
        if head.limits is not None and (head.free_limits != head.limits).any():
            return Health(WARN, "keeping away from where a joint stalled, until resume", values)
        return Health(OK, self._arbiter.activity, values)


def main() -> None:
    run(SaccadePlanner)
