"""tau*: the motors and the peaks of g(tau) propose, and patches of the keyframes decide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.results import Fixation, Gaze, Quality
from learn_to_look.estimation.spherical.matching.alignment import (
    LEAST_MATCHES,
    Alignment,
    Overlap,
    align,
    overlaps,
)
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.matching.recognition import recognise
from learn_to_look.estimation.spherical.room.keyframe import Link
from learn_to_look.estimation.view import COARSE
from learn_to_look.geometry.arrays import Array, mahalanobis2
from learn_to_look.geometry.rotations import exp, log

# A prediction's sigma, in pixels of the picture, up to which it: counts in the pose, needs no
# search, and can place a picture by itself.
_SURE_PX, _TRACKABLE_PX, _PLACEABLE_PX = 2.0, 10.0, 25.0
_SAME_PLACE_PX = 3.0  # of the picture: two keyframes' own errors part them by less
_AMPLE_TILES = 30  # with this much shared texture, failing to match means something
_CLEAR = 0.8  # of a keyframe's patches: if so many agree, a second keyframe adds nothing
_AS_LIKE = 0.8  # of the best likeness: the pictures alone cannot choose between two such places
_RECOGNITION_TRIES = 6  # keyframes; each costs a search for features
_FAR_CHI2, _FAR_CHI2_ON_TRIAL = 64.0, 20.0  # servos have heavy tails; a sound one passes both
_FAR_RAD = np.radians(0.3)  # less than this is no change worth acting on
_PARALLAX_PX = 0.4  # of the picture: a sound link leaves a tenth of this
_PARALLAX_MISFITS = 4.0  # times what this head's links usually leave
_ZOOMED = 0.006  # a lens that swings towards near things enlarges them by less
_LOOK_ALIKE_RAD = np.radians(20)  # beyond four sigmas; no first guess at the motors is further off


@dataclass(frozen=True, eq=False)
class Registration:
    """Where a picture lies, the alignments that say so, and the verdict on it."""

    quality: Quality
    R_world_camera: Array
    covariance: Array
    alignments: Sequence[Alignment] = ()
    repeat_rad: float = np.inf  # to the next place that matches as well
    within_backlash: bool = False  # it is displaced only by the gears' play
    shows_parallax: bool = False  # it is in its place, but seems to be taken from another one
    new_room: bool = False  # the robot has left the room; any alignment is with the frame before

    @property
    def confirms(self) -> bool:
        """Whether the picture was found where the motors should have put it."""
        return self.quality is Quality.GOOD and bool(self.alignments)

    @property
    def contradicts(self) -> bool:
        return (
            self.quality in (Quality.DISPLACED, Quality.UNRECOGNISED) and not self.within_backlash
        )

    @property
    def links(self) -> list[Link]:
        return [each.link for each in self.alignments]


@dataclass(frozen=True, eq=False)
class _Place:
    """What some alignments alone say of the prediction's error."""

    alignments: Sequence[Alignment]
    error: Array
    covariance: Array

    @property
    def likeness(self) -> float:
        return max(each.likeness for each in self.alignments)

    @property
    def is_pinned(self) -> bool:
        """Not if only some edges agree, as they do in a picture that has slid along them."""
        return any(each.corners or each.agreeing >= _CLEAR * each.tried for each in self.alignments)


