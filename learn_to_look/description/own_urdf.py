"""A URDF for a head that came without one, from what was learned of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.geometry.arrays import Array

_OPTICAL_FRAME = "head_optical_frame"
_MOST_SPEED_RAD_S = 2.0  # the planner's usual cap, since a URDF must state one


@dataclass(frozen=True, eq=False)
class Axis:
    """A joint, in the base frame with every set-point at zero."""

    name: str
    direction: Array
    point: Array
    gain: float  # radians for each unit of set-point
    limits: tuple[float, float]  # of the set-points


def own_urdf(base_link: str, axes: Sequence[Axis], T_base_optical: Array) -> str:
    """Returns the text of a URDF for a chain of axes, which are given from the base up.

    A URDF has no gains. So a gain other than 1 is given to a second joint that mimics the first.
    """
    robot = Element("robot", name="head")
    SubElement(robot, "link", name=base_link)
    parent = base_link
    parent_point = np.zeros(3)
    for axis in axes:
        name = axis.name
        child = f"{axis.name}_link"
        shift = axis.point - parent_point
        if axis.gain != 1:
            _add_axis(_add_joint(robot, name, parent, f"{name}_shaft", shift), axis, 1)
            name = f"{name}_geared"
        joint = _add_joint(robot, name, parent, child, shift)
        _add_axis(joint, axis, axis.gain)
        if axis.gain != 1:
            SubElement(joint, "mimic", joint=axis.name, multiplier=_numbers(axis.gain))
        parent = child
        parent_point = axis.point
    angles = Rotation.from_matrix(T_base_optical[:3, :3]).as_euler("xyz")
    shift = T_base_optical[:3, 3] - parent_point
    _add_joint(robot, "head_camera_joint", parent, _OPTICAL_FRAME, shift, angles)
    indent(robot)
    return f'<?xml version="1.0"?>\n{tostring(robot, "unicode")}\n'


def _add_joint(
    robot: Element, name: str, parent: str, child: str, shift: Array, angles: Array | None = None
) -> Element:
    SubElement(robot, "link", name=child)
    joint = SubElement(robot, "joint", name=name, type="fixed")
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    rpy = "0 0 0" if angles is None else _numbers(*angles)
    SubElement(joint, "origin", xyz=_numbers(*shift), rpy=rpy)
    return joint


def _add_axis(joint: Element, axis: Axis, gain: float) -> None:
    SubElement(joint, "axis", xyz=_numbers(*axis.direction))
    if np.isinf(axis.limits[0]):
        joint.set("type", "continuous")
        return
    joint.set("type", "revolute")
    lower, upper = (_numbers(gain * limit) for limit in axis.limits)
    speed = _numbers(max(_MOST_SPEED_RAD_S * gain / axis.gain, _MOST_SPEED_RAD_S * gain))
    SubElement(joint, "limit", lower=lower, upper=upper, effort="1", velocity=speed)


def _numbers(*numbers: float) -> str:
    return " ".join(f"{number:.7g}" for number in numbers)
