"""A camera on an arm, whose URDF lacks it: it explores, learns, looks, and notices a knock."""

from copy import deepcopy

import numpy as np
import pytest
from wrists import calibrate, farthest_m, jogged, new_learner, wrist

from learn_to_look import Learner, Quality
from learn_to_look.description import HeadDescription
from learn_to_look.description.links import is_arm
from learn_to_look.description.urdf import Urdf, roll_pitch_yaw
from learn_to_look.estimation.spherical.arm.fit import ArmValues
from learn_to_look.estimation.spherical.arm.tracks import tracks_of
from learn_to_look.estimation.spherical.graph.factors.motors import MotorFactor
from learn_to_look.estimation.spherical.graph.factors.tracks import TrackFactor
from learn_to_look.geometry.pointing import angle_between
from learn_to_look.geometry.rotations import exp, rigid
from learn_to_look.simulator import HEADS, Head
from learn_to_look.testing.wrist import CAMERA, FLANGE, JOINTS, START, URDF

pytestmark = [pytest.mark.xdist_group("wrist"), pytest.mark.slow]


@pytest.fixture(scope="module")
def _calibrated():
    learner, arm = new_learner(), wrist(board=True)
    return learner, arm, calibrate(learner, arm)


@pytest.fixture
def calibrated(_calibrated):
    return deepcopy(_calibrated[:2])


def test_it_ends_by_itself_with_the_mount_and_the_lens(_calibrated):
    learner, arm, postures = _calibrated
    assert learner.progress().done and len(postures) <= 33
    mount = learner.hand_eye()
    off_deg, off_mm = arm.mount_error(mount.T_flange_camera)
    assert (mount.flange, mount.camera) == (FLANGE, CAMERA)
    assert off_deg < min(0.15, 3 * np.degrees(mount.sigma_rad))
    assert off_mm < min(1.5, 3e3 * mount.sigma_m)
    assert learner.camera.matrix[0, 0] == pytest.approx(arm.focal_px, rel=0.002)


def test_no_link_leaves_the_clearance_on_the_way(_calibrated):
    _, arm, postures = _calibrated
    assert 0.06 < farthest_m(arm, postures) < 0.1


@pytest.mark.parametrize("exploration", ["information", "brownian"])
def test_a_smaller_clearance_is_kept_even_if_the_pictures_show_nothing(exploration):
    learner, postures = new_learner(clearance_m=0.03, exploration=exploration), [START]
    for _ in range(12):
        learner.observe(np.full((480, 640), 128, np.uint8), postures[-1])
        postures.append(learner.next_posture())
    assert 0 < farthest_m(wrist(), postures) < 0.03
    assert "texture" in learner.progress().obstacle


def test_it_does_not_move_before_it_knows_where_it_was_put():
    with pytest.raises(ValueError, match="starts where you put it"):
        new_learner().next_posture()


def test_an_arm_that_was_put_elsewhere_is_not_driven_back(calibrated):
    learner, arm = calibrated
    elsewhere = START + np.array([1.0, 0, 0, 0, 0, 0])
    learner.observe(arm.look(elsewhere), elsewhere)
    assert farthest_m(arm, [elsewhere, learner.next_posture()]) < 0.1


def test_the_fingers_are_left_out(_calibrated):
    for keyframe in _calibrated[0]._model.stay.keyframes:
        u, v = keyframe.features.pixels.T
        on_fingers = (np.abs(u - 320) < 70) & (v > 390)
        assert on_fingers.sum() > 10
        assert np.isnan(keyframe.landmarks[on_fingers]).all()


def test_the_landmarks_lie_on_the_table_and_on_what_stands_there(_calibrated):
    heights_m = _calibrated[0].panorama().scene.landmarks[:, 2]
    assert np.quantile(heights_m, (0.05, 0.95)) == pytest.approx((0, 0.14), abs=0.015)


def test_the_export_adds_the_camera_and_changes_nothing_else(calibrated):
    learner, _ = calibrated
    text = learner.calibrated_urdf()
    assert set(URDF.splitlines()) <= set(text.splitlines())
    (*_, joint) = Urdf(text).path(CAMERA)
    assert joint.parent == FLANGE
    assert joint.origin == pytest.approx(learner.hand_eye().T_flange_camera, abs=1e-6)


def test_it_looks_at_a_pixel_and_a_point_but_not_beyond_its_clearance(calibrated):
    learner, arm = calibrated
    assert learner.observe(arm.look(START), START).gaze.registered
    point = np.array([0.55, 0.08, 0])
    aim = learner.aim_at_point(point)
    seen = np.linalg.solve(arm.camera_pose(aim.posture), [*point, 1])[:3]
    assert aim.reachable and np.degrees(angle_between(seen, learner.belief.lens.gaze)) < 0.15
    aim = learner.aim_at_pixel(260, 210)
    learner.observe(arm.look(aim.posture), aim.posture)
    for _ in range(2):  # the pixel is on the board, whose depth no feature shows
        aim = learner.correct()
        learner.observe(arm.look(aim.posture), aim.posture)
    assert learner.find_target() == pytest.approx(learner.belief.middle, abs=3)
    upwards = learner.aim_at_direction((0, 0, 1))
    assert not upwards.reachable and upwards.is_beyond_clearance
    assert farthest_m(arm, [START, aim.posture, upwards.posture]) < 0.1
    learner.limits = START[:, None] + (-2, 2)
    assert not learner.aim_at_direction((0, 0, 1)).is_beyond_clearance


