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
from learn_to_look.timing.settling import UNMISTAKABLE_MOVE_RAD, Phase

STARTING_S = 15.0  # timeout for the camera's first frame, when everything is launched together

_LEARNING_S = 30.0  # timeout for learning from one fixation, on a small and busy computer
_FAILED_MOVES = 5  # this many in a row are a fault
_TRIES = 30  # postures that are tried, to find one without a collision on the way
_PREVIEWED = 24  # postures that a dry run shows
_FULL_MOSAIC = 0.98  # of the field of regard; the last corners take as long as all the rest
_IDLE_MOVES = 20  # that add nothing to the mosaic, before it counts as complete
_LEAST_GROWTH = 0.005  # of the goal, in those moves
# Of the goal. The rest may be blank walls, or corners that no view can be registered to.
_FAIR_MOSAIC = 0.8


def calibrate(
    state: PlannerState,
    goal: Calibration,
    rng: np.random.Generator,
    policy: str,
    report: CalibrationReport,
    send_feedback: Callable[[], None],
) -> Steps[Ending]:
    """Explores until the goal is met or cannot be. After a success, moves back to the start.

    Calls `send_feedback` whenever the report has changed. Looks are served between its moves.
    """
    head = state.head
    failures = 0
    home = None
    progress_history = []
    yield from state.wait_until_ready(STARTING_S)
    proven = np.zeros(len(head.feedback.joints), bool)  # joints that have moved the picture
    while True:
        problem, coverage = yield from fixation(state)
        if report.fixations:
            problem = state.known.fault or problem
            if not (problem or coverage.failures):
                proven |= _clearly_moved_joints(head)
        failures = failures + 1 if problem else 0
        if failures >= _FAILED_MOVES:
            return Ending(Status.FAULT, f"{failures} moves in a row failed: {problem}")

        head_works = bool(proven.all()) and not problem
        ending = _assess(state, goal, coverage, report, head_works)
        progress_history.append(report.progress)
        is_filling_mosaic = goal.fills_mosaic and state.known.belief.calibrated
        if is_filling_mosaic and not ending:
            ending = _ending_if_stagnant(state, coverage, progress_history)
        if ending and ending.status is Status.REACHED:
            report.progress = 1.0
        send_feedback()
        if ending:
            break

        trail = head.trail(state.now_s)
        if trail is not None and home is None:
            home = trail[-1]
        if head.guard and not report.fixations:
            report.message = describe_arm_bounds(head)
            send_feedback()
        purpose = "mosaic" if is_filling_mosaic else "calibrate"
        posture = yield from _free_posture(state, coverage, rng, policy, purpose)
        head.go(posture, goal.max_speed_rad_s, state.now_s)
        state.exploring = True
        report.fixations += 1
    if ending.status is Status.REACHED and home is not None:
        yield from _return_home(state, home, goal.max_speed_rad_s)
    return ending


def preview(
    state: PlannerState, rng: np.random.Generator, show: Callable[[list[Array]], None]
) -> Steps[Ending]:
    """Shows camera poses like those of an arm's calibration, and moves nothing."""
    yield from state.wait_until_ready(STARTING_S)
    planner = state.explorer
    start = state.head.position(state.now_s)
    if not isinstance(planner, ArmPlanner) or start is None:
        return Ending(Status.INVALID, "only an arm has a dry run: a head keeps to its limits")
    postures = planner.preview(start, rng, _PREVIEWED)
    show([planner.belief.optical_pose(planner.gaze_at(posture)) for posture in postures])
    shown = "poses like those that it will choose are on planned_poses, and nothing has moved"
    return Ending(Status.PLANNED, f"{describe_arm_bounds(state.head)}; {shown}")


def describe_arm_bounds(head: Commander) -> str:
    """Returns a sentence that tells an arm's owner how far and how fast it will move."""
    assert head.guard
    return (
        f"{HOW_FAR} {100 * head.guard.clearance_m:g} cm from where the arm was"
        f" put, and no joint faster than {head.caps.speeds_rad_s.max():.2g} rad/s"
    )


def fixation(state: PlannerState, must_learn: bool = True) -> Steps[tuple[str, Coverage]]:
    """Waits until the last move, and any look after it, has been learned from.

    Returns what was wrong with the move ("" if nothing), and the estimator's coverage.
    """
    head = state.head
    problem = ""
    while True:
        while state.looking and not state.exploring:
            yield
        if not state.exploring:
            yield from state.wait_until_ready()
        _check_estimator(state, must_learn)
        move = head.move
        if move:
            frame = yield from state.wait_for_arrival()
            assert frame is not None
            problem = frame.reason
            move = head.move  # a look may have replaced it during the wait
            if frame.phase is Phase.ASTRAY and (state.exploring or not state.looking):
                head.back_off(state.now_s)
            state.exploring = False
            if frame.phase is Phase.SETTLED:
                yield from state.wait(lambda: state.has_learned() or state.silence(), _LEARNING_S)
        yield from state.wait_until_ready()
        _check_estimator(state, must_learn)
        if state.coverage and not state.looking and (problem or head.move is move):
            return problem, state.coverage[1]


