"""Tells a lasting surprise from a passing one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.spherical.changes.surprise import Surprise
from learn_to_look.estimation.spherical.matching.alignment import LEAST_MATCHES
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.matching.registrar import Registration
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import log

TELLING_MOVE_RAD = np.radians(2)  # a shorter one would fit a wrong gain too
CONFIRMATIONS = 2  # poses, a telling move apart

# Someone may fill the view for a while, but only a change shows the room in the wrong place.
_SUSPICION = {Quality.DISPLACED: 1.0, Quality.UNRECOGNISED: 0.4}
_RELIEF = 0.7  # for a frame that agrees: one surprise in three never adds up
_RELIEF_BY_EDGES = 0.35  # they agree with any slide along them, and with any zoom about them
_LASTING = 3.0  # the suspicion that raises the alarm
_LASTING_ON_TRIAL = 1.6  # the same, for a calibration that is not yet confirmed
_STRICT_FIXATIONS = 4  # in a new room, lest a small change of the head pass for a drive


@dataclass
class ChangeDetector:
    """A leaky sum of surprises. Frames of one posture count once, however long the head stays."""

    confirmations_due: int = 0  # of a calibration that was loaded
    strict_for: int = 0  # fixations, for which the motors are judged more strictly
    suspicion: float = 0.0
    surprise: Surprise | None = None  # the last, until the room agrees with the head again
    _posture: Array | None = None
    _confirmed_pose: Array | float = np.inf

    @property
    def lasting(self) -> bool:
        """Whether the surprises have added up to an alarm."""
        return self.suspicion >= (_LASTING_ON_TRIAL if self.confirmations_due else _LASTING)

    @property
    def repeated(self) -> bool:
        """Whether there are more surprises than one drive explains."""
        return self.suspicion >= _LASTING_ON_TRIAL

    def note(self, prediction: Prediction, found: Registration) -> None:
        """Updates the suspicion by a frame that was taken at rest."""
        posture = prediction.trail[-1]
        is_surprising = found.contradicts or found.shows_parallax
        # A surprise that was measured is not replaced by a guess.
        if is_surprising and (found.alignments or not self.surprise):
            self.surprise = Surprise.of(prediction, found)
        # Stripes and curtains match in the wrong place too, but leave parallax.
        if not (found.confirms or found.contradicts) or (found.shows_parallax and self.suspicion):
            return
        if self._posture is not None and np.array_equal(self._posture, posture):
            return
        self._posture = posture
        if found.contradicts:
            self.suspicion = min(self.suspicion + _SUSPICION[found.quality], 2 * _LASTING)
        else:
            self._note_agreement(found)

    def _note_agreement(self, found: Registration) -> None:
        # In a new room two frames have agreed, and the first one's surprise is explained.
        frames = 2 if found.new_room else 1
        pose = log(found.R_world_camera)
        is_pinned = any(alignment.corners >= LEAST_MATCHES for alignment in found.alignments)
        relief = _RELIEF if is_pinned or found.new_room else _RELIEF_BY_EDGES
        self.suspicion = max(self.suspicion - frames * relief, 0.0)
        if not (self.suspicion or found.shows_parallax):
            self.surprise = None
        self.strict_for = _STRICT_FIXATIONS if found.new_room else max(self.strict_for - 1, 0)
        if not self.suspicion and np.linalg.norm(pose - self._confirmed_pose) > TELLING_MOVE_RAD:
            self.confirmations_due = max(self.confirmations_due - frames, 0)
            self._confirmed_pose = pose
