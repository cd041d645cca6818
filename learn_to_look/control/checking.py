"""A check: a few moves that are not learned from, and the estimator's verdict on them."""

from __future__ import annotations

from collections.abc import Callable

from learn_to_look.control.calibrating import STARTING_S, fixation
from learn_to_look.control.commander import Purpose
from learn_to_look.control.requests import Checking, CheckReport, Ending, Status, Steps
from learn_to_look.control.state import PlannerState
from learn_to_look.planning.spherical.planner import SphericalPlanner


def check(
    state: PlannerState,
    goal: Checking,
    judge: Callable[[int], Steps[Ending]],
    report: CheckReport,
    send_feedback: Callable[[], None],
) -> Steps[Ending]:
    """Moves through the check's postures, and returns the estimator's verdict.

    `judge` takes the id of the first move. Given 0, it only raises if there is nothing to check.
    """
    head = state.head
    yield from state.wait_until_ready(STARTING_S)
    if not isinstance(state.explorer, SphericalPlanner):
        return Ending(Status.INVALID, "only the spherical model can be checked")
    yield from judge(0)
    yield from fixation(state, must_learn=False)
    start = head.position(state.now_s)
    if start is None:
        start = head.free_limits.mean(axis=1)
    planner = state.explorer
    first_move_id = 0
    assert isinstance(planner, SphericalPlanner)
    postures = planner.check_postures(start)
    for posture in postures:
        collision = yield from state.collision(posture)
        if collision:
            continue
        head.go(posture, goal.max_speed_rad_s, state.now_s, Purpose.CHECK)
        assert head.move
        state.exploring = True
        if not first_move_id:
            first_move_id = head.move.id
        problem, _ = yield from fixation(state, must_learn=False)
        if problem and head.under_way:  # it is backing away from whatever stopped it
            yield from fixation(state, must_learn=False)
            return Ending(Status.FAULT, problem)
        report.moves += 1
        report.progress = report.moves / len(postures)
        send_feedback()
    if not first_move_id:
        return Ending(Status.FAULT, "MoveIt finds every move of the check in collision")
    return (yield from judge(first_move_id))
