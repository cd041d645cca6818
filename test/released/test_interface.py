"""What a release offered stays, unless the changelog names it in code font, with its upgrade step.

Each text file beside this one lists a release's interface, one name a line. None is ever edited.
"""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

from learn_to_look.cli import main

ROOT = Path(__file__).parents[2]
CHANGELOG = (ROOT / "CHANGELOG.md").read_text()
EXPLAINED = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", CHANGELOG))))


def released(kind):
    lines = [
        line for f in Path(__file__).parent.glob("*.txt") for line in f.read_text().split("\n")
    ]
    return [line.split()[1:] for line in lines if line.startswith(f"{kind} ")]


@pytest.mark.parametrize("module", sorted({module for module, *_ in released("python")}))
def test_every_call_that_worked_still_binds(module):
    if ".nodes." in module:
        pytest.importorskip("learn_to_look_interfaces.msg", reason="needs ROS 2: run `make test`")
    for _, name, *arguments in (row for row in released("python") if row[0] == module):
        owner, _, member = name.partition(".")
        thing = getattr(importlib.import_module(module), owner)
        if member in EXPLAINED and not hasattr(thing, member):
            continue
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        if member and member not in (field.name for field in fields):
            thing = getattr(thing, member)
        if arguments:
            signature = inspect.signature(thing)
            names = [a.rstrip("=") for a in arguments if a != "options"]  # which are keywords
            for old, new in zip(names, list(signature.parameters)[: len(names)], strict=True):
                assert old == new or {old, new} <= EXPLAINED, name
            signature.bind(*(a for a in arguments if "=" not in a and a != "options"))


def test_every_flag_is_still_taken(capsys):
    for command, flag in released("flag"):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert flag in capsys.readouterr().out or flag in EXPLAINED


def test_the_changelog_names_each_message_that_has_changed_or_gone():
    """A message's fields are part of its type on the wire. Constants and comments are not."""
    for name, *fields in released("message"):
        text = "".join(path.read_text() for path in (ROOT / "interfaces").glob(f"*/{name}"))
        words = re.sub(r"#.*|\S+ [A-Z_]+ ?=.*", "", text).split()
        assert words == fields or Path(name).stem in EXPLAINED, name


def test_the_manual_still_has_every_topic_service_parameter_and_argument():
    """Other tests hold the manual to the running nodes."""
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    gone = {name for (name,) in released("ros") if f"`{name}`" not in manual}
    assert gone <= EXPLAINED
