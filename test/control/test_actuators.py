"""Each kind of controller, played by the rules of its source, on a scripted clock."""

import math

import numpy as np
import pytest
from control.test_following import detect, rms, swaying
from heads import small_head

from learn_to_look import Learner
from learn_to_look.control.actuators import SetPointStream, wrong_group, wrong_joints
from learn_to_look.control.goals import STRETCH_PERIOD_S, Goals, cruising_speeds
from learn_to_look.control.requests import Status
from learn_to_look.testing.bench import DIRECTION, PIXEL, Bench, Topic
from learn_to_look.timing.ramps import STEP_S

pytestmark = pytest.mark.slow


def stream(bench):
    return SetPointStream(lambda posture: bench.timed.command(posture, bench.now_s))


class Action(Goals):
    """ros2_control's: it answers a moment later, and aborts a goal that a newer one replaces."""

    PERIOD_S, PRE_EMPTED = 0.0, -1

    def __init__(self, bench):
        super().__init__(self, "/head", self.PERIOD_S)
        self.bench, self.inbox, self.goal = bench, [], None
        self.accepted_s, self.rejections, self.code, self.rejects = [], 0, 0, False

    def send_goal(self, command):
        self.inbox.append(command)

    def cancel_goal(self):
        self.inbox.append("cancel")

    def step(self, now_s):
        requests, self.inbox = self.inbox, []
        for request in requests:
            if request == "cancel":
                self.end(0, is_cancelled=True)
            elif self.rejects or self.is_too_soon(now_s):
                self.rejections += 1
                self.note_answer(request, False, now_s)
            else:
                self.note_answer(request, True, now_s)
                self.end(self.PRE_EMPTED)
                self.goal = request
                self.accepted_s.append(now_s)
                self.execute(request, now_s)
        if self.goal and (self.code or self.has_succeeded(now_s)):
            self.end(self.code)
        return super().step(now_s)

    def end(self, code, is_cancelled=False):
        goal, self.goal = self.goal, None
        if goal:
            self.note_result(goal, code, "in its words", is_cancelled)

    def is_too_soon(self, now_s):
        return False

    def execute(self, command, now_s):
        path = command.trajectory
        self.bench.timed.follow(path.times_s[1:] - path.times_s[0], path.postures[1:], now_s)

    def has_succeeded(self, now_s):
        return now_s > self.accepted_s[-1] + self.goal.trajectory.duration_s


class Stretch(Action):
    """It takes a posture and speeds, and has succeeded long before it is there."""

    PERIOD_S, PRE_EMPTED = STRETCH_PERIOD_S, 0
    least_gap_s = 0.2

    def is_too_soon(self, now_s):
        return bool(self.goal) and now_s - self.accepted_s[-1] < self.least_gap_s

    def execute(self, command, now_s):
        speeds = cruising_speeds(command)
        assert (speeds > 0).all() and (speeds <= command.caps.speeds_rad_s).all()
        self.bench.timed.command(command.trajectory.postures[-1], now_s, speeds)

    def has_succeeded(self, now_s):
        gaps = self.goal.trajectory.postures[-1] - self.bench.timed.shafts(now_s)
        return (np.abs(gaps) < (0.15, 0.52)).all()


EVERY = pytest.mark.parametrize("actuator", [Topic, stream, Action, Stretch])


def pans(bench, seconds):
    bench.run(seconds)
    return np.array([each.shafts[0] for each in bench.exposures[-round(30 * seconds) :]])


@pytest.mark.parametrize("actuator", [stream, Action, Stretch])
def test_a_head_calibrates_and_looks_through_it(actuator):
    head = small_head(limits=((-0.8, 0.8), (-0.4, 0.4)))
    bench = Bench(Learner(limits=head.limits), head, actuator=actuator, speeds=1.0)
    assert bench.finish(bench.start_calibration()).status is Status.REACHED
    point = bench.point_at((70, 200))
    assert bench.look(PIXEL, (70, 200)).status is Status.REACHED
    assert bench.miss_deg(point) < 0.3


@pytest.mark.parametrize(("actuator", "most_deg"), [(stream, 0.6), (Action, 0.6), (Stretch, 1.2)])
def test_a_face_is_followed_through_it(make_bench, actuator, most_deg):
    bench = make_bench(actuator=actuator, speeds=1.0)
    bench.run(0.2)
    assert rms(detect(bench, swaying, 5.3)[-90:]) < most_deg
    assert not bench.complaints and not getattr(bench.actuator, "rejections", 0)