def _check_estimator(state: PlannerState, must_learn: bool) -> None:
    if obstacle := state.known.obstacle:
        raise Ending(Status.FAULT, obstacle)
    if must_learn and not state.known.learning:
        raise Ending(Status.FAULT, "learning is frozen")


def _clearly_moved_joints(head: Commander) -> Array:
    """Returns a mask of the joints that the last move turned far enough to show in a picture."""
    if not head.move:
        return np.zeros(len(head.feedback.joints), bool)
    # A joint with a narrow range could never make a move of the usual size.
    least_rad = np.minimum(UNMISTAKABLE_MOVE_RAD, np.ptp(head.free_limits, axis=1) / 4)
    return np.asarray(np.abs(head.move.change) > least_rad)


def _free_posture(
    state: PlannerState, coverage: Coverage, rng: np.random.Generator, policy: str, purpose: str
) -> Steps[Array]:
    """Returns the next posture to learn from whose path is not known to be blocked."""
    for _ in range(_TRIES):
        planner = state.explorer
        trail = state.head.trail(state.now_s)
        posture = planner.next_posture(coverage, trail, rng, policy, purpose)
        if trail is not None and np.allclose(posture, trail[-1]):  # it would teach nothing
            posture = planner.next_posture(coverage, trail, rng, "brownian")
        collision = yield from state.collision(posture)
        if not collision:
            return posture
        # Counting the blocked posture as visited makes the planner choose another.
        coverage = replace(coverage, postures=np.vstack([coverage.postures, posture]))
    raise Ending(Status.MISSED, f"{collision}, and on {_TRIES - 1} other ways: give it more room")


def _return_home(state: PlannerState, home: Array, speed_rad_s: float) -> Steps[None]:
    """Moves back to the starting posture, unless the path is blocked."""
    collision = yield from state.collision(home)
    if not collision:
        state.head.go(home, speed_rad_s, state.now_s)
        state.exploring = True
        yield from fixation(state)


def _assess(
    state: PlannerState,
    goal: Calibration,
    coverage: Coverage,
    report: CalibrationReport,
    head_works: bool,
) -> Ending | None:
    """Updates the report, and returns the calibration's ending, or None if it should go on.

    However good the model, the goal is met only once the head has shown that it works.
    """
    known = state.known
    planner = state.planner
    progress = planner.progress(coverage, goal.accuracy_rad)
    report.progress = float(progress.fraction)
    report.message = known.status
    report.predicted_error_rad = float(progress.miss_rad)
    done = progress.done
    obstacle = progress.obstacle
    achieved = f"the expected miss is {math.degrees(progress.miss_rad):.2f} degrees"
    if goal.fills_mosaic:
        share = planner.mosaic_share(coverage)
        report.progress = min(share / _FULL_MOSAIC, 1.0)
        done = share >= _FULL_MOSAIC
        achieved = _describe_mosaic(state, coverage)
        if known.belief.calibrated:
            obstacle = ""
    if done and known.verified and head_works:
        if known.export_refusal:
            return Ending(Status.MISSED, f"{known.mistake}. Then reset, and calibrate again")
        if known.mistake:
            achieved += f"; {known.mistake}"
        return Ending(Status.REACHED, achieved)
    if obstacle and report.fixations:
        return Ending(Status.MISSED, obstacle)
    if report.fixations >= goal.max_fixations:
        return Ending(Status.MISSED, f"after {report.fixations} fixations, {achieved}")
    return None


def _ending_if_stagnant(
    state: PlannerState, coverage: Coverage, progress_history: list[float]
) -> Ending | None:
    """Returns an ending if the mosaic has stopped growing, or else None."""
    if len(progress_history) <= _IDLE_MOVES:
        return None
    progress = progress_history[-1]
    if progress - progress_history[-1 - _IDLE_MOVES] < _LEAST_GROWTH:
        status = Status.REACHED if progress >= _FAIR_MOSAIC else Status.MISSED
        return Ending(status, f"{_describe_mosaic(state, coverage)}, and more looks add nothing")
    return None


def _describe_mosaic(state: PlannerState, coverage: Coverage) -> str:
    return f"the mosaic holds {state.planner.mosaic_share(coverage):.0%} of the field of regard"
