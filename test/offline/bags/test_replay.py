"""Learning from bags, with nothing named unless several things could be meant."""

import re
from copy import deepcopy

import cv2
import numpy as np
import pytest
from bags import HEAD, Writer, footage, still_footage
from heads import focal_error

from learn_to_look.offline.bags import frames as choosing
from learn_to_look.offline.bags.choices import Choices
from learn_to_look.offline.bags.motion import Shifts, Track
from learn_to_look.offline.replay import replay
from learn_to_look.simulator import CAMERA_FRAME

pytestmark = pytest.mark.slow


def assert_learned(run, offset_ms, where):
    assert run.learner.calibrated
    assert run.joints == ("pan", "tilt")
    assert run.learner.camera.matrix[0, 0] == pytest.approx(HEAD.lens.focal_px, rel=0.01)
    notes = " ".join(run.notes)
    amount, side = re.search(r"(\d+) ms (after|before)", notes).groups()
    assert int(amount) * (1 if side == "after" else -1) == pytest.approx(offset_ms, abs=8)
    assert where in notes


def test_pauses_with_a_urdf_a_wrong_camera_info_a_depth_camera_and_our_mosaic(tmp_path):
    readings, frames = footage("pauses")
    bag = Writer(tmp_path).description().joints(readings).images(frames)
    bag.images(frames[:2], "/depth", encoding="16UC1").images(frames[:2], "/mosaic")
    bag.images(frames[:2], "/image_raw/compressed").camera_info(290.0).close()
    run = replay(tmp_path)
    assert "focal lengths of 290 and 290 px" in run.learner.disagreement
    assert_learned(run, 40, "at rest")
    assert "camera_optical_frame of the robot_description" in run.notes[0]
    assert run.learner.description.joints == ("pan", "tilt")


@pytest.mark.parametrize(
    ("storage", "late_s", "offset_ms"),
    [("sqlite3", 0.04, 40), ("ros1", -0.8, -800), ("mcap", None, 60), ("mcap", -1e6, -1e9)],
    ids=["late", "early", "no stamps", "another epoch"],
)
def test_a_sweep_with_no_urdf(tmp_path, storage, late_s, offset_ms):
    readings, frames = footage("sweep")
    bag = Writer(tmp_path, storage).joints(readings).images(frames, "/eye/compressed", late_s)
    assert_learned(replay(bag.close()), offset_ms, "along the sweep")


@pytest.mark.parametrize(
    ("topic", "frame_id", "choices"),
    [
        ("/aligned/image_raw", CAMERA_FRAME, Choices()),
        ("/depth/compressedDepth", "other_frame", Choices(depth_topic="depth/compressedDepth")),
    ],
    ids=["found", "named"],
)
def test_depth_in_a_bag_gives_its_scale_and_the_room_in_3d(tmp_path, topic, frame_id, choices):
    head, readings, (frames,) = still_footage("service")
    postures = (np.array(list(positions.values())) for _, positions in readings[::20])
    depths = []
    for (time_s, _), posture in zip(frames, postures, strict=True):
        head.move(posture)
        depths.append((time_s + 0.03, head.depth()[::2, ::2]))
    bag = Writer(tmp_path).description(head.urdf()).joints(readings).images(frames, late_s=0)
    run = replay(bag.depths(depths, topic, frame_id).close(), choices=choices)
    assert f"frames have depth from {topic}" in " ".join(run.notes)
    scale = next(each for each in run.learner.summary() if each.name == "depth scale")
    assert scale.value == pytest.approx(1.03, abs=3 * scale.sigma)
    assert len(run.learner.panorama().scene.landmarks) > 20_000


