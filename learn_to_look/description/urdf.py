"""Reads the joints of a URDF, and rewrites their origins without touching any other byte.

URDF libraries write their own text, without the user's comments and unknown tags. So this uses
expat, which tells where in the text each tag is.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp, rigid

MOST_CHARACTERS = 10_000_000  # iCub's, with all its skin, has under 200,000
_MOST_LISTED = 20  # names in one message
_DECIMALS = 7  # a tenth of a micrometre or microradian
_START_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
BORROWED = " on /tf_static"  # ends the name of a joint that the robot's own URDF lacks
_BORROWED_BEGINS = "<!-- from /tf_static: -->"
_BORROWED_ENDS = "<!-- end of /tf_static -->"
_XACRO = "the robot description is unexpanded xacro ({}): run `xacro FILE` and give its output"


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    start: int  # the byte at which its start tag begins
    children: list[_Element] = field(default_factory=list)

    def child(self, tag: str) -> _Element | None:
        return next((child for child in self.children if child.tag == tag), None)


class Joint:
    """One <joint>. Its numbers are read on demand, so a flaw elsewhere on the robot is harmless."""

    def __init__(self, element: _Element) -> None:
        self.element = element
        self.name = element.attributes.get("name", "")
        self.type = element.attributes.get("type", "")
        self.parent = self._text("parent", "link")
        self.child = self._text("child", "link")
        self.leader = self._text("mimic", "joint")  # the joint that it mimics, if any
        if not (self.name and self.parent and self.child):
            raise ValueError(f"the URDF's joint '{self.name}' needs a name, a parent and a child")

    @property
    def turns(self) -> bool:
        return self.type in ("revolute", "continuous")

    @property
    def origin(self) -> Array:
        """T_parent_child where the joint stands at zero."""
        if self._text("origin", "quat_xyzw"):
            rotation = Rotation.from_quat(self.numbers("origin", "quat_xyzw", 0, 0, 0, 1))
        else:
            rotation = Rotation.from_euler("xyz", self.numbers("origin", "rpy", 0, 0, 0))
        return rigid(rotation.as_matrix(), self.numbers("origin", "xyz", 0, 0, 0))

    @property
    def axis(self) -> Array:
        axis = self.numbers("axis", "xyz", 1, 0, 0)
        if not axis.any():
            raise ValueError(f"the URDF's joint '{self.name}' has an axis of length zero")
        return np.asarray(axis / np.linalg.norm(axis))

    @property
    def limits(self) -> tuple[float, float]:
        """The narrower of its hard and soft limits; infinite for a continuous joint."""
        if self.type == "continuous":
            return -np.inf, np.inf
        low, high = (self.numbers("limit", end, 0)[0] for end in ("lower", "upper"))
        soft_low = self.numbers("safety_controller", "soft_lower_limit", low)[0]
        soft_high = self.numbers("safety_controller", "soft_upper_limit", high)[0]
        return max(low, soft_low), min(high, soft_high)

    @property
    def max_speed(self) -> float:
        """Its <limit velocity>. Exporters write 0 where they know none, so that is infinite."""
        speed = abs(float(self.numbers("limit", "velocity", 0)[0]))
        return speed if speed > 0 else np.inf

    def motion(self, position: float) -> Array:
        """Returns the transform that the joint adds to its origin at a position."""
        if position != 0 and self.turns:
            return rigid(exp(position * self.axis), np.zeros(3))
        if position != 0 and self.type == "prismatic":
            return rigid(np.eye(3), position * self.axis)
        return np.eye(4)

    def numbers(self, tag: str, key: str, *default: float) -> Array:
        """Returns the numbers in an attribute of one of its tags: as many as in the default."""
        text = self._text(tag, key)
        try:
            values = np.array(text.split() or default, float)
        except ValueError:
            values = np.zeros(0)
        if len(values) != len(default) or not np.isfinite(values).all():
            raise ValueError(
                f"the URDF's joint '{self.name}' has <{tag} {key}=\"{text}\">,"
                f" where {len(default)} finite number(s) belong"
            )
        return values

    def _text(self, tag: str, key: str) -> str:
        element = self.element.child(tag)
        return element.attributes.get(key, "") if element else ""


class Urdf:
    """The tree of links and joints. A ValueError says what is wrong with the text."""

    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise ValueError(f"a URDF may have {MOST_CHARACTERS:,} characters, not {len(text):,}")
        body = text.lstrip("\ufeff \t\r\n")  # XML allows nothing before its declaration
        self._lead = text[: len(text) - len(body)]
        self._bytes = body.encode()
        robot = _parse(self._bytes)
        links = [element for element in robot.children if element.tag == "link"]
        joints = [Joint(element) for element in robot.children if element.tag == "joint"]
        self.joints = {joint.name: joint for joint in joints}
        self._above = {joint.child: joint for joint in joints}
        if twice := [joint.name for joint in joints if self.joints[joint.name] is not joint]:
            raise ValueError(f"the URDF has two joints named {listed(twice)}")
        if twice := [joint.child for joint in joints if self._above[joint.child] is not joint]:
            raise ValueError(f"the URDF gives two parents to the link {listed(twice)}")
        self.links = {link.attributes.get("name", "") for link in links}
        self.links |= {link for joint in joints for link in (joint.parent, joint.child)}
        # The links that have a <visual>, and so are physical parts and not mere frames.
        self.bodies = {link.attributes.get("name") for link in links if link.child("visual")}

    def path(self, link: str) -> list[Joint]:
        """Returns the joints from the root down to a link."""
        path: list[Joint] = []
        while joint := self._above.get(link):
            path.append(joint)
            link = joint.parent
            if len(path) > len(self.joints):
                raise ValueError(f"the URDF's joints form a loop through the link '{link}'")
        return path[::-1]

    @property
    def optical_frames(self) -> list[str]:
        """The links that have "optical" in their names."""
        return sorted(link for link in self.links if "optical" in link.lower())

    def optical_frames_beside(self, link: str) -> list[str]:
        """Returns the other optical frames that are rigidly attached to a link."""
        return [
            frame
            for frame in self.optical_frames
            if frame != link and movable(self.path(frame)) == movable(self.path(link))
        ]

    def commanding(self, joints: Iterable[Joint]) -> list[str]:
        """Returns the names of the joints whose set-points turn these joints, each once."""
        return list(dict.fromkeys(self.source(joint)[0] for joint in joints if joint.turns))

    def source(self, joint: Joint) -> tuple[str, float, float]:
        """Returns the name of the joint that commands this one, a multiplier and an offset.

        This joint's position is the multiplier times that joint's, plus the offset.
        """
        multiplier = 1.0
        offset = 0.0
        for _ in range(len(self.joints)):  # bounded, since mimic joints may form a loop
            if not joint.leader:
                return joint.name, multiplier, offset
            if joint.leader not in self.joints:
                break
            offset += multiplier * joint.numbers("mimic", "offset", 0)[0]
            multiplier *= joint.numbers("mimic", "multiplier", 1)[0]
            joint = self.joints[joint.leader]
        raise ValueError(
            f"the URDF's joint '{joint.name}' mimics '{joint.leader}', which is missing or mimics"
            " it in turn"
        )

    def max_speeds(self, names: Iterable[str]) -> Array:
        """Returns the named joints' top speeds, such that their mimic joints keep to theirs too."""
        speeds = dict.fromkeys(names, np.inf)
        for joint in self.joints.values():
            if joint.name in speeds or joint.leader in self.joints:
                name, multiplier, _ = self.source(joint)
                if name in speeds and multiplier:
                    speeds[name] = min(speeds[name], joint.max_speed / abs(multiplier))
        return np.array(list(speeds.values()))

    def at_rest(self, joints: Iterable[Joint]) -> Array:
        """Returns the transform along some joints of a path, with every set-point at zero."""
        pose = np.eye(4)
        for joint in joints:
            pose = pose @ joint.origin @ joint.motion(self.source(joint)[2])
        return pose

    def with_borrowed_frame(self, frame: str, link: str, T_link_frame: Array) -> str:
        """Returns the text with a frame that another node publishes, until `without_borrowed`."""
        name = quoteattr(frame)
        origin = _with_pose("<origin/>", T_link_frame)
        tags = (
            f'<link name={name}/><joint name={quoteattr(frame + BORROWED)} type="fixed">{origin}'
            f"<parent link={quoteattr(link)}/><child link={name}/></joint>"
        )
        return self._with_appended(f"{_BORROWED_BEGINS}{tags}{_BORROWED_ENDS}")

    def with_link(self, link: str, parent: str) -> str:
        """Returns the text with a new link, which is fixed at the origin of `parent`."""
        name = quoteattr(link)
        joint = quoteattr(f"{link}_joint")
        tags = (
            f"  <link name={name}/>\n"
            f'  <joint name={joint} type="fixed">\n'
            '    <origin xyz="0 0 0" rpy="0 0 0"/>\n'
            f"    <parent link={quoteattr(parent)}/>\n"
            f"    <child link={name}/>\n"
            "  </joint>\n"
        )
        return self._with_appended(tags)

    def with_origins(self, origins: Mapping[str, Array]) -> str:
        """Returns the text in which the named joints have these origins."""
        text = self._bytes
        # From the end backwards, so that an edit does not shift the tags that are still to come.
        for name in sorted(origins, key=lambda name: -self.joints[name].element.start):
            joint = self.joints[name].element
            if origin := joint.child("origin"):
                start = origin.start
                end = origin.start + len(_start_tag(text, origin))
                tag = _with_pose(text[start:end].decode(), origins[name])
            else:  # a new tag goes before the first, with the same indentation
                start = joint.children[0].start
                end = start
                gap = text[len(text[:start].rstrip()) : start].decode()
                tag = _with_pose("<origin/>", origins[name]) + gap
            text = text[:start] + tag.encode() + text[end:]
        return self._lead + text.decode()

    def _with_appended(self, tags: str) -> str:
        """Returns the text with some tags just before </robot>."""
        text, ending, rest = (self._lead + self._bytes.decode()).rpartition("</robot")
        return f"{text}{tags}{ending}{rest}"


