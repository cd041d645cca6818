"""Registration of a picture, which gives the paper's tau*.

The motors and the peaks of g(tau) propose poses, and patches of the keyframes decide among them.
"""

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

# Thresholds on a prediction's sigma, in pixels of the picture:
_SURE_PX = 2.0  # below this, it is fused with the measured pose
_TRACKABLE_PX = 10.0  # below this, patches can be tracked from it without a search
_PLACEABLE_PX = 25.0  # below this, it can place a picture by itself
_SAME_PLACE_PX = 3.0  # of the picture: two keyframes' own errors part them by less
_AMPLE_TILES = 30  # with this much shared texture, failing to match means something
_CLEAR = 0.8  # of a keyframe's patches: if so many agree, a second keyframe adds nothing
_AS_LIKE = 0.8  # of the best likeness: the pictures alone cannot choose between two such places
_RECOGNITION_TRIES = 6  # keyframes; each costs a search for features
_FAR_CHI2 = 64.0  # wide, since servos have heavy tails
_FAR_CHI2_ON_TRIAL = 20.0  # stricter, but a sound servo still passes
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
    within_backlash: bool = False  # it is displaced only by the gears' backlash
    shows_parallax: bool = False  # it is in its place, but seems to be taken from another one
    new_room: bool = False  # the robot has left the room; any alignment is with the frame before

    @property
    def confirms(self) -> bool:
        """Whether the picture was found where the motors should have put it."""
        return self.quality is Quality.GOOD and bool(self.alignments)

    @property
    def contradicts(self) -> bool:
        """Whether the picture is displaced or unrecognised, and backlash does not explain that."""
        return (
            self.quality in (Quality.DISPLACED, Quality.UNRECOGNISED) and not self.within_backlash
        )

    @property
    def links(self) -> list[Link]:
        return [alignment.link for alignment in self.alignments]


@dataclass(frozen=True, eq=False)
class _Place:
    """A candidate for the picture's pose: the prediction's error, by some alignments alone."""

    alignments: Sequence[Alignment]
    error: Array
    covariance: Array

    @property
    def likeness(self) -> float:
        return max(alignment.likeness for alignment in self.alignments)

    @property
    def is_pinned(self) -> bool:
        """Whether the match fixes both directions. A few edges do not, since they can slide."""
        return any(
            alignment.corners or alignment.agreeing >= _CLEAR * alignment.tried
            for alignment in self.alignments
        )


