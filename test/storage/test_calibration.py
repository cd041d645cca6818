"""The calibration file."""

import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from heads import described, marks, small_head, taught, teach

from learn_to_look import CalibrationError, Learner, Settings
from learn_to_look.simulator import Room
from learn_to_look.storage import calibration

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "head.npz"


@pytest.mark.parametrize("model", ["spherical", "planar"])
def test_a_loaded_learner_aims_explores_and_paints_as_the_saved_one(model, path):
    head = small_head()
    saved = taught(head, 9, model=model, settings=Settings(keyframes=20), mask=np.eye(9) == 0)
    saved.save(path)
    loaded = Learner.load(path)
    assert (loaded.settings, loaded.limits) == (saved.settings, saved.limits)
    assert np.array_equal(loaded.aim_at_pixel(40, 200).posture, saved.aim_at_pixel(40, 200).posture)
    assert loaded.aim_at_pixel(40, 200).sigma_px == saved.aim_at_pixel(40, 200).sigma_px
    assert np.array_equal(loaded.next_posture(), saved.next_posture())
    assert np.array_equal(loaded.panorama().colour, saved.panorama().colour)


def test_a_learner_that_has_seen_nothing_can_be_kept(path):
    Learner(limits=((-1, 1), (0, 2))).save(path)
    assert Learner.load(path).next_posture() == pytest.approx([0, 1])


def test_after_a_restart_frames_confirm_the_model(calibrated, path):
    calibrated[0].save(path)
    learner, head = Learner.load(path), small_head(seed=1)
    for pan in (0, 0.005, 0.01):  # too short to try the gains
        assert learner.observe(head.look((pan, 0)), (pan, 0)).trusted
    assert learner.calibrated and not learner.verified
    assert marks(learner, head, 10).ratio < 1.5 and learner.verified


def test_a_new_room_keeps_the_motor_model_and_drops_the_mosaic(calibrated, path):
    calibrated[0].save(path)
    learner, head = Learner.load(path), small_head(Room(heading_deg=-130))
    teach(learner, head, 14)
    assert learner.calibrated and learner.verified and learner.coverage.fixations < 14
    assert marks(learner, head).ratio < 1.5


def test_new_settings_take_effect_on_loading(calibrated, path):
    calibrated[0].save(path)
    learner = Learner.load(path, settings=Settings(forward_posture=(0.5, 0)))
    shift = (
        learner.aim_at_direction((1, 0, 0)).posture
        - calibrated[0].aim_at_direction((1, 0, 0)).posture
    )
    assert shift == pytest.approx([0.5, 0], abs=0.01)