def sheared(head, posture, speeds, readout_s):
    """A frame whose rows were exposed one after the other, while the head turned."""
    head.move(posture)
    grid = np.stack(np.meshgrid(np.linspace(0, 319, 17), np.linspace(0, 239, 13)), -1)
    sources = [
        head.pixel_of_point(
            head.point_at_pixel(row, head.servos.angles + share * readout_s * speeds)
        )
        for row, share in zip(grid, np.linspace(-0.5, 0.5, len(grid)), strict=True)
    ]
    pixels = np.stack(np.meshgrid(np.arange(320), np.arange(240)), -1)
    places = (pixels * (16 / 319, 12 / 239)).astype(np.float32)
    flow = cv2.remap((sources - grid).astype(np.float32), places, None, cv2.INTER_LINEAR)
    return cv2.remap(
        head.capture(),
        flow + pixels.astype(np.float32),
        None,
        cv2.INTER_CUBIC,
        None,
        cv2.BORDER_REPLICATE,
    )


def test_a_fast_sweep_through_a_rolling_shutter_gives_the_lens_and_the_readout_time(tmp_path):
    head, readings, frames = deepcopy(HEAD), [], []
    rates, reach = np.array([1.4, 2.3]), np.array([0.7, 0.35])  # up to 1 rad/s
    for step in range(500):
        now_s = 0.02 * step
        posture, speeds = reach * np.sin(rates * now_s), reach * rates * np.cos(rates * now_s)
        readings.append((now_s, dict(zip(("pan", "tilt"), posture, strict=True))))
        if step % 3 == 0:
            frames.append((now_s, sheared(head, posture, speeds, 0.03)))
    run = replay(Writer(tmp_path).joints(readings).images(frames).close())
    share, sigmas = focal_error(run.learner, head)
    assert run.learner.calibrated and share < 0.005 and sigmas < 3
    found = {each.name: each.value for each in run.learner.summary()}
    assert found["readout time"] == pytest.approx(30, abs=3)


def test_one_shift_of_the_picture_does_not_time_the_clocks():
    track = Track("pan", np.arange(9) * 0.02, np.arange(9) * 0.01)
    shifts = Shifts(np.array([[0.04, 0.12]]), np.array([[0.05, 0.0]]))
    assert not shifts.explained_by([track], shifts.offset_s([track], 0.0))


def test_a_bag_that_is_cut_off_is_learned_from_and_says_so(tmp_path):
    readings, frames = footage("sweep")
    path = Writer(tmp_path, "ros1").camera_info(0.0).joints(readings).images(frames).close()
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 5])
    run = replay(path.rename(f"{path}.active"), upper_edge="bottom")
    assert_learned(run, 40, "cut off")
    assert run.learner.settings.upper_edge == "bottom" and not run.learner.disagreement


@pytest.mark.parametrize("build", ["neck", "stereo"])
def test_three_joints_or_two_cameras_are_learned_from_the_urdf(tmp_path, build):
    head, readings, cameras = still_footage(build)
    bag, topics = Writer(tmp_path).description(head.urdf()).joints(readings), []
    for frame_id, frames in zip(head.chain.cameras, cameras, strict=True):
        topics.append(f"/{frame_id}/image")
        bag.images(frames, topics[-1], 0.0, frame_id)
    run = replay(bag.close(), choices=Choices(image_topic=",".join(topics)))
    assert run.learner.calibrated and run.joints == head.chain.joints
    focals_px = [camera.matrix[0, 0] for camera in run.learner.cameras]
    assert focals_px == pytest.approx([lens.focal_px for lens in head.lenses], rel=0.01)


def test_of_two_cameras_one_must_be_named_unless_the_urdf_fixes_the_other(tmp_path):
    readings, frames = footage("pauses")
    bag = Writer(tmp_path / "plain").joints(readings[:9])
    bag.images(frames[:2], "/head/image").images(frames[:2], "/chest/image", frame_id="base_link")
    with pytest.raises(ValueError, match="one head, with --image-topic: /chest/image, /head/image"):
        replay(bag.close())
    with pytest.raises(ValueError, match="no image topic nose; it has /chest/image, /head/image"):
        replay(bag.path, choices=Choices(image_topic="nose"))
    with pytest.raises(ValueError, match="several cameras need a robot_description"):
        replay(bag.path, choices=Choices(image_topic="head/image,chest/image"))
    bag.path = tmp_path / "described"
    with pytest.raises(ValueError, match="/head/image"):
        replay(bag.description().close())


