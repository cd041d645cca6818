"""Every link of the manual leads somewhere, and it shows every public name."""

import importlib
import re
from pathlib import Path

import pytest

from learn_to_look import Learner, Pursuit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def unshown(names):
    """Those public names that the page on Python does not have in code font."""
    code = re.findall(r"```.*?```|`[^`]+`", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    shown = set(re.findall(r"\w+", " ".join(code)))
    return [name for name in names if not name.startswith("_") and name not in shown]


@pytest.mark.parametrize("module", ["learn_to_look", "learn_to_look.simulator"])
def test_every_exported_name_is_shown(module):
    assert unshown(importlib.import_module(module).__all__) == []


def test_every_public_member_is_shown():
    assert unshown([*dir(Learner()), *dir(Pursuit)]) == []


def test_every_method_of_the_client_is_shown():
    client = pytest.importorskip("learn_to_look.nodes.client", reason="needs ROS 2")
    assert unshown(dir(client.HeadClient)) == []


def test_both_packages_and_the_changelog_have_one_version():
    manifests = (ROOT / "package.xml", ROOT / "interfaces" / "package.xml")
    versions = {re.search("<version>(.*)</version>", path.read_text())[1] for path in manifests}
    assert versions == {re.search("^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]}


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []
