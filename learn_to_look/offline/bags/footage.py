"""A bag's head, read in three passes: the joints, the clock offset, and the chosen frames."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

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
        self._mountings = head.mountings(contents, choices, topics)
        series, moving, are_named = self._joint_readings(choices, topics[0])
        self.is_arm = False
        if self._mountings:
            self.is_arm = learns_as_arm(head.describe(self._mountings, tuple(series)))

        clocks = [contents.images[topic] for topic in topics] + [series[name] for name in moving]
        by_stamps = all(clock.is_stamped for clock in clocks)
        tracks = {name: _track(name, readings, by_stamps) for name, readings in series.items()}
        moving_tracks = [tracks[name] for name in moving]
        self._joints = list(tracks.values())
        self._cameras: list[_Camera] = []
        for topic in topics:
            images = contents.images[topic]
            times_s = images.times_s(by_stamps)
            # The recorder's clock relates the two others, even if they count from different days.
            offset_s = series[moving[0]].latency_s - images.latency_s if by_stamps else 0.0
            pairs = frames.pairs_in_motion(moving_tracks, times_s - offset_s)
            shifts = Shifts.measure(contents.views(topic, pairs, "Timing"), times_s)
            if not are_named:
                self._joints = _find_joints(shifts, tracks, offset_s)
            camera = _timed(topic, times_s, shifts, self._joints, offset_s, by_stamps)
            if shifts.has_motion and not camera.offset_note and not self.is_arm:
                raise ValueError(
                    f"the picture moves, but does not move with {', '.join(self.joint_names)}:"
                    " name the head's camera with --image-topic, or its joints with --joints"
                )
            self._cameras.append(camera)

        self.notes = self._notes(topics)
        self._depth_topic = depth.topic_for(contents, choices, topics[0])
        self.depth_note = ""  # on the pictures that were chosen last

    @property
    def joint_names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self._joints)

    @property
    def frame_count(self) -> int:
        return sum(len(camera.times_s) for camera in self._cameras)

    @property
    def is_timed(self) -> bool:
        """Whether the frames of every camera showed the offset between the clocks."""
        return all(camera.offset_note for camera in self._cameras)

    @property
    def is_in_degrees(self) -> bool:
        """Whether the picture moves far too little for joints that are read in radians."""
        return any(camera.step_rad > _STEP * _WIDEST_VIEW_RAD for camera in self._cameras)

    @property
    def pauses(self) -> int:
        """The number of frames at rest, of the camera that has the fewest."""
        return min(
            len(frames.at_rest(self._joints, camera.times_s, camera.step_rad))
            for camera in self._cameras
        )

    def at_rest(self) -> list[Picture]:
        """Reads a picture for each pause of the head."""
        return self._pictures(frames.at_rest)

    def along_the_sweep(self) -> list[Picture]:
        """Reads pictures about a step apart, whether the head moved or not."""
        return self._pictures(frames.along_the_sweep)

    def new_learner(self, limits: Array, settings: Settings) -> Learner:
        """Returns a learner that knows the bag's URDF and lenses."""
        if self._mountings:
            urdf = self._mountings[0].urdf
            links = [mounting.frame for mounting in self._mountings]
            # The base frame that the live nodes take: TF carries whatever lies below it.
            base = head.describe(self._mountings, self.joint_names).mount_link
            learner = Learner.from_urdf(urdf, self.joint_names, links, limits, 0, base, settings)
        else:
            settings = replace(settings, upper_edge=self._upper_edge, forward_posture=(0.0, 0.0))
            learner = Learner(limits=limits, settings=settings)
        for index, camera in enumerate(self._cameras):
            if lens := self._contents.stated_lens(camera.topic):
                learner.assume(lens, index)
        return learner

    def _joint_readings(
        self, choices: Choices, camera_topic: str
    ) -> tuple[dict[str, Series], list[str], bool]:
        """Returns the joints' readings, the names of those that move, and whether they are named.

        If neither the user nor a URDF names the head's joints, these are all joints of the bag.
        """
        series = head.joint_series(self._contents, choices, camera_topic)
        moving = [name for name in series if _track(name, series[name], by_stamps=False).moves]
        names = choices.joints
        if not names and self._mountings:
            names = head.head_joints(self._mountings, moving)
        if len(set(names)) != len(names) or (not self._mountings and len(names) not in (0, 2)):
            raise ValueError(
                "--joints takes two different names, or any number if the bag has a URDF"
            )
        if names:
            series = {name: series[as_named(name, series, "joint")] for name in names}
        moving = [name for name in moving if name in series]
        if not moving:
            raise ValueError(f"none of these joints moves: {', '.join(series)}")
        return series, moving, bool(names)

    def _notes(self, topics: list[str]) -> list[str]:
        place = head.place_of(self._contents, self._mountings, topics[0])
        notes = [
            f"Frames: {', '.join(topics)}, with {place}. Joints: {', '.join(self.joint_names)}."
        ]
        if self._mountings and self._upper_edge:
            notes.append("The URDF says which way up the camera is.")
        return notes + [camera.offset_note or _UNTIMED for camera in self._cameras]

    def _pictures(self, choose: Callable[[list[Track], Array, float], Array]) -> list[Picture]:
        """Reads the frames of each camera whose numbers `choose` returns."""
        pictures: list[Picture] = []
        for index, camera in enumerate(self._cameras):
            numbers = choose(self._joints, camera.times_s, camera.step_rad)
            numbered = self._read_pictures(index, numbers)
            if self._depth_topic and index == 0:
                views = {number: picture.view for number, picture in numbered.items()}
                self.depth_note = depth.add_to(
                    views, self._contents, self._depth_topic, camera.topic
                )
            pictures += numbered.values()
        return pictures

    def _read_pictures(self, index: int, numbers: Array) -> dict[int, Picture]:
        """Returns one camera's pictures by their frames' numbers, all of the first one's size."""
        camera = self._cameras[index]
        if len(numbers) < 2:
            raise ValueError(f"no joint was read to move while {camera.topic} was recorded")
        trails = frames.trails(self._joints, camera.times_s[numbers])
        trail_of = dict(zip(numbers.tolist(), trails, strict=True))
        views = self._contents.views(camera.topic, trail_of, "Choosing", index, self.is_arm)
        pictures: dict[int, Picture] = {}
        for number, view in views:
            view.speeds = frames.speeds(self._joints, camera.times_s[number])
            if all(view.size == picture.view.size for picture in pictures.values()):
                name = f"frame {number} of {camera.topic}"
                pictures[number] = Picture(name, view, trail_of[number])
        if len(pictures) < 2:
            raise ValueError(f"{camera.topic} has no two frames at different postures")
        return pictures


