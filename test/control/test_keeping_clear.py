"""An arm's commander keeps to its clearance, and that follows whoever else moves the arm."""

import numpy as np
import pytest
from wrists import farthest_m, new_learner, wrist

from learn_to_look.control.actuators import Actuator
from learn_to_look.control.commander import Commander
from learn_to_look.control.keeping_clear import ArmGuard
from learn_to_look.description.links import Links
from learn_to_look.testing.wrist import JOINTS, START
from learn_to_look.timing.ramps import Caps
from learn_to_look.timing.trajectory import Trajectory

FAR = START + np.array([0, 1.0, 0, 0, 0, 0])


class Sent(Actuator, list):
    def send(self, command, now_s):
        self.append(command)


def rest_at(head, posture, now_s):
    head.note_joints(JOINTS, posture, now_s)
    head.under_way = False
    head.note_rest(now_s)


def commander(**fields):
    arm = new_learner().description
    guard, caps = ArmGuard(Links(arm), 0.1, **fields), Caps(np.full(6, 0.3))
    head = Commander(JOINTS, arm.limits, caps, 0.035, Sent(), lambda *_: None, guard)
    rest_at(head, START, 1.0)
    return head


def test_no_number_of_moves_leads_out_even_if_the_arm_sags_after_each():
    head = commander()
    for now_s in range(1, 100, 10):
        head.go(FAR, 0, now_s)
        rest_at(head, np.add(head.move.posture, (0, 0.02, 0, 0, 0, 0)), now_s + 10)
    assert 0.07 < farthest_m(wrist(), [START, head.move.posture]) < 0.1


def test_a_pursuit_waits_at_the_edge():
    head = commander()
    head.glide(Trajectory(np.array([1.0, 1.3]), np.array([START, START + 0.02])), 0, 1.0)
    head.glide(Trajectory(np.array([1.1, 5.0]), np.array([START, FAR])), 0, 1.1)
    assert [command.is_hold for command in head.actuator] == [False, True]


def test_a_pursuit_cannot_go_on_from_where_its_refused_plans_would_have_led():
    head = commander()
    head.adopt(START[None], 0.5)
    for now_s, postures in ((1.0, [START, FAR]), (2.0, [FAR, FAR])):
        plan = Trajectory(now_s + np.array([0, 0.3]), np.array(postures))
        head.joints.command(plan)  # as Pursuit.plan does
        head.glide(plan, 0, now_s)
        assert head.joints.commanded.at(now_s + 1) == pytest.approx(START)
    assert not head.actuator


def test_an_arm_that_seems_to_race_is_not_braked_beyond_its_clearance():
    head = commander()
    head.caps = Caps(np.full(6, 2.0))
    head.go(FAR, 0, 1.0)
    head.note_joints(JOINTS, START, 3.0)  # late reports, which come in a burst
    head.note_joints(JOINTS, START + np.array([0, 0.06, 0.06, 0, 0, 0]), 3.02)
    head.note_joints(JOINTS, START + np.array([0, -0.06, -0.06, 0, 0, 0]), 3.12)
    head.halt(3.12)
    assert farthest_m(wrist(), [START, head.move.posture]) < 0.1


def test_the_clearance_is_around_where_somebody_else_put_the_arm():
    head = commander()
    head.go(START + 0.02, 0, 1.0)
    rest_at(head, START + 0.02, 5.0)
    rest_at(head, elsewhere := START - (0, 0.15, 0, 0, 0, 0), 10.0)
    assert head.guard.clearance.start == pytest.approx(elsewhere)


def test_an_arm_that_lags_or_stalls_has_not_been_put_elsewhere():
    head = commander()
    head.go(FAR, 0, 1.0)
    halfway = (START + head.move.posture) / 2
    for position, now_s in [(halfway, 2.0), (halfway, 9.0)]:
        rest_at(head, position, now_s)
    head.halt(9.0)
    for position, now_s in [(halfway, 9.1), (2 * halfway - START, 9.6), (halfway, 12.0)]:
        rest_at(head, position, now_s)
    assert head.guard.clearance.start == pytest.approx(START)


def test_looks_are_free_within_limits_that_the_user_gave():
    head = commander(bounds_looks=False)
    head.go(FAR, 0, 1.0)
    assert head.move.posture == pytest.approx(FAR)
