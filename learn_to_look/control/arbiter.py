"""Decides who has the head: first `stop`, then the newest look, a calibration, and following."""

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
        """Runs the job up to its next yield, and ends it if it has finished or timed out."""
        if self.began_s is None:
            self.began_s = now_s
        try:
            next(self.steps)
        except StopIteration as stop:
            self.end(stop.value)
        except Ending as ending:
            self.end(ending)
        if now_s - self.began_s > self.timeout_s:
            self.end(Ending(Status.FAULT, f"out of time after {self.timeout_s:g} s"))

    def end(self, ending: Ending) -> None:
        """Closes the generator and answers, unless the job is already over."""
        if not self.over:
            self.over = True
            self.steps.close()
            self.answer(ending)


class Arbiter:
    """The scheduler of the jobs. They advance only in `step`, so call that after every message.

    `window` is how far each joint may turn from its starting position, if no limits are known.
    `complain` is called for the stream's targets that could not be followed.
    """

    def __init__(self, state: PlannerState, window: Array, complain: Answer) -> None:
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
        """What the head is doing, as one word."""
        if self._look:
            return "looking"
        if self._calibration:
            return "calibrating"
        if self.state.search:
            return "searching"
        return "following" if self._goal or self._stream else "idle"

    @property
    def is_waiting(self) -> bool:
        """Whether a request or a move is waiting for incoming messages."""
        return self.activity != "idle" or bool(self._dry_runs) or self.state.head.under_way

    @property
    def needs_frames(self) -> bool:
        """Whether each frame should trigger a step. In a stream's pursuit, its targets do that."""
        is_pursuing = self._stream is not None and self.state.head.purpose is Purpose.PURSUIT
        if is_pursuing and not self._dry_runs:
            return False
        return self.is_waiting

    def look(self, job: Job, dry_run: bool) -> None:
        """Admits a look. A dry run moves nothing, so it runs beside the other jobs."""
        if dry_run:
            self._dry_runs.append(job)
        elif self._admit(job, self._look, "a later look_at"):
            self._look = job
            self.state.looking = True

    def calibrate(self, job: Job, action: str = "calibrate") -> None:
        """Admits a calibration or a check. Either pre-empts the other."""
        if self._admit(job, self._calibration, f"a later {action} goal"):
            self._calibration = job

    def follow(self, job: Job, action: str = "follow") -> None:
        """Admits a follow or find goal, which begins once no look or calibration has the head."""
        if self._admit(job, None, f"a later {action} goal"):
            self._goal = job

    def stream(self, target: Look) -> None:
        """Queues a streamed target, unless the head is stopped or another job has it."""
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
        """Records a detector's message, and streams the wanted target if it holds one."""
        self.detector.note(self.state, detections)
        assert self.detector.newest
        if not self._picker.wanted:
            return
        if look := self._picker.target_in(self.state, self.detector.newest):
            self.stream(look)

    def stop(self, now_s: float) -> None:
        """Halts the head, ends every job that could move it, and refuses more until `resume`."""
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
        """Advances the jobs in order of priority."""
        state = self.state
        state.now_s = now_s
        if not state.was_ready:
            state.was_ready = not state.hindrance()
        self._initialise_head()
        self._note_end_of_move()
        state.head.repeat_hold(now_s)
        # A look before and after the calibration: each may be waiting for the other to let go.
        for job in (self._look, self._calibration, self._look, *self._dry_runs):
            if job and not job.over:
                job.step(now_s)
            self._drop_ended_jobs()
        if self._look or self._calibration:
            return
        if self._inbox and not self._stream:
            places = partial(self.detector.places, self._picker.wanted.class_id)
            steps = follow_stream(state, self._inbox, self._complain, places)
            self._stream = Job(steps, self._complain)
        if job := self._goal or self._stream:
            job.step(now_s)
            self._drop_ended_jobs()
        self._watch_idle_head()

    def _admit(self, job: Job, earlier: Job | None, name: str) -> bool:
        """Pre-empts `earlier` and all following. If stopped, refuses the job and returns False."""
        if self.stopped:
            job.end(Ending(Status.STOPPED, _STOPPED))
            return False
        self._inbox.clear()
        for rival in (earlier, self._goal, self._stream):
            if rival:
                rival.end(Ending(Status.PREEMPTED, f"pre-empted by {name}"))
        return True

    def _drop_ended_jobs(self) -> None:
        """Forgets the jobs that are over, and halts a move that one of them has left behind.

        Only the stream's last move may outlive its job.
        """
        state = self.state
        abandoned = False
        if self._goal and self._goal.over:
            self._goal = None
            abandoned = not (self._look or self._calibration)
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
        if self._stream and self._stream.over:
            self._stream = None
        self._dry_runs = [job for job in self._dry_runs if not job.over]

    def _initialise_head(self) -> None:
        """Sets the head's limits and its starting posture, as soon as they can be known."""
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

    def _note_end_of_move(self) -> None:
        """Marks the move as over once a frame says so, and backs off if it went astray.

        A look or a calibration backs off by itself.
        """
        state = self.state
        if state.head.under_way and state.phase is not Phase.MOVING:
            if state.phase is Phase.ASTRAY and not (self._look or self._calibration):
                state.head.back_off(state.now_s)
            state.head.under_way = False

    def _watch_idle_head(self) -> None:
        """Halts a move on silence or a controller failure, and notes where others put the head."""
        state = self.state
        head = state.head
        now_s = state.now_s
        head.note_rest(now_s)
        if head.under_way and (state.silence() or head.failure):
            head.halt(now_s)
        elif state.phase is Phase.ASTRAY and head.displaced(now_s):
            head.adopt(head.reported_trail(now_s), now_s)
