"""Pursuit in a loop with a simulated head. The detector is exact but for its noise."""

import math
from collections import deque
from copy import deepcopy

import numpy as np
import pytest
from heads import SHIFT

from learn_to_look import Learner
from learn_to_look.planning.pursuit import Pursuit
from learn_to_look.simulator import TimedHead, Timing

pytestmark = pytest.mark.slow

STEP_S = 1 / 60


def towards(left_deg, up_deg=0.0):
    left, up = np.radians([left_deg, up_deg])
    return 2 * np.array([math.cos(left), math.sin(left), math.tan(up)])


def swaying(time_s):
    return towards(15 * math.cos(1.2 * time_s), 4 * math.sin(time_s))


class Loop:
    """`restarts` is a trajectory controller that starts each plan from the measured position."""

    def __init__(
        self,
        calibrated,
        rate_hz=30,
        delay_s=0.1,
        noise_px=0.5,
        offset_s=0.0,
        restarts=False,
        settling_s=0.15,
        seed=0,
    ):
        learner, self.head = deepcopy(calibrated)
        self.head.move((0, 0))
        self.timed = TimedHead(self.head, Timing(speed_deg_s=180, settling_s=settling_s))
        self.pursuit = Pursuit(learner.belief, learner.limits)
        self.every, self.delay_s, self.offset_s = round(60 / rate_hz), delay_s, offset_s
        self.noise_px, self.restarts, self.rng = (
            noise_px,
            restarts,
            np.random.default_rng(seed + SHIFT),
        )
        self.steps, self.late, self.plans = 0, deque(), []

    def run(self, seconds, path, detected=None):
        """The misses in degrees. `detected` is what the detector reports, if not the path."""
        misses = []
        for _ in range(round(seconds / STEP_S)):
            self.steps += 1
            now_s = self.steps * STEP_S
            self.pursuit.note_joints(now_s, shafts := self.timed.shafts(now_s))
            misses.append(self.head.miss_deg(path(now_s)))
            if self.steps % self.every == 0 and (seen := (detected or path)(now_s)) is not None:
                self.late.append(
                    (now_s, self.head.pixel_of_point(seen) + self.rng.normal(0, self.noise_px, 2))
                )
            while self.late and self.late[0][0] + self.delay_s <= now_s + 1e-9:
                exposed_s, pixel = self.late.popleft()
                self.pursuit.see_pixel(*pixel, exposed_s + self.offset_s)
            if plan := self.pursuit.plan(now_s):
                self.plans.append(plan)
                if self.restarts:
                    self.timed.command(shafts, now_s)
                self.timed.follow(plan.times_s[1:] - now_s, plan.postures[1:], now_s)
        return np.array(misses)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(
    ("options", "most_deg"),
    [
        ({}, 0.35),
        ({"rate_hz": 60, "delay_s": 0.03}, 0.25),
        ({"rate_hz": 3}, 1.5),
        ({"delay_s": 0.4}, 1.7),
        ({"noise_px": 3.0}, 1.2),
        ({"restarts": True}, 0.4),
        ({"settling_s": 0.6}, 0.8),
    ],
    ids=str,
)
def test_it_keeps_up_with_a_face_and_then_rests_on_it(calibrated, options, most_deg):
    """One run's miss scatters by a tenth, so three are judged together. Each must come to rest."""
    loops = [Loop(calibrated, seed=seed, **options) for seed in range(3)]
    assert rms([loop.run(6, swaying)[120:] for loop in loops]) < most_deg
    for loop in loops:
        # It hears of the stop, takes 0.6 s to be sure, and centres a creeping face for 3 s more.
        loop.run(loop.delay_s + 3.7, lambda _: swaying(6))
        loop.plans.clear()
        assert loop.run(2, lambda _: swaying(6)).max() < 0.25 + 0.08 * loop.noise_px
        assert loop.plans == []


def test_a_face_that_creeps_to_its_rest_within_the_dead_zone_is_centred(calibrated):
    loop = Loop(calibrated)
    misses = loop.run(5, lambda time_s: towards(1.5 + 0.17 * min(time_s, 3)))
    assert misses[-60:].max() < 0.2


@pytest.mark.parametrize("offset_s", [-0.2, -0.03, 0.06])
def test_the_offset_of_the_stamps_is_learned(calibrated, offset_s):
    loop = Loop(calibrated, offset_s=offset_s)
    assert rms(loop.run(5, swaying)[150:]) < 0.45
    assert loop.pursuit.stamps.offset_s == pytest.approx(-offset_s, abs=0.01)


@pytest.mark.parametrize("offset_s", [-0.12, 0.12])
def test_frames_that_are_mistimed_in_a_saccade_cause_no_overshoot(calibrated, offset_s):
    loop = Loop(calibrated, rate_hz=15, delay_s=0.3, offset_s=offset_s)
    misses_deg = loop.run(3, lambda _: towards(26))
    assert misses_deg[60:].max() < 1


def test_outliers_and_short_gaps_do_not_disturb_it(calibrated):
    def detected(time_s):
        if time_s % 1.3 > 1.12:
            return None
        return swaying(time_s) + np.array([0, 0.4, 0.2]) * (round(time_s * 30) % 11 == 0)

    assert Loop(calibrated).run(6, swaying, detected)[120:].max() < 1.2


def test_it_jumps_to_another_face_without_overshoot(calibrated):
    loop = Loop(calibrated)
    loop.run(2, lambda _: towards(10))
    loop.plans.clear()
    assert loop.run(1.5, lambda _: towards(-12, 5))[45:].max() < 0.5
    end = loop.head.servos.shafts[0]
    assert min(plan.postures[:, 0].min() for plan in loop.plans) > end - math.radians(0.7)


@pytest.mark.parametrize("rate_hz", [3, 30])
def test_every_plan_keeps_to_the_limits_and_the_cap_and_ends_within_half_a_second(
    calibrated, rate_hz
):
    loop = Loop(calibrated, rate_hz=rate_hz)
    loop.pursuit.use(calibrated[0].belief, ((-0.2, 0.2), (-0.3, 0.3)))
    loop.pursuit.max_speed_rad_s = 0.25
    loop.run(5, swaying)
    for plan in loop.plans:
        assert np.abs(plan.postures[:, 0]).max() <= 0.2
        assert (np.abs(np.diff(plan.postures.T)) <= 0.2501 * np.diff(plan.times_s)).all()
    assert np.median([np.ptp(plan.times_s) for plan in loop.plans]) < 0.45


def test_bad_input_is_named(calibrated):
    learner, _ = calibrated
    pursuit = Pursuit(learner.belief, learner.limits)
    with pytest.raises(ValueError, match="call note_joints"):
        pursuit.see_pixel(10, 10, 0.0)
    with pytest.raises(ValueError, match="a position for each joint"):
        pursuit.note_joints(0.0, (0.0, math.nan))
    pursuit.note_joints(0.0, (0.0, 0.0))
    with pytest.raises(ValueError, match="not in the 320x240 frame"):
        pursuit.see_pixel(math.nan, 10, 0.0)
    with pytest.raises(ValueError, match="not calibrated"):
        Pursuit(Learner().belief, learner.limits)
    assert pursuit.plan(0.1) is None
