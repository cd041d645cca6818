"""Motion that takes time, and frames that come late."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from learn_to_look.simulator import HEADS, Head, TimedHead, Timing

TICK = np.radians(HEADS["small"].tick_deg)


def timed(**timing):
    return TimedHead(Head(replace(HEADS["small"], noise=0)), Timing(**timing))


def test_it_travels_at_its_speed_or_the_one_asked_for_and_settles():
    head = timed(speed_deg_s=90)
    head.command((1, -1), 0, speed_rad_s=(10, 1))
    assert head.shafts(0.5) == pytest.approx((np.pi / 4, -0.5), abs=TICK)
    assert head.moving(0.9)
    assert not head.moving(1.1)
    assert head.shafts(1.1) == pytest.approx((1, -1), abs=TICK / 2)
    assert not head.stalled(1.1)


def test_frames_show_the_past():
    head = timed(delay_s=0.4)
    before = head.capture(1)
    head.command((0.3, 0), 1)
    stale, moving, settled = head.capture(1.39), head.capture(1.5), head.capture(1.7)
    assert not head.moving(1.39)
    assert [e.in_motion for e in (stale, moving, settled)] == [False, True, False]
    assert (stale.picture == before.picture).all()
    assert settled.shafts == pytest.approx((0.3, 0), abs=TICK)


def test_motion_blurs():
    head = timed(delay_s=0, exposure_s=0.03)
    head.command((0.8, 0), 0)
    moving = head.capture(0.1)
    still = head.head.photograph(moving.angles, moving.angles)
    assert (
        cv2.Sobel(moving.picture, cv2.CV_32F, 1, 0).std()
        < 0.7 * cv2.Sobel(still, cv2.CV_32F, 1, 0).std()
    )


def test_a_bracket_stalls_it_until_it_backs_off():
    head = timed(bracket=((-1, 0.2), (-1, 1)))
    head.command((0.6, 0.1), 0)
    assert head.stalled(1)
    assert head.shafts(1) == pytest.approx((0.2, 0.1), abs=TICK)
    head.command((0.1, 0.1), 1)
    assert not head.stalled(2)


def test_external_shafts_move_it():
    head = timed(delay_s=0.1)
    head.drive((0.25, 0), 1)
    frames = [head.capture(now_s) for now_s in (1.05, 1.105, 1.2)]
    assert [frame.shafts[0] for frame in frames] == [0, 0.25, 0.25]
    assert [frame.in_motion for frame in frames] == [False, True, False]


def test_a_slow_move_of_one_tick_ends_in_its_time_whatever_move_came_before():
    head = timed()
    head.command((-5 * TICK, 0), 0.0, speed_rad_s=10 * TICK)
    head.command((-5.6 * TICK, 0), 1.0, speed_rad_s=0.6 * TICK)
    assert head.moving(1.5) and not head.moving(2.0)


def test_the_base_rolls_along_an_arc_and_frames_show_where_it_was():
    head = timed(delay_s=1.0, exposure_s=0)
    head.roll(np.pi / 2, 0, np.pi / 2, 0.0)  # a circle of 1 m
    head.shafts(0.3)
    head.roll(0, 0, 0, 2.0)
    assert head.capture(2.0).base_pose[:2, [0, 3]] == pytest.approx(np.array([[0, 1], [1, 1]]))
    assert head.base_pose(9.0)[:2, 3] == pytest.approx((0, 2))
    head.roll(1, 0, 0, 9.0)
    assert [head.base_pose(now_s)[0, 3] for now_s in (11, 12, 13)] == pytest.approx([-2] * 3)


def test_a_dead_servo_stalls_and_catches_up_once_it_is_revived():
    head = timed()
    head.head.kill_servo(0)
    head.command((0.3, 0.2), 0.0)
    assert head.stalled(1.0) and head.shafts(1.0) == pytest.approx((0, 0.2), abs=0.002)
    head.head.kill_servo(0, dead=False)
    assert head.shafts(2.0) == pytest.approx((0.3, 0.2), abs=0.002)


def test_a_trajectory_is_followed_through_all_its_points():
    head = timed(settling_s=0)
    head.follow([1, 2], [(0.4, 0.2), (0, 0)], 5.0)
    passed = [head.shafts(now_s) for now_s in (5.5, 6.0, 6.75)]
    assert passed == pytest.approx(np.array([(0.2, 0.1), (0.4, 0.2), (0.1, 0.05)]), abs=TICK)
    head.follow([1], [(0.3, 0.05)], 6.75)
    assert head.shafts(7.25) == pytest.approx((0.2, 0.05), abs=TICK)
    assert head.moving(7.25) and not head.capture(8.0).in_motion
