"""Finding a target again after a move."""

from dataclasses import replace

import numpy as np
import pytest
from heads import SHIFT, described

from learn_to_look.estimation.view import View
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.planning import planner_for
from learn_to_look.planning.targets import Target
from learn_to_look.simulator import Head, Panel, Room

pytestmark = pytest.mark.slow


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
    assert found.pixel == pytest.approx(head.pixel_of_point(point), abs=0.7)


@pytest.mark.parametrize("has_depth", [False, True], ids=["by pictures", "with depth"])
def test_beside_an_outline_the_margin_covers_the_other_side(has_depth):
    learner, head = described(12)
    head = Head(head.spec, Room(panels=(Panel(distance_m=1.0),)), SHIFT)
    planner, rows = planner_for(learner.belief, head.limits), []
    for pan, side_m in (0.3, 0.125), (-0.3, 0.125), (0.25, -0.125), (-0.35, -0.125):
        first = View.of(head.look((pan, 0)))
        first.depth_m = head.depth() if has_depth else None
        gaze = learner.observe(first.picture, (pan, 0), learn=False).gaze
        edge = head.pixel_of_point(head.to_base((1.0, side_m, 0.1)))
        pixels = edge + np.mgrid[-3:4, -20:21:10].reshape(2, -1).T
        points = [head.point_at_pixel(pixel) for pixel in pixels]
        posture = learner.aim_at_pixel(*edge).posture
        later = View.of(head.look(posture))
        later_gaze = learner.observe(later.picture, posture, learn=False).gaze
        for pixel, point in zip(pixels, points, strict=True):
            target = Target.at_pixel(learner.belief, first, gaze, pixel)
            found = planner.find(target, later, later_gaze)
            rows.append((np.linalg.norm(found.pixel - head.pixel_of_point(point)), found.margin_px))
    errors_px, margins_px = np.transpose(rows)
    # The panel has the paint of the wall behind it. Where that is blank, nothing shows its outline.
    assert np.mean(errors_px < margins_px + 1.5) >= (1.0 if has_depth else 0.95)
    assert np.mean(margins_px < 1) > 0.2 or not has_depth


def test_a_target_lies_within_its_margin_at_any_depth_and_on_any_surface():
    """The lens swings by centimetres, among curtains, blank walls and the outlines of furniture."""
    learner, head = described(12)
    planner, rng, rows = planner_for(learner.belief, head.limits), np.random.default_rng(0), []
    for posture in rng.uniform((-0.9, -0.2), (0.9, 0.5), (12, 2)):
        first = View.of(head.look(posture))
        gaze = learner.observe(first.picture, posture, learn=False).gaze
        middle = rng.uniform((60, 60), (260, 180))
        pixels = middle + rng.uniform(-40, 40, (8, 2))
        points = [head.point_at_pixel(pixel) for pixel in pixels]
        posture = learner.aim_at_pixel(*middle).posture
        later = View.of(head.look(posture))
        later_gaze = learner.observe(later.picture, posture, learn=False).gaze
        for pixel, point in zip(pixels, points, strict=True):
            target = Target.at_pixel(learner.belief, first, gaze, pixel)
            found = planner.find(target, later, later_gaze)
            rows.append((np.linalg.norm(found.pixel - head.pixel_of_point(point)), found.margin_px))
    errors_px, margins_px = np.transpose(rows)
    assert np.median(errors_px) < 0.3 and np.mean(margins_px < 2) > 0.85
    assert np.all(errors_px < np.maximum(2 * margins_px, 1))
