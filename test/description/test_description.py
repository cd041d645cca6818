"""URDFs as people write them, against forward kinematics that is written out here."""

import re
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from learn_to_look.description import HeadDescription
from learn_to_look.description.urdf import MOST_CHARACTERS, Urdf

LIMIT = '<limit lower="-1" upper="1.5" effort="1" velocity="1"/>'
OPTICAL = '<origin rpy="-1.5707963 0 -1.5707963"/>'


def joint(name, kind, parent, child, *inner):
    tags = "".join(f"\n    {tag}" for tag in (f'<parent link="{parent}"/>', *inner))
    return f'  <joint name="{name}" type="{kind}">{tags}\n    <child link="{child}"/>\n  </joint>\n'


TILT = (
    "<origin rpy='1.5707963 0 0'  xyz = '.1 0 5e-2' ></origin>",
    '<axis xyz="0 0 1"/><safety_controller soft_upper_limit="1.25"/>',
)
JOINTS = [
    joint("footprint", "fixed", "base", "floor", '<origin xyz="0 0 -0.1" rpy="0 0 0.5"/>'),
    joint("lift", "prismatic", "base", "torso", '<origin xyz="0 0 1"/><axis xyz="0 0 1"/>', LIMIT),
    joint("shoulder", "revolute", "torso", "arm", '<origin xyz="not even numbers"/>', LIMIT),
    joint("pan", "continuous", "torso", "neck", '<axis xyz="0 0 2"/>'),
    joint("tilt", "revolute", "neck", "head", *TILT, LIMIT),
    joint("screw", "fixed", "head", "plate", '<origin xyz="0.03 0 0.01"/><axis xyz="0 0 0"/>'),
    joint("holder", "fixed", "plate", "body", '<origin xyz="0.01 0.02 0"/>'),
    joint("colour", "fixed", "body", "colour_optical", OPTICAL),
    joint("depth", "fixed", "body", "depth_optical", OPTICAL),
]
# A lift, an arm, a head whose camera lies on its side, and all that a parser must pass over.
ROBOT = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<!-- Généré par xacro: <joint name="pan"> ${{not_expanded}} -->
<robot name="robot" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <link name="base"/>
  <link name="body"><visual><origin xyz="1 2 3"/></visual></link>
{"".join(JOINTS)}
  <transmission name="t"><joint name="pan"><origin xyz="9 9 9"/></joint></transmission>
  <gazebo><plugin><parameters>$(find robot)/controllers.yaml</parameters></plugin></gazebo>
