import numpy as np
import pytest

from learn_to_look.geometry.rotations import exp, rigid
from learn_to_look.timing.poses import PoseHistory
from learn_to_look.timing.trajectory import PostureHistory, Trajectory


def driving(time_s):
    return rigid(exp(np.array([0, 0, 0.4 * time_s])), np.array([0.3 * time_s, 0, 1]))


def test_poses_are_interpolated_carried_on_for_a_moment_and_then_unknown():
    history = PoseHistory()
    assert history.at(0.0) is None
    for time_s in np.arange(0, 10.01, 0.05):
        history.add(time_s, driving(time_s))
    for time_s in (7.0, 9.123, 10.3):
        assert history.at(time_s) == pytest.approx(driving(time_s))
    assert history.at(11.0) == pytest.approx(driving(10.5))
    assert history.at(12.0) is history.at(2.0) is None


def test_a_later_command_replaces_the_rest_of_an_earlier_one():
    history = PostureHistory()
    history.extend(Trajectory(np.array([0.0, 10.0]), np.array([[0.0, 0.0], [10.0, -10.0]])))
    history.extend(Trajectory(np.array([8.0, 9.0]), np.array([[8.0, -8.0], [7.0, -8.0]])))
    assert history.at([5.0, 8.5, 20.0]).tolist() == [[5, -5], [7.5, -8], [7, -8]]
