"""Decides of each frame whether it was exposed with the head at rest where it was sent.

Three things must agree: the timing model says that the move should be over, the pictures have moved
and now hold still, and the joints, if they report, are at the posture. Every wait has a timeout.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.feedback import Feedback
from learn_to_look.timing.flow import Thumbnail
from learn_to_look.timing.moves import LONGEST_DELAY_S, Move, TimingModel
from learn_to_look.timing.pictures import STILL_PX, Departure, Stillness, Tremor

PLAIN_MOVE_RAD = 0.06  # no gear play can swallow it
_VISIBLE_MOVE_RAD = 0.01  # worth waiting for, on servos good enough to report
_STILL_FRAMES, _RESTLESS_FRAMES = 3, 12  # that prove rest, and that prove unrest
_OVERDUE_S = 1.0  # before a move that does not end is given up
_OVERDUE_WITHOUT_FEEDBACK_S = 4.0  # the servos may be far slower than they were asked to be
_RESTLESS_SIGMA_RAD, _MOVING_SIGMA_RAD = 0.01, 0.002  # of a posture, apart from its timing
_UNKNOWN_DELAY_SIGMA_S = 0.2
_LOOSENING_S, _LOOSEST = 1 / 6, 4  # STILL_PX grows by itself in this time overdue, so many times
_PROGRESS = 0.25  # of the tolerance, or of a small move: a joint that comes so far is on its way


class Phase(IntEnum):
    """As in the HeadFrame message."""

    MOVING = 0
    SETTLED = 1
    RESTLESS = 2
    ASTRAY = 3


@dataclass(frozen=True, eq=False)
class FrameState:
    """The state of the head when a frame was exposed. `posture_sigma` is that of `trail[-1]`."""

    phase: Phase
    reason: str
    trail: Array
    posture_sigma: Array


class SettleDetector:
    """Is told of commands, joint states, faults and frames, in the order in which they arrive."""

    def __init__(self) -> None:
        self.timing_model = TimingModel()
        self.feedback = Feedback(())
        self._moves: deque[Move] = deque(maxlen=64)
        self.mask: Array | None = None  # zero where the picture is to be ignored
        self._stillness = Stillness()
        self._tremor = Tremor()
        self._departure: Departure | None = None
        self._held_back_s = 0.0  # by which its move's ramp delays that departure
        self._resting: Thumbnail | None = None  # the last frame, if it showed the head at rest
        self._frame_s = math.inf
        self._begin(0.0, 0.0)

    def _begin(self, now_s: float, tolerance: float) -> None:
        self._tolerance = tolerance
        self._fault = ""
        self._over = False
        self._unquiet_frames = 0
        self._nearest = math.inf
        self._nearer_s = now_s

    @property
    def move(self) -> Move | None:
        return self._moves[-1] if self._moves else None

    def command(self, move: Move, joints: tuple[str, ...], tolerance: float) -> None:
        """A `tolerance` of zero says that the joints do not report."""
        if joints != self.feedback.joints:
            self.feedback = Feedback(joints)
        if self._resting is not None:
            self._held_back_s = move.held_back_s(_VISIBLE_MOVE_RAD)
            watchable = move.distance > 0 and not self._resting.blank
            self._departure = (
                Departure(self._resting, move.issued_s, self._tremor.extent_px)
                if watchable
                else None
            )
        self._resting = None
        self._moves.append(move)
        self._tremor.restart()
        self._begin(move.issued_s, tolerance)

    def fault(self, joint: str, message: str) -> None:
        """A driver's complaint spoils the move in hand."""
        if joint in self.feedback.joints and not self._fault:
            self._fault = f"{joint}: {message}"

    def note_arrival(self, now_s: float) -> None:
        """Of a frame, which need not be looked at."""
        if now_s > self._frame_s:
            self.timing_model.note_interval(now_s - self._frame_s)
        self._frame_s = now_s

    def frame(self, picture: Array, now_s: float) -> FrameState | None:
        """None until the first command, since the posture is unknown."""
        self.note_arrival(now_s)
        if (move := self.move) is None:
            return None
        is_departing = self._departure and not self._departure.seen
        if move.is_pursuit and now_s < move.issued_s + move.duration_s and not is_departing:
            self._over, self._resting = False, None  # so the picture need not be looked at
            return FrameState(
                Phase.MOVING, "", *self._posture_at_exposure(move, Phase.MOVING, now_s)
            )
        thumbnail = Thumbnail(picture, self.mask)
        self._watch_departure(thumbnail, now_s)
        # A mount that always trembles a little must not keep the head from ever learning.
        limit_px = STILL_PX * min(max(1, (now_s - self._due_s(move)) / _LOOSENING_S), _LOOSEST)
        if now_s > self._due_s(move) and (self._resting is None or self._tremor.extent_px):
            self._tremor.see(thumbnail, now_s)
        # Two frames of a head that has settled may lie at opposite ends of its tremor.
        limit_px += self._tremor.extent_px * (2 if self._resting else 1)
        departed = bool(self._departure and self._departure.seen)
        self._stillness.see(thumbnail, now_s, limit_px, departed)
        phase, reason = self._judge(move, now_s)
        just_settled = phase is Phase.SETTLED and not self._over and not self._stillness.blind
        if just_settled and (began_s := self._began_s(move)):
            stopped_s = self._stillness.since_s - self.timing_model.frame_interval_s / 2
            self.timing_model.note_travel(move, stopped_s - began_s)
        self._over = phase is not Phase.MOVING
        self._resting = thumbnail if phase is Phase.SETTLED else None
        return FrameState(phase, reason, *self._posture_at_exposure(move, phase, now_s))

    def _watch_departure(self, thumbnail: Thumbnail, now_s: float) -> None:
        departure = self._departure
        if departure and not departure.seen and not self._over:
            departure.see(thumbnail, now_s)
            delay_s = departure.began_s - departure.issued_s
            if departure.seen and delay_s < LONGEST_DELAY_S:
                self.timing_model.note_delay(max(delay_s - self._held_back_s, 0))

    def _began_s(self, move: Move) -> float | None:
        """When the frames showed this very move to begin."""
        departure = self._departure
        if departure and departure.seen and departure.issued_s == move.issued_s:
            return departure.began_s
        return None

    def _due_s(self, move: Move) -> float:
        """The earliest arrival of a frame that may show the head at rest."""
        model = self.timing_model
        if not self._stillness.blind and (began_s := self._began_s(move)):
            return began_s + model.travel_s(move)
        return move.issued_s + model.longest_delay_s + model.travel_s(move) + model.settling_s

    def _judge(self, move: Move, now_s: float) -> tuple[Phase, str]:
        if self._fault:
            return Phase.ASTRAY, self._fault
        reason = self._joints_problem(move, now_s)
        overdue_s = now_s - self._due_s(move)
        if overdue_s < 0:
            return Phase.MOVING, ""
        stuck = self._over or min(overdue_s, now_s - self._nearer_s) > _OVERDUE_S
        if reason:
            return (Phase.ASTRAY, reason) if stuck else (Phase.MOVING, "")
        awaited = move.distance > (_VISIBLE_MOVE_RAD if self._tolerance else PLAIN_MOVE_RAD)
        if self._departure and not self._departure.seen and awaited:
            if not self._over and now_s < move.issued_s + move.duration_s + LONGEST_DELAY_S:
                return Phase.MOVING, ""
            if move.distance > PLAIN_MOVE_RAD and self._departure.frozen:
                return Phase.ASTRAY, "the picture did not move: the camera is frozen"
            # Of more than two joints, some may undo each other or carry only another camera.
            must_show = move.distance > PLAIN_MOVE_RAD and len(move.posture) <= 2
            if must_show and not self._departure.stirred:
                causes = "are the servos powered, and is the lens clear?"
                return Phase.ASTRAY, f"the picture did not move: {causes}"
            if idle := self._idle_joint(move):
                return Phase.ASTRAY, f"{idle} did not move: its command may have been lost"
        # A servo's last ticks come far apart, the further the longer it takes to settle.
        still = self._stillness
        long_enough = still.until_s - still.since_s >= self.timing_model.settling_s
        if still.frames >= _STILL_FRAMES and long_enough:
            return Phase.SETTLED, ""
        self._unquiet_frames += 1  # a gap in the frames is no proof of unrest
        hopeless = stuck if self._tolerance else overdue_s > _OVERDUE_WITHOUT_FEEDBACK_S
        if self._over or (hopeless and self._unquiet_frames > _RESTLESS_FRAMES):
            return Phase.RESTLESS, "the picture does not hold still"
        return Phase.MOVING, ""

    def _idle_joint(self, move: Move) -> str:
        """One whose small move is wholly lost is still within its tolerance."""
        if not self._tolerance or len(self._moves) < 2:
            return ""
        asked = np.minimum(np.abs(move.change), np.abs(move.posture - self._moves[-2].posture))
        made = np.abs(self.feedback.last - move.start)
        idle = (asked > _VISIBLE_MOVE_RAD) & (made < _PROGRESS * asked)
        return self.feedback.joints[int(idle.argmax())] if idle.any() else ""

    def _joints_problem(self, move: Move, now_s: float) -> str:
        if not self._tolerance:
            return ""
        if (positions := self.feedback.positions(now_s)) is None:
            return self.feedback.silence(now_s)
        gaps = np.abs(positions - move.posture)
        if gaps.max() < self._nearest - _PROGRESS * self._tolerance:
            self._nearest = float(gaps.max())
            self._nearer_s = now_s
        if gaps.max() <= self._tolerance:
            return ""
        servo = int(gaps.argmax())
        return (
            f"{self.feedback.joints[servo]} is at {positions[servo]:.2f} rad,"
            f" not at {move.posture[servo]:.2f}"
        )

    def _posture_at_exposure(self, move: Move, phase: Phase, now_s: float) -> tuple[Array, Array]:
        if phase is not Phase.MOVING:
            sigma_rad = 0.0 if phase is Phase.SETTLED else _RESTLESS_SIGMA_RAD
            return move.trail, np.full(len(move.posture), sigma_rad)
        timing_model = self.timing_model
        exposed_s = now_s - timing_model.delay_s
        spread_s = timing_model.frame_interval_s + (
            0.0 if timing_model.moves else _UNKNOWN_DELAY_SIGMA_S
        )
        earliest = self._trail_at(exposed_s - spread_s - timing_model.settling_s / 2)[-1]
        latest = self._trail_at(exposed_s + spread_s)[-1]
        return self._trail_at(exposed_s), np.abs(latest - earliest) / 2 + _MOVING_SIGMA_RAD

    def _trail_at(self, time_s: float) -> Array:
        """By the command that was in force then, which need not be the last."""
        move = next((m for m in reversed(self._moves) if m.issued_s <= time_s), self._moves[0])
        posture = move.posture_after(time_s - move.issued_s, self.timing_model.travel_s(move))
        return np.vstack([move.trail[:-1], posture])
