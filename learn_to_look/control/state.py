"""All that the planner knows at one moment, and the waits that its requests share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from learn_to_look.control.commander import Commander
from learn_to_look.control.frames import Frame, Frames
from learn_to_look.control.requests import Ending, Look, Status, Steps, T
from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Coverage, Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.sphere import Grid
from learn_to_look.planning import planner_for
from learn_to_look.planning.clearance import straight_path
from learn_to_look.planning.eyes_first import route
from learn_to_look.planning.planner import Planner
from learn_to_look.planning.spherical.search import Search
from learn_to_look.planning.targets import Aim, Target
from learn_to_look.timing.moves import LONGEST_DELAY_S
from learn_to_look.timing.pace import Pace
from learn_to_look.timing.poses import PoseHistory
from learn_to_look.timing.ramps import Caps
from learn_to_look.timing.settling import Phase
from learn_to_look.timing.stamps import StampOffset

_MOSAICS = 64  # whose grids are kept: two minutes of them, for a person to click in
_SERVO_START_S = 0.02  # from a command until the joints move, which the learned delay includes
_DELAY_SIGMA_S = 0.04  # of that delay: about a frame
_DETECTOR_S = 0.07  # the latency of a typical detector
_GUESS_SIGMA_S = 0.12  # of a delay that is guessed
_DISCOVERY_S = 7.0  # Fast DDS announces a node every 3 s, and the first time is often missed
_AT_LIMIT_RAD = 0.01  # beyond the backlash: for rounding, and the backlash of coupled servos


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The contents of an Alpha message. `move_id` is the last move that the estimator finished."""

    belief: Belief
    move_id: int
    base_frame: str
    verified: bool
    learning: bool
    status: str
    obstacle: str
    limits: Array | None
    fault: str = ""
    unconfirmed: str = ""
    mistake: str = ""
    export_refusal: str = ""


@dataclass(frozen=True)
class Timing:
    """The contents of a MoveTiming message. Without any `moves`, the rest are guesses."""

    moves: int = 0
    delay_s: float = 0.0
    speed_rad_s: float = 0.0


class _Tf(Protocol):
    """What the planner asks of TF. Each history holds poses of the base in some frame."""

    @property
    def world_frame(self) -> str: ...
    @property
    def world(self) -> PoseHistory: ...

    def transform(self, look: Look, base_frame: str) -> Steps[Array]:
        """Returns the look's coordinates in the base frame, at its stamp."""

    def watch(self, frame: str, camera_frame: str) -> Steps[PoseHistory | None]:
        """Returns a history that goes on growing, or None if the frame turns with the camera."""


