"""Who has the head, on a scripted clock."""

import pytest

from learn_to_look.control.requests import Status
from learn_to_look.testing.bench import DIRECTION, PIXEL


def set_off(bench):
    look = bench.start_look(DIRECTION, (1, 1, 0), max_speed_rad_s=0.2)
    bench.run(0.5)
    return look


@pytest.mark.parametrize("feedback", [True, False])
def test_stop_holds_although_its_first_hold_is_lost(make_bench, feedback):
    bench = make_bench(feedback=feedback)
    look = set_off(bench)
    bench.obeys = False
    bench.arbiter.stop(bench.now_s)
    bench.obeys = True
    bench.run(2)
    assert look.status is bench.look(PIXEL, (10, 10)).status is Status.STOPPED
    assert bench.head.servos.shafts[0] < 0.2
    assert not bench.timed.moving(bench.now_s)


def test_a_hold_that_is_obeyed_is_sent_once(bench):
    set_off(bench)
    bench.arbiter.stop(bench.now_s)
    bench.run(1.5)
    assert len(bench.sent) == 2


def test_of_many_looks_at_once_each_is_answered_and_the_last_is_served(bench):
    looks = [bench.start_look(DIRECTION, (1, 0.01 * n, 0)) for n in range(30)]
    assert bench.finish(looks[-1]).status is Status.REACHED
    assert {look.status for look in looks[:-1]} == {Status.PREEMPTED}


def test_a_dry_run_disturbs_nothing(bench):
    look = set_off(bench)
    assert bench.look(DIRECTION, (1, -1, 0), dry_run=True).status is Status.PLANNED
    assert (look.status, len(bench.sent)) == (None, 1)


def test_a_stalled_joint_is_named_and_kept_away_from_until_resume(make_bench):
    bench = make_bench(bracket=((-1, 0.3), (-1, 1)))
    assert bench.look(DIRECTION, (1, 1, 0)).message.startswith("pan is at 0.30 rad")
    assert bench.look(DIRECTION, (1, 1, 0)).status is Status.UNREACHABLE
    bench.arbiter.resume()
    assert bench.look(DIRECTION, (1, 1, 0), dry_run=True).status is Status.PLANNED


def test_a_late_fault_from_the_move_before_leaves_no_obstacle(bench):
    """As after an adapter is plugged in again: only image_subscriber counts it to this move."""
    look = set_off(bench)
    bench.detectors[0].fault("pan", "plug the adapter in")
    assert bench.finish(look).status is Status.FAULT
    assert bench.look(DIRECTION, (1, 1, 0)).status is Status.REACHED


def test_a_head_that_another_node_moves_is_left_alone_and_its_way_noted(bench):
    for posture in ((0.4, 0.0), (0.2, 0.1)):
        bench.timed.command(posture, bench.now_s)
        bench.run(0.4)
    bench.run(2)
    assert bench.sent == []
    assert bench.state.head.move.posture == pytest.approx((0.2, 0.1), abs=0.002)
    assert bench.state.head.move.trail[-2, 0] > 0.3
