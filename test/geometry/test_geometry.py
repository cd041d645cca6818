"""Jacobians against finite differences, and conventions against quarter turns."""

import cv2
import numpy as np
import pytest

from learn_to_look.geometry.arrays import unit
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.motors import Motors, extend_trail
from learn_to_look.geometry.rotations import between, exp, log, right_jacobian
from learn_to_look.geometry.sphere import Grid

X, Y, Z = np.eye(3)
QUARTER = np.pi / 2
seeds = pytest.mark.parametrize("seed", range(6))


def slopes(function, point):
    steps = 1e-6 * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / 2e-6 for h in steps], -1)


def random_lens(rng):
    spread = [0.2, 8, 8, 0.05, 0.01, 0.02, 0.02, 0.02]
    return Lens(rng.normal([np.log(550), 320, 240, -0.08, 0.02, 0, 0, 0], spread), (640, 480))


def pan_tilt(order=1, half_backlash=0.0):
    """Servo 0 turns the camera to its right and servo 1 upwards, a radian for each unit."""
    return Motors(np.r_[Y, X, 0, 0, half_backlash, half_backlash, order], np.zeros(2))


def test_rotations_are_right_handed():
    assert exp(QUARTER * Z) @ X == pytest.approx(Y)
    assert log(between(Y, Z)) == pytest.approx(QUARTER * X)


def test_the_carrying_servo_turns_the_other():
    both = np.full(2, QUARTER)
    assert pan_tilt().at(QUARTER * X[:2]).R_world_camera @ Z == pytest.approx(X)
    assert pan_tilt(order=1).at(both).R_world_camera @ Z == pytest.approx(-Y)  # straight up
    assert pan_tilt(order=0).at(both).R_world_camera @ Z == pytest.approx(X)  # still to the right


def test_a_shaft_lags_by_half_the_play_and_rests_within_it():
    motors, trail, shafts = pan_tilt(half_backlash=0.1), extend_trail(None, np.zeros(2)), []
    for set_point in (0.05, 1.0, 0.85, 0.5, 0.6, 2.0):
        trail = extend_trail(trail, np.array([set_point, 0]))
        shafts.append(motors.shafts(trail)[0][0])
    assert shafts == pytest.approx([0, 0.9, 0.9, 0.6, 0.6, 1.9])


def test_the_mosaic_has_left_on_its_left_and_up_on_top():
    grid = Grid.globe(180)
    assert (
        pytest.approx(np.array([[179.5, 89.5], [89.5, 89.5], [179.5, 44.5]]))
        == np.array(grid.locate(np.array([X, Y, unit(X + Z)]))).T
    )
    assert grid.direction(89.5, 89.5) == pytest.approx(Y)


@seeds
def test_the_lens_is_opencvs_and_can_be_inverted(seed):
    rng = np.random.default_rng(seed)
    lens, pixels = random_lens(rng), rng.uniform(0, (640, 480), (20, 2))
    directions = lens.directions(pixels)
    _, x, y, k1, k2, *offset = lens.parameters
    matrix = np.array([[lens.focal_px, 0, x], [0, lens.focal_px, y], [0, 0, 1]])
    theirs, _ = cv2.projectPoints(directions, 0 * X, -np.array(offset), matrix, (k1, k2, 0, 0))
    assert theirs[:, 0] == pytest.approx(pixels, abs=0.01)
    assert lens.pixels(directions) == pytest.approx(pixels, abs=0.01)


@seeds
def test_the_right_jacobian(seed):
    turn = np.random.default_rng(seed).normal(size=3) * (seed > 0)
    numeric = slopes(lambda w: log(exp(turn).T @ exp(w)), turn)
    assert right_jacobian(turn) == pytest.approx(numeric, abs=1e-6)


@seeds
def test_the_jacobian_of_a_pixels_transfer(seed):
    rng = np.random.default_rng(seed)
    lens, R_b_a = random_lens(rng), exp(rng.normal(0, 0.08, 3))
    pixels = rng.uniform(130, 350, (5, 2))

    def transfer(point):
        return Lens(point[:8], lens.size).transfer(pixels, exp(point[8:]) @ R_b_a)

    numeric = slopes(transfer, np.r_[lens.parameters, 0, 0, 0])
    assert lens.transfer_jacobian(pixels, R_b_a)[1] == pytest.approx(numeric, rel=1e-3, abs=0.02)


@seeds
def test_the_jacobians_of_the_motors(seed):
    rng = np.random.default_rng(seed)
    parameters = np.r_[rng.normal(size=6), rng.normal(0, 0.1, 2), 0.02, 0.03, rng.random()]
    motors, trail = Motors(parameters, rng.normal(size=2)), None
    for posture in rng.normal(size=(4, 2)):
        trail = extend_trail(trail, posture)
    exact = motors.after(trail)

    def turn(kinematics):
        return log(exact.R_world_camera.T @ kinematics.R_world_camera)

    by_parameters = slopes(
        lambda p: turn(Motors(p, motors.reference_posture).after(trail)), parameters
    )
    by_shafts = slopes(lambda shafts: turn(motors.at(shafts)), motors.shafts(trail)[0])
    assert exact.by_parameters == pytest.approx(by_parameters, abs=1e-5)
    assert exact.by_shafts == pytest.approx(by_shafts, abs=1e-5)
