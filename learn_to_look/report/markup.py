"""Just enough HTML. Every string is text unless one of these functions made it."""

import base64
import html
from collections.abc import Iterable
from pathlib import Path


class Markup(str):
    """HTML that needs no more escaping."""


def tag(name: str, *children: str, kind: str = "") -> Markup:
    """Returns an element of the CSS class `kind`, and escapes any child that is not Markup."""
    inside = "".join(
        child if isinstance(child, Markup) else html.escape(child) for child in children
    )
    opening = f'{name} class="{html.escape(kind)}"' if kind else name
    return Markup(f"<{opening}>{inside}</{name}>")


def image(data: bytes, media_type: str, description: str) -> Markup:
    """Returns an image element that holds its own data."""
    source = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    return Markup(f'<img alt="{html.escape(description)}" src="{source}">')


def table(rows: Iterable[Iterable[str]], kind: str = "") -> Markup:
    return tag("table", *(_table_row(cells) for cells in rows), kind=kind)


def _table_row(cells: Iterable[str]) -> Markup:
    return tag("tr", *(tag("td", cell) for cell in cells))


def section(title: str, note: str, *children: str) -> Markup:
    return tag("section", tag("h2", title), tag("p", note, kind="note"), *children)


def columns(*children: str) -> Markup:
    """Lays the children out side by side, or one under the other on a narrow screen."""
    return tag("div", *children, kind="columns")


def document(subject: str, *sections: str) -> str:
    """Returns a whole page, which loads nothing from elsewhere."""
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        Markup('<meta charset="utf-8">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"learn_to_look: {subject}"),
        tag("style", Markup(style)),
    )
    header = tag("header", tag("p", tag("b", "learn_to_look"), " ", subject))
    body = tag("body", tag("main", header, *sections))
    return f'<!doctype html>\n<html lang="en">{head}{body}</html>\n'
