"""The paper's model on the world that it imagines."""

import cv2
import numpy as np
import pytest
from heads import teach

from learn_to_look import Learner, Settings
from learn_to_look.simulator import SlidingPicture


@pytest.fixture(scope="module")
def run():
    world, learner = SlidingPicture(), Learner("planar")
    return world, learner, teach(learner, world, 400)


def test_alpha_is_within_one_percent(run):
    world, learner, _ = run
    alpha = learner.belief.mean.reshape(2, 3)
    errors = np.linalg.norm(alpha[:, :2] - world.alpha, axis=0)
    assert (errors < 0.01 * np.linalg.norm(world.alpha, axis=0)).all()
    assert np.abs(alpha[:, 2]).max() < 1
    assert learner.calibrated and learner.camera is None and learner.progress().done


def test_intention_and_inference_converge_as_in_figure_five(run):
    fixations = run[2][1:]
    gaps = [np.linalg.norm(each.intended.shift_px - each.inferred.shift_px) for each in fixations]
    assert np.mean(gaps[-50:]) < 1.5 < np.mean(gaps[:5])
    assert all(each.inferred.g > each.intended.g - 1 for each in fixations)
    intended = [each.intended.g for each in fixations]
    assert np.mean(intended[-50:]) > np.mean(intended[:5])


def test_inverting_alpha_centres_a_pixel(run):
    world, learner, _ = run
    posture = learner.gaze.posture
    pixel = np.array([79.5, 59.5]) - world.alpha @ (0.08 * np.sign(0.5 - posture))
    aim = learner.aim_at_pixel(*pixel)
    assert aim.reachable
    assert pixel + world.alpha @ (aim.posture - posture) == pytest.approx([79.5, 59.5], abs=1.5)


def test_the_view_is_predicted_before_the_move(run):
    world, learner, _ = run
    posture = learner.gaze.posture + 0.05 * np.sign(0.5 - learner.gaze.posture)
    grey = [
        cv2.cvtColor(each, cv2.COLOR_BGR2GRAY).ravel()
        for each in (learner.predicted_view(posture), world.look(posture))
    ]
    assert np.corrcoef(grey)[0, 1] > 0.95


def test_the_mosaic_outgrows_the_picture_and_maps_back_to_it(run):
    learner = run[1]
    panorama = learner.panorama()
    assert panorama.colour.shape[1] > 400 and 0.5 < panorama.seen.mean() < 1
    corner = learner.gaze.pose[:2] - learner.snapshot()["mosaic_corner"]
    pixel = learner.belief.pixel(learner.gaze, panorama.grid.direction(*corner))
    assert pixel == pytest.approx([0, 0], abs=1e-6)


def test_features_are_pluggable(tmp_path):
    def crossed(action):
        return np.array([action[0] + action[1], action[0] - action[1]])

    world, learner = SlidingPicture(), Learner("planar", features=crossed)
    teach(learner, world, 80)
    alpha = learner.belief.mean.reshape(2, 2) @ [[1, 1], [1, -1]]
    assert alpha == pytest.approx(world.alpha, abs=12)
    learner.save(tmp_path / "own.npz")
    with pytest.raises(ValueError, match="other features"):
        Learner.load(tmp_path / "own.npz")
    assert Learner.load(tmp_path / "own.npz", crossed).belief.features is crossed


def test_it_has_no_information_to_explore_by():
    with pytest.raises(ValueError, match="Brownian"):
        Learner("planar", settings=Settings(exploration="information"))