def test_the_previous_file_is_kept(path):
    for high in (1, 2, 3):
        Learner(limits=((0, high), (0, 1))).save(path)
    assert Learner.load(f"{path}.previous").limits[0] == (0, 2)
    assert sorted(each.name for each in path.parent.iterdir()) == ["head.npz", "head.npz.previous"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-900]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"\x07", b"\x08")), "damaged"),
        (lambda path: path.write_text("my notes"), "damaged"),
        (lambda path: np.savez(path, other=1), "not a learn_to_look calibration"),
        (lambda path: np.savez(path, **{**np.load(path), "version": 4}), "newer"),
        (lambda path: np.savez(path, **{**np.load(path), "size": [{}]}), "pickle"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_never_overwritten(path, spoil, cause):
    learner = taught(small_head(), 2)
    learner.save(path)
    spoil(path)
    content = path.read_bytes()
    for use in (Learner.load, learner.save):
        with pytest.raises(CalibrationError, match=f"head.npz.*{cause}"):
            use(path)
    assert path.read_bytes() == content


def test_what_is_no_calibration_yet_never_displaces_the_last_one(calibrated, path):
    calibrated[0].save(path)
    content, beginner = path.read_bytes(), taught(small_head(), 2)
    with pytest.raises(CalibrationError, match="holds a calibration"):
        calibration.write(path, beginner.snapshot())
    assert path.read_bytes() == content
    for _ in range(3):
        beginner.save(path)  # the user's own word
        calibration.write(path, beginner.snapshot())
    assert not Learner.load(path).calibrated
    assert Path(f"{path}.previous").read_bytes() == content


@pytest.mark.parametrize("name", ["belief_mean", "belief_covariance"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_belief_that_is_not_finite_is_refused(path, name, value):
    taught(small_head(), 2).save(path)
    stored = dict(np.load(path))
    stored[name].flat[0] = value
    np.savez(path, **stored)
    with pytest.raises(CalibrationError, match=f"head.npz.*{name}"):
        Learner.load(path)


def test_a_link_stays_a_link_and_a_loop_is_named(path):
    path.symlink_to("real.npz")
    Learner().save(path)
    assert path.is_symlink() and Learner.load(path.with_name("real.npz")).fixations == 0
    (loop := path.with_name("loop.npz")).symlink_to("loop.npz")
    for use in (Learner.load, Learner().save):
        with pytest.raises((CalibrationError, OSError), match=r"loop\.npz"):
            use(loop)


def test_another_camera_modes_file_is_not_overwritten(path):
    taught(small_head(), 1).save(path)
    with pytest.raises(CalibrationError, match="320x240, not 320x180"):
        taught(small_head(size=(320, 180)), 1).save(path)


def in_a_child(work):
    if pid := os.fork():
        return pid
    try:
        work()
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fifty_kills_while_saving_each_leave_a_file_that_opens(path):
    snapshot = taught(small_head(), 2).snapshot()
    started = time.perf_counter()
    calibration.write(path, snapshot)
    save_s = time.perf_counter() - started

    def save_for_ever():
        while True:
            calibration.write(path, snapshot)

    for share in np.random.default_rng(0).uniform(0, 2.5, 50):
        pid = in_a_child(save_for_ever)
        time.sleep(share * save_s)
        os.kill(pid, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        assert Learner.load(path).fixations == 2
    calibration.write(path, snapshot)
    assert sorted(each.name for each in path.parent.iterdir()) == ["head.npz", "head.npz.previous"]


def test_a_disk_that_fills_up_leaves_the_old_file(path):
    head = small_head()
    learner = taught(head, 2)
    learner.save(path)
    teach(learner, head, 2)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, usual[1]))
    try:
        with pytest.raises(OSError, match=r"head\.npz"):
            learner.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert Learner.load(path).fixations == 2 and list(path.parent.iterdir()) == [path]


def test_format_version_1_opens_whole_and_goes_on_learning():
    """The fixtures: `small_head(size=(160, 120))` after 12 fixations, and a sliding picture."""
    head = small_head(size=(160, 120))
    learner = Learner.load(FIXTURES / "version_1_spherical.npz")
    assert learner.calibrated and learner.fixations == 12 and learner.panorama().seen.mean() > 0.3
    assert learner.camera.matrix[0, 0] == pytest.approx(head.lens.focal_px, rel=0.005)
    teach(learner, head, 6)
    assert learner.verified and not learner.changes and marks(learner, head).ratio < 1.8
    planar = Learner.load(FIXTURES / "version_1_planar.npz")
    assert planar.calibrated and planar.belief.mean[0] == pytest.approx(-400, rel=0.05)


def test_a_file_of_version_1_is_saved_anew_with_nothing_lost(path):
    path.write_bytes(content := (FIXTURES / "version_1_spherical.npz").read_bytes())
    old = Learner.load(path)
    old.save(path)
    new = Learner.load(path)
    assert np.load(path)["version"] == 3 and Path(f"{path}.previous").read_bytes() == content
    assert np.array_equal(new.aim_at_pixel(20, 90).posture, old.aim_at_pixel(20, 90).posture)
    assert np.array_equal(new.panorama().colour, old.panorama().colour)


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_with_a_urdf_opens_whole_and_goes_on_learning(version):
    """The fixtures: `described(12, size=(160, 120))`, after `show_points` of four."""
    _, head = described(0, size=(160, 120))
    learner = Learner.load(FIXTURES / f"version_{version}_urdf.npz")
    assert learner.calibrated and learner.fixations == 12 and learner.panorama().seen.any()
    assert learner.camera.matrix[0, 0] == pytest.approx(head.lens.focal_px, rel=0.01)
    assert learner.description.text != learner.calibrated_urdf()
    teach(learner, head, 4)
    assert learner.verified and not learner.changes
    point = (1.0, 0.2, 1.2)
    head.move(learner.aim_at_point(point).posture)
    assert head.miss_deg(point) < 0.5  # by the URDF alone it would be 2 degrees
