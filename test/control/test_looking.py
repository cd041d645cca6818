"""Looks, on a scripted clock."""

import math
from copy import deepcopy

import numpy as np
import pytest
from heads import small_head, taught

from learn_to_look import Learner, Settings
from learn_to_look.control.requests import LookReport, Status, shortfall
from learn_to_look.simulator import Panel, Room
from learn_to_look.testing.bench import DIRECTION, PIXEL, POINT, Bench

pytestmark = pytest.mark.slow

SPOT = (2.0, 0.3, 0.2)  # in the room, and so in `map`


def test_a_pixel_is_reached_in_one_move_and_the_errors_are_true(bench):
    point = bench.point_at((60, 180))
    look = bench.look(PIXEL, (60, 180))
    assert (look.status, look.moves, len(bench.sent)) == (Status.REACHED, 1, 1)
    assert math.degrees(look.measured_error_rad) == pytest.approx(bench.miss_deg(point), abs=0.06)
    assert bench.miss_deg(point) < 3 * math.degrees(look.predicted_error_rad) < 0.6


def test_a_tolerance_that_no_servo_can_meet_is_missed_after_its_corrections(bench):
    look = bench.look(PIXEL, (100, 150), tolerance_rad=1e-9, max_corrections=2)
    assert (look.status, look.moves) == (Status.MISSED, 3)


def test_corrections_close_in_on_a_near_thing_that_the_calibration_never_saw():
    """The panel pulls the registration off the motors, move after move."""
    built = {"limits": ((-0.9, 0.9), (-0.4, 0.4)), "lens_offset_m": (0.03, 0, 0.04)}
    saved = taught(small_head(seed=9, **built), 20, settings=Settings(forward_posture=(0, 0)))
    room, point = Room(panels=(Panel(distance_m=0.5),)), np.array([0.5, 0, 0])
    for seed in range(4):
        head = small_head(room, seed, **built)
        bench = Bench(deepcopy(saved), head, frame_s=1 / 15)
        bench.look(DIRECTION, (1, 0.35, 0))
        look = bench.look(PIXEL, head.pixel_of_point(point), tolerance_px=1.0)
        assert (look.status, look.moves > 1) == (Status.REACHED, True), look.message
        assert np.linalg.norm(head.pixel_of_point(point) - saved.belief.middle) < 1.3


@pytest.mark.parametrize(
    "stamp", [float, lambda s: s - 0.7, lambda s: 1e4 - s], ids=["true", "early", "backwards"]
)
def test_a_pixel_of_a_frame_in_motion_is_resolved_by_the_joints_history(make_bench, stamp):
    bench = make_bench(stamp=stamp, delay_s=0.1)
    bench.look(DIRECTION, (1, -0.3, 0))
    earlier = bench.start_look(DIRECTION, (1, 1, 0), max_speed_rad_s=0.3)
    bench.run(1)
    old = bench.exposures[-8]
    point = bench.head.point_at_pixel((200, 100), old.angles)
    look = bench.look(PIXEL, (200, 100), stamp_s=stamp(old.exposed_s))
    assert (earlier.status, look.moves) == (Status.PREEMPTED, 1)
    assert bench.miss_deg(point) < (0.25 if stamp is float else 0.7)


@pytest.mark.parametrize("frame", ["map", "odom"])
def test_a_point_of_the_room_is_hit_after_the_base_has_turned_by_a_look_and_by_the_stream(
    bench, frame
):
    bench.head.drive(0.2, 0.0, 15)
    bench.run(0.7)
    look = bench.look(POINT, SPOT, frame_id=frame, tolerance_rad=0.01)
    assert look.status is Status.REACHED, look.message
    assert bench.miss_deg(SPOT) < 0.4
    bench.look(DIRECTION, (1, 0.4, 0))
    bench.stream(POINT, SPOT, frame_id=frame)
    bench.run(1)
    assert bench.miss_deg(SPOT) < 0.4


def test_a_target_from_tf_owns_up_to_the_heads_unknown_place_on_the_robot(bench):
    own, other = (bench.look(DIRECTION, SPOT, frame_id=frame) for frame in ("base", "map"))
    assert (
        math.degrees(own.predicted_error_rad) < 0.5 < 2 <= math.degrees(other.predicted_error_rad)
    )
    assert "place on the robot" in other.message
    assert "place on the robot" not in own.message
    assert math.degrees(other.measured_error_rad) < 0.3


