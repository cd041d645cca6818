"""One look: aim, move, measure, and correct."""

from __future__ import annotations

import math

import numpy as np

from learn_to_look.control.following import hold, off_middle_rad
from learn_to_look.control.frames import Frame
from learn_to_look.control.requests import Ending, FollowReport, Look, LookReport, Status, Steps
from learn_to_look.control.state import PlannerState
from learn_to_look.control.targets import FramedTarget, check_model, is_through_tf, resolve
from learn_to_look.geometry.pointing import angle_between
from learn_to_look.planning.targets import Aim
from learn_to_look.timing.settling import Phase

_USUAL_SIGMAS = 3.0  # the default tolerance, in predicted errors
_LEAST_TOLERANCE_PX = 2.0  # what a measurement in a small picture can tell
_VAGUE_PX = 2.0  # a wider margin is not corrected by, unless the miss is larger still
_MOST_TOLERANCE = 0.05  # of the width: a model that expects to miss by more has still missed
_UNSEEN_TOLERANCES = 2.0  # "reached" is withheld if the true miss is expected to be this many
_ROUGH_FOCAL = 0.1  # a sigma, as after a zoom, at which pixels no longer measure an angle
_PLACEMENT_SIGMA_RAD = math.radians(2)  # of a head's frame in TF, as a ruler and a drawing give it
_CAUGHT_UP_RAD, _CAUGHT_UP_S = 0.005, 0.15  # a moving target is held this near for this long
_CATCHING_UP_S = 1.5  # at most, beyond the travel
_MOST_MOVES = 255  # that an answer can count
_UNREACHABLE = "the target lies beyond the head's limits"
_TOO_FAR = (
    "the arm would have to leave its clearance: raise clearance_m, or give the joints' limits"
)


def look_at(state: PlannerState, look: Look, report: LookReport) -> Steps[Ending]:
    goal = yield from resolve(state, look)
    while state.exploring and not look.dry_run:
        yield
    return (yield from _Look(state, look, goal, report).run())


