"""Tells a lasting change from a passing surprise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.results import Fixation, Quality
from learn_to_look.geometry.arrays import Array

# Someone may fill the view for a while, but only a changed head shows the room in the wrong place.
_SUSPICION = {Quality.DISPLACED: 1.0, Quality.UNRECOGNISED: 0.4}
_RELIEF = 0.7
_LASTING, _LASTING_ON_TRIAL = 3.0, 1.6
_CONFIRMATIONS = 2
_CONFIRMATIONS_AFTER_CHANGE = 4
_TELLING_MOVE_RAD = np.radians(2)  # a shorter one would fit a wrong gain too


@dataclass
class ChangeDetector:
    """A leaky sum of surprises. Frames of one posture count once, however long the head stays."""

    confirmations_due: int = 0
    suspicion: float = 0.0
    displaced: bool = False  # the motors are in sigma, and not only the room
    _posture: Array | None = None
    _confirmed_pose: Array | float = np.inf

    @classmethod
    def on_trial(cls, changed: bool) -> ChangeDetector:
        return cls(_CONFIRMATIONS_AFTER_CHANGE if changed else _CONFIRMATIONS)

    @property
    def lasting(self) -> bool:
        return self.suspicion >= (_LASTING_ON_TRIAL if self.confirmations_due else _LASTING)

    def note(self, fixation: Fixation) -> None:
        confirms = fixation.trusted and fixation.gaze.registered
        if not (confirms or fixation.quality in _SUSPICION):
            return
        if self._posture is not None and np.array_equal(self._posture, fixation.gaze.posture):
            return
        self._posture = fixation.gaze.posture
        if confirms:
            self.suspicion = max(self.suspicion - _RELIEF, 0.0)
            self.displaced &= self.suspicion > 0
            moved_rad = np.linalg.norm(fixation.gaze.pose - self._confirmed_pose)
            if self.confirmations_due and not self.suspicion and moved_rad > _TELLING_MOVE_RAD:
                self.confirmations_due -= 1
                self._confirmed_pose = fixation.gaze.pose
        else:
            self.suspicion = min(self.suspicion + _SUSPICION[fixation.quality], 2 * _LASTING)
            self.displaced |= fixation.quality is Quality.DISPLACED
