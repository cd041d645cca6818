"""People who walk about: links on them are dropped, and they are left out of later ones."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from heads import SHIFT, small_head, taught

from learn_to_look import Learner
from learn_to_look.geometry.rotations import exp


@pytest.fixture(scope="module")
def _stay():
    return taught(small_head(), 12)._model.stay


def with_walker(stay, keyframe, turn_deg):
    """As if all that the keyframe's links hold on to had walked so far."""
    lens, up = stay.belief.lens, stay.belief.R_base_world[2]
    turn = exp(np.radians(turn_deg) * up @ keyframe.R_world_camera)
    for index, link in enumerate(keyframe.links):
        pixels = lens.project(lens.rays(link.matches.pixels_b) @ turn)
        keyframe.links[index] = replace(
            link, matches=replace(link.matches, pixels_b=pixels), lost=link.matches
        )
    keyframe.R_world_camera = keyframe.R_world_camera @ turn


@pytest.mark.parametrize("turn_deg", [1.5, -4, 15])
def test_links_on_a_walker_are_dropped_and_bend_no_gain(_stay, turn_deg):
    stay = deepcopy(_stay)
    gains = stay.belief.motors.gains
    with_walker(stay, stay.room.keyframes[-1], turn_deg)
    stay.reconsider()
    stay.refit()
    assert not stay.room.keyframes[-1].links and stay.room.keyframes.linked > 7
    assert stay.belief.motors.gains == pytest.approx(gains, rel=0.003)


def test_a_keyframe_knows_which_of_its_parts_have_moved():
    head = small_head()
    learner, rng = Learner(limits=head.limits, seed=SHIFT), np.random.default_rng(SHIFT)
    for posture in ((0, 0), (0.03, 0.02)):
        frame = head.look(posture)
        frame[:, 120:200] = rng.integers(0, 255, (30, 10, 1)).repeat(8, 0).repeat(8, 1)
        learner.observe(frame, posture)
    first = learner._model.stay.room.keyframes[0]
    columns = np.broadcast_to(np.arange(first.moving.shape[1]), first.moving.shape)
    assert first.moving[(columns > 7) & (columns < 12)].mean() > 0.6
    assert first.moving[(columns < 5) | (columns > 14)].mean() < 0.35
