"""Following: the stream of targets, and holding the gaze on one target whose frame moves."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from learn_to_look.control.frames import HISTORY_S, Frame
from learn_to_look.control.requests import Ending, FollowReport, Look, Status, Steps, TargetKind
from learn_to_look.control.searching import can_search, look_around, new_search
from learn_to_look.control.state import PlannerState
from learn_to_look.control.targets import (
    LATE_S,
    FramedTarget,
    check_model,
    expected_gaze,
    frame_of,
    pixel_in,
    prepare,
    resolve,
    triangulated,
)
from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.pointing import angle_between
from learn_to_look.planning.pursuit import Pursuit
from learn_to_look.planning.pursuit.tracking import LOST_S
from learn_to_look.planning.targets import Target

_PERIOD_S = 0.025  # the least between two samples of a target's frame
_USUAL_PERIOD_S = 0.1  # between those samples, even if TF is slow
_OLDEST_POSE_S = 0.1  # beyond this age, the pose that TF gave last is carried on to the present
FEEDBACK_S = 0.1  # between reports of the error
_ENDED_S = 0.2, 0.4  # a stream that is silent for two of its intervals, within these, has ended
_RANGING_S, _RANGING_GAIN = 0.25, 0.5  # between two triangulations, and the newest one's weight
_RANGING_EVERY = 5  # detections, at least: on a slow processor it would crowd them out
_ON_TARGET_RAD = 0.005  # a few ticks of a fine servo


class _Range:
    """The depth of a streamed pixel, which other cameras give now and then. 0 is unknown."""

    def __init__(self) -> None:
        self.depth_m = 0.0
        self._tried_s = -math.inf
        self._detections_due = 0

    def update(
        self, state: PlannerState, frame: Frame | None, pixel: Array, speeds: Array | float
    ) -> None:
        self._detections_due -= 1
        is_due = self._detections_due <= 0 and state.now_s - self._tried_s > _RANGING_S
        if not (frame and state.other_cameras and is_due):
            return
        self._tried_s = state.now_s
        self._detections_due = _RANGING_EVERY
        belief = state.known.belief
        gaze = expected_gaze(state, frame)
        guess = Target.at_pixel(belief, frame.view, gaze, pixel)
        found = triangulated(state, guess, frame, speeds)
        if found is not guess and found.inverse_depth > 0:
            inverse = found.inverse_depth / float(
                found.direction @ belief.optical_pose(gaze)[:3, 2]
            )
            before = 1 / self.depth_m if self.depth_m else inverse
            self.depth_m = 1 / (before + _RANGING_GAIN * (inverse - before))


def follow_stream(
    state: PlannerState,
    inbox: deque[Look],
    complain: Callable[[Ending], None],
    places: Callable[[], Sequence[Array]] = tuple,
) -> Steps[Ending]:
    """Pursues a stream, and searches for a target that it loses. Its like has been at `places`."""
    search = None
    speed_rad_s = 0.0
    until_s = 0.0
    interval_s = 0.0
    while inbox:
        speed_rad_s = inbox[-1].max_speed_rad_s
        pursuit = yield from pursue_stream(state, inbox, complain)
        if pursuit and state.search_s and can_search(state):  # a lone detection may be false
            search = new_search(state, pursuit.clue(), places())
            until_s = state.now_s + state.search_s
            interval_s = pursuit.interval_s
        if not search:
            return Ending(Status.UNVERIFIED, "the stream has ended")
        with closing(look_around(state, search, speed_rad_s, interval_s)) as looks:
            while not inbox and state.now_s < until_s:
                yield next(looks)
    return Ending(Status.MISSED, f"the target was lost, and not found within {state.search_s:g} s")


def pursue_stream(
    state: PlannerState, inbox: deque[Look], complain: Callable[[Ending], None]
) -> Steps[Pursuit | None]:
    """Takes targets from the inbox until none come. The first makes one move, as a look does.

    Returns the pursuit if it was of pixels, and of more than one.
    """
    look = inbox.pop()
    heard_s = state.now_s
    inbox.clear()
    yield from prepare(state, look)
    pursuit = _pursuit(state, look, state.dead_zone_rad)
    has_followers = False
    interval_s = 0.0
    if (yield from _saccade(state, look)):
        pursuit.take_over()
    yield from _see(state, pursuit, look, ranging := _Range())
    while inbox or state.now_s - heard_s < LOST_S:
        if inbox:
            look = inbox.pop()
            has_followers = True
            inbox.clear()
            heard_s, interval_s = state.now_s, state.now_s - heard_s
            try:
                yield from prepare(state, look)
                yield from _see(state, pursuit, look, ranging)
                _steer(state, pursuit, look)
                _note_pace(state, look)
            except Ending as ending:
                if ending.status is not Status.INVALID:
                    raise
                complain(ending)  # one bad message does not lose the target
                has_followers = False
        ended = state.now_s - heard_s > min(max(2 * interval_s, _ENDED_S[0]), _ENDED_S[1])
        if ended and has_followers and look.kind != TargetKind.PIXEL:
            has_followers = False  # its last place is an order, and no glimpse of a passer-by
            yield from _saccade(state, look)
        yield
    return pursuit if has_followers and look.kind == TargetKind.PIXEL else None


def follow(
    state: PlannerState, look: Look, report: FollowReport, tell: Callable[[], None]
) -> Steps[Ending]:
    """Stays on one target until it is ended from outside. Calls `tell` when the report is new."""
    goal = yield from resolve(state, look)
    reported_s = -math.inf
    holding = hold(state, look, goal, report)
    while True:
        next(holding)
        if state.now_s - reported_s >= FEEDBACK_S:
            reported_s = state.now_s
            tell()
        yield


def hold(state: PlannerState, look: Look, goal: FramedTarget, report: FollowReport) -> Steps[None]:
    """Keeps the gaze on the target, and the report up to date. It never ends by itself."""
    pursuit = _pursuit(state, look, 0.0)
    seen_s = -math.inf
    steered_s = state.now_s
    while True:
        now_s = state.now_s
        if hindrance := state.hindrance():
            raise Ending(Status.FAULT, hindrance)
        check_model(state)
        newest_s = goal.poses.newest_s if goal.poses else now_s
        time_s = newest_s if now_s - _OLDEST_POSE_S < newest_s < now_s else now_s
        if time_s >= seen_s + _PERIOD_S:
            state.pace.note(now_s, max(now_s - steered_s, _USUAL_PERIOD_S), "steps")
            seen_s = time_s
            steered_s = now_s
            report.behind_s = state.pace.behind_s(now_s)
            pursuit.see(goal.at(time_s), time_s)
            _steer(state, pursuit, look)
            planner = state.planner
            shafts = state.head.joints.shafts(np.array([now_s]))[0]
            belief = planner.belief
            report.error_rad = off_middle_rad(belief, planner.gaze_at(shafts), goal.at(now_s))
            report.reachable = (
                report.error_rad < _ON_TARGET_RAD
                or off_middle_rad(belief, planner.gaze_at(pursuit.wanted), goal.at(time_s))
                < _ON_TARGET_RAD
            )
        yield


def off_middle_rad(belief: Belief, gaze: Gaze, target: Target) -> float:
    towards = target.seen_from(belief.optical_pose(gaze)[:3, 3])
    return angle_between(towards, belief.direction(gaze, belief.middle))


def _pursuit(state: PlannerState, look: Look, dead_zone_rad: float) -> Pursuit:
    head = state.head
    belief = state.known.belief
    caps = head.caps.lowered_to(look.max_speed_rad_s)
    return Pursuit(
        belief,
        head.free_limits,
        caps.speeds_rad_s,
        dead_zone_rad,
        head.joints,
        state.stamps,
        caps.acceleration_rad_s2,
    )


def _saccade(state: PlannerState, look: Look) -> Steps[bool]:
    """Whether it set off: to where the target will be, or as near to that as the limits allow."""
    goal = yield from resolve(state, look)
    head = state.head
    belief = state.known.belief
    gaze = state.present_gaze()
    plan = state.planner.aim(gaze, target := goal.at(state.now_s))
    if goal.is_moving(state.now_s):
        travel_s = head.caps.lowered_to(look.max_speed_rad_s).travel_s(plan.posture - gaze.posture)
        plan = state.planner.aim(
            gaze, target := goal.at(state.now_s + travel_s + head.joints.lag_s)
        )
    if move := head.move:
        heading = belief.expect(move.trail) if head.under_way else gaze
        dead_zone_rad = state.dead_zone_rad
        near = off_middle_rad(belief, heading, target) < dead_zone_rad + 2 * goal.pose_sigma_rad
        if near or (
            not plan.reachable and np.abs(plan.posture - move.posture).max() < dead_zone_rad
        ):
            return False
    yield from state.set_off(plan, target, look.max_speed_rad_s)
    return True


def _see(state: PlannerState, pursuit: Pursuit, look: Look, ranging: _Range) -> Steps[None]:
    if look.kind != TargetKind.PIXEL:
        goal = yield from resolve(state, look)
        is_news = look.stamp and 0 <= state.now_s - look.stamp_s < LOST_S
        time_s = look.stamp_s if is_news else state.now_s
        return pursuit.see(goal.at(time_s), time_s)
    frames = state.frames
    frame = frames.latest
    if (
        frame
        and look.stamp
        and frames.stamps_keep_time
        and -LATE_S < frame.stamp_s - look.stamp_s < HISTORY_S
    ):
        time_s = look.stamp_s  # no need to wait for its frame, which may have been dropped
        state.time_of(frame)
    else:
        frame = yield from frame_of(state, look)
        time_s = state.time_of(frame) if look.stamp else state.time_of_unstamped(look)
    pixel = pixel_in(state, look, frame)
    if not look.coordinates[2]:
        ranging.update(state, frames.with_stamp(look.stamp), pixel, pursuit.speeds)
    pursuit.see_pixel(pixel[0], pixel[1], time_s, look.coordinates[2] or ranging.depth_m)


def _note_pace(state: PlannerState, look: Look) -> None:
    """A detection's age holds every delay from the camera to here."""
    if look.kind == TargetKind.PIXEL and look.stamp and state.frames.stamps_keep_time:
        state.pace.note(state.now_s, state.now_s - look.stamp_s, "stamps")
    else:
        state.pace.note(state.now_s, state.now_s - look.received_s, "arrivals")


def _steer(state: PlannerState, pursuit: Pursuit, look: Look) -> None:
    head = state.head
    if fault := head.failure or head.stall(state.now_s):
        raise Ending(Status.FAULT, fault)
    pursuit.use(state.known.belief, head.free_limits)
    pursuit.max_speed_rad_s = state.caps_for(look.max_speed_rad_s).speeds_rad_s
    if trajectory := pursuit.plan(head.earliest_s(state.now_s)):
        head.glide(trajectory, look.max_speed_rad_s, state.now_s)
