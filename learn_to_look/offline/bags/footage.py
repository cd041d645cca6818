"""A bag's head, read in three passes: the joints, the clock offset, and the chosen frames."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import learns_as_arm
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.offline.bags import depth, frames, head
from learn_to_look.offline.bags.choices import Choices, as_named
from learn_to_look.offline.bags.contents import Contents, Series
from learn_to_look.offline.bags.motion import STILL_RAD, Shifts, Track
from learn_to_look.offline.growth import Picture
from learn_to_look.settings import Settings

_STEP = 0.15  # between frames of a sweep, as a share of the picture's shorter side
_USUAL_VIEW_RAD = 0.8  # a webcam's shorter side, for when the pictures do not tell
_UNTIMED = "The motion in the frames did not show the offset between the clocks."
_WIDEST_VIEW_RAD = 8.0  # a view that seems wider has been measured in another unit


@dataclass(frozen=True, eq=False)
class _Camera:
    """A camera's topic, and its frames' times on the joints' clock."""

    topic: str
    times_s: Array
    step_rad: float
    offset_note: str  # empty if the frames did not show the offset


class Footage:
    """The frames of a head's cameras, and its joints on the same clock. `notes` say what it is."""

    def __init__(self, contents: Contents, choices: Choices, upper_edge: str) -> None:
        self._contents = contents
        self._upper_edge = upper_edge
        topics = head.image_topics(contents, choices)
        self._mountings = mountings = head.mountings(contents, choices, topics)
        series = head.joint_series(contents, choices, topics[0])
        moving = [name for name, each in series.items() if _track(name, each, False).moves]
        names = choices.joints or (head.head_joints(mountings, moving) if mountings else ())
        if len(set(names)) != len(names) or (not mountings and len(names) not in (0, 2)):
            raise ValueError(
                "--joints takes two different names, or any number if the bag has a URDF"
            )
        series = {name: series[as_named(name, series, "joint")] for name in names} or series
        if not (moving := [name for name in moving if name in series]):
            raise ValueError(f"none of these joints moves: {', '.join(series)}")

        self.is_arm = bool(mountings) and learns_as_arm(_described(mountings, tuple(series)))
        readings = [series[name] for name in moving]
        by_stamps = all(
            each.is_stamped for each in (*map(contents.images.__getitem__, topics), *readings)
        )
        tracks = {name: _track(name, each, by_stamps) for name, each in series.items()}
        self._joints = list(tracks.values())
        self._cameras = list[_Camera]()
        for topic in topics:
            images = contents.images[topic]
            # The recorder's clock relates the two others, even if they count from different days.
            times_s = images.times_s(by_stamps)
            offset_s = readings[0].latency_s - images.latency_s if by_stamps else 0.0
            pairs = frames.pairs_in_motion([tracks[name] for name in moving], times_s - offset_s)
            shifts = Shifts.measure(contents.views(topic, pairs, "Timing"), times_s)
            self._joints = self._joints if names else _find_joints(shifts, tracks, offset_s)
            camera = _timed(topic, times_s, shifts, self._joints, offset_s, by_stamps)
            if not (camera.offset_note or self.is_arm) and shifts.show_motion:
                raise ValueError(
                    "the picture moves, but does not move with"
                    f" {', '.join(each.name for each in self._joints)}: name the head's camera with"
                    " --image-topic, or its joints with --joints"
                )
            self._cameras.append(camera)

        self.joint_names = tuple(each.name for each in self._joints)
        place = head.place_of(contents, mountings, topics[0])
        self.notes = [
            f"Frames: {', '.join(topics)}, with {place}. Joints: {', '.join(self.joint_names)}."
        ]
        if mountings and upper_edge:
            self.notes.append("The URDF says which way up the camera is.")
        self.notes += [each.offset_note or _UNTIMED for each in self._cameras]
        self._depth_topic = depth.topic_for(contents, choices, topics[0])
        self.depth_note = ""  # on the pictures that were chosen last

    @property
    def frame_count(self) -> int:
        return sum(len(each.times_s) for each in self._cameras)

    @property
    def is_timed(self) -> bool:
        return all(each.offset_note for each in self._cameras)

    @property
    def is_in_degrees(self) -> bool:
        """Whether the picture moves far too little for joints that are read in radians."""
        return any(each.step_rad > _STEP * _WIDEST_VIEW_RAD for each in self._cameras)

    @property
    def pauses(self) -> int:
        """How many every camera has a frame of."""
        return min(len(frames.at_rest(self._joints, c.times_s, c.step_rad)) for c in self._cameras)

    def at_rest(self) -> list[Picture]:
        return self._pictures(frames.at_rest)

    def along_the_sweep(self) -> list[Picture]:
        return self._pictures(frames.along_the_sweep)

    def new_learner(self, limits: Array, settings: Settings) -> Learner:
        """It has been told the bag's URDF and lenses."""
        learner = _learner(self._mountings, self.joint_names, self._upper_edge, limits, settings)
        for index, camera in enumerate(self._cameras):
            if lens := self._contents.stated_lens(camera.topic):
                learner.assume(lens, index)
        return learner

    def _pictures(self, choose: Callable[[list[Track], Array, float], Array]) -> list[Picture]:
        pictures: list[Picture] = []
        for index, camera in enumerate(self._cameras):
            numbers = choose(self._joints, camera.times_s, camera.step_rad)
            numbered = _pictures(self._contents, camera, index, self._joints, numbers, self.is_arm)
            if self._depth_topic and not index:
                views = {number: each.view for number, each in numbered.items()}
                self.depth_note = depth.add_to(
                    views, self._contents, self._depth_topic, camera.topic
                )
            pictures += numbered.values()
        return pictures


