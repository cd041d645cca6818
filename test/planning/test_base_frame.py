"""What the user tells of a head that has no URDF: which way is up, and where the lens is."""

import numpy as np
import pytest
from heads import small_head, taught

from learn_to_look import Learner, Settings


def miss_deg(learner, head, point):
    head.move(learner.aim_at_point(point).posture)
    return head.miss_deg(point)


def test_a_camera_on_its_side_needs_its_upper_edge_for_directions(tmp_path):
    head = small_head(mount_rpy_deg=(90.0, 0.0, 0.0))
    learner = taught(head)
    learner.observe(head.look((0, 0)), (0, 0))
    assert learner.aim_at_pixel(100, 100).sigma_px < 2
    with pytest.raises(ValueError, match="upper_edge"):
        learner.aim_at_direction((1, 0, 0))
    learner.save(tmp_path / "head.npz")
    told = Learner.load(tmp_path / "head.npz", settings=Settings(upper_edge="left"))
    assert miss_deg(told, head, (3.0, 1.5, 0.8)) < 1.0


@pytest.mark.parametrize("when", ["from the start", "on loading"])
def test_a_near_point_is_hit_if_the_lenses_offset_is_told(tmp_path, when):
    head = small_head(lens_offset_m=(0.03, 0.0, 0.06), mount_rpy_deg=(0.0, 0.0, 0.0))
    settings = Settings(lens_offset_m=(0.0, -0.06, 0.03))
    learner = taught(head, 20, settings=settings if when == "from the start" else None)
    learner.save(tmp_path / "head.npz")
    learner = Learner.load(tmp_path / "head.npz", settings=settings)
    # The offset alone would miss by 8 degrees. The lens's centre, which is off, leaves one.
    assert miss_deg(learner, head, (0.4, 0.1, 0.05)) < 1.0
    posture = np.array([0.5, 0.2])
    gaze = learner.observe(head.look(posture), posture).gaze
    assert learner.belief.optical_pose(gaze)[:3, 3] == pytest.approx(head.pose()[1], abs=0.006)
