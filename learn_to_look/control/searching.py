"""Looking around for a target that is not in view."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.control.requests import Ending, Status, Steps
from learn_to_look.control.state import PlannerState
from learn_to_look.control.targets import check_model
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.spherical.search import Clue, Search
from learn_to_look.timing.moves import Move

_FRAMES_IN_A_PAUSE = 3  # of the detector
_SHORTEST_INTERVAL_S = 1 / 30  # faster frames show the same, and are missed together
_UPDATE_S = 0.08  # between two updates of the search's belief
_LEAST_ELAPSED_S = 1e-3  # avoids a division by zero
CANNOT_SEARCH = "only a head with the spherical model searches, and no arm"


def can_search(state: PlannerState) -> bool:
    return state.known.belief.model == "spherical" and not state.head.guard


def new_search(state: PlannerState, clue: Clue | None, places: Sequence[Array]) -> Search:
    """Returns a search whose prior comes from a lost target's `clue` and from earlier `places`."""
    belief = state.known.belief
    limits = state.head.free_limits
    assert isinstance(belief, SphericalBelief) and state.coverage
    return Search(belief, state.coverage[1], limits, clue, places, state.now_s)


def look_around(
    state: PlannerState, search: Search, speed_rad_s: float, interval_s: float
) -> Steps[None]:
    """Makes one look after another, and brakes when the generator is closed.

    `interval_s` is the time between the detector's messages. The search moves on without waiting
    for the detector's answer, since a late one brings the head back.
    """
    head = state.head
    interval_s = max(interval_s, _SHORTEST_INTERVAL_S)
    pause_s = _FRAMES_IN_A_PAUSE * interval_s
    noted_s = state.now_s
    leaves_s: float | None = state.now_s  # when the pause ends; None until the head has arrived
    move: Move | None = None
    state.search = search
    try:
        while True:
            now_s = state.now_s
            _check_head(state, move)
            is_leaving = leaves_s is not None and now_s >= leaves_s
            if is_leaving or now_s - noted_s > _UPDATE_S:
                before, shafts = head.joints.shafts(np.array([noted_s, now_s]))
                elapsed_s = max(now_s - noted_s, _LEAST_ELAPSED_S)
                turning_rad_s = np.linalg.norm(shafts - before) / elapsed_s
                search.note_view(now_s, shafts, float(turning_rad_s), elapsed_s / interval_s)
                noted_s = now_s
            if is_leaving:
                caps = state.caps_for(speed_rad_s)
                posture = search.next_posture(shafts, caps, pause_s + head.joints.lag_s)
                head.go(posture, float(caps.speeds_rad_s.max()), now_s)
                leaves_s = None
                move = head.move
            elif leaves_s is None and head.has_arrived(now_s):
                leaves_s = now_s + pause_s
            yield
    finally:
        state.search = None
        if move and head.move is move and head.under_way:
            head.halt(state.now_s)


def _check_head(state: PlannerState, move: Move | None) -> None:
    """Raises if the head cannot go on searching. `move` is the search's last."""
    if fault := state.hindrance() or state.head.failure:
        raise Ending(Status.FAULT, fault)
    check_model(state)
    if move and state.head.move is not move:  # the arbiter has backed away from something
        frame = state.frames.latest
        reason = frame.reason if frame else ""
        raise Ending(Status.FAULT, reason or "the head did not arrive")
