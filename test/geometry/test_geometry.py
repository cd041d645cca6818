"""Jacobians against finite differences, and conventions against quarter turns."""

import cv2
import numpy as np
import pytest

from learn_to_look.geometry.arrays import unit
from learn_to_look.geometry.gears import Gears, travelled
from learn_to_look.geometry.layout import layout_of
from learn_to_look.geometry.lens import Equidistant, PlumbBob
from learn_to_look.geometry.motors import Motors, extend_trail
from learn_to_look.geometry.rotations import between, exp, log, right_jacobian
from learn_to_look.geometry.sphere import Grid

X, Y, Z = np.eye(3)
ONE_CAMERA = np.eye(3)[None]
QUARTER = np.pi / 2
seeds = pytest.mark.parametrize("seed", range(6))


def slopes(function, point):
    steps = 1e-6 * np.eye(len(point))
    return np.stack([(function(point + h) - function(point - h)) / 2e-6 for h in steps], -1)


kinds = pytest.mark.parametrize("kind", [PlumbBob, Equidistant])


def random_lens(kind, rng, tangential=0.001):
    mean, spread = [np.log(500), 320, 240, -0.06, 0.02, 0, 0, 0], [0.2, 8, 8, 0.03, 0.01, 0.1, 0, 0]
    spread[6:] = [tangential * (kind is PlumbBob)] * 2
    mean[6:] = 2e-5, -2e-5  # any less is taken for none
    return kind(rng.normal(mean, spread), (640, 480), rng.normal(0, 0.02, 3))


def motors_of(layout, values, reference, mounts=ONE_CAMERA, camera=0, way=0.0):
    blocks = layout.curvature, layout.half_backlash, layout.creep, layout.lean
    blocks += layout.zero, layout.couplings
    balance, way = np.zeros((2, len(reference))), way + 0 * reference
    gears = Gears(reference, *(values[block] for block in blocks), balance, way)
    return Motors(layout, values, gears, mounts, camera)


def pan_tilt(order=1, half_backlash=0.0, offset=(0, 0, 0)):
    """Servo 0 turns the camera to its right and servo 1 upwards, a radian for each unit."""
    layout = layout_of((0, 1))
    values = np.zeros(len(layout.names))
    values[layout.axes], values[layout.order] = np.r_[Y, X], order
    values[layout.half_backlash], values[layout.offset] = half_backlash, offset
    return motors_of(layout, values, np.zeros(2))


def test_a_lens_ahead_of_the_pivot_swings_round_it():
    assert pan_tilt(offset=Z).at(QUARTER * X[:2]).position == pytest.approx(X - Z)


def test_rotations_are_right_handed():
    assert exp(QUARTER * Z) @ X == pytest.approx(Y)
    assert log(between(Y, Z)) == pytest.approx(QUARTER * X)


def test_the_carrying_servo_turns_the_other():
    both = np.full(2, QUARTER)
    assert pan_tilt().at(QUARTER * X[:2]).R_world_camera @ Z == pytest.approx(X)
    assert pan_tilt(order=1).at(both).R_world_camera @ Z == pytest.approx(-Y)  # straight up
    assert pan_tilt(order=0).at(both).R_world_camera @ Z == pytest.approx(X)  # still to the right


def test_a_shaft_lags_by_half_the_backlash_and_rests_within_it():
    motors, trail, shafts = pan_tilt(half_backlash=0.1), extend_trail(None, np.zeros(2)), []
    for set_point in (0.05, 1.0, 0.85, 0.5, 0.6, 2.0):
        trail = extend_trail(trail, np.array([set_point, 0]))
        shafts.append(motors.gears.shafts(trail)[0][0])
    assert shafts == pytest.approx([0, 0.9, 0.9, 0.6, 0.6, 1.9])


def test_a_trail_is_as_long_as_all_the_way_and_ends_in_the_last_three_postures():
    postures, trail = np.random.default_rng(0).normal(size=(40, 2)), None
    for posture in postures:
        trail = extend_trail(trail, posture)
    assert travelled(trail) == pytest.approx(travelled(postures))
    assert (trail[-3:] == postures[-3:]).all()


def test_the_mosaic_has_left_on_its_left_and_up_on_top():
    grid = Grid.globe(180)
    assert (
        pytest.approx(np.array([[179.5, 89.5], [89.5, 89.5], [179.5, 44.5]]))
        == np.array(grid.locate(np.array([X, Y, unit(X + Z)]))).T
    )
    assert grid.direction(89.5, 89.5) == pytest.approx(Y)


