"""How many fixations each way of choosing them needs."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import cycle

import numpy as np

from benchmark import common
from learn_to_look import Learner, Settings
from learn_to_look.geometry.arrays import Array
from learn_to_look.offline.simulation import trials
from learn_to_look.simulator import Head

_POLICIES = ("information", "brownian", "grid")
# The counts of fixations at which the aim is tested.
_CHECKS = (*range(3, 21), *range(22, 41, 2), *range(45, 101, 5))


def policies(quick: bool) -> None:
    """Counts the fixations to reach twice the floor: by default, Brownian and on a grid."""
    names = ["smart"] if quick else ["smart", "hobby", "wide", "narrow"]
    common.print_table(
        "Fixations until the median miss is within twice the floor, in each run",
        ["head", *(f"{policy:16}" for policy in _POLICIES)],
        ([name, *(_cell(name, policy, quick) for policy in _POLICIES)] for name in names),
    )


def _cell(name: str, policy: str, quick: bool) -> str:
    return ", ".join(_needed(head, seed, policy) for seed, head in common.heads(name, quick))


def _needed(head: Head, seed: int, policy: str) -> str:
    """Returns, as a table's text, how many fixations bring the miss within twice the floor."""
    test_trials = list(trials(deepcopy(head), common.TARGETS, seed))
    settings = Settings(exploration="" if policy == "grid" else policy)
    learner = Learner(limits=head.limits, seed=seed, settings=settings)
    postures = _grid(head)
    for count in range(1, _CHECKS[-1] + 1):
        posture = next(postures) if policy == "grid" else learner.next_posture()
        learner.observe(head.look(posture), posture)
        if (
            count in _CHECKS
            and learner.calibrated
            and common.score(learner, test_trials).ratio <= 2
        ):
            return str(count)
    return f"over {_CHECKS[-1]}"


def _grid(head: Head) -> Iterator[Array]:
    """Returns an endless scan of a grid, row by row and back again.

    Its postures are half a picture apart, a spacing that only the simulator's truth can give.
    """
    view_rad = np.radians(head.lens.view_deg())
    if head.spec.swapped:
        view_rad = view_rad[::-1]
    steps = np.ptp(head.limits, axis=1) * np.abs(head.spec.gain) / (view_rad / 2)
    first, second = (
        np.linspace(*limits, int(np.ceil(count)) + 1)
        for limits, count in zip(head.limits, steps, strict=True)
    )
    there = common.serpentine(first, second)
    back = there[-2:0:-1]
    return cycle(np.concatenate([there, back]))
