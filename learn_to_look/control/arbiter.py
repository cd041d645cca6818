"""Who has the head. `stop` comes first, then the newest look, a calibration, and following."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from learn_to_look.control.commander import Purpose
from learn_to_look.control.detections import Detections, Detector, Picker, Wanted
from learn_to_look.control.following import follow_stream
from learn_to_look.control.requests import Ending, Look, Status, Steps
from learn_to_look.control.state import PlannerState
from learn_to_look.geometry.arrays import Array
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

    def __init__(self, state: PlannerState, window: Array, complain: Answer) -> None:
        """`complain` hears of the stream's targets that could not be followed."""
        self.state = state
        self.stopped = False
        self.detector = Detector()
        self._picker = Picker(Wanted())
        self._window = window
        self._complain = complain
        self._look: Job | None = None
        self._calibration: Job | None = None
        self._goal: Job | None = None  # of the follow action, or of the find action
        self._stream: Job | None = None
        self._dry_runs: list[Job] = []
        self._inbox: deque[Look] = deque(maxlen=1)  # the newest target waits, even for a slow TF

    @property
    def activity(self) -> str:
        if self._look or self._calibration:
            return "looking" if self._look else "calibrating"
        if self.state.search:
            return "searching"
        return "following" if self._goal or self._stream else "idle"

    @property
    def is_waiting(self) -> bool:
        """Whether a request waits for news."""
        return self.activity != "idle" or bool(self._dry_runs) or self.state.head.under_way

    @property
    def needs_frames(self) -> bool:
        """Whether each frame should bring a step. A stream's pursuit has its targets for that."""
        is_pursuing = self._stream and self.state.head.purpose is Purpose.PURSUIT
        return self.is_waiting and not (is_pursuing and not self._dry_runs)

    def look(self, job: Job, dry_run: bool) -> None:
        if dry_run:
            self._dry_runs.append(job)
        elif self._admit(job, self._look, "a later look_at"):
            self._look = job
            self.state.looking = True

    def calibrate(self, job: Job, action: str = "calibrate") -> None:
        """A check takes a calibration's place."""
        if self._admit(job, self._calibration, f"a later {action} goal"):
            self._calibration = job

    def follow(self, job: Job, action: str = "follow") -> None:
        """It begins once no look or calibration has the head."""
        if self._admit(job, None, f"a later {action} goal"):
            self._goal = job

    def stream(self, target: Look) -> None:
        if not (self.stopped or self._look or self._calibration or self._goal):
            self._inbox.append(target)

    def choose(self, wanted: Wanted) -> None:
        """Follows those detections from now on, or none if nothing is wanted."""
        self._picker = Picker(wanted)
        if self._stream and self.detector.newest:
            self._inbox.clear()
            self._stream.end(Ending(Status.PREEMPTED, "another target was chosen"))
            self._stream = None
            self.state.head.halt(self.state.now_s)

    def hear(self, detections: Detections) -> None:
        self.detector.note(self.state, detections)
        assert self.detector.newest
        if self._picker.wanted and (
            look := self._picker.target_in(self.state, self.detector.newest)
        ):
            self.stream(look)

    def stop(self, now_s: float) -> None:
        self.state.head.halt(now_s)
        self.stopped = True
        self._inbox.clear()
        for job in (self._look, self._calibration, self._goal, self._stream):
            if job:
                job.end(Ending(Status.STOPPED, "stopped"))

    def resume(self) -> None:
        self.stopped = False
        self.state.head.forget_obstacles()

    def step(self, now_s: float) -> None:
        state = self.state
        state.now_s = now_s
        state.was_ready = state.was_ready or not state.hindrance()
        self._keep_track()
        # A look before and after the calibration: each may be waiting for the other to let go.
        for job in (self._look, self._calibration, self._look, *self._dry_runs):
            if job and not job.over:
                job.step(now_s)
            self._clear_away()
        if self._look or self._calibration:
            return
        if self._inbox and not self._stream:
            places = partial(self.detector.places, self._picker.wanted.class_id)
            steps = follow_stream(state, self._inbox, self._complain, places)
            self._stream = Job(steps, self._complain)
        if job := self._goal or self._stream:
            job.step(now_s)
            self._clear_away()
        self._watch_idle_head()

    def _admit(self, job: Job, earlier: Job | None, name: str) -> bool:
        if self.stopped:
            job.end(Ending(Status.STOPPED, _STOPPED))
            return False
        self._inbox.clear()
        for rival in (earlier, self._goal, self._stream):
            if rival:
                rival.end(Ending(Status.PREEMPTED, f"pre-empted by {name}"))
        return True

    def _clear_away(self) -> None:
        """A move does not outlive the request that it was made for, but for the stream's last."""
        state = self.state
        abandoned = False
        if self._goal and self._goal.over:
            self._goal, abandoned = None, not (self._look or self._calibration)
        if self._look and self._look.over:
            self._look = None
            state.looking = False
            abandoned = not state.exploring
        if self._calibration and self._calibration.over:
            self._calibration = None
            abandoned = abandoned or state.exploring
            state.exploring = False
        if abandoned and state.head.under_way:
            state.head.halt(state.now_s)
        self._stream = None if self._stream and self._stream.over else self._stream
        self._dry_runs = [job for job in self._dry_runs if not job.over]

    def _keep_track(self) -> None:
        """Finds the limits and the posture at the start, and notes the end of each move."""
        state = self.state
        head = state.head
        frame = state.frames.latest
        now_s = state.now_s
        position = head.position(now_s)
        if head.limits is None and state.knowledge:
            head.limits = state.knowledge.limits
            if head.limits is None and position is not None:
                head.limits = position[:, None] + np.outer(self._window, (-1, 1))
        if head.move is None and head.limits is not None:
            if position is not None:
                head.adopt(head.reported_trail(now_s), now_s)
                head.note_rest(now_s)
            elif not head.reports and frame and frame.move_id and frame.phase is Phase.SETTLED:
                head.adopt(frame.trail, now_s)  # what this node's predecessor had commanded
        if head.under_way and state.phase is not Phase.MOVING:
            if state.phase is Phase.ASTRAY and not (self._look or self._calibration):
                head.back_off(now_s)
            head.under_way = False
        head.repeat_hold(now_s)

    def _watch_idle_head(self) -> None:
        """Ends the stream's move in a silence, and notes where somebody else has put the head."""
        state = self.state
        head = state.head
        now_s = state.now_s
        head.note_rest(now_s)
        if head.under_way and (state.silence() or head.failure):
            head.halt(now_s)
        elif state.phase is Phase.ASTRAY and head.displaced(now_s):
            head.adopt(head.reported_trail(now_s), now_s)
