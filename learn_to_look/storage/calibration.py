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

_FORMAT = "learn_to_look calibration"
_VERSION = 3
_LARGEST_BYTES = 1 << 30  # unpacked

_FINITE = ("belief_mean", "belief_covariance")  # other arrays may hold infinities, but no NaN
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    NotImplementedError,
    RuntimeError,
)


class CalibrationError(ValueError):
    """A file that cannot be used as a calibration, or must not be replaced by one."""


def read(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Returns every array of a file, as the present format version has them.

    A file that is missing or may not be read raises OSError. One that cannot be used raises
    CalibrationError.
    """
    arrays = _load(path)
    if str(arrays.get("format")) != _FORMAT or not {"version", "size"} <= arrays.keys():
        raise CalibrationError(f"{path} is not a learn_to_look calibration")
    if arrays["version"] > _VERSION:
        raise CalibrationError(
            f"{path} has format version {arrays['version']}, newer than this release's {_VERSION}:"
            " upgrade learn_to_look"
        )
    try:
        arrays = migrated(arrays)
    except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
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
    user may replace a calibration by an uncalibrated state, and even then `.previous` keeps the
    last calibration.
    """
    target = files.resolved(path)
    if target.is_symlink():
        raise CalibrationError(f"{path} is a loop of links")
    content = io.BytesIO()
    np.savez_compressed(content, format=_FORMAT, version=_VERSION, **snapshot)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _only_writer(target.parent) as folder:
        previous = Path(f"{target}.previous")
        calibrated = target.exists() and _checked_calibrated(path, tuple(snapshot["size"]))
        if calibrated and not (by_user or snapshot["belief_calibrated"]):
            raise CalibrationError(f"{path} holds a calibration, and this is none yet")
        keeps_previous = calibrated or (target.exists() and not _holds_calibration(previous))
        files.write(Path(path), content.getvalue(), previous if keeps_previous else None)
        os.fsync(folder)


def name_for(path: Path, size: tuple[int, int]) -> Path:
    """Returns the path, or one like NAME.320x240.npz if the file there is of another frame size."""
    if not path.exists():
        return path
    if _is_other_size(tuple(read(path)["size"]), size):
        width, height = size
        return path.with_stem(f"{path.stem}.{width}x{height}")
    return path


def _load(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Returns the arrays as they are stored, unless they would unpack to too many bytes."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > _LARGEST_BYTES:
                    raise ValueError(f"it unpacks to over {_LARGEST_BYTES >> 20} MB")
            file.seek(0)
            return dict(np.load(file, allow_pickle=False))
        except (*_DAMAGE_ERRORS, OSError) as error:
            raise CalibrationError(f"{path} is damaged or is not a calibration: {error}") from error


def _is_other_size(stored: tuple[int, ...], size: tuple[int, ...]) -> bool:
    """Returns whether a stored frame size is known and differs. Zeros stand for unknown."""
    return any(stored) and stored != size


def _holds_calibration(path: Path) -> bool:
    try:
        return bool(read(path)["belief_calibrated"])
    except (CalibrationError, OSError):
        return False


def _checked_calibrated(path: str | os.PathLike[str], size: tuple[int, ...]) -> bool:
    """Returns whether a file holds a calibration. It raises if the file must not be replaced."""
    stored = read(path)
    old = tuple(stored["size"])
    if _is_other_size(old, size):
        raise CalibrationError(
            f"{path} is for a camera mode of {old[0]}x{old[1]}, not {size[0]}x{size[1]}:"
            " move it away, or save under another name"
        )
    return bool(stored["belief_calibrated"])


@contextmanager
def _only_writer(folder: Path) -> Iterator[int]:
    """Locks a folder against other writers, and yields its file descriptor."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
