"""The find action: searches until the detector names what is wanted, and centres that."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from learn_to_look.control.detections import Detections, Detector, Picker, Wanted
from learn_to_look.control.following import FEEDBACK_S, pursue_stream
from learn_to_look.control.requests import Ending, Finding, FindReport, Look, Status, Steps
from learn_to_look.control.searching import CANNOT_SEARCH, can_search, look_around, new_search
from learn_to_look.control.state import PlannerState
from learn_to_look.control.targets import check_model

_FIRST_LOOK_S = 0.4  # for the detector to answer on the present view
_LEAST_CHANCE = 0.02  # that it is within reach and has been missed: it has then looked everywhere
_CENTRED, _CENTRED_FRAMES = 0.02, 3  # a share of the picture's width; in a row
_CENTRING_S = 4.0  # beyond the time to cross a view at the speed cap


def find(
    state: PlannerState,
    detector: Detector,
    goal: Finding,
    report: FindReport,
    tell: Callable[[], None],
) -> Steps[Ending]:
    check_model(state)
    yield from state.wait_until_ready()
    check_model(state)
    if not can_search(state):
        return Ending(Status.INVALID, CANNOT_SEARCH)
    return (yield from _Find(state, detector, goal, report, tell).run())


class _Find:
    def __init__(
        self,
        state: PlannerState,
        detector: Detector,
        goal: Finding,
        report: FindReport,
        tell: Callable[[], None],
    ) -> None:
        self._state = state
        self._detector = detector
        self._goal = goal
        self._report = report
        self._tell = tell
        self._picker = Picker(Wanted(goal.class_id, goal.track_id))
        self._search = new_search(state, None, detector.places(goal.class_id))
        self._inbox: deque[Look] = deque(maxlen=1)
        self._read: Detections | None = detector.newest
        self._began_s = state.now_s
        self._reported_s = -math.inf

    def run(self) -> Steps[Ending]:
        state = self._state
        speed_rad_s = self._goal.max_speed_rad_s
        yield from state.wait(self._listen, _FIRST_LOOK_S)
        self._search.note_view(state.now_s, state.present_gaze().posture, 0.0, 3)
        while True:
            looks = look_around(state, self._search, speed_rad_s, self._detector.interval_s)
            with closing(looks):
                while not (self._inbox or self._listen()):
                    if self._is_over():
                        return self._not_found()
                    yield next(looks)
            if ending := (yield from self._centre()):
                return ending

    def _centre(self) -> Steps[Ending | None]:
        """Returns None if the detection does not come again."""
        state = self._state
        belief = self._state.known.belief
        caps = state.caps_for(self._goal.max_speed_rad_s)
        deadline_s = (
            state.now_s + _CENTRING_S + caps.travel_s(np.ones(1) * belief.size[0] / belief.focal_px)
        )
        centred = 0
        off_px = math.inf
        with closing(pursue_stream(state, self._inbox, _raise)) as pursuit:
            for _ in pursuit:
                yield
                if look := self._listen():
                    off_px = float(np.linalg.norm(look.coordinates[:2] - belief.middle))
                    centred = centred + 1 if off_px < _CENTRED * belief.size[0] else 0
                    self._report.track_id = self._picker.association.track_id
                found = f"found a {self._picker.wanted}, {off_px:.0f} px from the middle"
                if centred >= _CENTRED_FRAMES:
                    return Ending(Status.REACHED, found)
                if look and state.now_s > deadline_s:
                    return Ending(
                        Status.UNVERIFIED, f"{found}: it is too quick, or beyond the limits"
                    )
        return None

    def _listen(self) -> Look | None:
        """Returns the target in a new message of the detector, and puts it in the inbox."""
        state = self._state
        newest = self._detector.newest
        if state.now_s - self._reported_s >= FEEDBACK_S:
            self._reported_s = state.now_s
            self._report.seen_share = self._search.seen_share
            self._report.behind_s = state.pace.behind_s(state.now_s)
            self._tell()
        if newest is None or newest is self._read:
            return None
        self._read = newest
        if look := self._picker.target_in(state, newest):
            self._inbox.append(replace(look, max_speed_rad_s=self._goal.max_speed_rad_s))
        return look

    def _is_over(self) -> bool:
        if self._goal.timeout_s:
            return self._state.now_s - self._began_s > self._goal.timeout_s
        return bool(self._search.chances.sum() < _LEAST_CHANCE)

    def _not_found(self) -> Ending:
        self._report.seen_share = share = self._search.seen_share
        message = f"no {self._picker.wanted} was seen, in {share:.0%} of the field of regard"
        if self._read is None or self._read.look.received_s < self._began_s:
            message += "; the detector has published nothing: is it running?"
        return Ending(Status.MISSED, message)


def _raise(ending: Ending) -> None:
    raise ending
