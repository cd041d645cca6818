"""What the estimator reports on /diagnostics."""

from __future__ import annotations

from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, Health
from learn_to_look.nodes.estimator.files import Files
from learn_to_look.nodes.estimator.marker import Marker
from learn_to_look.nodes.estimator.recording import Recording
from learn_to_look.nodes.estimator.session import Session

_CHANGE_WARNING_S = 10.0  # long enough for a person to see it on /diagnostics


class HealthCheck:
    """Picks the most pressing of the estimator's problems. It does not touch the learner."""

    def __init__(
        self,
        session: Session,
        stopwatch: Stopwatch,
        files: Files,
        recording: Recording,
        marker: Marker | None,
    ) -> None:
        self._session = session
        self._stopwatch = stopwatch
        self._files = files
        self._recording = recording
        self._marker = marker

    def check(self) -> Health:
        state = self._session.state
        values = self._values()
        if error := self._error():
            return Health(ERROR, error, values)
        if warning := self._warning():
            return Health(WARN, warning, values)
        if not (state.calibrated and state.verified) or state.disagreement or state.mistake:
            return Health(WARN, state.status, values)
        if self._marker and (warning := self._marker.warning()):
            return Health(WARN, warning, values)
        return Health(OK, "calibrated, and confirmed by the pictures", values)

    def _values(self) -> dict[str, object]:
        path = self._files.path
        if not path.exists():
            saved = "not saved yet"
        elif self._session.is_unsaved:
            saved = "the newest changes are not saved yet"
        else:
            saved = "saved"
        return {
            **self._session.state.figures,
            "learning": self._session.is_learning,
            "calibration file": f"{path} ({saved})",
        }

    def _error(self) -> str:
        session = self._session
        if session.obstacle:
            return session.obstacle
        if session.state.fault and session.state.status:
            return session.state.status
        return self._files.problem

    def _warning(self) -> str:
        session = self._session
        now_s = self._stopwatch.now_s()
        for stream in session.streams:
            if stream.is_silent(now_s):
                return f"waiting for frames from {camera_topic(stream.camera, 'image_subscriber')}"
        if not session.streams[0].stage.move_id:
            return "waiting for saccade_planner to tell where the head is"
        if session.state.alarmed or now_s - session.alarmed_s < _CHANGE_WARNING_S:
            return "lasting surprise: the head or the room has changed"
        return self._recording.error
