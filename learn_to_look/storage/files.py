"""Replacing a file so that neither a power cut nor a full disk can leave half of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write(path: Path, content: bytes, backup: Path | None = None) -> None:
    """Replaces a file atomically. Its old content goes to `backup` once the new is on the disk.

    A link stays a link. An OSError names the path, which that of a full disk would not.
    """
    target = resolved(path)
    # A killed writer leaves these, which the next one writes over.
    draft = target.with_name(f".{target.name}.draft")
    spare = target.with_name(f".{target.name}.spare")
    with _naming(path):
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            target.write_bytes(content)
            return
        try:
            with open(draft, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if backup:  # by a copy, so that the file itself is there at every moment
                shutil.copy2(target, spare)
                os.replace(spare, backup)
            os.replace(draft, target)
        finally:
            for leftover in (draft, spare):
                if os.path.lexists(leftover):
                    leftover.unlink()


def content_of(path: Path) -> bytes:
    """Returns a file's bytes, which are empty if there is no such file yet."""
    with _naming(path):
        return path.read_bytes() if os.path.lexists(resolved(path)) else b""


def resolved(path: str | os.PathLike[str]) -> Path:
    """Returns the real path. Unlike `Path.resolve`, it does not raise on a loop of links.

    The next access reports that loop.
    """
    return Path(os.path.realpath(path))


def free_backup(path: Path) -> Path:
    """Returns the first of NAME.previous, NAME.previous.2 and so on that does not exist."""
    backup = Path(f"{path}.previous")
    number = 1
    while os.path.lexists(backup):
        number += 1
        backup = Path(f"{path}.previous.{number}")
    return backup


def retire(path: Path) -> None:
    """Gives a file that is out of date, if there is one, the name of a backup."""
    if os.path.lexists(path):
        path.rename(free_backup(path))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Makes any OSError that is raised inside it name this path."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def home_of(namespace: str) -> Path:
    """Returns the folder in which the nodes of a head keep their files between runs."""
    home = os.environ.get("ROS_HOME") or "~/.ros"
    return Path(home, "learn_to_look", namespace.strip("/")).expanduser()
