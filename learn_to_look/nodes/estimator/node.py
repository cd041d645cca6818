"""Owns the learning: locates the frames, and learns from one settled frame of each move."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import MoveCommand, Observation
from rclpy.node import Node
from std_srvs.srv import SetBool

from learn_to_look.estimation.model import LocatedFrame
from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Health
from learn_to_look.nodes.common.encodings import decode
from learn_to_look.nodes.common.messages import trail_of
from learn_to_look.nodes.common.parameters import declare
from learn_to_look.nodes.common.running import StartError, run
from learn_to_look.nodes.estimator.files import Files
from learn_to_look.nodes.estimator.outputs import Outputs
from learn_to_look.nodes.estimator.parameters import Parameters
from learn_to_look.nodes.estimator.slow_outputs import SlowOutputs
from learn_to_look.offline.recording import Recorder, RecordingError
from learn_to_look.storage.calibration import CalibrationError

_RESTING_PERIOD_S = 0.2  # between the frames that are located while nothing moves
_TRIES = 3  # for a move's frame, since a hand or a blur may pass
_CHANGE_WARNING_S = 10.0


class Estimator(Node):
    def __init__(self) -> None:
        super().__init__("estimator")
        self._parameters = given = declare(self, Parameters)
        self._settings, self._mask = given.settings(), given.mask()
        self._stopwatch, self._outputs = Stopwatch(self), Outputs(self, given.base_frame)
        self._learning, self._mirrored = not given.frozen, False
        self._limits: Array | None = None
        self._frame_size: tuple[int, int] | None = None
        self._located_s = self._changed_s = -math.inf
        self._located = 0, 0  # move and phase
        self._tries, self._recording_error = 0, ""
        self._slow = SlowOutputs(
            self, given.base_frame, given.mosaic_period_s, lambda: self._learner
        )
        path = given.calibration_path(self.get_namespace())
        self._files = Files(self, path, given.save_period_s, lambda: self._learner, self._load)
        try:
            self._load(path) if path.exists() else self._start_afresh()
        except (CalibrationError, OSError) as error:
            raise StartError(f"{error}. Move it away, or name another calibration_file") from error
        self.create_subscription(MoveCommand, "move_command", self._on_command, qos.LATCHED)
        self.create_subscription(Observation, "observation", self._on_observation, qos.NEWEST)
        self.create_service(SetBool, "freeze", self._on_freeze)
        Diagnostics(self, self._health)

    def destroy_node(self) -> None:
        self._files.close()
        self._slow.close()
        super().destroy_node()

    def _start_afresh(self) -> None:
        self._adopt(Learner(self._parameters.model, settings=self._settings))

    def _load(self, path: Path) -> None:
        learner = Learner.load(path, settings=self._settings)
        if learner.model != self._parameters.model:
            raise CalibrationError(f"{path} is of the {learner.model} model")
        if mismatch := self._mismatch(learner):
            raise CalibrationError(f"{path}: {mismatch}")
        if self._limits is None and learner.size:
            self._limits = np.array(learner.limits)
        self._adopt(learner)
        self.get_logger().info(f"loaded {path}")

    def _adopt(self, learner: Learner) -> None:
        self._learner, self._obstacle, self._finished_move = learner, "", 0
        self._recorder: Recorder | None = None
        self._changes = learner.changes
        self._apply_mask()
        if self._limits is not None:
            learner.limits = self._limits
        self._publish_model()

    def _apply_mask(self) -> None:
        """The mask is drawn on the camera's own frame."""
        mask = self._mask
        self._learner.mask = np.fliplr(mask) if mask is not None and self._mirrored else mask

    def _publish_model(self) -> None:
        self._slow.outdate()
        has_limits = self._limits is not None
        self._outputs.model(
            self._learner, self._finished_move, self._learning, self._obstacle, has_limits
        )

    def _on_command(self, command: MoveCommand) -> None:
        limits = np.column_stack([command.lower_limits_rad, command.upper_limits_rad])
        if self._limits is None or (limits != self._limits).any():
            self._learner.limits = self._limits = limits
            self._publish_model()

    def _on_freeze(self, request: SetBool.Request, _: object) -> SetBool.Response:
        self._learning = not request.data
        self._publish_model()
        return SetBool.Response(success=True, message="learning" if self._learning else "frozen")

    def _on_observation(self, observation: Observation) -> None:
        self._check_camera(observation)
        self._outputs.camera_info(observation)
        settled = observation.phase == Observation.SETTLED
        is_fixation = settled and observation.move_id != self._finished_move
        usable = observation.move_id and self._limits is not None and not self._obstacle
        if not (is_fixation and usable) and not self._is_due(observation):
            return
        self._located_s = self._stopwatch.now_s()
        self._located = observation.move_id, observation.phase
        if not usable or not (settled or self._learner.calibrated):
            return self._outputs.gaze(self._learner, observation, None)
        view = View(decode(observation.picture), (observation.width, observation.height))
        if is_fixation and view.quality is Quality.COVERED and self._tries < _TRIES:
            self._tries += 1
            return
        self._record_start()
        verified = self._learner.verified
        located = self._learner.locate(view, trail_of(observation), observation.slack)
        if verified != self._learner.verified:  # first, since it bears on the look in hand
            self._publish_model()
        self._outputs.gaze(self._learner, observation, located.fixation)
        self._outputs.quality(observation, located.fixation)
        if is_fixation:
            self._learn(observation, view, located)

    def _is_due(self, observation: Observation) -> bool:
        """Every frame in motion counts, since a detector may point into any of them."""
        moving = observation.phase == Observation.MOVING and self._learner.calibrated
        is_news = self._located != (observation.move_id, observation.phase)
        return moving or is_news or self._stopwatch.now_s() - self._located_s >= _RESTING_PERIOD_S

    def _check_camera(self, observation: Observation) -> None:
        if observation.mirrored != self._mirrored:
            self._mirrored = observation.mirrored
            self._apply_mask()
        self._frame_size = observation.width, observation.height
        if self._mismatch(self._learner) and self._learner.fixations <= 1:
            self._start_afresh()  # one picture is no loss
        if obstacle := self._mismatch(self._learner):
            obstacle += (
                ": restore that mode, or restart with another calibration_file than"
                f" {self._files.path}"
            )
        if obstacle != self._obstacle:
            self._obstacle = obstacle
            self._publish_model()

    def _mismatch(self, learner: Learner) -> str:
        """A sentence if the learner is of another camera mode."""
        learned, sent = learner.size, self._frame_size
        if not (learned and sent) or learned == sent:
            return ""
        words = "the calibration is for frames of {}x{}, but the camera sends {}x{}"
        return words.format(*learned, *sent)

    def _learn(self, observation: Observation, view: View, located: LocatedFrame[Any]) -> None:
        learner = self._learner
        fixation = learner.learn(located) if self._learning else located.fixation
        self._finished_move, self._tries = observation.move_id, 0
        self._publish_model()
        self._outputs.fixation(observation, fixation)
        # The first picture is taken unasked, and a file of it alone would only be in the way.
        self._files.unsaved |= fixation.learned and learner.fixations > 1
        if learner.changes != self._changes:
            self._changes, self._changed_s = learner.changes, self._stopwatch.now_s()
        try:
            if self._recorder:
                self._recorder.add(view, trail_of(observation), learner.limits, self._learning)
        except RecordingError as error:
            self._recorder, self._recording_error = None, str(error)

    def _record_start(self) -> None:
        folder = self._parameters.record_folder
        if folder and not (self._recorder or self._recording_error):
            try:
                self._recorder = Recorder(Path(folder).expanduser(), self._learner)
                self.get_logger().info(f"recording to {self._recorder.folder}")
            except RecordingError as error:
                self._recording_error = str(error)

    def _health(self) -> Health:
        learner = self._learner
        values = {
            "fixations": learner.fixations,
            "lasting changes": learner.changes,
            "learning": self._learning,
            "file": self._files.path,
        }
        if trouble := self._obstacle or self._files.trouble:
            return Health(ERROR, trouble, values)
        if learner.alarmed or self._stopwatch.now_s() - self._changed_s < _CHANGE_WARNING_S:
            return Health(WARN, "lasting surprise: the head or the room has changed", values)
        if self._recording_error:
            return Health(WARN, self._recording_error, values)
        return Health(
            OK if learner.calibrated and learner.verified else WARN, learner.status, values
        )


def main() -> None:
    run(Estimator)
