"""Learning offline, from a recording of the nodes or from a table beside its pictures."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
from tqdm import tqdm

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.learner import Learner
from learn_to_look.offline.history import History, Run
from learn_to_look.offline.recording import INDEX, read_recording
from learn_to_look.settings import Settings
from learn_to_look.storage.pictures import read_pictures
from learn_to_look.storage.table import Row, TableError, read_table

_STILL_RAD = 1e-4  # the range given to an axis that never moves, since limits may not be equal
_LEAST_TRAVEL_RAD = 0.02  # less than this shows nothing of an axis
_ROUNDS = 3  # how often the pictures that are left are offered
_NEIGHBOURS = 20  # a first picture that matches none of so many is given up
_STARTS = 5  # how many first pictures are tried
_OUTSIDE_GAP = 1.5  # times the next widest: no longer the scatter of even steps
_APART_VIEWS = 0.7  # of a picture's shorter side: what is left overlaps too little to match
_LEAST_SHARPNESS = 0.25  # of its neighbours': a soft picture cannot be taken again, so it is used


def replay(source: Path | str, show_progress: bool = False) -> Run:
    """Learn from a recording, a table, or a folder that holds exactly one of them."""
    path = _find(Path(source))
    if path.name == INDEX:
        return _replay_recording(path.parent, show_progress)
    return _replay_table(read_table(path), show_progress)


def unwrap(angles_deg: Array) -> Array:
    """Join up a range that the angles' wrap has cut in two, such as 170 to 180 and -180 to -170.

    Only a gap that stands out is taken for the outside of the range. Otherwise the angles stay
    as written, since 360 nominal degrees need not be a whole turn.
    """
    ordered = np.sort(angles_deg)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    widest = int(gaps.argmax())
    if gaps[-1] < 0 or widest == len(gaps) - 1 or gaps[widest] < _OUTSIDE_GAP * np.sort(gaps)[-2]:
        return angles_deg
    joined = np.where(angles_deg > ordered[widest], angles_deg - 360, angles_deg)
    return np.asarray(joined - 360 * np.rint(joined.mean() / 360))


def _find(source: Path) -> Path:
    if not source.exists():
        raise ValueError(f"{source} does not exist")
    if not source.is_dir():
        return source
    if (source / INDEX).exists():
        return source / INDEX
    tables = [path for path in source.iterdir() if path.suffix.lower() in (".csv", ".tsv")]
    found = sorted([*tables, *(index.parent for index in source.glob(f"*/{INDEX}"))])
    if not found:
        raise ValueError(f"{source} holds neither a recording nor a table (.csv or .tsv)")
    if len(found) > 1:
        raise ValueError(f"name one of these in {source}: {', '.join(p.name for p in found)}")
    return _find(found[0])


def _replay_recording(folder: Path, show_progress: bool) -> Run:
    learner, entries = read_recording(folder)
    history, unused = History(len(entries)), []
    for entry in tqdm(entries, "Learning", unit=" frames", disable=not show_progress):
        learner.limits = entry.limits
        sighting = learner.locate(entry.view(), entry.trail)
        fixation = learner.learn(sighting) if entry.learn else sighting.fixation
        history.note(learner, fixation)
        if not fixation.trusted:
            unused.append((entry.path.name, fixation.reason))
    return Run(learner, history, tuple(unused))


def _replay_table(rows: list[Row], show_progress: bool) -> Run:
    views = _read_views(rows, show_progress)
    angles_deg = np.array([(row.pan_deg, row.tilt_deg) for row in rows])
    postures = np.radians(np.column_stack([unwrap(axis) for axis in angles_deg.T]))
    if not np.ptp(postures, axis=0).any():
        raise TableError("all pictures have the same angles, so they show nothing of the motors")
    trails = list(accumulate(postures[1:], extend_trail, initial=extend_trail(None, postures[0])))

    # A first picture that few others overlap leads nowhere, so another may do better.
    detail = np.array([view.textured.sum() * (view.quality is Quality.GOOD) for view in views])
    growths = []
    for _ in range(_STARTS):
        growths.append(_Growth(views, np.array(trails)))
        growths[-1].spread_from(int(detail.argmax()), show_progress)
        detail[growths[-1].placed] = 0
        if 2 * growths[-1].placed.sum() > len(views) or not detail.any():
            break
    best = max(growths, key=lambda growth: int(growth.placed.sum()))
    unused = tuple((rows[i].name, best.reasons[i]) for i in np.flatnonzero(~best.placed))
    return Run(best.learner, best.history, unused)


def _read_views(rows: list[Row], show_progress: bool) -> list[View]:
    views, frames = [], zip(rows, read_pictures(rows), strict=True)
    for row, frame in tqdm(frames, "Reading", len(rows), unit=" files", disable=not show_progress):
        try:
            views.append(View.of(frame))
        except ValueError as error:
            raise TableError(f"{row.name}: {error}") from error
    return views


class _Growth:
    """A mosaic that grows outwards from one picture, whatever the order of the rows."""

    def __init__(self, views: list[View], trails: Array) -> None:
        self._views, self._trails, postures = views, trails, trails[:, -1]
        self._distances = np.linalg.norm(postures[:, None] - postures, axis=-1)
        limits = np.column_stack([postures.min(0) - _STILL_RAD, postures.max(0) + _STILL_RAD])
        keyframes = max(len(views), Settings.keyframes)  # all of them, so that no hole opens
        settings = Settings(keyframes=keyframes, nominal_gain=1.0, least_sharpness=_LEAST_SHARPNESS)
        self.learner = Learner(limits=limits, settings=settings)
        self.history = History(len(views))
        self.placed = np.zeros(len(views), bool)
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
                if self.placed.sum() < 2:
                    return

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
        sighting = self.learner.locate(self._views[index], self._trails[index])
        fixation = sighting.fixation
        if fixation.quality is Quality.UNPLACED and not must_match and self._is_island(index):
            fixation = replace(fixation, quality=Quality.GOOD)
            sighting = replace(sighting, fixation=fixation)
        self.reasons[index] = Quality.UNPLACED.value if fixation.trusted else fixation.reason
        # Frames out of order are no news of a change, so the others are kept from the learner.
        if fixation.trusted and (fixation.gaze.registered or not must_match):
            self.history.note(self.learner, self.learner.learn(sighting))
            self.placed[index] = True
        return bool(self.placed[index])

    def _is_island(self, index: int) -> bool:
        """Whether a picture lies too far from the others to match, along known axes."""
        postures = self._trails[:, -1]
        moved = np.ptp(postures[self.placed], axis=0) > _LEAST_TRAVEL_RAD
        apart = np.abs(postures[self.placed] - postures[index])
        view_rad = min(self.learner.size or ()) / self.learner.belief.focal_px
        along_known = apart[:, ~moved].max(initial=0) < 2 * _LEAST_TRAVEL_RAD
        return bool(along_known and np.linalg.norm(apart, axis=1).min() > _APART_VIEWS * view_rad)