@dataclass(eq=False)
class PlannerState:
    """The state that all jobs share. `now_s` is the time of the arbiter's present step."""

    head: Commander
    silence_s: float  # how long the camera or the estimator may be silent
    tf: _Tf
    dead_zone_rad: float = 0.0
    has_urdf: bool = False
    search_s: float = 0.0  # for a streamed target that is lost
    now_s: float = 0.0
    timing: Timing = field(default_factory=Timing)
    stamps: StampOffset = field(default_factory=StampOffset)
    frames: Frames = field(default_factory=Frames)
    other_cameras: list[Frames] = field(default_factory=list)
    knowledge: Knowledge | None = None
    coverage: tuple[int, Coverage] | None = None  # with its move_id
    mosaics: dict[int, Grid] = field(default_factory=dict)  # by stamp
    search: Search | None = None  # the one in progress
    pace: Pace = field(default_factory=Pace)
    was_ready: bool = False  # all that a move needs has been there, at some time
    looking: bool = False  # a look has the head, or waits for it
    exploring: bool = False  # a calibration's move is in flight

    @property
    def known(self) -> Knowledge:
        """The `knowledge`, for code that runs only after it has arrived."""
        assert self.knowledge is not None
        return self.knowledge

    @property
    def planner(self) -> Planner[Belief]:
        """The planner for looks and following."""
        guard = self.head.guard
        clearance = guard.for_looks if guard else None
        return planner_for(self.known.belief, self.head.free_limits, clearance)

    @property
    def explorer(self) -> Planner[Belief]:
        """The planner for exploring, in which an arm always keeps to its clearance."""
        guard = self.head.guard
        clearance = guard.clearance if guard else None
        return planner_for(self.known.belief, self.head.free_limits, clearance)

    @property
    def phase(self) -> Phase:
        """The phase of the last move, according to the latest frame."""
        frame = self.frames.latest
        move = self.head.move
        return frame.phase if frame and move and frame.move_id == move.id else Phase.MOVING

    def note_mosaic(self, stamp: int, grid: Grid) -> None:
        """Keeps a published mosaic's grid, and drops the oldest if there are too many."""
        self.mosaics[stamp] = grid
        if len(self.mosaics) > _MOSAICS:
            del self.mosaics[next(iter(self.mosaics))]

    def has_learned(self) -> bool:
        """Returns whether the estimator has finished with the last move."""
        move = self.head.move
        coverage = self.coverage
        return bool(move and coverage and move.id == self.known.move_id == coverage[0])

    def shafts_at(self, time_s: float) -> Array:
        """Returns the shafts' angles at that time."""
        return np.asarray(self.head.joints.shafts(np.array([time_s]))[0])

    def time_of(self, frame: Frame) -> float:
        """Returns the frame's most reliable time, and sets the prior of its offset in `stamps`."""
        if self.frames.stamps_keep_time:
            self.rely_on_stamps()
            return frame.stamp_s
        sigma_s = _DELAY_SIGMA_S if self.timing.moves else _GUESS_SIGMA_S
        self.stamps.expect(_SERVO_START_S, sigma_s, "arrivals", may_be_exact=False)
        return frame.exposed_s

    def rely_on_stamps(self) -> None:
        """Sets the prior in `stamps` for times that are read off the camera's stamps."""
        timing = self.timing
        may_be_exact = self.head.reports
        offset_s = self.frames.stamp_offset_s
        if timing.moves:
            self.stamps.expect(offset_s + _SERVO_START_S, _DELAY_SIGMA_S, "stamps", may_be_exact)
        else:
            clocks_may_agree = -_DELAY_SIGMA_S < offset_s + timing.delay_s < LONGEST_DELAY_S
            expected_s = 0.0 if clocks_may_agree else offset_s
            self.stamps.expect(expected_s, _GUESS_SIGMA_S, "stamps", may_be_exact)

    def time_of_unstamped(self, look: Look) -> float:
        """Returns when an unstamped detection came, and sets its offset's prior in `stamps`."""
        offset_s = -self.timing.delay_s - _DETECTOR_S
        self.stamps.expect(offset_s, _GUESS_SIGMA_S, "detections", may_be_exact=False)
        return look.received_s

    def exposure_of(self, look: Look) -> float:
        """Returns about when the frame of a detection was exposed, without waiting for it."""
        if look.stamp and self.frames.stamps_keep_time:
            return look.stamp_s + self.frames.stamp_offset_s
        if look.stamp and (frame := self.frames.with_stamp(look.stamp)):
            return frame.exposed_s
        return look.received_s - self.timing.delay_s - _DETECTOR_S

    def caps_for(self, speed_rad_s: float) -> Caps:
        """Returns the head's caps, lowered to that speed.

        Servos that do not report also keep to their learned speed: nothing would show their lag.
        """
        caps = self.head.caps.lowered_to(speed_rad_s)
        if not self.head.reports and self.timing.moves:
            return caps.lowered_to(self.timing.speed_rad_s)
        return caps

    def silence(self) -> str:
        """Returns a sentence if the camera or the estimator has gone silent, or else ""."""
        frameless_s = self.now_s - self.frames.frame_heard_s
        gazeless_s = self.now_s - self.frames.gaze_heard_s
        has_started = self.knowledge and self.coverage and self.frames.last_located
        if has_started and max(frameless_s, gazeless_s) <= self.silence_s:
            return ""
        if frameless_s > self.silence_s / 2:  # without frames, the estimator falls silent too
            return "no frames arrive: is the camera running, and image_subscriber?"
        return "the estimator is silent"

    def hindrance(self) -> str:
        """Returns why the head must not be moved now, or "" if it may."""
        return self.silence() or self.head.hindrance(self.now_s) or self.head.actuator.hindrance()

    def present_gaze(self) -> Gaze:
        """Returns the measured gaze if the head rests, and else the expected one.

        If the posture is unknown, the middle of the limits stands in for it.
        """
        frame = None if self.phase is Phase.MOVING else self.frames.latest
        if frame and (gaze := self.frames.registered_gaze(frame)):
            return gaze
        trail = self.head.trail(self.now_s)
        if trail is None:
            trail = extend_trail(None, self.head.free_limits.mean(axis=1))
        return self.known.belief.expect(trail)

    def is_refused(self, plan: Aim) -> bool:
        """Returns whether the limits or an arm's clearance keep a plan from its target.

        A head that only lacks a joint is not refused, and does what it can.
        """
        room = np.abs(plan.posture[:, None] - self.head.free_limits).min(axis=1)
        # An aim may end on either side of the backlash.
        backlash = 2 * np.abs(self.planner.half_backlash).max()
        at_limit = room <= backlash + _AT_LIMIT_RAD
        return not plan.reachable and (plan.is_beyond_clearance or bool(at_limit.any()))

    def collision(self, posture: Array) -> Steps[str]:
        """Returns the collision on an arm's straight path to a posture, or "" if none is known."""
        guard = self.head.guard
        start = self.head.position(self.now_s)
        if not (guard and guard.collision_check) or start is None:
            return ""
        path = straight_path(start, posture)
        return (yield from guard.collision_check(self.head.feedback.joints, path))

    def set_off(self, plan: Aim, target: Target, speed_rad_s: float) -> Steps[None]:
        """Starts the plan's move, or raises on a collision. A head moves its eyes first."""
        collision = yield from self.collision(plan.posture)
        if collision:
            raise Ending(Status.UNREACHABLE, collision)
        start = self.head.position(self.now_s)
        postures = plan.posture
        if start is not None and not self.head.guard:  # an arm goes straight
            postures = route(self.planner, target, start, plan.posture)
        self.head.go(postures, speed_rad_s, self.now_s)

    def wait(self, condition: Callable[[], T], timeout_s: float) -> Steps[T]:
        """Waits for the condition. Returns its first true value, or its false one on timeout."""
        deadline_s = self.now_s + timeout_s
        while not (value := condition()) and self.now_s < deadline_s:
            yield
        return value

    def wait_until_ready(self, starting_s: float = _DISCOVERY_S) -> Steps[None]:
        """Waits until the head may be moved, and raises the hindrance on timeout.

        Nodes that have only just started get `starting_s` to find each other.
        """
        timeout_s = self.silence_s if self.was_ready else max(starting_s, self.silence_s)
        is_ready = yield from self.wait(lambda: not self.hindrance(), timeout_s)
        if not is_ready:
            raise Ending(Status.FAULT, self.hindrance())

    def wait_for_arrival(self, unless: Callable[[], bool] = lambda: False) -> Steps[Frame | None]:
        """Waits for a located frame from after the move. Returns None once `unless` is true.

        It needs no timeout: the settle detector ends every move, and silence raises a fault.
        """
        while True:
            move = self.head.move
            if move and (frame := self.frames.after(move.id)):
                return frame
            if fault := self.silence() or self.head.failure:
                raise Ending(Status.FAULT, fault)
            if unless():
                return None
            yield
