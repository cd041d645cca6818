"""The last seconds of frames, each with where the camera looked in it."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from itertools import pairwise

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.settling import Phase

HISTORY_S = 3.0  # longer than a slow detector takes
_MOST_FRAMES = 200  # bounds the memory behind a fast camera
_UNEVEN_S = 1.0  # that a busy computer, or a delay that is newly learned, may shift an arrival


@dataclass(eq=False)
class Frame:
    """The contents of a HeadFrame message. With `move_id` 0, its posture is unknown.

    On the planner's clock, `stamp_s` is its stamp and `exposed_s` its arrival less the delay.
    """

    number: int
    stamp: int
    picture: Array
    size: tuple[int, int]
    mirrored: bool
    move_id: int
    trail: Array
    posture_sigma: Array
    phase: Phase
    reason: str
    stamp_s: float
    exposed_s: float
    camera_frame: str = ""
    arrived_s: float = 0.0
    gaze: Gaze | None = None
    camera: int = 0
    depth_m: Array | None = None

    @property
    def view(self) -> View:
        """The picture as a `View`. It is not cached, since a view keeps its image pyramid."""
        return View(self.picture, self.size, camera=self.camera, depth_m=self.depth_m)


class Frames:
    """One camera's recent frames, oldest first."""

    def __init__(self) -> None:
        self.frame_heard_s = -math.inf
        self.gaze_heard_s = -math.inf
        self.last_located = 0  # the number of the frame that the estimator has got to
        self._frames: deque[Frame] = deque(maxlen=_MOST_FRAMES)
        self._early_number: int | None = None  # of a frame whose gaze has come before it
        self._early_gaze: Gaze | None = None

    @property
    def latest(self) -> Frame | None:
        return self._frames[-1] if self._frames else None

    @property
    def stamps_keep_time(self) -> bool:
        """Whether the stamps advance as the clock does, whatever their offset from it."""
        if len(self._frames) < 2:
            return False
        first = self._frames[0]
        last = self._frames[-1]
        stamped_s = last.stamp_s - first.stamp_s
        true_s = last.exposed_s - first.exposed_s
        return stamped_s > 0 and abs(stamped_s - true_s) < _UNEVEN_S

    @property
    def stamp_offset_s(self) -> float:
        """The time from a stamp to the exposure, judged by the frame that was delayed least."""
        return min(frame.exposed_s - frame.stamp_s for frame in self._frames)

    def add(self, frame: Frame, now_s: float) -> None:
        """Appends a frame, and drops those older than `HISTORY_S`."""
        frame.arrived_s = now_s
        self.frame_heard_s = now_s
        if frame.number == self._early_number:
            frame.gaze = self._early_gaze
        self._frames.append(frame)
        while now_s - self._frames[0].arrived_s > HISTORY_S:
            self._frames.popleft()

    def locate(self, number: int, gaze: Gaze, now_s: float) -> None:
        """Attaches a gaze to its frame. It may come first, since another node publishes it."""
        self.gaze_heard_s = now_s
        self.last_located = number
        for frame in reversed(self._frames):
            if frame.number == number:
                frame.gaze = gaze
                return
        self._early_number = number
        self._early_gaze = gaze

    def with_stamp(self, stamp: int) -> Frame | None:
        """Returns the frame with that stamp, or the latest one if the stamp is zero.

        A neighbour stands in for a frame that was left out while the head was at rest.
        """
        if not stamp:
            return self.latest
        for frame in reversed(self._frames):
            if frame.stamp == stamp:
                return frame
        for before, after in pairwise(self._frames):
            at_rest = before.phase is Phase.SETTLED and before.move_id == after.move_id
            is_between = before.stamp < stamp < after.stamp or after.stamp < stamp < before.stamp
            if at_rest and is_between:
                after_is_nearer = abs(after.stamp - stamp) < abs(before.stamp - stamp)
                return after if after_is_nearer and after.phase is Phase.SETTLED else before
        return None

    def nearest(self, exposed_s: float) -> Frame | None:
        """Returns the frame that was exposed nearest to that time."""
        return min(self._frames, key=lambda frame: abs(frame.exposed_s - exposed_s), default=None)

    def registered_gaze(self, frame: Frame) -> Gaze | None:
        """Returns the frame's registered gaze, or that of the nearest frame from the same rest."""
        same_rest = [frame]
        if frame.phase is Phase.SETTLED:
            same_rest = [
                other
                for other in self._frames
                if other.move_id == frame.move_id and other.phase is Phase.SETTLED
            ]
            same_rest.sort(key=lambda other: abs(other.number - frame.number))
        for other in same_rest:
            if other.gaze and other.gaze.registered:
                return other.gaze
        return None

    def after(self, move_id: int) -> Frame | None:
        """Returns the newest frame from after that move which the estimator has located.

        People who pass make frames restless for a moment, so those count only if none has settled.
        """
        ended = [
            frame
            for frame in self._frames
            if frame.move_id == move_id and frame.phase is not Phase.MOVING
        ]
        calm = [frame for frame in ended if frame.phase is not Phase.RESTLESS]
        return next((frame for frame in reversed(calm or ended) if frame.gaze), None)
