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
    """One <joint>. Its numbers are read when needed, so a flaw elsewhere on the robot is no bar."""

    def __init__(self, element: _Element) -> None:
        self.element = element
        self.name, self.type = (element.attributes.get(key, "") for key in ("name", "type"))
        self.parent, self.child = self._text("parent", "link"), self._text("child", "link")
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
        return abs(float(self.numbers("limit", "velocity", 0)[0])) or np.inf

    def motion(self, position: float) -> Array:
        """What the joint adds to its origin at a position."""
        if position and self.turns:
            return rigid(exp(position * self.axis), np.zeros(3))
        slides = position and self.type == "prismatic"
        return rigid(np.eye(3), position * self.axis if slides else np.zeros(3))

    def numbers(self, tag: str, key: str, *default: float) -> Array:
        """An attribute of one of its tags, which holds as many numbers as the default."""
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
        links = [each for each in robot.children if each.tag == "link"]
        joints = [Joint(each) for each in robot.children if each.tag == "joint"]
        self.joints = {joint.name: joint for joint in joints}
        self._above = {joint.child: joint for joint in joints}
        if twice := [joint.name for joint in joints if self.joints[joint.name] is not joint]:
            raise ValueError(f"the URDF has two joints named {listed(twice)}")
        if twice := [joint.child for joint in joints if self._above[joint.child] is not joint]:
            raise ValueError(f"the URDF gives two parents to the link {listed(twice)}")
        self.links = {link.attributes.get("name", "") for link in links}
        self.links |= {link for joint in joints for link in (joint.parent, joint.child)}
        # The links that are things, and not mere frames.
        self.bodies = {link.attributes.get("name") for link in links if link.child("visual")}

    def path(self, link: str) -> list[Joint]:
        """The joints from the root down to a link."""
        path: list[Joint] = []
        while joint := self._above.get(link):
            path.append(joint)
            link = joint.parent
            if len(path) > len(self.joints):
                raise ValueError(f"the URDF's joints form a loop through the link '{link}'")
        return path[::-1]

    @property
    def optical_frames(self) -> list[str]:
        """The links whose names say so."""
        return sorted(link for link in self.links if "optical" in link.lower())

    def optical_frames_beside(self, link: str) -> list[str]:
        """The others that only fixed joints part from a link."""

        def carriers(end: str) -> list[Joint]:
            return [joint for joint in self.path(end) if joint.type != "fixed"]

        others = (each for each in self.optical_frames if each != link)
        return [each for each in others if carriers(each) == carriers(link)]

    def source(self, joint: Joint) -> tuple[str, float, float]:
        """The joint that commands this one, and m and c of: position = m * that joint's + c."""
        multiplier = 1.0
        offset = 0.0
        for _ in self.joints:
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
        """Of these joints, such that those which mimic them keep to their own as well."""
        speeds = dict.fromkeys(names, np.inf)
        for joint in self.joints.values():
            if joint.name in speeds or joint.leader in self.joints:
                name, multiplier, _ = self.source(joint)
                if name in speeds and multiplier:
                    speeds[name] = min(speeds[name], joint.max_speed / abs(multiplier))
        return np.array(list(speeds.values()))

    def at_rest(self, joints: Iterable[Joint]) -> Array:
        """The transform along some joints of a path, with every set-point at zero."""
        pose = np.eye(4)
        for joint in joints:
            pose = pose @ joint.origin @ joint.motion(self.source(joint)[2])
        return pose

    def with_borrowed_frame(self, frame: str, link: str, T_link_frame: Array) -> str:
        """The text, with a frame that somebody else publishes. `without_borrowed` takes it out."""
        name = quoteattr(frame)
        origin = _with_pose("<origin/>", T_link_frame)
        tags = (
            f'<link name={name}/><joint name={quoteattr(frame + BORROWED)} type="fixed">{origin}'
            f"<parent link={quoteattr(link)}/><child link={name}/></joint>"
        )
        text, ending, rest = (self._lead + self._bytes.decode()).rpartition("</robot")
        return f"{text}{_BORROWED_BEGINS}{tags}{_BORROWED_ENDS}{ending}{rest}"

    def with_link(self, link: str, parent: str) -> str:
        """The text, with a new link that is fixed on another and lies where that does."""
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
        text, ending, rest = (self._lead + self._bytes.decode()).rpartition("</robot")
        return f"{text}{tags}{ending}{rest}"

    def with_origins(self, origins: Mapping[str, Array]) -> str:
        """The text, in which these joints have these origins."""
        text = self._bytes
        for name in sorted(origins, key=lambda name: -self.joints[name].element.start):
            joint = self.joints[name].element
            if origin := joint.child("origin"):
                start = origin.start
                end = origin.start + len(_start_tag(text, origin))
                tag = _with_pose(text[start:end].decode(), origins[name])
            else:  # a new tag goes before the first, with the same indentation
                start = end = joint.children[0].start
                gap = text[len(text[:start].rstrip()) : start].decode()
                tag = _with_pose("<origin/>", origins[name]) + gap
            text = text[:start] + tag.encode() + text[end:]
        return self._lead + text.decode()


