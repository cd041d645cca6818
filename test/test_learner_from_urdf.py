"""A robot's head, learned from its URDF: in metres, on its robot, and back into the URDF."""

import re
from copy import deepcopy

import numpy as np
import pytest
from heads import described, marks, point_misses, show_points

from learn_to_look import Learner
from learn_to_look.description.urdf import Urdf
from learn_to_look.simulator import CAMERA_FRAME


@pytest.fixture(scope="module")
def _robot():
    return described(24)


@pytest.fixture
def robot(_robot):
    return deepcopy(_robot)


def test_the_lens_and_the_rooms_depths_are_learned(robot):
    learner, head = robot
    assert learner.calibrated
    assert learner.camera.matrix[0, 0] == pytest.approx(head.lens.focal_px, rel=0.005)
    result = marks(learner, head)
    assert result.median_ratio < 1.7 and result.honest_share >= 0.8


@pytest.mark.parametrize("depth_m", [0.4, 3.0])
def test_a_pixel_at_a_given_depth_is_hit(robot, depth_m):
    learner, head = robot
    learner.observe(head.look((0.1, 0.1)), (0.1, 0.1))
    point = head.point_at_pixel((280, 40), depth_m=depth_m)
    head.move(learner.aim_at_pixel(280, 40, depth_m=depth_m).posture)
    assert head.miss_deg(point) < 0.3


@pytest.mark.parametrize("depth_m", [-1.0, np.nan])
def test_what_is_no_depth_is_refused(robot, depth_m):
    with pytest.raises(ValueError, match="depth"):
        robot[0].aim_at_pixel(280, 40, depth_m=depth_m)


def test_known_points_place_the_head_and_until_then_the_error_says_so(robot, tmp_path):
    learner, head = robot
    misses_deg, sigmas = point_misses(learner, head)
    assert misses_deg.min() > 0.5 and sigmas.max() < 2
    assert "6 of 6" in show_points(learner, head, 6)
    learner.save(tmp_path / "head.npz")
    misses_deg, sigmas = point_misses(Learner.load(tmp_path / "head.npz"), head)
    assert misses_deg.max() < 0.3 and sigmas.max() < 3


def test_a_wrong_point_is_named_and_not_used(robot):
    learner, head = robot
    show_points(learner, head, 5)
    wrong = head.point_at_pixel((100, 100), depth_m=0.5) + np.array([0, 0.04, 0])
    for _ in range(4):  # copies must not vouch for each other
        with pytest.raises(ValueError, match=r"point 6 .* at pixel \(100, 100\) .* not used"):
            learner.observe_point(100, 100, wrong)
    for elsewhere in (0, 0, 0), (-1, 0, 1.3):
        with pytest.raises(ValueError, match="check its frame"):
            learner.observe_point(100, 100, elsewhere)
    assert point_misses(learner, head)[0].max() < 0.3


def test_a_wrong_first_point_is_named_once_others_outvote_it(robot):
    learner, head = robot
    wrong = head.point_at_pixel((100, 100), depth_m=0.5) + np.array([0, 0, 0.02])
    learner.observe_point(100, 100, wrong)
    assert re.match(r"6 of 7 .*; point 1 ", show_points(learner, head, 6, patient=True))
    assert point_misses(learner, head)[0].max() < 0.3


def test_the_calibrated_urdf_differs_only_in_origins_and_puts_the_camera_right(robot):
    learner, head = robot
    show_points(learner, head, 24)  # six cannot tell a lean of 0.4 degrees from a shift of 3 mm
    text = learner.calibrated_urdf()
    assert re.sub("<origin.*?>", "", text) == re.sub("<origin.*?>", "", head.urdf())
    for pan, tilt in [(0.0, 0.0), (0.9, 0.5), (-0.8, -0.3)]:
        R_true, position = head.pose(np.array([pan, tilt]))
        pose = np.eye(4)
        for joint in Urdf(text).path(CAMERA_FRAME):
            pose = pose @ joint.origin @ joint.motion({"pan": pan, "tilt": tilt}.get(joint.name, 0))
        assert pose[:3, :3] == pytest.approx(R_true, abs=0.006)
        assert pose[:3, 3] == pytest.approx(position, abs=0.005)
    assert all(each.sigma > 0 for each in learner.origin_corrections() if each.value)
    assert any(each.name.startswith("tilt") for each in learner.origin_corrections())


def test_what_needs_a_urdf_or_a_calibration_says_so(calibrated):
    with pytest.raises(ValueError, match="from a URDF"):
        calibrated[0].calibrated_urdf()
    with pytest.raises(ValueError, match="calibrate first"):
        described(2)[0].observe_point(100, 100, (1, 0, 1))
