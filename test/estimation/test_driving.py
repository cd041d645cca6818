"""A base that drives costs the room, and never the calibration."""

import cv2
import numpy as np
import pytest
from heads import described, look, marks

pytestmark = pytest.mark.slow


def wander(head, rng):
    """A short drive that tends back to the middle of the room."""
    home = 0.3 * head.to_base((0, 0, 0))[:2]
    head.drive(*home + rng.uniform(-0.1, 0.1, 2), rng.choice([1, 5, 40]) * rng.uniform(-1, 1))


@pytest.mark.parametrize("odometry", [False, True], ids=["by pictures", "by odometry"])
def test_looks_between_drives_land_and_are_confirmed(calibrated, odometry):
    learner, head = calibrated
    focal_px, rng, misses_deg, confirmed = learner.belief.focal_px, np.random.default_rng(0), [], 0

    def go(posture):
        learner.observe(head.look(posture), posture, base_pose=head.base_pose if odometry else None)
        assert learner.calibrated and not learner.fault

    for _ in range(12):
        wander(head, rng)
        go(rng.uniform((-0.7, -0.2), (0.7, 0.2)))
        pixel = rng.uniform((60, 50), (260, 190))
        point = head.point_at_pixel(pixel)
        go(learner.aim_at_pixel(*pixel).posture)
        misses_deg.append(head.miss_deg(point))
        if (found := learner.find_target()) is not None:
            assert found == pytest.approx(head.pixel_of_point(point), abs=1.5)
            confirmed += 1
    assert confirmed >= 10 and max(misses_deg) < 0.4
    assert learner.belief.focal_px == pytest.approx(focal_px, rel=0.003)
    assert marks(learner, head).ratio < 1.6


def test_a_short_drive_that_leaves_the_room_in_its_place_teaches_nothing_false():
    focal_changes = []
    for seed, step_m in enumerate([(0.06, 0), (0, 0.06), (-0.05, 0.04)]):
        learner, head = described(24, seed=seed)
        look(learner, head, (0.0, 0.2))
        before, changes = learner.belief, learner.changes
        head.drive(*step_m, 0)
        assert not look(learner, head, (0.05, 0.25)).learned
        for posture in [(0.3, 0.2), (0.1, 0.4), (-0.2, 0.3)]:
            assert look(learner, head, posture).learned
        assert learner.changes == changes + 1 and not learner.alarmed
        focal_changes.append(abs(learner.belief.focal_px / before.focal_px - 1))
    assert np.mean(focal_changes) < 0.002


def test_two_eyes_take_no_drive_for_their_own_noise_or_for_a_change_of_the_head():
    learner, head = described(12, "humanoid")
    noise, rng = learner.belief.noise_variances, np.random.default_rng(0)
    for _ in range(10):
        wander(head, rng)
        look(learner, head, rng.uniform(*0.7 * np.transpose(head.limits)))
        pixel = rng.uniform((80, 70), (240, 170))
        point = head.point_at_pixel(pixel)
        aim = learner.aim_at_pixel(*pixel)
        look(learner, head, aim.posture)
        assert head.miss_deg(point) < 1.5 or not aim.reachable
    assert np.all(learner.belief.noise_variances < 3 * noise)


def test_the_gaze_on_the_robot_does_not_follow_a_turn_of_the_base(calibrated):
    learner, head = calibrated
    point = np.array([2.0, 0.5, 0.2])
    before = learner.aim_at_point(point).posture
    head.turn_base(15)
    for posture in [(0.1, 0.0), (0.3, 0.1), (0.0, -0.1)]:
        learner.observe(head.look(posture), posture)
        assert learner.aim_at_point(point).posture == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize("blur_px", [1.7, 1.9, 2.1])
def test_a_blurred_frame_does_not_take_a_turn_of_the_base_for_the_heads(calibrated, blur_px):
    learner, head = calibrated
    head.turn_base(1.5)
    learner.observe(cv2.GaussianBlur(head.look((0, 0)), (0, 0), blur_px), (0, 0))
    point = head.point_at_pixel((200, 100))
    head.move(learner.aim_at_pixel(200, 100).posture)
    assert head.miss_deg(point) < 0.4


@pytest.mark.parametrize("pose", [np.eye(3), np.full((4, 4), np.nan)])
def test_what_is_no_pose_is_refused(calibrated, pose):
    learner, head = calibrated
    with pytest.raises(ValueError, match="base_pose"):
        learner.observe(head.capture(), (0, 0), base_pose=pose)
