"""Progress of a calibration: what the last pictures lacked, and when to start over."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Coverage, Quality
from learn_to_look.estimation.spherical.matching.registrar import Registration
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.estimation.spherical.symptoms import ERRATIC_RAD, Symptoms, unexplained
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array

_UNUSABLE = (Quality.FEATURELESS, Quality.UNRECOGNISED, Quality.DISPLACED)
_FALSE_START = 4  # unlinked pictures, after which a few links are not worth building on
_ABSURD_MISFIT = 0.1  # of a move
_ABSURD_VIEW_RAD = np.radians(4.5)  # a narrower field of view points to false links
_REPEAT_FADING = 1.3  # for each picture that shows no repeat


class Attempt:
    """A record of the pictures taken at rest, including those that cannot be learned from."""

    def __init__(self, cameras: int) -> None:
        self._failures = 0
        self._frames = 0
        self._problem = ""
        self._symptoms = [Symptoms() for _ in range(cameras)]

    def coverage(self, stay: Stay) -> Coverage:
        """Returns the room's coverage, with the recent failures and their likely cause."""
        return replace(
            stay.room.coverage(stay.belief),
            failures=self._failures,
            problem=self._problem,
            frames=self._frames,
            cause=self._cause(stay),
        )

    def note(self, stay: Stay, view: View, trail: Array, found: Registration) -> bool:
        """Records a picture, and marks in the stay's room where not to look.

        Returns True if the stay's first links are not worth building on.
        """
        room = stay.room
        belief = stay.belief
        trusted = found.quality is Quality.GOOD
        self._failures = 0 if trusted else self._failures + 1
        self._problem = "" if trusted else found.quality.value
        if view.camera == 0:
            self._frames += 1
        room.repeat_rad = min(_REPEAT_FADING * room.repeat_rad, found.repeat_rad)
        if found.quality in _UNUSABLE and view.camera == 0:
            room.blanks.append(trail)
        if belief.calibrated or view.quality is not Quality.GOOD:
            return False
        self._symptoms[view.camera].note(view, trail[-1], found)
        room.repeat_rad = min(room.repeat_rad, view.repeat_px / belief.of(view.camera).focal_px)
        if room.keyframes.linked and not trusted:
            room.unlinked += 1
        if _is_false_start(stay):
            self._failures = _FALSE_START  # which sends the search afar
            return True
        if found.quality is Quality.UNPLACED and not room.keyframes.linked:
            stay.anchor(view, trail)
        return False

    def forget_failures(self) -> None:
        """Counts the last pictures as good ones, once a change of the head has explained them."""
        self._failures = 0

    def _cause(self, stay: Stay) -> str:
        """Returns why the calibration stalls or fits badly, or "" if nothing shows that."""
        calibrated = stay.belief.calibrated
        if not calibrated and (cause := self._why_not_calibrated(stay)):
            return cause
        if base_motion := "".join(p.sentence for p in stay.proposals if p.moves_base):
            return base_motion
        return unexplained(stay.belief) if calibrated else ""

    def _why_not_calibrated(self, stay: Stay) -> str:
        keyframes = stay.room.keyframes
        has_several = len(self._symptoms) > 1
        for camera, symptoms in enumerate(self._symptoms):
            cause = symptoms.cause(stay.belief)
            is_idle = has_several and keyframes.linked > _FALSE_START and not keyframes.of(camera)
            if is_idle and not cause:
                cause = "it gives no picture that matches"
            if cause:
                return f"camera {camera + 1}: {cause}" if has_several else cause
        return ""


def _is_false_start(stay: Stay) -> bool:
    """Returns whether the first links seem to be false, or too few pictures link to them.

    Links on things that move make the servos seem erratic, or the lens very long.
    """
    belief = stay.belief
    linked = stay.room.keyframes.linked
    is_erratic = not belief.noise_variances.max() < ERRATIC_RAD**2
    most_unlinked = _FALSE_START if is_erratic else _FALSE_START + linked / 2
    absurd = belief.misfit > _ABSURD_MISFIT or belief.lens.view_rad.max() < _ABSURD_VIEW_RAD
    return bool(stay.room.unlinked >= most_unlinked or (absurd and linked >= _FALSE_START))