@EVERY
@pytest.mark.parametrize("after_s", [0.1, 0.4])
@pytest.mark.parametrize("servo_deg_s", [180, 40], ids=["keeps up", "lags"])
def test_stop_brakes_and_does_not_jerk_back(make_bench, actuator, after_s, servo_deg_s):
    bench = make_bench(actuator=actuator, speeds=1.5, speed_deg_s=servo_deg_s)
    bench.start_look(DIRECTION, (1, 2, 0))
    bench.run(after_s)
    stopped_rad = bench.timed.shafts(bench.now_s)[0]
    bench.arbiter.stop(bench.now_s)
    course = pans(bench, 1.5)
    assert np.diff(course).min() >= 0
    assert course[-1] - stopped_rad < 0.2


def test_no_stretch_is_faster_than_its_joints_cap():
    head, caps = small_head(), np.array([0.7, 0.4])
    bench = Bench(Learner(limits=head.limits), head, speeds=caps)
    assert bench.finish(bench.start_calibration(), 90).status is Status.REACHED
    bench.start_look(DIRECTION, (1, 1, 0.3), max_speed_rad_s=5.0)
    bench.run(0.5)
    assert bench.look(DIRECTION, (1, 0, 0)).status is Status.REACHED
    detect(bench, lambda t: swaying(2.5 * t), 3)
    for sent in bench.sent:
        speeds = np.diff(sent.postures, axis=0) / np.diff(sent.times_s)[:, None]
        assert (np.abs(speeds) <= 1.0001 * caps).all()
        assert np.abs(np.diff(speeds, axis=0, append=0)).max() <= 15.001 * STEP_S


def test_success_is_not_believed(make_bench):
    bench = make_bench(actuator=Stretch, bracket=((-1, 1), (-0.1, 0.1)))
    look = bench.look(DIRECTION, (1, 0, math.tan(0.4)))
    assert look.status is Status.FAULT and look.message.startswith("tilt is at")


def test_looks_in_quick_succession_keep_to_stretchs_rate_and_the_last_is_served(make_bench):
    bench = make_bench(actuator=Stretch)
    for step in range(20):
        look = bench.start_look(DIRECTION, (1, (-1) ** step, 0))
        bench.tick()
    assert bench.finish(look).status is Status.REACHED
    assert bench.actuator.rejections == 0


def test_a_goal_that_came_too_soon_after_all_is_sent_again(make_bench):
    bench = make_bench(actuator=Stretch, speeds=1.0)
    bench.actuator.least_gap_s = 0.3
    bench.start_look(DIRECTION, (1, 1, 0))
    bench.tick()
    assert bench.look(DIRECTION, (1, -0.5, 0)).status is Status.REACHED
    assert bench.actuator.rejections > 0


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (-1, "found the goal invalid"),
        (-2, "does not take these joints"),
        (-3, "too old"),
        (-4, "strayed from its path"),
        (-5, "did not arrive"),
        (100, "the code 100 (in its words)"),
    ],
)
def test_each_error_ends_the_look_with_its_cause_and_the_next_is_served(make_bench, code, words):
    bench = make_bench(actuator=Action)
    bench.actuator.code = code
    look = bench.look(DIRECTION, (1, 1, 0))
    assert look.status is Status.FAULT and words in look.message
    bench.actuator.code = 0
    bench.run(1)
    assert bench.look(DIRECTION, (1, -0.3, 0)).status is Status.REACHED


def test_a_rejection_ends_a_calibration_and_a_pursuit(make_bench):
    bench = make_bench(actuator=Action)
    bench.actuator.rejects = True
    assert "/head rejected" in bench.finish(bench.start_calibration()).message
    assert "/head rejected" in bench.finish(bench.start_following(DIRECTION, (1, 1, 0))).message


def test_a_goal_that_another_node_cancels_ends_the_look(make_bench):
    bench = make_bench(actuator=Action)
    look = bench.start_look(DIRECTION, (1, 1, 0), max_speed_rad_s=0.2)
    bench.run(0.3)
    bench.actuator.cancel_goal()
    assert "another node cancelled" in bench.finish(look).message


def test_not_even_a_hold_goes_to_a_controller_that_has_other_joints(bench):
    joints = bench.joints
    bench.actuator.hindrance = lambda: wrong_joints("/body", (*joints, "elbow"), joints)
    assert "also moves 'elbow'" in bench.look(DIRECTION, (1, 1, 0)).message
    bench.arbiter.stop(bench.now_s)
    assert bench.sent == []


@pytest.mark.parametrize(
    ("mode", "its_joints", "words"),
    [
        ("", [], "has no group 'camera'"),
        ("velocity", ["pan", "tilt"], "in velocity mode"),
        ("position", ["waist", "shoulder"], "and not 'pan', 'tilt'"),
        ("position", ["waist", "pan", "tilt"], "also moves 'waist'"),
    ],
)
def test_a_group_that_would_misread_the_set_points_is_named(mode, its_joints, words):
    assert words in wrong_group("camera", mode, its_joints, ("pan", "tilt"))
    assert not wrong_group("camera", "position", ["tilt", "pan"], ("pan", "tilt"))
