"""Inverse kinematics for necks with joints to spare, on the geometry of their URDFs alone."""

from dataclasses import replace

import numpy as np
import pytest

from learn_to_look import Learner
from learn_to_look.planning import planner_for
from learn_to_look.planning.targets import Target
from learn_to_look.simulator import HEADS, Head
from learn_to_look.simulator.spec import CameraSpec, JointSpec

AXES = {"y": (0, 0, 1), "p": (0, 1, 0), "r": (1, 0, 0)}
REACH_RAD = {"y": 0.75, "p": 0.45, "r": 0.3}


def planner_of(order):
    """For a chain of yaw, pitch and roll joints in that order, 6 cm apart."""
    names = ["", *(f"joint_{index}" for index in range(len(order)))]
    joints = tuple(
        JointSpec(name, parent, AXES[kind], (0, 0, 0.06))
        for name, parent, kind in zip(names[1:], names, order, strict=False)
    )
    limits = tuple((-REACH_RAD[kind], REACH_RAD[kind]) for kind in order)
    camera = CameraSpec("camera", names[-1], (0.07, 0.03, 0.08))
    gears = {"gain": (1.0,) * len(order), "curvature": (0.0,) * len(order)}
    head = Head(replace(HEADS["neck"], joints=joints, cameras=(camera,), limits=limits, **gears))
    learner = Learner.from_urdf(head.urdf(), head.chain.joints, head.chain.cameras)
    return planner_for(learner.belief, limits)


@pytest.mark.parametrize("order", ["ypr", "pry", "ypry", "rpy", "yrpyp"])
def test_whatever_some_posture_looks_at_is_reached_from_any_other(order):
    planner, rng = planner_of(order), np.random.default_rng(0)
    for start, goal in rng.uniform(*0.95 * planner.limits.T, (100, 2, len(order))):
        pose = planner.belief.optical_pose(planner.gaze_at(goal))
        target = Target.at_point(pose[:3] @ (0, 0, rng.uniform(0.4, 3), 1))
        assert planner.aim(planner.gaze_at(start), target).reachable, (start, goal)