class Registrar:
    """Registers one picture. `on_trial` judges the motors more strictly."""

    def __init__(self, prediction: Prediction, least_sharpness: float, on_trial: bool) -> None:
        self.prediction = prediction
        self.least_sharpness = least_sharpness
        self.on_trial = on_trial
        self.belief = prediction.belief
        self.view = prediction.view
        self.px_per_rad = self.belief.focal_px * self.view.scale
        self.sigma_px = prediction.sigma_rad * self.px_per_rad

    def register(self, thorough: bool = True, search: bool = True) -> Registration:
        """Without `thorough` no features are sought, and without `search` no peaks of g either."""
        if self.view.quality is not Quality.GOOD or not self.prediction.keyframes:
            return self._unregistered(self.view.quality)
        intended = self.prediction.R_world_camera
        calibrated = self.belief.calibrated
        sure = self.sigma_px < _SURE_PX
        shared = self._overlaps(intended, only_still=not sure)
        ample = bool(shared) and len(shared[0][1]) >= _AMPLE_TILES
        expected: list[Alignment] = []
        if self.sigma_px < _TRACKABLE_PX:
            expected = self._alignments(
                intended, shared, 1 if sure else COARSE, 2 + 3 * self.sigma_px
            )
        places = [
            p for p in self._place([t for t in expected if t.confirms]) if not self._is_far(p)
        ]
        is_pinned = any(each.is_pinned for each in places)
        # Until the motors are known, the expected place may be only a repeat of the true one.
        if search and (not calibrated or (not is_pinned and (ample or (shared and not sure)))):
            for pose in self.prediction.proposals():
                gaps = [np.linalg.norm(p.error - self.prediction.error(pose)) for p in places]
                if min(gaps, default=np.inf) * self.px_per_rad < _SAME_PLACE_PX:
                    continue
                alignments = self._alignments(pose, self._overlaps(pose, only_still=True), COARSE)
                places += self._place([t for t in alignments if t.convinces(self._is_near(t))])
        place, repeat_rad = self._choose(places)
        if (
            not place
            and search
            and thorough
            and (ample or not calibrated)
            and not self._is_blurred(expected)
        ):
            place = self._recognise()
        found = (
            self._judged(place) if place else self._unregistered(self._why_lost(expected, ample))
        )
        if place and thorough and self._shows_parallax(place):
            found = replace(found, shows_parallax=found.confirms or found.within_backlash)
        return replace(found, repeat_rad=repeat_rad)

    def _choose(self, places: Sequence[_Place]) -> tuple[_Place | None, float]:
        """The most alike place. Among equals only a good prediction can choose."""
        if not places:
            return None, np.inf
        best = max(each.likeness for each in places)
        equals = sorted((p for p in places if p.likeness >= _AS_LIKE * best), key=self._chi2)
        gaps = [float(np.linalg.norm(each.error - equals[0].error)) for each in equals]
        apart = [gap for gap in gaps if gap * self.px_per_rad > 2 * _SAME_PLACE_PX]
        repeat_rad = min(apart, default=np.inf)
        unsure = apart and (repeat_rad < 3 * self.prediction.sigma_rad or self._is_far(equals[0]))
        return (None if unsure else equals[0]), repeat_rad

    def _recognise(self) -> _Place | None:
        nearest = self.prediction.keyframes[:_RECOGNITION_TRIES]
        found = recognise(
            self.belief, self.prediction.viewpoint(self.prediction.R_world_camera), nearest
        )
        for place in self._place([found] if found else []):
            # While the motors are being learned, a match far from all expectation is a look-alike.
            reach_rad = _LOOK_ALIKE_RAD + 4 * self.prediction.sigma_rad
            if self.belief.calibrated or np.linalg.norm(place.error) < reach_rad:
                return place
        return None

    def _judged(self, place: _Place) -> Registration:
        quality = Quality.GOOD
        error = place.error
        covariance = place.covariance
        # Features are recognised through any lens, also one that has been zoomed or cropped.
        fits = max(each.agreeing for each in place.alignments) >= LEAST_MATCHES
        fits &= min(abs(each.zoom) for each in place.alignments) < _ZOOMED
        if self._is_far(place) or not fits:
            quality = Quality.DISPLACED if self.belief.calibrated else Quality.GOOD
        elif self.sigma_px < _SURE_PX:
            spread = self.prediction.spread
            gain = np.linalg.solve(spread + covariance, spread).T
            error = gain @ error
            covariance = gain @ covariance
        if self._is_blurred(place.alignments):
            if quality is Quality.DISPLACED:  # it may be the base that has turned
                return self._unregistered(Quality.BLURRED)
            quality = Quality.BLURRED
        left = replace(place, error=self.prediction.beyond_backlash(error))
        within_backlash = (
            fits and quality is Quality.DISPLACED and self._chi2(left) < _FAR_CHI2_ON_TRIAL
        )
        pose = self.prediction.pose(error)
        return Registration(
            quality, pose, covariance, place.alignments, within_backlash=within_backlash
        )

    def _shows_parallax(self, place: _Place) -> bool:
        belief = self.belief
        share = _PARALLAX_MISFITS * belief.misfit + belief.focal_sigma_share
        usual_px = max(_PARALLAX_PX, share * belief.lens.reach_rad * self.px_per_rad)
        telling = [each for each in place.alignments if len(each.link.matches) >= _AMPLE_TILES / 2]
        return belief.calibrated and any(each.unexplained_px > usual_px for each in telling)

    def _why_lost(self, expected: Sequence[Alignment], ample: bool) -> Quality:
        if self._is_blurred(expected):
            return Quality.BLURRED
        if self.sigma_px > _PLACEABLE_PX or not (ample or self.belief.calibrated):
            return Quality.UNPLACED
        return Quality.UNRECOGNISED if ample else Quality.GOOD  # new ground, placed by the motors

    def _unregistered(self, quality: Quality) -> Registration:
        return Registration(quality, self.prediction.R_world_camera, self.prediction.spread)

    def _overlaps(self, pose: Array, only_still: bool) -> list[Overlap]:
        at = self.prediction.viewpoint(pose)
        return overlaps(at, self.prediction.keyframes, self.belief, 2, only_still)

    def _alignments(
        self, pose: Array, shared: list[Overlap], coarsest: int, gate_px: float = np.inf
    ) -> list[Alignment]:
        at = self.prediction.viewpoint(pose)
        alignments = []
        for each in shared:
            alignments.append(last := align(self.belief, at, each, coarsest, gate_px))
            if last.agreeing >= max(_AMPLE_TILES, _CLEAR * last.tried):
                break
        return alignments

    def _place(self, alignments: Sequence[Alignment]) -> list[_Place]:
        """The place, if any, that the strongest align and those which agree with it give."""
        if not alignments:
            return []
        errors = self.prediction.error(np.array([each.R_world_camera for each in alignments]))
        strongest = errors[np.argmax([each.agreeing for each in alignments])]
        near = np.linalg.norm(errors - strongest, axis=1) * self.px_per_rad < _SAME_PLACE_PX
        agreed = [each for each, is_near in zip(alignments, near, strict=True) if is_near]
        information = np.array([each.information for each in agreed])
        covariance = np.linalg.inv(information.sum(0))
        error = covariance @ np.einsum("nij,nj->i", information, errors[near])
        return [_Place(agreed, error, covariance)]

    def _chi2(self, place: _Place) -> float:
        parallax = (self.belief.misfit * self.belief.lens.reach_rad) ** 2 * np.eye(3)
        return mahalanobis2(place.error, self.prediction.spread + place.covariance + parallax)

    def _is_near(self, alignment: Alignment) -> bool:
        error = self.prediction.error(alignment.R_world_camera)
        return self.sigma_px < _PLACEABLE_PX and self.prediction.is_noise(error)

    def _is_far(self, place: _Place) -> bool:
        if self.on_trial:
            return self._chi2(place) > _FAR_CHI2_ON_TRIAL
        return self._chi2(place) > _FAR_CHI2 and bool(np.linalg.norm(place.error) > _FAR_RAD)

    def _is_blurred(self, alignments: Sequence[Alignment]) -> bool:
        sharpness = [each.sharpness for each in alignments if each.tried >= _AMPLE_TILES / 3]
        return max(sharpness, default=1.0) < self.least_sharpness


def report(prediction: Prediction, found: Registration, before: Gaze | None) -> Fixation:
    """A registration as a fixation, with tau counted from an earlier gaze.

    The gaze is the camera's pose on the robot, so a picture moves it only by what noise explains.
    """
    R_before = exp(before.pose) if before else prediction.R_world_camera
    intended, (reconstruction, divergence) = prediction.score(prediction.R_world_camera, R_before)
    inferred = intended
    gaze = Gaze(prediction.trail, log(prediction.R_world_camera), prediction.noise)
    if found.alignments:
        inferred, (reconstruction, divergence) = prediction.score(found.R_world_camera, R_before)
        divergence += prediction.divergence(found.R_world_camera, found.covariance)
    if found.alignments and not (found.contradicts or found.shows_parallax):
        covariance = found.covariance + found.links[0].partner.motor_error_covariance
        gaze = Gaze(prediction.trail, log(found.R_world_camera), covariance, registered=True)
    return Fixation(
        found.quality, gaze, intended, inferred, found.covariance, reconstruction, divergence
    )
