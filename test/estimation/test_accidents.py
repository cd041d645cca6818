"""Accidents of a robot that has a URDF and known points. None may leave it confidently wrong."""

from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from heads import (
    described,
    focal_error,
    marks,
    point_misses,
    show_points,
    small_head,
    taught,
    teach,
)

from learn_to_look import Learner
from learn_to_look.description import HeadDescription
from learn_to_look.estimation.view import View
from learn_to_look.simulator import Head

pytestmark = pytest.mark.slow

STILL = np.eye(4)  # odometry whose wheels never turn


@pytest.fixture(scope="module")
def _robot():
    learner, head = described(24)
    show_points(learner, head, 6)
    learner.observe(head.look((0, 0)), (0, 0), base_pose=STILL)
    return learner, head


@pytest.fixture
def robot(_robot):
    return deepcopy(_robot)


def look_around(learner, head, fixations, base_pose=STILL):
    statuses = []
    for _ in range(fixations):
        posture = learner.next_posture()
        learner.observe(head.look(posture), posture, base_pose=base_pose)
        statuses.append(learner.status)
    return " ".join(statuses)


def zoomed(head, share):
    half = np.tan(np.radians(head.spec.hfov_deg) / 2) / (1 + share)
    other = Head(replace(head.spec, hfov_deg=2 * np.degrees(np.arctan(half))), head.room)
    other.servos = head.servos
    return other


def knocked(head, rpy_deg):
    head.remount(tuple(np.add(head.spec.mount_rpy_deg, rpy_deg)))
    return head


def slipped(head, servo, angle_deg):
    head.slip_horn(servo, angle_deg)
    return head


ACCIDENTS = {
    "zoom of 1%": (lambda head: zoomed(head, 0.01), "zoom"),
    "zoom of 10%": (lambda head: zoomed(head, 0.1), "zoom"),
    "knock": (lambda head: knocked(head, (1, 2.5, -1)), "camera_optical_frame has been"),
    "hard knock": (lambda head: knocked(head, (25, 5, -5)), "camera_optical_frame has been"),
    "horn": (lambda head: slipped(head, 1, 5), "the horn of tilt"),
}


@pytest.mark.parametrize(("befall", "words"), ACCIDENTS.values(), ids=ACCIDENTS)
def test_an_accident_is_named_and_learned_in_15_fixations_and_costs_no_point(
    robot, befall, words, tmp_path
):
    learner, head = robot[0], befall(robot[1])
    assert words in look_around(learner, head, 15)
    assert learner.verified and learner.changes == 1
    learner.save(tmp_path / "head.npz")
    assert len(np.load(tmp_path / "head.npz")["known_point"]) == 6
    learner = Learner.load(tmp_path / "head.npz")
    look_around(learner, head, 3)
    share, sigmas = focal_error(learner, head)
    assert share < 0.005 and sigmas < 4
    misses_deg, sigmas = point_misses(learner, head)
    assert np.median(misses_deg) < 0.6 and sigmas.max() < 3  # by the URDF alone it is 2 degrees


@pytest.mark.parametrize("name", ["zoom of 10%", "knock", "horn"])
def test_until_it_is_learned_the_stated_error_covers_it(robot, name):
    learner, head = robot[0], ACCIDENTS[name][0](robot[1])
    look_around(learner, head, 1)  # this picture may show only edges, along which the head was hit
    for _ in range(4):
        look_around(learner, head, 1)
        aim = learner.aim_at_point(point := (1.5, 0.2, 1.2))
        twin = deepcopy(head)
        twin.move(aim.posture)
        assert twin.miss_deg(point) < 3 * np.degrees(aim.sigma_rad)
        seen = head.point_at_pixel((260, 60))
        aim = learner.aim_at_pixel(260, 60)
        twin = deepcopy(head)
        twin.move(aim.posture)
        assert twin.miss_deg(seen) < 3 * np.degrees(aim.sigma_rad)


def test_a_knock_is_exported_as_a_turn_of_the_mount_alone(robot):
    learner, head = robot
    before = learner.calibrated_urdf()
    look_around(learner, knocked(head, (3, 0, 0)), 15)
    first, second = (
        HeadDescription.from_urdf(text, head.chain.cameras).origins
        for text in (before, learner.calibrated_urdf())
    )
    turns_deg = np.degrees(
        np.linalg.norm(second[:, :3, :3] - first[:, :3, :3], axis=(1, 2)) / np.sqrt(2)
    )
    assert turns_deg == pytest.approx([0, 0, 3], abs=0.3)


@pytest.mark.parametrize("base_pose", [None, STILL], ids=["no odometry", "odometry stands still"])
def test_a_slipped_first_joint_passes_for_the_base_so_points_state_that_doubt(robot, base_pose):
    learner, head = robot
    look_around(learner, slipped(head, 0, 5), 8, base_pose)
    misses_deg, sigmas = point_misses(learner, head)
    assert learner.verified and misses_deg.min() > 3 and sigmas.max() < 2
    assert np.degrees(learner.aim_at_pixel(240, 80).sigma_rad) < 1  # a pixel's look is spared
    assert "7 of 7" in show_points(learner, head, 1)
    misses_deg, sigmas = point_misses(learner, head)
    assert misses_deg.max() < 0.6 and sigmas.max() < 3


