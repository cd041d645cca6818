"""The spherical model against the simulator's truth, on heads and in rooms of every kind."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from heads import focal_error, marks, small_head, taught, teach

from learn_to_look import Learner, Settings
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.planning import planner_for
from learn_to_look.planning.targets import Target
from learn_to_look.simulator import HOTEL_ROOM, Panel, Room

pytestmark = pytest.mark.slow

HEADS = {
    "rolled 17": {"mount_rpy_deg": (17, 3, 0), "gain": (-1, 1)},
    "rolled 90, swapped": {
        "mount_rpy_deg": (90, 0, 2),
        "swapped": True,
        "limits": ((-0.6, 0.6), (-1, 1)),
    },
    "upside down, mirrored": {"mount_rpy_deg": (180, 0, 0), "mirrored": True},
    "hobby": {
        "gain": (0.75, -0.75),
        "curvature": (0.04, -0.03),
        "backlash_deg": 2,
        "jitter_deg": 0.1,
    },
    "15 degrees": {"hfov_deg": 15, "distortion": (0, 0), "limits": ((-0.3, 0.3), (0, 0.3))},
    "110 degrees": {"hfov_deg": 110, "distortion": (-0.1, 0.012), "size": (320, 180)},
    "dim": {"contrast": 0.3, "noise": 3, "vignetting": 0.5},
    "people": {"movers": 3, "covered_share": 0.1},
    "clock and arm": {"overlay": True},
}


@pytest.mark.parametrize("changes", HEADS.values(), ids=HEADS)
def test_it_aims_near_the_floor_and_knows_its_error(changes):
    head = small_head(**changes)
    learner = taught(head, 30)
    result = marks(learner, head, 30)
    assert learner.calibrated and not learner.changes
    assert result.ratio < 1.5
    assert result.honest_share >= 0.9 and 1 / 1.6 < result.sigma_over_rms < 1.6
    assert learner.camera.matrix[0, 0] == pytest.approx(head.lens.focal_px, rel=0.01)


def test_the_summary_is_the_truth_within_its_sigmas():
    head = small_head(gain=(0.75, 1.1), curvature=(0.04, 0), backlash_deg=1.0)
    found = {each.name: each for each in taught(head, 24).summary()}
    truth = {
        "focal length": head.lens.focal_px,
        "centre x": 159.5 - 3,
        "distortion k1": -0.08,
        "servo 0 gain": 0.75,
        "servo 1 gain": 1.1,
        "servo 0 curvature": 200 * 0.04 / 0.75,
        "servo 1 backlash": 1.0,
        "servo 0 noise": 0.045,
        "carrying servo": 0,
    }
    for name, value in truth.items():
        assert abs(found[name].value - value) < 4 * found[name].sigma < 0.1 * abs(value) + 0.25, (
            name
        )


def test_until_a_servo_has_crossed_its_whole_backlash_its_place_is_in_doubt():
    belief = taught(small_head(backlash_deg=2.0)).belief
    start = belief.expect(extend_trail(None, np.zeros(2)))
    short, long = (belief.follow(start, np.radians([step, step])) for step in (1.5, 3.0))
    assert np.degrees(np.sqrt(short.covariance.diagonal()[:2])) == pytest.approx([1, 1], abs=0.1)
    assert np.degrees(np.sqrt(long.covariance.diagonal()[:2])).max() < 0.1


@pytest.mark.parametrize(("sigmas", "share"), [(0.3, 0.5), (100, 0.0)])
def test_a_small_gap_between_the_gaze_and_the_motors_is_partly_the_models_error(
    calibrated, sigmas, share
):
    """The gaze is as unsure as a move is noisy, so half of the gap is that move's noise."""
    belief = calibrated[0].belief
    planner = planner_for(belief, calibrated[0].limits)
    expected = belief.expect(extend_trail(extend_trail(None, np.zeros(2)), np.array([0.2, 0.1])))
    gap = np.array([0, sigmas * np.sqrt(expected.covariance[1, 1]), 0])
    taken = replace(expected, pose=log(exp(expected.pose) @ exp(gap)))
    by_motors, at_its_word, corrected = (
        planner.aim(gaze, Target.at_pixel(belief, None, gaze, (250, 60))).posture[0]
        for gaze in (expected, taken, replace(taken, registered=True))
    )
    assert (at_its_word - corrected) / (at_its_word - by_motors) == pytest.approx(share, abs=0.05)


def test_a_target_is_hit_from_both_sides_of_the_backlash():
    head = small_head(backlash_deg=2.0)
    learner, point = taught(head), np.array([3.0, 0.2, 0.1])
    for start in ((0.3, 0.15), (-0.2, -0.2), (0.25, -0.2), (-0.2, 0.15)):
        learner.observe(head.look(start), start, learn=False)
        head.move(learner.aim_at_pixel(*head.pixel_of_point(point)).posture)
        assert head.miss_deg(point) < 0.25


def test_directions_are_in_the_base_frame():
    head = small_head(mount_rpy_deg=(10, 5, 0), centre_offset_px=(0, 0))
    learner = taught(head, settings=Settings(forward_posture=(0, 0)))
    for direction in ((1, 0, 0), (1, 1, 0.3), (1, -2, -0.5)):
        found = learner.aim_at_direction(direction)
        head.move(found.posture)
        learner.observe(head.capture(), found.posture, learn=False)
        assert found.reachable and head.miss_deg(direction) < 0.3