@pytest.mark.parametrize("twist", [(0, 0, 0.09), (0, 0, -0.35), (0.3, 0, 0)])
@pytest.mark.parametrize("sets_off_s", [-0.5, 0.1], ids=["before", "meanwhile"])
def test_a_look_from_a_moving_base_ends_on_its_target_and_soon(bench, twist, sets_off_s):
    if sets_off_s < 0:
        bench.timed.roll(*twist, bench.now_s)
        bench.run(-sets_off_s)
    spot = (1.5, 0.6, 0.2)
    asked_s, look = bench.now_s, bench.start_look(POINT, spot, frame_id="map")
    bench.run(0.1)
    bench.timed.roll(*twist, bench.now_s)
    bench.finish(look)
    assert (look.status, math.isnan(look.measured_error_rad)) == (Status.UNVERIFIED, True)
    assert bench.miss_deg(spot) < 0.4
    assert bench.now_s - asked_s < 1.5


def test_a_stamped_point_stays_where_it_was_in_the_world(bench):
    bench.tf.add("bumper", lambda _: np.eye(4))
    bench.run(0.2)
    then_s = bench.now_s - 0.1
    bench.head.drive(0.0, 0.0, -20)
    bench.run(0.7)
    bench.look(POINT, SPOT, frame_id="bumper", stamp_s=then_s)
    assert bench.miss_deg(SPOT) < 0.4
    bench.look(POINT, SPOT, frame_id="bumper")
    assert bench.head.miss_deg(SPOT) < 0.4


def test_a_frame_that_tf_loses_in_mid_look_is_named(bench):
    look = bench.start_look(POINT, SPOT, frame_id="map", max_speed_rad_s=0.05)
    del bench.tf.frames["map"]
    assert (bench.finish(look).status, "'map'" in look.message) == (Status.FAULT, True)


@pytest.mark.parametrize("tf", [True, False])
def test_a_pixel_is_confirmed_from_the_first_look_in_a_new_place(make_bench, tf):
    bench = make_bench(tf=tf)
    bench.head.drive(0.8, -0.5, 100)
    bench.run(0.7)
    point = bench.point_at((220, 90))
    look = bench.look(PIXEL, (220, 90), tolerance_px=2.0)
    assert look.status is Status.REACHED, look.message
    assert bench.miss_deg(point) < 0.6


def test_a_pixels_depth_must_not_be_negative(bench):
    look = bench.look(PIXEL, (100, 100, -1.0))
    assert (look.status, "depth" in look.message) == (Status.INVALID, True)


def test_a_move_ends_when_the_camera_falls_silent(bench):
    look = bench.start_look(DIRECTION, (1, 1, 0), max_speed_rad_s=0.1)
    bench.camera_runs = False
    assert "no frames arrive" in bench.finish(look).message
    bench.run(1)
    assert bench.head.servos.shafts[0] < 0.25


@pytest.mark.parametrize("link", ["camera_runs", "estimator_hears"])
def test_a_first_look_waits_for_nodes_that_are_slow_to_find_each_other(bench, link):
    bench.forget_the_nodes()
    bench.state.frames.gaze_heard_s = bench.now_s  # the model has come, and nothing else yet
    setattr(bench, link, False)
    look = bench.start_look(DIRECTION, (1, 0.2, 0))
    bench.run(4)
    assert (look.status, bench.sent) == (None, [])
    setattr(bench, link, True)
    assert bench.finish(look).status == Status.REACHED


def test_an_uncalibrated_head_refuses():
    head = small_head()
    look = Bench(Learner(limits=head.limits), head).look(PIXEL, (100, 100))
    assert (look.status, look.moves) == (Status.NOT_CALIBRATED, 0)


@pytest.mark.parametrize(
    ("status", "predicted_rad", "measured_rad", "is_verified", "succeeds"),
    [
        (Status.REACHED, 0.005, 0.003, True, True),
        (Status.REACHED, 0.04, 0.003, True, False),  # the head's place is in doubt
        (Status.UNVERIFIED, 0.005, np.nan, True, True),
        (Status.UNVERIFIED, 0.005, np.nan, False, False),
        (Status.UNVERIFIED, 0.03, np.nan, True, False),
        (Status.UNVERIFIED, 0.005, 0.03, False, False),
        (Status.UNVERIFIED, np.nan, np.nan, True, False),
        (Status.MISSED, 0.005, 0.003, True, False),
    ],
)
def test_success_is_within_the_tolerance_by_the_picture_or_by_the_stated_error(
    status, predicted_rad, measured_rad, is_verified, succeeds
):
    report = LookReport(predicted_error_rad=predicted_rad, measured_error_rad=measured_rad)
    assert (not shortfall(status, report, 0.02, is_verified)) == succeeds
