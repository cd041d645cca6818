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
from learn_to_look.control.targets import wait_for_model

_FIRST_LOOK_S = 0.4  # for the detector to answer on the present view
_FIRST_LOOK_FRAMES = 3  # of the detector, that this wait counts as
_LEAST_CHANCE = 0.02  # that the target is in reach but was overlooked; below it, the search ends
_CENTRED = 0.02  # of the picture's width: this near the middle, a target is centred
_CENTRED_FRAMES = 3  # in a row
_CENTRING_S = 4.0  # beyond the time to cross a view at the speed cap


def find(
    state: PlannerState,
    detector: Detector,
    goal: Finding,
    report: FindReport,
    send_feedback: Callable[[], None],
) -> Steps[Ending]:
    """Searches for the goal's object, and centres it in the picture."""
    yield from wait_for_model(state)
    if not can_search(state):
        return Ending(Status.INVALID, CANNOT_SEARCH)
    return (yield from _Find(state, detector, goal, report, send_feedback).run())


class _Find:
    """One find goal in progress."""

    def __init__(
        self,
        state: PlannerState,
        detector: Detector,
        goal: Finding,
        report: FindReport,
        send_feedback: Callable[[], None],
    ) -> None:
        self._state = state
        self._detector = detector
        self._goal = goal
        self._report = report
        self._send_feedback = send_feedback
        self._picker = Picker(Wanted(goal.class_id, goal.track_id))
        self._search = new_search(state, None, detector.places(goal.class_id))
        self._inbox: deque[Look] = deque(maxlen=1)
        self._last_read: Detections | None = detector.newest
        self._began_s = state.now_s
        self._reported_s = -math.inf

    def run(self) -> Steps[Ending]:
        """Alternates between searching and centring, until either ends the goal."""
        state = self._state
        speed_rad_s = self._goal.max_speed_rad_s
        yield from state.wait(self._listen, _FIRST_LOOK_S)
        self._search.note_view(state.now_s, state.present_gaze().posture, 0.0, _FIRST_LOOK_FRAMES)
        while True:
            looks = look_around(state, self._search, speed_rad_s, self._detector.interval_s)
            with closing(looks):
                while not (self._inbox or self._listen()):
                    if self._is_over():
                        return self._not_found()
                    yield next(looks)
            ending = yield from self._centre()
            if ending:
                return ending

    def _centre(self) -> Steps[Ending | None]:
        """Pursues the detection until it is centred. Returns None if it does not come again."""
        state = self._state
        belief = state.known.belief
        caps = state.caps_for(self._goal.max_speed_rad_s)
        view_rad = belief.size[0] / belief.focal_px
        deadline_s = state.now_s + _CENTRING_S + caps.travel_s(np.array([view_rad]))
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
        """Returns the target in a new message of the detector, and puts it in the inbox.

        Also sends feedback when that is due.
        """
        self._send_feedback_if_due()
        newest = self._detector.newest
        if newest is None or newest is self._last_read:
            return None
        self._last_read = newest
        look = self._picker.target_in(self._state, newest)
        if look:
            self._inbox.append(replace(look, max_speed_rad_s=self._goal.max_speed_rad_s))
        return look

    def _send_feedback_if_due(self) -> None:
        now_s = self._state.now_s
        if now_s - self._reported_s >= FEEDBACK_S:
            self._reported_s = now_s
            self._report.seen_share = self._search.seen_share
            self._report.behind_s = self._state.pace.behind_s(now_s)
            self._send_feedback()

    def _is_over(self) -> bool:
        """Returns whether the time is up or, with no timeout, whether it has looked everywhere."""
        if self._goal.timeout_s:
            return self._state.now_s - self._began_s > self._goal.timeout_s
        return bool(self._search.chances.sum() < _LEAST_CHANCE)

    def _not_found(self) -> Ending:
        share = self._search.seen_share
        self._report.seen_share = share
        message = f"no {self._picker.wanted} was seen, in {share:.0%} of the field of regard"
        if self._last_read is None or self._last_read.look.received_s < self._began_s:
            message += "; the detector has published nothing: is it running?"
        return Ending(Status.MISSED, message)


def _raise(ending: Ending) -> None:
    raise ending