def test_joints_that_move_alike_must_be_named(tmp_path):
    readings, frames = footage("sweep")
    twins = [(now_s, {**joints, "other_eye": joints["pan"]}) for now_s, joints in readings]
    path = Writer(tmp_path).joints(twins).images(frames, "/eye/compressed").close()
    with pytest.raises(ValueError, match=r"--joints.* moves with other_eye, pan, tilt"):
        replay(path)
    with pytest.raises(ValueError, match="no joint neck; it has arm, other_eye, pan"):
        replay(path, choices=Choices(joints=("neck", "tilt")))
    assert_learned(replay(path, choices=Choices(joints=("pan", "tilt"))), 40, "sweep")


def test_joints_that_do_not_move_the_picture_give_no_lens(tmp_path):
    readings, frames = footage("sweep")
    path = Writer(tmp_path).joints(readings).images(frames, "/eye/compressed").close()
    with pytest.raises(ValueError, match="does not move with arm, wheel"):
        replay(path, choices=Choices(joints=("arm", "wheel")))


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (lambda bag, readings, _: bag.joints(readings), "no camera's frames"),
        (lambda bag, _, frames: bag.images(frames), "no JointState"),
        (lambda bag, _, frames: bag.images(frames, encoding="32FC1"), "'32FC1' is not one of"),
        (lambda bag, r, frames: bag.joints(r[:1]).images(frames), "none of these joints moves"),
        (
            lambda bag, r, frames: bag.joints(r, "/a/states").joints(r, "/b/states").images(frames),
            "--joint-states-topic: /a/states, /b/states",
        ),
    ],
)
def test_what_a_bag_lacks_is_named(tmp_path, fill, cause):
    readings, frames = footage("sweep")
    with pytest.raises(ValueError, match=f"run: .*{cause}"):
        replay(fill(Writer(tmp_path), readings[:20], frames[:3]).close())


def test_no_more_frames_are_taken_from_an_hour_than_the_limit():
    times_s = np.arange(0, 3600, 1 / 30)
    tracks = [Track("", times_s, np.sin(rate * times_s)) for rate in (0.5, 0.77)]
    count = len(choosing.along_the_sweep(tracks, times_s, 0.05))
    assert choosing.MOST_FRAMES / 2 < count <= choosing.MOST_FRAMES


def test_jitter_makes_no_turning_point_and_a_gap_no_frame():
    positions = np.array([0, 0.2, 0.5, 0.499, 0.5, 0.3, 0.1, 0.101, 0.1, 0.101, 0.9])
    track = Track("", np.array([*np.arange(10) / 10, 5.0]), positions)
    (trail,) = choosing.trails([track], np.array([0.8]))
    assert trail[-4:, 0].tolist() == [0, 0.5, 0.3, 0.1]
    assert choosing.along_the_sweep([track], np.array([0.1, 3.0, 6.0]), 0.01).tolist() == [0]


@pytest.mark.parametrize("step_rad", [0.05, 0.12])
def test_one_frame_for_each_pause_invents_no_offset_of_the_clocks(tmp_path, step_rad):
    head, readings, frames = deepcopy(HEAD), [], []
    for pause in range(24):
        row, column = divmod(pause, 6)
        posture = step_rad * np.array([(column if row % 2 else 5 - column) - 2.5, row - 1.5])
        positions = dict(zip(("pan", "tilt"), posture, strict=True))
        readings += [(1.2 * pause + 0.05 * step, positions) for step in range(18)]
        frames.append((1.2 * pause + 0.5, head.look(posture)))
    run = replay(Writer(tmp_path).joints(readings).images(frames, late_s=0.0).close())
    assert run.learner.calibrated and "did not show the offset" in " ".join(run.notes)
