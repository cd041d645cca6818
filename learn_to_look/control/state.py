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
from learn_to_look.planning.clearance import straight_way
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
_DETECTOR_S, _GUESS_SIGMA_S = 0.07, 0.12  # that a usual detector takes, and how unsure a guess is
_DISCOVERY_S = 7.0  # Fast DDS announces a node every 3 s, and its first word is often missed
_AT_LIMIT_RAD = 0.01  # beyond the play: for rounding, and the play of servos that are mixed


@dataclass(frozen=True, eq=False)
class Knowledge:
    """An Alpha message. `move_id` is the last move that the estimator has finished with."""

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
    """Of a MoveTiming message. Without any `moves`, the rest are guesses."""

    moves: int = 0
    delay_s: float = 0.0
    speed_rad_s: float = 0.0


class Tf(Protocol):
    """What the planner asks of TF. Each history holds poses of the base in some frame."""

    @property
    def world_frame(self) -> str: ...
    @property
    def world(self) -> PoseHistory: ...

    def transform(self, look: Look, base_frame: str) -> Steps[Array]:
        """The look's coordinates in the base frame, at its stamp."""

    def watch(self, frame: str, camera_frame: str) -> Steps[PoseHistory | None]:
        """A history that goes on growing, or None for a frame that turns with the camera's."""


