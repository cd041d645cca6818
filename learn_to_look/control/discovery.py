"""Turns a survey of a ROS graph into the launch line for its head, or says what is missing."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from learn_to_look.control.actuators import wrong_joints
from learn_to_look.description import HeadDescription
from learn_to_look.description.mounting import is_fixed, optical_frames_for
from learn_to_look.description.static_frames import StaticFrames
from learn_to_look.description.urdf import listed

# Each kind of controller with the launch argument that names it, the best for following first.
_ARGUMENTS = {
    "trajectory": "trajectory_topic",
    "forward": "commands_topic",
    "interbotix": "joint_group_topic",
    "stretch": "trajectory_action",
    "action": "trajectory_action",
}
_LAUNCH = "ros2 launch learn_to_look robot.launch.py"


@dataclass(frozen=True)
class Controller:
    """A joint controller in the graph.

    `kind` is a value of the parameter `controller`. `joints` is empty if it has named none.
    """

    kind: str
    name: str
    joints: tuple[str, ...] = ()
    group: str = ""


@dataclass
class Survey:
    """What was found in the graph. The dictionaries' keys are topics."""

    cameras: dict[str, str] = field(default_factory=dict)  # the frame that its pictures name
    joint_states: dict[str, list[str]] = field(default_factory=dict)  # the most direct first
    urdfs: dict[str, str] = field(default_factory=dict)
    static_frames: dict[str, StaticFrames] = field(default_factory=dict)
    controllers: list[Controller] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        """Yields the list for the user to read."""
        sections = {
            "Cameras": [f"{topic}, in '{frame}'" for topic, frame in self.cameras.items()],
            "Joints": [f"{topic}: {listed(names)}" for topic, names in self.joint_states.items()],
            "Controllers": [_describe(controller) for controller in self.controllers],
            "URDFs": list(self.urdfs),
        }
        for heading, entries in sections.items():
            yield f"{heading}:" if entries else f"{heading}: none"
            yield from (f"  {entry}" for entry in entries)


def launch_lines(survey: Survey) -> list[str]:
    """Returns a launch line for each camera that can be aimed.

    If there is none, raises a ValueError that says what is missing.
    """
    if not survey.cameras:
        raise ValueError("no camera publishes colour or grey frames: start its driver")
    placed = {}
    for topic in survey.cameras:
        if placement := _placement(survey, topic):
            placed[topic] = placement
    maybe_movable = [
        topic
        for topic, frame in survey.cameras.items()
        if not any(is_fixed(text, frame) for text in survey.urdfs.values())
    ]
    candidates = list(placed) or maybe_movable
    if not candidates:
        raise ValueError("by the URDF, no joint turns any of these cameras")
    lines = []
    problems = []
    for topic in candidates:
        try:
            lines.append(_launch_line(survey, topic, placed.get(topic)))
        except ValueError as error:
            problems.append(f"for {topic}, {error}")
    if not lines:
        raise ValueError("; ".join(problems))
    return lines


@dataclass(frozen=True)
class _Placement:
    """A camera in a URDF. `static_topic` is empty unless its frame came from there."""

    description_topic: str
    text: str
    frames: list[str]
    static_topic: str


def _placement(survey: Survey, camera_topic: str) -> _Placement | None:
    """Finds the camera in the first URDF that has it, with the help of the static transforms."""
    frame_id = survey.cameras[camera_topic]
    for description_topic, text in survey.urdfs.items():
        static_topic = ""
        for topic, static in survey.static_frames.items():
            with suppress(ValueError):
                extended = static.added_to(text, frame_id)
                if extended != text:
                    text = extended
                    static_topic = topic
        if frames := optical_frames_for(text, frame_id):
            return _Placement(description_topic, text, frames, static_topic)
    return None


def _launch_line(survey: Survey, camera_topic: str, placement: _Placement | None) -> str:
    arguments = {"image_topic": camera_topic}
    if placement:
        if len(placement.frames) > 1:
            raise ValueError(f"choose a camera_frame yourself, of {listed(placement.frames)}")
        joints = HeadDescription.from_urdf(placement.text, placement.frames).joints
        arguments["camera_frame"] = placement.frames[0]
        arguments["description_topic"] = placement.description_topic
    else:
        joints = _pair_of_joints(survey)
    arguments["joints"] = ",".join(joints)
    reporting = [topic for topic, names in survey.joint_states.items() if set(joints) <= set(names)]
    if not reporting:
        raise ValueError(f"no JointState topic has {listed(joints)}: start the head's driver")
    arguments["joint_states_topic"] = reporting[0]
    controller = _controller_for(survey.controllers, joints)
    arguments["controller"] = controller.kind
    arguments[_ARGUMENTS[controller.kind]] = controller.name
    if controller.group:
        arguments["joint_group"] = controller.group
    if placement and placement.static_topic:
        static_topic = placement.static_topic
    else:
        static_topic = min(survey.static_frames, key=len, default="/tf_static")
    if static_topic != "/tf_static":
        arguments["tf_topic"] = static_topic.removesuffix("_static")
    assignments = [f"{name}:={value}" for name, value in arguments.items()]
    return f"{_LAUNCH} {shlex.join(assignments)}"


def _pair_of_joints(survey: Survey) -> tuple[str, ...]:
    """Returns the head's joints without a URDF, which is possible if the robot has just two."""
    joints = tuple(dict.fromkeys(chain.from_iterable(survey.joint_states.values())))
    if len(joints) == 2:
        return joints
    if not joints:
        raise ValueError("no joints report: start the head's driver, or see docs/pan-tilt.md")
    raise ValueError(
        "no URDF shows which joints turn it: give camera_frame:= if the URDF has it by another"
        " name, or else name the head's two in joints:="
    )


def _controller_for(controllers: Sequence[Controller], joints: Sequence[str]) -> Controller:
    """Returns the best controller, preferring one that names the joints to one that names none."""
    ranked = sorted(controllers, key=lambda controller: list(_ARGUMENTS).index(controller.kind))
    for controller in ranked:
        if set(controller.joints) == set(joints):
            return controller
    for controller in ranked:
        if set(joints) <= set(controller.joints):
            raise ValueError(wrong_joints(controller.name, controller.joints, joints))
    for controller in ranked:
        # Only kinds whose commands name the joints: bare numbers could move anything.
        if not controller.joints and controller.kind in ("trajectory", "stretch", "action"):
            return controller
    raise ValueError(f"no controller is seen to take {listed(joints)}: start one")


def _describe(controller: Controller) -> str:
    group = f", group '{controller.group}'" if controller.group else ""
    joints = listed(controller.joints) if controller.joints else "it does not name its joints"
    return f"{controller.name} ({controller.kind}{group}): {joints}"
