"""Decides for each frame whether it is searched, learned from, or answered without a search."""

from __future__ import annotations

from learn_to_look_interfaces.msg import HeadFrame

from learn_to_look.estimation.results import Quality
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.messages import trail_of
from learn_to_look.nodes.common.pursuit import PursuitMonitor
from learn_to_look.nodes.estimator.known_points import KnownPoints
from learn_to_look.nodes.estimator.locator import Locator
from learn_to_look.nodes.estimator.session import Session
from learn_to_look.nodes.estimator.streams import Stage, Stream

_RECHECK_S = 2.0  # for so long, a trusted frame stands for the later ones of the same rest
_COVERED_RETRIES = 3  # for a move's frame, since a hand in front of the lens may pass


class FrameRouter:
    """Gives each frame as little work as it needs. It runs on the node's thread."""

    def __init__(
        self,
        session: Session,
        stopwatch: Stopwatch,
        locator: Locator,
        points: KnownPoints,
        pursuit: PursuitMonitor,
    ) -> None:
        self._session = session
        self._worker = session.worker
        self._stopwatch = stopwatch
        self._locator = locator
        self._points = points
        self._pursuit = pursuit

    def route(self, stream: Stream, frame: HeadFrame) -> None:
        """Handles a camera's newest frame."""
        now_s = self._stopwatch.now_s()
        stream.heard_s = now_s
        if not self._worker.busy:
            self._session.note_camera_mode(stream, frame)
            self._catch_up(stream)
        stream.outputs.publish_camera_info(frame)

        is_settled = frame.phase == HeadFrame.SETTLED
        is_move_finished = is_settled and frame.move_id == stream.finished_move
        is_fixation = is_settled and not is_move_finished and self._can_learn_from(stream, frame)
        may_retry = is_fixation and stream.retries < _COVERED_RETRIES
        if may_retry and stream.view_of(frame).quality is Quality.COVERED:
            stream.retries += 1
            return

        if frame.phase == HeadFrame.MOVING:
            self._route_moving(stream, frame, now_s)
        elif is_fixation or Stage.of(frame) != stream.stage or stream.is_gaze_due:
            self._route_resting(stream, frame, now_s, is_fixation)
        if stream.is_first:
            self._points.note(frame, stream.seen.gaze if stream.seen else None)
        stream.wakes_node = self._needs_next_frame(stream, frame, is_move_finished)

    def _can_learn_from(self, stream: Stream, frame: HeadFrame) -> bool:
        if self._worker.busy or self._pursuit.is_active:
            return False
        return self._session.can_use(stream, frame)

    def _needs_next_frame(self, stream: Stream, frame: HeadFrame, is_move_finished: bool) -> bool:
        """Returns whether the next frame is worth waking the node for before the next tick."""
        if stream.outputs.wants_every_frame:
            return True
        if self._pursuit.is_active:
            return stream.outputs.has_readers
        command = self._session.command
        is_latest_move = command is not None and command.move_id == frame.move_id
        return not (is_move_finished and is_latest_move)

    def _catch_up(self, stream: Stream) -> None:
        """Locates a frame of the oldest rest that passed while the learner was busy.

        It takes both ends of a move to tell a base that drove from a head that has changed.
        """
        if stream.skipped and self._session.state.calibrated:
            self._locator.locate(stream, stream.skipped.popleft(), is_late=True)
        else:
            stream.skipped.clear()

    def _route_moving(self, stream: Stream, frame: HeadFrame, now_s: float) -> None:
        """Publishes a gaze for each frame of the first camera, since a detector may refer to any.

        During a pursuit, and whenever there is no time to search, the gaze is predicted from the
        motors. Further cameras get one gaze for each tick.
        """
        state = self._session.state
        is_gaze_due = stream.is_gaze_due
        stream.is_gaze_due = False
        stream.stage = Stage.of(frame)
        stream.seen = None
        if not self._session.can_use(stream, frame):
            if is_gaze_due:
                stream.report(state, frame, None)
        elif stream.is_first and self._locator.has_time(now_s) and not self._pursuit.is_active:
            self._locator.locate(stream, frame)
        elif (stream.is_first or is_gaze_due) and state.sizes[stream.camera] == stream.size:
            gaze = state.belief.of(stream.camera).expect(trail_of(frame))
            stream.outputs.publish_gaze(state, frame, gaze)

    def _route_resting(
        self, stream: Stream, frame: HeadFrame, now_s: float, is_fixation: bool
    ) -> None:
        """Repeats the last result of this rest if that will do, or else has the frame located."""
        stage = Stage.of(frame)
        if stage != stream.stage:
            stream.stage = stage
            stream.seen = None
        stream.is_gaze_due = False
        if not is_fixation and self._can_repeat_result(stream, frame, now_s):
            stream.report(self._session.state, frame, stream.seen)
        elif stream.is_first or not self._worker.busy:  # the planner waits for the first only
            stream.located_s = now_s
            if not self._worker.busy:
                stream.has_seen_rest = True
            self._locator.locate(stream, frame, is_fixation=is_fixation)

    def _can_repeat_result(self, stream: Stream, frame: HeadFrame, now_s: float) -> bool:
        if not stream.seen or frame.phase != HeadFrame.SETTLED:
            return False
        is_recent = stream.has_seen_rest and now_s - stream.located_s < _RECHECK_S
        return self._worker.busy or (stream.seen.trusted and is_recent)
