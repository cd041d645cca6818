"""The commands and their flags."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from learn_to_look.planning.planar import PAPER_FIXATIONS
from learn_to_look.settings import EDGES
from learn_to_look.simulator import HEADS, HOTEL_ROOM

_MOST_FIXATIONS = 10_000  # most of an hour: more is a slip of the keyboard

# Takes a command's module.function and its purpose, and returns its parser.
_AddCommand = Callable[[str, str], ArgumentParser]


def parse(arguments: Sequence[str] | None) -> Namespace:
    """Returns the options. Their `command` names the function to call, as module.function."""
    parser = ArgumentParser(
        prog="learn-to-look", description="A robot head learns to aim from its own pictures."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(function: str, purpose: str) -> ArgumentParser:
        added = commands.add_parser(function.partition(".")[2], help=purpose, description=purpose)
        added.set_defaults(command=function)
        return added

    _add_simulations(add)
    _add_replay(add)
    _add_check(add)
    _add_scan(add)
    _add_marker(add)
    add("discovering.discover", "find a robot's head in ROS, and say how to launch; nothing moves")
    _add_live_commands(add)
    return parser.parse_args(arguments)


def _add_scan(add: _AddCommand) -> None:
    scan = add("offline.scan", "list the Dynamixel and Feetech servos on a port; nothing moves")
    scan.add_argument("--port", required=True, help="such as /dev/ttyUSB0")


def _add_marker(add: _AddCommand) -> None:
    marker = add("offline.marker", "write an ArUco marker to print, and to stick on a gripper")
    marker.add_argument(
        "file", metavar="FILE", nargs="?", type=Path, default="marker.pdf", help="a .pdf or a .png"
    )
    marker.add_argument(
        "--side-mm",
        metavar="MM",
        type=_whole_number(10, 140),
        default=50,
        help="of the black square; any size works (default: %(default)s)",
    )


def _add_simulations(add: _AddCommand) -> None:
    simulate = add("offline.simulate", "calibrate a simulated head and test its aim")
    paper = add("offline.paper", "repeat the paper's experiment on two simulated robots")
    for command, fixations in ((simulate, 80), (paper, PAPER_FIXATIONS)):
        _add_out(command)
        command.add_argument(
            "--fixations",
            metavar="N",
            type=_whole_number(2, _MOST_FIXATIONS),
            default=fixations,
            help="how many moves to learn from (default: %(default)s)",
        )
        command.add_argument(
            "--seed", metavar="N", type=_whole_number(0, 2**32 - 1), default=0, help="(default: 0)"
        )
    simulate.add_argument("--head", choices=HEADS, default="smart", help="(default: smart)")
    simulate.add_argument(
        "--model",
        choices=("spherical", "planar"),
        default="spherical",
        help="planar is the paper's (default: spherical)",
    )
    simulate.add_argument(
        "--scene",
        metavar="PICTURE",
        type=Path,
        default=HOTEL_ROOM,
        help="an equirectangular photograph of the room (default: a hotel room)",
    )


def _add_replay(add: _AddCommand) -> None:
    replay = add("offline.replay", "learn from a bag, a recording, or a table of pictures")
    replay.add_argument(
        "source",
        metavar="SOURCE",
        type=Path,
        help="a ROS 1 or ROS 2 bag, a recording, or a table of pictures with angles or poses",
    )
    _add_out(replay)
    replay.add_argument(
        "--upper-edge",
        choices=tuple(EDGES),
        default="",
        help="without a URDF: the picture's edge that is uppermost, if that is not the top",
    )
    _add_bag_choices(replay)


def _add_check(add: _AddCommand) -> None:
    check = add(
        "checking.check",
        "say how well a URDF or a calibration predicts a few moves; a running head moves",
    )
    which = check.add_mutually_exclusive_group()
    which.add_argument(
        "source",
        metavar="SOURCE",
        nargs="?",
        type=Path,
        help="a bag, a recording or a table, in place of a running head",
    )
    which.add_argument("--namespace", metavar="NAME", help="needed if several heads run")
    check.add_argument(
        "--calibration",
        metavar="FILE",
        type=Path,
        help="to check, or a folder of results (default: the head's saved one, if there is any)",
    )
    _add_bag_choices(check)


def _add_bag_choices(parser: ArgumentParser) -> None:
    bag = parser.add_argument_group(
        "for a bag in which several could be meant, or a bag or table that lacks a URDF"
    )
    bag.add_argument(
        "--image-topic",
        metavar="TOPIC",
        default="",
        help="raw or compressed; commas between those of several cameras",
    )
    bag.add_argument(
        "--depth-topic", metavar="TOPIC", default="", help="aligned to the first camera's frames"
    )
    bag.add_argument("--joint-states-topic", metavar="TOPIC", default="", help="of JointState")
    bag.add_argument(
        "--camera-frame", metavar="LINK", default="", help="the URDF's optical frame of each"
    )
    bag.add_argument("--joints", metavar="NAME", nargs="+", default=[], help="the head's, in order")
    bag.add_argument("--urdf", metavar="FILE", type=Path, help="in place of the bag's own")
    bag.add_argument(
        "--flange", metavar="LINK", default="", help="that carries a camera which the URDF lacks"
    )


def _add_live_commands(add: _AddCommand) -> None:
    status = add("inspecting.status", "say whether a head is ready to look, and what it knows")
    calibrate = add("live.calibrate", "let a running head look around and learn; it moves")
    look = add("live.look", "turn a running head to a pixel, a point or a direction")
    stop = add("live.stop", "hold every running head, or the one that is named, until resume")
    resume = add("live.resume", "let a stopped head move again")
    report = add(
        "inspecting.report", "write a head's report, lens, mosaic and calibration to a folder"
    )
    for command in (status, calibrate, look, stop, resume, report):
        which = command.add_mutually_exclusive_group()
        which.add_argument("--namespace", metavar="NAME", help="needed if several heads run")
        if command in (status, report):
            saved = "a saved calibration, in place of a running head"
            which.add_argument("calibration", metavar="FILE", nargs="?", type=Path, help=saved)
    _add_out(report)
    _add_calibrate_flags(calibrate)
    _add_look_flags(look)


def _add_calibrate_flags(calibrate: ArgumentParser) -> None:
    calibrate.add_argument("--mosaic", action="store_true", help="go on to see all that it can")
    calibrate.add_argument(
        "--dry-run", action="store_true", help="show an arm's poses in RViz; nothing moves"
    )
    calibrate.add_argument(
        "--accuracy-deg",
        metavar="DEG",
        type=_positive,
        default=0.0,
        help="the expected miss to get below (default: near what the servos allow)",
    )


def _add_look_flags(look: ArgumentParser) -> None:
    target = look.add_mutually_exclusive_group(required=True)
    for flag, names, meaning in (
        ("--pixel", ("COLUMN", "ROW"), "of the latest frame"),
        ("--point", ("X", "Y", "Z"), "in metres"),
        ("--direction", ("X", "Y", "Z"), "x is forward, y left and z up"),
    ):
        target.add_argument(flag, metavar=names, nargs=len(names), type=float, help=meaning)
    look.add_argument(
        "--frame",
        default="",
        help="the TF frame of a point or direction (default: the base)",
    )
    look.add_argument(
        "--tolerance-px",
        metavar="PX",
        type=_positive,
        default=0.0,
        help="correct the aim until it is this near (default: one move)",
    )


def _add_out(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="for the results")


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    """Returns an argparse type for the whole numbers from `least` to `most`."""

    def convert(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ArgumentTypeError(f"{text} is not a whole number from {least} to {most}")
        return int(text)

    return convert


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ArgumentTypeError(f"{text} is not a positive number")
    return number
