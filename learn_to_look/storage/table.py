"""A table of pictures and where they were taken, as spreadsheets, gimbals and arms write it."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

MOST_PICTURES = 500  # the learner keeps at most 512 keyframes
MOST_BYTES = 1_000_000  # 2 kB a row: anything larger is another kind of file
_MOST_DEGREES = 3600  # ten turns: more is a count of encoder ticks

_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *(°|deg|rad|mm|m)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9],\d{3}")


class TableError(ValueError):
    """The table, or a picture that it names, cannot be used. The message says why."""


@dataclass(frozen=True)
class Unit:
    """A unit that a column may be in, with the suffix that names it in a heading."""

    suffix: str
    name: str
    factor: float  # to degrees or metres


ANGLE = Unit("deg", "degrees", 1), Unit("rad", "radians", 180 / math.pi)
LENGTH = Unit("m", "metres", 1), Unit("mm", "millimetres", 0.001)
NUMBER = (Unit("", "", 1),)


@dataclass(frozen=True)
class Column:
    """A column that a table must have. Its heading is its name and the suffix of one unit."""

    name: str
    units: tuple[Unit, ...]

    @property
    def headings(self) -> dict[str, Unit]:
        """The headings that it may have, each with the unit that it stands for."""
        return {_heading(f"{self.name} {unit.suffix}"): unit for unit in self.units}


Layout = tuple[Column, ...]
PAN_TILT: Layout = Column("pan", ANGLE), Column("tilt", ANGLE)


@dataclass(frozen=True)
class Row:
    """One picture, with a value in degrees or metres for each column of the layout."""

    name: str  # as the table spells it
    path: Path
    values: tuple[float, ...]
    line: int


@dataclass(frozen=True)
class Table:
    """A parsed table. Its rows are as written, which is taken to be the order of the moves."""

    layout: Layout
    headings: tuple[str, ...]
    rows: list[Row]


def read_table(path: Path, layouts: Sequence[Layout] = (PAN_TILT,)) -> Table:
    """Reads a table by the first layout whose columns it all has, or raises TableError."""
    try:
        table = _parse(_text(path), path.parent, layouts)
    except (TableError, csv.Error) as error:
        raise TableError(f"{path}: {error}") from error
    count = len(table.rows)
    if not 2 <= count <= MOST_PICTURES:
        raise TableError(f"{path}: it must list 2 to {MOST_PICTURES} pictures, not {count}")
    return table


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise TableError(f"not a recording, and larger than a table may be ({MOST_BYTES:,} bytes)")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise TableError('neither a recording nor UTF-8 text; save it as "CSV UTF-8"') from error


def _parse(text: str, folder: Path, layouts: Sequence[Layout]) -> Table:
    layout, header, lines = _find_header(text, layouts)
    units = {}
    for column in layout:
        heading = next(heading for heading in column.headings if heading in header)
        units[heading] = column.headings[heading]
    for heading in ("file", *units):
        if header.count(heading) > 1:
            raise TableError(f"the header names {heading} twice")
    rows = [
        _row(number, cells, header, units, folder)
        for number, cells in lines
        if any(cells) and _headings(cells) != header
    ]
    return Table(layout, tuple(units), rows)


def _row(
    number: int, cells: list[str], header: list[str], units: dict[str, Unit], folder: Path
) -> Row:
    """Parses the cells of one line. `units` has the unit for each heading that is read."""
    if any(cells[len(header) :]):
        raise TableError(
            f"line {number} has more cells than the header; if the numbers have decimal "
            "commas, quote them or separate the cells with semicolons"
        )
    by_heading = dict(zip(header, cells, strict=False))
    for heading in ("file", *units):
        if not by_heading.get(heading):
            raise TableError(f"line {number} ({' '.join(cells).strip()!r}) has no {heading}")
    has_points = any("." in by_heading[heading] for heading in units)
    values = tuple(
        _value(by_heading[heading], unit, f"line {number}, {heading}", has_points)
        for heading, unit in units.items()
    )
    name = by_heading["file"]
    return Row(name, folder / name.replace("\\", "/"), values, number)


def _find_header(
    text: str, layouts: Sequence[Layout]
) -> tuple[Layout, list[str], Iterator[tuple[int, list[str]]]]:
    """Finds the first line that some separator splits into a layout's columns.

    Returns that layout, the line's headings, and the numbered lines after it. If there is no such
    line, the TableError says what the closest one lacks.
    """
    wanted = [_wanted_headings(layout) for layout in layouts]
    most_found = -1
    closest_columns = wanted[0]
    closest_header: list[str] = []
    for separator in _SEPARATORS:
        lines = _split(text, separator)
        for _, cells in lines:
            header = _headings(cells)
            for layout, columns in zip(layouts, wanted, strict=True):
                missing = _missing(columns, header)
                if not missing:
                    return layout, header, lines
                found = len(columns) - len(missing)
                if found > most_found:
                    most_found = found
                    closest_columns = columns
                    closest_header = header
    names = ", ".join(headings[0] for headings in closest_columns)
    missing = _missing(closest_columns, closest_header)
    raise TableError(f"no line names the columns {names}; missing: {', '.join(missing)}")


def _wanted_headings(layout: Layout) -> list[list[str]]:
    """Returns the headings that each column may have, with the usual one first."""
    return [["file"], *(list(column.headings) for column in layout)]


def _missing(columns: list[list[str]], header: list[str]) -> list[str]:
    """Returns the usual heading of each column that a header lacks."""
    present = set(header)
    return [headings[0] for headings in columns if present.isdisjoint(headings)]


def _split(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Line by line, so that a stray quote in a title cannot swallow the table.
    for number, line in enumerate(io.StringIO(text), start=1):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        yield number, [cell.strip() for cell in cells]


def _heading(cell: str) -> str:
    """Returns a cell as a heading: 'Pan (deg)' and 'PAN_DEG' are both pan_deg.

    A separator that is left inside a cell stays.
    """
    return re.sub(r"[\s_()\[\]#-]+", "_", cell.lower()).strip("_")


def _headings(cells: list[str]) -> list[str]:
    headings = list(map(_heading, cells))
    while headings and not headings[-1]:
        headings.pop()
    return headings


def _value(cell: str, unit: Unit, where: str, has_points: bool) -> float:
    """Returns a cell's number in degrees or metres.

    A comma is a decimal comma. Only millimetres reach the thousands, and there a comma is refused
    if the row `has_points` as its decimal marks.
    """
    if unit.suffix == "mm" and has_points and _THOUSANDS.match(cell):
        raise TableError(f"{where}: write {cell} without a comma between its thousands")
    match = _NUMBER.fullmatch(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if not match or (match[2] and match[2].lower().replace("°", "deg") != unit.suffix):
        expected = f"a number of {unit.name}" if unit.name else "a number"
        raise TableError(f"{where}: {cell!r} is not {expected}")
    value = float(match[1]) * unit.factor
    if unit in ANGLE and abs(value) > _MOST_DEGREES:
        hint = "; if those are degrees, end its heading in _deg" if unit.suffix == "rad" else ""
        raise TableError(f"{where}: {cell} is beyond {_MOST_DEGREES} degrees{hint}")
    if not math.isfinite(value):
        raise TableError(f"{where}: {cell} is too large")
    return value
