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

UNMISTAKABLE_MOVE_RAD = 0.06  # larger than any backlash, so the picture must move
_VISIBLE_MOVE_RAD = 0.01  # worth waiting for, on servos good enough to report
_STILL_FRAMES = 3  # that prove rest
_RESTLESS_FRAMES = 12  # that prove unrest
_OVERDUE_S = 1.0  # before a move that does not end is given up
_OVERDUE_WITHOUT_FEEDBACK_S = 4.0  # the servos may be far slower than they were asked to be
_RESTLESS_SIGMA_RAD = 0.01  # of the posture of a head that is restless or astray
_MOVING_SIGMA_RAD = 0.002  # of the posture of a moving head, apart from its timing
_UNKNOWN_DELAY_SIGMA_S = 0.2
_LOOSENING_S = 1 / 6  # the limit for stillness grows by STILL_PX for each such time overdue
_LOOSEST = 4  # times STILL_PX, at which that growth ends
_PROGRESS = 0.25  # of the tolerance, or of a small move: a joint that comes so far is on its way


class Phase(IntEnum):
    """The state of a move in one frame. The values are those of the HeadFrame message."""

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
    """Classifies frames, given commands, joint states, faults and frames in order of arrival."""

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
        self._reset(0.0, 0.0)

    def _reset(self, now_s: float, tolerance: float) -> None:
        """Resets what is kept for one move."""
        self._tolerance = tolerance
        self._fault = ""
        self._has_ended = False
        self._restless_frames = 0
        self._smallest_gap_rad = math.inf
        self._last_progress_s = now_s

    @property
    def move(self) -> Move | None:
        return self._moves[-1] if self._moves else None

    def command(self, move: Move, joints: tuple[str, ...], tolerance: float) -> None:
        """Starts watching a move. A `tolerance` of zero means that the joints do not report."""
        if joints != self.feedback.joints:
            self.feedback = Feedback(joints)
        if self._resting is not None:
            self._held_back_s = move.held_back_s(_VISIBLE_MOVE_RAD)
            if move.distance > 0 and not self._resting.blank:
                self._departure = Departure(self._resting, move.issued_s, self._tremor.extent_px)
            else:
                self._departure = None
        self._resting = None
        self._moves.append(move)
        self._tremor.restart()
        self._reset(move.issued_s, tolerance)

    def fault(self, joint: str, message: str) -> None:
        """Records a driver's fault, which makes the current move count as astray."""
        if joint in self.feedback.joints and not self._fault:
            self._fault = f"{joint}: {message}"

    def note_arrival(self, now_s: float) -> None:
        """Records that a frame has arrived, without looking at it."""
        if now_s > self._frame_s:
            self.timing_model.note_interval(now_s - self._frame_s)
        self._frame_s = now_s

    def frame(self, picture: Array, now_s: float) -> FrameState | None:
        """Returns the head's state in a frame. Before any command that is unknown, so None."""
        self.note_arrival(now_s)
        move = self.move
        if move is None:
            return None
        is_pursuing = move.is_pursuit and now_s < move.issued_s + move.duration_s
        if is_pursuing and not self._awaits_departure:  # the picture need not be looked at
            self._has_ended = False
            self._resting = None
            return self._frame_state(move, Phase.MOVING, "", now_s)
        thumbnail = Thumbnail(picture, self.mask)
        self._watch_departure(thumbnail, now_s)
        self._watch_stillness(move, thumbnail, now_s)
        phase, reason = self._classify(move, now_s)
        if phase is Phase.SETTLED and not self._has_ended:
            self._note_travel(move)
        self._has_ended = phase is not Phase.MOVING
        self._resting = thumbnail if phase is Phase.SETTLED else None
        return self._frame_state(move, phase, reason, now_s)

    @property
    def _awaits_departure(self) -> bool:
        return self._departure is not None and not self._departure.seen

    def _watch_stillness(self, move: Move, thumbnail: Thumbnail, now_s: float) -> None:
        overdue_s = now_s - self._due_s(move)
        # A mount that always trembles a little must not keep the head from ever learning.
        limit_px = STILL_PX * min(max(1, overdue_s / _LOOSENING_S), _LOOSEST)
        if overdue_s > 0 and (self._resting is None or self._tremor.extent_px):
            self._tremor.see(thumbnail, now_s)
        # Two frames of a head that has settled may lie at opposite ends of its tremor.
        limit_px += self._tremor.extent_px * (2 if self._resting else 1)
        departed = self._departure is not None and self._departure.seen
        self._stillness.see(thumbnail, now_s, limit_px, departed)

    def _note_travel(self, move: Move) -> None:
        """Gives the timing model the duration of a move, if the frames showed both its ends."""
        began_s = self._began_s(move)
        if began_s and not self._stillness.blind:
            stopped_s = self._stillness.since_s - self.timing_model.frame_interval_s / 2
            self.timing_model.note_travel(move, stopped_s - began_s)

    def _watch_departure(self, thumbnail: Thumbnail, now_s: float) -> None:
        departure = self._departure
        if departure and not departure.seen and not self._has_ended:
            departure.see(thumbnail, now_s)
            delay_s = departure.began_s - departure.issued_s
            if departure.seen and delay_s < LONGEST_DELAY_S:
                self.timing_model.note_delay(max(delay_s - self._held_back_s, 0))

    def _began_s(self, move: Move) -> float | None:
        """Returns when the frames showed this very move to begin, or None if they have not."""
        departure = self._departure
        if departure and departure.seen and departure.issued_s == move.issued_s:
            return departure.began_s
        return None

    def _due_s(self, move: Move) -> float:
        """Returns the earliest arrival of a frame that may show the head at rest."""
        model = self.timing_model
        began_s = self._began_s(move)
        if began_s and not self._stillness.blind:
            return began_s + model.travel_s(move)
        return move.issued_s + model.longest_delay_s + model.travel_s(move) + model.settling_s

    def _classify(self, move: Move, now_s: float) -> tuple[Phase, str]:
        """Returns the phase of the move, and the reason if it is restless or astray."""
        if self._fault:
            return Phase.ASTRAY, self._fault
        reason = self._joints_problem(move, now_s)
        overdue_s = now_s - self._due_s(move)
        if overdue_s < 0:
            return Phase.MOVING, ""
        stuck = self._has_ended or min(overdue_s, now_s - self._last_progress_s) > _OVERDUE_S
        if reason:
            return (Phase.ASTRAY, reason) if stuck else (Phase.MOVING, "")
        visible_rad = _VISIBLE_MOVE_RAD if self._tolerance else UNMISTAKABLE_MOVE_RAD
        if self._awaits_departure and move.distance > visible_rad:
            if not self._has_ended and now_s < move.issued_s + move.duration_s + LONGEST_DELAY_S:
                return Phase.MOVING, ""
            reason = self._departure_problem(move)
            if reason:
                return Phase.ASTRAY, reason
        # A servo's last ticks come far apart, the further the longer it takes to settle.
        still = self._stillness
        long_enough = still.until_s - still.since_s >= self.timing_model.settling_s
        if still.frames >= _STILL_FRAMES and long_enough:
            return Phase.SETTLED, ""
        self._restless_frames += 1  # a gap in the frames is no proof of unrest
        timed_out = stuck if self._tolerance else overdue_s > _OVERDUE_WITHOUT_FEEDBACK_S
        if self._has_ended or (timed_out and self._restless_frames > _RESTLESS_FRAMES):
            return Phase.RESTLESS, "the picture does not hold still"
        return Phase.MOVING, ""

    def _departure_problem(self, move: Move) -> str:
        """Returns what is wrong with a move that was never seen to begin, or "" if nothing is."""
        assert self._departure
        if move.distance > UNMISTAKABLE_MOVE_RAD:
            if self._departure.frozen:
                return "the picture did not move: the camera is frozen"
            # Of more than two joints, some may undo each other or carry only another camera.
            if len(move.posture) <= 2 and not self._departure.partly_moved:
                return "the picture did not move: are the servos powered, and is the lens clear?"
        idle = self._idle_joint(move)
        return f"{idle} did not move: its command may have been lost" if idle else ""

    def _idle_joint(self, move: Move) -> str:
        """Returns the name of a joint that has not made its move, or "".

        The tolerance cannot show this: a joint whose small move is wholly lost is still within it.
        """
        if not self._tolerance or len(self._moves) < 2:
            return ""
        asked = np.minimum(np.abs(move.change), np.abs(move.posture - self._moves[-2].posture))
        made = np.abs(self.feedback.last - move.start)
        idle = (asked > _VISIBLE_MOVE_RAD) & (made < _PROGRESS * asked)
        return self.feedback.joints[int(idle.argmax())] if idle.any() else ""

    def _joints_problem(self, move: Move, now_s: float) -> str:
        """Returns why the joints are not at the posture, or "", and notes if they came nearer."""
        if not self._tolerance:
            return ""
        positions = self.feedback.positions(now_s)
        if positions is None:
            return self.feedback.silence(now_s)
        gaps = np.abs(positions - move.posture)
        if gaps.max() < self._smallest_gap_rad - _PROGRESS * self._tolerance:
            self._smallest_gap_rad = float(gaps.max())
            self._last_progress_s = now_s
        if gaps.max() <= self._tolerance:
            return ""
        servo = int(gaps.argmax())
        return (
            f"{self.feedback.joints[servo]} is at {positions[servo]:.2f} rad,"
            f" not at {move.posture[servo]:.2f}"
        )

    def _frame_state(self, move: Move, phase: Phase, reason: str, now_s: float) -> FrameState:
        """Returns the state with the trail, and its sigma, at the time of the exposure."""
        if phase is not Phase.MOVING:
            sigma_rad = 0.0 if phase is Phase.SETTLED else _RESTLESS_SIGMA_RAD
            return FrameState(phase, reason, move.trail, np.full(len(move.posture), sigma_rad))
        model = self.timing_model
        exposed_s = now_s - model.delay_s
        spread_s = model.frame_interval_s
        if not model.moves:
            spread_s += _UNKNOWN_DELAY_SIGMA_S
        earliest = self._trail_at(exposed_s - spread_s - model.settling_s / 2)[-1]
        latest = self._trail_at(exposed_s + spread_s)[-1]
        sigmas_rad = np.abs(latest - earliest) / 2 + _MOVING_SIGMA_RAD
        return FrameState(phase, reason, self._trail_at(exposed_s), sigmas_rad)

    def _trail_at(self, time_s: float) -> Array:
        """Returns the trail at a time, by the command in force then, which need not be the last."""
        issued = (move for move in reversed(self._moves) if move.issued_s <= time_s)
        move = next(issued, self._moves[0])
        posture = move.posture_after(time_s - move.issued_s, self.timing_model.travel_s(move))
        return np.vstack([move.trail[:-1], posture])
