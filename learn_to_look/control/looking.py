"""One look: aim, move, measure, and correct."""

from __future__ import annotations

import math
from enum import Enum, auto

import numpy as np

from learn_to_look.control.following import hold, off_middle_rad
from learn_to_look.control.frames import Frame
from learn_to_look.control.requests import Ending, FollowReport, Look, LookReport, Status, Steps
from learn_to_look.control.state import PlannerState
from learn_to_look.control.targets import FramedTarget, check_model, is_through_tf, resolve
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.pointing import angle_between
from learn_to_look.planning.targets import Aim, Sighting
from learn_to_look.timing.settling import Phase

_USUAL_SIGMAS = 3.0  # the default tolerance, in predicted errors
_LEAST_TOLERANCE_PX = 2.0  # what a measurement in a small picture can resolve
_VAGUE_PX = 2.0  # a measurement with a wider margin is not used, unless the miss is larger still
_MOST_TOLERANCE = 0.05  # of the width: a model that expects to miss by more has still missed
_UNSEEN_TOLERANCES = 2.0  # "reached" is withheld if the true miss is expected to be this many
_ROUGH_FOCAL = 0.1  # a sigma, as after a zoom, at which pixels no longer measure an angle
_PLACEMENT_SIGMA_RAD = math.radians(2)  # of a head's frame in TF, as a ruler and a drawing give it
_CAUGHT_UP_RAD = 0.005  # a moving target is caught once it has been this near the middle,
_CAUGHT_UP_S = 0.15  # for this long
_CATCHING_UP_S = 1.5  # at most, beyond the travel
_MOST_MOVES = 255  # that an answer can count
_UNREACHABLE = "the target lies beyond the head's limits"
_TOO_FAR = (
    "the arm would have to leave its clearance: raise clearance_m, or give the joints' limits"
)


def look_at(state: PlannerState, look: Look, report: LookReport) -> Steps[Ending]:
    """Serves one look, and fills in its report. It lets a calibration's move finish first."""
    goal = yield from resolve(state, look)
    while state.exploring and not look.dry_run:
        yield
    return (yield from _Look(state, look, goal, report).run())


class _Verdict(Enum):
    """What a measurement after a move says about the miss."""

    REACHED = auto()
    MISSED = auto()
    TOO_VAGUE = auto()


