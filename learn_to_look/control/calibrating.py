"""Looks around, one fixation after another, until the goal is met or cannot be."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from learn_to_look.control.commander import Commander
from learn_to_look.control.requests import (
    HOW_FAR,
    Calibration,
    CalibrationReport,
    Ending,
    Status,
    Steps,
)
from learn_to_look.control.state import PlannerState
from learn_to_look.estimation.results import Coverage
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.arm.planner import ArmPlanner
from learn_to_look.timing.settling import PLAIN_MOVE_RAD, Phase

_FAILED_MOVES = 5  # in a row
_TRIES, _PREVIEWED = 30, 24  # postures
_FULL_MOSAIC = 0.98  # of the field of regard; the last corners take as long as all the rest
_IDLE_MOVES = 20  # that add nothing to the mosaic, before it counts as complete
_LEAST_GROWTH = 0.005  # of the goal, in those moves
_FAIR_MOSAIC = (
    0.8  # of the goal; the rest may be blank walls, or corners that no view can be tied to
)
STARTING_S = 15.0  # for the camera's first frame, when everything is launched together
_LEARNING_S = 30.0  # for one fixation, on a small and busy computer


def calibrate(
    state: PlannerState,
    goal: Calibration,
    rng: np.random.Generator,
    policy: str,
    report: CalibrationReport,
    tell: Callable[[], None],
) -> Steps[Ending]:
    """Calls `tell` whenever the report has changed. Looks are served between its moves."""
    head = state.head
    failures = 0
    home = None
    shares = []
    yield from state.wait_until_ready(STARTING_S)
    proven = np.zeros(len(head.feedback.joints), bool)  # joints that have moved the picture
    while True:
        reason, coverage = yield from fixation(state)
        reason = (state.known.fault if report.fixations else "") or reason
        if report.fixations and head.move and not (reason or coverage.failures):
            plain = np.minimum(PLAIN_MOVE_RAD, np.ptp(head.free_limits, axis=1) / 4)
            proven |= np.abs(head.move.change) > plain
        failures = failures + 1 if reason else 0
        if failures >= _FAILED_MOVES:
            return Ending(Status.FAULT, f"{failures} moves in a row failed: {reason}")
        ending = _assess(state, goal, coverage, report, bool(proven.all() and not reason))
        shares.append(report.progress)
        stuck = len(shares) > _IDLE_MOVES and shares[-1] - shares[-1 - _IDLE_MOVES] < _LEAST_GROWTH
        if goal.fills_mosaic and state.known.belief.calibrated and stuck and not ending:
            status = Status.REACHED if shares[-1] >= _FAIR_MOSAIC else Status.MISSED
            ending = Ending(status, f"{_held(state, coverage)}, and more looks add nothing")
        if ending and ending.status is Status.REACHED:
            report.progress = 1.0
        tell()
        if ending:
            break
        known = state.known
        trail = head.trail(state.now_s)
        if trail is not None and home is None:
            home = trail[-1]
        purpose = "mosaic" if goal.fills_mosaic and known.belief.calibrated else "calibrate"
        if head.guard and not report.fixations:
            report.message = how_far(head)
            tell()
        posture = yield from _free_posture(state, coverage, rng, policy, purpose)
        head.go(posture, goal.max_speed_rad_s, state.now_s)
        state.exploring = True
        report.fixations += 1
    is_done = ending.status is Status.REACHED
    if is_done and home is not None and not (yield from state.collision(home)):
        head.go(home, goal.max_speed_rad_s, state.now_s)
        state.exploring = True
        yield from fixation(state)
    return ending


def preview(
    state: PlannerState, rng: np.random.Generator, show: Callable[[list[Array]], None]
) -> Steps[Ending]:
    """Shows the camera's poses in a calibration of an arm, and moves nothing."""
    yield from state.wait_until_ready(STARTING_S)
    planner = state.explorer
    start = state.head.position(state.now_s)
    if not isinstance(planner, ArmPlanner) or start is None:
        return Ending(Status.INVALID, "only an arm has a dry run: a head keeps to its limits")
    belief = planner.belief
    postures = planner.preview(start, rng, _PREVIEWED)
    show([belief.optical_pose(planner.gaze_at(each)) for each in postures])
    shown = "poses like those that it will choose are on planned_poses, and nothing has moved"
    return Ending(Status.PLANNED, f"{how_far(state.head)}; {shown}")


