"""Mistakes in a set-up are named with their mend, and the exported URDF is right or refused."""

import re
from dataclasses import replace

import numpy as np
import pytest
from heads import SHIFT, described, finish, focal_error, marks, show_points

from learn_to_look import Learner
from learn_to_look.description import HeadDescription
from learn_to_look.geometry.rotations import exp, log, rigid
from learn_to_look.simulator import CAMERA_FRAME, FURNITURE, HEADS, Head, Room

pytestmark = pytest.mark.slow

# Its maker's drawing is exact, but for the camera's mount.
EXACT = {
    "pan_rpy_deg": (0, 0, 0),
    "tilt_zero_deg": 0,
    "skew_deg": 0,
    "gain": (1, 1),
    "assembly_errors_m": ((0, 0, 0),) * 3,
}


def robot(name="service", **changes):
    spec = replace(HEADS[name], size=(320, 240), **changes)
    return Head(spec, Room(furniture=FURNITURE), SHIFT)


def stated(head, text=None, frame=CAMERA_FRAME, limits=None):
    return Learner.from_urdf(text or head.urdf(), head.chain.joints, frame, limits, SHIFT)


def with_reversed(text, joint):
    def negated(found):
        return found[1] + " ".join(f"{-float(each):g}" for each in found[2].split())

    return re.sub(rf'(<joint name="{joint}".*?<axis xyz=")([^"]*)', negated, text, flags=re.S)


def camera_error_deg(text, head, frame=CAMERA_FRAME):
    """The worst turn of a URDF's camera from the truth, in degrees, but for the head's place."""
    chain, gaps = HeadDescription.from_urdf(text, frame, head.chain.joints), []
    for angles in np.random.default_rng(0).uniform(
        *np.transpose(head.limits), (12, len(head.limits))
    ):
        pose = chain.origins[0]
        for angle, axis, origin in zip(angles, chain.axes, chain.origins[1:], strict=True):
            pose = pose @ rigid(exp(angle * axis), np.zeros(3)) @ origin
        gaps.append(head.chain.camera_pose(angles) @ np.linalg.inv(pose))
    gaps = np.linalg.solve(gaps[0], gaps)
    return np.degrees(np.linalg.norm(log(gaps[:, :3, :3]), axis=1).max())


def assert_named_and_refused(learner, head, *words):
    assert learner.progress().done and focal_error(learner, head)[0] < 0.01
    assert all(each in learner.mistake for each in words) and learner.mistake in learner.status
    assert not learner.origin_corrections()
    with pytest.raises(ValueError, match=words[0]):
        learner.calibrated_urdf()


@pytest.mark.parametrize(
    ("build", "joint"), [("service", "tilt"), ("service", "pan"), ("neck", "neck_pitch")]
)
def test_a_reversed_joint(build, joint, tmp_path):
    head = robot(build)
    learner = finish(stated(head, with_reversed(head.urdf(), joint)), head.look)
    learner.save(tmp_path / "calibration.npz")
    learner = Learner.load(tmp_path / "calibration.npz")
    assert_named_and_refused(learner, head, f"'{joint}' is reversed", "negate")
    assert marks(learner, head).median_ratio < 3
    with pytest.raises(ValueError, match="contradict the URDF"):
        learner.aim_at_point((1, 0, 1))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: np.rot90(frame, 2), "turned by 180 degrees"),
        (lambda frame: np.rot90(frame, 1), "turned 90 degrees anticlockwise"),
        (lambda frame: np.rot90(frame, -1), "turned 90 degrees clockwise"),
        (np.fliplr, "mirrored"),
    ],
    ids=["180", "90", "-90", "mirrored"],
)
def test_a_picture_that_the_driver_turns(change, words):
    head = robot()
    learner = finish(stated(head), lambda posture: change(head.look(posture)).copy())
    assert_named_and_refused(learner, head, words, "driver")


def test_swapped_joints():
    head = robot(limits=((-0.6, 0.6),) * 2)
    learner = finish(stated(head), lambda posture: head.look(posture[::-1]))
    assert_named_and_refused(learner, head, "'pan' and 'tilt' are swapped")


def test_degrees_for_radians():
    head = robot()
    learner = stated(head, limits=np.degrees(head.limits))
    finish(learner, lambda posture: head.look(np.radians(posture)))
    assert_named_and_refused(learner, head, "in degrees")