class _Look:
    def __init__(
        self, state: PlannerState, look: Look, goal: FramedTarget, report: LookReport
    ) -> None:
        self._state = state
        self._look = look
        self._goal = goal
        self._report = report
        unplaced = is_through_tf(state, look) and not state.has_urdf
        self._placement_rad = _PLACEMENT_SIGMA_RAD if unplaced else 0.0
        self._unseen_rad = self._left_rad = 0.0

    def run(self) -> Steps[Ending]:
        """A target that moves, as the base sees it, is pursued until it is caught or stops."""
        state = self._state
        goal = self._goal
        while True:
            plan = state.planner.aim(state.present_gaze(), goal.at(state.now_s))
            self._unseen_rad = plan.unseen_rad
            self._left_rad = 0.0 if plan.reachable else self._left_by(plan)
            self._note(plan, goal.pose_sigma_rad)
            if state.is_refused(plan):
                return Ending(
                    Status.UNREACHABLE, _TOO_FAR if plan.is_beyond_clearance else _UNREACHABLE
                )
            if self._look.dry_run:
                return self._answer(Status.PLANNED, "planned; the head did not move")
            steps = self._catch_up if goal.is_moving(state.now_s) else self._move_and_correct
            if ending := (yield from steps(plan)):
                return ending

    def _catch_up(self, plan: Aim) -> Steps[Ending | None]:
        state = self._state
        following = FollowReport()
        caps = state.head.caps.lowered_to(self._look.max_speed_rad_s)
        travel_s = caps.travel_s(plan.posture - state.present_gaze().posture)
        deadline_s = state.now_s + travel_s + _CATCHING_UP_S
        off_s = state.now_s
        self._count_move()
        for _ in hold(state, self._look, self._goal, following):
            if not self._goal.is_moving(state.now_s):
                return None
            off_s = off_s if following.error_rad < _CAUGHT_UP_RAD else state.now_s
            if state.now_s - off_s > _CAUGHT_UP_S or state.now_s > deadline_s:
                break
            yield
        plan = state.planner.aim(state.present_gaze(), self._goal.at(state.now_s))
        self._note(plan, math.hypot(self._goal.pose_sigma_rad, following.error_rad))
        if state.is_refused(plan):
            return Ending(Status.UNVERIFIED, "the target has moved beyond the head's limits")
        off = f"{math.degrees(following.error_rad):.2f} degrees"
        why = "pictures cannot confirm that while the target or the base moves"
        return self._answer(Status.UNVERIFIED, f"by the joints, the target is {off} off, but {why}")

    def _move_and_correct(self, plan: Aim) -> Steps[Ending | None]:
        state = self._state
        look = self._look
        goal = self._goal
        report = self._report
        seen_px = plan.sigma_px * math.sqrt(max(1 - (plan.unseen_rad / plan.sigma_rad) ** 2, 0))
        most_px = _MOST_TOLERANCE * state.known.belief.size[0]
        usual_px = min(max(_USUAL_SIGMAS * seen_px * plan.reachable, _LEAST_TOLERANCE_PX), most_px)
        for moves in range(1, look.corrections + 2):
            yield from state.set_off(plan, goal.at(state.now_s), look.max_speed_rad_s)
            self._count_move()
            frame = yield from state.wait_for_arrival(lambda: goal.is_moving(state.now_s))
            if frame is None:
                return None
            yield from self._check_arrival(frame)
            belief = state.known.belief
            gaze = frame.gaze
            target = goal.at(frame.exposed_s)
            assert gaze is not None
            restless = frame.phase is Phase.RESTLESS
            if not (found := None if restless else state.planner.find(target, frame.view, gaze)):
                return (yield from self._unconfirmed(frame))
            pixel = found.pixel
            margin_px = found.margin_px
            off_px = report.measured_error_px = float(np.linalg.norm(pixel - belief.middle))
            off_rad = report.measured_error_rad = angle_between(
                belief.direction(gaze, pixel), belief.direction(gaze, belief.middle)
            )
            seems_reached = _within_tolerance(look, off_px, off_rad, usual_px)
            at_worst = off_px + margin_px, off_rad + margin_px / belief.focal_px
            is_sure = _within_tolerance(look, at_worst[0] / 2, at_worst[1] / 2, usual_px)
            reached = seems_reached and is_sure
            is_last = moves > look.corrections
            # A usual tolerance is wide while the model is poor, and is no reason to be vague.
            is_sharp = _within_tolerance(
                look, margin_px / 2, margin_px / 2 / belief.focal_px, _VAGUE_PX
            )
            is_vague = not is_sharp and (seems_reached or margin_px > max(off_px, _VAGUE_PX))
            if is_vague or (seems_reached and is_last and not reached):
                return self._too_vague(margin_px)
            if reached or is_last:
                break
            plan = state.planner.correct(target, frame.view, gaze, pixel, moves)
            if not plan.reachable:
                break
            self._note(plan)
        return self._judge(reached, margin_px)

    def _check_arrival(self, frame: Frame) -> Steps[None]:
        state = self._state
        if frame.phase is Phase.ASTRAY:
            state.head.back_off(state.now_s)
            raise Ending(Status.FAULT, state.known.fault or frame.reason)
        if state.known.fault:
            yield from self._check_fault(frame)
        check_model(state)

    def _check_fault(self, frame: Frame) -> Steps[None]:
        """This very frame may be the one that shows the estimator a fault, or its end."""
        state = self._state
        if frame.phase is Phase.SETTLED:
            yield from state.wait(state.has_learned, state.silence_s)
        if state.known.fault:
            raise Ending(Status.FAULT, state.known.fault)

    def _unconfirmed(self, frame: Frame) -> Steps[Ending]:
        yield from self._check_fault(frame)
        self._note_new_uncertainty()
        known = self._state.known
        coverage = self._state.coverage
        problem = f": {coverage[1].problem}" if coverage and coverage[1].problem else ""
        why = frame.reason or f"the pictures cannot confirm it{problem}"
        why += "" if known.verified else f" ({known.unconfirmed or known.status})"
        return self._answer(Status.UNVERIFIED, f"moved there, but {why}")

    def _note_new_uncertainty(self) -> None:
        """The look's own picture may have shown that the head is not as it was."""
        state = self._state
        report = self._report
        plan = state.planner.aim(state.present_gaze(), self._goal.at(state.now_s))
        if plan.sigma_rad > report.predicted_error_rad:
            report.predicted_error_rad = plan.sigma_rad
            report.predicted_error_px = plan.sigma_px

    def _too_vague(self, margin_px: float) -> Ending:
        self._report.measured_error_px = self._report.measured_error_rad = math.nan
        why = f"the pictures place the target only to {margin_px:.1f} px"
        return self._answer(
            Status.UNVERIFIED, f"moved there, but {why}: it is blank, or at an outline"
        )

    def _judge(self, reached: bool, margin_px: float) -> Ending:
        known = self._state.known
        off = f"{self._report.measured_error_px:.1f} px from the middle"
        if margin_px > _VAGUE_PX:
            off += f", give or take {margin_px:.1f} px"
        if not known.verified:
            why = f"frames have yet to confirm the calibration: {known.unconfirmed or known.status}"
            return self._answer(Status.UNVERIFIED, f"{off}, but {why}")
        if known.belief.focal_sigma_share > _ROUGH_FOCAL:
            return self._answer(Status.UNVERIFIED, f"{off}, but the lens is still being learned")
        unseen_rad = self._unseen_rad / _UNSEEN_TOLERANCES
        if reached and not _within_tolerance(
            self._look, unseen_rad * known.belief.focal_px, unseen_rad
        ):
            return self._answer(Status.UNVERIFIED, f"the target seems {off}")
        return self._answer(Status.REACHED if reached else Status.MISSED, f"the target is {off}")

    def _left_by(self, plan: Aim) -> float:
        return off_middle_rad(self._state.known.belief, plan.gaze, self._goal.at(self._state.now_s))

    def _count_move(self) -> None:
        self._report.moves = min(self._report.moves + 1, _MOST_MOVES)
        self._report.measured_error_px = self._report.measured_error_rad = math.nan

    def _note(self, plan: Aim, more_rad: float = 0.0) -> None:
        """A correction is aimed by the picture, but what pictures cannot see stays unknown."""
        unseen2 = max(self._unseen_rad**2 - plan.unseen_rad**2, 0) + self._placement_rad**2
        sigma_rad = math.sqrt(plan.sigma_rad**2 + unseen2 + more_rad**2)
        self._report.posture = tuple(plan.posture.tolist())
        self._report.predicted_error_rad = sigma_rad
        self._report.predicted_error_px = sigma_rad * float(plan.sigma_px / plan.sigma_rad)

    def _answer(self, status: Status, message: str) -> Ending:
        """Names what the joints cannot do, and what pictures cannot see if that matters."""
        if self._left_rad:
            message += f"; no joint can turn the last {math.degrees(self._left_rad):.1f} degrees"
        state = self._state
        unseen_rad = math.hypot(self._unseen_rad, self._placement_rad)
        if unseen_rad * state.known.belief.focal_px < _LEAST_TOLERANCE_PX:
            return Ending(status, message)
        cause = "the lens's offset from the pivot: set lens_offset_m or camera_frame"
        if state.known.belief.model == "arm":
            cause = "the errors of the arm's own links"
        elif state.has_urdf:
            cause = "the head's place on the robot: show it known points by observe_point"
        elif self._placement_rad:
            cause = "the head's place on the robot: set camera_frame, and use observe_point"
        more = f"it may be {math.degrees(unseen_rad):.1f} degrees further off"
        return Ending(status, f"{message}; {more}, since pictures cannot see {cause}")


def _within_tolerance(look: Look, px: float, rad: float, usual_px: float = math.inf) -> bool:
    most_px = look.tolerance_px or (math.inf if look.tolerance_rad else usual_px)
    return px <= most_px and rad <= (look.tolerance_rad or math.inf)
