"""An arm's pictures, from a bag and from a recording."""

import cv2
import numpy as np
import pytest
from bags import Writer
from wrists import jogged, new_learner, wrist

from learn_to_look.description.urdf import Urdf
from learn_to_look.estimation.view import View
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.offline.bags.choices import Choices
from learn_to_look.offline.recording import Recorder
from learn_to_look.offline.replay import replay
from learn_to_look.testing.wrist import FLANGE, JOINTS, URDF

pytestmark = pytest.mark.slow


def test_a_bag_of_pauses_gives_the_cameras_root_link_on_the_flange(tmp_path):
    arm, postures = wrist(), jogged()
    times_s = np.arange(0, 2 * len(postures) - 1, 0.05)
    ends_s = np.arange(2 * len(postures))
    way = np.transpose([np.interp(times_s, ends_s, each.repeat(2)) for each in postures.T])
    readings = [(t, dict(zip(JOINTS, q, strict=True))) for t, q in zip(times_s, way, strict=True)]
    frames = [(t, arm.look(q)) for t, q in zip(times_s[::5], way[::5], strict=True)]
    frames = [(t, cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)) for t, frame in frames]
    bag = Writer(tmp_path).description(URDF).joints(readings)
    bag.images(frames, "/image_raw/compressed", frame_id="color_optical_frame")
    bag.static("camera_link", "color_optical_frame", (-0.5, 0.5, -0.5, 0.5))
    learner = replay(bag.close(), choices=Choices(flange=FLANGE)).learner
    mount = learner.hand_eye()
    off_deg, off_mm = arm.mount_error(mount.T_flange_camera)
    assert off_deg < 0.3 and off_mm < 2
    assert (mount.flange, mount.root) == (FLANGE, "camera_link")
    assert mount.T_flange_root[:3, 0] == pytest.approx(mount.T_flange_camera[:3, 2], abs=1e-6)
    exported = Urdf(learner.calibrated_urdf())
    assert "color_optical_frame" not in exported.links  # its driver publishes that
    assert exported.path("camera_link")[-1].origin == pytest.approx(mount.T_flange_root, abs=1e-6)


def test_a_recording_keeps_the_pictures_in_detail(tmp_path):
    arm, learner, trail = wrist(), new_learner(), None
    recorder = Recorder(tmp_path, learner)
    for posture in jogged(8):
        frame, trail = arm.look(posture), extend_trail(trail, posture)
        learner.observe(frame, posture)
        recorder.add(View.of(frame, in_detail=True), trail, learner.limits)
    assert replay(recorder.folder).learner.belief.mean == pytest.approx(learner.belief.mean)
