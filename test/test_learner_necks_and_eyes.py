"""One joint or six, one camera or two: the same learner."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from heads import described, look, teach

from learn_to_look import Learner

pytestmark = pytest.mark.slow

_taught = cache(described)


def robot(name):
    return deepcopy(_taught(26, name))


def hit(learner, head, aim, point, camera=0):
    look(learner, head, aim.posture, learn=False)
    return head.miss_deg(point, camera=camera)


def test_one_joint_does_what_it_can_and_says_what_is_left():
    learner, head = robot("turret")
    look(learner, head, [0.2])
    point, aim = head.point_at_pixel((270, 60)), learner.aim_at_pixel(270, 60)
    miss_deg = hit(learner, head, aim, point)
    assert head.pixel_of_point(point)[0] == pytest.approx(159.5, abs=3)
    assert not aim.reachable and np.degrees(aim.sigma_rad) == pytest.approx(miss_deg, rel=0.1)


def test_a_roll_joint_keeps_the_picture_level():
    learner, head = robot("neck")
    look(learner, head, (0.3, 0.2, 0.3))
    point = head.point_at_pixel((60, 50), depth_m=1.0)
    assert hit(learner, head, learner.aim_at_pixel(60, 50, depth_m=1.0), point) < 0.3
    assert abs(head.pose()[0][2, 0]) < np.radians(3)  # the URDF's own errors are left


def test_both_lenses_are_learned_and_both_eyes_verge(tmp_path):
    learner, head = robot("humanoid")
    learner.save(tmp_path / "head.npz")
    learner = Learner.load(tmp_path / "head.npz")
    focals_px = [each.matrix[0, 0] for each in learner.cameras]
    assert focals_px == pytest.approx([each.focal_px for each in head.lenses], rel=0.005)
    look(learner, head, np.zeros(6))
    point = head.point_at_pixel((250, 70), depth_m=0.5)
    aim = learner.aim_at_pixel(250, 70, depth_m=0.5)
    assert max(hit(learner, head, aim, point, camera) for camera in (0, 1)) < 0.4
    assert abs(aim.posture[2]) > abs(aim.posture[0])  # an eye is lighter than the neck


def test_a_second_camera_gives_a_pixel_its_depth_after_a_drive():
    learner, head = robot("stereo")
    head.drive(0.4, 0.2, 50)
    misses_deg = []
    for pixel in [(60, 50), (260, 60), (250, 190), (70, 180), (280, 120)]:
        look(learner, head, (0.0, 0.2), learn=False)
        point = head.point_at_pixel(pixel)
        misses_deg.append(hit(learner, head, learner.aim_at_pixel(*pixel), point))
    assert np.median(misses_deg) < 0.2


def test_a_frozen_second_camera_is_named_and_loses_nothing():
    learner, head = robot("stereo")
    stuck = head.look_all((0, 0))[1]
    for posture in [(0.2, 0.1), (-0.1, -0.15), (0.15, 0.2), (-0.2, -0.1)] * 2:
        learner.observe([head.look(posture), stuck], posture)
    assert learner.calibrated and learner.fault.startswith("right_optical_frame: the camera is fro")
    teach(learner, head, 4)
    assert learner.verified
    assert learner.cameras[1].matrix[0, 0] == pytest.approx(head.lenses[1].focal_px, rel=0.005)


def test_each_camera_needs_its_frame():
    learner, head = robot("stereo")
    with pytest.raises(ValueError, match="each of the 2 cameras"):
        learner.observe(head.look((0, 0)), (0, 0))


def test_a_stereo_pair_on_a_pan_with_no_end_stop_is_rectified():
    learner, _ = described(1, "stereo")
    learner.limits = ((-np.inf, np.inf), (-0.4, 0.4))
    assert learner.cameras[1].projection[0, 3] < 0
