"""Calibrates a head from a batch of pictures, in the order in which they match best."""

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

_NewLearner = Callable[[Array, Settings], Learner]  # takes the joints' limits and the settings


@dataclass(frozen=True)
class Picture:
    """One picture, and the trail to its posture in nominal radians."""

    name: str
    view: View
    trail: Array
    origin: str = ""  # where its angles were read, for when they seem to be wrong
    base_pose: Array | None = None  # the flange's, in a table that has no joints


def grow(pictures: Sequence[Picture], new_learner: _NewLearner, show_progress: bool) -> Run:
    """Learns from the largest mosaic that can be grown from one of the pictures."""
    best = _largest_growth(pictures, new_learner, show_progress)
    placed = [pictures[index] for index in np.flatnonzero(best.placed)]
    best.learner.limits = limits_of(placed or pictures)
    return Run(best.learner, best.history, _unused(best, pictures), notes=_notes(best, pictures))


def _largest_growth(
    pictures: Sequence[Picture], new_learner: _NewLearner, show_progress: bool
) -> _Growth:
    """Tries first pictures, the most detailed first, until one leads to most of the others."""
    views = [picture.view for picture in pictures]
    trails = np.array([picture.trail for picture in pictures])
    keyframes = max(len(views), Settings.keyframes)  # all of them, so that no hole opens
    settings = Settings(
        keyframes=keyframes, nominal_gain=1.0, least_sharpness=_LEAST_SHARPNESS, live=False
    )
    detail = np.array(
        [view.textured.sum() if view.quality is Quality.GOOD else 0 for view in views]
    )
    growths = []
    # A first picture that few others overlap leads nowhere, so another may do better.
    for _ in range(_STARTS):
        growth = _Growth(views, trails, new_learner(limits_of(pictures), settings))
        growth.spread_from(int(detail.argmax()), show_progress)
        growths.append(growth)
        detail[growth.placed] = 0
        if growth.has_placed_most or not detail.any():
            break
    return max(growths, key=lambda growth: int(growth.placed.sum()))


def _unused(growth: _Growth, pictures: Sequence[Picture]) -> tuple[tuple[str, str], ...]:
    """Returns the name of each picture that was not placed, with the reason."""
    unused = []
    for index in np.flatnonzero(~growth.placed):
        picture = pictures[index]
        reason = growth.reasons[index]
        # A good picture that fails where most succeed may have wrong angles.
        if growth.has_placed_most and picture.origin and picture.view.quality is Quality.GOOD:
            reason = f"{reason}; check {picture.origin}"
        unused.append((picture.name, reason))
    return tuple(unused)


def _notes(growth: _Growth, pictures: Sequence[Picture]) -> tuple[str, ...]:
    notes = []
    names = ", ".join(pictures[index].name for index in growth.unmatched)
    if names:
        notes.append(f"Placed by their angles, as they match no earlier picture: {names}.")
    spare = np.count_nonzero(growth.placed & ~growth.learned)
    if spare:
        notes.append(f"{spare} pictures lie so near others that they only checked the fit.")
    return tuple(notes)


def limits_of(pictures: Sequence[Picture]) -> Array:
    """Returns the range of the pictures' postures, as (lowest, highest) for each joint."""
    postures = np.array([picture.trail[-1] for picture in pictures])
    return np.column_stack([postures.min(0) - _STILL_RAD, postures.max(0) + _STILL_RAD])


def _spacing_rad(distances: Array, count: int) -> float:
    """Returns the widest gap that `count` pictures leave, by farthest-point sampling.

    It is 0 if there are no more pictures than that.
    """
    gaps = distances[0]
    for _ in range(count - 1):
        gaps = np.minimum(gaps, distances[gaps.argmax()])
    return float(gaps.max())


