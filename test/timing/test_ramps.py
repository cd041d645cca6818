"""Ramps keep to the caps and the limits, from rest and from any motion that they could cause."""

import numpy as np
import pytest

from learn_to_look.timing.moves import Move
from learn_to_look.timing.ramps import STEP_S, Caps, Takeover, braking, ramped

LIMITS = np.array([[-2.6, 2.6], [-0.5, 0.7]])
REST = Takeover(1.7e9, np.zeros(2), np.zeros(2))


def velocities(trajectory):
    return np.diff(trajectory.postures, axis=0) / np.diff(trajectory.times_s)[:, None]


def assert_within(trajectory, start, caps):
    speeds = np.vstack([start.velocity, velocities(trajectory), np.zeros(2)])
    assert trajectory.postures[0] == pytest.approx(start.posture)
    assert (np.abs(speeds) <= 1.001 * caps.speeds_rad_s).all()
    assert np.abs(np.diff(speeds, axis=0)).max() <= 1.001 * caps.acceleration_rad_s2 * STEP_S
    assert (trajectory.postures == trajectory.postures.clip(*LIMITS.T)).all()
    assert np.diff(trajectory.times_s).min() > 0.99 * STEP_S


@pytest.mark.parametrize("seed", range(5))
def test_moves_that_pre_empt_each_other_keep_the_caps_and_the_limits(seed):
    rng, start = np.random.default_rng(seed), REST
    caps = Caps(rng.uniform(0.3, 4, 2), rng.uniform(2, 30))
    for _ in range(60):
        waypoints = rng.uniform(*1.3 * LIMITS.T, (rng.integers(1, 4), 2)).clip(*LIMITS.T)
        trajectory = ramped(start, waypoints, caps, LIMITS)
        assert_within(trajectory, start, caps)
        assert (trajectory.postures[-1] == waypoints[-1]).all()
        start = Takeover.of(trajectory, rng.choice(trajectory.times_s[1:]))


@pytest.mark.parametrize("speed", [0.001, 0.05, 0.7, 2.0, 6.0])
def test_a_long_move_is_straight_and_begins_and_ends_at_under_half_its_speed(speed):
    trajectory = ramped(REST, np.array([[2.4, 0.6]]), Caps(np.full(2, speed)), LIMITS)
    speeds = velocities(trajectory)[:, 0]
    assert max(speeds[0], speeds[-1]) < speeds.max() / 2
    assert trajectory.postures[:, 1] == pytest.approx(trajectory.postures[:, 0] / 4)
    assert trajectory.duration_s < 2.4 / speed + speed / 15 + 3 * STEP_S
    assert len(speeds) < 300


def test_no_point_is_so_far_from_the_last_that_a_controller_could_go_the_other_way_round():
    start = Takeover(0.0, np.array([-2.5, 0]), np.zeros(2))
    trajectory = ramped(start, np.array([[2.5, 0]]), Caps(np.full(2, 20.0), 200.0), LIMITS)
    assert 0 < np.diff(trajectory.postures[:, 0]).min() < np.diff(trajectory.postures.T).max() < 1


def test_a_later_goal_further_on_does_not_slow_the_head():
    caps = Caps(np.ones(2))
    first = ramped(REST, np.array([[1.0, 0]]), caps, LIMITS)
    later = ramped(Takeover.of(first, REST.time_s + 0.5), np.array([[2.0, 0.2]]), caps, LIMITS)
    assert velocities(later)[:10, 0].min() > 0.9


def test_braking_never_turns_back():
    start, caps = Takeover(0.0, np.zeros(2), np.array([2.0, -0.3])), Caps(np.full(2, 2.0))
    stop = braking(start, caps, LIMITS)
    assert_within(stop, start, caps)
    assert (velocities(stop) * start.velocity >= 0).all()
    assert stop.postures[-1, 0] <= 2.0**2 / 2 / caps.acceleration_rad_s2


def test_the_other_nodes_know_where_a_ramped_move_has_the_head():
    trajectory = ramped(REST, goal := np.array([[1.5, 0.3]]), Caps(np.full(2, 2.0)), LIMITS)
    move = Move(1, REST.time_s, REST.posture, goal, trajectory.duration_s, trajectory.ramp_s)
    for elapsed_s in np.linspace(0, 1, 26):
        expected = move.posture_after(elapsed_s, move.duration_s)
        assert expected == pytest.approx(trajectory.at(REST.time_s + elapsed_s), abs=0.01)
