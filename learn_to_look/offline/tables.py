"""Learning from a table of pictures and their angles."""

import hashlib
import math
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
from learn_to_look.offline.growth import Picture, grow, limits_of
from learn_to_look.offline.history import Run
from learn_to_look.settings import Settings
from learn_to_look.storage.pictures import read_pictures
from learn_to_look.storage.table import Row, TableError, read_table

_OUTSIDE_GAP = 1.5  # times the next widest: no longer the scatter of even steps
_MOST_GAIN = 3.0  # true degrees for a nominal one, or the reverse; a hobby servo is within 1.5


def replay_table(path: Path, upside_down: bool, show_progress: bool) -> Run:
    def new_learner(limits: Array, settings: Settings) -> Learner:
        return Learner(limits=limits, settings=replace(settings, upside_down=upside_down))

    pictures = table_pictures(path, show_progress)
    run = replace(grow(pictures, new_learner, show_progress), joints=("pan", "tilt"))
    refusal = run.refusal
    if not (refusal or 1 / _MOST_GAIN < run.gain < _MOST_GAIN):
        refusal = f"the pictures turn by {run.gain:.2g}° for each degree in the table"
    if refusal and np.degrees(np.abs(limits_of(pictures))).max() <= math.tau:
        refusal += "; if the angles are radians, name the columns pan_rad and tilt_rad"
    return replace(run, objection=refusal)


def table_pictures(path: Path, show_progress: bool) -> list[Picture]:
    rows = read_table(path)
    angles_deg = np.array([(row.pan_deg, row.tilt_deg) for row in rows])
    postures = np.radians(np.column_stack([unwrap(axis) for axis in angles_deg.T]))
    if not np.ptp(postures, axis=0).any():
        raise TableError("all pictures have the same angles, so they show nothing of the motors")
    views = _read_views(rows, show_progress)
    trails = accumulate(postures[1:], extend_trail, initial=extend_trail(None, postures[0]))
    return [
        Picture(row.name, view, trail, f"line {row.line}: {row.pan_deg:g}°, {row.tilt_deg:g}°")
        for row, view, trail in zip(rows, views, trails, strict=True)
    ]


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


def _read_views(rows: list[Row], show_progress: bool) -> list[View]:
    views: list[View] = []
    firsts: dict[bytes, Row] = {}
    frames = zip(rows, read_pictures(rows), strict=True)
    for row, frame in tqdm(frames, "Reading", len(rows), unit=" files", disable=not show_progress):
        try:
            views.append(view := View.of(frame))
        except ValueError as error:
            raise TableError(f"{row.name}: {error}") from error
        first = firsts.setdefault(hashlib.sha256(view.picture.tobytes()).digest(), row)
        turns = np.array([row.pan_deg - first.pan_deg, row.tilt_deg - first.tilt_deg]) % 360
        if turns.any() and view.quality is Quality.GOOD:
            raise TableError(
                f"lines {first.line} and {row.line} give different angles to the very same "
                f"picture ({first.name}, {row.name}): a name is wrong, or the camera was frozen"
            )
    return views
