"""Lasting changes are noticed and recovered from. Passing ones are not taken for them."""

from dataclasses import replace

import numpy as np
import pytest
from heads import SHIFT, focal_error, marks, small_head, taught, teach

from learn_to_look import Learner, Quality
from learn_to_look.simulator import HEADS, Head, Room

pytestmark = pytest.mark.slow

CHANGES = {
    "pan horn": lambda head: head.slip_horn(0, 5),
    "tilt horn": lambda head: head.slip_horn(1, 5),
    "loose horns": lambda head: setattr(head.servos, "_backlash", np.radians(1)),
    "nudged": lambda head: head.remount((3, 2, -1)),
    "remounted": lambda head: head.remount((90, -4, 3)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_twenty_fixations_mend_a_change(calibrated, change):
    learner, head = calibrated
    change(head)
    statuses = []
    for _ in range(20):
        teach(learner, head, 1)
        statuses.append(learner.status)
    assert any("changed" in each for each in statuses)
    assert learner.changes == 1 and learner.verified and not learner.alarmed
    assert marks(learner, head).ratio < 1.6


@pytest.mark.parametrize("names", [("hobby", "smart"), ("smart", "hobby")], ids=" to ".join)
def test_another_head_whose_other_servo_pans_is_learned_anew(names):
    limits = (-0.6, 0.6), (-0.35, 0.35)
    old, new = (
        Head(replace(HEADS[name], size=(320, 240), limits=limits), seed=SHIFT) for name in names
    )
    learner = taught(old, 14)
    teach(learner, new, 35)
    assert learner.verified and learner.progress().done
    assert focal_error(learner, new)[0] < 0.005
    assert marks(learner, new).honest_share >= 0.8


@pytest.mark.parametrize(("seed", "heading_deg"), [(1, -70), (7, -36)])
def test_a_slipped_tilt_is_mended_though_stripes_still_match_where_they_were(seed, heading_deg):
    head = small_head(Room(heading_deg=heading_deg), seed, centre_offset_px=(2, -1.5))
    learner = taught(head, 40, seed=seed)
    head.slip_horn(1, 5)
    teach(learner, head, 20)
    assert learner.verified and marks(learner, head).ratio < 1.6


@pytest.mark.parametrize("angle_deg", [12, 150])
def test_a_turned_base_costs_the_mosaic_and_not_the_motor_model(calibrated, angle_deg):
    learner, head = calibrated
    head.turn_base(angle_deg)
    for _ in range(18):
        teach(learner, head, 1)
        assert learner.calibrated
    assert learner.changes == 1 and learner.verified and learner.coverage.fixations < 18
    assert marks(learner, head).ratio < 1.5


def test_a_backlash_that_has_gone_is_relearned_though_each_miss_lies_within_the_old_one():
    """As after a horn has been tightened, or after a false link has passed for play."""
    head = small_head(backlash_deg=2.0)
    learner = taught(head)
    head.servos._backlash = np.radians(0.1)
    teach(learner, head, 24)
    assert np.degrees(learner.belief.motors.gears.half_backlash) == pytest.approx(
        [0.1] * 2, abs=0.1
    )
    assert marks(learner, head).ratio < 1.6


def test_moves_that_the_learner_is_not_told_of_do_not_cost_it_the_backlash():
    head, rng = small_head(backlash_deg=2.0), np.random.default_rng(0)
    learner, seen = taught(head), []
    for _ in range(30):
        head.move(rng.uniform(*np.transpose(head.limits)))
        seen += teach(learner, head, 1)
    assert any(each.quality is Quality.DISPLACED for each in seen) and not learner.changes
    assert np.degrees(learner.belief.motors.gears.half_backlash) == pytest.approx([1, 1], abs=0.1)


def test_someone_in_front_of_the_lens_is_no_change(calibrated):
    learner, head = calibrated
    stranger = head.look((1.0, 0.3))[::-1].copy()
    for posture in np.repeat(np.linspace(-0.3, 0.3, 5), 4):
        head.move((posture, 0))
        assert not learner.observe(stranger, (posture, 0)).trusted
    assert all(each.trusted for each in teach(learner, head, 4))
    assert not learner.changes and learner.verified


@pytest.mark.parametrize("servo", [0, 1], ids=["pan", "tilt"])
def test_a_frozen_learner_reports_a_change_and_keeps_its_model(calibrated, servo):
    learner, head = calibrated
    mean = learner.belief.mean
    head.slip_horn(servo, 5)
    result = marks(learner, head)
    assert learner.belief.mean is mean and result.honest_share >= 0.85
    if servo:  # a slip of the pan shows just as a turn of the base does
        assert learner.alarmed and not learner.verified
    # A target placed by the pictures would be missed by some 80 floors. A slip of the tilt also
    # turns the pan's axis in the picture, which no frozen model can know.
    assert result.ratio < (3, 15)[servo]


def test_the_old_model_serves_and_is_saved_until_a_remount_has_been_learned(calibrated, tmp_path):
    learner, head = calibrated
    mean = learner.belief.mean
    head.remount((90, -4, 3))
    marks(learner, head, 8)  # which does not learn
    assert learner.alarmed and not learner.verified and "serves until" in learner.status
    learner.save(tmp_path / "head.npz")
    assert np.array_equal(Learner.load(tmp_path / "head.npz").belief.mean, mean)
    for _ in range(20):
        teach(learner, head, 1)
        assert learner.calibrated
    assert learner.verified
