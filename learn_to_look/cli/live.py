"""The commands that move or hold a running head."""

from __future__ import annotations

import math
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from learn_to_look.control.requests import HOW_FAR

if TYPE_CHECKING:
    from learn_to_look.nodes.client import HeadClient
    from learn_to_look.nodes.terminal import Terminal

# The kinds of the Calibrate action, which cannot be imported without ROS.
_AIM = 0
_MOSAIC = 1

_BAR = "Calibrating: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"


def calibrate(options: Namespace) -> None:
    """Calibrates a running head, and then fills its mosaic if that is asked for."""
    with open_terminal() as terminal, terminal.client(options.namespace) as head:
        if options.dry_run:
            _conclude(head.calibrate(dry_run=True))
            return
        accuracy_rad = math.radians(options.accuracy_deg)
        _conclude(_calibrate_with_bar(head, _AIM, accuracy_rad))
        if options.mosaic:
            _conclude(_calibrate_with_bar(head, _MOSAIC, accuracy_rad))


def _calibrate_with_bar(head: HeadClient, kind: int, accuracy_rad: float) -> Any:
    """Runs the Calibrate action with a progress bar, and returns its result."""
    with tqdm(total=1.0, bar_format=_BAR) as bar:

        def show(feedback: Any) -> None:
            if feedback.message.startswith(HOW_FAR):
                bar.write(feedback.message)
            bar.n = min(max(bar.n, feedback.progress), 1.0)
            bar.set_postfix_str(_progress_text(feedback))

        outcome = head.calibrate(show, kind=kind, accuracy_rad=accuracy_rad)
        if outcome.success:
            bar.n = 1.0
        bar.set_postfix_str(_progress_text(outcome))
    return outcome


def _conclude(outcome: Any) -> None:
    if not outcome.success:
        raise ValueError(f"it could not finish: {outcome.message}")
    print(outcome.message)


def look(options: Namespace) -> None:
    """Turns a running head to a target, and raises a ValueError if it is not reached."""
    if options.pixel and options.frame:
        raise ValueError("--frame is for a point or a direction; a pixel is of the latest frame")
    with open_terminal() as terminal, terminal.client(options.namespace) as head:
        fields = {"header": terminal.header(options.frame), "tolerance_px": options.tolerance_px}
        if options.pixel:
            answer = head.look_at_pixel(*options.pixel, **fields)
        elif options.point:
            answer = head.look_at_point(*options.point, **fields)
        else:
            answer = head.look_in_direction(*options.direction, **fields)
    if answer.status not in (answer.REACHED, answer.UNVERIFIED):
        is_too_tight = answer.status == answer.MISSED and options.tolerance_px
        hint = "; the servos may not allow so small a tolerance" if is_too_tight else ""
        raise ValueError(f"not reached: {answer.message}{hint}")
    print(f"{'Reached' if answer.status == answer.REACHED else 'Unconfirmed'}: {answer.message}")


def stop(options: Namespace) -> None:
    with open_terminal() as terminal:
        for namespace in terminal.heads(options.namespace):
            terminal.trigger(namespace, "stop")
            print(f"The head in {namespace} holds still until `learn-to-look resume`.", flush=True)


def resume(options: Namespace) -> None:
    with open_terminal() as terminal:
        namespace = terminal.head(options.namespace)
        terminal.trigger(namespace, "resume")
    print(f"The head in {namespace} may move again.")


def open_terminal() -> Terminal:
    """Returns a connection to the ROS graph, or raises a ValueError if ROS is not sourced."""
    try:
        from learn_to_look.nodes.terminal import Terminal
    except ImportError as error:
        raise ValueError(
            f"to talk to a running head, source the ROS 2 workspace that holds it ({error})"
        ) from error
    return Terminal()


def _progress_text(progress: Any) -> str:
    miss_deg = math.degrees(progress.predicted_error_rad)
    expected = f", expected miss {miss_deg:.2f}°" if 0 < miss_deg < 90 else ""
    return f"{progress.fixations} fixations{expected}"
