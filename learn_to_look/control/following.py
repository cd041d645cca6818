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

FEEDBACK_S = 0.1  # between two feedback messages

_PERIOD_S = 0.025  # the least between two samples of a target's frame
_USUAL_PERIOD_S = 0.1  # between those samples, even if TF is slow
_OLDEST_POSE_S = 0.1  # beyond this age, the pose that TF gave last is carried on to the present
_SHORTEST_SILENCE_S = 0.2  # a shorter gap never means that a stream has ended
_LONGEST_SILENCE_S = 0.4  # a longer one always does
_RANGING_S = 0.25  # between two triangulations
_RANGING_EVERY = 5  # detections, at least: on a slow processor it would crowd them out
_RANGING_GAIN = 0.5  # the weight of the newest triangulation
_ON_TARGET_RAD = 0.005  # a few ticks of a fine servo


class _DepthFilter:
    """The depth of a streamed pixel, triangulated now and then with other cameras. 0 is unknown."""

    def __init__(self) -> None:
        self.depth_m = 0.0
        self._tried_s = -math.inf
        self._detections_due = 0

    def update(
        self, state: PlannerState, frame: Frame | None, pixel: Array, speeds: Array | float
    ) -> None:
        """Triangulates the pixel if that is due, and smooths the result in inverse depth."""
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
            # A target's depth is along its ray, and a pixel's is along the optical axis.
            optical_axis = belief.optical_pose(gaze)[:3, 2]
            inverse_depth = found.inverse_depth / float(found.direction @ optical_axis)
            before = 1 / self.depth_m if self.depth_m else inverse_depth
            self.depth_m = 1 / (before + _RANGING_GAIN * (inverse_depth - before))


def follow_stream(
    state: PlannerState,
    inbox: deque[Look],
    complain: Callable[[Ending], None],
    places: Callable[[], Sequence[Array]],
) -> Steps[Ending]:
    """Pursues a stream of targets, and searches for a target that it loses.

    `places` returns the directions in which objects of the same class have been seen.
    """
    search = None
    until_s = 0.0
    interval_s = 0.0
    speed_rad_s = 0.0
    while inbox:
        pursuit = yield from pursue_stream(state, inbox, complain)
        if pursuit and state.search_s and can_search(state):  # a lone detection may be false
            search = new_search(state, pursuit.clue(), places())
            until_s = state.now_s + state.search_s
            interval_s = pursuit.interval_s
            speed_rad_s = float(np.max(pursuit.max_speed_rad_s))  # the cap of the last target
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

    Returns the pursuit if its targets were pixels and there was more than one, or else None.
    """
    look = inbox.pop()
    heard_s = state.now_s
    inbox.clear()
    yield from prepare(state, look)
    pursuit = _new_pursuit(state, look, state.dead_zone_rad)
    is_pursuing = False  # further targets have followed the first
    interval_s = 0.0
    has_set_off = yield from _saccade(state, look)
    if has_set_off:
        pursuit.take_over()
    depth = _DepthFilter()
    yield from _observe(state, pursuit, look, depth)
    while inbox or state.now_s - heard_s < LOST_S:
        if inbox:
            look = inbox.pop()
            is_pursuing = True
            inbox.clear()
            interval_s = state.now_s - heard_s
            heard_s = state.now_s
            try:
                yield from prepare(state, look)
                yield from _observe(state, pursuit, look, depth)
                _steer(state, pursuit, look)
                _note_pace(state, look)
            except Ending as ending:
                if ending.status is not Status.INVALID:
                    raise
                complain(ending)  # one bad message does not lose the target
                is_pursuing = False
        has_ended = _has_ended(state.now_s - heard_s, interval_s)
        if has_ended and is_pursuing and look.kind != TargetKind.PIXEL:
            # Unlike a last detection, the last point or direction is a command to look there.
            is_pursuing = False
            yield from _saccade(state, look)
        yield
    return pursuit if is_pursuing and look.kind == TargetKind.PIXEL else None


def follow(
    state: PlannerState, look: Look, report: FollowReport, send_feedback: Callable[[], None]
) -> Steps[Ending]:
    """Stays on one target, and sends feedback periodically, until it is ended from outside."""
    goal = yield from resolve(state, look)
    reported_s = -math.inf
    holding = hold(state, look, goal, report)
    while True:
        next(holding)
        if state.now_s - reported_s >= FEEDBACK_S:
            reported_s = state.now_s
            send_feedback()
        yield


def hold(state: PlannerState, look: Look, goal: FramedTarget, report: FollowReport) -> Steps[None]:
    """Keeps the gaze on the target, and the report up to date. It never ends by itself."""
    pursuit = _new_pursuit(state, look, dead_zone_rad=0.0)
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
            _report_error(state, pursuit, goal, time_s, report)
        yield


def off_middle_rad(belief: Belief, gaze: Gaze, target: Target) -> float:
    """Returns the angle between the target and the middle of the picture, at that gaze."""
    towards = target.seen_from(belief.optical_pose(gaze)[:3, 3])
    return angle_between(towards, belief.direction(gaze, belief.middle))


def _report_error(
    state: PlannerState, pursuit: Pursuit, goal: FramedTarget, seen_s: float, report: FollowReport
) -> None:
    """Fills in the present error, and whether the posture that the pursuit wants would end it."""
    planner = state.planner
    gaze = planner.gaze_at(state.shafts_at(state.now_s))
    report.error_rad = off_middle_rad(planner.belief, gaze, goal.at(state.now_s))
    if report.error_rad < _ON_TARGET_RAD:
        report.reachable = True
    else:
        wanted = planner.gaze_at(pursuit.wanted)
        report.reachable = off_middle_rad(planner.belief, wanted, goal.at(seen_s)) < _ON_TARGET_RAD


def _has_ended(silence_s: float, interval_s: float) -> bool:
    """Returns whether a stream has been silent for two of its intervals, within fixed bounds."""
    return silence_s > min(max(2 * interval_s, _SHORTEST_SILENCE_S), _LONGEST_SILENCE_S)


def _new_pursuit(state: PlannerState, look: Look, dead_zone_rad: float) -> Pursuit:
    head = state.head
    caps = head.caps.lowered_to(look.max_speed_rad_s)
    return Pursuit(
        state.known.belief,
        head.free_limits,
        caps.speeds_rad_s,
        dead_zone_rad,
        head.joints,
        state.stamps,
        caps.acceleration_rad_s2,
    )


def _saccade(state: PlannerState, look: Look) -> Steps[bool]:
    """Sets off to where the target will be, or as near to that as the limits allow.

    Returns False, and does not move, if the head is already there or on its way there.
    """
    goal = yield from resolve(state, look)
    head = state.head
    belief = state.known.belief
    gaze = state.present_gaze()
    target = goal.at(state.now_s)
    plan = state.planner.aim(gaze, target)
    if goal.is_moving(state.now_s):
        travel_s = head.caps.lowered_to(look.max_speed_rad_s).travel_s(plan.posture - gaze.posture)
        target = goal.at(state.now_s + travel_s + head.joints.lag_s)
        plan = state.planner.aim(gaze, target)
    if move := head.move:
        heading = belief.expect(move.trail) if head.under_way else gaze
        if off_middle_rad(belief, heading, target) < state.dead_zone_rad + 2 * goal.pose_sigma_rad:
            return False
        if not plan.reachable and np.abs(plan.posture - move.posture).max() < state.dead_zone_rad:
            return False
    yield from state.set_off(plan, target, look.max_speed_rad_s)
    return True


def _observe(state: PlannerState, pursuit: Pursuit, look: Look, depth: _DepthFilter) -> Steps[None]:
    """Gives one of the stream's targets to the pursuit, with the time at which it was there."""
    if look.kind == TargetKind.PIXEL:
        yield from _observe_pixel(state, pursuit, look, depth)
        return
    goal = yield from resolve(state, look)
    is_recent = look.stamp != 0 and 0 <= state.now_s - look.stamp_s < LOST_S
    time_s = look.stamp_s if is_recent else state.now_s
    pursuit.see(goal.at(time_s), time_s)


