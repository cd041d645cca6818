"""Imports point one way, and ROS and the servos' SDK stay at the edges."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "learn_to_look"

# A part may import those in earlier rows, and none beside it.
LAYERS = [
    ["geometry", "settings", "hardware", "simulator"],
    ["description", "timing"],
    ["estimation"],
    ["planning", "storage"],
    ["learner", "control"],
    ["__init__", "offline"],
    ["report"],
    ["nodes"],
    ["testing", "cli"],
]
RANKS = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}
ROS = ("rclpy", "rcl_interfaces", "tf2_ros", "cv_bridge", "learn_to_look_interfaces")


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {name_of(path): set(imported_by(path)) for path in PACKAGE.rglob("*.py")}


def module_of(name):
    """The package's module that holds an imported name, if there is one."""
    places = name, f"{name}.__init__", *(name.rpartition(".")[0] + e for e in ("", ".__init__"))
    return next((place for place in places if place in IMPORTS), None)


GRAPH = {module: set(map(module_of, names)) - {None} for module, names in IMPORTS.items()}


def part_of(module):
    return module.split(".")[1]


def test_each_part_imports_only_from_below():
    crossings = {(part_of(m), part_of(other)) for m, others in GRAPH.items() for other in others}
    assert {(a, b) for a, b in crossings if a != b and RANKS[a] <= RANKS[b]} == set()


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(GRAPH)


@pytest.mark.parametrize(
    ("foreign", "allowed"),
    [
        (lambda name: name in ROS or name.endswith(("_msgs", "_srvs")), {"nodes", "testing"}),
        (lambda name: name == "dynamixel_sdk", {"hardware"}),
    ],
    ids=["ROS", "SDK"],
)
def test_what_not_every_user_has_stays_at_the_edge(foreign, allowed):
    users = {m for m, names in IMPORTS.items() if any(foreign(n.split(".")[0]) for n in names)}
    assert set(map(part_of, users)) == allowed


def test_the_simulator_shares_no_code_with_the_learner():
    used = {other for m, others in GRAPH.items() if part_of(m) == "simulator" for other in others}
    assert set(map(part_of, used)) == {"simulator"}