def how_far(head: Commander) -> str:
    """Returns a sentence for the owner of an arm."""
    assert head.guard
    return (
        f"{HOW_FAR} {100 * head.guard.clearance_m:g} cm from where the arm was"
        f" put, and no joint faster than {head.caps.speeds_rad_s.max():.2g} rad/s"
    )


def _free_posture(
    state: PlannerState, coverage: Coverage, rng: np.random.Generator, policy: str, purpose: str
) -> Steps[Array]:
    """Returns the next to learn from, to which the way is not known to be blocked."""
    for _ in range(_TRIES):
        planner = state.explorer
        trail = state.head.trail(state.now_s)
        posture = planner.next_posture(coverage, trail, rng, policy, purpose)
        if trail is not None and np.allclose(posture, trail[-1]):  # it would teach nothing
            posture = planner.next_posture(coverage, trail, rng, "brownian")
        if not (collision := (yield from state.collision(posture))):
            return posture
        coverage = replace(coverage, postures=np.vstack([coverage.postures, posture]))
    raise Ending(Status.MISSED, f"{collision}, and on {_TRIES - 1} other ways: give it more room")


def fixation(state: PlannerState, must_learn: bool = True) -> Steps[tuple[str, Coverage]]:
    """Waits until the last move, and any look after it, has been learned from. Says why if not."""
    head = state.head
    reason = ""
    while True:
        while state.looking and not state.exploring:
            yield
        if not state.exploring:
            yield from state.wait_until_ready()
        _check_estimator(state, must_learn)
        if move := head.move:
            frame = yield from state.wait_for_arrival()
            assert frame is not None
            reason = frame.reason
            move = head.move
            if frame.phase is Phase.ASTRAY and (state.exploring or not state.looking):
                head.back_off(state.now_s)
            state.exploring = False
            if frame.phase is Phase.SETTLED:
                yield from state.wait(lambda: state.has_learned() or state.silence(), _LEARNING_S)
        yield from state.wait_until_ready()
        _check_estimator(state, must_learn)
        if state.coverage and not state.looking and (reason or head.move is move):
            return reason, state.coverage[1]


def _held(state: PlannerState, coverage: Coverage) -> str:
    return f"the mosaic holds {state.planner.mosaic_share(coverage):.0%} of the field of regard"


def _check_estimator(state: PlannerState, must_learn: bool) -> None:
    if obstacle := state.known.obstacle:
        raise Ending(Status.FAULT, obstacle)
    if must_learn and not state.known.learning:
        raise Ending(Status.FAULT, "learning is frozen")


def _assess(
    state: PlannerState,
    goal: Calibration,
    coverage: Coverage,
    report: CalibrationReport,
    works: bool,
) -> Ending | None:
    """However good the model, the goal is met only once the head has shown that it `works`."""
    known = state.known
    planner = state.planner
    progressed = planner.progress(coverage, goal.accuracy_rad)
    report.progress = float(progressed.fraction)
    report.message = known.status
    report.predicted_error_rad = float(progressed.miss_rad)
    done = progressed.done
    obstacle = progressed.obstacle
    achieved = f"the predicted miss is {math.degrees(progressed.miss_rad):.2f} degrees"
    if goal.fills_mosaic:
        share = planner.mosaic_share(coverage)
        report.progress = min(share / _FULL_MOSAIC, 1.0)
        done = share >= _FULL_MOSAIC
        achieved = _held(state, coverage)
        obstacle = "" if known.belief.calibrated else obstacle
    if done and known.verified and works:
        if known.export_refusal:
            return Ending(Status.MISSED, f"{known.mistake}. Then reset, and calibrate again")
        return Ending(Status.REACHED, "; ".join(filter(None, (achieved, known.mistake))))
    if obstacle and report.fixations:
        return Ending(Status.MISSED, obstacle)
    if report.fixations >= goal.max_fixations:
        return Ending(Status.MISSED, f"after {report.fixations} fixations, {achieved}")
    return None
