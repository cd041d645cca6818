"""The node that aims the head and explores. It is the only one that commands the head."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import Target
from std_msgs.msg import String
from std_srvs.srv import Trigger

from learn_to_look.control.actuators import STREAM_PERIOD_S
from learn_to_look.control.arbiter import Arbiter
from learn_to_look.control.commander import Commander, Purpose
from learn_to_look.control.frames import Frames
from learn_to_look.control.keeping_clear import ArmGuard
from learn_to_look.control.state import PlannerState
from learn_to_look.description import HeadDescription
from learn_to_look.description.links import Links, is_arm
from learn_to_look.description.urdf import Urdf, names_in
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.diagnostics import Diagnostics, Health
from learn_to_look.nodes.common.lean_node import LeanNode
from learn_to_look.nodes.common.parameters import declare
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.robot_description import read_description
from learn_to_look.nodes.common.running import StartError, run
from learn_to_look.nodes.saccade_planner.actuators import make_actuator
from learn_to_look.nodes.saccade_planner.detections import DetectionsTopic
from learn_to_look.nodes.saccade_planner.health import HealthMonitor
from learn_to_look.nodes.saccade_planner.inputs import Inputs, look_of
from learn_to_look.nodes.saccade_planner.moveit import MoveIt
from learn_to_look.nodes.saccade_planner.outputs import Outputs
from learn_to_look.nodes.saccade_planner.parameters import Parameters
from learn_to_look.nodes.saccade_planner.requests import RequestServer
from learn_to_look.nodes.saccade_planner.search_display import SearchDisplay
from learn_to_look.nodes.saccade_planner.tf import TfClient
from learn_to_look.storage.files import home_of
from learn_to_look.timing.moves import Move
from learn_to_look.timing.ramps import Caps

_TICK_S = 0.1  # between steps when no message comes, so that timeouts expire
_LAST_COMMAND_S = 2.0  # the longest that shutdown waits for a hold to go out


class SaccadePlanner(LeanNode):
    """The node that connects the planner's parts, steps the arbiter, and serves stop and resume."""

    def __init__(self) -> None:
        super().__init__("saccade_planner")
        given = declare(self, Parameters)
        self._stopwatch = Stopwatch(self)
        joints = given.joints or ("pan", "tilt")
        limits = given.limits()
        description = None
        if given.camera_frame:
            description = read_description(
                self, given.camera_frame, given.joints, limits, given.flange
            )
            joints = description.joints
            limits = description.limits

        self._actuator = make_actuator(self, self._stopwatch, joints, given)
        self._actuator_timer = self.create_timer(STREAM_PERIOD_S, self._step_actuator)
        self._outputs = Outputs(self)
        head = self._make_commander(given, joints, limits, description)
        self._tf = TfClient(self, self._stopwatch, self._step)
        self._state = PlannerState(
            head,
            given.silence_s,
            self._tf,
            dead_zone_rad=given.dead_zone_rad,
            has_urdf=bool(given.camera_frame),
            search_s=given.search_s,
            other_cameras=[Frames() for _ in names_in(given.camera_frame)[1:]],
        )
        self._health = HealthMonitor(self._stopwatch)
        self._arbiter = Arbiter(self._state, np.array(given.window_rad), self._health.note_ending)
        self._stop_file = home_of(self.get_namespace()) / "stopped"
        self._arbiter.stopped = self._stop_file.exists()
        self._calibrate_when_ready = given.calibrate_at_start and not self._arbiter.stopped
        if description:
            self._apply_speed_limits(String(data=description.text))

        self._subscribe(given)
        self._search_display = SearchDisplay(self)
        self._tick_timer = self.create_timer(_TICK_S, self._tick)
        self._requests = RequestServer(
            self,
            self._stopwatch,
            given,
            self._arbiter,
            self._outputs,
            self._step,
            self._health.note_ending,
        )
        self.create_service(Trigger, "stop", self._on_stop, qos_profile=qos.SERVICES)
        self.create_service(Trigger, "resume", self._on_resume, qos_profile=qos.SERVICES)
        Diagnostics(self, self._check_health)

    def destroy_node(self) -> None:
        """Halts a move that is under way, and waits for the hold to go out."""
        if self._state.head.under_way:
            self._inputs.poll()
            self._arbiter.stop(self._stopwatch.now_s())
        deadline_s = time.monotonic() + _LAST_COMMAND_S
        while self._actuator.step(self._stopwatch.now_s()) and time.monotonic() < deadline_s:
            time.sleep(STREAM_PERIOD_S)
        self._requests.destroy()
        super().destroy_node()

    def _make_commander(
        self,
        given: Parameters,
        joints: tuple[str, ...],
        limits: Array | None,
        description: HeadDescription | None,
    ) -> Commander:
        tolerance = given.arrival_tolerance_rad if given.feedback else 0.0
        caps = Caps(np.full(len(joints), given.max_speed_rad_s), given.max_acceleration_rad_s2)
        guard = None
        if description and is_arm(description):
            guard = self._make_guard(given, description)
            caps = caps.lowered_to(given.arm_speed_rad_s)
        return Commander(joints, limits, caps, tolerance, self._actuator, self._on_move, guard)

    def _make_guard(self, given: Parameters, arm: HeadDescription) -> ArmGuard:
        links = Links(arm)
        if not given.feedback:
            raise StartError("an arm's joints must report, since it starts where you put it")
        moveit = MoveIt(self, self._stopwatch, self._step, given.validity_service)
        bounds_looks = links.has_urdfs_limits(arm.limits)
        return ArmGuard(links, given.clearance_m, bounds_looks, moveit.collision_on)

    def _subscribe(self, given: Parameters) -> None:
        arbiter = self._arbiter
        self._inputs = Inputs(
            self, self._stopwatch, self._state, self._step, lambda: arbiter.needs_frames
        )
        self.create_subscription(String, "robot_description", self._apply_speed_limits, qos.LATCHED)
        self._detections: DetectionsTopic | None = None
        if given.detections_topic:
            self._detections = DetectionsTopic(
                self, self._stopwatch, given, arbiter.hear, self._step_for_stream, arbiter.choose
            )
        self._targets = Polled(
            self, Target, "target", qos.ANY_PUBLISHER_NEWEST, self._on_target, lambda: True
        )

    def _step(self) -> None:
        """Takes all messages that are waiting, and then advances the jobs."""
        self._inputs.poll()
        for target in self._targets:  # or a slow step would pass for the end of the stream
            self._arbiter.stream(look_of(target, self._stopwatch))
        if self._detections:
            self._detections.poll()
        self._tf.poll(self._arbiter.is_waiting)
        self._arbiter.step(self._stopwatch.now_s())

    def _step_for_stream(self) -> None:
        self._step()
        if not self._arbiter.needs_frames and self._arbiter.is_waiting:
            self._tick_timer.reset()  # a pursuit's own steps leave a tick nothing to do

    def _step_actuator(self) -> None:
        if not self._actuator.step(self._stopwatch.now_s()):
            self._actuator_timer.cancel()

    def _tick(self) -> None:
        self._step()
        self._search_display.update(self._state)
        if self._calibrate_when_ready and not self._state.hindrance():
            self._calibrate_when_ready = False
            self._requests.start_default_calibration()

    def _check_health(self) -> Health:
        self._step()
        return self._health.check(self._arbiter)

    def _apply_speed_limits(self, urdf: String) -> None:
        """Lowers the speed caps to a URDF's limits for the head's joints.

        This also holds without `camera_frame`, if the robot has a URDF that names those joints.
        """
        head = self._state.head
        try:
            head.caps = head.caps.lowered_to(Urdf(urdf.data).max_speeds(head.feedback.joints))
        except ValueError as error:
            self.get_logger().warning(f"the URDF's speed limits are not heeded: {error}")

    def _on_move(self, move: Move, tolerance_rad: float, purpose: Purpose) -> None:
        """Wakes the actuator's timer, and publishes a move that the commander has begun."""
        if self._actuator.needs_steps and self._actuator_timer.is_canceled():
            self._actuator_timer.reset()
        self._outputs.publish_command(self._state.head, move, tolerance_rad, purpose)
        # Following makes many moves a second, so their gazes are computed only for a subscriber.
        is_following = self._arbiter.activity == "following"
        if is_following and not self._outputs.intended_gaze_has_subscribers:
            return
        knowledge = self._state.knowledge
        if knowledge and knowledge.belief.calibrated:
            self._outputs.publish_intended_gaze(knowledge, move)

    def _on_target(self, target: Target) -> None:
        self._arbiter.stream(look_of(target, self._stopwatch))
        self._step_for_stream()

    def _on_stop(self, *_: Any) -> Trigger.Response:
        self._calibrate_when_ready = False
        self._inputs.poll()
        self._arbiter.stop(self._stopwatch.now_s())
        self._step()
        message = "stopped; the head holds until resume"
        try:  # so that a restarted planner holds it too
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


def main() -> None:
    run(SaccadePlanner)