@seeds
@kinds
def test_the_lens_is_opencvs_and_can_be_inverted(seed, kind):
    rng = np.random.default_rng(seed)
    lens, pixels = random_lens(kind, rng), rng.uniform(0, (640, 480), (20, 2))
    _, x, y, k1, k2, _, p1, p2 = lens.parameters
    matrix = np.array([[lens.focals_px[0], 0, x], [0, lens.focals_px[1], y], [0, 0, 1]])
    project = cv2.projectPoints if kind is PlumbBob else cv2.fisheye.projectPoints
    theirs, _ = project(lens.rays(pixels)[:, None], 0 * X, 0 * X, matrix, np.r_[k1, k2, p1, p2])
    assert theirs[:, 0] == pytest.approx(pixels, abs=0.02)
    assert lens.pixels(lens.directions(pixels)) == pytest.approx(pixels, abs=0.02)


@seeds
def test_the_right_jacobian(seed):
    turn = np.random.default_rng(seed).normal(size=3) * (seed > 0)
    numeric = slopes(lambda w: log(exp(turn).T @ exp(w)), turn)
    assert right_jacobian(turn) == pytest.approx(numeric, abs=1e-6)


@seeds
@kinds
def test_the_jacobians_of_a_projection(seed, kind):
    rng = np.random.default_rng(seed)
    lens, point = random_lens(kind, rng), rng.normal((0, 0, 2), 0.3)
    by_lens, by_point = lens.jacobians(point)
    numeric = slopes(lambda values: kind(values, lens.size).project(point), lens.parameters)
    assert by_lens == pytest.approx(numeric, abs=1e-4)
    assert by_point == pytest.approx(slopes(lens.project, point), abs=1e-4)


@seeds
@kinds
def test_the_jacobian_of_a_reprojection(seed, kind):
    rng = np.random.default_rng(seed)
    lens, R_b_a = random_lens(kind, rng, 0), exp(rng.normal(0, 0.08, 3))
    pixels, parallax = rng.uniform(130, 350, (5, 2)), rng.normal(0, 0.03, 3)

    def reproject(point):
        return kind(point[:8], lens.size).reproject(pixels, exp(point[8:11]) @ R_b_a, point[11:])

    numeric = slopes(reproject, np.r_[lens.parameters, 0, 0, 0, parallax])
    exact = lens.reproject_jacobian(pixels, R_b_a, parallax)[1][..., :14]
    assert exact == pytest.approx(numeric, rel=2e-3, abs=0.05)


@seeds
@pytest.mark.parametrize(
    ("servos", "carried"),
    [((0, 1), ()), ((2, 0, 1), ()), ((0, 1, 1), ()), ((0, 1, 2), ((1, 1, 0), (1, 0, 1)))],
    ids=["pan_tilt", "neck", "mimic", "eyes"],
)
def test_the_jacobians_of_the_motors(seed, servos, carried):
    rng, layout, count = np.random.default_rng(seed), layout_of(servos, carried), max(servos) + 1
    parameters, cameras = rng.normal(0, 0.1, len(layout.names)), len(layout.carried)
    parameters[layout.axes] *= 10
    parameters[layout.half_backlash], parameters[layout.order] = 0.02, rng.random()
    if layout.couplings.stop > layout.couplings.start:  # whose derivative leaves out the play
        parameters[layout.half_backlash] = 0
    told, trail = (rng.normal(size=count), exp(rng.normal(size=(cameras, 3))), cameras - 1), None
    for posture in rng.normal(size=(4, count)):
        trail = extend_trail(trail, posture)
    motors = motors_of(layout, parameters, *told, travelled(trail))
    exact = motors.after(trail)

    def twist(kinematics):
        turn = log(exact.R_world_camera.T @ kinematics.R_world_camera)
        return np.r_[turn, kinematics.position @ exact.R_world_camera]

    by_parameters = slopes(lambda p: twist(motors_of(layout, p, *told).after(trail)), parameters)
    by_shafts = slopes(lambda shafts: twist(motors.at(shafts)), motors.gears.shafts(trail)[0])
    assert exact.by_alpha == pytest.approx(by_parameters[:3, layout.alpha], abs=1e-5)
    assert exact.shift_by_alpha == pytest.approx(by_parameters[3:, layout.alpha], abs=1e-5)
    assert exact.shift_by_offsets == pytest.approx(by_parameters[3:, layout.offsets], abs=1e-5)
    assert np.r_[exact.by_shafts, exact.shift_by_shafts] == pytest.approx(by_shafts, abs=1e-5)
