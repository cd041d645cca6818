"""The spherical model's state, and what one fixation does to it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from learn_to_look.estimation.results import Coverage, Gaze, Panorama, Quality, Quantity
from learn_to_look.estimation.sighting import Sighting
from learn_to_look.estimation.spherical import painting, physical
from learn_to_look.estimation.spherical.album import Album
from learn_to_look.estimation.spherical.belief import FORWARD_OFFSET, SphericalBelief
from learn_to_look.estimation.spherical.bundle import refine
from learn_to_look.estimation.spherical.drawing import Drawing
from learn_to_look.estimation.spherical.links import Keyframe
from learn_to_look.estimation.spherical.mosaic import SphereMosaic
from learn_to_look.estimation.spherical.parallax import parallax_map
from learn_to_look.estimation.spherical.prediction import Prediction
from learn_to_look.estimation.spherical.prior import Prior
from learn_to_look.estimation.spherical.registration import Registrar, Registration, report
from learn_to_look.estimation.spherical.repair import Fit, repaired
from learn_to_look.estimation.spherical.vigilance import Vigilance
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import TRAIL_LENGTH
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.settings import Settings

_BARREN = (Quality.FEATURELESS, Quality.UNRECOGNISED, Quality.DISPLACED)
_LINKED_TO_TRUST = 6
_AXIS_DOUBT_TO_TRUST = 0.03
_ANCHORS = 6  # pictures kept while no two have matched
_FALSE_START = 4  # setbacks, after which a few links are not worth building on
_FALSE_CHI2 = 100.0


class SphericalModel:
    """The posterior over lens and alpha, the keyframes that it rests on, and the mosaic."""

    # What belongs to one room:
    album: Album
    drawing: Drawing
    _blanks: deque[Array]  # the trails to views that showed nothing
    _fixations: int
    _setbacks: int  # pictures with texture that could not be linked
    _next_repair: float  # in fixations
    _repeat_rad: float

    def __init__(self, settings: Settings, size: tuple[int, int], limits: Array) -> None:
        self.settings = settings
        self.prior = self._ignorant = Prior.ignorant(size, np.ptp(limits, axis=1), settings)
        middle, prior = limits.mean(1), self.prior
        forward = np.array(settings.forward_posture or middle)
        self.belief = SphericalBelief(
            size,
            prior.mean,
            prior.covariance,
            middle,
            forward,
            settings.upside_down,
            prior.noise_variances,
            prior.noise_samples,
        )
        self.gaze: Gaze | None = None
        self.changes = 0
        self._vigilance = Vigilance()
        self._recovering = False
        self._failures, self._trouble = 0, ""
        self._forget_the_room()

    @property
    def verified(self) -> bool:
        return not self._vigilance.confirmations_due and not self._vigilance.lasting

    @property
    def alarmed(self) -> bool:
        return self._vigilance.lasting or (self._recovering and not self.verified)

    def locate(self, view: View, trail: Array, slack: Array) -> Sighting:
        at_rest = not slack.any()
        prediction = Prediction(
            self.belief, self.album.keyframes, self.drawing.mosaic, view, trail, slack
        )
        on_trial = at_rest and self._recovering and not self.verified
        found = Registrar(prediction, self.settings.least_sharpness, on_trial).register(at_rest)
        R_before = exp(self.gaze.pose) if self.gaze else prediction.R_world_camera
        fixation = report(prediction, found, trail, R_before)
        if at_rest:
            self.gaze = fixation.gaze
            self._vigilance.note(fixation)
        return Sighting(view, fixation, at_rest, found)

    def admit(self, sighting: Sighting) -> bool:
        """Whether a frame is to be learned from. The others tell only that something is wrong."""
        fixation, trail = sighting.fixation, sighting.fixation.gaze.trail
        self._failures = 0 if fixation.trusted else self._failures + 1
        self._trouble = "" if fixation.trusted else fixation.reason
        self._repeat_rad = min(1.3 * self._repeat_rad, sighting.evidence.repeat_rad)
        usable = sighting.view.quality is Quality.GOOD
        if usable and not self.belief.calibrated:
            self._repeat_rad = min(self._repeat_rad, sighting.view.repeat_px / self.belief.focal_px)
        if fixation.quality in _BARREN:
            self._blanks.append(trail)
        if usable and not fixation.trusted:
            self._setbacks += bool(self.album.linked)
            false_start = self._setbacks >= _FALSE_START + self.album.linked / 2
            if self._vigilance.lasting or (false_start and not self.belief.calibrated):
                self._recover(sighting)
                return False
        if fixation.quality is Quality.UNPLACED and not self.album.linked:
            self._anchor(sighting.view, trail)
        # A sighting may have waited while the keyframes that placed it were dropped.
        ties = sighting.evidence.ties
        return fixation.trusted and all(tie.link.partner in self.album.keyframes for tie in ties)

    def update_alpha(self, sighting: Sighting) -> None:
        """Keeps the picture as a keyframe, and refits the lens and alpha on all of them."""
        found: Registration = sighting.evidence
        view, gaze, album = sighting.view, sighting.fixation.gaze, self.album
        self._fixations += 1
        if not found.ties and not album.linked and not self.belief.calibrated:
            self._anchor(view, gaze.trail)
            return
        if album.keyframes and np.array_equal(album.keyframes[-1].trail, gaze.trail):
            return  # the same move again is no new sample of the motors
        if not album.linked and not self.belief.calibrated:
            self._start_from(found.ties[0].link.partner)
        keyframe = album.add(self.belief, view, gaze.trail, found.R_world_camera)
        keyframe.links = [t.link for t in found.ties if t.link.partner in album.keyframes]
        if not self.belief.calibrated:  # the patches need a good lens
            self.belief, _ = refine(self.belief, self.prior, album.keyframes)
        album.relink(keyframe, self.belief)
        album.thin_to(self.settings.keyframes)
        if stale := album.stalest(self.belief.focal_px):
            album.relink(stale, self.belief)
        self._refit()
        if self.gaze is gaze:
            keyframe = self.album.keyframes[-1]
            pose = log(keyframe.R_world_camera)
            self.gaze = Gaze(gaze.trail, pose, keyframe.slip_covariance, bool(keyframe.links))

    def update_mosaic(self, sighting: Sighting) -> None:
        view, keyframes = sighting.view, self.album.keyframes
        placed = keyframes[-1] if keyframes[-1].view is view else sighting.evidence
        self.drawing = self.drawing.adding(view, placed.R_world_camera, keyframes, self.belief.lens)

    @property
    def coverage(self) -> Coverage:
        return replace(
            self.album.coverage(self.belief, np.reshape(self._blanks, (-1, TRAIL_LENGTH, 2))),
            fixations=self._fixations,
            failures=self._failures,
            trouble=self._trouble,
            repeat_rad=self._repeat_rad,
        )

    def summary(self) -> list[Quantity]:
        return physical.summary(self.belief)

    def predicted_view(self, gaze: Gaze) -> Array:
        return painting.view_from(self.belief, self._photographs(), exp(gaze.pose))

    def painter(self) -> Callable[[], Panorama]:
        mosaic = SphereMosaic(self.drawing.mosaic.cells.copy())
        return partial(painting.panorama, self.belief, self._photographs(), mosaic)

    def state(self) -> dict[str, Any]:
        return {
            **self.album.state(),
            **{f"prior_{name}": value for name, value in vars(self.prior).items()},
            "mosaic": self.drawing.mosaic.cells.copy(),
            "mosaic_fixations": self._fixations,
        }

    def restore(self, belief: Mapping[str, Any], state: Mapping[str, Any]) -> None:
        told = {name: getattr(self.belief, name) for name in ("forward_posture", "upside_down")}
        self.belief = replace(SphericalBelief.from_fields(belief), **told)
        self.prior = Prior(**{f.name: state[f"prior_{f.name}"][()] for f in fields(Prior)})
        self.prior.mean[FORWARD_OFFSET] = self._ignorant.mean[FORWARD_OFFSET]  # told, not learned
        self.album.restore(state, self.belief.size, state.get("mask"))
        self.drawing = Drawing(
            SphereMosaic(state["mosaic"]), self.album.keyframes, self.belief.lens
        )
        self._fixations = int(state["mosaic_fixations"])
        self._vigilance = Vigilance.on_trial(changed=False)

    def _refit(self) -> None:
        album = self.album
        self.prior = self.prior.adapted(self.belief)
        belief, chi2 = refine(self.belief, self.prior, album.keyframes)
        fit = Fit(belief, self.prior, album)
        if fit.suspect and self._fixations >= self._next_repair:
            fit, self._next_repair = repaired(fit), 1.3 * self._fixations
            belief, self.prior, self.album = fit.belief, fit.prior, fit.album
        supported = self.belief.calibrated or self.album.linked >= _LINKED_TO_TRUST
        trusted = supported and belief.axis_doubt.max() < _AXIS_DOUBT_TO_TRUST
        self.belief = replace(
            belief,
            parallax=parallax_map(self.album.keyframes, belief.lens),
            calibrated=bool(trusted),
        )
        if trusted and album is self.album and chi2[:-1].max(initial=0) > _FALSE_CHI2:
            album.drop([album.keyframes[int(chi2[:-1].argmax())]])

    def _anchor(self, view: View, trail: Array) -> None:
        """Until two pictures have matched, any of the last few may be the one to build on."""
        self.album.drop(self.album.keyframes[: 1 - _ANCHORS])
        if not self.prior.borrowed:
            self.belief = replace(self.belief, reference_posture=trail[-1])
        pose = self.belief.motors.after(trail).R_world_camera
        self.drawing = Drawing.of(
            [self.album.add(self.belief, view, trail, pose)], self.belief.lens
        )

    def _start_from(self, anchor: Keyframe) -> None:
        """Makes one anchor the first keyframe."""
        self.album.drop(each for each in self.album.keyframes if each is not anchor)
        if not self.prior.borrowed:
            self.belief = replace(self.belief, reference_posture=anchor.trail[-1])

    def _recover(self, sighting: Sighting) -> None:
        """Gives up the least that can explain the surprise: the room, the mounting, or all."""
        belief, again = self.belief, self._recovering and not self.verified
        remounted = again and self._vigilance.displaced
        if not belief.calibrated or (remounted and self.prior.gains.any()):
            self.prior = self._ignorant
        elif remounted:
            self.prior = self.prior.remounted(belief)
        else:
            self.prior = self.prior.inheriting(belief)
        prior = self.prior
        self.belief = replace(
            belief,
            mean=prior.mean,
            covariance=prior.covariance,
            noise_variances=prior.noise_variances,
            noise_samples=prior.noise_samples,
            calibrated=belief.calibrated and not remounted,
        )
        self.changes += belief.calibrated and not again
        self._recovering, self._vigilance = self.changes > 0, Vigilance.on_trial(changed=True)
        self._forget_the_room()
        self._failures = 0 if belief.calibrated else _FALSE_START  # which sends the search afar
        if belief.calibrated:
            self._anchor(sighting.view, sighting.fixation.gaze.trail)
        self.gaze = self.belief.expect(sighting.fixation.gaze.trail)

    def _forget_the_room(self) -> None:
        self.album, self.drawing = Album(), Drawing.of([], self.belief.lens)
        self._blanks = deque(maxlen=self.settings.keyframes)
        self._fixations = self._setbacks = 0
        self._next_repair, self._repeat_rad = _LINKED_TO_TRUST, np.inf

    def _photographs(self) -> list[painting.Photograph]:
        return [
            (each.view, each.R_world_camera)
            for each in self.album.keyframes
            if each in self.drawing.poses
        ]
