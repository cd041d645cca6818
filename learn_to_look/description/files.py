"""Writes a URDF without losing what the file held."""

from __future__ import annotations

import itertools
import os
import shutil
from pathlib import Path

from learn_to_look.description.urdf import Urdf


def write_urdf(path: Path, text: str) -> Path | None:
    """Atomically. Another URDF that was there is kept under a new name, which this returns.

    A file that is not a plain URDF, such as its xacro source, raises ValueError and stays.
    """
    if path.suffix not in (".urdf", ".xml"):
        raise ValueError(f"a URDF's name ends in .urdf or .xml, unlike {path}")
    target, content, kept = Path(os.path.realpath(path)), text.encode(), None
    draft = target.with_name(f".{target.name}.draft")
    try:
        old = target.read_bytes() if os.path.lexists(target) else b""
        if old.strip():
            _check_is_urdf(path, old)
        draft.write_bytes(content)
        if old.strip() and old != content:
            kept = _backup_name(target)
            shutil.copy2(target, kept)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
    return kept


def set_aside(path: Path) -> None:
    """Gives a URDF that is out of date, if there is one, the name of a backup."""
    if os.path.lexists(path):
        path.rename(_backup_name(path))


def _backup_name(path: Path) -> Path:
    names = (Path(f"{path}.previous{f'.{n}' if n > 1 else ''}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _check_is_urdf(path: Path, content: bytes) -> None:
    try:
        Urdf(content.decode(errors="replace"))
    except ValueError as error:
        raise ValueError(f"{path} is not a plain URDF, so it stays: name another file") from error
