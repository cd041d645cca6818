"""Whether the head recovers from an accident, and raises no alarm without one."""

from collections.abc import Callable
from copy import deepcopy

from benchmark import common
from learn_to_look import Learner
from learn_to_look.offline.simulation import trials
from learn_to_look.simulator import Head

_RECOVERY = 20  # fixations between an accident and the test of the aim
_ACCIDENTS: dict[str, Callable[[Head], None]] = {
    "none": lambda head: None,
    "pan horn slips 5°": lambda head: head.slip_horn(0, 5.0),
    "tilt horn slips 5°": lambda head: head.slip_horn(1, 5.0),
    "camera remounted 10° askew": lambda head: head.remount((11.0, 7.0, -4.0)),
    "camera remounted on its side": lambda head: head.remount((91.0, 3.0, -1.0)),
    "base turned 40°": lambda head: head.turn_base(40.0),
}


def recovery(quick: bool) -> None:
    """Measures the aim 20 fixations after an accident."""
    calibrated = []
    for seed, head in common.heads("smart", quick):
        learner = Learner(limits=head.limits, seed=seed)
        common.fixate(learner, head, common.FIXATIONS)
        calibrated.append((learner, head))
    common.print_table(
        f"The smart head, {_RECOVERY} fixations after an accident",
        [f"{'accident':28}", "runs that noticed", "miss over the floor"],
        (_recovery_row(accident, deepcopy(calibrated)) for accident in _ACCIDENTS),
    )


def alarms(quick: bool) -> None:
    """Counts false alarms in 2,000 fixations with people in view."""
    count = 200 if quick else 2000
    seed, head = next(common.heads("busy", quick))
    learner = Learner(limits=head.limits, seed=seed)
    alarmed = 0
    for _ in range(count):
        common.fixate(learner, head, 1)
        if learner.alarmed:
            alarmed += 1
    ratio = common.score(learner, list(trials(head, 3 * common.TARGETS))).ratio
    common.print_table(
        "The busy head, which nothing happens to",
        ["fixations", "changes reported", "fixations alarmed", "miss over the floor at the end"],
        [(count, learner.changes, alarmed, f"{ratio:.2f}")],
    )


def _recovery_row(accident: str, calibrated: list[tuple[Learner, Head]]) -> list[str]:
    scores = []
    noticed = 0
    for seed, (learner, head) in enumerate(calibrated):
        _ACCIDENTS[accident](head)
        common.fixate(learner, head, _RECOVERY)
        if learner.changes > 0:
            noticed += 1
        scores.append(common.score(learner, list(trials(head, common.TARGETS, seed))))
    return [accident, f"{noticed} of {len(calibrated)}", common.ratio_with_range(scores)]
