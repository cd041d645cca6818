"""Learning from a bag, in three passes: the joints, the clock offset, and the chosen frames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.offline.bags import frames, head
from learn_to_look.offline.bags.choices import Choices, as_named
from learn_to_look.offline.bags.contents import Contents, Series
from learn_to_look.offline.bags.motion import Shifts, Track
from learn_to_look.offline.growth import NewLearner, Picture, grow
from learn_to_look.offline.history import Run
from learn_to_look.settings import Settings
from learn_to_look.storage.bags import Bag

_STEP = 0.15  # between frames of a sweep, as a share of the picture's shorter side
_USUAL_VIEW_RAD = 0.8  # a webcam's shorter side, for when the pictures do not tell
_LEAST_PAUSES = 8  # fewer cannot calibrate a head


def replay_bag(path: Path, choices: Choices, upside_down: bool, show_progress: bool) -> Run:
    bag = Bag(path)
    contents = Contents(bag, show_progress)
    notes = ["The bag is cut off or damaged, and was read as far as it is whole."] * bag.cut_off
    try:
        run = _learn(contents, choices, upside_down, show_progress)
    except ValueError as error:
        raise ValueError(f"{path}{', which is cut off' * bag.cut_off}: {error}") from error
    return replace(run, notes=(*notes, *run.notes))


def _learn(contents: Contents, choices: Choices, upside_down: bool, show_progress: bool) -> Run:
    topic = head.image_topic(contents, choices)
    mounting = head.mounting(contents, choices, topic)
    series = head.joint_series(contents, choices, topic)
    moving = [name for name, each in series.items() if _track(name, each, False).moves]
    names = choices.joints or (mounting.head_joints(moving) if mounting else ())
    if len(set(names)) != len(names) or (not mounting and len(names) not in (0, 2)):
        raise ValueError("--joints takes two different names, or more if the bag has a URDF")
    series = {name: series[as_named(name, series, "joint")] for name in names} or series
    if not (moving := [name for name in moving if name in series]):
        raise ValueError(f"none of these joints moves: {', '.join(series)}")

    camera, readings = contents.images[topic], [series[name] for name in moving]
    by_stamps = all(each.is_stamped for each in (camera, *readings))
    times_s = camera.times_s(by_stamps)
    # The recorder's clock relates the two others, even if they count from different days.
    offset_s = readings[0].latency_s - camera.latency_s if by_stamps else 0.0
    tracks = {name: _track(name, each, by_stamps) for name, each in series.items()}
    pairs = frames.pairs_in_motion([tracks[name] for name in moving], times_s - offset_s)
    shifts = Shifts.measure(contents.views(topic, pairs, "Timing"), times_s)
    joints = list(tracks.values()) if names else _find_joints(shifts, tracks, offset_s)

    place = f"{mounting.frame} of the robot_description" if mounting else "no robot_description"
    notes = [f"Frames: {topic}, with {place}. Joints: {', '.join(each.name for each in joints)}."]
    notes += ["The URDF says which way up the camera is."] * bool(mounting and upside_down)
    view_rad, fitted_s = _USUAL_VIEW_RAD, shifts.offset_s(joints, offset_s)
    if timed := shifts.explained_by(joints, fitted_s):
        view_rad = 1 / np.linalg.norm(shifts.fit(joints, fitted_s)[1], axis=1).max()
        offset_s, how = fitted_s, "stamped" if by_stamps else "recorded"
        side = "after" if offset_s >= 0 else "before"
        notes.append(f"A frame is {how} {1e3 * abs(offset_s):.0f} ms {side} the joints it shows.")
    elif shifts.show_motion:
        raise ValueError(
            f"the picture moves, but does not move with {', '.join(each.name for each in joints)}: "
            "name the head's camera with --image-topic, or its joints with --joints"
        )
    else:
        notes.append("The motion in the frames did not show the offset between the clocks.")
    times_s = times_s - offset_s

    def learn_from(numbers: Array, where: str) -> Run:
        trails = dict(zip(numbers.tolist(), frames.trails(joints, times_s[numbers]), strict=True))
        pictures = [
            Picture(f"frame {number}", view, trails[number])
            for number, view in contents.views(topic, trails, "Choosing")
        ]
        pictures = [each for each in pictures if each.view.size == pictures[0].view.size]
        names = tuple(each.name for each in joints)
        if len(pictures) < 2:
            raise ValueError(f"{topic} has no two frames at different postures of {names[0]}")
        run = grow(pictures, _learners(mounting, names, upside_down), show_progress)
        told = f"It learned from {len(pictures)} of {len(camera)} frames, taken {where}."
        return replace(run, joints=names, notes=(*notes, told, *run.notes))

    runs = []
    if len(pauses := frames.at_rest(joints, times_s, _STEP * view_rad)) >= _LEAST_PAUSES:
        runs.append(learn_from(pauses, "at rest"))
    if not runs or (timed and not runs[0].learner.calibrated):
        sweep = frames.along_the_sweep(joints, times_s, _STEP * view_rad)
        if len(sweep) < 2:
            raise ValueError(f"no joint was read to move while {topic} was recorded")
        runs.append(learn_from(sweep, "along the sweep"))
    return max(runs, key=lambda run: (run.learner.calibrated, run.fruitful))


def _track(name: str, series: Series, by_stamps: bool) -> Track:
    times_s, first = np.unique(series.times_s(by_stamps), return_index=True)
    return Track(name, times_s, np.unwrap(np.array(series.positions)[first]))


def _find_joints(shifts: Shifts, tracks: Mapping[str, Track], offset_s: float) -> list[Track]:
    """With no URDF: the two that move the picture, and first the one that moves it sideways."""
    joints = list(tracks.values())
    if len(joints) != 2:
        heads = shifts.head_among([each for each in joints if each.moves], offset_s)
        if [len(each) for each in heads] != [2]:
            likely = ", ".join(sorted({each.name for pair in heads for each in pair})) or "none"
            raise ValueError(
                f"name the head's two joints with --joints. It has {', '.join(tracks)}; of these, "
                f"the picture moves with {likely}"
            )
        joints = list(heads[0])
    gains = np.abs(shifts.fit(joints, shifts.offset_s(joints, offset_s))[1])
    return joints[::-1] if gains[1, 0] + gains[0, 1] > gains[0, 0] + gains[1, 1] else joints


def _learners(
    mounting: head.Mounting | None, joints: tuple[str, ...], upside_down: bool
) -> NewLearner:
    def new_learner(limits: Array, settings: Settings) -> Learner:
        if mounting:
            urdf, frame = mounting.urdf, mounting.frame
            # The base frame that the live nodes take: TF carries whatever lies below it.
            base = HeadDescription.from_urdf(urdf, frame, joints).mount_link
            return Learner.from_urdf(urdf, joints, frame, limits, 0, base, settings)
        settings = replace(settings, upside_down=upside_down, forward_posture=(0.0, 0.0))
        return Learner(limits=limits, settings=settings)

    return new_learner
