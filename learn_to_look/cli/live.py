"""The commands that move or hold a running head."""

from __future__ import annotations

import math
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from learn_to_look.control.requests import HOW_FAR

if TYPE_CHECKING:
    from learn_to_look.nodes.terminal import Terminal

_BAR = "Calibrating: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"


def calibrate(options: Namespace) -> None:
    with open_terminal() as terminal, terminal.client(options.namespace) as head:
        if options.dry_run:
            _conclude(head.calibrate(dry_run=True))
            return
        for kind in (0, 1) if options.mosaic else (0,):
            with tqdm(total=1.0, bar_format=_BAR) as bar:

                def show(feedback: Any, bar: Any = bar) -> None:
                    if feedback.message.startswith(HOW_FAR):
                        bar.write(feedback.message)
                    bar.n = min(max(bar.n, feedback.progress), 1.0)
                    bar.set_postfix_str(_progress_text(feedback))

                accuracy_rad = math.radians(options.accuracy_deg)
                outcome = head.calibrate(show, kind=kind, accuracy_rad=accuracy_rad)
                bar.n = 1.0 if outcome.success else bar.n
                bar.set_postfix_str(_progress_text(outcome))
            _conclude(outcome)


def _conclude(outcome: Any) -> None:
    if not outcome.success:
        raise ValueError(f"it could not finish: {outcome.message}")
    print(outcome.message)


def look(options: Namespace) -> None:
    if options.pixel and options.frame:
        raise ValueError("--frame is for a point or a direction; a pixel is of the latest frame")
    with open_terminal() as terminal, terminal.client(options.namespace) as head:
        asked = {"header": terminal.header(options.frame), "tolerance_px": options.tolerance_px}
        if options.pixel:
            answer = head.look_at_pixel(*options.pixel, **asked)
        elif options.point:
            answer = head.look_at_point(*options.point, **asked)
        else:
            answer = head.look_in_direction(*options.direction, **asked)
    if answer.status not in (answer.REACHED, answer.UNVERIFIED):
        raise ValueError(f"not reached: {answer.message}")
    print(f"{'Reached' if answer.status == answer.REACHED else 'Unconfirmed'}: {answer.message}")


def stop(options: Namespace) -> None:
    with open_terminal() as terminal:
        for namespace in terminal.heads(options.namespace):
            terminal.trigger(namespace, "stop")
            print(f"The head in {namespace} holds still until `learn-to-look resume`.", flush=True)


def resume(options: Namespace) -> None:
    with open_terminal() as terminal:
        terminal.trigger(namespace := terminal.head(options.namespace), "resume")
    print(f"The head in {namespace} may move again.")


def open_terminal() -> Terminal:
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
