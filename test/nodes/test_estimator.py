"""The estimator keeps answering, keeps its calibration, and says how things stand."""

import sys
from pathlib import Path

import numpy as np
import pytest
from robot import Robot

# isort: split
from learn_to_look_interfaces.msg import FreeEnergy, Gaze
from learn_to_look_interfaces.srv import LookAt, ObservePoint, UseFile
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

from learn_to_look import Learner
from learn_to_look.nodes.estimator.state import LearnerState

Ask, Answer = LookAt.Request, LookAt.Response

SLOW = """
import os, sys, time
from learn_to_look import Learner
from learn_to_look.nodes.estimator import main

def slowed(work):
    def slowly(*arguments):
        is_at_rest = len(arguments) < 4 or not any(arguments[3])
        while is_at_rest and os.path.exists(sys.argv[1]):
            time.sleep(0.01)
        return work(*arguments)

    return slowly

setattr(Learner, sys.argv[2], slowed(getattr(Learner, sys.argv[2])))
main()
"""


def confirm(robot):
    robot.wait_until_at_rest()
    assert robot.calibrate().success
    robot.look(kind=Ask.DIRECTION, x=1.0)


@pytest.mark.parametrize("work", ["learn", "locate"])
def test_looks_go_on_while_work_lasts_longer_than_the_planners_patience(ros, saved, tmp_path, work):
    refit = tmp_path / "refit"
    file = f"calibration_file:={saved['calibration_file']}"
    ros.run([sys.executable, "-c", SLOW, str(refit), work, "--ros-args", "-p", file])
    robot = Robot(ros, estimator=None)
    fixations, gazes = robot.listen(FreeEnergy, "free_energy"), robot.listen(Gaze, "gaze")
    confirm(robot)
    ros.wait_until(lambda: fixations[-1].move_id == gazes[-1].move_id, "the last move's fixation")
    refit.touch()
    robot.look(kind=Ask.DIRECTION, x=1.0, y=0.1)
    learned, heard = len(fixations), len(gazes)
    saving = ros.call_async(UseFile, "save")
    ros.wait_until(lambda: len(gazes) > heard + 15, "three seconds of gazes")
    answer, miss_deg = robot.look_at_pixel(100, 150, tolerance_px=2.0)
    assert (answer.status, miss_deg < 0.5) == (Answer.REACHED, True)
    assert (len(fixations), saving.done()) == (learned, False)
    refit.unlink()
    assert ros.result(saving).success
    ros.wait_until(lambda: fixations[-1].move_id == gazes[-1].move_id, "the fixation that waited")


def test_each_state_is_logged_once_and_a_reset_can_be_undone(ros, saved):
    path, robot = Path(saved["calibration_file"]), Robot(ros, estimator=saved)
    estimator = robot.nodes["estimator"]
    robot.wait_for_diagnosis("estimator", "not yet confirmed")
    confirm(robot)
    status = robot.wait_for_diagnosis("estimator", "calibrated, and confirmed")
    assert "frames of 320x240" in {each.key: each.value for each in status.values}["lens"]
    assert robot.call(UseFile, "save").success and robot.call(UseFile, "save").success
    assert estimator.log.count("calibrated, and confirmed") == 1
    assert estimator.log.count(f"saved the calibration to {path}") == 1

    parameters = path.with_name("head.yaml")
    parameters.write_text("/**: {ros__parameters: {}}")
    assert not robot.call(UseFile, "export_camera_info", path=str(parameters)).success
    assert "needs metres" in robot.call(UseFile, "export_urdf").message
    assert not robot.call(ObservePoint, "observe_point", u=1.0, v=np.nan).success
    path.with_name("loop").symlink_to("loop")
    for service in ("save", "load"):
        assert "loop" in robot.call(UseFile, service, path=str(path.with_name("loop"))).message

    kept = robot.call(Trigger, "reset").message.split("load ")[1]
    ros.wait_until(lambda: not robot.alpha[-1].calibrated, "a fresh start")
    assert robot.calibrate().success
    ros.wait_until(path.exists, "the new calibration to be saved at once")
    assert Learner.load(kept).fixations > 20
    replaced = robot.call(UseFile, "load", path=kept).message.split("to go back, load ")[1]
    assert replaced != kept and Learner.load(replaced).calibrated
    assert parameters.read_text() == "/**: {ros__parameters: {}}"


def test_a_passing_fault_is_named_and_costs_nothing(ros, saved):
    limits = {"lower_limits_rad": [-0.9, -0.4], "upper_limits_rad": [0.9, 0.4]}
    robot = Robot(
        ros,
        simulator={"joint_reports": "none"},
        estimator={**saved, "save_period_s": 0.5},
        saccade_planner={"feedback": False, **limits},
    )
    ros.wait_until(lambda: robot.alpha and robot.truth, "the nodes")
    first = robot.look(kind=Ask.DIRECTION, x=1.0)
    assert first.moves == 1, first.message
    confirm(robot)
    sides = [-0.3, 0.3, -0.2, 0.25] * 3
    for fault, word in [
        ("freeze_camera", "frozen"),
        ("kill_servo", "power and horn"),
        ("block_lens", "lens"),
    ]:
        robot.call(SetBool, f"simulator/{fault}", data=True)
        for side in sides:
            answer = robot.look(kind=Ask.DIRECTION, x=1.0, y=side, z=side / 3)
            assert answer.status != Answer.REACHED
            if word in answer.message:
                break
        assert (answer.status, word in answer.message) == (Answer.FAULT, True)
        robot.call(SetBool, f"simulator/{fault}", data=False)
        answers = (robot.look(kind=Ask.DIRECTION, x=1.0, y=-side, z=side / 3) for side in sides)
        assert any(answer.status == Answer.REACHED for answer in answers)
        assert robot.look_at_pixel(120, 140)[1] < 0.4
    assert all(alpha.calibrated for alpha in robot.alpha)
    for ending in ("", ".previous"):
        assert Learner.load(saved["calibration_file"] + ending).calibrated


def test_it_learns_from_a_head_that_another_node_commands(ros):
    robot = Robot(ros, remap={"simulator": {"commands": "theirs"}})
    ours, fixations = (
        robot.listen(JointTrajectory, "joint_trajectory"),
        robot.listen(FreeEnergy, "free_energy"),
    )
    joints, theirs = (
        robot.listen(JointState, "joint_states"),
        ros.publisher(Float64MultiArray, "theirs"),
    )
    # That one is taken unasked, maybe before `fixations` is heard. `alpha` is latched.
    ros.wait_until(lambda: joints and robot.alpha and robot.alpha[-1].move_id, "a first fixation")
    rng, posture = np.random.default_rng(0), np.zeros(2)
    while not robot.alpha[-1].calibrated:
        assert len(fixations) < 30
        count, posture = (
            len(fixations),
            0.7 * posture + rng.choice([-1, 1], 2) * rng.uniform(0.1, 0.2, 2),
        )
        theirs.publish(Float64MultiArray(data=posture.tolist()))
        ros.wait_until(lambda count=count: len(fixations) > count, "a fixation")
    assert not ours
    assert robot.look_at_pixel(120, 140)[1] < 0.6


def test_a_file_with_an_endless_joint_gives_the_other_nodes_one_turn_of_it():
    state = LearnerState.of(Learner(limits=((-np.inf, np.inf), (-0.5, 0.5))), "head_base")
    assert state.limits == ((-np.pi, np.pi), (-0.5, 0.5))