def without_borrowed(text: str) -> str:
    return re.sub(f"{_BORROWED_BEGINS}.*?{_BORROWED_ENDS}", "", text)


def names_in(text: str) -> list[str]:
    """Of a parameter or a flag that has commas between them."""
    return [name.strip() for name in text.split(",") if name.strip()]


def listed(names: Iterable[str]) -> str:
    """For a message."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - _MOST_LISTED} more" if len(quoted) > _MOST_LISTED else ""
    return ", ".join(quoted[:_MOST_LISTED]) + more or "none"


def _parse(text: bytes) -> _Element:
    parser = expat.ParserCreate("utf-8")
    open_ = [_Element("", {}, 0)]

    def begin(tag: str, attributes: dict[str, str]) -> None:
        if tag.startswith("xacro:"):
            raise ValueError(_XACRO.format(f"it has <{tag}>"))
        in_joint = tag == "joint" or open_[-1].tag == "joint"
        for value in attributes.values():
            if in_joint and len(open_) <= 3 and ("${" in value or "$(" in value):
                raise ValueError(_XACRO.format(f"it has {value}"))
        element = _Element(tag, attributes, parser.CurrentByteIndex)
        open_[-1].children.append(element)
        open_.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"the URDF declares the XML entity '{name}': write out its value")

    parser.StartElementHandler = begin
    parser.EndElementHandler = lambda _: open_.pop()
    parser.EntityDeclHandler = refuse_entity
    if not text.startswith(b"<"):
        start = text[:80].decode(errors="replace")
        raise ValueError(f"a robot description is the text of a URDF, not {start!r}")
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"the URDF is not well-formed XML: {error}") from None
    (root,) = open_[0].children
    if root.tag != "robot":
        raise ValueError(f"a URDF begins with <robot>, not <{root.tag}>")
    return root


def _start_tag(text: bytes, element: _Element) -> bytes:
    match = _START_TAG.match(text, element.start)
    assert match  # expat has parsed it
    return match[0]


def _with_pose(tag: str, pose: Array) -> str:
    """An <origin> tag with other numbers, in its own layout."""
    turn = {"rpy": roll_pitch_yaw(pose[:3, :3])}
    if "quat_xyzw" in tag:
        turn = {"quat_xyzw": Rotation.from_matrix(pose[:3, :3]).as_quat()}
    for key, values in {**turn, "xyz": pose[:3, 3]}.items():
        words = " ".join(
            np.format_float_positional(v, trim="-") for v in values.round(_DECIMALS) + 0
        )
        tag, found = re.subn(rf"""(\s{key}\s*=\s*)(["'])[^"']*\2""", rf"\1\g<2>{words}\2", tag)
        tag = tag if found else tag.replace("<origin", f'<origin {key}="{words}"')
    return tag


def roll_pitch_yaw(rotation: Array) -> Array:
    """URDF's angles. The yaw is taken out first, which stays exact at a pitch of 90 degrees."""
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    rest = exp(np.array([0, 0, -yaw])) @ rotation
    return np.array([np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw])