def movable(joints: Iterable[Joint]) -> list[Joint]:
    """Returns the joints that are not fixed."""
    return [joint for joint in joints if joint.type != "fixed"]


def without_borrowed(text: str) -> str:
    """Returns a URDF without the frames that `Urdf.with_borrowed_frame` added."""
    return re.sub(f"{_BORROWED_BEGINS}.*?{_BORROWED_ENDS}", "", text)


def names_in(text: str) -> list[str]:
    """Returns the comma-separated names of a parameter or a flag."""
    return [name.strip() for name in text.split(",") if name.strip()]


def listed(names: Iterable[str]) -> str:
    """Returns names for a message: quoted, cut short if there are many, or "none"."""
    quoted = [f"'{name}'" for name in names]
    if not quoted:
        return "none"
    text = ", ".join(quoted[:_MOST_LISTED])
    if len(quoted) > _MOST_LISTED:
        text += f" and {len(quoted) - _MOST_LISTED} more"
    return text


def _parse(text: bytes) -> _Element:
    """Returns the <robot> element. It refuses xacro and XML entities with a ValueError."""
    parser = expat.ParserCreate("utf-8")
    stack = [_Element("", {}, 0)]

    def begin(tag: str, attributes: dict[str, str]) -> None:
        if tag.startswith("xacro:"):
            raise ValueError(_XACRO.format(f"it has <{tag}>"))
        in_joint = tag == "joint" or stack[-1].tag == "joint"
        is_read = in_joint and len(stack) <= 3  # a <joint> of the robot itself, or a child of one
        for value in attributes.values():
            if is_read and ("${" in value or "$(" in value):
                raise ValueError(_XACRO.format(f"it has {value}"))
        element = _Element(tag, attributes, parser.CurrentByteIndex)
        stack[-1].children.append(element)
        stack.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"the URDF declares the XML entity '{name}': write out its value")

    parser.StartElementHandler = begin
    parser.EndElementHandler = lambda _: stack.pop()
    parser.EntityDeclHandler = refuse_entity
    if not text.startswith(b"<"):
        start = text[:80].decode(errors="replace")
        raise ValueError(f"a robot description is the text of a URDF, not {start!r}")
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"the URDF is not well-formed XML: {error}") from None
    (root,) = stack[0].children
    if root.tag != "robot":
        raise ValueError(f"a URDF begins with <robot>, not <{root.tag}>")
    return root


