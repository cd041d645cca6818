"""The `learn-to-look` command. It needs no ROS."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from learn_to_look.hardware.scan import scan
from learn_to_look.hardware.trouble import BusError
from learn_to_look.learner import Learner
from learn_to_look.offline.history import Run
from learn_to_look.offline.replay import replay
from learn_to_look.offline.simulation import PAPER_FIXATIONS, examine, explore, paper_experiment
from learn_to_look.report import write_paper_results, write_results
from learn_to_look.report.verdict import judge
from learn_to_look.simulator import HEADS, HOTEL_ROOM, Head, Room

MOST_FIXATIONS = 10_000  # most of an hour: more is a slip of the keyboard


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 after a line that says why not. Wrong arguments exit with 2."""
    options = _parser().parse_args(arguments)
    try:
        options.command(options)
    except (ValueError, OSError, BusError) as error:
        print(f"learn-to-look: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("learn-to-look: interrupted", file=sys.stderr)
        return 130
    return 0


def _simulate(options: argparse.Namespace) -> None:
    head = Head(HEADS[options.head], Room(options.scene), options.seed)
    _check_writable(options.out)
    learner = Learner(options.model, head.limits, options.seed)
    run = explore(learner, head, options.fixations, show_progress=True)
    misses_deg = examine(learner, head) if run.fruitful else []
    _conclude(options.out, run, f"the simulated head “{options.head}”", misses_deg)


def _replay(options: argparse.Namespace) -> None:
    _check_writable(options.out)
    run = replay(options.source, show_progress=True)
    for name, reason in run.unused:
        print(f"{name} was not used: {reason}", file=sys.stderr)
    _conclude(options.out, run, f"a replay of {options.source}")


def _paper(options: argparse.Namespace) -> None:
    _check_writable(options.out)
    runs = paper_experiment(options.fixations, options.seed, show_progress=True)
    print(f"Report: {write_paper_results(options.out, runs)}")


def _scan(options: argparse.Namespace) -> None:
    for servo in scan(options.port):
        print(servo, flush=True)


def _conclude(folder: Path, run: Run, source: str, misses_deg: Sequence[float] = ()) -> None:
    report = write_results(folder, run, source, misses_deg)
    print(judge(run, misses_deg))
    print(f"Report: {report}")
    if not run.fruitful:
        raise ValueError("nothing could be learned, since no two pictures matched")


def _check_writable(folder: Path) -> None:
    """Fail before the learning rather than after it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise ValueError(f"cannot write to {folder}: {error.strerror}") from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="learn-to-look", description="A pan-tilt camera learns to aim from its own pictures."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(
        name: str, function: Callable[[argparse.Namespace], None], purpose: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        added.set_defaults(command=function)
        return added

    simulate = command("simulate", _simulate, "calibrate a simulated head and test its aim")
    offline = command("replay", _replay, "learn from a recording, or from a table of pictures")
    paper = command("paper", _paper, "repeat the paper's experiment on two simulated robots")
    ports = command("scan", _scan, "list the Dynamixel servos on a port; nothing moves")

    ports.add_argument("--port", required=True, help="such as /dev/ttyUSB0")
    offline.add_argument(
        "source",
        metavar="SOURCE",
        type=Path,
        help="a recording's folder, or a table with the columns file,pan_deg,tilt_deg",
    )
    for each in (simulate, offline, paper):
        each.add_argument("--out", metavar="DIR", type=Path, required=True, help="for the results")
    for each, fixations in ((simulate, 80), (paper, PAPER_FIXATIONS)):
        each.add_argument(
            "--fixations",
            metavar="N",
            type=_whole_number(2, MOST_FIXATIONS),
            default=fixations,
            help="how many moves to learn from (default: %(default)s)",
        )
        each.add_argument(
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
    return parser


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not a whole number from {least} to {most}")
        return int(text)

    return convert