</robot>
"""
WAIST = ROBOT.replace('"prismatic"', '"revolute"')
MIMIC = '<mimic joint="tilt" multiplier="-0.5" offset="0.2"/><axis xyz="0 0 1"/>' + LIMIT
GEARED = ROBOT.replace('"screw" type="fixed">', f'"screw" type="revolute">{MIMIC}')


def pose(rotation_vector, translation):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), translation
    return matrix


def link_pose(text, link, angles):
    joints = ElementTree.fromstring(text.lstrip("\ufeff\r\n ")).findall("joint")
    above = next((j for j in joints if j.find("child").get("link") == link), None)
    if above is None:
        return np.eye(4)

    def numbers(tag, key):
        found = above.find(tag)
        return np.array(("0 0 0" if found is None else found.get(key, "0 0 0")).split(), float)

    turn = Rotation.from_euler("xyz", numbers("origin", "rpy")).as_rotvec()
    motion = np.sign(numbers("axis", "xyz")) * angles.get(above.get("name"), 0)
    parent = link_pose(text, above.find("parent").get("link"), angles)
    return parent @ pose(turn, numbers("origin", "xyz")) @ pose(motion, np.zeros(3))


def camera_pose(head, posture, origins):
    result = origins[0]
    for servo, axis, origin in zip(head.servos, head.axes, origins[1:], strict=True):
        result = result @ pose(axis * posture[servo], np.zeros(3)) @ origin
    return result


@pytest.mark.parametrize("text", [ROBOT, WAIST])
def test_the_head_is_found_above_a_lift_or_a_waist_that_carries_an_arm(text):
    head = HeadDescription.from_urdf(text, "/colour_optical")
    assert (head.joints, head.mount_link, head.base_link) == (("pan", "tilt"), "torso", "base")
    assert head.limits.tolist() == [[-np.inf, np.inf], [-1, 1.25]]
    assert head.origin_names == ("pan", "tilt", "holder")


@pytest.mark.parametrize("base_link", ["base", "torso", "floor"])
@pytest.mark.parametrize("text", [ROBOT, GEARED, "\ufeff\n " + ROBOT.replace("\n", "\r\n")])
def test_the_chain_and_its_corrected_text_give_the_cameras_pose(text, base_link):
    head = HeadDescription.from_urdf(text, "colour_optical", ["tilt", "pan"], base_link)
    rng = np.random.default_rng(0)
    corrections = np.array([pose(*rng.normal(0, 0.05, (2, 3))) for _ in head.origins])
    angles = {"tilt": 0.4, "pan": -0.7, "screw": 0.2 - 0.5 * 0.4}
    for urdf, origins in [
        (text, head.origins),
        (head.corrected(corrections), head.origins @ corrections),
    ]:
        base, camera = (link_pose(urdf, link, angles) for link in (base_link, head.camera))
        chain = camera_pose(head, (0.4, -0.7), origins)
        assert chain == pytest.approx(np.linalg.solve(base, camera), abs=1e-6)


def test_only_origins_change_and_the_cameras_other_frames_go_with_it():
    head = HeadDescription.from_urdf(ROBOT, "colour_optical")
    assert head.corrected([np.eye(4)] * 3) == ROBOT
    text = head.corrected([pose((0.01, 0.02, 0.03), (0.001, 0, 0))] * 3)
    assert len(set(text.splitlines()) - set(ROBOT.splitlines())) == 3
    without_origins = [re.sub(r"\s*<origin[^>]*>", "", each) for each in (text, ROBOT)]
    assert without_origins[0] == without_origins[1]
    assert re.search(r"<origin rpy='[^']*'  xyz = '[^']*' ></origin>", text)
    colour, depth = (link_pose(text, f"{name}_optical", {}) for name in ("colour", "depth"))
    assert colour == pytest.approx(depth)


def test_an_origin_at_a_pitch_of_90_degrees_is_written_exactly():
    head = HeadDescription.from_urdf(ROBOT, "colour_optical")
    upright = pose((0, np.pi / 2, 0), (0, 0, 0)) @ pose((0.3, 0, 0), (0, 0, 0))
    text = head.corrected([upright, np.eye(4), np.eye(4)])
    assert link_pose(text, "neck", {})[:3, :3] == pytest.approx(upright[:3, :3], abs=1e-6)


def test_a_mimic_joint_turns_with_its_leader_and_narrows_its_limits():
    head = HeadDescription.from_urdf(GEARED.replace("-0.5", "-2"), "colour_optical")
    assert (head.joints, head.servos) == (("pan", "tilt"), (0, 1, 1))
    assert head.limits[1] == pytest.approx([-0.65, 0.6])


def test_limits_that_are_given_stand_in_for_missing_ones():
    head = HeadDescription.from_urdf(ROBOT.replace(LIMIT, ""), "depth_optical", limits=[[0, 1]] * 2)
    assert head.limits.tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("text", "given", "words"),
    [
        (ROBOT, {"cameras": "color_optical"}, "'color_optical' is no link.*are 'colour_optical'"),
        (ROBOT, {"cameras": "torso"}, "no revolute or continuous joint turns 'torso'"),
        (ROBOT, {"base_link": "bass"}, "base link 'bass' is no link.*'base'"),
        (ROBOT, {"joints": ["pan", "nod"]}, "no joint 'nod'.*are 'pan', 'tilt'"),
        (ROBOT, {"joints": ["pan", "pan"]}, "named once"),
        (ROBOT, {"joints": ["pan", "lift"]}, "'lift' is prismatic"),
        (ROBOT, {"joints": ["pan", "shoulder"]}, "'shoulder' does not move the camera"),
        (GEARED, {"joints": ["pan", "screw"]}, "'screw' mimics 'tilt'"),
        (GEARED.replace('joint="tilt"', 'joint="screw"'), {}, "mimics 'screw', which is"),
        (
            WAIST.replace('"shoulder" type="revolute"', '"s" type="fixed"'),
            {},
            "turned by 'lift', 'pan', 'tilt'.*Name them",
        ),
        (ROBOT.replace(LIMIT, ""), {}, "leaves 'tilt' no room"),
        (ROBOT.replace("0 0 2", "0 0 0"), {}, "'pan' has an axis of length zero"),
        (ROBOT.replace("0.03 0 0.01", "0,03 0 0"), {}, "'screw' has <origin xyz=\"0,03 0 0\">"),
        (ROBOT.replace("0.03 0 0.01", "${reach} 0 0"), {}, "unexpanded xacro"),
        (ROBOT.replace("<link ", "<xacro:link ", 1), {}, "unexpanded xacro"),
        (ROBOT.replace('"depth"', '"colour"'), {}, "two joints named 'colour'"),
        (ROBOT.replace('parent link="base"', 'parent link="head"'), {}, "form a loop"),
        (ROBOT[:900], {}, "not well-formed XML.*line"),
        ("robot.urdf", {}, "text of a URDF, not 'robot.urdf'"),
        ("<sdf/>", {}, "not <sdf>"),
        ('<!DOCTYPE r [<!ENTITY a "b">]><robot/>', {}, "entity 'a'"),
        (" " * (MOST_CHARACTERS + 1), {}, "may have 10,000,000 characters"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_wrong_is_named(text, given, words):
    with pytest.raises(ValueError, match=words):
        HeadDescription.from_urdf(text, **{"cameras": "colour_optical", **given})


def test_an_optical_frame_straight_on_a_turning_joint_serves_but_cannot_be_corrected():
    tilt = joint("tilt", "revolute", "neck", "optical", OPTICAL, LIMIT)
    pan = joint("pan", "revolute", "base", "neck", '<axis xyz="0 0 1"/>', LIMIT)
    head = HeadDescription.from_urdf(f"<robot>{pan}{tilt}</robot>", "optical")
    with pytest.raises(ValueError, match="fixed joint of its own"):
        head.corrected([pose((0, 0, 0.1), (0, 0, 0))] * 3)


def torso_with(*limb):
    """One waist joint carries the camera."""
    waist = joint("waist", "revolute", "pelvis", "torso", '<axis xyz="0 0 1"/>', LIMIT)
    camera = joint("holder", "fixed", "torso", "optical", '<origin xyz="0.1 0 0.7"/>')
    return f"<robot>{waist}{camera}{''.join(limb)}</robot>"


NEAR, FAR = '<origin xyz="0.1 0 0.6"/>', '<origin xyz="0 0.5 0"/>'
HINGE = joint("hinge", "revolute", "torso", "part", NEAR, LIMIT)


@pytest.mark.parametrize(
    "limb",
    [
        [HINGE, joint("elbow", "revolute", "part", "forearm", LIMIT)],
        [HINGE, joint("pole", "fixed", "part", "tip", FAR)],
    ],
    ids=["arm", "boom"],
)
def test_the_only_joint_is_not_chosen_unasked_if_it_carries_a_limb(limb):
    with pytest.raises(ValueError, match=r"Name them in `joints`. Other limbs swing with 'waist'"):
        HeadDescription.from_urdf(torso_with(*limb), "optical")
    assert HeadDescription.from_urdf(torso_with(*limb), "optical", ["waist"]).joints == ("waist",)


def test_a_jaw_is_no_limb():
    assert HeadDescription.from_urdf(torso_with(HINGE), "optical").joints == ("waist",)


def test_a_speed_limit_holds_through_a_mimic_joint_and_zero_states_none():
    speeds = Urdf(GEARED.replace("-0.5", "-4")).max_speeds(["pan", "tilt", "absent"])
    assert speeds.tolist() == [np.inf, 0.25, np.inf]
    assert Urdf(ROBOT.replace('velocity="1"', 'velocity="0"')).max_speeds(["tilt"]) == np.inf
