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
MOST_DEGREES = 3600  # ten turns: more is a count of encoder ticks

_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *(°|deg|rad|mm|m)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9],\d{3}")


class TableError(ValueError):
    """The table, or a picture that it names, cannot be used. The message says why."""


@dataclass(frozen=True)
class Unit:
    suffix: str
    name: str
    factor: float  # to degrees or metres


ANGLE = Unit("deg", "degrees", 1), Unit("rad", "radians", 180 / math.pi)
LENGTH = Unit("m", "metres", 1), Unit("mm", "millimetres", 0.001)
NUMBER = (Unit("", "", 1),)


@dataclass(frozen=True)
class Column:
    """Its heading is its name and the suffix of one of its units."""

    name: str
    units: tuple[Unit, ...]

    @property
    def headings(self) -> dict[str, Unit]:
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
    """The rows are in the order written, which is taken to be the order of the moves."""

    layout: Layout
    headings: tuple[str, ...]
    rows: list[Row]


def read_table(path: Path, layouts: Sequence[Layout] = (PAN_TILT,)) -> Table:
    """Returns the columns of the first of the layouts that the table has whole."""
    try:
        table = _parse(_text(path), path.parent, layouts)
    except (TableError, csv.Error) as error:
        raise TableError(f"{path}: {error}") from error
    if not 2 <= (count := len(table.rows)) <= MOST_PICTURES:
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
    units = dict(
        next(each for each in column.headings.items() if each[0] in header) for column in layout
    )
    for heading in ("file", *units):
        if header.count(heading) > 1:
            raise TableError(f"the header names {heading} twice")
    rows = []
    for number, cells in lines:
        if not any(cells) or _headings(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise TableError(
                f"line {number} has more cells than the header; if the numbers have decimal "
                "commas, quote them or separate the cells with semicolons"
            )
        cell = dict(zip(header, cells, strict=False))
        if missing := [heading for heading in ("file", *units) if not cell.get(heading)]:
            raise TableError(f"line {number} ({' '.join(cells).strip()!r}) has no {missing[0]}")
        has_points = any("." in cell[heading] for heading in units)
        values = tuple(
            _value(cell[heading], unit, f"line {number}, {heading}", has_points)
            for heading, unit in units.items()
        )
        rows.append(Row(cell["file"], folder / cell["file"].replace("\\", "/"), values, number))
    return Table(layout, tuple(units), rows)


def _find_header(
    text: str, layouts: Sequence[Layout]
) -> tuple[Layout, list[str], Iterator[tuple[int, list[str]]]]:
    """The first line that some separator splits into a layout's columns, and the lines after it."""
    wanted = [[{"file"}, *(set(column.headings) for column in each)] for each in layouts]
    most = -1
    nearest = layouts[0]
    nearest_header = list[str]()
    for separator in _SEPARATORS:
        lines = _split(text, separator)
        for _, cells in lines:
            header = _headings(cells)
            for layout, columns in zip(layouts, wanted, strict=True):
                found = sum(not each.isdisjoint(header) for each in columns)
                if found == len(columns):
                    return layout, header, lines
                if found > most:
                    most = found
                    nearest = layout
                    nearest_header = header
    usual = [["file"], *(list(column.headings) for column in nearest)]
    missing = [each[0] for each in usual if set(each).isdisjoint(nearest_header)]
    names = ", ".join(each[0] for each in usual)
    raise TableError(f"no line names the columns {names}; missing: {', '.join(missing)}")


def _split(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Line by line, so that a stray quote in a title cannot swallow the table.
    for number, line in enumerate(io.StringIO(text), start=1):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        yield number, [cell.strip() for cell in cells]


def _heading(cell: str) -> str:
    """'Pan (deg)' and 'PAN_DEG' are both pan_deg. A separator left inside a cell stays."""
    return re.sub(r"[\s_()\[\]#-]+", "_", cell.lower()).strip("_")


def _headings(cells: list[str]) -> list[str]:
    headings = list(map(_heading, cells))
    while headings and not headings[-1]:
        headings.pop()
    return headings


def _value(cell: str, unit: Unit, where: str, has_points: bool) -> float:
    """A comma is a decimal one. Only millimetres reach the thousands."""
    if unit.suffix == "mm" and has_points and _THOUSANDS.match(cell):
        raise TableError(f"{where}: write {cell} without a comma between its thousands")
    match = _NUMBER.fullmatch(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if not match or (match[2] and match[2].lower().replace("°", "deg") != unit.suffix):
        raise TableError(f"{where}: {cell!r} is not a number of {unit.name}".removesuffix(" of "))
    value = float(match[1]) * unit.factor
    if unit in ANGLE and abs(value) > MOST_DEGREES:
        hint = "; if those are degrees, end its heading in _deg" if unit.suffix == "rad" else ""
        raise TableError(f"{where}: {cell} is beyond {MOST_DEGREES} degrees{hint}")
    if not math.isfinite(value):
        raise TableError(f"{where}: {cell} is too large")
    return value
