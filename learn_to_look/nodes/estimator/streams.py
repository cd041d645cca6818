"""Receives each camera's frames, and holds how far the estimator has got with them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from learn_to_look_interfaces.msg import HeadFrame
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from learn_to_look.estimation.results import Fixation
from learn_to_look.estimation.view import View
from learn_to_look.geometry.cameras import Camera
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.messages import depth_of, grey_detail_of
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.estimator.outputs import CameraOutputs
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.storage.camera_info import flipped, stated_camera
from learn_to_look.storage.encodings import decode

_SILENCE_S = 1.5  # without a frame: longer than a slow camera takes, and within the planner's wait
_MAX_SKIPPED = 8  # rests that may wait for a busy learner: those of three drives and looks


class Stage(NamedTuple):
    """One phase of one move. Consecutive frames share it until the head starts or stops."""

    move_id: int
    phase: int

    @classmethod
    def of(cls, frame: HeadFrame) -> Stage:
        return cls(frame.move_id, frame.phase)


_NO_STAGE = Stage(move_id=0, phase=0)


class Stream:
    """One camera's frames. Each camera settles in its own time, so none need be synchronised."""

    def __init__(
        self, node: Node, camera: int, on_frame: Callable[[Stream, HeadFrame], None]
    ) -> None:
        self.camera = camera
        self.is_first = camera == 0
        self.outputs = CameraOutputs(node, camera)
        self.wakes_node = True  # else its frames wait, since waking the node costs the most
        self.size: tuple[int, int] | None = None
        self.mirrored = False
        self.heard_s = -math.inf
        self.stage = _NO_STAGE  # of the last frame that was located
        self.is_gaze_due = True  # a gaze is to be published, even if nothing has changed
        self._on_frame = on_frame
        self._frames = Polled(
            node,
            HeadFrame,
            camera_topic(camera, "head_frame"),
            qos.EVENTS,
            self._take,
            urgent=lambda: self.wakes_node,
        )
        self._newest = HeadFrame()
        self._camera_infos = Polled(
            node, CameraInfo, camera_topic(camera, "camera_info"), qos.ANY_PUBLISHER_NEWEST
        )
        self._camera_info: CameraInfo | None = None
        self.restart()

    def restart(self) -> None:
        """Forgets all that concerns the learner, which is being replaced."""
        self.finished_move = 0  # the last move whose fixation has been dealt with
        self.retries = 0  # covered frames that were passed over since then
        self.is_known = False  # the learner has taken a frame, and so its size
        self.seen: Fixation | None = None  # in the last frame that was located
        self.located_s = -math.inf
        self.has_seen_rest = False  # the learner has had a frame of the current stage
        self.skipped: deque[HeadFrame] = deque(maxlen=_MAX_SKIPPED)  # one of each rest it missed
        self._stated_lens_key = ""

    def poll(self) -> None:
        """Passes on the newest of the frames that wait, if there are any."""
        oldest = next(iter(self._frames), None)
        if oldest is not None:
            self._take(oldest)

    def _take(self, oldest: HeadFrame) -> None:
        """Passes on only the newest frame. The others show where each rest ends."""
        for frame in (oldest, *self._frames):
            previous = self._newest
            self._newest = frame
            if Stage.of(previous) != Stage.of(frame):
                if previous.phase == HeadFrame.SETTLED and not self.has_seen_rest:
                    self.skipped.append(previous)
                self.has_seen_rest = False
                self.stage = _NO_STAGE
        self._on_frame(self, self._newest)

    def report(self, state: LearnerState, frame: HeadFrame, seen: Fixation | None) -> None:
        """Keeps and publishes what was seen in a frame. None says that it was not located."""
        self.seen = seen
        self.outputs.publish_gaze(state, frame, seen.gaze if seen else None)
        if seen:
            self.outputs.publish_quality(frame, seen)

    def newly_stated_lens(self) -> Camera | None:
        """Returns the lens in the driver's CameraInfo if it is new, flipped as the frames are."""
        for camera_info in self._camera_infos:
            self._camera_info = camera_info
        if not (self._camera_info and self.size):
            return None
        lens = stated_camera(self._camera_info, self._newest.rectified)
        key = repr((lens.fields(), self.mirrored))
        if key == self._stated_lens_key:
            return None
        self._stated_lens_key = key
        return flipped(lens) if self.mirrored else lens

    def view_of(self, frame: HeadFrame) -> View:
        """Decodes a frame for the learner."""
        detail = grey_detail_of(frame) if frame.detail.data else None
        size = (frame.width, frame.height)
        return View(
            decode(frame.picture), size, camera=self.camera, detail=detail, depth_m=depth_of(frame)
        )

    def is_silent(self, now_s: float) -> bool:
        return now_s - self.heard_s > _SILENCE_S

    def is_awaited(self, move_id: int, now_s: float) -> bool:
        """Returns whether that move may still bring a frame to learn from."""
        is_unsettled = self.stage.phase in (HeadFrame.RESTLESS, HeadFrame.ASTRAY)
        has_failed = self.stage.move_id == move_id and is_unsettled
        return not (self.finished_move == move_id or has_failed or self.is_silent(now_s))
