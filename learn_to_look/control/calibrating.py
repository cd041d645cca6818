"""Looks around, one fixation after another, until the goal is met or cannot be."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from learn_to_look.control.requests import Calibration, CalibrationReport, Ending, Status, Steps
from learn_to_look.control.situation import Situation
from learn_to_look.estimation.results import Coverage
from learn_to_look.planning.exploring import next_posture
from learn_to_look.planning.progress import mosaic_share, progress
from learn_to_look.timing.watcher import Phase

_FAILED_MOVES = 5  # in a row
_FULL_MOSAIC = 0.98
_IDLE_MOVES = 20


def calibrate(
    situation: Situation,
    goal: Calibration,
    rng: np.random.Generator,
    policy: str,
    report: CalibrationReport,
    tell: Callable[[], None],
) -> Steps[Ending]:
    """Calls `tell` whenever the report has changed. Looks are served between its moves."""
    head, failures, home, shares = situation.head, 0, None, []
    while True:
        doubt, coverage = yield from _fixation(situation)
        failures = failures + 1 if doubt else 0
        if failures >= _FAILED_MOVES:
            return Ending(Status.FAULT, f"{failures} moves in a row failed: {doubt}")
        ending = _assess(situation, goal, coverage, report)
        tell()
        shares.append(report.progress)
        stuck = len(shares) > _IDLE_MOVES and shares[-1] <= shares[-1 - _IDLE_MOVES]
        if goal.fills_mosaic and situation.known.belief.calibrated and stuck and not ending:
            ending = Ending(Status.MISSED, f"the mosaic no longer grows: {situation.known.status}")
        if ending:
            break
        known, trail = situation.known, head.trail(situation.now_s)
        if trail is not None and home is None:
            home = trail[-1]
        purpose = "mosaic" if goal.fills_mosaic and known.belief.calibrated else "calibrate"
        posture = next_posture(
            known.belief, coverage, trail, head.free_limits, rng, policy, purpose
        )
        if trail is not None and np.allclose(posture, trail[-1]):  # it would teach nothing
            posture = next_posture(known.belief, coverage, trail, head.free_limits, rng, "brownian")
        head.go(posture, goal.max_speed_rad_s, situation.now_s)
        situation.exploring = True
        report.fixations += 1
    if ending.status is Status.REACHED and home is not None:  # rather than stare into a corner
        head.go(home, goal.max_speed_rad_s, situation.now_s)
        situation.exploring = True
        yield from _fixation(situation)
    return ending


def _fixation(situation: Situation) -> Steps[tuple[str, Coverage]]:
    """Waits until the last move, and any look after it, has been learned from. Says why if not."""
    head, doubt = situation.head, ""
    while True:
        while situation.looking and not situation.exploring:
            yield
        if not situation.exploring:
            yield from situation.wait_until_ready()
        _check_estimator(situation)
        if move := head.move:
            frame = yield from situation.wait_for_arrival()
            doubt, move = frame.doubt, head.move
            if frame.phase is Phase.ASTRAY and (situation.exploring or not situation.looking):
                head.back_off(situation.now_s)
            situation.exploring = False
            if frame.phase is Phase.SETTLED:
                yield from situation.wait(lambda: _has_learned(situation), situation.silence_s)
        yield from situation.wait_until_ready()
        _check_estimator(situation)
        if situation.coverage and not situation.looking and (doubt or head.move is move):
            return doubt, situation.coverage[1]


def _has_learned(situation: Situation) -> bool:
    move, coverage = situation.head.move, situation.coverage
    return bool(move and coverage and move.id == situation.known.move_id == coverage[0])


def _check_estimator(situation: Situation) -> None:
    if obstacle := situation.known.obstacle:
        raise Ending(Status.FAULT, obstacle)
    if not situation.known.learning:
        raise Ending(Status.FAULT, "learning is frozen")


def _assess(
    situation: Situation, goal: Calibration, coverage: Coverage, report: CalibrationReport
) -> Ending | None:
    known, limits = situation.known, situation.head.free_limits
    state = progress(known.belief, coverage, limits, goal.accuracy_rad)
    report.progress, report.message = float(state.fraction), known.status
    report.predicted_error_rad = float(state.miss_rad)
    done, obstacle = state.done, state.obstacle
    achieved = f"the predicted miss is {math.degrees(state.miss_rad):.2f} degrees"
    if goal.fills_mosaic:
        share = float(mosaic_share(known.belief, coverage, limits))
        report.progress, done = min(share / _FULL_MOSAIC, 1.0), share >= _FULL_MOSAIC
        achieved = f"the mosaic holds {share:.0%} of the field of regard"
        obstacle = "" if known.belief.calibrated else obstacle
    if done and known.verified:
        return Ending(Status.REACHED, achieved)
    if obstacle and report.fixations:
        return Ending(Status.MISSED, obstacle)
    if report.fixations >= goal.max_fixations:
        return Ending(Status.MISSED, f"after {report.fixations} fixations, {achieved}")
    return None
