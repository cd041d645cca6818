"""The simulator is the judge of every other test, so its conventions are pinned by hand."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from learn_to_look.description import HeadDescription
from learn_to_look.simulator import (
    CAMERA_FRAME,
    FURNITURE,
    HEADS,
    Head,
    HeadSpec,
    Panel,
    Room,
    SlidingPicture,
)

IDEAL = HeadSpec(
    size=(320, 240),
    hfov_deg=90,
    distortion=(0, 0),
    centre_offset_px=(0, 0),
    mount_rpy_deg=(0, 0, 0),
    skew_deg=0,
    tick_deg=0,
    backlash_deg=0,
    jitter_deg=0,
    noise=0,
    vignetting=0,
    auto_exposure=False,
)
MIDDLE = (159.5, 119.5)
QUARTER = np.pi / 2


@pytest.mark.parametrize(
    ("changes", "posture", "pixel", "point"),
    [
        ({}, (0, 0), MIDDLE, (3, 0, 0)),
        ({}, (QUARTER, 0), MIDDLE, (0, 2.5, 0)),
        ({}, (0, QUARTER), MIDDLE, (0, 0, -1.3)),
        ({}, (0, 0), (319.5, 119.5), (2.5, -2.5, 0)),
        ({"mirrored": True}, (0, 0), (319.5, 119.5), (2.5, 2.5, 0)),
        ({"mount_rpy_deg": (90, 0, 0)}, (0, 0), (319.5, 119.5), (1.3, 0, -1.3)),
        ({"swapped": True}, (0, QUARTER), MIDDLE, (0, 2.5, 0)),
        ({"gain": (-0.5, 1)}, (np.pi, 0), MIDDLE, (0, -2.5, 0)),
        ({"curvature": (QUARTER - 1, 0)}, (1, 0), MIDDLE, (0, 2.5, 0)),
        ({"lens_offset_m": (0, 0.1, 0.2)}, (QUARTER, 0), MIDDLE, (-0.1, 2.5, 0.2)),
    ],
)
def test_quarter_turns(changes, posture, pixel, point):
    head = Head(replace(IDEAL, **changes), posture=posture)
    assert head.point_at_pixel(pixel) == pytest.approx(point, abs=1e-6)
    assert head.pixel_of_point(point) == pytest.approx(pixel, abs=1e-3)


def test_the_lens_is_opencvs():
    lens = Head(HEADS["wide"]).lens
    pixels = np.random.default_rng(0).uniform(0, lens.size, (50, 2))
    (cx, cy), f = lens.centre, lens.focal_px
    matrix = np.array([[f, 0, cx], [0, f, cy], [0, 0, 1]])
    distortion = np.array([*HEADS["wide"].distortion, 0, 0])
    projected, _ = cv2.projectPoints(lens.ray(pixels), np.zeros(3), np.zeros(3), matrix, distortion)
    assert projected[:, 0] == pytest.approx(pixels, abs=1e-3)


@pytest.mark.parametrize("posture", [(0.3, -0.2), (3.1, 0.2), (-2.0, 0.6), (1.0, 1.5)])
def test_the_coarse_grid_costs_under_a_twentieth_of_a_pixel(posture):
    head = Head(HEADS["offset"], Room(half_extents_m=(2, 2, 2)), posture=posture)
    seen = head._cameras[0].renderer.render(*head.pose())
    columns, rows = np.random.default_rng(0).integers(0, head.spec.size, (2000, 2)).T
    azimuth, elevation = seen.azimuth[rows, columns], seen.elevation[rows, columns]
    drawn = np.c_[
        np.c_[np.cos(azimuth), np.sin(azimuth)] * np.c_[np.cos(elevation)], np.sin(elevation)
    ]
    true = head.point_at_pixel(np.c_[columns, rows])
    true /= np.linalg.norm(true, axis=1, keepdims=True)
    off_pole = np.abs(elevation) < 1.56
    assert np.linalg.norm(drawn - true, axis=1)[off_pole].max() * head.lens.focal_px < 0.05


def test_a_spot_is_drawn_where_the_truth_says(tmp_path):
    photograph = np.zeros((512, 1024, 3), np.uint8)
    photograph[254:258, 510:514] = 255
    cv2.imwrite(str(tmp_path / "spot.png"), photograph)
    spec = replace(HEADS["hobby"], noise=0, vignetting=0, auto_exposure=False, mirrored=True)
    head = Head(spec, Room(tmp_path / "spot.png", heading_deg=0))
    moments = cv2.moments(head.look((0.2, -0.3))[..., 0])
    centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert centroid == pytest.approx(head.pixel_of_point((1, 0, 0)), abs=0.05)


def test_a_mirrored_camera_is_the_same_camera_flipped():
    plain, mirrored = (Head(replace(HEADS["smart"], mirrored=each)) for each in (False, True))
    assert mirrored.point_at_pixel((639 - 50, 80)) == pytest.approx(plain.point_at_pixel((50, 80)))


def test_backlash_lags_by_half_the_backlash_from_each_side():
    head = Head(replace(IDEAL, backlash_deg=1))
    head.move((0.5, -0.5))
    assert np.degrees(head.servos.angles - (0.5, -0.5)) == pytest.approx((-0.5, 0.5))
    head.move((0.499, 0))
    assert np.degrees(head.servos.angles - (0.5, 0)) == pytest.approx((-0.5, -0.5))


@pytest.mark.parametrize("name", ["hobby", "wide", "offset"])
def test_the_floor_is_the_miss_of_the_best_posture(name):
    head = Head(HEADS[name])
    point = head.point_at_pixel((100, 400))
    floor_deg = head.floor_deg(point)
    head.move(head.best_posture(point))
    assert head.miss_deg(point) == floor_deg < head.spec.tick_deg + 3 * head.spec.jitter_deg


def test_near_things_show_more_parallax_than_far_ones():
    head = Head(replace(IDEAL, lens_offset_m=(0.04, 0, 0)), Room(panels=(Panel(),)))
    near = head.point_at_pixel(MIDDLE)
    assert near == pytest.approx((0.5, 0, 0))
    head.move((0.5, 0))
    assert head.pixel_of_point(near)[0] - head.pixel_of_point((3, 0, 0))[0] > 5


def test_accidents():
    head = Head(IDEAL)
    head.slip_horn(0, 90)
    assert head.point_at_pixel(MIDDLE) == pytest.approx((0, 2.5, 0), abs=1e-9)
    slipped = head.capture()
    head.slip_horn(0, -90)
    head.turn_base(90)
    assert head.point_at_pixel(MIDDLE) == pytest.approx((2.5, 0, 0), abs=1e-9)
    assert cv2.absdiff(head.capture(), slipped).mean() < 0.1
    head.remount((180, 0, 0))
    assert cv2.absdiff(head.capture()[::-1, ::-1], slipped).mean() < 0.1


def test_auto_exposure_makes_up_for_the_lights_but_not_for_a_lens_cap():
    head = Head(HEADS["smart"])
    bright = head.capture().mean()
    head.brightness = 0.7
    assert head.capture().mean() == pytest.approx(bright, rel=0.02)
    head.covered = True
    assert head.capture().max() < 30


def test_sensor_noise_is_as_specified_and_seeded():
    head, twin = Head(HEADS["small"]), Head(HEADS["small"])
    first = head.capture()
    assert (first == twin.capture()).all()
    assert np.std(first - head.capture().astype(float)) / 2**0.5 == pytest.approx(2, rel=0.05)


def test_movers_keep_to_where_the_truth_says():
    head = Head(replace(IDEAL, movers=3))
    changed = np.ptp([head.capture() for _ in range(30)], axis=0).any(axis=-1)
    points = head.point_at_pixel(np.argwhere(changed)[:, ::-1])
    assert changed.mean() > 0.1
    assert head.movers_may_cover(points).mean() > 0.99
    assert not head.movers_may_cover(np.array([1, 0, 1]))


def test_the_mask_covers_the_overlay():
    head = Head(replace(IDEAL, overlay=True))
    drawn_over = (head.capture() != Head(IDEAL).capture()).any(axis=-1)
    assert drawn_over.mean() > 0.03
    assert not head.sensor.overlay_mask()[drawn_over].any()


def test_field_of_regard_of_a_ring():
    regard = Head(IDEAL).field_of_regard(((-np.pi, np.pi), (0, 0)))
    half_height = np.arctan(0.75)
    assert regard.view_deg == pytest.approx((90, 2 * np.degrees(half_height)))
    assert regard.view_sr == pytest.approx(4 * np.arcsin(0.5**0.5 * 0.6), rel=0.01)
    assert regard.regard_sr == pytest.approx(4 * np.pi * np.sin(half_height), rel=0.01)


def test_the_sliding_picture_moves_by_alpha():
    world = SlidingPicture(alpha=((100, 0), (0, -50)), noise=0)
    before, after = world.look((0.5, 0.5)), world.look((0.6, 0.6))
    assert (after[:-5, 10:] == before[5:, :-10]).all()


def test_bad_input_is_named(tmp_path):
    with pytest.raises(ValueError, match="finite"):
        Head(IDEAL).move((np.nan, 0))
    with pytest.raises(ValueError, match="folds"):
        Head(replace(IDEAL, distortion=(-0.5, 0)))
    with pytest.raises(ValueError, match=r"none\.jpg is missing"):
        Head(room=Room(tmp_path / "none.jpg"))
    cv2.imwrite(str(tmp_path / "square.png"), np.zeros((64, 64), np.uint8))
    with pytest.raises(ValueError, match="equirectangular"):
        Head(room=Room(tmp_path / "square.png"))


def test_a_base_that_drives_leaves_the_room_where_it_is():
    head = Head(replace(IDEAL, pan_origin_m=(0.2, 0, 1.3)), Room(furniture=FURNITURE))
    wall, table = (head.to_room(head.point_at_pixel(p)) for p in (MIDDLE, (159.5, 239.5)))
    assert np.array([wall, table]) == pytest.approx(
        np.array([(3, 0, 0), (1.1, 0, -0.825)]), abs=1e-6
    )
    head.drive(0.5, 1, -90)
    assert head.to_base(wall) == pytest.approx((1, 2.7, 1.3))
    assert head.to_room(head.point_at_pixel(MIDDLE)) == pytest.approx((0.3, -1.5, 0), abs=1e-6)
    with pytest.raises(ValueError, match="run into"):
        head.drive(2.2, 0, 0)


def test_furniture_is_drawn_with_the_parallax_that_the_truth_says():
    head = Head(replace(IDEAL, size=(640, 480)), Room(furniture=FURNITURE))
    pixels = np.float32([[430, 180], [420, 420], [130, 250]])  # the wall, table and wardrobe
    before, points = head.capture(), head.to_room(head.point_at_pixel(pixels))
    head.drive(0, 0.03, 0)
    followed = cv2.calcOpticalFlowPyrLK(before, head.capture(), pixels, None)[0]
    assert followed == pytest.approx(head.pixel_of_point(head.to_base(points)), abs=0.4)
    assert np.ptp((followed - pixels)[:, 0]) > 4


@pytest.mark.parametrize("name", ["service", "hobby"])
def test_the_urdf_is_right_but_for_the_assembly_and_the_gears(name):
    head = Head(replace(HEADS[name], gain=np.sign(HEADS[name].gain), curvature=(0, 0)))
    described = HeadDescription.from_urdf(head.urdf(("a", "b")), CAMERA_FRAME, ("a", "b"))
    assert described.limits == pytest.approx(np.array(head.limits))
    posture, pose = np.array([0.5, -0.4]), described.origins[0]
    for servo, axis, origin in zip(
        described.servos, described.axes, described.origins[1:], strict=True
    ):
        turn = np.eye(4)
        turn[:3, :3] = cv2.Rodrigues(axis * posture[servo])[0]
        pose = pose @ turn @ origin
    R_base_optical, lens = head.pose(head.servos.nominal_angles(posture))
    assert 1 < np.degrees(np.linalg.norm(cv2.Rodrigues(pose[:3, :3].T @ R_base_optical)[0])) < 5
    assert np.linalg.norm(pose[:3, 3] - lens) < 0.012


def test_ailments_come_and_go():
    head = Head(IDEAL)
    here, there = head.look((0, 0)), head.look((0.3, 0.2))
    head.frozen = True
    assert (head.look((0, 0)) == there).all()
    head.frozen, head.blocked = False, True
    assert (head.capture() == head.look((0.3, 0.2))).all() and head.capture().std() > 30
    head.blocked = False
    head.kill_servo(1)
    head.move((0, 0))
    assert head.servos.angles == pytest.approx((0, 0.2))
    head.kill_servo(1, dead=False)
    assert (head.look((0, 0)) == here).all()


def test_each_eye_sees_a_point_where_the_truth_says_and_both_can_centre_it():
    head = Head(replace(HEADS["humanoid"], size=(320, 240), noise=0, backlash_deg=0, jitter_deg=0))
    left, right = head.look_all((0.3, 0.1, -0.02, 0.01, 0.02, 0))
    pixels = cv2.goodFeaturesToTrack(left[..., 1].copy(), 30, 0.05, 20)
    there = head.pixel_of_point(head.point_at_pixel(pixels), camera=1)
    guess, flags = there.astype(np.float32) + 1, cv2.OPTFLOW_USE_INITIAL_FLOW
    followed = cv2.calcOpticalFlowPyrLK(left, right, pixels, guess, flags=flags)[0]
    assert np.median(np.abs(followed - there)) < 0.2
    point = (0.5, 0.1, 1.4)
    head.move(head.best_posture(point))
    assert max(head.miss_deg(point, camera=camera) for camera in (0, 1)) < 0.1


def test_joints_to_spare_move_no_more_than_they_must():
    head = Head(HEADS["humanoid"])
    point = head.point_at_pixel((500, 400))
    best = head.best_posture(point)
    assert np.degrees(np.abs(best).max()) < head.miss_deg(point)
    assert head.floor_deg(point) < 0.3
