"""The detector against a simulated head, on a clock that the test turns."""

from dataclasses import replace

import numpy as np
import pytest

from learn_to_look.estimation.view import shrink
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.simulator import HEADS, Head, TimedHead, Timing
from learn_to_look.timing.feedback import Feedback
from learn_to_look.timing.moves import Move
from learn_to_look.timing.settling import Phase, SettleDetector

JOINTS = ("pan", "tilt")
FRAME_S = 1 / 30


class Bench:
    def __init__(self, head="smart", feedback="measured", spec=(), **timing):
        spec = replace(HEADS[head], size=(320, 240), **dict(spec))
        self.head = TimedHead(Head(spec, seed=1), Timing(**timing))
        self.detector, self.feedback = SettleDetector(), feedback
        self.rng = np.random.default_rng(0)
        self.now_s, self.trail, self.powered = 0.0, extend_trail(None, (0, 0)), True
        self.seen = []
        self.go((0, 0))

    def frame(self):
        self.now_s += FRAME_S
        if self.feedback in ("measured", "echo"):
            shafts = self.head.shafts(self.now_s) if self.feedback == "measured" else self.trail[-1]
            self.detector.feedback.note(JOINTS, shafts, self.now_s)
        exposure = self.head.capture(self.now_s)
        state = self.detector.frame(shrink(exposure.picture), self.now_s)
        self.seen.append((state, replace(exposure, picture=None)))
        return state

    def command(self, posture, speed=2.1):
        issued_s = self.now_s + self.rng.uniform(0, FRAME_S)
        start = self.trail[-1]
        self.trail = extend_trail(self.trail, posture)
        change = np.abs(self.trail[-1] - start)
        duration_s = change.max() / speed
        if self.powered and duration_s:
            self.head.command(posture, issued_s, change / duration_s + 1e-3)
        move = Move(len(self.seen), issued_s, start, self.trail, duration_s)
        self.detector.command(move, JOINTS, 0.0 if self.feedback == "none" else 0.035)

    def go(self, posture, speed=2.1):
        """The state that ends the move, and the seconds until it came."""
        self.command(posture, speed)
        began_s = self.now_s
        while (state := self.frame()).phase is Phase.MOVING:
            assert self.now_s - began_s < 10, "no state"
        return state, self.now_s - began_s

    def wander(self, moves, speed=2.1):
        for _ in range(moves):
            state, _ = self.go(self.rng.uniform(-1, 1, 2) * (0.5, 0.2), speed)
            exposure = self.seen[-1][1]
            assert state.phase is Phase.SETTLED, state.reason
            assert not exposure.in_motion
            assert exposure.shafts == pytest.approx(self.trail[-1], abs=0.003)


@pytest.mark.parametrize(
    ("head", "delay_s", "feedback"),
    [
        ("smart", 0.03, "measured"),
        ("smart", 0.4, "echo"),
        ("hobby", 0.2, "none"),
        ("wide", 0.1, "none"),
        ("narrow", 0.3, "measured"),
        ("dim", 0.15, "none"),
        ("busy", 0.25, "measured"),
    ],
)
def test_the_delay_is_learned_and_no_moving_frame_settles(head, delay_s, feedback):
    bench = Bench(head, feedback, delay_s=delay_s)
    bench.wander(6)
    assert bench.detector.timing_model.delay_s == pytest.approx(delay_s, abs=FRAME_S)


def test_a_settled_frame_comes_soon_after_the_head_stops():
    bench = Bench(delay_s=0.1)
    bench.wander(4)
    bench.go((0, 0))
    _, took_s = bench.go((0.42, 0))
    assert took_s < 0.1 + 0.42 / 2.1 + 0.08 + 4 * FRAME_S


def test_servos_slower_than_asked_have_their_speed_and_settling_learned():
    bench = Bench(feedback="none", speed_deg_s=40, settling_s=0.3)
    bench.wander(9)
    assert np.degrees(bench.detector.timing_model.speed) == pytest.approx(40, rel=0.15)
    assert bench.detector.timing_model.settling_s == pytest.approx(0.25, abs=0.1)


def test_a_delay_that_grows_lets_no_stale_frame_through_and_is_learned_anew():
    bench = Bench(feedback="none", delay_s=0.03)
    bench.wander(3)
    for _ in range(15):
        bench.frame()
    bench.head.timing = replace(bench.head.timing, delay_s=0.4)
    bench.wander(4)
    assert bench.detector.timing_model.delay_s == pytest.approx(0.4, abs=FRAME_S)


def test_a_small_move_that_starts_late_does_not_settle_before_it_starts():
    """Joints within their tolerance cannot tell. A driver on a noisy bus may be this late."""
    bench = Bench(delay_s=0.03)
    bench.wander(5)
    bench.go((0, 0))
    bench.powered = False
    bench.command((0.02, 0))
    assert {bench.frame().phase for _ in range(20)} == {Phase.MOVING}
    bench.head.command((0.02, 0), bench.now_s)
    assert [bench.frame().phase for _ in range(15)][-1] is Phase.SETTLED


def test_an_overlay_does_not_pass_for_stillness():
    bench = Bench(feedback="none", spec={"overlay": True}, speed_deg_s=50)
    bench.wander(4)


