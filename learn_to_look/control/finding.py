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
from learn_to_look.planning.pursuit.tracking import LOST_S

_FIRST_LOOK_S = 0.4  # for the detector to answer on the present view
_FIRST_LOOK_FRAMES = 3  # of the detector, that this wait counts as
_MISSED_FRAMES = 3.5  # of the detector: after so many without the target, the search goes on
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
        first_look_s = max(_FIRST_LOOK_S, _FIRST_LOOK_FRAMES * self._detector.interval_s)
        yield from state.wait(self._listen, first_look_s)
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
        began_s = state.now_s
        heard_s = state.now_s
        look = self._inbox[-1]
        late_s = max(look.received_s - state.exposure_of(look), 0.0)
        patience_s = late_s + max(LOST_S, _MISSED_FRAMES * self._detector.interval_s)
        caps = state.caps_for(self._goal.max_speed_rad_s)
        view_rad = belief.size[0] / belief.focal_px
        deadline_s = began_s + patience_s + _CENTRING_S + caps.travel_s(np.array([view_rad]))
        centred = 0
        with closing(self._pursue()) as pursuit:
            for _ in pursuit:
                yield
                self._report.track_id = self._picker.association.track_id
                newer = self._listen()
                look = newer or look
                off_px = float(np.linalg.norm(np.subtract(look.coordinates[:2], belief.middle)))
                found = f"found a {self._picker.wanted}, {off_px:.0f} px from the middle"
                if newer:
                    heard_s = state.now_s
                    # A frame from before the pursuit shows where the head looked then, not now.
                    is_current = state.exposure_of(newer) >= began_s
                    is_near = off_px < _CENTRED * belief.size[0]
                    centred = centred + 1 if is_current and is_near else 0
                if centred >= _CENTRED_FRAMES:
                    return Ending(Status.REACHED, found)
                if self._is_out_of_time():
                    return Ending(Status.UNVERIFIED, f"{found}, when the time was up")
                if newer and state.now_s > deadline_s:
                    reason = "it is too quick, or beyond the limits"
                    return Ending(Status.UNVERIFIED, f"{found}: {reason}")
                if state.now_s - heard_s > patience_s:
                    break
        return None

    def _pursue(self) -> Steps[None]:
        """Pursues whatever comes into the inbox. A slow detector's targets are each one move."""
        while True:
            if self._inbox:
                yield from pursue_stream(self._state, self._inbox, _raise)
            yield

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
            return self._is_out_of_time()
        return bool(self._search.chances.sum() < _LEAST_CHANCE)

    def _is_out_of_time(self) -> bool:
        return 0 < self._goal.timeout_s < self._state.now_s - self._began_s

    def _not_found(self) -> Ending:
        share = self._search.seen_share
        self._report.seen_share = share
        message = f"no {self._picker.wanted} was seen, in {share:.0%} of the field of regard"
        if self._last_read is None or self._last_read.look.received_s < self._began_s:
            message += "; the detector has published nothing: is it running?"
        return Ending(Status.MISSED, message)


def _raise(ending: Ending) -> None:
    raise ending
