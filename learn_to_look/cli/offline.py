"""The commands that need no ROS."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from learn_to_look import report
from learn_to_look.cli.checking import choices_of
from learn_to_look.hardware import scan as ports
from learn_to_look.offline import replay as sources
from learn_to_look.offline.history import Run
from learn_to_look.offline.simulation import examine, explore, learner_for, paper_experiment
from learn_to_look.report.verdict import judge
from learn_to_look.simulator import HEADS, Head, Room
from learn_to_look.storage.marker import write_marker

_MOST_NAMED = 20  # pictures that were not used: a screenful, and the report has the rest


def simulate(options: Namespace) -> None:
    """Calibrates a simulated head, measures its aim, and writes the results."""
    head = Head(HEADS[options.head], Room(options.scene), options.seed)
    check_writable(options.out)
    learner = learner_for(head, options.model, options.seed)
    run = explore(learner, head, options.fixations, show_progress=True)
    misses_deg = examine(learner, head) if run.has_result else []
    conclude(options.out, run, f"the simulated head “{options.head}”", misses_deg)


def replay(options: Namespace) -> None:
    """Learns from a bag, a recording or a table, and writes the results."""
    check_writable(options.out)
    run = sources.replay(
        options.source,
        show_progress=True,
        upper_edge=options.upper_edge,
        choices=choices_of(options),
    )
    for name, reason in run.unused[:_MOST_NAMED]:
        print(f"{name} was not used: {reason}", file=sys.stderr)
    for note in run.notes:
        print(note)
    conclude(options.out, run, f"a replay of {options.source}")


def paper(options: Namespace) -> None:
    """Repeats the paper's experiment, and writes its report."""
    check_writable(options.out)
    runs = paper_experiment(options.fixations, options.seed, show_progress=True)
    with _writing_to(options.out):
        print(f"Report: {report.write_paper_results(options.out, runs)}")


def scan(options: Namespace) -> None:
    for servo in ports.scan(options.port):
        print(servo, flush=True)


def marker(options: Namespace) -> None:
    write_marker(options.file, options.side_mm)
    print(f"Wrote {options.file}. Print it, and keep its white margin when you cut it out.")


def conclude(folder: Path, run: Run, source: str, misses_deg: Sequence[float] = ()) -> None:
    """Writes a run's files and prints its verdict. Raises a ValueError if it has no result."""
    with _writing_to(folder):
        page = report.write_results(folder, run, source, misses_deg)
    print(judge(run, misses_deg))
    print(f"Report: {page}")
    if run.refusal:
        raise ValueError(f"there is no result: {run.refusal}")


def check_writable(folder: Path) -> None:
    """Raises a ValueError if the folder cannot be written, so as to fail before the learning."""
    paths = (folder, *folder.absolute().parents)
    with _writing_to(folder):
        nearest = next(path for path in paths if path.is_symlink() or path.exists())
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    """Turns an OSError into a ValueError that names the folder, as a full disk does not."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"cannot write to {folder}: {error.strerror or error}") from error