def test_it_is_saved_and_loaded_and_then_confirmed_by_two_pictures(calibrated, tmp_path):
    learner, arm = calibrated
    learner.save(tmp_path / "arm.npz")
    loaded = Learner.load(tmp_path / "arm.npz")
    assert loaded.calibrated_urdf() == learner.calibrated_urdf() and not loaded.verified
    assert loaded.hand_eye().sigma_m == learner.hand_eye().sigma_m
    assert len(loaded.panorama().scene.landmarks) > 100
    for posture in START, START + 0.07:
        loaded.observe(arm.look(posture), posture)
    assert loaded.verified


def test_a_knock_is_noticed_and_learned_and_until_then_the_calibration_is_kept(calibrated):
    learner, arm = calibrated
    before = learner.hand_eye().T_flange_camera
    arm.T_flange_camera = arm.T_flange_camera @ rigid(exp(np.radians([2, 0, 2])), np.zeros(3))
    for posture in jogged(2):
        assert learner.observe(arm.look(posture), posture).quality is Quality.DISPLACED
    assert learner.alarmed and not learner.verified
    assert (learner.hand_eye().T_flange_camera == before).all()
    calibrate(learner, arm)
    assert learner.verified and "knocked" in learner.status
    assert arm.mount_error(learner.hand_eye().T_flange_camera)[0] < 0.15


def test_a_hobby_arms_zeros_are_learned_with_errors_that_hold():
    zeros_rad = np.radians([0, 2, -3, 1.5, -2, 0])
    learner, arm = new_learner(), wrist(1, zeros_rad=zeros_rad, noise_rad=np.radians(0.1))
    calibrate(learner, arm)
    found = {each.name: each for each in learner.origin_corrections()}
    for name, zero_deg in [("shoulder pitch", 2), ("elbow pitch", -3), ("wrist_pitch pitch", -2)]:
        assert found[name].sigma < 1.2
        assert found[name].value == pytest.approx(zero_deg, abs=4 * found[name].sigma)
    mount = learner.hand_eye()
    angles_deg = [each.value for each in found.values() if each.unit == "deg"][-3:]
    assert angles_deg == pytest.approx(np.degrees(roll_pitch_yaw(mount.T_flange_camera[:3, :3])))
    off_deg, off_mm = arm.mount_error(mount.T_flange_camera)
    assert off_deg < 3 * np.degrees(mount.sigma_rad) and off_mm < 3e3 * mount.sigma_m


def test_whoever_moves_it_by_hand_is_told_which_turn_is_missing():
    learner, arm = new_learner(), wrist()
    for posture in jogged(8, (0, 0.08, 0.1, 0, 0.2, 0)):
        learner.observe(arm.look(posture), posture)
    assert not learner.calibrated
    assert "about one axis" in learner.status and "turn about the camera's" in learner.status
    with pytest.raises(ValueError, match="one axis"):
        learner.hand_eye()


def test_a_joint_that_turns_the_other_way_is_named():
    learner, arm = new_learner(), wrist()
    for posture in jogged(9):
        learner.observe(arm.look(posture), posture * (1, 1, 1, -1, 1, 1))
    assert not learner.calibrated and "'forearm_roll' turns the other way" in learner.status


def test_a_camera_on_a_gripper_is_corrected_without_moving_that():
    added = """<link name="wrist_camera_optical_frame"/><joint name="bracket" type="fixed">
    <parent link="left_fingertip"/><child link="wrist_camera_optical_frame"/></joint></robot>"""
    head = HeadDescription.from_urdf(
        URDF.replace("</robot>", added), "wrist_camera_optical_frame", JOINTS
    )
    assert head.origin_names[-1] == "bracket"


@pytest.mark.parametrize("name", HEADS)
def test_no_head_is_taken_for_an_arm(name):
    head = Head(HEADS[name])
    assert not is_arm(HeadDescription.from_urdf(head.urdf(), head.chain.cameras, head.chain.joints))


@pytest.mark.parametrize("kind", ["tracks", "motors"])
def test_each_factors_gradient_meets_finite_differences(_calibrated, kind):
    stay, rng = _calibrated[0]._model.stay, np.random.default_rng(0)
    values = ArmValues.of(stay.belief, stay.keyframes)
    values = values.stepped(1e-4 * rng.standard_normal(values.size))
    tracks, motors = (
        tracks_of(stay.keyframes, stay.pairs, stay.belief.lens),
        MotorFactor(values, stay.prior.noise),
    )

    def terms(at):
        if kind == "motors":
            return motors.linearise(at)
        factor = TrackFactor(tracks, 0.5)
        for _ in range(10):  # each call places the landmarks a little better
            factor.landmarks(at)
        return factor.linearise(at)

    gradient = np.zeros(values.size)
    terms(values).add_to(np.zeros((values.size, values.size)), gradient)
    for step in 1e-6 * rng.standard_normal((2, values.size)):
        change = terms(values.stepped(step)).cost - terms(values.stepped(-step)).cost
        assert change / 2 == pytest.approx(gradient @ step, abs=2e-8 * np.linalg.norm(gradient))
