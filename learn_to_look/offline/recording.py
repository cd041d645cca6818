"""A run as the estimator saw it: a folder that only grows, so a crash costs one frame at most."""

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
        detail = _picture(self.detail_path, cv2.IMREAD_GRAYSCALE) if self.detail_path else None
        picture = _picture(self.path, cv2.IMREAD_COLOR)
        view = View(picture, self.size, camera=self.camera, detail=detail)
        if self.depth_path:
            view.depth_m = from_millimetres(_picture(self.depth_path, cv2.IMREAD_ANYDEPTH))
        return view


def _picture(path: Path, flags: int) -> Array:
    picture = cv2.imread(str(path), flags) if path.is_file() else None
    if picture is None:
        raise RecordingError("the file is missing, or cannot be read as a picture")
    return np.asarray(picture)


class Recorder:
    """Writes the learner as it is now, then each frame, to a new `folder` inside `parent`."""

    def __init__(self, parent: Path | str, learner: Learner) -> None:
        with _writing(parent):
            Path(parent).mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp("", time.strftime("%Y-%m-%d_%H%M%S_"), parent))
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
        """Note a frame that the learner is given. The picture goes first, then its line."""
        if self._frames == MOST_FRAMES:
            raise RecordingError(f"{self.folder} is full: it holds {MOST_FRAMES:,} frames")
        name = f"{self._frames:06}.png"
        arrays = {"size": view.size, "trail": trail, "limits": limits, "base_pose": base_pose}
        arrays["positions"] = positions
        lists = {key: np.asarray(value).tolist() for key, value in arrays.items()}
        with _writing(self.folder):
            (self.folder / name).write_bytes(cv2.imencode(".png", view.picture)[1].tobytes())
            depth_mm = None if view.depth_m is None else to_millimetres(view.depth_m)
            for key, more in {"detail": view.detail, "depth": depth_mm}.items():
                if more is not None:
                    lists[key] = f"{self._frames:06}.{key}.png"
                    (self.folder / lists[key]).write_bytes(cv2.imencode(".png", more)[1].tobytes())
            self._append({"file": name, **lists, "learn": learn, "camera": view.camera})
        self._frames += 1

    def _append(self, record: dict[str, Any]) -> None:
        with (self.folder / INDEX).open("a", encoding="utf-8") as index:
            index.write(json.dumps(record) + "\n")


def read_recording(folder: Path, settings: Settings | None = None) -> tuple[Learner, list[Entry]]:
    """The learner as it was at the start, and the frames in the order in which it got them."""
    entries = _read_index(folder / INDEX)
    if not entries:
        raise RecordingError(f"{folder} holds no frames: the head never came to rest")
    return Learner.load(folder / _START, settings=settings), entries


def _read_index(path: Path) -> list[Entry]:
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
                entries.append(_entry(path.parent, record))
            elif record["version"] != _VERSION:
                raise ValueError(f"version {record['version']} needs a newer learn_to_look")
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise RecordingError(f"{path}: line {number} cannot be read: {cause}") from error
    return entries


def _entry(folder: Path, record: dict[str, Any]) -> Entry:
    width, height = record["size"]
    trail = np.array(record["trail"], float).reshape(TRAIL_LENGTH, -1)
    limits = np.array(record["limits"], float).reshape(trail.shape[1], 2)
    if not np.isfinite(trail).all():
        raise ValueError("its trail is not finite")
    size = int(width), int(height)
    base_pose = np.array(pose, float).reshape(4, 4) if (pose := record.get("base_pose")) else None
    learn = bool(record["learn"])
    camera = int(record.get("camera", 0))
    positions = np.array(read, float) if (read := record.get("positions")) else None
    more = (folder / record[key] if key in record else None for key in ("detail", "depth"))
    path = folder / record["file"]
    return Entry(path, size, trail, limits, learn, base_pose, camera, positions, *more)


@contextmanager
def _writing(folder: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise RecordingError(f"cannot record to {folder}: {error}") from error
