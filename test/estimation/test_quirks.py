"""Odd lenses, light and gears are learned. What cannot be learned ends with its true cause."""

import numpy as np
import pytest
from heads import marks, small_head, taught, teach

from learn_to_look import Learner
from learn_to_look.simulator import HEADS

pytestmark = pytest.mark.slow

FISHEYE = {name: getattr(HEADS["fisheye"], name) for name in ("fisheye", "hfov_deg", "distortion")}
LEARNED = {
    "oblong pixels": ({"pixel_aspect": 0.8}, "pixel width over height", 0.8),
    "fisheye": (FISHEYE, "view across", 156),
    "flicker": ({"flicker": 0.2}, "view across", 64),
    "differential": ({"mixing": ((0.6, 0.6), (-0.4, 0.4))}, "angle between the axes", 90),
    "top-heavy": (
        {"gravity_backlash_deg": 1.5, "balance_rad": -0.1},
        "servo 1 backlash under gravity",
        1.5,
    ),
    "lost steps": ({"lost_steps": 0.008}, "servo 0 creep", 0.4),
}


def finished(head):
    learner = taught(head, 24)
    while not ((progress := learner.progress()).done or progress.obstacle):
        teach(learner, head, 2)
    return learner


@pytest.mark.parametrize(("changes", "name", "value"), LEARNED.values(), ids=LEARNED)
def test_a_quirk_is_learned_and_stated(changes, name, value):
    head = small_head(**changes)
    learner = finished(head)
    assert learner.progress().done
    found = {each.name: abs(each.value) for each in learner.summary()}
    assert found[name] == pytest.approx(value, rel=0.15)
    assert found["focal length"] == pytest.approx(head.lens.focal_px, rel=0.01)
    assert learner.camera.model == ("equidistant" if head.spec.fisheye else "plumb_bob")
    assert ("flickers" in learner.status) == bool(head.spec.flicker)
    result = marks(learner, head, 12)
    assert result.median_ratio < 2 and result.honest_share > 0.8


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"projector": True}, "pattern stays fixed"), ({"stale_frames": 3}, "3 moves late")],
    ids=["projector", "stale frames"],
)
def test_a_cameras_fault_ends_the_calibration_and_no_servo_is_blamed(changes, words):
    learner = finished(small_head(**changes))
    obstacle = learner.progress().obstacle
    assert not learner.calibrated and words in obstacle and "servo" not in obstacle


def test_a_pan_with_no_end_stop_takes_the_short_way_for_ever(tmp_path):
    head = small_head(limits=((-np.inf, np.inf), (-0.4, 0.4)), hfov_deg=75.0)
    taught(head, 24).save(tmp_path / "head.npz")
    learner, pans = Learner.load(tmp_path / "head.npz"), []
    for bearing in np.arange(16) * 2.5:
        direction = np.array([np.cos(bearing), np.sin(bearing), 0])
        posture = learner.aim_at_direction(direction).posture
        learner.observe(head.look(posture), posture)
        pans.append(posture[0])
    assert np.diff(pans) == pytest.approx(2.5, abs=0.05)
    assert abs(learner.next_posture()[0] - pans[-1]) <= np.pi
    point = head.point_at_pixel((40, 60))
    head.move(learner.aim_at_pixel(40, 60).posture)
    assert head.miss_deg(point) < 0.3 and learner.verified and not learner.changes


def test_a_start_on_a_crowd_that_fills_the_view_is_given_up():
    head, rng = small_head(), np.random.default_rng(0)
    learner = Learner(limits=head.limits)
    for _ in range(9):
        learner.observe(head.look(rng.normal(0, 0.06, 2)), learner.next_posture())
    teach(learner, head, 26)
    assert learner.calibrated and marks(learner, head, 10).median_ratio < 2
