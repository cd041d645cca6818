"""Owns the learning: locates the frames, and learns from one settled frame of each move."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import HeadCommand, HeadFrame
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from std_srvs.srv import SetBool

from learn_to_look.estimation.model import LocatedFrame
from learn_to_look.estimation.results import Fixation, Gaze, Quality
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.base_poses import BasePoses
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Health
from learn_to_look.nodes.common.messages import trail_of
from learn_to_look.nodes.common.parameters import declare
from learn_to_look.nodes.common.running import StartError, run
from learn_to_look.nodes.estimator.files import Files, is_there
from learn_to_look.nodes.estimator.known_points import KnownPoints
from learn_to_look.nodes.estimator.learners import Learners
from learn_to_look.nodes.estimator.outputs import Outputs
from learn_to_look.nodes.estimator.parameters import Parameters
from learn_to_look.nodes.estimator.slow_outputs import SlowOutputs
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.nodes.estimator.worker import Worker
from learn_to_look.offline.recording import Recorder, RecordingError
from learn_to_look.storage.encodings import decode

_RESTING_PERIOD_S = 0.2  # between gazes at rest: well within any silence_s
_RECHECK_S = 1.0  # for so long, a trusted frame stands for the later ones of the same rest
_TRIES = 3  # for a move's frame, since a hand or a blur may pass
_CHANGE_WARNING_S = 10.0  # long enough for a person to see it on /diagnostics


class _Gate(ReentrantCallbackGroup):
    """While it is closed, its subscription does not wake the node. Waking costs the most."""

    is_open = True

    def can_execute(self, entity: Any) -> bool:
        return self.is_open


class Estimator(Node):
    """While the worker has the learner, `_state` and `_locate_meanwhile` stand in for it."""

    def __init__(self) -> None:
        super().__init__("estimator")
        self._parameters = given = declare(self, Parameters)
        self._mask, self._learners = given.mask(), Learners(self, given)
        self._stopwatch, self._outputs = Stopwatch(self), Outputs(self)
        self._worker = Worker(self, before=self._hand_over)
        self._base_poses = BasePoses(self, self._stopwatch)
        self._learning, self.mirrored = not given.frozen, False
        self._command: HeadCommand | None = None
        self._frame_size: tuple[int, int] | None = None
        self._located_s = self._changed_s = -math.inf
        self._located, self._is_due = (0, 0), True  # the last frame's move and phase
        self._tries, self._recording_error = 0, ""
        self._locate_meanwhile: Callable[[View, Array, Any], Fixation] | None = None
        self._slow = SlowOutputs(self, given.mosaic_period_s)
        self._points = KnownPoints(self, lambda: self._state.base_frame, self._learn_point)
        path = given.calibration_path(self.get_namespace())
        self._files = Files(self, self, self._worker, path, given.save_period_s)
        try:
            self.adopt(self.read(path) if is_there(path) else None)
        except (ValueError, OSError) as error:
            raise StartError(f"{error}. Move it away, or name another calibration_file") from error
        if self.learner.size:
            self.get_logger().info(f"loaded {path}")
        self.create_subscription(HeadCommand, "head_command", self._on_command, qos.LATCHED)
        self._gate = _Gate()
        self.create_subscription(
            HeadFrame, "head_frame", self._on_observation, qos.NEWEST, callback_group=self._gate
        )
        self.create_timer(_RESTING_PERIOD_S, self._on_tick)
        self.create_service(SetBool, "freeze", self._on_freeze)
        Diagnostics(self, self._health)

    def destroy_node(self) -> None:
        self._worker.close()
        self._files.close()
        self._slow.close()
        super().destroy_node()

    # Which learner, and what it is told

    def read(self, path: Path) -> Learner:
        learner = self._learners.load(path)
        if mismatch := self._mismatch(learner):
            raise ValueError(f"{path}: {mismatch}")
        return learner

    def adopt(self, learner: Learner | None) -> None:
        self.learner, self._finished_move, self._obstacle = learner or self._learners.new(), 0, ""
        self._state = LearnerState.of(self.learner, self._parameters.base_frame)
        self._recorder: Recorder | None = None
        self._seen: Fixation | None = None  # in the last frame that was located
        self._points.forget()
        self._apply_mask()
        self._update(always=True)

    def calibrated_urdf(self) -> str:
        return self._learners.calibrated_urdf(self.learner)

    def _apply_mask(self) -> None:
        """The mask is drawn on the camera's own frame."""
        mask = np.fliplr(self._mask) if self._mask is not None and self.mirrored else self._mask
        self.learner.mask = mask
        if mask is not None:
            self._outputs.mask(mask)

    def _on_command(self, command: HeadCommand) -> None:
        is_first, self._command = self._command is None, command
        self._gate.is_open = True
        self._update(always=is_first)

    def _on_freeze(self, request: SetBool.Request, _: object) -> SetBool.Response:
        self._learning = not request.data
        self._publish_model()
        return SetBool.Response(success=True, message="learning" if self._learning else "frozen")

    def _check_camera(self, observation: HeadFrame) -> None:
        if observation.mirrored != self.mirrored:
            self.mirrored = observation.mirrored
            self._apply_mask()
        if (size := (observation.width, observation.height)) != self._frame_size:
            self._frame_size = size
            if self._mismatch(self.learner) and self.learner.fixations <= 1:
                self.adopt(None)  # one picture is no loss
            self._update()

    def _mismatch(self, learner: Learner) -> str:
        """A sentence if the learner is of another camera mode."""
        learned, sent = learner.size, self._frame_size
        if not (learned and sent) or learned == sent:
            return ""
        words = "the calibration is for frames of {}x{}, but the camera sends {}x{}"
        return words.format(*learned, *sent)

    def _find_obstacle(self) -> str:
        if mismatch := self._mismatch(self.learner):
            return f"{mismatch}: restore that mode, or call reset to calibrate this one"
        head, command = self.learner.description, self._command
        if head and command and tuple(command.joint_names) != head.joints:
            return (
                f"the planner moves {list(command.joint_names)}, but the URDF's head is"
                f" {list(head.joints)}: give both nodes the same camera_frame and joints"
            )
        return ""

    # What the other nodes are told

    def _update(self, always: bool = False) -> None:
        """Brings the learner and the other nodes up to date. The end of each job calls it too."""
        if self._worker.busy:
            return
        if command := self._command:
            limits = np.column_stack([command.lower_limits_rad, command.upper_limits_rad])
            self.learner.limits = limits
        old, new = self._state, LearnerState.of(self.learner, self._parameters.base_frame)
        obstacle = self._find_obstacle()
        if always or (new, obstacle) != (old, self._obstacle):
            self._state, self._obstacle = new, obstacle
            self._publish_model()
        if new.changes != old.changes:
            self._changed_s = self._stopwatch.now_s()
        if new.calibrated and not old.calibrated:  # rather than lose it to a power cut
            self._files.save_soon()
        self._files.save_if_due()

    def _publish_model(self) -> None:
        self._slow.outdate(self._state)
        has_limits = bool(self._command or self._state.fixations)
        self._outputs.model(
            self._state, self._finished_move, self._learning, self._obstacle, has_limits
        )

    def _health(self) -> Health:
        state, files = self._state, self._files
        saved = "saved" if files.path.exists() and not files.unsaved else "not saved yet"
        values = {
            **state.figures,
            "learning": self._learning,
            "calibration file": f"{files.path} ({saved})",
        }
        if trouble := self._obstacle or (state.fault and state.status) or files.trouble:
            return Health(ERROR, trouble, values)
        if self._frame_size is None:
            return Health(WARN, "waiting for frames from image_subscriber", values)
        if not self._located[0]:
            return Health(WARN, "waiting for saccade_planner to tell where the head is", values)
        if state.alarmed or self._stopwatch.now_s() - self._changed_s < _CHANGE_WARNING_S:
            return Health(WARN, "lasting surprise: the head or the room has changed", values)
        if self._recording_error:
            return Health(WARN, self._recording_error, values)
        if state.calibrated and state.verified:
            return Health(OK, "calibrated, and confirmed by the pictures", values)
        return Health(WARN, state.status, values)

    # The frames

    def _on_tick(self) -> None:
        self._gate.is_open = self._is_due = True
        self._slow.start_what_is_due(None if self._worker.busy else self.learner)

    def _on_observation(self, observation: HeadFrame) -> None:
        if not self._worker.busy:
            self._check_camera(observation)
        self._outputs.camera_info(observation)
        move, phase = observation.move_id, observation.phase
        is_done = phase == HeadFrame.SETTLED and move == self._finished_move
        is_fixation = phase == HeadFrame.SETTLED and not is_done and not self._worker.busy
        is_news = (move, phase) != self._located
        # Every frame in motion counts, since a detector may point into any of them.
        in_motion = phase == HeadFrame.MOVING and self._state.calibrated
        is_fixation = is_fixation and self._is_usable(observation)
        if (
            is_fixation
            and self._tries < _TRIES
            and _view_of(observation).quality is Quality.COVERED
        ):
            self._tries += 1
            return
        if is_fixation or is_news or in_motion or self._is_due:
            self._located, self._is_due, now_s = (move, phase), False, self._stopwatch.now_s()
            trusted = is_done and not is_news and self._seen and self._seen.trusted
            if not (trusted and now_s - self._located_s < _RECHECK_S):
                self._located_s, self._seen = now_s, self._locate(observation, is_fixation)
            self._outputs.gaze(self._state, observation, self._seen)
        self._points.note(observation, self._seen.gaze if self._seen else None)
        is_latest = self._command and self._command.move_id == move
        self._gate.is_open = not (is_done and is_latest) or self._outputs.wants_every_frame

    def _is_usable(self, observation: HeadFrame) -> bool:
        same_mode = (observation.width, observation.height) == self._frame_size
        placed = observation.phase == HeadFrame.SETTLED or self._state.calibrated
        return (
            bool(observation.move_id and self._command and same_mode and placed)
            and not self._obstacle
        )

    def _locate(self, observation: HeadFrame, is_fixation: bool) -> Fixation | None:
        """And if it is a move's frame, sets the worker to learn from it."""
        if not self._is_usable(observation):
            return None
        if not self._worker.busy:
            self._start_recording()
        view, trail = _view_of(observation), trail_of(observation)
        if self._worker.busy:
            locate = self._locate_meanwhile
            return locate(view, trail, observation.posture_sigma) if locate else None
        base_pose = self._base_poses.at(nanoseconds(observation.exposed))
        located = self.learner.locate(view, trail, observation.posture_sigma, base_pose)
        self._update()  # ahead of the gaze, since it bears on the look in hand
        if is_fixation:
            job = partial(self._learn, observation, view, located, base_pose, self._learning)
            self._worker.start(job, partial(self._has_learned, observation))
        return located.fixation

    # The worker's jobs

    def _hand_over(self) -> None:
        self._locate_meanwhile = self.learner.locator() if self.learner.size else None

    def _learn(
        self,
        observation: HeadFrame,
        view: View,
        located: LocatedFrame[Any],
        base_pose: Array | None,
        learning: bool,
    ) -> Fixation:
        fixation = self.learner.learn(located) if learning else located.fixation
        try:
            if self._recorder:
                trail, limits = trail_of(observation), self.learner.limits
                self._recorder.add(view, trail, limits, learning, base_pose)
        except RecordingError as error:
            self._recorder, self._recording_error = None, str(error)
        return fixation

    def _has_learned(self, observation: HeadFrame, fixation: Fixation) -> None:
        self._finished_move, self._tries, self._located_s = observation.move_id, 0, -math.inf
        # The first picture is taken unasked, and a file of it alone would only be in the way.
        self._files.unsaved |= fixation.learned and self.learner.fixations > 1
        self._update(always=True)
        self._outputs.fixation(observation, fixation)

    async def _learn_point(self, u: float, v: float, point: Array, gaze: Gaze) -> str:
        def learn() -> str | ValueError:
            try:
                return self.learner.observe_point(u, v, point, gaze)
            except ValueError as error:
                return error

        def has_learned(outcome: str | ValueError) -> None:
            self._files.unsaved |= isinstance(outcome, str)
            self._located_s = -math.inf  # the gaze has changed with the model
            self._update(always=True)

        await self._worker.idle()
        if self._obstacle or self._state.fault or not self._learning:
            raise ValueError(self._obstacle or self._state.fault or "learning is frozen")
        outcome = await self._worker.run(learn, has_learned)
        if isinstance(outcome, ValueError):
            raise outcome
        return outcome

    def _start_recording(self) -> None:
        def start() -> None:
            try:
                self._recorder = Recorder(Path(folder).expanduser(), self.learner)
                self.get_logger().info(f"recording to {self._recorder.folder}")
            except RecordingError as error:
                self._recording_error = str(error)

        folder = self._parameters.record_folder
        if folder and not (self._recorder or self._recording_error):
            self._worker.start(start, lambda _: self._update())


def _view_of(observation: HeadFrame) -> View:
    return View(decode(observation.picture), (observation.width, observation.height))


def main() -> None:
    run(Estimator)
