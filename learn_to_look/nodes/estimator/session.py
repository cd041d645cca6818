"""Holds the learner that is in use, keeps it up to date, and publishes what it believes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
from learn_to_look_interfaces.msg import HeadCommand, HeadFrame

from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.estimator.learners import Learners
from learn_to_look.nodes.estimator.obstacles import find_obstacle, size_mismatch
from learn_to_look.nodes.estimator.outputs import Outputs
from learn_to_look.nodes.estimator.parameters import Parameters
from learn_to_look.nodes.estimator.slow_outputs import SlowOutputs
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.nodes.estimator.streams import Stream
from learn_to_look.nodes.estimator.worker import Worker


class Session:
    """The learner in use, with its last snapshot and any obstacle to using it.

    It has no learner until the first `adopt`. `on_adopt` is called whenever the learner is
    replaced, and `on_update` with the old and the new snapshot at the end of each `update`.
    """

    learner: Learner  # only the worker's job may touch it while the worker is busy
    state: LearnerState  # may be read at any time

    def __init__(
        self,
        parameters: Parameters,
        learners: Learners,
        mask: Array | None,
        worker: Worker,
        streams: Sequence[Stream],
        stopwatch: Stopwatch,
        outputs: Outputs,
        slow_outputs: SlowOutputs,
        *,
        on_adopt: Callable[[], None],
        on_update: Callable[[LearnerState, LearnerState], None],
    ) -> None:
        self.worker = worker
        self.streams = streams
        self.command: HeadCommand | None = None  # the planner's latest
        self.obstacle = ""
        self.is_learning = not parameters.frozen
        self.is_unsaved = False  # the learner knows more than the calibration file
        self.alarmed_s = -math.inf  # when the learner was last seen to be alarmed
        self._default_base_frame = parameters.base_frame
        self._learners = learners
        self._mask = mask
        self._stopwatch = stopwatch
        self._outputs = outputs
        self._slow_outputs = slow_outputs
        self._on_adopt = on_adopt
        self._on_update = on_update
        self._finished_move = 0  # as last published

    # Which learner is in use

    def read(self, path: Path) -> Learner:
        """Loads a learner, on any thread. Raises ValueError or OSError if it must not be used."""
        learner = self._learners.load(path)
        if mismatch := size_mismatch(learner, self.streams):
            raise ValueError(f"{path}: {mismatch}")
        return learner

    def adopt(self, learner: Learner | None) -> None:
        """Puts that learner to use, or a new one for None. The worker must be idle."""
        self.learner = learner or self._learners.new()
        self._finished_move = 0
        self.obstacle = ""
        self.state = LearnerState.of(self.learner, self._default_base_frame)
        for stream in self.streams:
            stream.restart()
        self._on_adopt()
        self._apply_mask()
        self.update(always_publish=True)

    def calibrated_urdf(self) -> str:
        joints = self.command.joint_names if self.command else ("pan", "tilt")
        return self._learners.calibrated_urdf(self.learner, joints)

    def can_use(self, stream: Stream, frame: HeadFrame) -> bool:
        """Returns whether the learner can locate that frame."""
        if self.obstacle or not self.command:
            return False
        if (frame.width, frame.height) != stream.size:
            return False
        if len(frame.posture) != len(self.state.limits):
            return False
        return frame.phase == HeadFrame.SETTLED or self.state.calibrated

    # What the learner is given

    def note_command(self, command: HeadCommand) -> None:
        """Keeps the planner's command, and updates if it describes other joints or limits."""
        previous = self.command
        self.command = command
        if previous is None:
            self.update(always_publish=True)
        elif not _is_same_head(previous, command):
            self.update()

    def note_camera_mode(self, stream: Stream, frame: HeadFrame) -> None:
        """Follows a change in the size or mirroring of the frames. The worker must be idle."""
        if frame.mirrored != stream.mirrored:
            stream.mirrored = frame.mirrored
            self._apply_mask()
        size = (frame.width, frame.height)
        if size != stream.size:
            stream.size = size
            if size_mismatch(self.learner, self.streams) and self.learner.fixations <= 1:
                self.adopt(None)  # one picture is no loss
            self.update()

    def assume_stated_lens(self, stream: Stream) -> None:
        """Gives the learner the lens that the camera's driver states, if that is new."""
        if not self.worker.busy and (lens := stream.newly_stated_lens()):
            self.learner.assume(lens, stream.camera)
            self.update()

    def _apply_mask(self) -> None:
        mask = self._mask
        if mask is not None and self.streams[0].mirrored:
            mask = np.fliplr(mask)  # it was drawn on the frame as the first camera delivers it
        self.learner.mask = mask
        if mask is not None:
            self._outputs.publish_mask(mask)

    # What the other nodes are sent

    def note_learning(self, is_worth_saving: bool) -> None:
        """Publishes the model after a job that may have changed it."""
        if is_worth_saving:
            self.is_unsaved = True
        for stream in self.streams:
            stream.located_s = -math.inf  # the gaze has changed with the model
        self.update(always_publish=True)

    def stop_awaiting_silent_cameras(self) -> None:
        """Publishes a move as finished once no more frames of it can be expected."""
        if self._last_finished_move() != self._finished_move:
            self.update()

    def update(self, always_publish: bool = False) -> None:
        """Gives the learner the joint limits, takes a snapshot, and publishes it if it differs.

        It does nothing while the worker is busy, and is called again after jobs that learn.
        """
        if self.worker.busy:
            return
        command = self.command
        if command and len(command.posture) == len(self.learner.limits):
            limits = np.column_stack([command.lower_limits_rad, command.upper_limits_rad])
            self.learner.limits = limits
        old = self.state
        new = LearnerState.of(self.learner, self._default_base_frame)
        obstacle = find_obstacle(self.learner, self.streams, command)
        move_id = self._last_finished_move()
        has_changed = new != old or obstacle != self.obstacle or move_id != self._finished_move
        if always_publish or has_changed:
            self.state = new
            self.obstacle = obstacle
            self._finished_move = move_id
            self.publish_model()
        if old.alarmed or new.alarmed:
            self.alarmed_s = self._stopwatch.now_s()
        self._on_update(old, new)

    def publish_model(self) -> None:
        """Publishes the last snapshot. The worker may be busy."""
        for stream, camera in zip_longest(self.streams, self.state.cameras):
            stream.outputs.set_lens(None if self.obstacle else camera)
        self._slow_outputs.outdate(self.state)
        has_limits = bool(self.command or self.state.fixations)
        self._outputs.publish_model(
            self.state, self._finished_move, self.is_learning, self.obstacle, has_limits
        )

    def _last_finished_move(self) -> int:
        """Returns the id of the last move of which no camera's frame is still awaited."""
        move_id = self.streams[0].finished_move
        now_s = self._stopwatch.now_s()
        if any(stream.is_awaited(move_id, now_s) for stream in self.streams):
            return self._finished_move
        return move_id


def _is_same_head(first: HeadCommand, second: HeadCommand) -> bool:
    return bool(
        first.joint_names == second.joint_names
        and first.lower_limits_rad == second.lower_limits_rad
        and first.upper_limits_rad == second.upper_limits_rad
    )
