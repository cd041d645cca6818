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

_LEAST_PAUSES = 8  # fewer cannot calibrate a head
_LEAST_PAUSES_TO_CHECK = 4  # fewer cannot check one
# Joints that travel so far, and turn the camera so little, are reported in degrees.
_MANY_TURNS_RAD = 20.0
_TINY_GAIN = 0.1  # radians of the camera for each that is reported


def replay_bag(path: Path, choices: Choices, upper_edge: str, show_progress: bool) -> Run:
    """Learns from a bag's pauses or, if those do not calibrate the head, from its motion."""
    with _opened(path, choices, upper_edge, show_progress) as footage:
        if footage.is_in_degrees:
            return Run(Learner(), History(0), notes=tuple(footage.notes), objection=IN_DEGREES)
        runs = []
        if footage.pauses >= _LEAST_PAUSES:
            runs.append(_learn(footage, footage.at_rest(), "at rest", show_progress))
        if not runs or (footage.is_timed and not runs[0].learner.calibrated):
            sweep = footage.along_the_sweep()
            runs.append(_learn(footage, sweep, "along the sweep", show_progress))
    return max(runs, key=lambda run: (run.learner.calibrated, run.has_result))


def bag_pictures(
    path: Path, choices: Choices, show_progress: bool
) -> tuple[list[Picture], Learner]:
    """Returns pictures to check with, and a learner that knows only the bag's URDF and lenses."""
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
    """Yields a bag's footage, and puts the bag's name before the message of any ValueError."""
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
        name = f"{path}, which is cut off" if bag.cut_off else path
        raise ValueError(f"{name}: {error}") from error


def _learn(footage: Footage, pictures: list[Picture], where: str, show_progress: bool) -> Run:
    """Learns from the pictures. `where` says, for the report, where they were taken."""
    if footage.is_arm:
        run = learn_arm(pictures, footage.new_learner(limits_of(pictures), Settings()))
    else:
        run = grow(pictures, footage.new_learner, show_progress)
    note = f"It chose {len(pictures)} of {footage.frame_count} frames, taken {where}."
    if footage.depth_note:
        note += f" {footage.depth_note}"
    run = replace(run, joints=footage.joint_names, notes=(*footage.notes, note, *run.notes))
    if np.ptp(limits_of(pictures), axis=1).max() > _MANY_TURNS_RAD and run.gain < _TINY_GAIN:
        return replace(run, objection=IN_DEGREES)
    return run
