"""Records the fixations in `record_folder`, for `learn-to-look replay`."""

from __future__ import annotations

from pathlib import Path

from rclpy.node import Node

from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.estimator.session import Session
from learn_to_look.offline.recording import Recorder, RecordingError


class Recording:
    """The recording of the learner in use. After an error, nothing more is recorded."""

    def __init__(self, node: Node, session: Session, folder: str) -> None:
        self.error = ""
        self._node = node
        self._session = session
        self._folder = folder
        self._recorder: Recorder | None = None

    def restart(self) -> None:
        """Ends the recording, so that the next learner gets one of its own."""
        self._recorder = None

    def start_if_needed(self) -> None:
        """Has the worker, which must be idle, open a recording if one is wanted and missing."""
        if self._folder and not (self._recorder or self.error):
            self._session.worker.start(self._open, lambda _: self._session.update())

    def add(
        self,
        view: View,
        trail: Array,
        is_learning: bool,
        base_pose: Array | None,
        positions: Array | None,
    ) -> None:
        """Writes a fixation, if a recording is open. Call it on the worker's thread."""
        if not self._recorder:
            return
        limits = self._session.learner.limits
        try:
            self._recorder.add(view, trail, limits, is_learning, base_pose, positions)
        except RecordingError as error:
            self._recorder = None
            self.error = str(error)

    def _open(self) -> None:
        try:
            self._recorder = Recorder(Path(self._folder).expanduser(), self._session.learner)
            self._node.get_logger().info(f"recording to {self._recorder.folder}")
        except RecordingError as error:
            self.error = str(error)
