"""How far the estimator has got with each camera's frames."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from itertools import islice

from learn_to_look_interfaces.msg import HeadFrame
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from learn_to_look.estimation.results import Fixation
from learn_to_look.estimation.view import View
from learn_to_look.geometry.cameras import Camera
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.cameras import camera_topic
from learn_to_look.nodes.common.messages import depth_of
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.estimator.outputs import CameraOutputs
from learn_to_look.storage.camera_info import flipped, stated_camera
from learn_to_look.storage.encodings import decode

_SILENCE_S = 1.5  # without a frame: longer than a slow camera takes, and within the planner's wait
_MOST_SKIPPED = 8  # rests that may wait for a busy learner: those of three drives and looks


class Stream:
    """One camera. Each settles in its own time, so the cameras need not be synchronised."""

    def __init__(
        self, node: Node, camera: int, on_frame: Callable[[Stream, HeadFrame], None]
    ) -> None:
        self.camera = camera
        self.outputs = CameraOutputs(node, camera)
        self._on_frame = on_frame
        self.wakes = True  # else its frames wait, since waking the node costs the most
        self.size: tuple[int, int] | None = None
        self.mirrored = False
        self.heard_s = -math.inf
        self.last = 0, 0  # the move and the phase of the last frame that was located
        self.is_due = True  # to be located again, though nothing has changed
        topic = camera_topic(camera, "head_frame")
        self._frames = Polled(node, HeadFrame, topic, qos.EVENTS, self._take, lambda: self.wakes)
        self._newest = HeadFrame()
        topic = camera_topic(camera, "camera_info")
        self._infos = Polled(node, CameraInfo, topic, qos.ANY_PUBLISHER_NEWEST)
        self._info: CameraInfo | None = None
        self.restart()

    def restart(self) -> None:
        """For another learner."""
        self.finished_move = self.tries = 0
        self.is_known = False  # the learner has taken a frame, and so its size
        self.seen: Fixation | None = None  # in the last frame that was located
        self.located_s = -math.inf
        self._stated = ""
        self.has_seen_rest = False  # the learner, since the picture last came to rest
        self.skipped: deque[HeadFrame] = deque(maxlen=_MOST_SKIPPED)  # a frame of each other rest

    def poll(self) -> None:
        for first in islice(self._frames, 1):
            self._take(first)

    def _take(self, first: HeadFrame) -> None:
        """Only the newest frame is passed on, but the others tell where each rest ends."""
        for frame in (first, *self._frames):
            before = self._newest
            self._newest = frame
            if (before.move_id, before.phase) != (frame.move_id, frame.phase):
                if before.phase == HeadFrame.SETTLED and not self.has_seen_rest:
                    self.skipped.append(before)
                self.has_seen_rest = False
                self.last = (0, 0)
        self._on_frame(self, self._newest)

    def newly_stated_lens(self) -> Camera | None:
        """That of the camera's driver, for the frames as the learner has them, if it is news."""
        *_, self._info = self._info, *self._infos
        if not ((info := self._info) and self.size):
            return None
        lens = stated_camera(info, self._newest.rectified)
        if (stated := repr((lens.fields(), self.mirrored))) == self._stated:
            return None
        self._stated = stated
        return flipped(lens) if self.mirrored else lens

    def view_of(self, frame: HeadFrame) -> View:
        detail = decode(frame.detail)[..., 0].copy() if frame.detail.data else None
        size = frame.width, frame.height
        return View(
            decode(frame.picture), size, camera=self.camera, detail=detail, depth_m=depth_of(frame)
        )

    def is_silent(self, now_s: float) -> bool:
        return now_s - self.heard_s > _SILENCE_S

    def is_awaited(self, move_id: int, now_s: float) -> bool:
        """Whether a frame to learn from may still come of that move."""
        move, phase = self.last
        is_spoilt = move == move_id and phase in (HeadFrame.RESTLESS, HeadFrame.ASTRAY)
        return not (self.finished_move == move_id or is_spoilt or self.is_silent(now_s))