def _timed(
    topic: str, times_s: Array, shifts: Shifts, joints: list[Track], near_s: float, by_stamps: bool
) -> _Camera:
    offset_s = shifts.offset_s(joints, near_s)
    # A camera that is triggered at each pause shows any offset that leaves the head at rest.
    is_triggered = not shifts.show_motion and frames.are_at_rest(joints, times_s - near_s)
    if not is_triggered and shifts.explained_by(joints, offset_s):
        view_rad = 1 / np.linalg.norm(shifts.fit(joints, offset_s)[1], axis=1).max()
        how = "stamped" if by_stamps else "recorded"
        side = "after" if offset_s >= 0 else "before"
        note = (
            f"A frame of {topic} is {how} {1e3 * abs(offset_s):.0f} ms {side} the joints it shows."
        )
        return _Camera(topic, times_s - offset_s, _STEP * view_rad, note)
    return _Camera(topic, times_s - near_s, _STEP * _USUAL_VIEW_RAD, "")


def _pictures(
    contents: Contents,
    camera: _Camera,
    index: int,
    joints: list[Track],
    numbers: Array,
    in_detail: bool,
) -> dict[int, Picture]:
    """Returns them by their frames' numbers."""
    if len(numbers) < 2:
        raise ValueError(f"no joint was read to move while {camera.topic} was recorded")
    trails = dict(
        zip(numbers.tolist(), frames.trails(joints, camera.times_s[numbers]), strict=True)
    )
    pictures: dict[int, Picture] = {}
    for number, view in contents.views(camera.topic, trails, "Choosing", index, in_detail):
        view.speeds = frames.speeds(joints, camera.times_s[number])
        if all(view.size == each.view.size for each in pictures.values()):
            pictures[number] = Picture(f"frame {number} of {camera.topic}", view, trails[number])
    if len(pictures) < 2:
        raise ValueError(f"{camera.topic} has no two frames at different postures")
    return pictures


def _track(name: str, series: Series, by_stamps: bool) -> Track:
    times_s, first = np.unique(series.times_s(by_stamps), return_index=True)
    positions = np.array(series.positions)[first]
    may_wrap = np.ptp(positions) <= 2 * np.pi + STILL_RAD
    return Track(name, times_s, np.unwrap(positions) if may_wrap else positions)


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


def _described(mountings: Sequence[head.Mounting], joints: tuple[str, ...]) -> HeadDescription:
    return HeadDescription.from_urdf(mountings[0].urdf, [each.frame for each in mountings], joints)


def _learner(
    mountings: Sequence[head.Mounting],
    joints: tuple[str, ...],
    upper_edge: str,
    limits: Array,
    settings: Settings,
) -> Learner:
    if mountings:
        urdf = mountings[0].urdf
        links = [each.frame for each in mountings]
        # The base frame that the live nodes take: TF carries whatever lies below it.
        base = _described(mountings, joints).mount_link
        return Learner.from_urdf(urdf, joints, links, limits, 0, base, settings)
    settings = replace(settings, upper_edge=upper_edge, forward_posture=(0.0, 0.0))
    return Learner(limits=limits, settings=settings)
