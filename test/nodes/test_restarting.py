"""Nodes that die."""

import numpy as np
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import FreeEnergy
from learn_to_look_interfaces.srv import LookAt
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.nodes.common.clock import nanoseconds

Ask, Answer = LookAt.Request, LookAt.Response


def test_each_node_is_killed_during_a_calibration_and_started_again(ros):
    robot = Robot(ros, saccade_planner={"silence_s": 3.0})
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
