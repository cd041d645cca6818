"""Heads with fewer joints than a target needs, and with more, on a scripted clock."""

import math
import re
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from learn_to_look import Learner
from learn_to_look.control.requests import Status
from learn_to_look.simulator import HEADS, Head, Panel, Room
from learn_to_look.testing.bench import DIRECTION, PIXEL, POINT, Bench

pytestmark = pytest.mark.slow

NECK, EYES = slice(0, 2), slice(2, 6)


def head_of(name, room=None):
    return Head(replace(HEADS[name], size=(320, 240)), room)


@cache
def learner_of(name):
    head = head_of(name)
    learner = Learner.from_urdf(head.urdf(), head.chain.joints, head.chain.cameras)
    while not learner.progress().done:
        assert learner.fixations < 80
        posture = learner.next_posture()
        learner.observe(head.look_all(posture), posture)
    return learner


def bench_of(name, room=None):
    return Bench(deepcopy(learner_of(name)), head_of(name, room))


def misses_deg(bench, point):
    head = bench.head
    return [head.miss_deg(head.to_base(point), camera=n) for n in range(len(head.lenses))]


def test_one_joint_does_what_it_can_and_says_what_is_left():
    bench = bench_of("turret")
    point = bench.point_at((60, 100))
    look = bench.look(PIXEL, (60, 100))
    assert (look.status, look.moves) == (Status.MISSED, 1)
    assert abs(bench.head.pixel_of_point(point)[0] - 160) < 4
    left_deg = float(re.search(r"no joint can turn the last (\S+) degrees", look.message)[1])
    assert left_deg == pytest.approx(bench.miss_deg(point), abs=0.3)
    assert bench.look(DIRECTION, (-1, 0.2, 0)).status is Status.UNREACHABLE


def test_one_joint_follows_as_far_as_it_can():
    bench, spot = bench_of("turret"), (2.0, 0.5, 0.6)
    goal = bench.start_following(POINT, spot, frame_id="map")
    bench.timed.roll(0, 0, 0.3, bench.now_s)
    bench.run(2)
    assert abs(bench.head.pixel_of_point(bench.head.to_base(spot))[0] - 160) < 15
    assert not goal.reachable
    assert math.degrees(goal.error_rad) == pytest.approx(bench.miss_deg(spot), abs=2)


@pytest.mark.parametrize("pixel", [(30, 60), (290, 170)], ids=str)
def test_in_a_look_the_eyes_go_first_and_hold_the_target_while_the_neck_follows(pixel):
    bench = bench_of("humanoid")
    point = bench.point_at(pixel)
    look, course = bench.start_look(PIXEL, pixel, max_speed_rad_s=0.3), []
    while not look.status:
        bench.tick()
        course.append([bench.miss_deg(point), *bench.head.servos.shafts[NECK]])
    assert look.status is Status.REACHED, look.message
    misses, neck = np.array(course)[:, 0], np.abs(course)[:, 1:].max(axis=1)
    arrival = np.argmax(misses < 0.5)
    assert neck[arrival] < 0.1 * neck[-1] > 0.003
    assert misses[arrival:].max() < 0.7
    assert max(misses_deg(bench, point)) < 0.35


def test_two_cameras_give_a_new_near_thing_its_depth():
    bench = bench_of("humanoid", Room(panels=(Panel(distance_m=0.5),)))
    bench.run(0.3)
    point = bench.point_at((205, 170))
    assert np.linalg.norm(point) < 0.7
    bench.look(PIXEL, (205, 170))
    assert max(misses_deg(bench, point)) < 0.5


def test_both_eyes_stay_on_a_target_that_the_neck_then_takes_over():
    bench, misses = bench_of("humanoid"), []
    spot = bench.head.to_room(bench.head.point_at_pixel((160, 120), depth_m=0.8))
    bench.start_following(POINT, tuple(spot), frame_id="map")
    bench.run(0.7)
    before = np.array(misses_deg(bench, spot))  # of its place on the robot
    bench.timed.roll(0, 0, 0.35, bench.now_s)
    for _ in range(80):
        bench.tick()
        misses.append(misses_deg(bench, spot) - before)
    assert np.sqrt(np.mean(np.square(misses))) < 0.5
    bench.timed.roll(0, 0, 0, bench.now_s)
    bench.run(3)
    assert np.abs(bench.head.servos.shafts[EYES]).max() < 0.2 < 0.7 < -bench.head.servos.shafts[0]
    bench.sent.clear()
    bench.run(1)
    assert bench.sent == []


def test_a_streamed_pixel_of_a_near_thing_is_followed_with_both_eyes():
    bench = bench_of("humanoid", Room(panels=(Panel(distance_m=0.5),)))
    bench.run(0.3)
    point = bench.point_at((150, 120))
    bench.timed.roll(0, 0, 0.2, bench.now_s)
    misses = []
    for _ in range(105):
        bench.tick()
        misses.append(misses_deg(bench, point))
        old = bench.exposures[-3]
        then = np.linalg.solve(old.base_pose, [*point, 1])[:3]
        bench.stream(PIXEL, bench.head.pixel_of_point(then, old.angles), stamp_s=old.exposed_s)
    assert np.sqrt(np.mean(np.square(misses[45:]), 0)).max() < 0.45
    assert bench.complaints == []