class _Look:
    """One look in progress."""

    def __init__(
        self, state: PlannerState, look: Look, goal: FramedTarget, report: LookReport
    ) -> None:
        self._state = state
        self._look = look
        self._goal = goal
        self._report = report
        unplaced = is_through_tf(state, look) and not state.has_urdf
        self._placement_rad = _PLACEMENT_SIGMA_RAD if unplaced else 0.0
        self._unseen_rad = 0.0  # the part of the predicted error that no picture can measure
        self._out_of_reach_rad = 0.0  # the part of the turn that no joint can make

    def run(self) -> Steps[Ending]:
        """Aims and moves. A target that moves relative to the base is pursued instead.

        It starts over whenever the target begins or ceases to move.
        """
        state = self._state
        goal = self._goal
        while True:
            plan = self._aim()
            self._unseen_rad = plan.unseen_rad
            self._out_of_reach_rad = 0.0
            if not plan.reachable:
                target = goal.at(state.now_s)
                self._out_of_reach_rad = off_middle_rad(state.known.belief, plan.gaze, target)
            self._report_plan(plan, goal.pose_sigma_rad)
            if state.is_refused(plan):
                why = _TOO_FAR if plan.is_beyond_clearance else _UNREACHABLE
                return Ending(Status.UNREACHABLE, why)
            if self._look.dry_run:
                return self._answer(Status.PLANNED, "planned; the head did not move")
            if goal.is_moving(state.now_s):
                ending = yield from self._catch_up(plan)
            else:
                ending = yield from self._move_and_correct(plan)
            if ending:
                return ending

    def _aim(self) -> Aim:
        """Returns the plan from the present gaze to where the target is now."""
        state = self._state
        return state.planner.aim(state.present_gaze(), self._goal.at(state.now_s))

    def _catch_up(self, plan: Aim) -> Steps[Ending | None]:
        """Pursues a moving target until it is caught or time is up. Returns None if it stops."""
        state = self._state
        following = FollowReport()
        caps = state.head.caps.lowered_to(self._look.max_speed_rad_s)
        travel_s = caps.travel_s(plan.posture - state.present_gaze().posture)
        deadline_s = state.now_s + travel_s + _CATCHING_UP_S
        last_off_s = state.now_s
        self._count_move()
        for _ in hold(state, self._look, self._goal, following):
            if not self._goal.is_moving(state.now_s):
                return None
            is_on_target = following.error_rad < _CAUGHT_UP_RAD
            if not is_on_target:
                last_off_s = state.now_s
            if state.now_s - last_off_s > _CAUGHT_UP_S or state.now_s > deadline_s:
                break
            yield
        plan = self._aim()
        self._report_plan(plan, math.hypot(self._goal.pose_sigma_rad, following.error_rad))
        if state.is_refused(plan):
            return Ending(Status.UNVERIFIED, "the target has moved beyond the head's limits")
        off = f"{math.degrees(following.error_rad):.2f} degrees"
        why = "pictures cannot confirm that while the target or the base moves"
        return self._answer(Status.UNVERIFIED, f"by the joints, the target is {off} off, but {why}")

    def _move_and_correct(self, plan: Aim) -> Steps[Ending | None]:
        """Moves, measures the miss and corrects it. Returns None if the target begins to move."""
        state = self._state
        look = self._look
        goal = self._goal
        default_px = self._default_tolerance_px(plan)
        most_moves = 1 + look.corrections
        for move_number in range(1, most_moves + 1):
            yield from state.set_off(plan, goal.at(state.now_s), look.max_speed_rad_s)
            self._count_move()
            frame = yield from state.wait_for_arrival(unless=lambda: goal.is_moving(state.now_s))
            if frame is None:
                return None
            yield from self._check_arrival(frame)

            gaze = frame.gaze
            target = goal.at(frame.exposed_s)
            assert gaze is not None
            sighting = None
            if frame.phase is not Phase.RESTLESS:
                sighting = state.planner.find(target, frame.view, gaze)
            if not sighting:
                return (yield from self._unconfirmed(frame))
            self._report_miss(gaze, sighting.pixel)

            is_last = move_number == most_moves
            verdict = self._verdict(sighting, default_px, is_last)
            if verdict is _Verdict.TOO_VAGUE:
                return self._too_vague(sighting.margin_px)
            if verdict is _Verdict.REACHED or is_last:
                break
            plan = state.planner.correct(target, frame.view, gaze, sighting.pixel, move_number)
            if not plan.reachable:
                break
            self._report_plan(plan)
        assert sighting
        return self._conclude(verdict is _Verdict.REACHED, sighting.margin_px)

    def _default_tolerance_px(self, plan: Aim) -> float:
        """Returns the tolerance for a look that gives none, from the error that pictures show."""
        visible_share = math.sqrt(max(1 - (plan.unseen_rad / plan.sigma_rad) ** 2, 0))
        visible_px = plan.sigma_px * visible_share
        wanted_px = _USUAL_SIGMAS * visible_px if plan.reachable else 0.0
        most_px = _MOST_TOLERANCE * self._state.known.belief.size[0]
        return min(max(wanted_px, _LEAST_TOLERANCE_PX), most_px)

    def _verdict(self, sighting: Sighting, default_px: float, is_last: bool) -> _Verdict:
        """Compares the miss in the report with the tolerance, allowing for the sighting's margin.

        The target is reached if the miss is within the tolerance, and the miss plus the margin is
        within twice the tolerance.
        """
        look = self._look
        off_px = self._report.measured_error_px
        off_rad = self._report.measured_error_rad
        margin_px = sighting.margin_px
        margin_rad = margin_px / self._state.known.belief.focal_px
        seems_reached = _within_tolerance(look, off_px, off_rad, default_px)
        # The default tolerance is wide while the model is poor, and is no reason to be vague.
        is_sharp = _within_tolerance(look, margin_px / 2, margin_rad / 2, _VAGUE_PX)
        if not is_sharp and (seems_reached or margin_px > max(off_px, _VAGUE_PX)):
            return _Verdict.TOO_VAGUE
        if not seems_reached:
            return _Verdict.MISSED
        if _within_tolerance(
            look, (off_px + margin_px) / 2, (off_rad + margin_rad) / 2, default_px
        ):
            return _Verdict.REACHED
        return _Verdict.TOO_VAGUE if is_last else _Verdict.MISSED

    def _check_arrival(self, frame: Frame) -> Steps[None]:
        """Raises if the move went astray, or if the estimator has a fault or no usable model."""
        state = self._state
        if frame.phase is Phase.ASTRAY:
            state.head.back_off(state.now_s)
            raise Ending(Status.FAULT, state.known.fault or frame.reason)
        if state.known.fault:
            yield from self._check_fault(frame)
        check_model(state)

    def _check_fault(self, frame: Frame) -> Steps[None]:
        """Raises the estimator's fault, if it has one after learning from this frame.

        This very frame may be the one that reveals a fault, or clears it.
        """
        state = self._state
        if frame.phase is Phase.SETTLED:
            yield from state.wait(state.has_learned, state.silence_s)
        if state.known.fault:
            raise Ending(Status.FAULT, state.known.fault)

    def _unconfirmed(self, frame: Frame) -> Steps[Ending]:
        """Returns the ending for a move after which the target was not found in the picture."""
        yield from self._check_fault(frame)
        self._note_new_uncertainty()
        known = self._state.known
        coverage = self._state.coverage
        problem = f": {coverage[1].problem}" if coverage and coverage[1].problem else ""
        why = frame.reason or f"the pictures cannot confirm it{problem}"
        if not known.verified:
            why += f" ({known.unconfirmed or known.status})"
        return self._answer(Status.UNVERIFIED, f"moved there, but {why}")

    def _note_new_uncertainty(self) -> None:
        """Increases the predicted error if the look's own picture has shown a changed head."""
        report = self._report
        plan = self._aim()
        if plan.sigma_rad > report.predicted_error_rad:
            report.predicted_error_rad = plan.sigma_rad
            report.predicted_error_px = plan.sigma_px

    def _too_vague(self, margin_px: float) -> Ending:
        self._clear_miss()
        why = f"the pictures place the target only to {margin_px:.1f} px"
        return self._answer(
            Status.UNVERIFIED, f"moved there, but {why}: it is blank, or at an outline"
        )

    def _conclude(self, reached: bool, margin_px: float) -> Ending:
        """Returns the ending for a measured miss. It is unverified if the model is not trusted."""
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
        unseen_px = unseen_rad * known.belief.focal_px
        if reached and not _within_tolerance(self._look, unseen_px, unseen_rad):
            return self._answer(Status.UNVERIFIED, f"the target seems {off}")
        return self._answer(Status.REACHED if reached else Status.MISSED, f"the target is {off}")

    def _count_move(self) -> None:
        self._report.moves = min(self._report.moves + 1, _MOST_MOVES)
        self._clear_miss()

    def _clear_miss(self) -> None:
        self._report.measured_error_px = math.nan
        self._report.measured_error_rad = math.nan

    def _report_miss(self, gaze: Gaze, pixel: Array) -> None:
        """Reports how far from the middle of the picture the target was found."""
        belief = self._state.known.belief
        self._report.measured_error_px = float(np.linalg.norm(pixel - belief.middle))
        self._report.measured_error_rad = angle_between(
            belief.direction(gaze, pixel), belief.direction(gaze, belief.middle)
        )

    def _report_plan(self, plan: Aim, extra_sigma_rad: float = 0.0) -> None:
        """Reports the plan's posture and its predicted error.

        A correction is aimed by the picture, but what pictures cannot see stays in the error.
        """
        unseen_variance = max(self._unseen_rad**2 - plan.unseen_rad**2, 0) + self._placement_rad**2
        sigma_rad = math.sqrt(plan.sigma_rad**2 + unseen_variance + extra_sigma_rad**2)
        self._report.posture = tuple(plan.posture.tolist())
        self._report.predicted_error_rad = sigma_rad
        self._report.predicted_error_px = sigma_rad * float(plan.sigma_px / plan.sigma_rad)

    def _answer(self, status: Status, message: str) -> Ending:
        """Returns an ending that adds what the joints cannot do, and what pictures cannot see."""
        if self._out_of_reach_rad:
            degrees = math.degrees(self._out_of_reach_rad)
            message += f"; no joint can turn the last {degrees:.1f} degrees"
        state = self._state
        unseen_rad = math.hypot(self._unseen_rad, self._placement_rad)
        if unseen_rad * state.known.belief.focal_px < _LEAST_TOLERANCE_PX:
            return Ending(status, message)
        if state.known.belief.model == "arm":
            cause = "the errors of the arm's own links"
        elif state.has_urdf:
            cause = "the head's place on the robot: show it a marker, or known points"
        elif self._placement_rad:
            cause = "the head's place on the robot: set camera_frame, and show it a marker"
        else:
            cause = "the lens's offset from the pivot: set lens_offset_m or camera_frame"
        more = f"it may be {math.degrees(unseen_rad):.1f} degrees further off"
        return Ending(status, f"{message}; {more}, since pictures cannot see {cause}")


def _within_tolerance(look: Look, px: float, rad: float, default_px: float = math.inf) -> bool:
    """Returns whether an error meets the look's tolerances, or `default_px` if it gives none."""
    most_px = look.tolerance_px or math.inf
    most_rad = look.tolerance_rad or math.inf
    if not (look.tolerance_px or look.tolerance_rad):
        most_px = default_px
    return px <= most_px and rad <= most_rad
