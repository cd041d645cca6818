"""The estimator node: it locates each camera's frames, and learns from one frame of each move.

A frame arrives in its camera's `Stream`. The `FrameRouter` decides what it needs, the `Locator`
finds its gaze and learns from it, and the `Session` publishes what has changed.

All callbacks run on the node's thread, which searches no picture itself, so the node answers
however slow the processor is. Slow work on the learner runs on the `Worker`'s thread. Meanwhile,
the node's thread leaves the learner alone and reads `Session.state`.
"""

from __future__ import annotations

from pathlib import Path

from learn_to_look_interfaces.msg import HeadCommand, HeadFrame
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.base_poses import BasePoses
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.diagnostics import Diagnostics
from learn_to_look.nodes.common.lean_node import LeanNode
from learn_to_look.nodes.common.parameters import declare
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.pursuit import PursuitMonitor
from learn_to_look.nodes.common.running import StartError, run
from learn_to_look.nodes.estimator.checks import Checks
from learn_to_look.nodes.estimator.files import Files, is_there
from learn_to_look.nodes.estimator.health import HealthCheck
from learn_to_look.nodes.estimator.known_points import KnownPoints
from learn_to_look.nodes.estimator.learners import Learners
from learn_to_look.nodes.estimator.locator import Locator
from learn_to_look.nodes.estimator.marker import Marker
from learn_to_look.nodes.estimator.outputs import Outputs
from learn_to_look.nodes.estimator.parameters import Parameters
from learn_to_look.nodes.estimator.recording import Recording
from learn_to_look.nodes.estimator.router import FrameRouter
from learn_to_look.nodes.estimator.session import Session
from learn_to_look.nodes.estimator.slow_outputs import SlowOutputs
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.nodes.estimator.streams import Stream
from learn_to_look.nodes.estimator.worker import Worker

_TICK_S = 0.2  # and so between gazes at rest: well within any silence_s


class Estimator(LeanNode):
    """Connects the estimator's parts, and passes commands, frames and timer ticks to them."""

    def __init__(self) -> None:
        super().__init__("estimator")
        if self._parameter_overrides.get("upside_down", Parameter("")).value:
            raise StartError("there is no parameter 'upside_down': write 'upper_edge: bottom'")
        parameters = declare(self, Parameters)
        mask = parameters.mask()
        learners = Learners(self, parameters)
        stopwatch = Stopwatch(self)
        outputs = Outputs(self)
        self._pursuit = PursuitMonitor()
        self._worker = Worker(self, before=self._before_job)
        base_poses = BasePoses(self, stopwatch)
        self._streams = [
            Stream(self, camera, self._on_frame) for camera in range(learners.camera_count)
        ]
        self._slow_outputs = SlowOutputs(self, parameters.mosaic_period_s)
        session = Session(
            parameters,
            learners,
            mask,
            self._worker,
            self._streams,
            stopwatch,
            outputs,
            self._slow_outputs,
            on_adopt=self._on_adopt,
            on_update=self._on_update,
        )
        self._session = session
        self._points = KnownPoints(self, session)
        self._checks = Checks(self, session, learners)
        self._recording = Recording(self, session, parameters.record_folder)
        self._locator = Locator(self, session, stopwatch, base_poses, self._checks, self._recording)
        self._router = FrameRouter(session, stopwatch, self._locator, self._points, self._pursuit)
        path = parameters.calibration_path(self.get_namespace())
        self._files = Files(self, session, path, parameters.save_period_s)
        self._load_or_start_new(path)
        self._marker = self._make_marker(parameters.marker_link)
        self._commands = Polled(
            self,
            HeadCommand,
            "head_command",
            qos.LATCHED,
            self._on_command,
            urgent=lambda: not self._pursuit.is_active,
        )
        self.create_timer(_TICK_S, self._on_tick)
        self.create_service(
            SetBool, "freeze", self._on_freeze, callback_group=ReentrantCallbackGroup()
        )
        health = HealthCheck(session, stopwatch, self._files, self._recording, self._marker)
        Diagnostics(self, health.check)

    def destroy_node(self) -> None:
        if self._marker:
            self._marker.close()
        self._locator.close()
        self._worker.close()
        self._files.close()
        self._slow_outputs.close()
        super().destroy_node()

    def _load_or_start_new(self, path: Path) -> None:
        try:
            self._session.adopt(self._session.read(path) if is_there(path) else None)
        except (ValueError, OSError) as error:
            raise StartError(f"{error}. Move it away, or name another calibration_file") from error
        if self._session.learner.size:
            self.get_logger().info(f"loaded {path}")

    def _make_marker(self, link: str) -> Marker | None:
        if not link:
            return None
        if self._session.learner.is_arm:
            raise StartError("an arm needs no marker_link: its own moves place its camera")
        return Marker(self, link, self._session, self._points)

    # Callbacks from ROS

    def _on_frame(self, stream: Stream, frame: HeadFrame) -> None:
        self._take_commands()
        self._router.route(stream, frame)

    def _take_commands(self) -> None:
        for command in self._commands:
            self._on_command(command)

    def _on_command(self, command: HeadCommand) -> None:
        self._checks.note_command(command)
        self._pursuit.note_command(command)
        if not command.is_pursuit:
            for stream in self._streams:
                stream.wakes_node = True
        self._session.note_command(command)

    def _on_tick(self) -> None:
        self._take_commands()
        for stream in self._streams:
            stream.wakes_node = True
            stream.is_gaze_due = True
            if self._pursuit.is_active:
                stream.poll()
            self._session.assume_stated_lens(stream)
        self._session.stop_awaiting_silent_cameras()
        # During a pursuit the planner needs the processor, so all that can wait does.
        self._files.defers_saves = self._pursuit.is_active
        if not self._pursuit.is_active:
            self._files.save_if_due()
            idle_learner = None if self._worker.busy else self._session.learner
            self._slow_outputs.start_what_is_due(idle_learner)

    async def _on_freeze(self, request: SetBool.Request, _: object) -> SetBool.Response:
        session = self._session
        session.is_learning = not request.data
        await self._worker.idle()  # so that nothing is learned after the answer
        session.publish_model()
        message = "learning" if session.is_learning else "frozen"
        return SetBool.Response(success=True, message=message)

    # Callbacks from the parts

    def _before_job(self) -> None:
        self._locator.copy_room()

    def _on_adopt(self) -> None:
        self._recording.restart()
        self._points.forget()

    def _on_update(self, old: LearnerState, new: LearnerState) -> None:
        if new.mistake and not old.mistake:
            self.get_logger().warning(new.mistake)
        if new.calibrated and not old.calibrated:  # rather than lose it to a power cut
            self._files.save_soon()
        self._files.save_if_due()


def main() -> None:
    run(Estimator)
