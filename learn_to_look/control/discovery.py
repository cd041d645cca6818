"""From what a ROS graph holds to the launch line for its head, or to what is missing."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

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
    """`kind` is a value of the parameter `controller`. With no `joints`, it has named none."""

    kind: str
    name: str
    joints: tuple[str, ...] = ()
    group: str = ""


@dataclass
class Survey:
    """What was heard, by topic."""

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
            "Controllers": [_describe(each) for each in self.controllers],
            "URDFs": list(self.urdfs),
        }
        for heading, entries in sections.items():
            yield f"{heading}:" if entries else f"{heading}: none"
            yield from (f"  {entry}" for entry in entries)


def launch_lines(survey: Survey) -> list[str]:
    """Returns one for each camera that can be aimed. With none, a ValueError says what lacks."""
    if not survey.cameras:
        raise ValueError("no camera publishes colour or grey frames: start its driver")
    placed = {topic: found for topic in survey.cameras if (found := _placement(survey, topic))}
    loose = [
        topic
        for topic, frame in survey.cameras.items()
        if not any(is_fixed(text, frame) for text in survey.urdfs.values())
    ]
    if not (placed or loose):
        raise ValueError("by the URDF, no joint turns any of these cameras")
    lines = []
    obstacles = []
    for topic in placed or loose:
        try:
            lines.append(_launch_line(survey, topic, placed.get(topic)))
        except ValueError as error:
            obstacles.append(f"for {topic}, {error}")
    if not lines:
        raise ValueError("; ".join(obstacles))
    return lines


@dataclass(frozen=True)
class _Placement:
    """A camera in a URDF. `static_topic` is empty unless its frame came from there."""

    description_topic: str
    text: str
    frames: list[str]
    static_topic: str


def _placement(survey: Survey, camera_topic: str) -> _Placement | None:
    stamped = survey.cameras[camera_topic]
    for description_topic, text in survey.urdfs.items():
        static_topic = ""
        for topic, static in survey.static_frames.items():
            with suppress(ValueError):
                if (grown := static.added_to(text, stamped)) != text:
                    text = grown
                    static_topic = topic
        if frames := optical_frames_for(text, stamped):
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
    reporting = [topic for topic, names in survey.joint_states.items() if {*joints} <= {*names}]
    if not reporting:
        raise ValueError(f"no JointState topic has {listed(joints)}: start the head's driver")
    arguments["joint_states_topic"] = reporting[0]
    controller = _controller_for(survey.controllers, joints)
    arguments["controller"] = controller.kind
    arguments[_ARGUMENTS[controller.kind]] = controller.name
    if controller.group:
        arguments["joint_group"] = controller.group
    static_topic = (placement and placement.static_topic) or min(
        survey.static_frames, key=len, default="/tf_static"
    )
    if static_topic != "/tf_static":
        arguments["tf_topic"] = static_topic.removesuffix("_static")
    return f"{_LAUNCH} {shlex.join(f'{name}:={value}' for name, value in arguments.items())}"


def _pair_of_joints(survey: Survey) -> tuple[str, ...]:
    """With no URDF to say so, the head's are those of a robot that has just two."""
    everything = tuple(dict.fromkeys(n for names in survey.joint_states.values() for n in names))
    if len(everything) == 2:
        return everything
    if not everything:
        raise ValueError("no joints report: start the head's driver, or see docs/bring-up.md")
    raise ValueError(
        "no URDF shows which joints turn it: give camera_frame:= if the URDF has it by another"
        " name, or else name the head's two in joints:="
    )


def _controller_for(controllers: Sequence[Controller], joints: Sequence[str]) -> Controller:
    """One that names the head's joints is better than one that names none."""
    ranked = sorted(controllers, key=lambda each: list(_ARGUMENTS).index(each.kind))
    for each in ranked:
        if {*each.joints} == {*joints}:
            return each
    for each in ranked:
        if {*joints} <= {*each.joints}:
            raise ValueError(wrong_joints(each.name, each.joints, joints))
    for each in ranked:
        # Bare numbers on an unknown topic could move anything.
        if not each.joints and each.kind in ("trajectory", "stretch", "action"):
            return each
    raise ValueError(f"no controller is seen to take {listed(joints)}: start one")


def _describe(controller: Controller) -> str:
    group = f", group '{controller.group}'" if controller.group else ""
    joints = listed(controller.joints) if controller.joints else "it does not name its joints"
    return f"{controller.name} ({controller.kind}{group}): {joints}"
