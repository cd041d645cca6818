"""Learning from a bag, in three passes: the joints, the clock offset, and the chosen frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.offline.bags import frames, head
from learn_to_look.offline.bags.choices import Choices, as_named
from learn_to_look.offline.bags.contents import Contents, Series
from learn_to_look.offline.bags.motion import Shifts, Track
from learn_to_look.offline.growth import Picture, grow
from learn_to_look.offline.history import Run
from learn_to_look.settings import Settings
from learn_to_look.storage.bags import Bag

_STEP = 0.15  # between frames of a sweep, as a share of the picture's shorter side
_USUAL_VIEW_RAD = 0.8  # a webcam's shorter side, for when the pictures do not tell
_UNTIMED = "The motion in the frames did not show the offset between the clocks."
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


@dataclass(frozen=True, eq=False)
class _Camera:
    """A camera's topic, and its frames' times on the joints' clock."""

    topic: str
    times_s: Array
    step_rad: float
    offset_note: str  # empty if the frames did not show the offset


def _learn(contents: Contents, choices: Choices, upside_down: bool, show_progress: bool) -> Run:
    topics = head.image_topics(contents, choices)
    mountings = head.mountings(contents, choices, topics)
    series = head.joint_series(contents, choices, topics[0])
    moving = [name for name, each in series.items() if _track(name, each, False).moves]
    names = choices.joints or (head.head_joints(mountings, moving) if mountings else ())
    if len(set(names)) != len(names) or (not mountings and len(names) not in (0, 2)):
        raise ValueError("--joints takes two different names, or any number if the bag has a URDF")
    series = {name: series[as_named(name, series, "joint")] for name in names} or series
    if not (moving := [name for name in moving if name in series]):
        raise ValueError(f"none of these joints moves: {', '.join(series)}")

    readings = [series[name] for name in moving]
    by_stamps = all(
        each.is_stamped for each in (*map(contents.images.__getitem__, topics), *readings)
    )
    tracks = {name: _track(name, each, by_stamps) for name, each in series.items()}
    joints, cameras = list(tracks.values()), []
    for topic in topics:
        images = contents.images[topic]
        # The recorder's clock relates the two others, even if they count from different days.
        times_s = images.times_s(by_stamps)
        offset_s = readings[0].latency_s - images.latency_s if by_stamps else 0.0
        pairs = frames.pairs_in_motion([tracks[name] for name in moving], times_s - offset_s)
        shifts = Shifts.measure(contents.views(topic, pairs, "Timing"), times_s)
        joints = joints if names else _find_joints(shifts, tracks, offset_s)
        cameras.append(_timed(topic, times_s, shifts, joints, offset_s, by_stamps))

    names, frame_names = tuple(each.name for each in joints), ", ".join(m.frame for m in mountings)
    place = f"{frame_names} of the robot_description" if mountings else "no robot_description"
    notes = [f"Frames: {', '.join(topics)}, with {place}. Joints: {', '.join(names)}."]
    notes += ["The URDF says which way up the camera is."] * bool(mountings and upside_down)
    notes += [each.offset_note or _UNTIMED for each in cameras]

    def new_learner(limits: Array, settings: Settings) -> Learner:
        learner = _learner(mountings, names, upside_down, limits, settings)
        for index, topic in enumerate(topics):
            if lens := contents.stated_lens(topic):
                learner.assume(lens, index)
        return learner

    def learn_from(numbers: list[Array], where: str) -> Run:
        pictures = [
            picture
            for index, each in enumerate(cameras)
            for picture in _pictures(contents, each, index, joints, numbers[index])
        ]
        run = grow(pictures, new_learner, show_progress)
        count = sum(len(each.times_s) for each in cameras)
        told = f"It learned from {len(pictures)} of {count} frames, taken {where}."
        return replace(run, joints=names, notes=(*notes, told, *run.notes))

    runs, timed = [], all(each.offset_note for each in cameras)
    pauses = [frames.at_rest(joints, each.times_s, each.step_rad) for each in cameras]
    if min(map(len, pauses)) >= _LEAST_PAUSES:
        runs.append(learn_from(pauses, "at rest"))
    if not runs or (timed and not runs[0].learner.calibrated):
        sweeps = [frames.along_the_sweep(joints, each.times_s, each.step_rad) for each in cameras]
        runs.append(learn_from(sweeps, "along the sweep"))
    return max(runs, key=lambda run: (run.learner.calibrated, run.fruitful))


def _timed(
    topic: str, times_s: Array, shifts: Shifts, joints: list[Track], near_s: float, by_stamps: bool
) -> _Camera:
    offset_s = shifts.offset_s(joints, near_s)
    if shifts.explained_by(joints, offset_s):
        view_rad = 1 / np.linalg.norm(shifts.fit(joints, offset_s)[1], axis=1).max()
        how, side = "stamped" if by_stamps else "recorded", "after" if offset_s >= 0 else "before"
        note = (
            f"A frame of {topic} is {how} {1e3 * abs(offset_s):.0f} ms {side} the joints it shows."
        )
        return _Camera(topic, times_s - offset_s, _STEP * view_rad, note)
    if shifts.show_motion:
        raise ValueError(
            f"the picture moves, but does not move with {', '.join(each.name for each in joints)}: "
            "name the head's camera with --image-topic, or its joints with --joints"
        )
    return _Camera(topic, times_s - near_s, _STEP * _USUAL_VIEW_RAD, "")


def _pictures(
    contents: Contents, camera: _Camera, index: int, joints: list[Track], numbers: Array
) -> list[Picture]:
    if len(numbers) < 2:
        raise ValueError(f"no joint was read to move while {camera.topic} was recorded")
    trails = dict(
        zip(numbers.tolist(), frames.trails(joints, camera.times_s[numbers]), strict=True)
    )
    pictures = []
    for number, view in contents.views(camera.topic, trails, "Choosing", index):
        view.speeds = frames.speeds(joints, camera.times_s[number])
        pictures.append(Picture(f"frame {number} of {camera.topic}", view, trails[number]))
    pictures = [each for each in pictures if each.view.size == pictures[0].view.size]
    if len(pictures) < 2:
        raise ValueError(f"{camera.topic} has no two frames at different postures")
    return pictures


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


def _learner(
    mountings: Sequence[head.Mounting],
    joints: tuple[str, ...],
    upside_down: bool,
    limits: Array,
    settings: Settings,
) -> Learner:
    if mountings:
        urdf, links = mountings[0].urdf, [each.frame for each in mountings]
        # The base frame that the live nodes take: TF carries whatever lies below it.
        base = HeadDescription.from_urdf(urdf, links, joints).mount_link
        return Learner.from_urdf(urdf, joints, links, limits, 0, base, settings)
    settings = replace(settings, upside_down=upside_down, forward_posture=(0.0, 0.0))
    return Learner(limits=limits, settings=settings)
