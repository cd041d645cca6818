"""A calibration made without ROS, so that most of these tests need not wait for one."""

import shutil
from dataclasses import replace

import pytest

from learn_to_look import Learner, Settings
from learn_to_look.simulator import HEADS, Head


@pytest.fixture(scope="session")
def calibration(tmp_path_factory):
    """Of the head that `Robot` simulates. Its limits differ from the planner's default window."""
    head = Head(replace(HEADS["smart"], size=(320, 240)), seed=9)
    learner = Learner(limits=((-0.9, 0.9), (-0.4, 0.4)), settings=Settings(forward_posture=(0, 0)))
    for _ in range(20):
        posture = learner.next_posture()
        learner.observe(head.look(posture), posture)
    path = tmp_path_factory.mktemp("calibration") / "calibration.npz"
    learner.save(path)
    return path


@pytest.fixture
def saved(calibration, tmp_path):
    """The estimator's parameters for starting from a copy of that calibration."""
    return {"calibration_file": shutil.copy(calibration, tmp_path)}
