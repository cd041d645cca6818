"""How the attempt to calibrate is going: what the last pictures lacked, and when to begin again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Coverage, Quality
from learn_to_look.estimation.spherical.matching.registrar import Registration
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.estimation.spherical.symptoms import ERRATIC_RAD, Symptoms, unexplained
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array

_BARREN = (Quality.FEATURELESS, Quality.UNRECOGNISED, Quality.DISPLACED)
_FALSE_START = 4  # unlinked pictures, after which a few links are not worth building on
_ABSURD_MISFIT = 0.1
_ABSURD_VIEW_RAD = np.radians(4.5)
_REPEAT_FADING = 1.3  # for each picture that shows no repeat


class Attempt:
    """Is shown each picture that is taken at rest, also one that cannot be learned from."""

    def __init__(self, cameras: int) -> None:
        self._failures = 0
        self._frames = 0
        self._problem = ""
        self._symptoms = [Symptoms() for _ in range(cameras)]

    def coverage(self, stay: Stay) -> Coverage:
        cause = "" if stay.belief.calibrated else self._why_not_calibrated(stay)
        restless = [each.sentence for each in stay.proposals if each.moves_base]
        return replace(
            stay.room.coverage(stay.belief),
            failures=self._failures,
            problem=self._problem,
            frames=self._frames,
            cause=cause or "".join(restless) or unexplained(stay.belief) * stay.belief.calibrated,
        )

    def note(self, stay: Stay, view: View, trail: Array, found: Registration) -> bool:
        """Tells the stay where not to look. True if its first links are not worth building on."""
        room = stay.room
        belief = stay.belief
        trusted = found.quality is Quality.GOOD
        self._failures = 0 if trusted else self._failures + 1
        self._problem = "" if trusted else found.quality.value
        self._frames += not view.camera
        room.repeat_rad = min(_REPEAT_FADING * room.repeat_rad, found.repeat_rad)
        if found.quality in _BARREN and not view.camera:
            room.blanks.append(trail)
        if belief.calibrated or view.quality is not Quality.GOOD:
            return False
        self._symptoms[view.camera].note(view, trail[-1], found)
        room.repeat_rad = min(room.repeat_rad, view.repeat_px / belief.of(view.camera).focal_px)
        room.unlinked += bool(room.keyframes.linked) and not trusted
        if _is_false_start(stay):
            self._failures = _FALSE_START  # which sends the search afar
            return True
        if found.quality is Quality.UNPLACED and not room.keyframes.linked:
            stay.anchor(view, trail)
        return False

    def _why_not_calibrated(self, stay: Stay) -> str:
        keyframes = stay.room.keyframes
        count = len(self._symptoms)
        for camera, symptoms in enumerate(self._symptoms):
            idle = count > 1 and keyframes.linked > _FALSE_START and not keyframes.of(camera)
            if cause := symptoms.cause(stay.belief) or "it gives no picture that matches" * idle:
                return f"camera {camera + 1}: " * (count > 1) + cause
        return ""


def _is_false_start(stay: Stay) -> bool:
    """Links on things that move make the servos seem erratic, or the lens very long."""
    belief = stay.belief
    linked = stay.room.keyframes.linked
    sound = linked * (belief.noise_variances.max() < ERRATIC_RAD**2)
    absurd = belief.misfit > _ABSURD_MISFIT or belief.lens.view_rad.max() < _ABSURD_VIEW_RAD
    return bool(
        stay.room.unlinked >= _FALSE_START + sound / 2 or (absurd and linked >= _FALSE_START)
    )
