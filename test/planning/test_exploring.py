"""Choosing where to look, and knowing when to stop."""

import cv2
import numpy as np
import pytest
from heads import described, marks, small_head, taught, teach

from learn_to_look import Learner, Settings
from learn_to_look.planning import planner_for
from learn_to_look.simulator import Room

pytestmark = pytest.mark.slow


def test_the_first_moves_are_small():
    head = small_head()
    postures = [each.gaze.posture for each in teach(Learner(limits=head.limits), head, 8)]
    steps = np.abs(np.diff(postures, axis=0)) / np.ptp(head.limits, axis=1)
    assert steps[0].max() <= 0.02 and steps[1].max() <= 0.15 and steps.max() > 0.3


def test_information_beats_brownian_motion():
    by_information = taught(small_head(), 10)
    by_chance = taught(small_head(), 10, settings=Settings(exploration="brownian"))
    assert by_information.progress().miss_rad < 0.7 * by_chance.progress().miss_rad


def test_it_stops_once_it_is_as_accurate_as_asked():
    head, accuracy_rad = small_head(), np.radians(0.12)
    learner = Learner(limits=head.limits)
    while not learner.progress(accuracy_rad).done and learner.fixations < 30:
        teach(learner, head, 1)
    assert learner.fixations < 30 and learner.miss_map(7)[1].max() <= accuracy_rad
    assert marks(learner, head).ratio < 1.7


def test_it_says_when_the_servos_are_too_noisy_for_that(calibrated):
    learner, head = calibrated
    teach(learner, head, 7)
    result = learner.progress(np.radians(0.01))
    assert not result.done and "noise" in result.obstacle


def test_the_mosaic_goal_fills_the_field_of_regard():
    head = small_head(hfov_deg=45)
    learner = taught(head, 8)
    before = planner_for(learner.belief, head.limits).mosaic_share(learner.coverage)
    teach(learner, head, 30, "mosaic")
    assert (
        before < 0.6
        and planner_for(learner.belief, head.limits).mosaic_share(learner.coverage) > 0.95
    )


def test_the_field_of_regard_is_within_two_percent(calibrated):
    learner, head = calibrated
    found, truth = learner.field_of_regard(), head.field_of_regard()
    assert found.view_deg == pytest.approx(truth.view_deg, rel=0.02)
    assert found.regard_deg == pytest.approx(truth.view_deg + truth.travel_deg, rel=0.02)
    assert found.ratio == pytest.approx(truth.regard_sr / truth.view_sr, rel=0.02)


def test_long_dwelling_costs_neither_memory_nor_the_spread_of_the_keyframes():
    head = small_head()
    learner = taught(head, 16, settings=Settings(keyframes=16))
    spread = np.ptp(learner.coverage.postures, axis=0)
    for posture in np.random.default_rng(0).normal(0, 0.02, (25, 2)):
        learner.observe(head.look(posture), posture)
    assert len(learner.coverage.postures) == 16
    assert (np.ptp(learner.coverage.postures, axis=0) > 0.8 * spread).all()
    assert marks(learner, head).ratio < 1.6


def test_a_start_in_front_of_the_curtains_is_given_up_for_a_better_place():
    """One run in ten follows a false match for a while, so three are judged together."""
    ratios = []
    for seed in range(3):
        head = small_head(Room(heading_deg=-20), hfov_deg=24, seed=seed)
        learner = taught(head, 36, seed=seed)
        assert learner.calibrated
        teach(learner, head, 12)
        ratios.append(marks(learner, head).ratio)
    assert np.median(ratios) < 2


def test_pictures_that_never_match_never_calibrate():
    learner, rng = Learner(), np.random.default_rng(0)
    for _ in range(40):
        blotches = cv2.resize(rng.integers(0, 255, (24, 32), np.uint8), (320, 240))
        learner.observe(blotches, learner.next_posture())
        assert not learner.calibrated


def test_no_set_point_is_tried_twice(calibrated):
    postures = np.array([each.gaze.posture for each in teach(*calibrated, 12)])
    assert len(np.unique(postures)) == postures.size


def test_a_lens_far_off_the_axes_is_calibrated_until_its_focal_length_is_known():
    learner, head = described(1)
    while not learner.progress().done:
        teach(learner, head, 1)
    focal = next(each for each in learner.summary() if each.name == "focal length")
    assert focal.sigma < 0.002 * focal.value or learner.fixations == 25  # it waits no longer
    assert learner.fixations <= 25 and focal.sigma < 0.003 * focal.value
    assert focal.value == pytest.approx(head.lens.focal_px, rel=0.004)
