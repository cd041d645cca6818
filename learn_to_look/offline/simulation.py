"""Puts a learner on a simulated head, and judges its aim by the simulator's truth."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.offline.history import History, Run
from learn_to_look.planning.planar import PAPER_FIXATIONS
from learn_to_look.simulator import HEADS, Head, Room

# Trials keep clear of the edges, so that noise does not push them out.
_MARGIN = 0.02  # as a share of the travel
_BORDER = 0.05  # as a share of the picture

# Like the paper's two robots, these differ in lens, in travel and in which way each motor turns.
_PAPER_ROBOTS = {
    "Surveillance camera": (HEADS["small"], 50.0),
    "Humanoid eye": (
        replace(
            HEADS["small"],
            hfov_deg=44.0,
            limits=((-0.35, 0.35), (-0.55, 0.55)),
            swapped=True,
            gain=(-1.0, -1.0),
            mount_rpy_deg=(-4.0, 8.0, 0.0),
            backlash_deg=0.8,
        ),
        -115.0,
    ),
}


@dataclass(frozen=True)
class Trial:
    """One target to aim at.

    `head` is a snapshot that stands at `posture` and sees `frame`, whose `pixel` shows `point`.
    """

    head: Head
    posture: Array
    frame: Array
    pixel: Array
    point: Array
    floor_deg: float  # the miss of a controller that knows the true model

    def show(self, learner: Learner) -> None:
        """Has the learner locate the first camera's frame, without learning from it."""
        others = [None] * (len(self.head.lenses) - 1)
        frames = [self.frame, *others] if others else self.frame
        learner.observe(frames, self.posture, learn=False)

    def miss_deg(self, posture: Array) -> float:
        """Returns how far from the point a move to `posture` ends, with the same jitter for any."""
        return self.head.miss_deg(self.point, self.head.servos.rehearse(posture))


def learner_for(head: Head, model: str, seed: int) -> Learner:
    """Returns a new learner for a simulated head.

    It is given the URDF of a head that stands on a robot, unless its model is the paper's.
    """
    is_on_a_robot = any(head.spec.pan_origin_m)
    if not is_on_a_robot or (model == "planar" and not head.spec.joints):
        return Learner(model, head.limits, seed)
    if model == "planar":
        raise ValueError("the planar model is for one camera on two servos")
    return Learner.from_urdf(head.urdf(), head.chain.joints, head.chain.cameras, seed=seed)


def explore(learner: Learner, head: Head, fixations: int, show_progress: bool = False) -> Run:
    """Lets the learner choose its moves: to calibrate, and after that to fill the mosaic."""
    history = History(fixations)
    for _ in tqdm(range(fixations), "Learning", unit=" fixations", disable=not show_progress):
        posture = learner.next_posture("mosaic" if learner.progress().done else "calibrate")
        history.note(learner, learner.observe(frames_for(learner, head, posture), posture))
    joints = head.chain.joints
    return Run(learner, history, joints=joints[::-1] if head.spec.swapped else joints)


def frames_for(learner: Learner, head: Head, posture: Array) -> Array | list[Array]:
    """Moves the head, and returns its frame, or every camera's if the learner has a URDF."""
    return head.look_all(posture) if learner.description else head.look(posture)


def trials(head: Head, count: int, seed: int = 0) -> Iterator[Trial]:
    """Moves to random postures, and yields for each a random pixel that the head can centre."""
    rng = np.random.default_rng(seed)
    lowest, highest = np.transpose(head.limits)
    margin = _MARGIN * (highest - lowest)
    while count:
        posture = rng.uniform(lowest + margin, highest - margin)
        pixel = rng.uniform(_BORDER, 1 - _BORDER, 2) * head.spec.size
        angles = head.servos.rehearse(posture)
        point = head.point_at_pixel(pixel, angles)
        best = head.best_posture(point, angles)
        if (best > lowest + margin).all() and (best < highest - margin).all():
            count -= 1
            frame = head.look(posture)
            snapshot = copy(head)
            snapshot.servos = deepcopy(head.servos)
            yield Trial(snapshot, posture, frame, pixel, point, head.floor_deg(point))


def examine(learner: Learner, head: Head, targets: int = 40, seed: int = 0) -> list[float]:
    """Returns the miss in degrees of one move to each target, with learning off."""
    misses_deg = []
    for trial in trials(head, targets, seed):
        trial.show(learner)
        misses_deg.append(trial.miss_deg(learner.aim_at_pixel(*trial.pixel).posture))
    return misses_deg


def paper_experiment(
    fixations: int = PAPER_FIXATIONS, seed: int = 0, show_progress: bool = False
) -> dict[str, Run]:
    """Repeats section IV: two robots start from Table I and make the same Brownian moves."""
    runs = {}
    for name, (spec, heading_deg) in _PAPER_ROBOTS.items():
        head = Head(spec, Room(heading_deg=heading_deg), seed)
        lowest, highest = np.transpose(head.limits)
        # The paper's actions are shares of each motor's range; one seed makes them the same.
        learner = Learner("planar", ((0, 1), (0, 1)), seed)
        history = History(fixations)
        for _ in tqdm(range(fixations), name, unit=" fixations", disable=not show_progress):
            shares = learner.next_posture()
            frame = head.look(lowest + shares * (highest - lowest))
            history.note(learner, learner.observe(frame, shares))
        runs[name] = Run(learner, history)
    return runs
