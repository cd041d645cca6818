"""Writes and reads the frames that the estimator was given.

A recording is a folder that only grows, so a crash costs one frame at most.
"""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import TRAIL_LENGTH
from learn_to_look.learner import Learner
from learn_to_look.settings import Settings
from learn_to_look.storage.depth_encodings import from_millimetres, to_millimetres

INDEX = "frames.jsonl"
MOST_FRAMES = 20_000  # about 3 GB

_VERSION = 1
_START = "start.npz"
_MOST_LINE_BYTES = 3000  # more than a line for eight joints takes


class RecordingError(ValueError):
    """A recording cannot be written or read. The message names the file and the cause."""


@dataclass(frozen=True)
class Entry:
    """One frame at rest: where its picture lies, and how the head came to take it."""

    path: Path
    size: tuple[int, int]
    trail: Array
    limits: Array
    learn: bool
    base_pose: Array | None
    camera: int = 0
    positions: Array | None = None  # as the joints reported them
    detail_path: Path | None = None  # of an arm's larger picture
    depth_path: Path | None = None

    def view(self) -> View:
        """Reads the frame from its files, or raises a RecordingError."""
        detail = None
        if self.detail_path:
            detail = _read_picture(self.detail_path, cv2.IMREAD_GRAYSCALE)
        picture = _read_picture(self.path, cv2.IMREAD_COLOR)
        view = View(picture, self.size, camera=self.camera, detail=detail)
        if self.depth_path:
            view.depth_m = from_millimetres(_read_picture(self.depth_path, cv2.IMREAD_ANYDEPTH))
        return view


def _read_picture(path: Path, flags: int) -> Array:
    picture = cv2.imread(str(path), flags) if path.is_file() else None
    if picture is None:
        raise RecordingError("the file is missing, or cannot be read as a picture")
    return np.asarray(picture)


class Recorder:
    """A recording in progress, in a new `folder` inside `parent`.

    It begins with the learner as it is now.
    """

    def __init__(self, parent: Path | str, learner: Learner) -> None:
        with _writing(parent):
            Path(parent).mkdir(parents=True, exist_ok=True)
            prefix = time.strftime("%Y-%m-%d_%H%M%S_")
            self.folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            learner.save(self.folder / _START)
            self._append({"version": _VERSION})
        self._frames = 0

    def add(
        self,
        view: View,
        trail: Array,
        limits: ArrayLike,
        learn: bool = True,
        base_pose: Array | None = None,
        positions: Array | None = None,
    ) -> None:
        """Records a frame that the learner is given: first its pictures, then its line."""
        if self._frames == MOST_FRAMES:
            raise RecordingError(f"{self.folder} is full: it holds {MOST_FRAMES:,} frames")
        stem = f"{self._frames:06}"
        arrays = {
            "size": view.size,
            "trail": trail,
            "limits": limits,
            "base_pose": base_pose,
            "positions": positions,
        }
        record = {key: np.asarray(value).tolist() for key, value in arrays.items()}
        with _writing(self.folder):
            name = self._write_png(stem, view.picture)
            if view.detail is not None:
                record["detail"] = self._write_png(f"{stem}.detail", view.detail)
            if view.depth_m is not None:
                record["depth"] = self._write_png(f"{stem}.depth", to_millimetres(view.depth_m))
            self._append({"file": name, **record, "learn": learn, "camera": view.camera})
        self._frames += 1

    def _write_png(self, stem: str, picture: Array) -> str:
        """Writes a picture into the folder, and returns the file's name."""
        name = f"{stem}.png"
        (self.folder / name).write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        return name

    def _append(self, record: dict[str, Any]) -> None:
        with (self.folder / INDEX).open("a", encoding="utf-8") as index:
            index.write(json.dumps(record) + "\n")


def read_recording(folder: Path, settings: Settings | None = None) -> tuple[Learner, list[Entry]]:
    """Returns the learner as it was at the start, and the frames in the order it got them."""
    entries = _read_index(folder / INDEX)
    if not entries:
        raise RecordingError(f"{folder} holds no frames: the head never came to rest")
    return Learner.load(folder / _START, settings=settings), entries


def _read_index(path: Path) -> list[Entry]:
    """Parses the index, which has the version on its first line and a frame on each other."""
    too_long = f"{path} is past the limit of {MOST_FRAMES:,} frames"
    if path.stat().st_size > MOST_FRAMES * _MOST_LINE_BYTES:
        raise RecordingError(too_long)
    lines = path.read_bytes().split(b"\n")[:-1]  # a last line without its end was cut off
    if len(lines) > MOST_FRAMES + 1:
        raise RecordingError(too_long)
    entries = []
    for number, line in enumerate(lines, start=1):
        try:
            record = json.loads(line)
            if number > 1:
                entries.append(_parse_entry(path.parent, record))
            elif record["version"] != _VERSION:
                raise ValueError(f"version {record['version']} needs a newer learn_to_look")
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise RecordingError(f"{path}: line {number} cannot be read: {cause}") from error
    return entries


def _parse_entry(folder: Path, record: dict[str, Any]) -> Entry:
    width, height = record["size"]
    trail = np.array(record["trail"], float).reshape(TRAIL_LENGTH, -1)
    limits = np.array(record["limits"], float).reshape(trail.shape[1], 2)
    if not np.isfinite(trail).all():
        raise ValueError("its trail is not finite")
    base_pose = record.get("base_pose")
    positions = record.get("positions")
    return Entry(
        size=(int(width), int(height)),
        trail=trail,
        limits=limits,
        base_pose=np.array(base_pose, float).reshape(4, 4) if base_pose else None,
        learn=bool(record["learn"]),
        camera=int(record.get("camera", 0)),
        positions=np.array(positions, float) if positions else None,
        path=folder / record["file"],
        detail_path=folder / record["detail"] if "detail" in record else None,
        depth_path=folder / record["depth"] if "depth" in record else None,
    )


@contextmanager
def _writing(folder: Path | str) -> Iterator[None]:
    """Turns a failure to write into a RecordingError that names the folder."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise RecordingError(f"cannot record to {folder}: {error}") from error
