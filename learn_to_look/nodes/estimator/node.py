"""Owns the learning: locates the frames, and learns from one of each move and camera."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import HeadCommand, HeadFrame
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool

from learn_to_look.estimation.model import LocatedFrame
from learn_to_look.estimation.results import Fixation, Gaze, Quality
from learn_to_look.estimation.view import View, is_resized
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.base_poses import BasePoses
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, Diagnostics, Health
from learn_to_look.nodes.common.lean_node import LeanNode
from learn_to_look.nodes.common.messages import trail_of
from learn_to_look.nodes.common.parameters import declare
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.running import StartError, run
from learn_to_look.nodes.estimator.checks import Checks
from learn_to_look.nodes.estimator.files import Files, is_there
from learn_to_look.nodes.estimator.known_points import KnownPoints
from learn_to_look.nodes.estimator.learners import Learners
from learn_to_look.nodes.estimator.marker import Marker
from learn_to_look.nodes.estimator.outputs import Outputs
from learn_to_look.nodes.estimator.parameters import Parameters
from learn_to_look.nodes.estimator.slow_outputs import SlowOutputs
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.nodes.estimator.streams import Stream
from learn_to_look.nodes.estimator.worker import Worker
from learn_to_look.offline.recording import Recorder, RecordingError
from learn_to_look.timing.moves import PURSUIT_S

_RESTING_PERIOD_S = 0.2  # between gazes at rest: well within any silence_s
_RECHECK_S = 2.0  # for so long, a trusted frame stands for the later ones of the same rest
_SEARCH_WAIT_S = 0.3  # for a frame's search, before quick answers on later frames stand in for it
_TRIES = 3  # for a move's frame, since a hand or a blur may pass
_OF_HEAD = ("joint_names", "lower_limits_rad", "upper_limits_rad")  # in a command
_CHANGE_WARNING_S = 10.0  # long enough for a person to see it on /diagnostics


class Estimator(LeanNode):
    """While the worker has the learner, `_state` and `_locate_meanwhile` stand in for it.

    No picture is searched on the node's own thread, so it answers however slow the processor is.
    """

    def __init__(self) -> None:
        super().__init__("estimator")
        if self._parameter_overrides.get("upside_down", Parameter("")).value:
            raise StartError("there is no parameter 'upside_down': write 'upper_edge: bottom'")
        self._given = given = declare(self, Parameters)
        self._mask = given.mask()
        self._learners = Learners(self, given)
        self._stopwatch = Stopwatch(self)
        self._outputs = Outputs(self)
        self._worker = Worker(self, before=self._hand_over)
        self._stand_in = Worker(self)
        self._base_poses = BasePoses(self, self._stopwatch)
        self._learning = not given.frozen
        self._command: HeadCommand | None = None
        self._pursued_s = -math.inf  # when the last command of a pursuit came
        self._streams = [
            Stream(self, camera, self._on_frame) for camera in range(self._learners.camera_count)
        ]
        self._alarmed_s = -math.inf
        self._recording_error = ""
        self._pausing_s = -math.inf  # until then, no frame in motion is searched
        self._locate_meanwhile: Callable[[View, Array, Any], Fixation] | None = None
        self._slow = SlowOutputs(self, given.mosaic_period_s)
        self._points = KnownPoints(self, lambda: self._state.base_frame, self._learn_point)
        self._checks = Checks(self, self._worker, self._learners, lambda: self.learner)
        path = given.calibration_path(self.get_namespace())
        self._files = Files(self, self, self._worker, path, given.save_period_s)
        try:
            self.adopt(self.read(path) if is_there(path) else None)
        except (ValueError, OSError) as error:
            raise StartError(f"{error}. Move it away, or name another calibration_file") from error
        if self.learner.size:
            self.get_logger().info(f"loaded {path}")
        self._marker: Marker | None = None
        if given.marker_link and self.learner.is_arm:
            raise StartError("an arm needs no marker_link: its own moves place its camera")
        if given.marker_link:
            self._marker = Marker(
                self, given.marker_link, lambda: self._state, self._points, self._learn_point
            )
        self._commands = Polled(
            self,
            HeadCommand,
            "head_command",
            qos.LATCHED,
            self._on_command,
            lambda: not self._is_following,
        )
        self.create_timer(_RESTING_PERIOD_S, self._on_tick)
        self.create_service(
            SetBool, "freeze", self._on_freeze, callback_group=ReentrantCallbackGroup()
        )
        Diagnostics(self, self._health)

    def destroy_node(self) -> None:
        if self._marker:
            self._marker.close()
        self._stand_in.close()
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
        self.learner = learner or self._learners.new()
        self._finished_move = 0
        self._obstacle = ""
        self._state = LearnerState.of(self.learner, self._given.base_frame)
        self._recorder: Recorder | None = None
        for stream in self._streams:
            stream.restart()
        self._points.forget()
        self._apply_mask()
        self._update(always=True)

    @property
    def mirrored(self) -> list[bool]:
        return [stream.mirrored for stream in self._streams]

    def calibrated_urdf(self) -> str:
        joints = self._command.joint_names if self._command else ("pan", "tilt")
        return self._learners.calibrated_urdf(self.learner, joints)

    def _apply_mask(self) -> None:
        """The mask is drawn on the first camera's own frame."""
        mask = np.fliplr(self._mask) if self._mask is not None and self.mirrored[0] else self._mask
        self.learner.mask = mask
        if mask is not None:
            self._outputs.mask(mask)

    @property
    def _is_following(self) -> bool:
        """All that can wait then does, since the planner needs the processor."""
        return time.monotonic() - self._pursued_s < PURSUIT_S

    def _on_command(self, command: HeadCommand) -> None:
        before = self._command
        self._command = command
        self._checks.note_command(command)
        self._pursued_s = time.monotonic() if command.is_pursuit else -math.inf
        for stream in self._streams:
            stream.wakes |= not command.is_pursuit
        if not before or any(getattr(before, name) != getattr(command, name) for name in _OF_HEAD):
            self._update(always=not before)

    async def _on_freeze(self, request: SetBool.Request, _: object) -> SetBool.Response:
        self._learning = not request.data
        await self._worker.idle()  # so that nothing is learned after the answer
        self._publish_model()
        return SetBool.Response(success=True, message="learning" if self._learning else "frozen")

    def _check_camera(self, stream: Stream, frame: HeadFrame) -> None:
        if frame.mirrored != stream.mirrored:
            stream.mirrored = frame.mirrored
            self._apply_mask()
        if (size := (frame.width, frame.height)) != stream.size:
            stream.size = size
            if self._mismatch(self.learner) and self.learner.fixations <= 1:
                self.adopt(None)  # one picture is no loss
            self._update()

    def _mismatch(self, learner: Learner) -> str:
        """A sentence if the learner is of another camera mode."""
        for stream in self._streams if learner.size else ():
            learned = learner.belief.of(stream.camera).size
            sent = stream.size
            is_guess = self._streams[1:] and not (learner.calibrated or stream.is_known)
            scales = sent and learner.belief.model == "spherical" and is_resized(sent, learned)
            if sent and not (is_guess or scales) and learned != sent:
                camera = f"camera {stream.camera + 1}" if self._streams[1:] else "the camera"
                words = "the calibration is for frames of {}x{}, but {} sends {}x{}"
                return words.format(*learned, camera, *sent)
        return ""

    def _find_obstacle(self) -> str:
        if mismatch := self._mismatch(self.learner):
            return f"{mismatch}: restore that mode, or call reset to calibrate this one"
        head = self.learner.description
        command = self._command
        if head and command and tuple(command.joint_names) != head.joints:
            return (
                f"the planner moves {list(command.joint_names)}, but the URDF's head is"
                f" {list(head.joints)}: give both nodes the same camera_frame and joints"
            )
        if command and len(command.posture) != len(self.learner.limits):
            return (
                f"the planner moves {list(command.joint_names)}, but without a URDF a head has two"
                " joints: set camera_frame"
            )
        return ""

    # What the other nodes are told

    def _update(self, always: bool = False) -> None:
        """Brings the learner and the other nodes up to date. The end of each job calls it too."""
        if self._worker.busy:
            return
        if (command := self._command) and len(command.posture) == len(self.learner.limits):
            limits = np.column_stack([command.lower_limits_rad, command.upper_limits_rad])
            self.learner.limits = limits
        old = self._state
        new = LearnerState.of(self.learner, self._given.base_frame)
        obstacle = self._find_obstacle()
        move = self._last_finished_move()
        if always or (new, obstacle, move) != (old, self._obstacle, self._finished_move):
            self._state = new
            self._obstacle = obstacle
            self._finished_move = move
            self._publish_model()
        if old.alarmed or new.alarmed:
            self._alarmed_s = self._stopwatch.now_s()
        if new.mistake and not old.mistake:
            self.get_logger().warning(new.mistake)
        if new.calibrated and not old.calibrated:  # rather than lose it to a power cut
            self._files.save_soon()
        self._files.save_if_due()

    def _last_finished_move(self) -> int:
        move = self._streams[0].finished_move
        now_s = self._stopwatch.now_s()
        awaited = any(stream.is_awaited(move, now_s) for stream in self._streams)
        return self._finished_move if awaited else move

    def _publish_model(self) -> None:
        for stream, camera in zip_longest(self._streams, self._state.cameras):
            stream.outputs.set_lens(None if self._obstacle else camera)
        self._slow.outdate(self._state)
        has_limits = bool(self._command or self._state.fixations)
        self._outputs.model(
            self._state, self._finished_move, self._learning, self._obstacle, has_limits
        )

    def _health(self) -> Health:
        state = self._state
        files = self._files
        saved = "saved" if files.path.exists() and not files.unsaved else "not saved yet"
        values = {
            **state.figures,
            "learning": self._learning,
            "calibration file": f"{files.path} ({saved})",
        }
        if problem := self._obstacle or (state.fault and state.status) or files.problem:
            return Health(ERROR, problem, values)
        now_s = self._stopwatch.now_s()
        if silent := next((each for each in self._streams if each.is_silent(now_s)), None):
            source = camera_topic(silent.camera, "image_subscriber")
            return Health(WARN, f"waiting for frames from {source}", values)
        if not self._streams[0].last[0]:
            return Health(WARN, "waiting for saccade_planner to tell where the head is", values)
        if state.alarmed or now_s - self._alarmed_s < _CHANGE_WARNING_S:
            return Health(WARN, "lasting surprise: the head or the room has changed", values)
        if self._recording_error:
            return Health(WARN, self._recording_error, values)
        if state.calibrated and state.verified and not (state.disagreement or state.mistake):
            if self._marker and (complaint := self._marker.complaint()):
                return Health(WARN, complaint, values)
            return Health(OK, "calibrated, and confirmed by the pictures", values)
        return Health(WARN, state.status, values)

    # The frames

    def _on_tick(self) -> None:
        for command in self._commands:
            self._on_command(command)
        for stream in self._streams:
            stream.wakes = stream.is_due = True
            if self._is_following:
                stream.poll()
            if not self._worker.busy and (lens := stream.newly_stated_lens()):
                self.learner.assume(lens, stream.camera)
                self._update()
        if self._last_finished_move() != self._finished_move:  # a camera has been given up
            self._update()
        self._files.gives_way = self._is_following
        if not self._is_following:
            self._files.save_if_due()
            self._slow.start_what_is_due(None if self._worker.busy else self.learner)

    def _on_frame(self, stream: Stream, frame: HeadFrame) -> None:
        for command in self._commands:
            self._on_command(command)
        stream.heard_s = now_s = self._stopwatch.now_s()
        if not self._worker.busy:
            self._check_camera(stream, frame)
            self._catch_up(stream)
        stream.outputs.camera_info(frame)
        move = frame.move_id
        phase = frame.phase
        is_done = phase == HeadFrame.SETTLED and move == stream.finished_move
        is_fixation = phase == HeadFrame.SETTLED and not is_done and not self._worker.busy
        is_fixation = is_fixation and self._is_usable(stream, frame) and not self._is_following
        may_retry = is_fixation and stream.tries < _TRIES
        if may_retry and stream.view_of(frame).quality is Quality.COVERED:
            stream.tries += 1
            return
        if phase == HeadFrame.MOVING:
            self._on_moving(stream, frame, now_s)
        elif is_fixation or (move, phase) != stream.last or stream.is_due:
            self._on_resting(stream, frame, now_s, is_fixation)
        if not stream.camera:
            self._points.note(frame, stream.seen.gaze if stream.seen else None)
        is_latest = self._command and self._command.move_id == move
        stream.wakes = not (is_done and is_latest) or stream.outputs.wants_every_frame
        if self._is_following:
            stream.wakes = stream.outputs.wants_every_frame or stream.outputs.has_readers

    def _catch_up(self, stream: Stream) -> None:
        """Only both ends of a move tell a base that drove from a head that has changed."""
        if stream.skipped and self._state.calibrated:
            self._locate(stream, stream.skipped.popleft(), is_fixation=False, wait_s=0)
        else:
            stream.skipped.clear()

    def _on_moving(self, stream: Stream, frame: HeadFrame, now_s: float) -> None:
        """A detector may point into any frame of the first camera, so each needs a gaze.

        The motors give those of a pursuit, and all that the processor has no time for.
        """
        is_due = stream.is_due
        stream.is_due = False
        stream.last = (frame.move_id, frame.phase)
        stream.seen = None
        is_first = not stream.camera
        has_time = now_s >= self._pausing_s and not self._worker.busy
        if not self._is_usable(stream, frame):
            if is_due:
                self._tell(stream, frame, None)
        elif is_first and has_time and not self._is_following:
            self._locate(stream, frame, is_fixation=False)
        elif (is_first or is_due) and self._state.sizes[stream.camera] == stream.size:
            gaze = self._state.belief.of(stream.camera).expect(trail_of(frame))
            stream.outputs.gaze(self._state, frame, gaze)

    def _on_resting(
        self, stream: Stream, frame: HeadFrame, now_s: float, is_fixation: bool
    ) -> None:
        if (frame.move_id, frame.phase) != stream.last:
            stream.last = (frame.move_id, frame.phase)
            stream.seen = None
        stream.is_due = False
        seen = stream.seen
        is_recent = stream.has_seen_rest and now_s - stream.located_s < _RECHECK_S
        is_fresh = seen and seen.trusted and is_recent
        is_settled = frame.phase == HeadFrame.SETTLED
        if seen and is_settled and not is_fixation and (is_fresh or self._worker.busy):
            self._tell(stream, frame, seen)
        elif not (stream.camera and self._worker.busy):  # the planner listens for the first only
            stream.located_s = now_s
            stream.has_seen_rest |= not self._worker.busy
            self._locate(stream, frame, is_fixation)

    def _is_usable(self, stream: Stream, frame: HeadFrame) -> bool:
        same_mode = (frame.width, frame.height) == stream.size
        placed = frame.phase == HeadFrame.SETTLED or self._state.calibrated
        of_this_head = self._command and len(frame.posture) == len(self._state.limits)
        return bool(of_this_head and same_mode and placed) and not self._obstacle

    def _locate(
        self, stream: Stream, frame: HeadFrame, is_fixation: bool, wait_s: float = _SEARCH_WAIT_S
    ) -> None:
        """And if it is a move's frame, learns from it. One that nobody waits for gets no gaze."""
        if not self._is_usable(stream, frame):
            self._tell(stream, frame, None)
            return
        if not self._worker.busy:
            self._start_recording()
        if self._worker.busy:
            self._locate_quickly(stream, frame)
            return
        view = stream.view_of(frame)
        trail = trail_of(frame)
        began_s = self._stopwatch.now_s()
        base_pose = self._base_poses.at(nanoseconds(frame.exposed))

        def has_located(located: LocatedFrame[Any]) -> None:
            stream.is_known, now_s = True, self._stopwatch.now_s()
            self._pausing_s = now_s + (now_s - began_s) * (not located.at_rest)  # half of the time
            if located.at_rest or self._state.sizes[stream.camera] != view.size:
                self._update()  # ahead of the gaze, since it bears on the look in hand
            if wait_s:
                self._tell_if_current(stream, frame, located.fixation)
            if is_fixation:
                is_check = self._checks.takes(frame.move_id, view, trail)
                learning = self._learning and not is_check
                job = partial(self._learn, frame, view, located, base_pose, learning)
                self._worker.start(job, partial(self._has_learned, stream, frame))

        def locate() -> LocatedFrame[Any]:
            self.learner.rescale_for(view)
            return self.learner.locate(view, trail, frame.posture_sigma, base_pose)

        self._worker.start(locate, has_located, wait_s)

    def _locate_quickly(self, stream: Stream, frame: HeadFrame) -> None:
        is_known = stream.is_known or self._state.calibrated
        quick = self._locate_meanwhile if is_known else None
        if not quick:
            self._tell(stream, frame, None)
        elif self._stand_in.busy or self._state.sizes[stream.camera] != stream.size:
            self._publish_model()  # there is no gaze to tell, but the planner hears a sign of life
        else:
            job = partial(quick, stream.view_of(frame), trail_of(frame), frame.posture_sigma)
            self._stand_in.start(job, partial(self._tell_if_current, stream, frame), _SEARCH_WAIT_S)

    def _tell_if_current(self, stream: Stream, frame: HeadFrame, seen: Fixation) -> None:
        if stream.last == (frame.move_id, frame.phase):
            self._tell(stream, frame, seen)

    def _tell(self, stream: Stream, frame: HeadFrame, seen: Fixation | None) -> None:
        stream.seen = seen
        stream.outputs.gaze(self._state, frame, seen.gaze if seen else None)
        if seen:
            stream.outputs.quality(frame, seen)

    # The worker's jobs

    def _hand_over(self) -> None:
        self._locate_meanwhile = self.learner.locator() if self.learner.size else None

    def _learn(
        self,
        frame: HeadFrame,
        view: View,
        located: LocatedFrame[Any],
        base_pose: Array | None,
        learning: bool,
    ) -> Fixation:
        fixation = self.learner.learn(located) if learning else located.fixation
        trail = trail_of(frame)
        positions = None
        if fixation.learned and len(frame.positions) and not view.camera:
            positions = np.array(frame.positions)
            self.learner.observe_joints(trail[-1], positions)
        try:
            if self._recorder:
                self._recorder.add(view, trail, self.learner.limits, learning, base_pose, positions)
        except RecordingError as error:
            self._recorder = None
            self._recording_error = str(error)
        return fixation

    def _has_learned(self, stream: Stream, frame: HeadFrame, fixation: Fixation) -> None:
        stream.finished_move = frame.move_id
        stream.tries = 0
        # The first picture is taken unasked, and a file of it alone would only be in the way.
        self._note_learning(fixation.learned and self.learner.fixations > 1)
        stream.outputs.fixation(frame, fixation)

    def _note_learning(self, is_worth_saving: bool) -> None:
        self._files.unsaved |= is_worth_saving
        for stream in self._streams:
            stream.located_s = -math.inf  # the gaze has changed with the model
        self._update(always=True)

    async def _learn_point(self, u: float, v: float, point: Array, gaze: Gaze) -> str:
        def learn() -> str | ValueError:
            observe = self.learner.observe_marker if point.ndim == 2 else self.learner.observe_point
            try:
                return observe(u, v, point, gaze)
            except ValueError as error:
                return error

        await self._worker.idle()
        if self._obstacle or self._state.fault or not self._learning:
            raise ValueError(self._obstacle or self._state.fault or "learning is frozen")
        outcome = await self._worker.run(
            learn, lambda said: self._note_learning(isinstance(said, str))
        )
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

        folder = self._given.record_folder
        if folder and not (self._recorder or self._recording_error):
            self._worker.start(start, lambda _: self._update())


def main() -> None:
    run(Estimator)
