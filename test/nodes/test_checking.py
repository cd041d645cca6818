"""The check of a running head."""

import numpy as np
from robot import Robot

from learn_to_look.cli import main
from learn_to_look.nodes.client import HeadClient
from learn_to_look.simulator import CAMERA_FRAME

URDF = {"camera_frame": CAMERA_FRAME}


def test_a_check_needs_no_calibration_and_learns_nothing(ros, capsys):
    simulator = {"head": "service", "furnished": True}
    robot = Robot(ros, simulator=simulator, estimator=URDF, saccade_planner=URDF)
    robot.wait_until_at_rest()
    start = robot.true_angles()
    assert main(["check"]) == 1  # this head is assembled by hand, and its URDF is the drawing
    assert "The robot's own URDF" in capsys.readouterr().out
    assert not robot.alpha[-1].calibrated
    assert np.abs(robot.true_angles() - start).max() < 0.02

    assert robot.calibrate().success
    learned = robot.alpha[-1].mean
    with HeadClient() as head:
        outcome = head.check()
        assert "No such file" in head.check(calibration_file="/nowhere.npz").message
    drawn, calibrated = outcome.predictions
    assert outcome.success and drawn.objection and calibrated.miss_px < drawn.miss_px
    assert robot.alpha[-1].mean == learned


def test_a_head_with_nothing_to_check_does_not_move(ros, capsys):
    robot = Robot(ros)
    robot.wait_until_at_rest()
    start = robot.true_angles()
    assert main(["check"]) == 1 and "nothing to check" in capsys.readouterr().err
    assert np.allclose(robot.true_angles(), start, atol=0.005)
