"""One spot, somewhere on a gripper whose pose is known, places the head on its robot."""

import re
from copy import deepcopy

import numpy as np
import pytest
from heads import SHIFT, described, point_misses, teach

from learn_to_look import Learner
from learn_to_look.geometry.rotations import exp, rigid

pytestmark = pytest.mark.xdist_group("marker")

SPOT = np.array([0.04, -0.03, 0.05])


def show(learner, head, count, spot=SPOT, turns=(0.7, 0.7, 0.7), seed=0, off_px=0, nearest_m=0.4):
    """Returns the last answer, or the last refusal."""
    rng = np.random.default_rng(seed + SHIFT)
    for depth_m in np.linspace(nearest_m, 0.9, count):
        posture, pixel = rng.uniform((-0.8, -0.3), (0.8, 0.5)), rng.uniform(40, 200, 2)
        learner.observe(head.look(posture), posture, learn=False)
        turn = exp(rng.uniform(-1, 1, 3) * turns)
        link = rigid(turn, head.point_at_pixel(pixel, depth_m=depth_m) - turn @ spot)
        try:
            answer = learner.observe_marker(*pixel + off_px + rng.normal(0, 0.25, 2), link)
        except ValueError as error:
            answer = str(error)
    return answer


@pytest.fixture(scope="module")
def _robot():
    return described(16)


@pytest.fixture
def robot(_robot):
    return deepcopy(_robot)


def test_twelve_sightings_place_the_head_also_after_saving(robot, tmp_path):
    learner, head = robot
    assert show(learner, head, 12) == "12 of 12 sightings are used: that is enough"
    learner.save(tmp_path / "head.npz")
    misses_deg, sigmas = point_misses(Learner.load(tmp_path / "head.npz"), head)
    assert misses_deg.max() < 0.35 and sigmas.max() < 3


def test_turns_about_one_axis_are_named_and_the_error_stays_honest(robot):
    learner, head = robot
    assert show(learner, head, 10, turns=(0, 0, 0.7)).endswith(("its x axis too", "its y axis too"))
    assert point_misses(learner, head)[1].max() < 3


def test_a_false_detection_and_a_moved_marker_spoil_nothing(robot):
    learner, head = robot
    show(learner, head, 12)
    assert "is not used" in show(learner, head, 1, seed=1, off_px=30)
    assert "13 of 13" in show(learner, head, 1, seed=2)
    assert "has been moved" in show(learner, head, 3, spot=-SPOT, seed=3)
    assert "6 of 6" in show(learner, head, 3, spot=-SPOT, seed=4)
    assert point_misses(learner, head)[0].max() < 0.35


@pytest.mark.parametrize("drives", [False, True], ids=["in one room", "during a drive"])
def test_a_slipped_first_joint_is_named_and_fixed(robot, drives):
    learner, head = robot
    show(learner, head, 12)
    head.slip_horn(0, 4.0)
    if drives:
        head.drive(0.2, 0.1, 30)
    for _ in range(4):
        posture = learner.next_posture()
        learner.observe(head.look(posture), posture, base_pose=head.base_pose)
    answers = [show(learner, head, 1, seed=seed, nearest_m=0.4 + seed / 20) for seed in range(1, 7)]
    assert any(re.search("pan has slipped by (3.[89]|4.[0-2]) degrees", each) for each in answers)
    misses_deg, sigmas = point_misses(learner, head)
    assert misses_deg.max() < 0.4 and sigmas.max() < 3


def test_a_base_that_has_turned_is_told_from_that_slip(robot):
    learner, head = robot
    show(learner, head, 12)
    head.turn_base(4.0)
    teach(learner, head, 4)
    assert learner.aim_at_point((1, 0, 1.3)).sigma_rad > np.radians(2)
    assert show(learner, head, 1, seed=1) == "13 of 13 sightings are used: that is enough"
    assert learner.aim_at_point((1, 0, 1.3)).sigma_rad < np.radians(0.4)
    assert point_misses(learner, head)[0].max() < 0.4


def test_sightings_in_ordinary_work_take_no_more_room(robot):
    assert show(*robot, 45).startswith("40 of 40")


def test_a_pose_that_is_none_is_refused(robot):
    with pytest.raises(ValueError, match="T_base_link must hold a rotation"):
        robot[0].observe_marker(100, 100, np.ones((4, 4)))
