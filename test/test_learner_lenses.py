"""A lens that a driver states is a prior, and a learned one serves at another resolution."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from heads import small_head, teach

from learn_to_look import Learner


@pytest.mark.parametrize(("zoom", "is_disputed"), [(1.0, False), (1.2, True)])
def test_a_stated_lens_is_a_start_and_pictures_overrule_it(calibrated, zoom, is_disputed):
    stated, head = calibrated[0].camera, small_head()
    learner = Learner(limits=head.limits)
    learner.assume(replace(stated, matrix=stated.matrix @ np.diag([zoom, zoom, 1])))
    teach(learner, head, 1)
    assert learner.belief.focal_px == pytest.approx(zoom * head.lens.focal_px, rel=0.005)
    teach(learner, head, 13)
    assert learner.belief.focal_px == pytest.approx(head.lens.focal_px, rel=0.005)
    assert bool(learner.disagreement) == is_disputed and learner.disagreement in learner.status


def test_a_lens_for_a_camera_that_the_head_lacks_is_refused_and_not_kept(calibrated):
    learner, _ = calibrated
    with pytest.raises(ValueError, match="no camera number 1"):
        learner.assume(learner.camera, 1)
    assert len(learner.cameras) == 1


def test_a_lens_of_zeros_is_left_aside(calibrated):
    learner, _ = calibrated
    learner.assume(replace(learner.camera, matrix=np.zeros((3, 3))))
    assert not learner.disagreement


def enlarged(frame, crop=0):
    rows, columns = np.multiply(crop, frame.shape[:2]).astype(int)
    return cv2.resize(frame[rows : 240 - rows, columns : 320 - columns], (640, 480))


def test_another_resolution_serves_once_pictures_confirm_it(calibrated):
    learner, head = calibrated
    postures = [(0.0, 0.0), (0.3, 0.1), (0.0, -0.2), (-0.2, 0.1)]
    verified = []
    for posture in postures:
        learner.observe(enlarged(head.look(posture)), posture)
        verified.append(learner.verified)
    assert not verified[0] and verified[-1] and learner.size == (640, 480)
    point = head.point_at_pixel((280, 50))
    head.move(learner.aim_at_pixel(560.5, 100.5).posture)
    assert head.miss_deg(point) < 0.2


def test_a_crop_of_the_same_shape_is_not_taken_for_another_resolution(calibrated):
    learner, head = calibrated
    for posture in [(0.0, 0.0), (0.3, 0.1), (0.0, -0.2)]:
        learner.observe(enlarged(head.look(posture), crop=0.125), posture, learn=False)
    aim, point = learner.aim_at_pixel(560.5, 239.5), head.point_at_pixel((250, 119.5))
    head.move(aim.posture)
    assert not learner.verified and 2 < head.miss_deg(point) < 2 * np.degrees(aim.sigma_rad)
