"""How often `check` passes a sound calibration, and how often it fails one after an accident."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import numpy as np

from benchmark import common
from learn_to_look import Learner
from learn_to_look.estimation.view import View
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.offline.checking import check
from learn_to_look.offline.growth import Picture
from learn_to_look.planning.spherical.checking import check_postures
from learn_to_look.simulator import FURNITURE, HEADS, Head, Room


def _turned(head: Head, rng: np.random.Generator) -> Head:
    direction = rng.normal(size=3)
    head.remount(tuple(head.spec.mount_rpy_deg + 2 * direction / np.linalg.norm(direction)))
    return head


def _slipped(head: Head, rng: np.random.Generator) -> Head:
    head.slip_horn(1, rng.choice([-2, 2]))
    return head


def _zoomed(head: Head, rng: np.random.Generator) -> Head:
    tan_half_view = np.tan(np.radians(head.spec.hfov_deg) / 2) / rng.choice([0.97, 1.03])
    other = Head(replace(head.spec, hfov_deg=2 * np.degrees(np.arctan(tan_half_view))), head.room)
    other.servos = head.servos
    other.base_pose = head.base_pose
    return other


_ACCIDENTS: dict[str, Callable[[Head, np.random.Generator], Head]] = {
    "none": lambda head, _: head,
    "camera turned by 2°": _turned,
    "tilt horn slipped by 2°": _slipped,
    "zoom changed by 3%": _zoomed,
}


def checks(quick: bool) -> None:
    """Counts the checks that fail, with the base facing another way than when it calibrated."""
    runs = 5 if quick else 50
    failed = Counter[str]()
    alleged = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        head = Head(replace(HEADS["service"], size=(320, 240)), Room(furniture=FURNITURE), seed)
        learner = Learner.from_urdf(head.urdf(), head.chain.joints, head.chain.cameras, seed=seed)
        while not learner.progress().done:
            common.fixate(learner, head, 1)
        if learner.mistake:
            alleged += 1
        head.turn_base(rng.uniform(-60, 60))
        for name, accident in _ACCIDENTS.items():
            if _fails(learner, accident(deepcopy(head), rng)):
                failed[name] += 1
    common.print_table(
        f"The service robot; a mistake was alleged of {alleged} of {runs} calibrations",
        [f"{'accident':24}", "checks that failed"],
        [(name, f"{failed[name]} of {runs}") for name in _ACCIDENTS],
    )


def _fails(learner: Learner, head: Head) -> bool:
    """Makes the moves of a live check, and returns whether the calibration fails it."""
    start = np.mean(head.limits, axis=1)
    trail = extend_trail(None, start)
    pictures = []
    head.move(start)
    for posture in check_postures(learner.belief, start, np.array(head.limits)):
        trail = extend_trail(trail, posture)
        pictures.append(Picture("", View.of(head.look(posture)), trail))
    return bool(check(pictures, Learner(), learner)[-1].objection)