def test_switching_the_lights_changes_nothing(calibrated):
    learner, head = calibrated
    for head.brightness in (0.2, 3.0, 0.5):
        assert all(each.trusted and each.gaze.registered for each in teach(learner, head, 3))
    assert marks(learner, head, 10).ratio < 1.5


@pytest.mark.parametrize("period_px", [14, 22])
def test_tiles_as_large_as_the_first_steps_leave_no_false_lock(period_px, tmp_path):
    room = cv2.resize(cv2.imread(str(HOTEL_ROOM)), (2048, 1024))
    y, x = np.indices(room.shape[:2]) % period_px
    tiles = np.where((x < 4) | (y < 4), 40, 190)[..., None]
    cv2.imwrite(str(tmp_path / "tiles.png"), (0.7 * tiles + 0.3 * room).astype(np.uint8))
    head = small_head(Room(tmp_path / "tiles.png"))
    assert marks(taught(head, 25), head).ratio < 1.6


def test_near_and_far_things_show_a_lens_ahead_of_the_pivot_and_both_are_hit():
    room = Room(panels=(Panel(0, 0.5, 0.3), Panel(50, 0.5), Panel(-45, 0.5)))
    head = small_head(room, lens_offset_m=(0.04, 0, 0))
    learner = taught(head, 24)
    assert marks(learner, head, 100).honest_share >= 0.85  # that of 20 looks scatters by 0.07
    assert learner.belief.focal_px == pytest.approx(head.lens.focal_px, rel=0.015)
    start = (0.0, 0.05)
    head.move(start)
    near = head.point_at_pixel((95, 110))
    far = head.point_at_pixel((25, 200))  # with texture: a blank spot may be of either surface
    assert np.linalg.norm(near) < 0.6 < 2 < np.linalg.norm(far)
    first, second = np.transpose([two_moves(learner, head, start, each) for each in (near, far)])
    assert first.max() < 0.4 and second.max() < 0.25


def two_moves(learner, head, start, point):
    """The misses after a look, and after its correction."""
    learner.observe(head.look(start), start, learn=False)
    aim, misses = learner.aim_at_pixel(*head.pixel_of_point(point)), []
    for _ in range(2):
        learner.observe(head.look(aim.posture), aim.posture, learn=False)
        misses.append(head.miss_deg(point))
        assert learner.find_target() == pytest.approx(head.pixel_of_point(point), abs=0.7)
        aim = learner.correct()
    return misses


@pytest.mark.parametrize(
    ("stated_m", "most"), [(0, 0.015), (0.05, 0.008)], ids=["learned", "stated"]
)
def test_an_offset_corrects_the_focal_length(stated_m, most):
    """Unlearned, it would be 3% long. Even a stated one leaves the room's depth uncertain."""
    room, errors = Room(half_extents_m=(1.5, 1.5, 1.5)), []
    for seed in range(3):
        head = small_head(room, seed, lens_offset_m=(0.05, 0, 0))
        settings = Settings(lens_offset_m=(0, 0, stated_m), scene_distance_m=1.8)
        errors.append(focal_error(taught(head, 16, seed, settings=settings), head))
    shares, sigmas = np.transpose(errors)
    assert np.sqrt(np.mean(shares**2)) < most and sigmas.max() < 3


@pytest.mark.parametrize("direction", [(-1, 0, 0), (0, 0, 1), (1, 0, -2)])
def test_what_is_beyond_the_limits_is_not_reachable(calibrated, direction):
    learner, head = calibrated
    found = learner.aim_at_direction(direction)
    low, high = np.transpose(head.limits)
    assert not found.reachable and found.sigma_rad > 0.3
    assert (low <= found.posture).all() and (found.posture <= high).all()


def test_bad_input_is_refused_by_name(calibrated):
    learner, head = calibrated
    frame = head.capture()
    for call, cause in [
        (lambda: learner.aim_at_pixel(np.nan, 3), "not in the 320x240 frame"),
        (lambda: learner.aim_at_pixel(900, 3), "not in the 320x240 frame"),
        (lambda: learner.aim_at_direction((np.nan, 0, 1)), "finite"),
        (lambda: learner.aim_at_direction((1, 0)), "three"),
        (lambda: learner.observe(frame, (np.inf, 0)), "posture"),
        (lambda: learner.observe(frame / 255, (0, 0)), "uint8"),
        (lambda: learner.observe(frame[:200], (0, 0)), "320x240, not 320x200"),
        (lambda: Learner().aim_at_pixel(1, 1), "no frame"),
        (lambda: Learner(limits=((1, 0), (0, 1))), "limits"),
        (lambda: Learner("flat"), "model"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_the_unit_of_the_set_points_does_not_matter():
    head = small_head()
    learner = Learner(limits=2048 + 652 * np.array(head.limits))
    for _ in range(12):
        ticks = learner.next_posture()
        learner.observe(head.look((ticks - 2048) / 652), ticks)
    assert learner.belief.motors.gains == pytest.approx(1 / 652, rel=0.005)


def test_following_changes_no_calibration_and_a_seed_fixes_all(calibrated):
    learner, head = calibrated
    belief = learner.belief
    marks(learner, head, 3)
    learner.limits = ((-0.1, 0.1), (0.2, 0.3))
    assert learner.belief is belief and 0.2 <= learner.next_posture()[1] <= 0.3
    first, second = (taught(small_head(), 5).belief.mean for _ in range(2))
    assert np.array_equal(first, second)
