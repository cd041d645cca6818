"""Learning from a bag's frames, or taking them for a check."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from learn_to_look.description.readings import IN_DEGREES
from learn_to_look.learner import Learner
from learn_to_look.offline.arms import learn_arm
from learn_to_look.offline.bags.choices import Choices
from learn_to_look.offline.bags.contents import Contents
from learn_to_look.offline.bags.footage import Footage
from learn_to_look.offline.growth import Picture, grow, limits_of
from learn_to_look.offline.history import History, Run
from learn_to_look.settings import Settings
from learn_to_look.storage.bags import Bag

_LEAST_PAUSES, _LEAST_PAUSES_TO_CHECK = 8, 4  # fewer cannot calibrate a head, or check one
_MANY_TURNS, _TINY_GAIN = 20.0, 0.1  # radians of travel; and of the camera, for each that is read


def replay_bag(path: Path, choices: Choices, upper_edge: str, show_progress: bool) -> Run:
    with _opened(path, choices, upper_edge, show_progress) as footage:
        if footage.is_in_degrees:
            return Run(Learner(), History(0), notes=tuple(footage.notes), objection=IN_DEGREES)
        runs = []
        if footage.pauses >= _LEAST_PAUSES:
            runs.append(_learned(footage, footage.at_rest(), "at rest", show_progress))
        if not runs or (footage.is_timed and not runs[0].learner.calibrated):
            sweep = footage.along_the_sweep()
            runs.append(_learned(footage, sweep, "along the sweep", show_progress))
    return max(runs, key=lambda run: (run.learner.calibrated, run.fruitful))


def bag_pictures(
    path: Path, choices: Choices, show_progress: bool
) -> tuple[list[Picture], Learner]:
    """Those to check with, and a learner that has been told what the bag tells."""
    with _opened(path, choices, "", show_progress) as footage:
        if footage.is_in_degrees:
            raise ValueError(IN_DEGREES)
        has_paused = footage.pauses >= _LEAST_PAUSES_TO_CHECK
        pictures = footage.at_rest() if has_paused else footage.along_the_sweep()
        return pictures, footage.new_learner(limits_of(pictures), Settings(live=False))


@contextmanager
def _opened(
    path: Path, choices: Choices, upper_edge: str, show_progress: bool
) -> Iterator[Footage]:
    """Any ValueError is given the bag's name."""
    bag = Bag(path)
    contents = Contents(bag, show_progress)
    if choices.urdf:
        contents.descriptions = {"--urdf": choices.urdf}
    try:
        footage = Footage(contents, choices, upper_edge)
        if bag.cut_off:
            footage.notes.insert(
                0, "The bag is cut off or damaged, and was read as far as it is whole."
            )
        yield footage
    except ValueError as error:
        raise ValueError(f"{path}{', which is cut off' * bag.cut_off}: {error}") from error


def _learned(footage: Footage, pictures: list[Picture], where: str, show_progress: bool) -> Run:
    if footage.is_arm:
        run = learn_arm(pictures, footage.new_learner(limits_of(pictures), Settings()))
    else:
        run = grow(pictures, footage.new_learner, show_progress)
    told = f"It chose {len(pictures)} of {footage.frame_count} frames, taken {where}."
    told = f"{told} {footage.depth_note}".strip()
    run = replace(run, joints=footage.joint_names, notes=(*footage.notes, told, *run.notes))
    if np.ptp(limits_of(pictures), axis=1).max() > _MANY_TURNS and run.gain < _TINY_GAIN:
        return replace(run, objection=IN_DEGREES)
    return run
