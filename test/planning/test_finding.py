"""Finding a target again after a move."""

from dataclasses import replace

import numpy as np
import pytest

from learn_to_look.estimation.view import View
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.planning import planner_for
from learn_to_look.planning.targets import Target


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
