"""The command that says whether a calibration is right."""

from argparse import Namespace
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
    """Checks a source or a running head, and raises a ValueError if the check fails."""
    path = options.calibration
    if path and path.is_dir():
        path = path / "calibration.npz"
    passed = _check_source(options, path) if options.source else _check_head(options, path)
    if not passed:
        raise ValueError("the check has failed")


def choices_of(options: Namespace) -> Choices:
    """Returns what the flags say about a bag or a table, with the URDF's file read."""
    return Choices(
        image_topic=options.image_topic,
        joint_states_topic=options.joint_states_topic,
        camera_frame=options.camera_frame,
        joints=tuple(names_in(",".join(options.joints))),
        urdf=read_urdf(options.urdf) if options.urdf else "",
        flange=options.flange,
        depth_topic=options.depth_topic,
    )


def _check_source(options: Namespace, path: Path | None) -> bool:
    """Prints the checks of a bag, a recording or a table, and returns whether it passed."""
    calibration = Learner.load(path) if path else None
    pictures, nominal = pictures_in(options.source, choices_of(options), show_progress=True)
    checks = checking.check(pictures, nominal, calibration or _saved_calibration(nominal))
    print(checking.format_checks(checks))
    return not checks[-1].objection


def _saved_calibration(nominal: Learner) -> Learner | None:
    """Returns the saved calibration of the head with no namespace, if it can be of this head."""
    path = home_of("") / "calibration.npz"
    try:
        saved = Learner.load(path)
    except FileNotFoundError:
        return None
    try:
        checking.check_inputs(nominal, saved)
    except ValueError as error:
        print(f"{path} is left aside: {error}.")
        return None
    print(f"The calibration is {path}.")
    return saved


def _check_head(options: Namespace, path: Path | None) -> bool:
    """Has a running head check itself, prints the outcome, and returns whether it passed."""
    if choices_of(options) != Choices():
        raise ValueError("topics, frames, joints and a URDF are chosen only for a bag")
    with open_terminal() as terminal, terminal.client(options.namespace) as head:
        outcome = head.check(calibration_file=str(path.resolve()) if path else "")
    if not outcome.predictions:
        raise ValueError(f"it could not be checked: {outcome.message}")
    print(outcome.message)
    return bool(outcome.success)
