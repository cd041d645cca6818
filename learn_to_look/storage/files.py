"""Replacing a file so that neither a power cut nor a full disk can leave half of it."""

import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write(path: Path, content: bytes, backup: Path | None = None) -> None:
    """What the file held goes to the `backup`, once the new content is safe on the disk.

    A link stays a link. An OSError names the path, as that of a full disk would not.
    """
    target = resolved(path)
    # A killed writer leaves these, which the next one writes over.
    draft, spare = (target.with_name(f".{target.name}.{end}") for end in ("draft", "spare"))
    with naming(path):
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            target.write_bytes(content)
            return
        try:
            with open(draft, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if backup:  # by a copy, so that the file itself is there at every moment
                os.replace(shutil.copy2(target, spare), backup)
            os.replace(draft, target)
        finally:
            for leftover in filter(os.path.lexists, (draft, spare)):
                leftover.unlink()


def content_of(path: Path) -> bytes:
    """Nothing if there is no such file yet."""
    with naming(path):
        return path.read_bytes() if os.path.lexists(resolved(path)) else b""


def resolved(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.resolve`, it leaves a loop of links for the next access to report."""
    return Path(os.path.realpath(path))


def free_backup(path: Path) -> Path:
    """NAME.previous, or else NAME.previous.2 and so on."""
    names = (Path(f"{path}.previous{f'.{n}' if n > 1 else ''}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def home_of(namespace: str) -> Path:
    """The folder in which a head's nodes keep what outlasts them."""
    home = os.environ.get("ROS_HOME") or "~/.ros"
    return Path(home, "learn_to_look", namespace.strip("/")).expanduser()
