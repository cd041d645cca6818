"""The stream of targets and the follow goal, on a scripted clock."""

import math

import numpy as np
import pytest

from learn_to_look.control.requests import Status
from learn_to_look.geometry.rotations import rigid
from learn_to_look.testing.bench import DIRECTION, PIXEL, POINT

pytestmark = pytest.mark.slow


def towards(left, up=0.0):
    return 2 * np.array([math.cos(left), math.sin(left), up])


def detect(bench, path, seconds, late=2, stamped=True):
    """Streams the pixel of a point that moves, `late` frames late. Returns the misses."""
    began_s, misses_deg = bench.now_s, []
    while bench.now_s - began_s < seconds:
        bench.tick()
        old = bench.exposures[-1 - late]
        pixel = bench.head.pixel_of_point(path(old.exposed_s - began_s), old.angles)
        bench.stream(PIXEL, pixel, stamp_s=stamped * bench.stamp(old.exposed_s))
        misses_deg.append(bench.head.miss_deg(path(bench.now_s - began_s)))
    return np.array(misses_deg)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def swaying(time_s):
    return towards(0.3 * math.cos(1.5 * time_s))


@pytest.mark.parametrize(
    ("options", "stamped"),
    [
        ({}, True),
        ({"feedback": False}, True),
        ({"stamp": lambda s: s - 0.7}, True),
        ({"stamp": lambda s: s + 0.06}, True),
        ({"stamp": lambda s: 1e4 - s}, True),
        ({"stamp": lambda s: 0.0}, False),
    ],
    ids=["plain", "no feedback", "early", "on arrival", "backwards", "no stamps"],
)
def test_a_face_is_followed_whatever_the_stamps_and_the_head_rests_when_it_has_gone(
    make_bench, options, stamped
):
    bench = make_bench(**options)
    bench.run(0.2)
    misses_deg = detect(bench, swaying, 5.3, stamped=stamped)
    assert rms(misses_deg[-90:]) < 0.6
    bench.run(0.5)
    assert not bench.timed.moving(bench.now_s)
    assert bench.complaints[:-1] == []


def test_a_lone_message_makes_one_move_and_a_still_target_then_none(bench):
    point = bench.point_at((60, 80))
    bench.stream(PIXEL, (60, 80))
    bench.run(1)
    assert len(bench.sent) == 1
    assert detect(bench, lambda _: point, 2).max() < 0.25
    assert len(bench.sent) == 1


def test_a_starved_computer_does_not_swing_around_a_still_face(make_bench):
    bench = make_bench(frame_s=1 / 7, delay_s=0.4)
    bench.run(1)
    misses_deg = detect(bench, lambda _: towards(0.35, 0.1), 5)
    assert misses_deg[8:].max() < 0.7
    assert misses_deg[-1] < 0.25


def test_a_stream_of_directions_ends_on_its_last(bench):
    for step in range(20):
        bench.stream(DIRECTION, towards(0.015 * step))
        bench.tick()
    bench.run(0.8)
    assert bench.head.miss_deg(towards(0.015 * 19)) < 0.3


def test_a_bad_message_is_complained_of_and_does_not_lose_the_target(bench):
    bench.run(0.2)
    began_s = bench.now_s
    detect(bench, lambda t: towards(0.2 * t), 1.5)
    elapsed_s = bench.now_s - began_s
    bench.stream(PIXEL, (900, 10))
    assert "outside the 320x240 frame" in bench.complaints[-1].message
    assert detect(bench, lambda t: towards(0.2 * (t + elapsed_s)), 1).max() < 0.7


@pytest.mark.parametrize("twist", [(0, 0, math.radians(20)), (0.3, 0, 0)], ids=["turns", "drives"])
def test_a_goal_holds_a_point_of_the_map_while_the_base_moves(bench, twist):
    spot, misses_deg = (2.0, 0.8, 0.2), []
    goal = bench.start_following(POINT, spot, frame_id="map")
    bench.run(1)
    bench.timed.roll(*twist, bench.now_s)
    for _ in range(90):
        bench.tick()
        misses_deg.append(bench.miss_deg(spot))
    assert rms(misses_deg) < 0.35
    assert math.degrees(goal.feedback[0].error_rad) > 10 > 0.3 > math.degrees(goal.error_rad)
    assert (goal.status, goal.reachable) == (None, True)


def test_a_goal_goes_with_a_gripper_waits_at_the_limits_and_yields_to_a_look(bench):
    began_s = bench.now_s
    gripper = lambda now_s: 0.25 * towards(0.5 * (now_s - began_s))  # noqa: E731
    bench.tf.add("gripper", lambda now_s: rigid(np.eye(3), -gripper(now_s)))
    goal = bench.start_following(POINT, (0, 0, 0), frame_id="gripper", max_speed_rad_s=0.8)
    bench.run(2)
    bench.stream(DIRECTION, towards(-0.5))
    bench.run(0.2)
    assert bench.head.miss_deg(gripper(bench.now_s)) < 0.4
    bench.run(1)
    assert (goal.status, goal.reachable) == (None, False)
    for sent in bench.sent:
        assert np.abs(sent.postures[:, 0]).max() <= 1.2
        assert (np.abs(np.diff(sent.postures.T)) <= 0.8001 * np.diff(sent.times_s)).all()
    assert bench.look(DIRECTION, towards(1.0)).status is Status.REACHED
    assert goal.status is Status.PREEMPTED


def test_stop_ends_a_pursuit_and_the_stream_moves_nothing_until_resume(bench):
    bench.run(0.2)
    detect(bench, lambda t: towards(0.2 * t), 1)
    bench.arbiter.stop(bench.now_s)
    sent = len(bench.sent)
    assert detect(bench, lambda t: towards(0.2 + 0.2 * t), 1)[-1] > 10
    assert len(bench.sent) == sent
    bench.arbiter.resume()
    assert detect(bench, lambda _: towards(0.4), 1.5)[-1] < 0.3


def test_a_pursuit_that_meets_a_bracket_stops_pushing(make_bench):
    bench = make_bench(bracket=((-1, 0.2), (-1, 1)))
    goal = bench.start_following(POINT, towards(0.1), frame_id="map")
    bench.timed.roll(0, 0, -0.3, bench.now_s)
    assert bench.finish(goal, 4).message == "pan stays at 0.20 rad"
    assert bench.state.head.free_limits[0, 1] < 0.2
