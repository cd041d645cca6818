"""A lens ahead of the pivot, of which the learner is told nothing. It passes for a longer one."""

import numpy as np
import pytest
from heads import focal_error, marks, small_head, taught

from learn_to_look.offline.simulation import trials
from learn_to_look.simulator import FURNITURE, Panel, Room

pytestmark = pytest.mark.slow

PANELS = Panel(0, 0.5, 0.3), Panel(50, 0.5), Panel(-45, 0.5)


@pytest.mark.parametrize(
    ("furniture", "ahead_m"),
    [((), 0.05), (FURNITURE, 0.03), (FURNITURE, 0.01)],
    ids=["bare", "furnished", "short"],
)
def test_the_focal_length_is_within_its_sigma_and_the_parallax_is_no_drive(furniture, ahead_m):
    errors = []
    for seed in range(4):
        head = small_head(
            Room(furniture=furniture, heading_deg=90 * seed), seed, lens_offset_m=(ahead_m, 0, 0)
        )
        learner = taught(head, 20, seed)
        errors.append(focal_error(learner, head))
        assert learner.calibrated and not learner.changes
        assert learner.panorama().seen.mean() > 0.3
    shares, sigmas = np.transpose(errors)
    assert np.sqrt(np.mean(shares**2)) < 0.01 and sigmas.max() < 3


def test_near_things_do_not_make_it_run_away_in_a_long_stay():
    ratios = []
    for seed in range(3):
        head = small_head(Room(panels=PANELS), seed, lens_offset_m=(0.04, 0, 0))
        learner = taught(head, 50, seed)
        share, sigmas = focal_error(learner, head)
        assert share < 0.02 and sigmas < 2  # unlearned, the panels would make it 8% longer
        ratios.append(marks(learner, head, 30).median_ratio)
    assert np.median(ratios) < 1.6


def test_a_true_depth_does_not_make_a_look_worse():
    """This lens is further ahead than the learner guesses, so its metres are not the room's."""
    head = small_head(Room(furniture=FURNITURE), lens_offset_m=(0.07, 0, 0.03))
    learner, misses = taught(head, 24), []
    for trial in trials(head, 20):
        learner.observe(trial.frame, trial.posture, learn=False)
        R_base_optical, origin = head.pose()
        depth_m = (head.point_at_pixel(trial.pixel) - origin) @ R_base_optical[:, 2]
        aims = learner.aim_at_pixel(*trial.pixel), learner.aim_at_pixel(*trial.pixel, depth_m)
        misses.append([trial.miss_deg(each.posture) for each in aims])
    without, stated = np.median(misses, 0)
    assert stated < 1.1 * without < 0.2
