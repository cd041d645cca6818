"""Who has the head. `stop` comes first, then the newest look, a calibration, the target stream."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from learn_to_look.control.looking import follow
from learn_to_look.control.requests import Ending, Look, Status, Steps
from learn_to_look.control.state import PlannerState
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.timing.settling import Phase

Answer: TypeAlias = Callable[[Ending], None]

_STOPPED = "the head is stopped: call resume"


@dataclass(eq=False)
class Job:
    """A request in progress. `answer` is called exactly once."""

    steps: Steps[Ending]
    answer: Answer
    timeout_s: float = math.inf
    began_s: float | None = None
    over: bool = False

    def step(self, now_s: float) -> None:
        self.began_s = now_s if self.began_s is None else self.began_s
        try:
            next(self.steps)
        except StopIteration as stop:
            self.end(stop.value)
        except Ending as ending:
            self.end(ending)
        if now_s - self.began_s > self.timeout_s:
            self.end(Ending(Status.FAULT, f"out of time after {self.timeout_s:g} s"))

    def end(self, ending: Ending) -> None:
        if not self.over:
            self.over = True
            self.steps.close()
            self.answer(ending)


class Arbiter:
    """Nothing happens but in `step`, which is to be called after every piece of news."""

    def __init__(
        self, state: PlannerState, window: Array, dead_zone_rad: float, complain: Answer
    ) -> None:
        """`complain` hears of the stream's targets that could not be followed."""
        self.state = state
        self.stopped = False
        self._window, self._dead_zone_rad, self._complain = window, dead_zone_rad, complain
        self._look: Job | None = None
        self._calibration: Job | None = None
        self._following: Job | None = None
        self._dry_runs: list[Job] = []
        self._next_target: Look | None = None

    @property
    def activity(self) -> str:
        return "looking" if self._look else "calibrating" if self._calibration else "idle"

    def look(self, job: Job, dry_run: bool) -> None:
        if dry_run:
            self._dry_runs.append(job)
        elif self._admit(job, self._look, "a later look_at"):
            self._look, self.state.looking = job, True

    def calibrate(self, job: Job) -> None:
        if self._admit(job, self._calibration, "a later calibrate goal"):
            self._calibration = job

    def follow(self, target: Look) -> None:
        if not (self.stopped or self._look or self._calibration):
            self._next_target = target

    def stop(self, now_s: float) -> None:
        self.state.head.halt(now_s)
        self.stopped, self._next_target = True, None
        for job in (self._look, self._calibration, self._following):
            if job:
                job.end(Ending(Status.STOPPED, "stopped"))

    def resume(self) -> None:
        self.stopped = False
        self.state.head.forget_obstacles()

    def step(self, now_s: float) -> None:
        state = self.state
        state.now_s = now_s
        self._keep_track()
        # A look before and after the calibration: each may be waiting for the other to let go.
        for job in (self._look, self._calibration, self._look, *self._dry_runs):
            if job and not job.over:
                job.step(now_s)
            self._clear_away()
        self._follow_stream()
        if not (self._look or self._calibration):
            self._watch_idle_head()

    def _admit(self, job: Job, earlier: Job | None, name: str) -> bool:
        if self.stopped:
            job.end(Ending(Status.STOPPED, _STOPPED))
            return False
        self._next_target = None
        for rival in (earlier, self._following):
            if rival:
                rival.end(Ending(Status.PREEMPTED, f"pre-empted by {name}"))
        return True

    def _clear_away(self) -> None:
        """A move does not outlive the request that it was made for."""
        state, abandoned = self.state, False
        if self._look and self._look.over:
            self._look, state.looking, abandoned = None, False, not state.exploring
        if self._calibration and self._calibration.over:
            self._calibration, abandoned = None, abandoned or state.exploring
            state.exploring = False
        if abandoned and state.head.under_way:
            state.head.halt(state.now_s)
        self._dry_runs = [job for job in self._dry_runs if not job.over]

    def _follow_stream(self) -> None:
        """The newest target waits its turn, or a slow TF would starve every one of them."""
        if self._following and not self._following.over:
            self._following.step(self.state.now_s)
        if self._next_target and (not self._following or self._following.over):
            steps = follow(self.state, self._next_target, self._dead_zone_rad)
            self._following, self._next_target = Job(steps, self._complain), None
            self._following.step(self.state.now_s)

    def _keep_track(self) -> None:
        """Finds the limits and the posture at the start, and notes the end of each move."""
        state = self.state
        head, frame, now_s = state.head, state.frames.latest, state.now_s
        position = head.position(now_s)
        if head.limits is None and state.knowledge:
            head.limits = state.knowledge.limits
            if head.limits is None and position is not None:
                head.limits = position[:, None] + np.outer(self._window, (-1, 1))
        if head.move is None and head.limits is not None:
            if position is not None:
                head.adopt(extend_trail(None, position), now_s)
            elif not head.reports and frame and frame.move_id and frame.phase is Phase.SETTLED:
                head.adopt(frame.trail, now_s)  # what this node's predecessor had commanded
        if head.under_way and state.phase is not Phase.MOVING:
            if state.phase is Phase.ASTRAY and self.activity == "idle":
                head.back_off(now_s)
            head.under_way = False

    def _watch_idle_head(self) -> None:
        """Ends the stream's move in a silence, and notes where somebody else has put the head."""
        state = self.state
        head, now_s = state.head, state.now_s
        if head.under_way and state.silence():
            head.halt(now_s)
        elif state.phase is Phase.ASTRAY and head.displaced(now_s):
            head.adopt(extend_trail(None, head.feedback.last), now_s)