def _start_tag(text: bytes, element: _Element) -> bytes:
    match = _START_TAG.match(text, element.start)
    assert match  # expat has parsed it
    return match[0]


def _with_pose(tag: str, pose: Array) -> str:
    """Returns an <origin> tag with the numbers of a pose, in the tag's own layout."""
    if "quat_xyzw" in tag:
        tag = _with_attribute(tag, "quat_xyzw", Rotation.from_matrix(pose[:3, :3]).as_quat())
    else:
        tag = _with_attribute(tag, "rpy", roll_pitch_yaw(pose[:3, :3]))
    return _with_attribute(tag, "xyz", pose[:3, 3])


def _with_attribute(tag: str, key: str, values: Array) -> str:
    """Returns an <origin> tag in which one attribute is replaced, or added if it is missing."""
    rounded = values.round(_DECIMALS) + 0.0  # adding zero turns -0 into 0
    numbers = " ".join(np.format_float_positional(value, trim="-") for value in rounded)
    tag, count = re.subn(rf"""(\s{key}\s*=\s*)(["'])[^"']*\2""", rf"\1\g<2>{numbers}\2", tag)
    return tag if count else tag.replace("<origin", f'<origin {key}="{numbers}"')


def roll_pitch_yaw(rotation: Array) -> Array:
    """Returns the angles of a rotation matrix, as a URDF has them.

    The yaw is taken out first, which stays exact at a pitch of 90 degrees.
    """
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    rest = exp(np.array([0, 0, -yaw])) @ rotation
    roll = np.arctan2(-rest[1, 2], rest[1, 1])
    pitch = np.arctan2(-rest[2, 0], rest[0, 0])
    return np.array([roll, pitch, yaw])
