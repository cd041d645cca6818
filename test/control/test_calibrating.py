"""Calibration goals, on a scripted clock."""

from heads import small_head

from learn_to_look import Learner
from learn_to_look.control.requests import Status
from learn_to_look.testing.bench import DIRECTION, Bench


def test_a_head_calibrates_from_nothing_and_fills_its_mosaic_to_the_end():
    head = small_head(limits=((-0.5, 0.5), (-0.25, 0.25)))
    bench = Bench(Learner(limits=head.limits), head, frame_s=1 / 15)
    for kind in (0, 1):
        goal = bench.finish(bench.start_calibration(kind=kind), 120)
        assert (goal.status, goal.feedback[-1].progress) == (Status.REACHED, 1), goal.message
    assert abs(head.servos.shafts).max() < 0.002


def test_a_calibrated_head_still_moves_both_joints_before_it_says_so(bench):
    goal = bench.finish(bench.start_calibration())
    assert (goal.status, goal.fixations > 0) == (Status.REACHED, True)
    assert (abs(bench.sent[0].postures[-1]) > 0.06).all()


def test_a_dead_servo_is_named(bench):
    bench.head.kill_servo(1)
    goal = bench.finish(bench.start_calibration())
    assert (goal.status, "tilt" in goal.message) == (Status.FAULT, True)


def test_it_waits_for_the_first_frame_but_not_for_ever(bench):
    bench.camera_runs = False
    bench.forget_the_nodes()
    assert "no frames arrive" in bench.finish(bench.start_calibration(), 16).message
    goal = bench.start_calibration()
    bench.run(8)
    bench.camera_runs = True
    assert bench.finish(goal).status is Status.REACHED


def test_a_look_is_served_between_its_moves(bench):
    goal = bench.start_calibration(accuracy_rad=1e-6)
    bench.run_until(lambda: bench.sent)
    assert bench.look(DIRECTION, (1, 0.1, 0), tolerance_px=2.0).status is Status.REACHED
    moves = len(bench.sent)
    bench.run_until(lambda: len(bench.sent) > moves)
    assert goal.status is None
