"""Whether the head knows what it knows: its error, its field of regard, and when it has changed."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from benchmark import common
from learn_to_look import Learner
from learn_to_look.offline.simulation import trials
from learn_to_look.simulator import Head

_EARLY = 8
_RECOVERY = 20
_ACCIDENTS: dict[str, Callable[[Head], None]] = {
    "none": lambda head: None,
    "pan horn slips 5°": lambda head: head.slip_horn(0, 5.0),
    "tilt horn slips 5°": lambda head: head.slip_horn(1, 5.0),
    "camera remounted 10° askew": lambda head: head.remount((11.0, 7.0, -4.0)),
    "camera remounted on its side": lambda head: head.remount((91.0, 3.0, -1.0)),
    "base turned 40°": lambda head: head.turn_base(40.0),
}


def sigma(quick: bool) -> None:
    """The claimed error against the real one."""
    labels = ("within 2 sigma", "sigma over RMS")
    common.print_table(
        f"The learner's sigma against its misses, after {_EARLY} and {common.FIXATIONS} fixations",
        ["head", *(f"{label}, {n}" for n in (_EARLY, common.FIXATIONS) for label in labels)],
        (_sigma_row(name, quick) for name in common.head_names(quick)),
    )


def regard(quick: bool) -> None:
    """The field of view and the field of regard against the truth."""
    names = ["smart"] if quick else ["smart", "hobby", "wide", "narrow", "offset"]
    common.print_table(
        f"Errors after {common.FIXATIONS} fixations, the worst of the runs",
        ["head", "true regard over view", "error of that", "error of the view's angles"],
        (_regard_row(name, quick) for name in names),
    )


def recovery(quick: bool) -> None:
    """The aim 20 fixations after an accident."""
    common.print_table(
        f"The smart head, {_RECOVERY} fixations after an accident",
        [f"{'accident':28}", "runs that noticed", "miss over the floor"],
        (_recovery_row(accident, quick) for accident in _ACCIDENTS),
    )


def alarms(quick: bool) -> None:
    """False alarms in 2,000 fixations with people in view."""
    count = 200 if quick else 2000
    seed, head = next(common.heads("busy", quick))
    learner, alarmed = Learner(limits=head.limits, seed=seed), 0
    for _ in range(count):
        common.fixate(learner, head, 1)
        alarmed += learner.alarmed
    ratio = common.score(learner, list(trials(head, 3 * common.TARGETS))).ratio
    common.print_table(
        "The busy head, which nothing happens to",
        ["fixations", "changes reported", "fixations alarmed", "miss over the floor at the end"],
        [(count, learner.changes, alarmed, f"{ratio:.2f}")],
    )


def _sigma_row(name: str, quick: bool) -> list[str]:
    early, late = [], []
    for seed, head in common.heads(name, quick):
        exam = list(trials(deepcopy(head), common.TARGETS, seed))
        learner = Learner(limits=head.limits, seed=seed)
        common.fixate(learner, head, _EARLY)
        early.append(common.score(learner, exam))
        common.fixate(learner, head, common.FIXATIONS - _EARLY)
        late.append(common.score(learner, exam))
    row = [name]
    for score in map(common.Score.pooled, (early, late)):
        row.append(f"{np.mean(score.misses <= 2 * score.sigmas):.0%}")
        row.append(f"{np.median(score.sigmas) / np.sqrt(np.mean(score.misses**2)):.2f}")
    return row


def _regard_row(name: str, quick: bool) -> list[str]:
    errors = []
    for seed, head in common.heads(name, quick):
        learner = Learner(limits=head.limits, seed=seed)
        common.fixate(learner, head, common.FIXATIONS)
        learned, truth = learner.field_of_regard(), head.field_of_regard()
        ratio = truth.regard_sr / truth.view_sr
        found = np.inf if learned is None else np.array([learned.ratio, *learned.view_deg])
        errors.append(np.abs(found / np.array([ratio, *truth.view_deg]) - 1))
    worst = np.max(errors, axis=0)
    return [name, f"{ratio:.1f}", f"{worst[0]:.1%}", f"{worst[1:].max():.1%}"]


def _recovery_row(accident: str, quick: bool) -> list[str]:
    scores, noticed = [], []
    for seed, head in common.heads("smart", quick):
        learner = Learner(limits=head.limits, seed=seed)
        common.fixate(learner, head, common.FIXATIONS)
        _ACCIDENTS[accident](head)
        common.fixate(learner, head, _RECOVERY)
        noticed.append(learner.changes > 0)
        scores.append(common.score(learner, list(trials(head, common.TARGETS, seed))))
    ratio = common.Score.pooled(scores).ratio
    return [accident, f"{sum(noticed)} of {len(noticed)}", f"{ratio:.2f}"]