def _observe_pixel(
    state: PlannerState, pursuit: Pursuit, look: Look, depth: _DepthFilter
) -> Steps[None]:
    frames = state.frames
    frame = frames.latest
    if (
        frame
        and look.stamp
        and frames.stamps_keep_time
        and -LATE_S < frame.stamp_s - look.stamp_s < HISTORY_S
    ):
        time_s = look.stamp_s  # no need to wait for its frame, which may have been dropped
        state.rely_on_stamps()
    else:
        frame = yield from frame_of(state, look)
        time_s = state.time_of(frame) if look.stamp else state.time_of_unstamped(look)
    pixel = pixel_in(state, look, frame)
    depth_m = look.coordinates[2]
    if not depth_m:
        depth.update(state, frames.with_stamp(look.stamp), pixel, pursuit.speeds)
        depth_m = depth.depth_m
    pursuit.see_pixel(pixel[0], pixel[1], time_s, depth_m)


def _note_pace(state: PlannerState, look: Look) -> None:
    """Records the target's age. By its stamp, that includes every delay from the camera to here."""
    if look.kind == TargetKind.PIXEL and look.stamp and state.frames.stamps_keep_time:
        state.pace.note(state.now_s, state.now_s - look.stamp_s, "stamps")
    else:
        state.pace.note(state.now_s, state.now_s - look.received_s, "arrivals")


def _steer(state: PlannerState, pursuit: Pursuit, look: Look) -> None:
    """Sends the pursuit's next plan. Raises if the controller has failed or a joint has stalled."""
    head = state.head
    if fault := head.failure or head.stall(state.now_s):
        raise Ending(Status.FAULT, fault)
    pursuit.use(state.known.belief, head.free_limits)
    pursuit.max_speed_rad_s = state.caps_for(look.max_speed_rad_s).speeds_rad_s
    if trajectory := pursuit.plan(head.earliest_s(state.now_s)):
        head.glide(trajectory, look.max_speed_rad_s, state.now_s)
