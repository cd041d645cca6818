"""A depth camera that reads 3% too far, and has holes."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from heads import SHIFT, described, focal_error

from learn_to_look import Learner, Settings
from learn_to_look.estimation.depth_images import read_depth, shrink_depth
from learn_to_look.estimation.view import View
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import exp, rigid
from learn_to_look.offline.recording import Recorder, read_recording
from learn_to_look.simulator import FURNITURE, HEADS, Head, Room
from learn_to_look.simulator.depth_camera import SCALE

pytestmark = [pytest.mark.xdist_group("depth"), pytest.mark.slow]

PIXELS = np.mgrid[:320, :240].T


def look(learner, head, posture, spoil=np.asarray):
    return learner.observe(head.look(posture), posture, depth_m=spoil(head.depth()))


def taught(spoil=np.asarray):
    learner, head = described(0)
    for _ in range(14):
        look(learner, head, learner.next_posture(), spoil)
    return learner, head


@pytest.fixture(scope="module")
def _robot():
    return taught()


@pytest.fixture
def robot(_robot):
    return deepcopy(_robot)


def test_a_look_just_after_a_drive_lands_as_near_as_in_a_known_room(robot):
    learner, head = robot
    rng, rows = np.random.default_rng(SHIFT), []
    for step in range(12):
        head.drive(0.15 * (-1) ** step, 0.1 * (-1) ** (step // 2), 25)
        look(learner, head, rng.uniform((-0.5, 0), (0.5, 0.4)))
        pixel = rng.uniform((40, 40), (280, 200))
        point, aim = head.point_at_pixel(pixel), learner.aim_at_pixel(*pixel)
        look(learner, head, aim.posture)
        rows.append((head.miss_deg(point), np.degrees(aim.sigma_rad)))
    misses_deg, sigmas_deg = np.transpose(rows)
    assert np.median(misses_deg) < 0.17 and np.mean(misses_deg < 2 * sigmas_deg) > 0.8


def test_the_room_is_shown_in_3d_and_in_bounds(robot):
    learner, head = robot
    scene = learner.panorama().scene
    assert 20_000 < len(scene.landmarks) <= 160_000
    lens = scene.T_base_cameras[0, :3, 3]
    rays = scene.landmarks[:500] - lens
    distances = np.linalg.norm(rays, axis=1, keepdims=True)
    true = head.to_base(
        head.room.hit(head.to_room(lens), rays / distances @ head.base_pose[:3, :3].T)
    )
    assert np.median(np.linalg.norm(true - scene.landmarks[:500], axis=1) / distances.T) < 0.06


def test_a_marker_that_the_depth_shows_gives_its_scale_for_good(robot, tmp_path):
    learner, head = robot
    rng, spot = np.random.default_rng(SHIFT), np.array([0.03, -0.05, 0.02])
    for depth_m in np.linspace(0.4, 0.9, 12):
        posture, pixel = rng.uniform((-0.8, -0.3), (0.8, 0.5)), rng.uniform(40, 200, 2)
        frame, depth = head.look(posture), head.depth()
        depth[np.linalg.norm(PIXELS - pixel, axis=-1) < 15] = SCALE * depth_m
        learner.observe(frame, posture, learn=False, depth_m=depth)
        turn = exp(rng.uniform(-0.7, 0.7, 3))
        link = rigid(turn, head.point_at_pixel(pixel, depth_m=depth_m) - turn @ spot)
        learner.observe_marker(*pixel, link)
    learner.save(tmp_path / "head.npz")
    scale = next(
        q for q in Learner.load(tmp_path / "head.npz").summary() if q.name == "depth scale"
    )
    assert scale.sigma < 0.005 and scale.value == pytest.approx(SCALE, abs=3 * scale.sigma)


def test_a_head_with_no_urdf_gets_metres_and_a_urdf_that_another_learner_can_use(tmp_path):
    spec = replace(HEADS["service"], size=(320, 240), gain=(0.8, -1.0))
    head = Head(spec, Room(furniture=FURNITURE), SHIFT)
    learner = Learner(limits=head.limits, settings=Settings(forward_posture=(0.3, 0.0)))
    for _ in range(14):
        look(learner, head, learner.next_posture())
    learner.save(tmp_path / "head.npz")
    learner = Learner.load(tmp_path / "head.npz")
    for _ in range(4):
        look(learner, head, learner.next_posture())
    share, sigmas = focal_error(learner, head)
    assert share < 0.003 and sigmas < 4
    ahead = next(each for each in learner.summary() if each.name == "lens offset forward")
    assert ahead.value == pytest.approx(SCALE * 98.5, abs=6) and ahead.sigma < 6
    stated = Learner.from_urdf(learner.own_urdf(), ["pan", "tilt"], "head_optical_frame")
    for posture in (0.3, 0.0), (-0.9, 0.4), (1.1, -0.4):
        (expected,), (written,) = learner.camera_poses(posture), stated.camera_poses(posture)
        assert written == pytest.approx(expected, abs=0.006)


def test_without_metres_there_is_no_urdf(calibrated):
    with pytest.raises(ValueError, match="a URDF needs metres"):
        calibrated[0].own_urdf()


def test_depth_of_other_pixels_is_named_and_not_used():
    learner, head = taught(lambda depth: depth[::-1, ::-1])
    assert "depth disagrees" in learner.status
    look(learner, head, (0, 0.2), lambda depth: depth[::-1, ::-1])
    point = head.point_at_pixel((260, 60))
    head.move(learner.aim_at_pixel(260, 60).posture)
    assert head.miss_deg(point) < 0.4


def test_a_recording_keeps_the_depth(robot, tmp_path):
    learner, head = robot
    view = View.of(head.look((0, 0)))
    view.depth_m = shrink_depth(head.depth(), view.size, view.picture.shape)
    recorder = Recorder(tmp_path, learner)
    recorder.add(view, extend_trail(None, np.zeros(2)), learner.limits)
    (entry,) = read_recording(recorder.folder)[1]
    assert entry.view().depth_m == pytest.approx(view.depth_m, abs=0.00051)


def test_a_hole_is_bridged_and_an_outline_is_in_doubt():
    depth_m = np.full((100, 100), 2.0, np.float32)
    depth_m[:, 60:], depth_m[:, 59], depth_m[20:30, 20:30], depth_m[50:, :50] = 0.5, 1.0, 0, 0
    assert read_depth(depth_m, np.array([25, 25])) == pytest.approx((0.5, 0.01), abs=0.005)
    for column in (58, 59, 60):
        assert read_depth(depth_m, np.array([column, 25]))[1] > 0.4
    assert read_depth(depth_m, np.array([10, 90])) is None


@pytest.mark.parametrize(
    ("depth", "words"),
    [
        (np.full((240, 320), 1500, np.uint16), "float metres"),
        (np.full((240, 320), 1500.0), "divide by 1000"),
        (np.ones((240, 424)), "not aligned"),
    ],
)
def test_what_is_no_depth_of_these_frames_is_refused(robot, depth, words):
    learner, head = robot
    with pytest.raises(ValueError, match=words):
        learner.observe(head.look((0, 0)), (0, 0), depth_m=depth)
