"""Tables of pictures, taken as a gimbal or a tripod takes them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from learn_to_look.offline.replay import replay
from learn_to_look.offline.tables import unwrap
from learn_to_look.simulator import HEADS, Head

pytestmark = pytest.mark.slow

GIMBAL = replace(HEADS["smart"], size=(320, 240), hfov_deg=70.0, backlash_deg=0.0, jitter_deg=0.2)


def shoot(folder, angles_deg, spec=GIMBAL):
    """Write the pictures and their table, with pan wrapped as a gimbal logs it."""
    head, lines = Head(spec), ["file,pan_deg,tilt_deg"]
    for number, (pan, tilt) in enumerate(angles_deg):
        cv2.imwrite(str(folder / f"{number}.png"), head.look(np.radians((pan, tilt))))
        lines.append(f"{number}.png,{(pan + 180) % 360 - 180},{tilt}")
    (folder / "table.csv").write_text("\n".join(lines))
    return head


def focal_error(run, head):
    return abs(run.learner.camera.matrix[0, 0] / head.lens.focal_px - 1)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ([150, 170, -170, -150], [150, 170, 190, 210]),
        ([340, 350, 0, 10], [-20, -10, 0, 10]),
        ([0, -90], [0, -90]),
        ([13, 13], [13, 13]),
        (range(-170, 171, 34), range(-170, 171, 34)),
        (range(0, -341, -20), range(0, -341, -20)),
        ([0, 200, 400, 420], [0, 200, 400, 420]),
    ],
)
def test_only_a_range_that_the_wrap_has_cut_is_joined(written, meant):
    turns = (unwrap(np.array(written, float)) - meant) / 360
    assert len(set(turns)) == 1 and turns[0] == round(turns[0])


def test_a_shuffled_sweep_across_the_wrap_and_down_to_the_floor(tmp_path):
    angles = [(pan, tilt) for pan in (110, 145, 180, 215) for tilt in (0, 30, 60)] + [(180, 90)]
    head = shoot(tmp_path, np.random.default_rng(0).permutation(angles))
    run = replay(tmp_path / "table.csv")
    assert run.unused == ()
    assert focal_error(run, head) < 0.02


def test_a_ring_that_never_tilts_and_runs_backwards_at_another_gain(tmp_path):
    spec = replace(GIMBAL, gain=(-1.06, 1.0))
    head = shoot(tmp_path, [(pan, 10) for pan in range(-170, 171, 28)], spec)
    run = replay(tmp_path)
    assert run.unused == ()
    assert focal_error(run, head) < 0.02


@pytest.mark.parametrize(("ahead_m", "k1", "step_deg"), [(0.2, 0.0, 24), (0.35, -0.2, 28)])
def test_a_ring_closes_although_a_lens_ahead_of_the_pivot_hides_the_focal_length(
    tmp_path, ahead_m, k1, step_deg
):
    """In the second case the ends lie too far apart to be aligned, until the ring is stretched."""
    spec = replace(GIMBAL, hfov_deg=45.0, distortion=(k1, 0.0), lens_offset_m=(ahead_m, 0.0, 0.0))
    shoot(tmp_path, [(pan, 10) for pan in range(0, 360, step_deg)], spec)
    gain = next(each for each in replay(tmp_path).learner.summary() if each.name == "servo 0 gain")
    assert gain.value == pytest.approx(1, abs=0.01)


def test_a_ring_that_was_turned_by_hand_closes(tmp_path):
    spec = replace(GIMBAL, hfov_deg=45.0, jitter_deg=1.5)
    head = shoot(tmp_path, [(pan, 0) for pan in range(0, 360, 24)], spec)
    run = replay(tmp_path)
    assert run.learner.fixations == 15 and focal_error(run, head) < 0.005


def test_pictures_that_teach_nothing_are_named_and_the_rest_used(tmp_path):
    head = shoot(tmp_path, [(pan, tilt) for tilt in (0, 25) for pan in (0, 25, 50, 75)])
    cv2.imwrite(str(tmp_path / "0.png"), np.zeros((240, 320), np.uint8))
    # Sharper than any other, so it is tried first, but of another place.
    elsewhere = np.random.default_rng(0).integers(0, 255, (24, 32), dtype=np.uint8)
    cv2.imwrite(str(tmp_path / "7.png"), cv2.resize(elsewhere, (320, 240)))
    run = replay(tmp_path)
    assert [name for name, _ in run.unused] == ["0.png", "7.png"]
    assert "covered" in run.unused[0][1]
    assert focal_error(run, head) < 0.02


def test_of_many_pictures_all_are_placed_and_a_well_spread_few_are_fitted(tmp_path):
    angles = [(pan, tilt) for tilt in range(0, 21, 4) for pan in range(0, 57, 4)]
    head = shoot(tmp_path, angles, replace(GIMBAL, size=(160, 120)))
    run = replay(tmp_path)
    assert run.unused == () and len(run.history.steps) == 90 and run.learner.fixations < 70
    assert "only checked the fit" in run.notes[-1]
    assert np.degrees(np.ptp(run.learner.coverage.postures, axis=0)) == pytest.approx(
        (56, 20), abs=4.1
    )
    assert focal_error(run, head) < 0.02


def test_angles_that_never_change_are_refused(tmp_path):
    shoot(tmp_path, [(5, 5), (5, 5)])
    with pytest.raises(ValueError, match="all pictures have the same angles"):
        replay(tmp_path)


def test_groups_that_do_not_touch_are_placed_by_their_angles(tmp_path):
    head = shoot(tmp_path, [(0, 0), (30, 0), (140, 0), (170, 0), (-110, 0), (-85, 0)])
    run = replay(tmp_path)
    assert run.unused == ()
    assert focal_error(run, head) < 0.02
    poses = run.learner.coverage.R_world_camera
    widest_deg = np.degrees(np.arccos((poses[..., 2] @ poses[..., 2].T).min()))
    assert widest_deg == pytest.approx(170, abs=4)


def rewrite(folder, old, new):
    text = (folder / "table.csv").read_text()
    assert old in text
    (folder / "table.csv").write_text(text.replace(old, new))


def test_one_picture_under_many_angles_is_refused(tmp_path):
    shoot(tmp_path, [(0, 0), (10, 0), (20, 0)])
    rewrite(tmp_path, "2.png", "0.png")
    with pytest.raises(ValueError, match="lines 2 and 4 give different angles to the very same"):
        replay(tmp_path)


def test_a_frozen_camera_with_noise_gives_no_lens(tmp_path):
    shoot(tmp_path, [(0, 0)] * 8, replace(GIMBAL, jitter_deg=0.0))
    rows = "".join(f"{n}.png,{10 * (n % 4)},{10 * (n // 4)}\n" for n in range(8))
    (tmp_path / "table.csv").write_text(f"file,pan_deg,tilt_deg\n{rows}")
    assert not replay(tmp_path).has_result


def test_postures_that_do_not_overlap_give_no_lens_however_often_they_are_shot(tmp_path):
    shoot(tmp_path, [(pan, 0) for pan in (0, 90, 180, 270) for _ in range(3)])
    assert "same angles" in replay(tmp_path).refusal


@pytest.mark.parametrize("typed", ["102.5", "60.25"])
def test_a_mistyped_angle_is_named_and_does_no_harm(tmp_path, typed):
    head = shoot(tmp_path, [(pan, tilt) for tilt in (0, 20) for pan in (-30, -10, 10.25, 30)])
    rewrite(tmp_path, "2.png,10.25", f"2.png,{typed}")
    run = replay(tmp_path)
    ((name, reason),) = run.unused
    assert name == "2.png" and f"line 4: {typed}°" in reason
    assert focal_error(run, head) < 0.02
    assert run.learner.limits[0][1] == pytest.approx(np.radians(30), abs=0.001)


def test_radians_are_named_and_then_read(tmp_path):
    angles = [(pan, tilt) for tilt in (0, 20) for pan in (-30, -10, 10, 30)]
    head = shoot(tmp_path, angles)
    rows = "".join(f"{n}.png,{pan},{tilt}\n" for n, (pan, tilt) in enumerate(np.radians(angles)))
    (tmp_path / "table.csv").write_text(f"file,pan_deg,tilt_deg\n{rows}")
    assert "name the columns pan_rad and tilt_rad" in replay(tmp_path).refusal
    rewrite(tmp_path, "_deg", "_rad")
    assert focal_error(replay(tmp_path), head) < 0.02


@pytest.mark.parametrize(("black", "counts"), [(0, 4), (8000, 2)], ids=["10 bits", "thermal"])
def test_pngs_of_16_bits_are_learned_like_any(tmp_path, black, counts):
    head = shoot(tmp_path, [(pan, tilt) for tilt in (0, 20) for pan in (-20, 0, 20)])
    for path in tmp_path.glob("*.png"):
        cv2.imwrite(str(path), black + counts * cv2.imread(str(path), 0).astype(np.uint16))
    run = replay(tmp_path)
    assert run.unused == ()
    assert focal_error(run, head) < 0.02
