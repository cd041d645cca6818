"""Finds the gaze of a frame, and learns from it, on threads other than the node's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import HeadFrame
from rclpy.node import Node

from learn_to_look.estimation.model import LocatedFrame
from learn_to_look.estimation.results import Fixation
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common.base_poses import BasePoses
from learn_to_look.nodes.common.clock import Stopwatch, nanoseconds
from learn_to_look.nodes.common.messages import trail_of
from learn_to_look.nodes.estimator.checks import Checks
from learn_to_look.nodes.estimator.recording import Recording
from learn_to_look.nodes.estimator.session import Session
from learn_to_look.nodes.estimator.streams import Stage, Stream
from learn_to_look.nodes.estimator.worker import Worker

_SEARCH_WAIT_S = 0.3  # for a frame's search, before quick answers on later frames stand in for it


class Locator:
    """Runs the learner's `locate` and `learn` as the worker's jobs, and publishes their results.

    While the worker is busy, a second thread locates frames in a copy of the room.
    """

    def __init__(
        self,
        node: Node,
        session: Session,
        stopwatch: Stopwatch,
        base_poses: BasePoses,
        checks: Checks,
        recording: Recording,
    ) -> None:
        self._session = session
        self._worker = session.worker
        self._stopwatch = stopwatch
        self._base_poses = base_poses
        self._checks = checks
        self._recording = recording
        self._copy_worker = Worker(node)
        self._search_copy: Callable[[View, Array, Any], Fixation] | None = None
        self._paused_until_s = -math.inf

    def close(self) -> None:
        self._copy_worker.close()

    def copy_room(self) -> None:
        """Takes the copy that is searched during a job. Call it before each of the worker's."""
        learner = self._session.learner
        self._search_copy = learner.locator() if learner.size else None

    def has_time(self, now_s: float) -> bool:
        """Returns whether there is time to search a frame that was exposed in motion."""
        return now_s >= self._paused_until_s and not self._worker.busy

    def locate(
        self, stream: Stream, frame: HeadFrame, *, is_fixation: bool = False, is_late: bool = False
    ) -> None:
        """Locates a frame and publishes its gaze. A fixation is then learned from.

        A late frame is only shown to the learner: nobody waits for its search, or for its gaze.
        """
        if not self._session.can_use(stream, frame):
            stream.report(self._session.state, frame, None)
            return
        if not self._worker.busy:
            self._recording.start_if_needed()  # which occupies the worker
        if self._worker.busy:
            self._locate_in_copy(stream, frame)
        else:
            self._locate_in_learner(stream, frame, is_fixation, is_late)

    def _locate_in_learner(
        self, stream: Stream, frame: HeadFrame, is_fixation: bool, is_late: bool
    ) -> None:
        session = self._session
        view = stream.view_of(frame)
        trail = trail_of(frame)
        began_s = self._stopwatch.now_s()
        base_pose = self._base_poses.at(nanoseconds(frame.exposed))

        def search() -> LocatedFrame[Any]:
            session.learner.rescale_for(view)
            return session.learner.locate(view, trail, frame.posture_sigma, base_pose)

        def on_located(located: LocatedFrame[Any]) -> None:
            stream.is_known = True
            now_s = self._stopwatch.now_s()
            # A pause as long as the search leaves frames in motion half of the time at most.
            pause_s = 0.0 if located.at_rest else now_s - began_s
            self._paused_until_s = now_s + pause_s
            if located.at_rest or session.state.sizes[stream.camera] != view.size:
                session.update()  # ahead of the gaze, since it bears on the current look
            if not is_late:
                self._report_if_current(stream, frame, located.fixation)
            if is_fixation:
                is_check = self._checks.keep_if_of_check(frame.move_id, view, trail)
                is_learning = session.is_learning and not is_check
                job = partial(self._learn, frame, view, located, base_pose, is_learning)
                self._worker.start(job, partial(self._on_learned, stream, frame))

        self._worker.start(search, on_located, wait_s=0 if is_late else _SEARCH_WAIT_S)

    def _locate_in_copy(self, stream: Stream, frame: HeadFrame) -> None:
        state = self._session.state
        if not self._search_copy or not (stream.is_known or state.calibrated):
            stream.report(state, frame, None)
        elif self._copy_worker.busy or state.sizes[stream.camera] != stream.size:
            self._session.publish_model()  # there is no gaze, but the planner needs a sign of life
        else:
            view = stream.view_of(frame)
            job = partial(self._search_copy, view, trail_of(frame), frame.posture_sigma)
            on_located = partial(self._report_if_current, stream, frame)
            self._copy_worker.start(job, on_located, _SEARCH_WAIT_S)

    def _report_if_current(self, stream: Stream, frame: HeadFrame, seen: Fixation) -> None:
        if stream.stage == Stage.of(frame):
            stream.report(self._session.state, frame, seen)

    def _learn(
        self,
        frame: HeadFrame,
        view: View,
        located: LocatedFrame[Any],
        base_pose: Array | None,
        is_learning: bool,
    ) -> Fixation:
        """Learns from a fixation, if `is_learning`, and records it. Runs on the worker's thread."""
        learner = self._session.learner
        fixation = learner.learn(located) if is_learning else located.fixation
        trail = trail_of(frame)
        positions = None
        if fixation.learned and len(frame.positions) > 0 and view.camera == 0:
            positions = np.array(frame.positions)
            learner.observe_joints(trail[-1], positions)
        self._recording.add(view, trail, is_learning, base_pose, positions)
        return fixation

    def _on_learned(self, stream: Stream, frame: HeadFrame, fixation: Fixation) -> None:
        stream.finished_move = frame.move_id
        stream.retries = 0
        # The first picture is taken unasked, and a file of it alone would only be in the way.
        is_worth_saving = fixation.learned and self._session.learner.fixations > 1
        self._session.note_learning(is_worth_saving)
        stream.outputs.publish_fixation(frame, fixation)