def test_a_nudge_of_the_base_keeps_the_known_points_and_their_aim(robot, tmp_path):
    learner, head = robot
    head.turn_base(1)
    look_around(learner, head, 8)
    learner.save(tmp_path / "head.npz")
    assert len(np.load(tmp_path / "head.npz")["known_point"]) == 6
    assert point_misses(learner, head)[0].max() < 0.3


def test_drives_that_odometry_confirms_leave_the_points_as_sure_as_they_were(robot):
    learner, head = robot
    for _ in range(4):
        head.drive(0.05, 0.02, 10)
        look_around(learner, head, 3, head.base_pose.copy())
    assert point_misses(learner, head)[0].max() < 0.3
    assert np.degrees(learner.aim_at_point((1.5, 0.2, 1.2)).sigma_rad) < 0.25


def test_a_base_that_creeps_is_named_and_the_calibration_is_right_once_it_stands():
    learner, head = described(0)
    statuses = ""
    for _ in range(12):
        head.drive(0.01, 0, 0.5)
        statuses += look_around(learner, head, 1, None)
        assert not learner.progress().done
    assert "the base moves" in statuses
    while not ((progress := learner.progress()).done or progress.obstacle):
        teach(learner, head, 1)
    share, sigmas = focal_error(learner, head)
    assert progress.done and share < 0.01 and sigmas < 3.5
    assert marks(learner, head).median_ratio < 2.5


def test_pictures_that_fail_to_match_do_not_loosen_the_urdf():
    learner, head = described(0)
    for number in range(22):
        posture = learner.next_posture()
        frame = head.look(posture)
        learner.observe(frame[::-1].copy() if number in (2, 3, 8, 9) else frame, posture)
    assert learner.calibrated
    limits = {"deg": 4, "mm": 8, "%": 4}
    assert all(abs(each.value) < limits[each.unit] for each in learner.origin_corrections())


def test_a_turrets_square_pixels_stay_square_though_its_frames_wobble():
    """Each frame is stretched a little, as by a rolling shutter on a mount that still shakes."""

    head, rng = small_head(), np.random.default_rng(0)
    learner = Learner(limits=head.limits)
    for pan in np.arange(14) * 0.2 - 1.3:
        warp = np.eye(2) + rng.normal(0, 0.002, (2, 2))
        warp = np.c_[warp, (np.eye(2) - warp) @ (160, 120)]
        frame = cv2.warpAffine(
            head.look((pan, 0)), warp, (320, 240), borderMode=cv2.BORDER_REPLICATE
        )
        learner.observe(frame, (pan, 0))
    matrix = learner.camera.matrix
    assert learner.coverage.linked > 10 and matrix[0, 0] == matrix[1, 1]
    assert focal_error(learner, head)[1] < 3


def test_a_fit_that_fails_costs_its_picture_and_no_more(calibrated):
    learner, head = calibrated
    stay = learner._model.stay
    belief, keyframes = stay.belief, list(stay.room.keyframes)
    found = learner.locate(
        View.of(head.look((0.3, 0.1))), belief.follow(learner.gaze, np.array([0.3, 0.1])).trail
    )
    found.evidence.links[0].matches.pixels_a[:] = np.nan
    stay.reconsider()
    with np.errstate(all="ignore"):
        learner.learn(found)
    assert np.array_equal(learner.belief.mean, belief.mean) and stay.room.keyframes == keyframes
    assert all(each.learned for each in teach(learner, head, 3))


@pytest.mark.filterwarnings("error")
def test_two_pictures_that_share_no_matches_raise_no_warning():
    head = small_head()
    learner = taught(head, 0)
    for posture in [(-1.2, 0), (1.2, 0), (1.15, 0.05), (-1.2, 0.3)]:
        learner.observe(head.look(posture), posture)
    assert np.isfinite([learner.progress().miss_rad, learner.aim_at_pixel(9, 9).sigma_px]).all()


def test_locating_changes_no_calibration_not_even_for_frames_of_another_size(calibrated):
    learner, head = calibrated
    before = learner.snapshot()
    with pytest.raises(ValueError, match="320x240, not 640x480"):
        learner.locate(View.of(head.capture().repeat(2, 0).repeat(2, 1)), learner.gaze.trail)
    head.slip_horn(1, 5)
    marks(learner, head, 5)
    after = learner.snapshot()
    assert all(np.array_equal(after[key], before[key]) for key in before if "gaze" not in key)


def test_a_lens_that_is_stated_again_counts_once(calibrated):
    learner, sigmas = Learner(), []
    learner.observe(calibrated[1].capture(), (0, 0))
    for _ in range(3):
        learner.assume(calibrated[0].camera)
        sigmas.append(learner.summary()[0].sigma)
    assert sigmas[0] == sigmas[-1]
