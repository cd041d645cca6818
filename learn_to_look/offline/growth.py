"""Learning from pictures that are all at hand, in the order in which they match best."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.offline.history import History, Run
from learn_to_look.settings import Settings

_STILL_RAD = 1e-4  # the range given to an axis that never moves, since limits may not be equal
_LEAST_TRAVEL_RAD = 0.02  # less than this shows nothing of an axis
_ROUNDS = 3  # how often the pictures that are left are offered
_NEIGHBOURS = 20  # a first picture that matches none of so many is given up
_STARTS = 5  # how many first pictures are tried
_APART_VIEWS = 0.7  # of a picture's shorter side: what is left overlaps too little to match
_LEAST_SHARPNESS = 0.25  # of its neighbours': a soft picture cannot be taken again, so it is used
_FIRST_LEARNED = 12  # pictures; until then the view's width is only a guess
_NEAR_VIEWS = 0.4  # of a picture's shorter side: keyframes this far apart still overlap well
_ALONE = "it matches no picture at its angles"

NewLearner = Callable[[Array, Settings], Learner]  # for limits


@dataclass(frozen=True)
class Picture:
    """One picture, and the trail to its posture in nominal radians."""

    name: str
    view: View
    trail: Array
    origin: str = ""  # where its angles were read, for when they seem to be wrong
    base_pose: Array | None = None  # the flange's, in a table that has no joints


def grow(pictures: Sequence[Picture], new_learner: NewLearner, show_progress: bool) -> Run:
    """The largest mosaic that some first picture leads to."""
    views = [picture.view for picture in pictures]
    trails = np.array([picture.trail for picture in pictures])
    keyframes = max(len(views), Settings.keyframes)  # all of them, so that no hole opens
    settings = Settings(
        keyframes=keyframes, nominal_gain=1.0, least_sharpness=_LEAST_SHARPNESS, live=False
    )
    # A first picture that few others overlap leads nowhere, so another may do better.
    detail = np.array([view.textured.sum() * (view.quality is Quality.GOOD) for view in views])
    growths = []
    for _ in range(_STARTS):
        growths.append(_Growth(views, trails, new_learner(_range(trails), settings)))
        growths[-1].spread_from(int(detail.argmax()), show_progress)
        detail[growths[-1].placed] = 0
        if 2 * growths[-1].placed.sum() > len(views) or not detail.any():
            break
    best = max(growths, key=lambda growth: int(growth.placed.sum()))
    best.learner.limits = _range(trails[best.placed] if best.placed.any() else trails)
    unused = []
    mostly_placed = 2 * best.placed.sum() > len(views)
    for index in np.flatnonzero(~best.placed):
        picture = pictures[index]
        reason = best.reasons[index]
        check = mostly_placed and picture.origin and picture.view.quality is Quality.GOOD
        unused.append((picture.name, f"{reason}; check {picture.origin}" if check else reason))
    names = ", ".join(pictures[index].name for index in best.unmatched)
    notes = [f"Placed by their angles, as they match no earlier picture: {names}."] * bool(names)
    if spare := int((best.placed & ~best.learned).sum()):
        notes.append(f"{spare} pictures lie so near others that they only checked the fit.")
    return Run(best.learner, best.history, tuple(unused), notes=tuple(notes))


def limits_of(pictures: Sequence[Picture]) -> Array:
    return _range(np.array([picture.trail for picture in pictures]))


def _range(trails: Array) -> Array:
    postures = trails[:, -1]
    return np.column_stack([postures.min(0) - _STILL_RAD, postures.max(0) + _STILL_RAD])


def _spacing_rad(distances: Array, count: int) -> float:
    """How far apart so many of the pictures can be, by farthest-point sampling. 0 for all."""
    gaps = distances[0]
    for _ in range(count - 1):
        gaps = np.minimum(gaps, distances[gaps.argmax()])
    return float(gaps.max())


class _Growth:
    """A mosaic that grows outwards from one picture, whatever the order of the others."""

    def __init__(self, views: list[View], trails: Array, learner: Learner) -> None:
        self._views = views
        self._trails = trails
        postures = trails[:, -1]
        self._distances = np.linalg.norm(postures[:, None] - postures, axis=-1)
        self.learner = learner
        self.history = History(len(views))
        self.placed = np.zeros(len(views), bool)
        self._cameras = np.array([view.camera for view in views])
        self.learned = np.zeros(len(views), bool)
        self._spacing_rad = _spacing_rad(self._distances, Settings.keyframes)
        self.unmatched: list[int] = []  # of those that are placed, after the first
        self._usable = np.array([view.quality is Quality.GOOD for view in views])
        self.reasons = [
            (Quality.UNPLACED if usable else view.quality).value
            for usable, view in zip(self._usable, views, strict=True)
        ]

    def spread_from(self, first: int, show_progress: bool) -> None:
        """Pictures that match come first. Only then are the angles alone taken at their word."""
        count = len(self._views)
        with tqdm(None, "Learning", count, unit=" pictures", disable=not show_progress) as bar:
            bar.update(self._offer(first, must_match=False))
            for must_match in (True, False):
                for _ in range(_ROUNDS):
                    before = self.placed.sum()
                    for index in self._nearest_first():
                        bar.update(self._offer(index, must_match))
                    if self.placed.sum() == before:
                        break
                if self._distances[self.placed][:, self.placed].max(initial=0) < _LEAST_TRAVEL_RAD:
                    return  # with no turn seen, the angles cannot place anything

    def _nearest_first(self) -> Iterator[int]:
        """Each picture that is left, once: always the nearest to one that is placed by then."""
        waiting = ~self.placed & self._usable
        for offers in range(waiting.sum()):
            if offers == _NEIGHBOURS and self.placed.sum() < 2:
                return
            gaps = self._distances[self.placed].min(axis=0)
            index = int(np.where(waiting, gaps, np.inf).argmin())
            waiting[index] = False
            yield index

    def _offer(self, index: int, must_match: bool) -> bool:
        located = self.learner.locate(self._views[index], self._trails[index])
        if located.evidence.new_room:  # it fits the picture offered before, but not the mosaic
            self.reasons[index] = Quality.DISPLACED.value
            return False
        fixation = located.fixation
        by_angles = not must_match
        if by_angles and self.placed.any() and not fixation.gaze.registered:
            if self._is_alone(index):  # it could teach nothing, and its angles may be a typo
                self.reasons[index] = _ALONE
                return False
            if fixation.quality is Quality.UNPLACED and self._is_island(index):
                fixation = replace(fixation, quality=Quality.GOOD)
                located = replace(located, fixation=fixation)
        self.reasons[index] = Quality.UNPLACED.value if fixation.trusted else fixation.reason
        # Frames out of order are no news of a change, so the others are kept from the learner.
        if fixation.trusted and (fixation.gaze.registered or by_angles):
            self.learned[index] = not (fixation.gaze.registered and self._is_spare(index))
            fixation = self.learner.learn(located) if self.learned[index] else fixation
            self.history.note(self.learner, fixation)
            self.unmatched += [index] * bool(self.placed.any() and not fixation.gaze.registered)
            self.placed[index] = True
        return bool(self.placed[index])

    def _is_spare(self, index: int) -> bool:
        """Whether it lies too near a keyframe to be one. The fit's time grows with their cube."""
        apart = self._distances[index, self.learned & (self._cameras == self._cameras[index])]
        near_rad = min(self._spacing_rad, _NEAR_VIEWS * self._view_rad(min))
        return bool(len(apart) >= _FIRST_LEARNED and apart.min() < near_rad * (1 + 1e-6))

    def _is_alone(self, index: int) -> bool:
        """Whether none of the pictures that are left could match it either."""
        apart = self._distances[index, self._usable & ~self.placed]
        return not ((apart > _LEAST_TRAVEL_RAD) & (apart < self._view_rad(max))).any()

    def _is_island(self, index: int) -> bool:
        """Whether a picture lies too far from the others to match, along known axes."""
        postures = self._trails[:, -1]
        moved = np.ptp(postures[self.placed], axis=0) > _LEAST_TRAVEL_RAD
        apart = np.abs(postures[self.placed] - postures[index])
        along_known = apart[:, ~moved].max(initial=0) < 2 * _LEAST_TRAVEL_RAD
        nearest_rad = self._distances[index, self.placed].min()
        return bool(along_known and nearest_rad > _APART_VIEWS * self._view_rad(min))

    def _view_rad(self, side: Callable[[tuple[int, int]], int]) -> float:
        return 2 * math.atan(side(self._views[0].size) / 2 / self.learner.belief.focal_px)
