"""Nodes that die."""

import numpy as np
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import FreeEnergy
from learn_to_look_interfaces.srv import LookAt
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.nodes.common.clock import nanoseconds

Ask, Answer = LookAt.Request, LookAt.Response


def test_each_node_is_killed_during_a_calibration_and_started_again(ros):
    robot = Robot(ros)
    sent = robot.listen(JointTrajectory, "joint_trajectory")
    energies = robot.listen(FreeEnergy, "free_energy")
    causes = {
        "estimator": "the estimator is silent",
        "image_subscriber": "no frames arrive",
        "simulator": "no frames arrive",
        "saccade_planner": None,
    }
    for name, cause in causes.items():
        robot.wait_for_diagnosis("saccade_planner", "idle")
        moves, handle = len(sent), robot.start_calibration(accuracy_rad=1e-6)
        ros.wait_until(lambda moves=moves: len(sent) > moves + 1, "two moves")
        robot.nodes[name].kill()
        if cause:
            result = robot.outcome(handle)
            assert (result.success, cause in result.message) == (False, True), result.message
        robot.nodes[name].start()
    robot.wait_for_diagnosis("saccade_planner", "idle")
    assert robot.calibrate().success
    assert robot.look(kind=Ask.DIRECTION, x=1.0).moves == 1
    assert robot.look_at_pixel(100, 80)[1] < 0.4
    assert all((np.abs(each.points[0].positions) <= (0.6, 0.35)).all() for each in sent)
    moving = {nanoseconds(frame.header.stamp) for frame in robot.truth if frame.in_motion}
    assert not moving & {nanoseconds(each.header.stamp) for each in energies if each.learned}


def test_stop_outlives_the_planner_and_so_does_resume(ros, saved):
    robot = Robot(ros, estimator=saved)
    for service, moves in (("stop", 0), ("resume", 1)):
        robot.wait_for_diagnosis("saccade_planner", "")
        robot.call(Trigger, service)
        assert robot.nodes["saccade_planner"].interrupt() == 0
        robot.nodes["saccade_planner"].start()
        robot.wait_for_diagnosis("saccade_planner", "idle" if moves else "stopped")
        answer = robot.look(kind=Ask.DIRECTION, x=1.0, y=0.2)
        assert (answer.status == Answer.STOPPED, answer.moves) == (not moves, moves)
