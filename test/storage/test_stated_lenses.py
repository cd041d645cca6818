"""Every lens that a driver can state: a right one is not contradicted, and the export fits."""

from itertools import product
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from heads import SHIFT, focal_error, small_head, teach

from learn_to_look import Camera, Learner
from learn_to_look.storage.camera_info import is_rectified, stated_camera, write_camera_infos

pytestmark = pytest.mark.slow

SIZE = 640, 480


def info_of(head, model="plumb_bob", terms=None, binning=1, roi=(0, 0, 0, 0), projection=None):
    focal, (x, y) = (
        head.lens.focal_px,
        (np.array(head.spec.size) - 1) / 2 + head.spec.centre_offset_px,
    )
    matrix = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
    return SimpleNamespace(
        width=head.spec.size[0],
        height=head.spec.size[1],
        distortion_model=model,
        k=matrix.ravel(),
        d=[*head.spec.distortion, 0, 0, 0] if terms is None else terms,
        r=np.eye(3).ravel(),
        p=np.c_[matrix if projection is None else projection, np.zeros(3)].ravel(),
        binning_x=binning,
        binning_y=binning,
        roi=SimpleNamespace(
            **dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
        ),
    )


def rational(k1):
    """That one term, with the same factor above and below the line."""
    a, b = -3.5, 17.0
    return [a + k1, b + a * k1, 0, 0, b * k1, a, b, 0]


def learned(head, stated, change=lambda frame: frame):
    learner = Learner(limits=head.limits, seed=SHIFT)
    learner.assume(stated)
    for _ in range(16):
        posture = learner.next_posture()
        learner.observe(change(head.look(posture)), posture)
    assert learner.calibrated
    return learner


def exported_error_px(learner, head, folder):
    """The median, over the raw frame, after a round through the calibration's file."""
    learner.save(folder / "calibration.npz")
    write_camera_infos(folder / "lens.yaml", Learner.load(folder / "calibration.npz").cameras)
    file = yaml.safe_load((folder / "lens.yaml").read_text())
    assert (file["image_width"], file["image_height"]) == head.spec.size
    matrix, terms = (
        np.array(file[name]["data"]) for name in ("camera_matrix", "distortion_coefficients")
    )
    camera = Camera(matrix.reshape(3, 3), terms, head.spec.size, file["distortion_model"])
    pixels = np.random.default_rng(0).uniform(0.2, 0.8, (50, 2)) * head.spec.size
    return np.median(np.linalg.norm(camera.project(head.lens.ray(pixels)) - pixels, axis=1))


@pytest.mark.parametrize("label", ["rational_polynomial", "plumb_bob"])
def test_rational_terms_under_either_label(label):
    head = small_head(distortion=(-0.08, 0))
    stated = stated_camera(info_of(head, label, rational(-0.08)), is_rectified=False)
    assert stated.lens.focal_px == pytest.approx(head.lens.focal_px, rel=1e-3)
    learner = learned(head, stated)
    assert not learner.disagreement and focal_error(learner, head)[0] < 0.005


def test_an_equidistant_lens():
    head = small_head(fisheye=True, hfov_deg=150.0, distortion=(-0.02, 0.0))
    learner = learned(head, stated_camera(info_of(head, "equidistant", [-0.02, 0, 0, 0]), False))
    assert learner.camera.model == "equidistant" and not learner.disagreement


def test_binned_frames_of_a_region(tmp_path):
    head = small_head(size=SIZE)
    stated = stated_camera(info_of(head, binning=2, roi=(60, 20, 560, 440)), is_rectified=False)
    learner = learned(
        head,
        stated,
        lambda f: cv2.resize(f[20:460, 60:620], (280, 220), interpolation=cv2.INTER_AREA),
    )
    assert not learner.disagreement and exported_error_px(learner, head, tmp_path) < 1.5


@pytest.mark.parametrize("error", [0.0, 0.05])
def test_rectified_frames_go_with_p_and_the_export_is_of_the_raw_ones(tmp_path, error):
    head = small_head(distortion=(-0.2, 0.04))
    info = info_of(head, projection=np.array([[240.0, 0, 161], [0, 240, 118], [0, 0, 1]]))
    info.k[[0, 4]] *= 1 + error
    stated = stated_camera(info, is_rectified("/camera/image_rect_color"))
    maps = cv2.initUndistortRectifyMap(
        info.k.reshape(3, 3), np.array(info.d, float), None, stated.matrix, (320, 240), cv2.CV_32FC1
    )
    learner = learned(head, stated, lambda frame: cv2.remap(frame, *maps, cv2.INTER_CUBIC))
    assert bool(learner.disagreement) == bool(error)
    assert exported_error_px(learner, head, tmp_path) < 1


def test_only_a_topics_own_word_says_that_it_is_rectified():
    assert is_rectified("/zed/left/image_rect_color/compressed") and is_rectified("/rect/image")
    assert not is_rectified("/directional/image_raw")


def test_a_wrong_distortion_is_overruled_and_named():
    head = small_head()
    learner = learned(head, stated_camera(info_of(head, terms=[0.15, 0, 0, 0, 0]), False))
    assert "distortion" in learner.disagreement
    assert learner.camera.distortion[0] == pytest.approx(head.spec.distortion[0], abs=0.01)


def test_a_right_lens_narrows_the_focal_length_while_the_pictures_are_few():
    sigmas, errors_in_sigmas = {False: [], True: []}, []
    for is_told, seed in product(sigmas, range(3)):
        head = small_head(lens_offset_m=(0.03, 0, 0), seed=seed)
        learner = Learner(limits=head.limits, seed=seed + SHIFT)
        if is_told:
            learner.assume(stated_camera(info_of(head), False))
        teach(learner, head, 8)
        sigmas[is_told].append(learner.summary()[0].sigma)
        errors_in_sigmas.append(focal_error(learner, head)[1])
    assert np.sqrt(np.mean(np.square(errors_in_sigmas))) < 2
    assert np.mean(sigmas[True]) < np.mean(sigmas[False])
