"""Which frames are trusted, and what is known of the world that they show."""

import cv2
import numpy as np
import pytest
from heads import marks, small_head, taught, teach

from learn_to_look import Learner, Quality
from learn_to_look.estimation.patches import track
from learn_to_look.estimation.view import View

pytestmark = pytest.mark.slow


def barren_frames():
    rng = np.random.default_rng(0)
    grain = rng.normal(0, 2, (240, 320))
    edge = np.where(np.arange(320) + 0.3 * np.arange(240)[:, None] < 190, 60, 180)
    frames = {
        "wall": 140 + grain,
        "cap": 8 + grain,
        "black": 0 * grain,
        "white": 255 + 0 * grain,
        "edge": cv2.GaussianBlur(edge.astype(float), (0, 0), 1) + grain,
        "noise": rng.uniform(0, 255, grain.shape),
        "smoothed noise": 100 + 5 * cv2.GaussianBlur(grain, (0, 0), 0.7),
    }
    return {name: frame.clip(0, 255).astype(np.uint8) for name, frame in frames.items()}


@pytest.mark.parametrize("name", barren_frames())
def test_a_barren_frame_teaches_nothing_and_the_status_says_why(calibrated, name):
    learner, _ = calibrated
    belief = learner.belief
    fixation = learner.observe(barren_frames()[name], (0.1, 0.1))
    assert not fixation.trusted and not fixation.learned and learner.belief is belief
    assert ("covered" if name in ("cap", "black") else "too little texture") in learner.status
    assert np.isfinite([fixation.surprise, *learner.aim_at_pixel(50, 50).posture]).all()


@pytest.mark.parametrize("model", ["spherical", "planar"])
def test_a_blank_wall_never_calibrates(model):
    learner = taught(small_head(contrast=0.0), 45, model=model)
    assert not learner.calibrated and "too little texture" in learner.progress().obstacle
    assert np.isfinite(learner.aim_at_pixel(10, 10).sigma_px)


def test_a_servo_that_does_not_move_stays_unknown():
    head = small_head(gain=(1, 0), jitter_deg=0.01)
    learner = taught(head, 31)
    assert not learner.calibrated and "both servos" in learner.progress().obstacle
    found = {each.name: each.value for each in learner.summary()}
    assert found["focal length"] == pytest.approx(head.lens.focal_px, rel=0.005)
    assert np.isnan(found["servo 1 gain"])


@pytest.mark.parametrize("kernel", [(9, 1), (1, 15), (9, 9)])
def test_a_blurred_frame_is_not_trusted(calibrated, kernel):
    learner, head = calibrated
    frame = head.look((0.2, 0.1))
    assert learner.observe(cv2.blur(frame, kernel), (0.2, 0.1)).quality is Quality.BLURRED
    assert learner.observe(frame, (0.2, 0.1)).trusted


def test_a_lamp_that_clips_does_not_make_a_sharp_frame_seem_blurred(calibrated):
    learner, head = calibrated
    lit, dimmer = head.look((0.2, 0.1)), head.look((0.2, 0.1))
    lit[62:114, 78:178], dimmer[64:112, 80:176] = 255, 255
    dimmer[64:112, 80:176] -= np.random.default_rng(0).integers(0, 60, (48, 96, 1), np.uint8)
    views = View.of(lit), View.of(dimmer)
    pixels, lenses = views[1].tile_centres, (learner.belief.lens,) * 2
    assert track(*views, pixels, lenses, np.eye(3), np.zeros((len(pixels), 3)), 0)[3] > 0.8


def test_a_mask_keeps_fixed_things_out_of_the_mosaic():
    head = small_head(overlay=True)
    masked = taught(head, mask=head.sensor.overlay_mask())
    assert marks(masked, head, 10).ratio < 1.5
    assert masked.panorama().motion.mean() < taught(head).panorama().motion.mean() / 2


def test_surprise_is_low_for_the_familiar(calibrated):
    learner, head = calibrated
    frame = head.look((0.1, 0.0))
    familiar = learner.observe(frame, (0.1, 0.0), learn=False)
    strange = learner.observe(frame[::-1].copy(), (0.1, 0.0), learn=False)
    assert familiar.surprise == familiar.reconstruction + familiar.divergence
    assert familiar.surprise < strange.surprise
    assert strange.quality in (Quality.UNRECOGNISED, Quality.DISPLACED)
    assert familiar.inferred.g > strange.inferred.g


def test_tau_is_the_cameras_turn_and_the_contents_shift(calibrated):
    learner, head = calibrated
    learner.observe(head.look((0, 0)), (0, 0))
    before, point = head.pose()[0], head.point_at_pixel((159.5, 119.5))
    tau = learner.observe(head.look((0.1, 0.05)), (0.1, 0.05)).inferred
    assert tau.rotation == pytest.approx(
        cv2.Rodrigues(before.T @ head.pose()[0])[0].ravel(), abs=5e-4
    )
    assert tau.shift_px == pytest.approx(head.pixel_of_point(point) - (159.5, 119.5), abs=0.4)


def test_the_view_is_predicted_before_the_move(calibrated):
    learner, head = calibrated
    predicted = learner.predicted_view((0.3, -0.1))
    assert np.corrcoef(predicted.ravel(), head.look((0.3, -0.1)).ravel())[0, 1] > 0.95


def test_the_mosaic_shows_the_room_where_it_is():
    head = small_head(mount_rpy_deg=(20, 0, 0))
    panorama = taught(head).panorama()
    head.move((0.4, 0))
    pixels = np.mgrid[10:310:3, 10:230:3].reshape(2, -1)
    points = head.point_at_pixel(pixels.T)
    column, row = np.rint(panorama.grid.locate(points)).astype(int)
    shown, real = panorama.colour[row, column], head.capture()[pixels[1], pixels[0]]
    seen = panorama.seen[row, column]
    assert seen.mean() > 0.9
    assert np.corrcoef(shown[seen].ravel(), real[seen].ravel())[0, 1] > 0.93


def test_the_motion_map_marks_the_people_and_not_the_ceiling():
    head = small_head(movers=3)
    learner = Learner(limits=head.limits)
    teach(learner, head, 70)
    panorama = learner.panorama()
    grid = panorama.grid
    directions = grid.direction(np.arange(grid.width), np.arange(grid.height)[:, None])
    walked = panorama.motion[panorama.seen & head.movers_may_cover(directions)]
    ceiling = panorama.motion[panorama.seen & (directions[..., 2] > 0.6)]
    assert walked.mean() > 0.08 and ceiling.mean() < walked.mean() / 10
    assert not learner.changes
