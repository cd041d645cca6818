"""The launch line for what a graph holds."""

from dataclasses import replace
from types import SimpleNamespace as Fields

import pytest
from description.test_description import ROBOT

from learn_to_look.control.discovery import Controller, Survey, launch_lines
from learn_to_look.description.static_frames import StaticFrames

HEAD = Controller("trajectory", "/head/joint_trajectory", ("tilt", "pan"))
SURVEY = Survey(
    cameras={"/eye/image_raw": "colour_optical", "/chest/image_raw": "torso"},
    joint_states={"/wheels": ["left"], "/joint_states": ["lift", "shoulder", "pan", "tilt"]},
    urdfs={"/robot_description": ROBOT},
    controllers=[
        Controller("trajectory", "/arm/joint_trajectory", ("shoulder",)),
        replace(HEAD, kind="action", name="/head/follow_joint_trajectory"),
        HEAD,
    ],
)


def arguments(**changes):
    (line,) = launch_lines(replace(SURVEY, **changes))
    return dict(word.split(":=") for word in line.split()[4:])


def test_the_camera_on_the_head_and_the_heads_own_controller_are_chosen():
    assert arguments() == {
        "image_topic": "/eye/image_raw",
        "camera_frame": "colour_optical",
        "description_topic": "/robot_description",
        "joints": "pan,tilt",
        "joint_states_topic": "/joint_states",
        "controller": "trajectory",
        "trajectory_topic": "/head/joint_trajectory",
    }


def test_a_frame_on_a_namespaced_tf_static_and_a_group_of_interbotix():
    static, zero = StaticFrames(), {"x": 0.0, "y": 0.0, "z": 0.0}
    pose = Fields(rotation=Fields(**zero, w=1.0), translation=Fields(**zero))
    link = Fields(header=Fields(frame_id="body"), child_frame_id="rgb_optical", transform=pose)
    static.note(Fields(transforms=[link]))
    found = arguments(
        cameras={"/image": "rgb_optical"},
        static_frames={"/bot/tf_static": static},
        controllers=[Controller("interbotix", "/commands/joint_group", ("pan", "tilt"), "camera")],
    )
    assert (found["camera_frame"], found["tf_topic"]) == ("rgb_optical", "/bot/tf")
    assert (found["controller"], found["joint_group"]) == ("interbotix", "camera")


def test_two_joints_need_no_urdf():
    found = arguments(urdfs={}, cameras={"/image": "usb"}, joint_states={"/s": ["pan", "tilt"]})
    assert found["joints"] == "pan,tilt" and "camera_frame" not in found


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cameras": {}}, "no camera publishes"),
        ({"cameras": {"/chest/image_raw": "torso"}}, "no joint turns any"),
        ({"cameras": {"/image": "body"}}, "choose a camera_frame yourself"),
        ({"urdfs": {}}, "no URDF shows which joints"),
        ({"joint_states": {}}, "no JointState topic has 'pan', 'tilt'"),
        ({"controllers": SURVEY.controllers[:1]}, "no controller is seen"),
        ({"controllers": [replace(HEAD, joints=("pan", "tilt", "lift"))]}, "also moves 'lift'"),
    ],
)
def test_what_is_missing_is_named(changes, words):
    with pytest.raises(ValueError, match=words):
        arguments(**changes)
