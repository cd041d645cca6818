"""Reads a URDF, and writes one without losing what the file held."""

from pathlib import Path

from learn_to_look.description.urdf import MOST_CHARACTERS, Urdf
from learn_to_look.storage import files


def read_urdf(path: Path) -> str:
    """Returns the text of a URDF. A ValueError names the file, and says what is wrong with it."""
    try:
        if path.stat().st_size > MOST_CHARACTERS:
            raise ValueError(f"a URDF may have {MOST_CHARACTERS:,} characters")
        text = path.read_bytes().decode()
        Urdf(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return text


def write_urdf(path: Path, text: str, caveat: str = "") -> Path | None:
    """Writes a URDF, and returns the backup's path if another URDF was there.

    A file that is not a plain URDF, such as its xacro source, raises ValueError and stays. A
    `caveat` stands at the end, as a comment.
    """
    if path.suffix not in (".urdf", ".xml"):
        raise ValueError(f"a URDF's name ends in .urdf or .xml, unlike {path}")
    if caveat:
        text = f"{text.rstrip()}\n<!-- {caveat} -->\n"
    old = files.content_of(path)
    content = text.encode()
    backup = None
    if old.strip() and old != content:
        try:
            Urdf(old.decode(errors="replace"))
        except ValueError as error:
            raise ValueError(
                f"{path} is not a plain URDF, so it stays: name another file"
            ) from error
        backup = files.free_backup(files.resolved(path))
    files.write(path, content, backup)
    return backup


def retire_urdf(path: Path) -> None:
    """Gives a URDF that is out of date, if there is one, the name of a backup."""
    files.retire(path)
