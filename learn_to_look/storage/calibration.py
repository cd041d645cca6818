"""The calibration file: named arrays in one .npz, with no pickle, replaced atomically."""

from __future__ import annotations

import fcntl
import io
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from learn_to_look.geometry.arrays import Array

FORMAT = "learn_to_look calibration"
VERSION = 1
LARGEST_BYTES = 1 << 30  # unpacked

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError)


class CalibrationError(ValueError):
    """A file that cannot be used as a calibration, or must not be replaced by one."""


def read(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Every array of a file. A file that is missing or may not be read raises OSError."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > LARGEST_BYTES:
                    raise ValueError(f"it unpacks to over {LARGEST_BYTES >> 20} MB")
            file.seek(0)
            arrays = dict(np.load(file, allow_pickle=False))
        except (*_DAMAGE, OSError) as error:
            raise CalibrationError(f"{path} is damaged or is not a calibration: {error}") from error
    if str(arrays.get("format")) != FORMAT or not {"version", "size"} <= arrays.keys():
        raise CalibrationError(f"{path} is not a learn_to_look calibration")
    if arrays["version"] > VERSION:
        raise CalibrationError(
            f"{path} has format version {arrays['version']}, newer than this release's {VERSION}:"
            " upgrade learn_to_look"
        )
    return arrays


def write(path: str | os.PathLike[str], snapshot: Mapping[str, Any]) -> None:
    """Saves a `Learner.snapshot`, and keeps the file that it replaces as `<name>.previous`.

    A file that is damaged, newer or for another camera mode is refused and left as it is.
    """
    target = Path(path).resolve()
    content = io.BytesIO()
    np.savez_compressed(content, format=FORMAT, version=VERSION, **snapshot)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _only_writer(target.parent) as folder:
        if target.exists():
            _check_same_camera(path, tuple(snapshot["size"]))
        # A killed writer leaves this draft, which the next one writes over.
        draft, spare = (target.with_name(f".{target.name}.{end}") for end in ("draft", "spare"))
        try:
            with open(draft, "wb") as file:
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())
            if target.exists():  # by a copy, so that the file itself is there at every moment
                shutil.copyfile(target, spare)
                os.replace(spare, f"{target}.previous")
            os.replace(draft, target)
            os.fsync(folder)
        finally:
            draft.unlink(missing_ok=True)
            spare.unlink(missing_ok=True)


def _check_same_camera(path: str | os.PathLike[str], size: tuple[int, ...]) -> None:
    old = tuple(read(path)["size"])
    if old != size and any(old):
        raise CalibrationError(
            f"{path} is for a camera mode of {old[0]}x{old[1]}, not {size[0]}x{size[1]}:"
            " move it away, or save under another name"
        )


@contextmanager
def _only_writer(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