class _Growth:
    """A mosaic that grows outwards from one picture, whatever the order of the others."""

    def __init__(self, views: list[View], trails: Array, learner: Learner) -> None:
        self._views = views
        self._trails = trails
        self._cameras = np.array([view.camera for view in views])
        postures = trails[:, -1]
        self._distances = np.linalg.norm(postures[:, None] - postures, axis=-1)
        self.learner = learner
        self.history = History(len(views))
        self.placed = np.zeros(len(views), bool)
        self.learned = np.zeros(len(views), bool)
        self._spacing_rad = _spacing_rad(self._distances, Settings.keyframes)
        self.unmatched: list[int] = []  # placed by their angles alone, the first picture aside
        self._usable = np.array([view.quality is Quality.GOOD for view in views])
        self.reasons = [
            (Quality.UNPLACED if usable else view.quality).value
            for usable, view in zip(self._usable, views, strict=True)
        ]

    @property
    def has_placed_most(self) -> bool:
        return bool(2 * self.placed.sum() > len(self.placed))

    def spread_from(self, first: int, show_progress: bool) -> None:
        """Places `first`, then the pictures that match, and only then others by their angles."""
        with tqdm(
            desc="Learning", total=len(self._views), unit=" pictures", disable=not show_progress
        ) as bar:
            if self._offer(first, must_match=False):
                bar.update()
            self._offer_the_rest(bar.update, must_match=True)
            travel_rad = self._distances[self.placed][:, self.placed].max(initial=0)
            if travel_rad < _LEAST_TRAVEL_RAD:
                return  # with no turn seen, the angles cannot place anything
            self._offer_the_rest(bar.update, must_match=False)

    def _offer_the_rest(self, on_placed: Callable[[], object], must_match: bool) -> None:
        """Offers the pictures that are left in rounds, until a round places none."""
        for _ in range(_ROUNDS):
            before = self.placed.sum()
            for index in self._nearest_first():
                if self._offer(index, must_match):
                    on_placed()
            if self.placed.sum() == before:
                return

    def _nearest_first(self) -> Iterator[int]:
        """Yields each picture that is left, once: always the nearest to one placed by then."""
        waiting = ~self.placed & self._usable
        for offers in range(waiting.sum()):
            if offers == _NEIGHBOURS and self.placed.sum() < 2:
                return
            gaps = self._distances[self.placed].min(axis=0)
            index = int(np.where(waiting, gaps, np.inf).argmin())
            waiting[index] = False
            yield index

    def _offer(self, index: int, must_match: bool) -> bool:
        """Tries to add a picture to the mosaic, and returns whether it was placed."""
        located = self.learner.locate(self._views[index], self._trails[index])
        if located.evidence.new_room:  # it fits the picture offered before, but not the mosaic
            self.reasons[index] = Quality.DISPLACED.value
            return False
        fixation = located.fixation
        if not must_match and self.placed.any() and not fixation.gaze.registered:
            if self._is_alone(index):  # it could teach nothing, and its angles may be a typo
                self.reasons[index] = _ALONE
                return False
            if fixation.quality is Quality.UNPLACED and self._is_island(index):
                fixation = replace(fixation, quality=Quality.GOOD)
                located = replace(located, fixation=fixation)
        self.reasons[index] = Quality.UNPLACED.value if fixation.trusted else fixation.reason
        # The learner would take a mismatch for a change of the head, so it is not shown any.
        if not fixation.trusted or (must_match and not fixation.gaze.registered):
            return False
        if not fixation.gaze.registered or not self._is_spare(index):
            fixation = self.learner.learn(located)
            self.learned[index] = True
        self.history.note(self.learner, fixation)
        if self.placed.any() and not fixation.gaze.registered:
            self.unmatched.append(index)
        self.placed[index] = True
        return True

    def _is_spare(self, index: int) -> bool:
        """Returns whether a picture lies too near a keyframe to become one.

        The fit's time grows with the cube of the number of keyframes.
        """
        apart = self._distances[index, self.learned & (self._cameras == self._cameras[index])]
        near_rad = min(self._spacing_rad, _NEAR_VIEWS * self._view_rad(min))
        near_rad *= 1 + 1e-6  # so that rounding does not decide on an even grid
        return bool(len(apart) >= _FIRST_LEARNED and apart.min() < near_rad)

    def _is_alone(self, index: int) -> bool:
        """Returns whether none of the pictures that are left could match this one either."""
        apart = self._distances[index, self._usable & ~self.placed]
        return not ((apart > _LEAST_TRAVEL_RAD) & (apart < self._view_rad(max))).any()

    def _is_island(self, index: int) -> bool:
        """Returns whether a picture lies too far from the others to match, along known axes."""
        postures = self._trails[:, -1]
        moved = np.ptp(postures[self.placed], axis=0) > _LEAST_TRAVEL_RAD
        apart = np.abs(postures[self.placed] - postures[index])
        along_known = apart[:, ~moved].max(initial=0) < 2 * _LEAST_TRAVEL_RAD
        nearest_rad = self._distances[index, self.placed].min()
        return bool(along_known and nearest_rad > _APART_VIEWS * self._view_rad(min))

    def _view_rad(self, side: Callable[[tuple[int, int]], int]) -> float:
        """Returns the field of view along the shorter side for `min`, the longer for `max`."""
        return 2 * math.atan(side(self._views[0].size) / 2 / self.learner.belief.focal_px)