def _timed(
    topic: str, times_s: Array, shifts: Shifts, joints: list[Track], near_s: float, by_stamps: bool
) -> _Camera:
    """Puts a camera's frames on the joints' clock.

    The offset is searched for around `near_s`, which is used itself if the frames show none.
    """
    offset_s = shifts.offset_s(joints, near_s)
    # A camera that is triggered at each pause shows any offset that leaves the head at rest.
    is_triggered = not shifts.has_motion and frames.are_at_rest(joints, times_s - near_s)
    if not is_triggered and shifts.explained_by(joints, offset_s):
        _, gains = shifts.fit(joints, offset_s)
        view_rad = 1 / np.linalg.norm(gains, axis=1).max()
        how = "stamped" if by_stamps else "recorded"
        side = "after" if offset_s >= 0 else "before"
        note = (
            f"A frame of {topic} is {how} {1e3 * abs(offset_s):.0f} ms {side} the joints it shows."
        )
        return _Camera(topic, times_s - offset_s, _STEP * view_rad, note)
    return _Camera(topic, times_s - near_s, _STEP * _USUAL_VIEW_RAD, "")


def _track(name: str, series: Series, by_stamps: bool) -> Track:
    """Returns a joint's readings sorted by time, and unwrapped if they span at most one turn."""
    times_s, first = np.unique(series.times_s(by_stamps), return_index=True)
    positions = np.array(series.positions)[first]
    may_wrap = np.ptp(positions) <= 2 * np.pi + STILL_RAD
    return Track(name, times_s, np.unwrap(positions) if may_wrap else positions)


def _find_joints(shifts: Shifts, tracks: Mapping[str, Track], offset_s: float) -> list[Track]:
    """Returns the two joints that move the picture, first the one that moves it sideways.

    This is for a bag without a URDF.
    """
    joints = list(tracks.values())
    if len(joints) != 2:
        heads = shifts.head_among([joint for joint in joints if joint.moves], offset_s)
        if len(heads) != 1 or len(heads[0]) != 2:
            names = {joint.name for candidate in heads for joint in candidate}
            likely = ", ".join(sorted(names)) or "none"
            raise ValueError(
                f"name the head's two joints with --joints. It has {', '.join(tracks)}; of these, "
                f"the picture moves with {likely}"
            )
        joints = list(heads[0])
    _, gains = shifts.fit(joints, shifts.offset_s(joints, offset_s))
    gains = np.abs(gains)
    is_swapped = gains[1, 0] + gains[0, 1] > gains[0, 0] + gains[1, 1]
    return joints[::-1] if is_swapped else joints