@dataclass(eq=False)
class PlannerState:
    head: Commander
    silence_s: float
    tf: Tf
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
    search: Search | None = None  # that is going on
    pace: Pace = field(default_factory=Pace)
    was_ready: bool = False  # all that a move needs has been there, at some time
    looking: bool = False  # a look has the head, or waits for it
    exploring: bool = False  # a calibration's move is in flight

    @property
    def known(self) -> Knowledge:
        assert self.knowledge is not None
        return self.knowledge

    @property
    def planner(self) -> Planner[Belief]:
        guard = self.head.guard
        return planner_for(
            self.known.belief, self.head.free_limits, guard.for_looks if guard else None
        )

    @property
    def explorer(self) -> Planner[Belief]:
        """The planner for the moves that nobody has chosen. An arm's keep to its clearance."""
        guard = self.head.guard
        return planner_for(
            self.known.belief, self.head.free_limits, guard.clearance if guard else None
        )

    @property
    def phase(self) -> Phase:
        """Of the last move, as the latest frame has it."""
        frame = self.frames.latest
        move = self.head.move
        return frame.phase if frame and move and frame.move_id == move.id else Phase.MOVING

    def note_mosaic(self, stamp: int, grid: Grid) -> None:
        self.mosaics[stamp] = grid
        if len(self.mosaics) > _MOSAICS:
            del self.mosaics[next(iter(self.mosaics))]

    def has_learned(self) -> bool:
        """Whether the estimator has finished with the last move."""
        move = self.head.move
        coverage = self.coverage
        return bool(move and coverage and move.id == self.known.move_id == coverage[0])

    def time_of(self, frame: Frame) -> float:
        """The frame's best time. `stamps` is told what to expect of its offset."""
        timing = self.timing
        exact = self.head.reports
        if not self.frames.stamps_keep_time:
            sigma_s = _DELAY_SIGMA_S if timing.moves else _GUESS_SIGMA_S
            self.stamps.expect(_SERVO_START_S, sigma_s, "arrivals", may_be_exact=False)
            return frame.exposed_s
        offset_s = self.frames.stamp_offset_s
        if timing.moves:
            self.stamps.expect(offset_s + _SERVO_START_S, _DELAY_SIGMA_S, "stamps", exact)
        else:
            possible = -_DELAY_SIGMA_S < offset_s + timing.delay_s < LONGEST_DELAY_S
            self.stamps.expect(0.0 if possible else offset_s, _GUESS_SIGMA_S, "stamps", exact)
        return frame.stamp_s

    def time_of_unstamped(self, look: Look) -> float:
        """The same for a detection that does not name its frame."""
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
        """Servos that do not report keep to their learned speed: nothing would show their lag."""
        caps = self.head.caps.lowered_to(speed_rad_s)
        if not self.head.reports and self.timing.moves:
            return caps.lowered_to(self.timing.speed_rad_s)
        return caps

    def silence(self) -> str:
        """A sentence if the camera or the estimator has gone quiet."""
        frameless_s = self.now_s - self.frames.frame_heard_s
        gazeless_s = self.now_s - self.frames.gaze_heard_s
        has_spoken = self.knowledge and self.coverage and self.frames.last_located
        if has_spoken and max(frameless_s, gazeless_s) <= self.silence_s:
            return ""
        if frameless_s > self.silence_s / 2:  # without frames, the estimator falls silent too
            return "no frames arrive: is the camera running, and image_subscriber?"
        return "the estimator is silent"

    def hindrance(self) -> str:
        """A sentence if the head must not be moved now."""
        return self.silence() or self.head.hindrance(self.now_s) or self.head.actuator.hindrance()

    def present_gaze(self) -> Gaze:
        """Measured if the head rests, else expected. With no known posture, that of the middle."""
        frame = None if self.phase is Phase.MOVING else self.frames.latest
        if frame and (gaze := self.frames.registered_gaze(frame)):
            return gaze
        trail = self.head.trail(self.now_s)
        if trail is None:
            trail = extend_trail(None, self.head.free_limits.mean(axis=1))
        return self.known.belief.expect(trail)

    def is_refused(self, plan: Aim) -> bool:
        """Whether limits are in its way. A head that only lacks a joint does what it can."""
        room = np.abs(plan.posture[:, None] - self.head.free_limits).min(axis=1)
        backlash = (
            2 * np.abs(self.planner.half_backlash).max()
        )  # an aim may end on either side of it
        at_limit = room <= backlash + _AT_LIMIT_RAD
        return not plan.reachable and (plan.is_beyond_clearance or bool(at_limit.any()))

    def collision(self, posture: Array) -> Steps[str]:
        """Returns a sentence if whoever knows an arm's surroundings objects to the way there."""
        guard = self.head.guard
        start = self.head.position(self.now_s)
        if not (guard and guard.referee) or start is None:
            return ""
        return (yield from guard.referee(self.head.feedback.joints, straight_way(start, posture)))

    def set_off(self, plan: Aim, target: Target, speed_rad_s: float) -> Steps[None]:
        """A head goes with the eyes first, and an arm straight."""
        if collision := (yield from self.collision(plan.posture)):
            raise Ending(Status.UNREACHABLE, collision)
        start = self.head.position(self.now_s)
        postures = plan.posture
        if start is not None and not self.head.guard:
            postures = route(self.planner, target, start, plan.posture)
        self.head.go(postures, speed_rad_s, self.now_s)

    def wait(self, condition: Callable[[], T], timeout_s: float) -> Steps[T]:
        """The condition's first true value, or its false one at the timeout."""
        deadline_s = self.now_s + timeout_s
        while not (value := condition()) and self.now_s < deadline_s:
            yield
        return value

    def wait_until_ready(self, starting_s: float = _DISCOVERY_S) -> Steps[None]:
        """Nodes that have only just started get `starting_s` to find each other."""
        timeout_s = self.silence_s if self.was_ready else max(starting_s, self.silence_s)
        if not (yield from self.wait(lambda: not self.hindrance(), timeout_s)):
            raise Ending(Status.FAULT, self.hindrance())

    def wait_for_arrival(self, unless: Callable[[], bool] = bool) -> Steps[Frame | None]:
        """A located frame from after the move. The detector bounds this wait, or silence does."""
        while not (frame := self.head.move and self.frames.after(self.head.move.id)):
            if fault := self.silence() or self.head.failure:
                raise Ending(Status.FAULT, fault)
            if unless():
                return None
            yield
        return frame
