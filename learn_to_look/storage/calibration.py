"""The calibration file: named arrays in one .npz, with no pickle, replaced atomically."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Mapping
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
    if target.exists():
        old, new = tuple(read(path)["size"]), tuple(snapshot["size"])
        if old != new and any(old):
            raise CalibrationError(
                f"{path} is for a camera mode of {old[0]}x{old[1]}, not {new[0]}x{new[1]}:"
                " move it away, or save under another name"
            )
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        with open(draft, "wb") as file:
            np.savez_compressed(file, format=FORMAT, version=VERSION, **snapshot)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            _keep_previous(target)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _keep_previous(target: Path) -> None:
    """By a copy, so that the file itself is there at every moment."""
    spare = target.with_name(f".{target.name}.{os.getpid()}.spare")
    try:
        spare.write_bytes(target.read_bytes())
        os.replace(spare, target.with_name(f"{target.name}.previous"))
    finally:
        spare.unlink(missing_ok=True)
