"""The geometry of PointHead, which needs no ROS."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from learn_to_look.geometry.pointing import angle_between, gaze_for_pointer, pan_and_tilt

AHEAD, LEFT, UP = np.eye(3)
R_LEVEL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # an upright camera that looks ahead
RIGHT_OF_LENS, BELOW_LENS, OUT_OF_LENS = np.eye(3)


def test_turns_are_to_the_left_and_upwards_by_the_short_way():
    assert pan_and_tilt(AHEAD, 3 * LEFT) == pytest.approx([math.pi / 2, 0])
    assert pan_and_tilt(AHEAD, AHEAD + UP) == pytest.approx([0, math.pi / 4])
    assert pan_and_tilt(LEFT - AHEAD, -LEFT - AHEAD) == pytest.approx([math.pi / 2, 0])


def test_a_pointer_beside_the_camera_turns_the_head_to_the_other_side():
    gaze = gaze_for_pointer(R_LEVEL, 0.5 * RIGHT_OF_LENS, OUT_OF_LENS, AHEAD)
    assert gaze == pytest.approx([math.cos(math.pi / 6), math.sin(math.pi / 6), 0], abs=1e-5)


def test_a_pointer_that_looks_down_raises_the_head():
    gaze = gaze_for_pointer(R_LEVEL, np.zeros(3), OUT_OF_LENS + BELOW_LENS, 2 * LEFT)
    assert gaze == pytest.approx((LEFT + UP) / math.sqrt(2), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_any_pointer_on_any_roll_of_camera_is_put_on_its_target(seed):
    rng = np.random.default_rng(seed)
    roll = rng.uniform(-math.pi, math.pi)
    origin, axis = rng.normal(0, 0.1, 3), OUT_OF_LENS + rng.normal(0, 0.2, 3)
    now, wanted = (
        Rotation.from_euler("ZYX", [*rng.uniform([-3, -0.7], [3, 0.7]), roll]).as_matrix() @ R_LEVEL
        for _ in range(2)
    )
    target = wanted @ (origin + rng.uniform(0.5, 5) * axis)
    assert angle_between(gaze_for_pointer(now, origin, axis, target), wanted[:, 2]) < 1e-4


@pytest.mark.parametrize(
    ("axis", "target", "words"),
    [(OUT_OF_LENS, 0.05 * AHEAD, "no further from the pivot"), (RIGHT_OF_LENS, UP, "no pan")],
)
def test_a_target_that_the_pointer_cannot_reach_is_refused(axis, target, words):
    with pytest.raises(ValueError, match=words):
        gaze_for_pointer(R_LEVEL, 0.1 * RIGHT_OF_LENS, axis, target)
