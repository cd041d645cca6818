"""The commands that tell what a head knows: a running one, or a saved one with no ROS."""

import tempfile
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from learn_to_look.cli.live import open_terminal
from learn_to_look.cli.offline import check_writable, conclude
from learn_to_look.learner import Learner
from learn_to_look.offline.history import History, Run
from learn_to_look.report.verdict import judge


def status(options: Namespace) -> None:
    """Prints what a head knows, and raises a ValueError if it is not ready to look."""
    if options.calibration:
        run = _saved_run(options.calibration)
        print(judge(run))
        if run.learner.size:
            width, height = run.learner.size
            print(f"It is for frames of {width}x{height}, and saved in {options.calibration}.")
        obstacle = "" if run.learner.calibrated else "it is not calibrated"
    else:
        with open_terminal() as terminal:
            namespace = terminal.head(options.namespace)
            obstacle, nodes = terminal.status(namespace)
        print(f"The head in {namespace} is {'not ready' if obstacle else 'ready'} to look.")
        for name, (message, values) in nodes.items():
            _print_section(f"{name}: {message}", values)
    if obstacle:
        raise ValueError(f"not ready: {obstacle}")


def report(options: Namespace) -> None:
    """Writes the results of a saved calibration, or of a running head, to a folder."""
    check_writable(options.out)
    if options.calibration:
        conclude(options.out, _saved_run(options.calibration), str(options.calibration))
        return
    with open_terminal() as terminal, tempfile.TemporaryDirectory() as folder:
        namespace = terminal.head(options.namespace)
        path = Path(folder, "calibration.npz")
        terminal.save(namespace, path)
        if not path.exists():
            raise ValueError(
                f"the head in {namespace} runs on another computer: run this there, or name a "
                "copy of its calibration file"
            )
        run = replace(_saved_run(path), joints=terminal.joints(namespace))
    conclude(options.out, run, f"the head in {namespace}")


def _saved_run(path: Path) -> Run:
    """Loads a calibration file, or the one in a folder of results, as a run with no history."""
    return Run(Learner.load(path / "calibration.npz" if path.is_dir() else path), History(0))


def _print_section(heading: str, values: Mapping[str, str]) -> None:
    print(heading)
    for key, value in values.items():
        print(f"  {key}: {value}")
