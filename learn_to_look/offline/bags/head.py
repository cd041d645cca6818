"""Finding the head in a bag: its camera's topic, its joints' states, and its place in the URDF."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import learns_as_arm, with_cameras
from learn_to_look.description.head import MOST_JOINTS
from learn_to_look.description.mounting import is_fixed, optical_frames_for, turning_joints
from learn_to_look.description.urdf import Urdf, names_in
from learn_to_look.offline.bags.choices import Choices, as_named, the_only
from learn_to_look.offline.bags.contents import Contents, Series


@dataclass(frozen=True)
class Mounting:
    """The camera's optical frame in a URDF, and the joints that turn it, from the base up."""

    urdf: str
    frame: str
    turning: tuple[str, ...]


def describe(
    mountings: Sequence[Mounting], joints: tuple[str, ...] | None = None
) -> HeadDescription:
    """Returns the head that these cameras make with these joints, or with the URDF's usual ones."""
    frames = [mounting.frame for mounting in mountings]
    return HeadDescription.from_urdf(mountings[0].urdf, frames, joints)


def head_joints(mountings: Sequence[Mounting], moving: list[str]) -> tuple[str, ...]:
    """Returns the head's joints as the URDF shows them, unless others turned a camera too."""
    turning = tuple(dict.fromkeys(name for mounting in mountings for name in mounting.turning))
    moved = tuple(name for name in turning if name in moving)
    with suppress(ValueError):  # an arm's joint that stood still need not have stood at zero
        whole = describe(mountings, turning)
        if len(moved) > 2 and learns_as_arm(whole):
            return turning
    with suppress(ValueError):
        usual = describe(mountings).joints
        if set(moved) <= set(usual) and (len(usual) <= 2 or set(moved) == set(usual)):
            return usual
    return moved or turning[-2:]


def image_topics(contents: Contents, choices: Choices) -> list[str]:
    """Returns the chosen image topics, or else that of the only camera which may be on a head."""
    frame_ids = contents.frame_ids
    undecodable = contents.undecodable
    named = [
        as_named(name, contents.images, "image topic") for name in names_in(choices.image_topic)
    ]
    for topic in named:
        if topic not in frame_ids:
            raise ValueError(f"{topic}: {undecodable.get(topic, 'its messages are damaged')}")
    if named:
        return named
    if not frame_ids:
        reasons = "".join(f"; {topic}: {reason}" for topic, reason in undecodable.items())
        raise ValueError(f"the bag has no camera's frames, as Image or CompressedImage{reasons}")
    topics = frame_ids.keys() - {f"{raw}/compressed" for raw in frame_ids}
    on_a_head = {
        topic for topic in topics if not is_fixed(_urdf(contents, topic), frame_ids[topic])
    }
    return [the_only(on_a_head or topics, "camera, or several of one head,", "--image-topic")]


def joint_series(contents: Contents, choices: Choices, camera_topic: str) -> dict[str, Series]:
    """Returns each joint's readings by name. Topics are merged unless they name the same joint."""
    if choices.joint_states_topic:
        topic = as_named(choices.joint_states_topic, contents.joints, "joint states on")
        return contents.joints[topic]
    if not contents.joints:
        raise ValueError("the bag has no JointState: record the head's joint_states too")
    series = {}
    for name in dict.fromkeys(name for joints in contents.joints.values() for name in joints):
        topics = [topic for topic, joints in contents.joints.items() if name in joints]
        usual = [topic for topic in topics if topic.endswith("/joint_states")] or topics
        topic = the_only(_nearest(usual, camera_topic), f"source of {name}", "--joint-states-topic")
        series[name] = contents.joints[topic][name]
    return series


def mountings(contents: Contents, choices: Choices, topics: list[str]) -> list[Mounting]:
    """Returns each camera's mounting. A single camera may have none, which gives an empty list."""
    frames = names_in(choices.camera_frame) or [""] * len(topics)
    if len(frames) != len(topics):
        raise ValueError(f"--camera-frame takes one frame for each of {', '.join(topics)}")
    text = _urdf(contents, topics[0])
    for named, topic in zip(frames, topics, strict=True):
        frame = named.lstrip("/") or contents.frame_ids[topic]
        if choices.flange and text:
            text = with_cameras(text, choices.flange, [contents.static.root_of(frame)])
        with suppress(ValueError):
            text = contents.static.added_to(text, frame)
    found = [
        _mounting(text, named, contents.frame_ids[topic])
        for named, topic in zip(frames, topics, strict=True)
    ]
    if len(topics) > 1 and not all(found):
        raise ValueError(
            "several cameras need a robot_description that has their optical frames: record it or"
            " give --urdf, and name them with --camera-frame if their frame_id is another"
        )
    return [mounting for mounting in found if mounting]


def place_of(contents: Contents, found: Sequence[Mounting], topic: str) -> str:
    """Returns a phrase that says where the cameras are in the URDF, or why that is of no use."""
    if found:
        return f"{', '.join(mounting.frame for mounting in found)} of the robot_description"
    if not _urdf(contents, topic):
        return "no robot_description"
    return (
        f"no use of the robot_description: their frame '{contents.frame_ids[topic]}' is on no joint"
        " of it, nor does /tf_static lead there, so name the camera's link with --camera-frame"
    )


def _mounting(text: str, named: str, frame_id: str) -> Mounting | None:
    """Returns the mounting of the frame that the user `named`, or else of the images' `frame_id`.

    In the second case it is None if there is no URDF, or one that has that frame on no joint.
    """
    if named:
        if not text:
            raise ValueError(
                "--camera-frame needs a robot_description, and the bag has none: give --urdf"
            )
        frame = as_named(named, Urdf(text).links, "link")
        turning = turning_joints(Urdf(text), frame)
        # This raises a ValueError if the named frame is not on a head.
        HeadDescription.from_urdf(text, frame, turning[-MOST_JOINTS:] or None)
        return Mounting(text, frame, turning)
    if frames := optical_frames_for(text, frame_id):
        frame = the_only(frames, "optical frame", "--camera-frame")
        return Mounting(text, frame, turning_joints(Urdf(text), frame))
    return None


def _urdf(contents: Contents, camera_topic: str) -> str:
    """Returns the text of the robot_description that is nearest to a camera, or ""."""
    topics = _nearest(list(contents.descriptions), camera_topic)
    return contents.descriptions[topics[0]] if topics else ""


def _nearest(topics: list[str], camera_topic: str) -> list[str]:
    """Returns the topics in the innermost namespace around the camera's topic, or else all."""
    around = [topic for topic in topics if camera_topic.startswith(topic.rpartition("/")[0] + "/")]
    depth = max((topic.count("/") for topic in around), default=0)
    return [topic for topic in around if topic.count("/") == depth] or topics