class Registrar:
    """The registration of one picture. With `on_trial`, it judges the motors more strictly."""

    def __init__(self, prediction: Prediction, least_sharpness: float, on_trial: bool) -> None:
        self.prediction = prediction
        self.least_sharpness = least_sharpness
        self.on_trial = on_trial
        self.belief = prediction.belief
        self.view = prediction.view
        self.px_per_rad = self.belief.focal_px * self.view.scale
        self.sigma_px = prediction.sigma_rad * self.px_per_rad

    def register(self, thorough: bool = True, search: bool = True) -> Registration:
        """Finds the picture among the keyframes, and judges the result.

        It tries the predicted pose, then the peaks of g, then features. Without `thorough` no
        features are sought, and without `search` no peaks either.
        """
        if self.view.quality is not Quality.GOOD or not self.prediction.keyframes:
            return self._unregistered(self.view.quality)
        calibrated = self.belief.calibrated
        sure = self.sigma_px < _SURE_PX
        shared = self._overlaps(self.prediction.R_world_camera, only_still=not sure)
        ample = bool(shared) and len(shared[0][1]) >= _AMPLE_TILES

        expected = self._align_at_prediction(shared, sure)
        place = self._fuse([alignment for alignment in expected if alignment.confirms])
        places = [place] if place and not self._is_far(place) else []
        is_pinned = any(place.is_pinned for place in places)
        may_be_elsewhere = ample or (bool(shared) and not sure)
        # Until the motors are known, the expected place may be only a repeat of the true one.
        if search and (not calibrated or (may_be_elsewhere and not is_pinned)):
            places = self._with_searched_places(places)
        place, repeat_rad = self._choose(places)
        may_recognise = search and thorough and (ample or not calibrated)
        if not place and may_recognise and not self._is_blurred(expected):
            place = self._recognise()

        found = (
            self._judged(place) if place else self._unregistered(self._why_lost(expected, ample))
        )
        if place and thorough and self._shows_parallax(place):
            found = replace(found, shows_parallax=found.confirms or found.within_backlash)
        return replace(found, repeat_rad=repeat_rad)

    def _align_at_prediction(self, shared: list[Overlap], sure: bool) -> list[Alignment]:
        """Returns the alignments from the predicted pose, if that is near enough to track from."""
        if not self.sigma_px < _TRACKABLE_PX:
            return []
        coarsest = 1 if sure else COARSE
        gate_px = 2 + 3 * self.sigma_px  # three sigmas, and a margin
        return self._alignments(self.prediction.R_world_camera, shared, coarsest, gate_px)

    def _with_searched_places(self, known: Sequence[_Place]) -> list[_Place]:
        """Returns the known places, and those at other peaks of g that patches bear out."""
        places = list(known)
        for pose in self.prediction.proposals():
            gaps = [np.linalg.norm(place.error - self.prediction.error(pose)) for place in places]
            if min(gaps, default=np.inf) * self.px_per_rad < _SAME_PLACE_PX:
                continue
            alignments = self._alignments(pose, self._overlaps(pose, only_still=True), COARSE)
            convincing = [found for found in alignments if found.convinces(self._is_near(found))]
            if new_place := self._fuse(convincing):
                places.append(new_place)
        return places

    def _choose(self, places: Sequence[_Place]) -> tuple[_Place | None, float]:
        """Returns the place that matches best, and the angle to the next that matches as well.

        Only a good prediction can choose among equals. Without one, the place is None.
        """
        if not places:
            return None, np.inf
        best = max(place.likeness for place in places)
        equals = sorted((p for p in places if p.likeness >= _AS_LIKE * best), key=self._chi2)
        gaps = [float(np.linalg.norm(place.error - equals[0].error)) for place in equals]
        apart = [gap for gap in gaps if gap * self.px_per_rad > 2 * _SAME_PLACE_PX]
        repeat_rad = min(apart, default=np.inf)
        unsure = apart and (repeat_rad < 3 * self.prediction.sigma_rad or self._is_far(equals[0]))
        return (None if unsure else equals[0]), repeat_rad

    def _recognise(self) -> _Place | None:
        """Returns the place that features give in the nearest keyframes, if it is plausible."""
        nearest = self.prediction.keyframes[:_RECOGNITION_TRIES]
        found = recognise(
            self.belief, self.prediction.viewpoint(self.prediction.R_world_camera), nearest
        )
        place = self._fuse([found]) if found else None
        if place is None:
            return None
        # While the motors are being learned, a match far from all expectation is a look-alike.
        reach_rad = _LOOK_ALIKE_RAD + 4 * self.prediction.sigma_rad
        if self.belief.calibrated or np.linalg.norm(place.error) < reach_rad:
            return place
        return None

    def _judged(self, place: _Place) -> Registration:
        """Returns the registration at a place, fused with the prediction if that is precise."""
        quality = Quality.GOOD
        error = place.error
        covariance = place.covariance
        # Features are recognised through any lens, also one that has been zoomed or cropped.
        most_inliers = max(alignment.agreeing for alignment in place.alignments)
        least_zoom = min(abs(alignment.zoom) for alignment in place.alignments)
        fits = most_inliers >= LEAST_MATCHES and least_zoom < _ZOOMED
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
        """Returns whether a link leaves larger residuals than this head's links usually do."""
        belief = self.belief
        share = _PARALLAX_MISFITS * belief.misfit + belief.focal_sigma_share
        usual_px = max(_PARALLAX_PX, share * belief.lens.reach_rad * self.px_per_rad)
        telling = [
            alignment
            for alignment in place.alignments
            if len(alignment.link.matches) >= _AMPLE_TILES / 2
        ]
        return belief.calibrated and any(
            alignment.unexplained_px > usual_px for alignment in telling
        )

    def _why_lost(self, expected: Sequence[Alignment], ample: bool) -> Quality:
        """Returns the verdict on a picture that was not found among the keyframes."""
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
        """Aligns the picture with each overlapping keyframe, until one agrees clearly."""
        at = self.prediction.viewpoint(pose)
        alignments = []
        for overlap in shared:
            alignment = align(self.belief, at, overlap, coarsest, gate_px)
            alignments.append(alignment)
            if alignment.agreeing >= max(_AMPLE_TILES, _CLEAR * alignment.tried):
                break
        return alignments

    def _fuse(self, alignments: Sequence[Alignment]) -> _Place | None:
        """Returns the place that the strongest alignment and those which agree with it give."""
        if not alignments:
            return None
        errors = self.prediction.error(
            np.array([alignment.R_world_camera for alignment in alignments])
        )
        strongest = errors[np.argmax([alignment.agreeing for alignment in alignments])]
        near = np.linalg.norm(errors - strongest, axis=1) * self.px_per_rad < _SAME_PLACE_PX
        agreed = [alignment for alignment, is_near in zip(alignments, near, strict=True) if is_near]
        information = np.array([alignment.information for alignment in agreed])
        covariance = np.linalg.inv(information.sum(0))
        error = covariance @ np.einsum("nij,nj->i", information, errors[near])
        return _Place(agreed, error, covariance)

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
        sharpness = [
            alignment.sharpness for alignment in alignments if alignment.tried >= _AMPLE_TILES / 3
        ]
        return max(sharpness, default=1.0) < self.least_sharpness


def report(prediction: Prediction, found: Registration, before: Gaze | None) -> Fixation:
    """Returns a registration as a fixation, with tau counted from an earlier gaze.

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