def test_a_move_that_cuts_into_another_settles_at_its_own_posture():
    bench = Bench(feedback="none", delay_s=0.4)
    bench.go((0.1, 0))
    bench.command((0.2, 0.1))
    for _ in range(11):
        bench.frame()
    bench.wander(1)


def test_the_posture_of_a_frame_in_motion_is_within_its_slack():
    bench = Bench(delay_s=0.3)
    bench.wander(3)
    bench.seen.clear()
    bench.wander(3)
    moving = [(v, truth) for v, truth in bench.seen if v.phase is Phase.MOVING]
    errors = np.array([np.abs(v.trail[-1] - truth.shafts) / v.posture_sigma for v, truth in moving])
    assert errors.max() < 2
    assert max(v.posture_sigma.max() for v, _ in moving) < 0.15


def test_a_blank_wall_ends_the_wait():
    bench = Bench(feedback="none", spec={"contrast": 0.0}, delay_s=0.4)
    bench.wander(2)
    assert bench.detector.timing_model.moves == 0


def test_feedback_that_only_echoes_does_not_hide_dead_servos():
    bench = Bench(feedback="echo")
    bench.powered = False
    state, _ = bench.go((0.3, 0))
    assert (state.phase, state.reason[:24]) == (Phase.ASTRAY, "the picture did not move")


def test_a_head_that_stops_short_is_astray():
    state, _ = Bench(bracket=((-1, 0.2), (-1, 1))).go((0.4, 0))
    assert (state.phase, state.reason) == (Phase.ASTRAY, "pan is at 0.20 rad, not at 0.40")


def test_feedback_that_never_comes_is_named():
    state, _ = Bench(feedback="silent").go((0.4, 0))
    assert state.phase is Phase.ASTRAY
    assert "no position for 'pan' and 'tilt'" in state.reason


def test_a_drivers_fault_spoils_only_that_move_and_only_for_its_own_joints():
    bench = Bench()
    bench.detector.fault("elbow", "overload")
    assert bench.frame().phase is Phase.SETTLED
    bench.detector.fault("tilt", "overload")
    assert bench.frame().reason == "tilt: overload"
    bench.wander(1)


def test_a_picture_that_never_holds_still_is_restless():
    bench = Bench()
    bench.command((0.2, 0))
    for _ in range(60):
        bench.head.head.turn_base(0.5)
        state = bench.frame()
        assert state.phase is not Phase.SETTLED
    assert state.phase is Phase.RESTLESS


@pytest.mark.parametrize("head", ["smart", "hobby"])
def test_servos_that_hunt_by_a_tick_are_at_rest_all_the_same(head):
    bench = Bench(head)
    tick, rng, frame = np.radians(bench.head.head.spec.tick_deg), bench.rng, bench.frame

    offsets = [np.zeros(2)]

    def hunting_frame():
        offsets.append(rng.integers(-1, 2, 2))
        for servo, ticks in enumerate(offsets[-1] - offsets[-2]):
            bench.head.head.slip_horn(servo, np.degrees(tick * ticks))
        return frame()

    bench.frame = hunting_frame
    for _ in range(90):
        bench.frame()
    for posture in ((-0.2, 0.0), (0.3, 0.1)):  # which replace the guessed delay and settling
        bench.go(posture)
    for posture in ((0.0, -0.1), (0.2, 0.0), (0.0, 0.0)):
        state, took_s = bench.go(posture)
        assert (state.phase, took_s < 0.6) == (Phase.SETTLED, True), took_s
        assert bench.seen[-1][1].shafts == pytest.approx(posture, abs=tick)
    assert {bench.frame().phase for _ in range(30)} == {Phase.SETTLED}


def test_a_small_move_that_is_wholly_lost_is_noticed():
    bench = Bench()
    bench.wander(2)
    bench.powered = False
    state, _ = bench.go(bench.trail[-1] + (0, 0.025))
    assert (state.phase, state.reason[:17]) == (Phase.ASTRAY, "tilt did not move")


def test_what_the_mask_hides_does_not_delay_a_move():
    """A third of the picture is the robot's own body."""
    bench, body = Bench(), shrink(Head(seed=2).look((1, 0)))[:, :110]
    bench.detector.mask = np.pad(
        np.zeros((480, 220), np.uint8), ((0, 0), (0, 420)), constant_values=255
    )
    see = bench.detector.frame
    bench.detector.frame = lambda picture, now_s: see(np.hstack([body, picture[:, 110:]]), now_s)
    for _ in range(20):
        bench.frame()
    bench.wander(4)
    bench.go((0, 0))
    assert bench.go((0.3, 0))[1] < 0.45


def test_joint_states_are_matched_by_name():
    feedback = Feedback(JOINTS)
    feedback.note(["wheel", "tilt"], [9.0, 0.2], 0.0)
    feedback.note(["pan"], [float("nan")], 0.0)
    feedback.note(["pan", "tilt"], [], 0.0)
    assert feedback.positions(0.1) is None
    feedback.note(["arm", "pan"], [5.0, -0.1], 0.1)
    assert feedback.positions(0.2).tolist() == [-0.1, 0.2]
    assert feedback.silence(1.05) == "joint_states has no position for 'tilt'"
