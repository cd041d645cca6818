"""A lens straight ahead of the pivot, of which the learner is told nothing."""

import pytest
from heads import marks, small_head, taught

from learn_to_look.simulator import FURNITURE, Panel, Room


@pytest.mark.parametrize("seed", [0, 2])
def test_its_parallax_is_not_taken_for_a_drive(seed):
    head = small_head(seed=seed, lens_offset_m=(0.05, 0, 0))
    learner = taught(head, 20, seed=seed // 2)
    assert not learner.changes
    assert learner.belief.focal_px == pytest.approx(head.lens.focal_px, rel=0.01)


def test_a_short_offset_is_not_taken_for_the_usual_one():
    head = small_head(Room(furniture=FURNITURE), 1, size=(640, 480), lens_offset_m=(0.01, 0, 0))
    assert taught(head, 20).belief.focal_px == pytest.approx(head.lens.focal_px, rel=0.01)


def test_the_guess_holds_through_a_long_stay_and_is_stated_as_one():
    room = Room(panels=(Panel(0, 0.5, 0.3), Panel(50, 0.5), Panel(-45, 0.5)))
    head = small_head(room, lens_offset_m=(0.04, 0, 0))
    learner = taught(head, 50)
    focal = learner.summary()[0]
    assert abs(focal.value - head.lens.focal_px) < 0.01 * focal.value < focal.sigma
    assert marks(learner, head).median_ratio < 1.6
