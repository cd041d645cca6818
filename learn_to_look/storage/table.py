"""A table of pictures and the angles they were taken at, as spreadsheets and gimbals write it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

COLUMNS = ("file", "pan_deg", "tilt_deg")
MOST_PICTURES = 500  # the learner keeps at most 512 keyframes
MOST_BYTES = 1_000_000  # 2 kB a row: anything larger is another kind of file
MOST_DEGREES = 3600  # ten turns: more is a count of encoder ticks

_SEPARATORS = ",;\t| "
_ANGLE = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *(°|deg|rad)?", re.IGNORECASE)


class TableError(ValueError):
    """The table, or a picture that it names, cannot be used. The message says why."""


@dataclass(frozen=True)
class Row:
    """One picture, with its nominal angles."""

    name: str  # as the table spells it
    path: Path
    pan_deg: float
    tilt_deg: float
    line: int


def read_table(path: Path) -> list[Row]:
    """The rows in the order written, which is taken to be the order of the moves."""
    try:
        rows = list(_parse(_text(path), path.parent))
    except (TableError, csv.Error) as error:
        raise TableError(f"{path}: {error}") from error
    if not 2 <= len(rows) <= MOST_PICTURES:
        raise TableError(f"{path}: it must list 2 to {MOST_PICTURES} pictures, not {len(rows)}")
    return rows


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise TableError(f"not a recording, and larger than a table may be ({MOST_BYTES:,} bytes)")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise TableError('neither a recording nor UTF-8 text; save it as "CSV UTF-8"') from error


def _parse(text: str, folder: Path) -> Iterator[Row]:
    header, lines = _find_header(text)
    columns = [c if c in header else c.replace("_deg", "_rad") for c in COLUMNS]
    for column in columns:
        if header.count(column) > 1:
            raise TableError(f"the header names {column} twice")
    for number, cells in lines:
        if not any(cells) or _headings(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise TableError(
                f"line {number} has more cells than the header; if the numbers have decimal "
                "commas, quote them or separate the cells with semicolons"
            )
        cell = dict(zip(header, cells, strict=False))
        if missing := [column for column in columns if not cell.get(column)]:
            raise TableError(f"line {number} ({' '.join(cells).strip()!r}) has no {missing[0]}")
        pan, tilt = (_degrees(cell[column], number, column) for column in columns[1:])
        yield Row(cell["file"], folder / cell["file"].replace("\\", "/"), pan, tilt, number)


def _find_header(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The first line that some separator splits into the columns, and the lines after it."""
    nearest: set[str] = set()
    for separator in _SEPARATORS:
        lines = _split(text, separator)
        for _, cells in lines:
            header = _headings(cells)
            found = set(COLUMNS).intersection(re.sub("_rad$", "_deg", each) for each in header)
            if len(found) == len(COLUMNS):
                return header, lines
            nearest = max(nearest, found, key=len)
    missing = ", ".join(column for column in COLUMNS if column not in nearest)
    raise TableError(f"no line names the columns {', '.join(COLUMNS)}; missing: {missing}")


def _split(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Line by line, so that a stray quote in a title cannot swallow the table.
    for number, line in enumerate(io.StringIO(text), start=1):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        yield number, [cell.strip() for cell in cells]


def _headings(cells: list[str]) -> list[str]:
    """'Pan (deg)' and 'PAN_DEG' are both pan_deg. A separator left inside a cell stays."""
    headings = [re.sub(r"[\s_()\[\]#-]+", "_", cell.lower()).strip("_") for cell in cells]
    while headings and not headings[-1]:
        headings.pop()
    return headings


def _degrees(cell: str, line: int, heading: str) -> float:
    where, in_radians = f"line {line}, {heading}", heading.endswith("_rad")
    # No angle reaches the thousands, so a comma can only be a decimal one.
    match = _ANGLE.fullmatch(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if not match or (match[2] and in_radians != (match[2].lower() == "rad")):
        unit = "radians" if in_radians else "degrees"
        raise TableError(f"{where}: {cell!r} is not a number of {unit}")
    if (
        abs(angle := math.degrees(float(match[1])) if in_radians else float(match[1]))
        > MOST_DEGREES
    ):
        raise TableError(f"{where}: {cell} is beyond {MOST_DEGREES} degrees")
    return angle