def test_a_gear_ratio_that_no_urdf_can_hold():
    head = robot(gain=(1.0, 0.7))
    assert_named_and_refused(finish(stated(head), head.look), head, "'tilt' turns by 0.70 rad")


@pytest.mark.parametrize("zero_deg", [-30, 40])
def test_a_zero_far_off_is_named_and_the_export_is_right(zero_deg):
    head = robot(tilt_zero_deg=zero_deg, limits=((-1.3, 1.3), (-0.6, 0.5)))
    learner = finish(stated(head), head.look)
    named_deg = re.search(r"zero of the joint 'tilt' is off.* (-?\d+) degrees", learner.mistake)[1]
    assert int(named_deg) == pytest.approx(zero_deg, abs=4)
    assert camera_error_deg(learner.calibrated_urdf(), head) < 1
    assert max(abs(each.value) for each in learner.origin_corrections() if each.unit == "mm") < 12


def test_a_pitched_body_frame_is_named_and_stays_one_in_the_export():
    head = robot(mount_rpy_deg=(0.5, 44, -1), limits=((-1.3, 1.3), (-1.1, 0.1)))
    text = re.sub(
        r'(camera_link_joint.*?rpy=")[^"]*', r"\g<1>0 0.75 0", head.urdf(), count=1, flags=re.S
    )
    learner = finish(stated(head, text, "camera_link"), head.look)
    assert "'camera_link' is a body frame" in learner.mistake and CAMERA_FRAME in learner.mistake
    assert focal_error(learner, head)[0] < 0.01
    assert camera_error_deg(learner.calibrated_urdf(), head) < 1


def test_an_optical_frame_that_looks_up_at_the_zero_posture_is_accepted():
    head = robot(tilt_zero_deg=-90, limits=((-1.3, 1.3), (1.1, 2.2)))
    text = re.sub(
        r'(name="tilt".*?rpy=")[^"]*', r"\g<1>0 -1.5708 0", head.urdf(), count=1, flags=re.S
    )
    learner = finish(stated(head, text), head.look)
    assert learner.progress().done and not learner.mistake
    assert camera_error_deg(learner.calibrated_urdf(), head) < 1


@pytest.mark.parametrize("build", ["service", "turret", "neck", "stereo"])
def test_none_is_alleged_of_a_sound_head(build):
    learner, _ = described(14, build)
    assert learner.calibrated and not learner.mistake


def changed(learner):
    return {
        each.name.split()[0]
        for each in learner.origin_corrections()
        if each.value and each.unit != "%"
    }


def test_an_exact_arm_stays_as_its_maker_wrote_it():
    """Any of its twelve parts may seem three sigmas off by chance, so one head in three may."""
    kept = []
    for mount_deg in [(0, 1.4, 0), (2, -6, 3), (-3, 0, 1)]:
        head = robot(**EXACT, mount_rpy_deg=mount_deg)
        learner = finish(stated(head), head.look)
        show_points(learner, head, 6)
        text = learner.calibrated_urdf()
        new_lines = set(text.splitlines()) - set(head.urdf().splitlines())
        kept.append(changed(learner) == {"camera_link_joint"} and len(new_lines) == 1)
        assert camera_error_deg(text, head) < 0.4
    assert sum(kept) >= 2


def test_a_joint_that_is_off_is_corrected_once_known_points_show_it():
    head = robot(**{**EXACT, "pan_rpy_deg": (0, 0, 2)})
    learner = finish(stated(head), head.look)
    assert "pan" not in changed(learner)
    show_points(learner, head, 6)
    corrections = {each.name: each.value for each in learner.origin_corrections()}
    assert corrections["pan yaw"] == pytest.approx(2, abs=0.3)


def test_the_export_is_right_for_the_positions_of_a_head_that_sags():
    head, sag_rad = robot(**EXACT, mount_rpy_deg=(0, 0, 0)), np.array([0, 0.03])
    learner = stated(head)

    def look(posture):
        frame = head.look(posture + sag_rad)
        learner.observe_joints(posture, head.servos.angles)
        return frame

    finish(learner, look)
    assert camera_error_deg(learner.calibrated_urdf(), head) < 0.4
    assert max(abs(each.value) for each in learner.origin_corrections() if each.unit == "deg") < 0.4
