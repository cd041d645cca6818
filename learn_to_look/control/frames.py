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
    """A HeadFrame. With `move_id` 0, its posture is unknown.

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
        """Made anew each time, since a view keeps its pyramid."""
        return View(self.picture, self.size, camera=self.camera, depth_m=self.depth_m)


class Frames:
    def __init__(self) -> None:
        self.frame_heard_s = self.gaze_heard_s = -math.inf
        self.last_located = 0  # the number of the frame that the estimator has got to
        self._frames: deque[Frame] = deque(maxlen=_MOST_FRAMES)
        self._early: tuple[int, Gaze] | None = None

    @property
    def latest(self) -> Frame | None:
        return self._frames[-1] if self._frames else None

    @property
    def stamps_keep_time(self) -> bool:
        """Whether they advance as the clock does, however early or late they are."""
        if len(self._frames) < 2:
            return False
        first = self._frames[0]
        last = self._frames[-1]
        stamped_s = last.stamp_s - first.stamp_s
        true_s = last.exposed_s - first.exposed_s
        return stamped_s > 0 and abs(stamped_s - true_s) < _UNEVEN_S

    @property
    def stamp_offset_s(self) -> float:
        """From a stamp to the exposure, by the frames that were held up least."""
        return min(frame.exposed_s - frame.stamp_s for frame in self._frames)

    def add(self, frame: Frame, now_s: float) -> None:
        frame.arrived_s = self.frame_heard_s = now_s
        if self._early and self._early[0] == frame.number:
            frame.gaze = self._early[1]
        self._frames.append(frame)
        while now_s - self._frames[0].arrived_s > HISTORY_S:
            self._frames.popleft()

    def locate(self, number: int, gaze: Gaze, now_s: float) -> None:
        """A gaze can overtake its frame, since they come from different nodes."""
        self.gaze_heard_s = now_s
        self.last_located = number
        if frame := next((f for f in reversed(self._frames) if f.number == number), None):
            frame.gaze = gaze
        else:
            self._early = number, gaze

    def with_stamp(self, stamp: int) -> Frame | None:
        """Zero is the latest. A neighbour stands for one that was left out at rest."""
        if not stamp:
            return self.latest
        if frame := next((f for f in reversed(self._frames) if f.stamp == stamp), None):
            return frame
        for before, after in pairwise(self._frames):
            at_rest = before.phase is Phase.SETTLED and before.move_id == after.move_id
            if at_rest and (before.stamp < stamp) == (stamp < after.stamp):
                is_later = abs(after.stamp - stamp) < abs(before.stamp - stamp)
                return after if is_later and after.phase is Phase.SETTLED else before
        return None

    def nearest(self, exposed_s: float) -> Frame | None:
        return min(self._frames, key=lambda f: abs(f.exposed_s - exposed_s), default=None)

    def registered_gaze(self, frame: Frame) -> Gaze | None:
        """The frame's own, or that of the nearest frame from the same rest."""
        same_rest = [frame]
        if frame.phase is Phase.SETTLED:
            same_rest = [
                f for f in self._frames if (f.move_id, f.phase) == (frame.move_id, frame.phase)
            ]
            same_rest.sort(key=lambda other: abs(other.number - frame.number))
        return next(
            (other.gaze for other in same_rest if other.gaze and other.gaze.registered), None
        )

    def after(self, move_id: int) -> Frame | None:
        """The newest frame from after that move which the estimator has seen.

        People who pass make frames restless for a moment, so those count only if none has settled.
        """
        ended = [f for f in self._frames if f.move_id == move_id and f.phase is not Phase.MOVING]
        calm = [frame for frame in ended if frame.phase is not Phase.RESTLESS]
        return next((frame for frame in reversed(calm or ended) if frame.gaze), None)
