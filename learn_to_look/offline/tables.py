"""Learning from a table of pictures, each with its joints' angles or its flange's pose."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
from tqdm import tqdm

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import USUAL_CAMERA, bare_flange, learns_as_arm, with_cameras
from learn_to_look.description.mounting import turning_joints
from learn_to_look.description.urdf import Urdf
from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.learner import Learner
from learn_to_look.offline.arms import learn_arm
from learn_to_look.offline.bags.choices import Choices, the_only
from learn_to_look.offline.growth import Picture, grow, limits_of
from learn_to_look.offline.history import Run
from learn_to_look.settings import Settings
from learn_to_look.storage.pictures import read_pictures
from learn_to_look.storage.poses import POSES, flange_poses, misreadings
from learn_to_look.storage.table import ANGLE, PAN_TILT, Column, Row, Table, TableError, read_table

_OUTSIDE_GAP = 1.5  # times the next widest: no longer the scatter of even steps
_MOST_GAIN = 3.0  # true degrees for a nominal one, or the reverse; a hobby servo is within 1.5


@dataclass(frozen=True, eq=False)
class Footage:
    """A table's pictures, the robot that took them if that is known, and its poses' misreadings."""

    pictures: list[Picture]
    head: HeadDescription | None = None
    misreadings: dict[str, Array] | None = None

    def new_learner(self, limits: Array, settings: Settings) -> Learner:
        return Learner(limits=limits, settings=settings, description=self.head)


def replay_table(path: Path, choices: Choices, upper_edge: str, show_progress: bool) -> Run:
    """Learns from a table: as an arm, as a head with a URDF, or as a bare pan-tilt head."""
    footage = read_footage(path, choices, show_progress)

    def new_learner(limits: Array, settings: Settings) -> Learner:
        return footage.new_learner(limits, replace(settings, upper_edge=upper_edge))

    head = footage.head
    if head and learns_as_arm(head):
        learner = new_learner(head.limits, Settings())
        return learn_arm(footage.pictures, learner, footage.misreadings)
    run = grow(footage.pictures, new_learner, show_progress)
    if head:
        return run
    return replace(run, joints=("pan", "tilt"), objection=_objection(run, footage.pictures))


def _objection(run: Run, pictures: list[Picture]) -> str:
    """Returns why a pan-tilt table gives no result, with a hint if it may be in radians, or ""."""
    objection = run.refusal
    if not objection and not 1 / _MOST_GAIN < run.gain < _MOST_GAIN:
        objection = f"the pictures turn by {run.gain:.2g}° for each degree in the table"
    if objection and np.degrees(np.abs(limits_of(pictures))).max() <= math.tau:
        objection += "; if the angles are radians, name the columns pan_rad and tilt_rad"
    return objection


def read_footage(path: Path, choices: Choices, show_progress: bool) -> Footage:
    """Reads a table and the pictures that it names."""
    head = _described(choices)
    layouts = [tuple(Column(name, ANGLE) for name in head.joints)] if head else [PAN_TILT, *POSES]
    table = read_table(path, layouts)
    if table.layout in POSES:
        return _footage_of_poses(table, show_progress)
    return _footage_of_angles(table.rows, head, show_progress)


def _footage_of_poses(table: Table, show_progress: bool) -> Footage:
    poses = flange_poses(table)
    views = _read_views(table.rows, in_detail=True, show_progress=show_progress)
    trail = extend_trail(None, np.zeros(1))
    pictures = [
        Picture(row.name, view, trail, base_pose=pose)
        for row, view, pose in zip(table.rows, views, poses, strict=True)
    ]
    return Footage(pictures, bare_flange(), misreadings(table))


def _footage_of_angles(
    rows: list[Row], head: HeadDescription | None, show_progress: bool
) -> Footage:
    angles_deg = np.array([row.values for row in rows])
    postures = np.radians(np.column_stack([unwrap(axis) for axis in angles_deg.T]))
    if not np.ptp(postures, axis=0).any():
        raise TableError("all pictures have the same angles, so they show nothing of the motors")
    is_arm = head is not None and learns_as_arm(head)
    views = _read_views(rows, in_detail=is_arm, show_progress=show_progress)
    trails = accumulate(postures[1:], extend_trail, initial=extend_trail(None, postures[0]))
    pictures = [
        Picture(row.name, view, trail, _origin(row))
        for row, view, trail in zip(rows, views, trails, strict=True)
    ]
    return Footage(pictures, head)


def _origin(row: Row) -> str:
    angles = ", ".join(f"{degrees:g}°" for degrees in row.values)
    return f"line {row.line}: {angles}"


def _described(choices: Choices) -> HeadDescription | None:
    """Returns the head in the chosen URDF, or None if there is no URDF.

    By default, the table has a column for every joint that turns the camera.
    """
    if not choices.urdf:
        if choices != Choices():
            raise ValueError("a table's frames and joints are a URDF's: give --urdf too")
        return None
    text = choices.urdf
    frame = choices.camera_frame.lstrip("/")
    if choices.flange:
        frame = frame or USUAL_CAMERA
        text = with_cameras(text, choices.flange, [frame])
    urdf = Urdf(text)
    if not frame:
        if not urdf.optical_frames:
            raise ValueError("the URDF has no optical frame: name the camera's link with --flange")
        frame = the_only(urdf.optical_frames, "optical frame", "--camera-frame")
    joints = choices.joints or turning_joints(urdf, frame)
    return HeadDescription.from_urdf(text, frame, joints or None)


def unwrap(angles_deg: Array) -> Array:
    """Joins a range that the angles' wrap has cut in two, such as 170 to 180 and -180 to -170.

    Only a gap that stands out is taken for the outside of the range. Otherwise the angles stay
    as written, since 360 nominal degrees need not be a whole turn.
    """
    ordered = np.sort(angles_deg)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    widest = int(gaps.argmax())
    is_over_a_turn = gaps[-1] < 0
    is_in_one_piece = widest == len(gaps) - 1
    if is_over_a_turn or is_in_one_piece or gaps[widest] < _OUTSIDE_GAP * np.sort(gaps)[-2]:
        return angles_deg
    joined = np.where(angles_deg > ordered[widest], angles_deg - 360, angles_deg)
    return np.asarray(joined - 360 * np.rint(joined.mean() / 360))


def _read_views(rows: list[Row], in_detail: bool, show_progress: bool) -> list[View]:
    """Reads the rows' pictures, and refuses one that appears twice with different angles."""
    views: list[View] = []
    first_row_by_digest: dict[bytes, Row] = {}
    frames = zip(rows, read_pictures(rows), strict=True)
    for row, frame in tqdm(frames, "Reading", len(rows), unit=" files", disable=not show_progress):
        try:
            view = View.of(frame, in_detail=in_detail)
        except ValueError as error:
            raise TableError(f"{row.name}: {error}") from error
        views.append(view)
        digest = hashlib.sha256(view.picture.tobytes()).digest()
        first = first_row_by_digest.setdefault(digest, row)
        turns = np.subtract(row.values, first.values) % 360
        if turns.any() and view.quality is Quality.GOOD:
            raise TableError(
                f"lines {first.line} and {row.line} give different angles to the very same "
                f"picture ({first.name}, {row.name}): a name is wrong, or the camera was frozen"
            )
    return views
