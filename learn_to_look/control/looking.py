"""One look: aim, move, measure, and correct. And the stream of targets, which only aims."""

from __future__ import annotations

import math

import numpy as np

from learn_to_look.control.requests import Ending, Look, LookReport, Status, Steps
from learn_to_look.control.state import PlannerState
from learn_to_look.control.targets import check_model, resolve
from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning import planner_for
from learn_to_look.planning.targets import Aim, Target
from learn_to_look.timing.settling import Phase

_USUAL_SIGMAS = 3.0  # the default tolerance, in predicted errors
_LEAST_TOLERANCE_PX = 2.0  # what a measurement in a small picture can tell
_MOST_TOLERANCE = 0.05  # of the width: a model that expects to miss by more has still missed


def look_at(state: PlannerState, look: Look, report: LookReport) -> Steps[Ending]:
    target, pose_sigma_rad = yield from resolve(state, look)
    while state.exploring and not look.dry_run:
        yield
    planner = planner_for(state.known.belief, state.head.free_limits)
    plan = _noted(planner.aim(state.present_gaze(), target), report)
    report.predicted_error_rad = math.hypot(plan.sigma_rad, pose_sigma_rad)
    report.predicted_error_px *= report.predicted_error_rad / plan.sigma_rad
    if not plan.reachable:
        return Ending(Status.UNREACHABLE, "the target lies beyond the head's limits")
    if look.dry_run:
        return Ending(Status.PLANNED, "planned; the head did not move")
    most_px = _MOST_TOLERANCE * state.known.belief.size[0]
    usual_px = min(max(_USUAL_SIGMAS * plan.sigma_px, _LEAST_TOLERANCE_PX), most_px)
    return (yield from _move_and_correct(state, look, target, plan, usual_px, report))


def _move_and_correct(
    state: PlannerState, look: Look, target: Target, plan: Aim, usual_px: float, report: LookReport
) -> Steps[Ending]:
    while True:
        state.head.go(plan.posture, look.max_speed_rad_s, state.now_s)
        report.moves += 1
        report.measured_error_px = report.measured_error_rad = math.nan
        frame = yield from state.wait_for_arrival()
        if frame.phase is Phase.ASTRAY:
            state.head.back_off(state.now_s)
            return Ending(Status.FAULT, frame.reason)
        check_model(state)
        belief, gaze = state.known.belief, frame.gaze
        assert gaze is not None
        planner = planner_for(belief, state.head.free_limits)
        pixel = None if frame.phase is Phase.RESTLESS else planner.find(target, frame.view, gaze)
        if pixel is None:
            known = state.known
            why = frame.reason or "the pictures cannot confirm it"
            why += "" if known.verified else f" ({known.status})"
            return Ending(Status.UNVERIFIED, f"moved there, but {why}")
        direction = belief.direction(gaze, pixel)
        report.measured_error_px = float(np.linalg.norm(pixel - belief.middle))
        report.measured_error_rad = _off_middle_rad(belief, gaze, direction)
        reached = _within_tolerance(look, report, usual_px)
        if reached or report.moves > look.corrections:
            break
        plan = _noted(planner.correct(target, frame.view, gaze, pixel, report.moves), report)
        if not plan.reachable:
            break
    off = f"{report.measured_error_px:.1f} px from the middle"
    if not state.known.verified:
        return Ending(Status.UNVERIFIED, f"{off}, but frames have yet to confirm the calibration")
    return Ending(Status.REACHED if reached else Status.MISSED, f"the target is {off}")


def follow(state: PlannerState, look: Look, dead_zone_rad: float) -> Steps[Ending]:
    """Sets off towards one target of a stream, or as near to it as the limits allow."""
    target, pose_sigma_rad = yield from resolve(state, look)
    head, belief = state.head, state.known.belief
    gaze = state.present_gaze()
    plan = planner_for(belief, head.free_limits).aim(gaze, target)
    if move := head.move:
        heading = belief.expect(move.trail) if head.under_way else gaze
        near = (
            _off_middle_rad(belief, heading, target.direction) < dead_zone_rad + 2 * pose_sigma_rad
        )
        at_limit = not plan.reachable and np.abs(plan.posture - move.posture).max() < dead_zone_rad
        if near or at_limit:
            return Ending(Status.PLANNED, "within the dead zone")
    head.go(plan.posture, look.max_speed_rad_s, state.now_s)
    return Ending(Status.UNVERIFIED, "on the way")


def _noted(plan: Aim, report: LookReport) -> Aim:
    if plan.reachable or not report.moves:
        report.posture = tuple(plan.posture.tolist())
        report.predicted_error_px = float(plan.sigma_px)
        report.predicted_error_rad = float(plan.sigma_rad)
    return plan


def _within_tolerance(look: Look, report: LookReport, usual_px: float) -> bool:
    most_px = look.tolerance_px or (math.inf if look.tolerance_rad else usual_px)
    most_rad = look.tolerance_rad or math.inf
    return report.measured_error_px <= most_px and report.measured_error_rad <= most_rad


def _off_middle_rad(belief: Belief, gaze: Gaze, direction: Array) -> float:
    chord = np.linalg.norm(direction - belief.direction(gaze, belief.middle))
    return 2 * math.asin(min(float(chord) / 2, 1.0))
