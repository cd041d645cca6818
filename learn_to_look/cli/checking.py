"""The command that says whether a calibration is right."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from learn_to_look.cli.live import open_terminal
from learn_to_look.description.urdf import names_in
from learn_to_look.learner import Learner
from learn_to_look.offline import checking
from learn_to_look.offline.bags.choices import Choices
from learn_to_look.offline.replay import pictures_in
from learn_to_look.storage.files import home_of
from learn_to_look.storage.urdf import read_urdf


def check(options: Namespace) -> None:
    path = options.calibration
    if path and path.is_dir():
        path = path / "calibration.npz"
    holds = _check_source(options, path) if options.source else _check_head(options, path)
    if not holds:
        raise ValueError("the check has failed")


def choices_of(options: Namespace) -> Choices:
    joints = tuple(names_in(",".join(options.joints)))
    urdf = read_urdf(options.urdf) if options.urdf else ""
    return Choices(
        options.image_topic,
        options.joint_states_topic,
        options.camera_frame,
        joints,
        urdf,
        options.flange,
        options.depth_topic,
    )


def _check_source(options: Namespace, path: Path | None) -> bool:
    calibration = Learner.load(path) if path else None
    pictures, told = pictures_in(options.source, choices_of(options), show_progress=True)
    checks = checking.check(pictures, told, calibration or _saved_calibration(told))
    print(checking.lines_of(checks))
    return not checks[-1].objection


def _saved_calibration(told: Learner) -> Learner | None:
    """That of a head with no namespace, if it can be of the same head."""
    path = home_of("") / "calibration.npz"
    with suppress(FileNotFoundError):
        saved = Learner.load(path)
        try:
            checking.check_inputs(told, saved)
        except ValueError as error:
            print(f"{path} is left aside: {error}.")
            return None
        print(f"The calibration is {path}.")
        return saved
    return None


def _check_head(options: Namespace, path: Path | None) -> bool:
    if choices_of(options) != Choices():
        raise ValueError("topics, frames, joints and a URDF are chosen only for a bag")
    with open_terminal() as terminal, terminal.client(options.namespace) as head:
        outcome = head.check(calibration_file=str(path.resolve()) if path else "")
    if not outcome.predictions:
        raise ValueError(f"it could not be checked: {outcome.message}")
    print(outcome.message)
    return bool(outcome.success)
