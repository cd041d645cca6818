"""Learning offline, from a recording of the nodes or from a table beside its pictures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.history import History, Run
from learn_to_look.learner import Learner
from learn_to_look.settings import Settings
from learn_to_look.storage.pictures import read_pictures
from learn_to_look.storage.recording import INDEX, read_recording
from learn_to_look.storage.table import Row, TableError, read_table

_STILL_RAD = 1e-4  # the range given to an axis that never moves, since limits may not be equal
_ROUNDS = 4  # how often a picture is offered
_STARTS = 3  # how many first pictures are tried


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
    if gaps[-1] < 0 or widest == len(gaps) - 1 or gaps[widest] < 1.5 * np.sort(gaps)[-2]:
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
    trails = [extend_trail(None, postures[0])]
    for posture in postures[1:]:
        trails.append(extend_trail(trails[-1], posture))

    # A first picture that the others do not overlap leads nowhere, so another may do better.
    names, runs = [row.name for row in rows], []
    detail = [view.textured.sum() * (view.quality is Quality.GOOD) for view in views]
    for first in np.argsort(np.negative(detail), kind="stable")[:_STARTS]:
        runs.append(_learn_outwards(int(first), names, views, np.array(trails), show_progress))
        if len(runs[-1].unused) < len(rows) / 2:
            break
    return min(runs, key=lambda run: len(run.unused))


def _read_views(rows: list[Row], show_progress: bool) -> list[View]:
    frames, views = read_pictures(rows), []
    for row in tqdm(rows, "Reading", unit=" pictures", disable=not show_progress):
        frame = next(frames)
        try:
            views.append(View.of(frame))
        except ValueError as error:
            raise TableError(f"{row.name}: {error}") from error
    return views


def _learn_outwards(
    first: int, names: list[str], views: list[View], trails: Array, show_progress: bool
) -> Run:
    postures = trails[:, -1]
    limits = np.column_stack([postures.min(0) - _STILL_RAD, postures.max(0) + _STILL_RAD])
    learner = Learner(limits=limits, settings=Settings(nominal_gain=1.0))
    history, reasons = History(len(views)), {}
    placed = np.zeros(len(views), bool)
    with tqdm(None, "Learning", len(views), unit=" pictures", disable=not show_progress) as bar:
        for index in _nearest_first(first, postures, placed):
            fixation = learner.learn(learner.locate(views[index], trails[index]))
            placed[index], reasons[index] = fixation.trusted, fixation.reason
            if fixation.trusted:
                history.note(learner, fixation)
                bar.update()
    return Run(learner, history, tuple((names[i], reasons[i]) for i in np.flatnonzero(~placed)))


def _nearest_first(first: int, postures: Array, placed: Array) -> Iterator[int]:
    """Always the picture nearest to one that is `placed`, which the caller marks as it goes.

    Those left over are offered again, as long as the last round added to the mosaic.
    """
    distances = np.linalg.norm(postures[:, None] - postures, axis=-1)
    gaps = distances[first]
    yield first
    for _ in range(_ROUNDS):
        waiting, before = ~placed, placed.sum()
        while waiting.any():
            index = int(np.where(waiting, gaps, np.inf).argmin())
            waiting[index] = False
            yield index
            if placed[index]:
                gaps = np.minimum(gaps, distances[index])
        if placed.sum() == before:
            return
