"""The planner's looks with a tolerance, without ROS, on a head that arrives at once."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from heads import small_head, taught

from learn_to_look import Settings
from learn_to_look.control.commander import Commander
from learn_to_look.control.frames import Frame
from learn_to_look.control.looking import look_at
from learn_to_look.control.requests import Look, LookReport, TargetKind
from learn_to_look.control.state import Knowledge, PlannerState
from learn_to_look.estimation.view import View
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.planning import planner_for
from learn_to_look.planning.targets import Target
from learn_to_look.simulator import Panel, Room
from learn_to_look.timing.settling import Phase


def look(learner, head, start, point, tolerance_px):
    """Each frame is learned from, as in the estimator. The report, and the true miss in pixels."""
    commander = Commander(("pan", "tilt"), np.array(head.limits), 1.0, 0.0, lambda _: None)
    state = PlannerState(commander, 1.0, None, lambda: "")

    def arrive():
        move, number = commander.move, state.frames.last_located + 1
        view = View.of(head.look(move.posture))
        sighting = learner.locate(view, move.trail)
        state.knowledge = Knowledge(learner.belief, move.id, "", True, True, "", "", None)
        state.coverage, commander.under_way = (move.id, learner.coverage), False
        learner.learn(sighting)
        pose = move.id, move.trail, np.zeros(2), Phase.SETTLED, ""
        state.frames.add(Frame(number, number, view.picture, view.size, False, *pose), 0.0)
        state.frames.locate(number, sighting.fixation.gaze, 0.0)

    commander.adopt(extend_trail(learner.gaze.trail, start), 0.0)
    arrive()
    request = Look(TargetKind.PIXEL, (*head.pixel_of_point(point), 0), tolerance_px=tolerance_px)
    for _ in look_at(state, request, report := LookReport()):
        arrive()
    return report, np.linalg.norm(head.pixel_of_point(point) - learner.belief.middle)


def test_corrections_close_in_on_a_near_thing_that_the_calibration_never_saw():
    """The panel pulls the registration a pixel or two off the motors, move after move."""
    limits = (-0.9, 0.9), (-0.4, 0.4)
    saved = taught(small_head(seed=9, limits=limits), 20, settings=Settings(forward_posture=(0, 0)))
    room, point, misses_px = Room(panels=(Panel(distance_m=0.5),)), np.array([0.5, 0, 0]), []
    for seed in range(20):
        learner = deepcopy(saved)
        head = small_head(room, seed, limits=limits, lens_offset_m=(0.03, 0, 0.04))
        learner.observe(head.look((0, 0)), (0, 0))
        start = learner.aim_at_direction((1, 0.35, 0)).posture
        report, miss_px = look(learner, head, start, point, tolerance_px=1.0)
        assert report.moves > 1
        misses_px.append(miss_px)
    assert sum(miss_px > 1.1 for miss_px in misses_px) <= 1


def test_a_target_is_found_in_a_frame_that_the_mosaic_misplaces(calibrated):
    learner, head = calibrated
    first = View.of(head.look((0, 0)))
    learner.observe(first.picture, (0, 0), learn=False)
    point = head.point_at_pixel((220, 140))
    target = Target.at_pixel(learner.belief, first, learner.gaze, (220, 140))
    posture = learner.aim_at_pixel(220, 140).posture
    later = View.of(head.look(posture))
    gaze = learner.observe(later.picture, posture, learn=False).gaze
    misplaced = replace(gaze, pose=log(exp(gaze.pose) @ exp(np.array([0.15, 0, 0]))))
    found = planner_for(learner.belief, head.limits).find(target, later, misplaced)
    assert found == pytest.approx(head.pixel_of_point(point), abs=0.7)
