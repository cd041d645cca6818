"""The parameter reference is true, and a bad value stops the start with its name."""

import ast
import dataclasses
import importlib
import json
import re
from pathlib import Path

import pytest
import yaml

pytest.importorskip("robot")

import rclpy

from learn_to_look.nodes.common.parameters import check_spelling, declare, parameter
from learn_to_look.nodes.common.running import StartError
from learn_to_look.settings import Settings, TableOne

ROOT = Path(__file__).parents[2]
NODES = [
    "image_subscriber",
    "estimator",
    "saccade_planner",
    "dynamixel_driver",
    "tf_adapter",
    "point_head",
    "simulator",
    "physics_simulator",
    "servo_emulator",
]


def parameters_of(node):
    """The adapters import what may not be installed, so only their class is run."""
    if node not in ("tf_adapter", "point_head"):
        return importlib.import_module(f"learn_to_look.nodes.{node}").Parameters
    module = ast.parse((ROOT / "learn_to_look" / "nodes" / f"{node}.py").read_text())
    module.body = [part for part in module.body if getattr(part, "name", "") == "Parameters"]
    names = {"dataclass": dataclasses.dataclass, "parameter": parameter, "__name__": __name__}
    exec(compile(module, node, "exec"), names)
    return names["Parameters"]


def table_of(node):
    rows = ["| Parameter | Default | Allowed | Meaning |", "|---|---|---|---|"]
    for field in dataclasses.fields(parameters_of(node)):
        rule, default = field.metadata["rule"], json.dumps(field.default)
        rows.append(f"| `{field.name}` | `{default}` | {rule.in_words()} | {rule.description} |")
    return "\n".join(rows)


@pytest.mark.parametrize("node", NODES)
def test_the_reference_is_true(node):
    manual = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    table = re.search(rf"### {node}\n.*?(^\|.*?)\n(\n|\Z)", manual, re.DOTALL | re.MULTILINE)
    assert table and table[1] == table_of(node), f"the manual needs:\n{table_of(node)}"


def test_every_node_is_in_the_reference():
    folder = ROOT / "learn_to_look" / "nodes"
    declaring = [path for path in folder.rglob("*.py") if "declare(self" in path.read_text()]
    assert {path.relative_to(folder).with_suffix("").parts[0] for path in declaring} == set(NODES)


def test_no_node_overwrites_what_rclpy_keeps_in_it(ros):
    """With `_parameters` overwritten, `ros2 param get` ends the node."""
    kept = {name for name in vars(ros.node) if name.startswith("_")}
    for path in (ROOT / "learn_to_look" / "nodes").rglob("*.py"):
        for part in ast.parse(path.read_text()).body:
            if "Node" in map(ast.unparse, getattr(part, "bases", ())):
                attributes = (each for each in ast.walk(part) if isinstance(each, ast.Attribute))
                assert not kept & {a.attr for a in attributes if isinstance(a.ctx, ast.Store)}, path


def every_name():
    return {name for node in NODES for name in names_in(parameters_of(node))}


def names_in(group):
    return {field.name for field in dataclasses.fields(group)}


def test_the_shipped_file_sets_only_parameters_that_exist():
    for nodes, block in yaml.safe_load((ROOT / "config" / "head.yaml").read_text()).items():
        assert set(block["ros__parameters"]) <= every_name() or nodes == "/**/v4l2_camera"


def test_every_setting_of_the_learner_is_a_parameter():
    assert (names_in(Settings) | names_in(TableOne)) - every_name() == {"table_one", "live"}


def test_one_block_can_set_the_parameters_of_all_nodes():
    """As `/**` does. No name means two things, or looks like a misspelling of another node's."""
    kinds = {}
    for group in map(parameters_of, NODES):
        check_spelling(every_name(), names_in(group))
        for field in dataclasses.fields(group):
            kind = type(field.default), field.metadata["rule"].choices
            assert kinds.setdefault(field.name, kind) == kind, field.name


@pytest.fixture(scope="module")
def read(sandbox_type, tmp_path_factory):
    """A node's parameters after these assignments, with every check that it makes of them."""

    def read(node, *assignments):
        arguments = ["--ros-args", *(word for each in assignments for word in ("-p", each))]
        holder = rclpy.create_node(node, context=ros.context, cli_args=arguments)
        try:
            values = declare(holder, parameters_of(node))
        finally:
            holder.destroy_node()
        for check in ("limits", "settings", "mask"):
            getattr(values, check, lambda: None)()
        return values

    with sandbox_type(tmp_path_factory.mktemp("parameters")) as ros:
        yield read


@pytest.mark.parametrize(
    ("node", "assignments", "words"),
    [
        (
            "saccade_planner",
            ["max_speed_rad_s:=0"],
            "'max_speed_rad_s' must be from 0.025 to 20, not 0",
        ),
        ("saccade_planner", ["max_speed_rad_s:=.nan"], "'max_speed_rad_s' must be a number"),
        ("saccade_planner", ["joints:=pan"], "'joints' must be a list"),
        ("saccade_planner", ["joints:=[pan, pan]"], "'joints' must be different names"),
        ("saccade_planner", ["joints:=[a, b, c]"], "must have 2 values, or set camera_frame"),
        ("saccade_planner", ["controller:=pid"], "one of 'trajectory', 'forward'"),
        ("saccade_planner", ["feedback:=false"], "required for servos without feedback"),
        ("saccade_planner", ["lower_limits_rad:=[0, 0]"], "must be given together"),
        (
            "saccade_planner",
            ["lower_limits_rad:=[0, 1]", "upper_limits_rad:=[1, 1]"],
            "must be below",
        ),
        (
            "saccade_planner",
            ["lower_limits_rad:=[0, 0]", "upper_limits_rad:=[90, 45]"],
            "are in radians",
        ),
        ("saccade_planner", ["lower_limit:=[0, 0]"], "'lower_limit': write 'lower_limits_rad'"),
        ("dynamixel_driver", ["max_speed_deg_s:=30"], "write 'max_speed_rad_s'"),
        ("estimator", ["keyframes:=8.5"], "'keyframes' must be a whole number"),
        ("estimator", ["base_frame:=/head"], "'base_frame'"),
        ("estimator", ["lens_offset_m:=[0.0, 0.0, 0.9]"], "scene_distance_m"),
        ("estimator", ["mask_file:=absent.png"], "absent.png is not a readable picture"),
        ("image_subscriber", ["compressed:=jpeg"], "'compressed' must be true or false"),
    ],
)
def test_a_bad_value_is_named(read, node, assignments, words):
    with pytest.raises(StartError, match=re.escape(words)):
        read(node, *assignments)


def test_whole_numbers_pass_for_reals(read):
    values = read("saccade_planner", "max_speed_rad_s:=1", "window_rad:=[1, 1]")
    assert (values.max_speed_rad_s, values.window_rad) == (1.0, (1.0, 1.0))


def test_a_refused_start_ends_the_process_without_a_traceback_and_touches_no_file(ros, tmp_path):
    damaged = tmp_path / "calibration.npz"
    damaged.write_bytes(b"PK half a file")
    refusals = {
        "'max_speed_rad_s' must be": ros.start("all_in_one", max_speed_rad_s=-1.0),
        f"{damaged} is damaged": ros.start("estimator", calibration_file=damaged),
    }
    for words, node in refusals.items():
        assert node.process.wait(60) == 2
        assert words in node.log
    assert damaged.read_bytes() == b"PK half a file"
