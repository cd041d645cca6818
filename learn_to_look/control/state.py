"""All that the planner knows at one moment, and the waits that its requests share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from learn_to_look.control.commander import Commander
from learn_to_look.control.frames import Frame, Frames
from learn_to_look.control.requests import Ending, Look, Status, Steps, T
from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Coverage, Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.sphere import Grid
from learn_to_look.timing.settling import Phase

_MOSAICS = 64  # whose grids are kept: two minutes of them, for a person to click in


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


@dataclass(eq=False)
class PlannerState:
    """`to_base_frame` asks TF for a look's coordinates in a frame of that name."""

    head: Commander
    silence_s: float
    to_base_frame: Callable[[Look, str], Steps[Array]]
    unheard: Callable[[], str]  # a sentence if no controller listens
    now_s: float = 0.0
    frames: Frames = field(default_factory=Frames)
    knowledge: Knowledge | None = None
    coverage: tuple[int, Coverage] | None = None  # with its move_id
    mosaics: dict[int, Grid] = field(default_factory=dict)  # by stamp
    looking: bool = False  # a look has the head, or waits for it
    exploring: bool = False  # a calibration's move is in flight

    @property
    def known(self) -> Knowledge:
        assert self.knowledge is not None
        return self.knowledge

    @property
    def phase(self) -> Phase:
        """Of the last move, as the latest frame has it."""
        frame, move = self.frames.latest, self.head.move
        return frame.phase if frame and move and frame.move_id == move.id else Phase.MOVING

    def note_mosaic(self, stamp: int, grid: Grid) -> None:
        self.mosaics[stamp] = grid
        if len(self.mosaics) > _MOSAICS:
            del self.mosaics[next(iter(self.mosaics))]

    def silence(self) -> str:
        """A sentence if the camera or the estimator has gone quiet."""
        frameless_s = self.now_s - self.frames.frame_heard_s
        gazeless_s = self.now_s - self.frames.gaze_heard_s
        if self.knowledge and self.coverage and max(frameless_s, gazeless_s) <= self.silence_s:
            return ""
        if frameless_s > self.silence_s / 2:  # without frames, the estimator falls silent too
            return "no frames arrive: is the camera running, and image_subscriber?"
        return "the estimator is silent"

    def hindrance(self) -> str:
        """A sentence if the head must not be moved now."""
        return self.silence() or self.head.hindrance(self.now_s) or self.unheard()

    def present_gaze(self) -> Gaze:
        """Measured if the head rests, else expected. With no known posture, that of the middle."""
        frame = None if self.phase is Phase.MOVING else self.frames.latest
        if frame and (gaze := self.frames.registered_gaze(frame)):
            return gaze
        trail = self.head.trail(self.now_s)
        if trail is None:
            trail = extend_trail(None, self.head.free_limits.mean(axis=1))
        return self.known.belief.expect(trail)

    def wait(self, condition: Callable[[], T], timeout_s: float) -> Steps[T]:
        """The condition's first true value, or its false one at the timeout."""
        deadline_s = self.now_s + timeout_s
        while not (value := condition()) and self.now_s < deadline_s:
            yield
        return value

    def wait_until_ready(self) -> Steps[None]:
        """Gives nodes that have only just started the time to be heard."""
        if not (yield from self.wait(lambda: not self.hindrance(), self.silence_s)):
            raise Ending(Status.FAULT, self.hindrance())

    def wait_for_arrival(self) -> Steps[Frame]:
        """A located frame from after the move. The detector bounds this wait, or silence does."""
        while not (frame := self.head.move and self.frames.after(self.head.move.id)):
            if silence := self.silence():
                raise Ending(Status.FAULT, silence)
            yield
        return frame
