"""The calibration file: named arrays in one .npz, with no pickle, replaced atomically."""

from __future__ import annotations

import fcntl
import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.storage import files
from learn_to_look.storage.migration import migrated

FORMAT = "learn_to_look calibration"
VERSION = 3
LARGEST_BYTES = 1 << 30  # unpacked

_FINITE = ("belief_mean", "belief_covariance")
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
    try:
        arrays = migrated(arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise CalibrationError(f"{path} is damaged: {error!r}") from error
    for name, values in arrays.items():
        if values.dtype.kind != "f":
            continue
        if np.isnan(values).any() or (name in _FINITE and np.isinf(values).any()):
            raise CalibrationError(f"{path} is damaged: {name} holds what is not a finite number")
    return arrays


def write(path: str | os.PathLike[str], snapshot: Mapping[str, Any], by_user: bool = False) -> None:
    """Saves a `Learner.snapshot`, and keeps the file that it replaces as `<name>.previous`.

    A file that is damaged, newer or for another camera mode is refused and left as it is. Only the
    user replaces a calibration by what is none yet, and even then `.previous` keeps the last one.
    """
    target = files.resolved(path)
    if target.is_symlink():
        raise CalibrationError(f"{path} is a loop of links")
    content = io.BytesIO()
    np.savez_compressed(content, format=FORMAT, version=VERSION, **snapshot)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _only_writer(target.parent) as folder:
        previous = Path(f"{target}.previous")
        calibrated = target.exists() and _checked_calibrated(path, tuple(snapshot["size"]))
        if calibrated and not (by_user or snapshot["belief_calibrated"]):
            raise CalibrationError(f"{path} holds a calibration, and this is none yet")
        rotates = calibrated or (target.exists() and not _holds_calibration(previous))
        files.write(Path(path), content.getvalue(), previous if rotates else None)
        os.fsync(folder)


def name_for(path: Path, size: tuple[int, int]) -> Path:
    """The file, unless it is of another camera mode. Then one beside it, such as NAME.320x240."""
    stored = tuple(read(path)["size"]) if path.exists() else size
    is_other = any(stored) and stored != size
    return path.with_stem("{}.{}x{}".format(path.stem, *size)) if is_other else path


def _holds_calibration(path: Path) -> bool:
    try:
        return bool(read(path)["belief_calibrated"])
    except (CalibrationError, OSError):
        return False


def _checked_calibrated(path: str | os.PathLike[str], size: tuple[int, ...]) -> bool:
    """Whether a file that is to be replaced holds a calibration. It must be of this camera."""
    stored = read(path)
    old = tuple(stored["size"])
    if old != size and any(old):
        raise CalibrationError(
            f"{path} is for a camera mode of {old[0]}x{old[1]}, not {size[0]}x{size[1]}:"
            " move it away, or save under another name"
        )
    return bool(stored["belief_calibrated"])


@contextmanager
def _only_writer(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
