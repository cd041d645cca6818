"""The links of a simulated head: as they were assembled, and as its URDF says they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec

BASE_LINK, CAMERA_FRAME = "base_link", "camera_optical_frame"
_X, _Y, _Z = np.eye(3)
_OPTICAL_RPY = (-np.pi / 2, 0.0, -np.pi / 2)


@dataclass(frozen=True)
class Link:
    """A link as the URDF has it, with the joint that carries it."""

    name: str
    parent: str
    xyz: Array
    rpy: Array
    servo: int | None = None  # None: the joint is fixed
    axis: ArrayLike = (0, 0, 0)

    def pose(self, posture: ArrayLike) -> Array:
        """T_parent_link, as robot_state_publisher works it out."""
        angle = 0.0 if self.servo is None else np.asarray(posture)[self.servo]
        return np.asarray(placed(self.xyz, self.rpy) @ _about(np.asarray(self.axis), angle))


def camera_pose(spec: HeadSpec, angles: Array) -> Array:
    """The true T_base_optical at these joint angles."""
    pan, tilt = angles[::-1] if spec.swapped else angles
    skew = np.radians(spec.skew_deg)
    return np.asarray(
        placed(spec.pan_origin_m, np.radians(spec.pan_rpy_deg))
        @ _about(_Z, pan)
        @ placed(spec.tilt_origin_m)
        @ _about(np.cos(skew) * _Y + np.sin(skew) * _Z, tilt + np.radians(spec.tilt_zero_deg))
        @ placed(spec.lens_offset_m, np.radians(spec.mount_rpy_deg))
        @ _T_BODY_OPTICAL
    )


def nominal_links(spec: HeadSpec) -> list[Link]:
    """The drawing: square to whole quarter turns, with gears of one to one."""
    true_m = np.array([spec.pan_origin_m, spec.tilt_origin_m, spec.lens_offset_m])
    pan_m, tilt_m, lens_m = true_m - spec.assembly_errors_m
    pan, tilt = (1, 0) if spec.swapped else (0, 1)
    mount, none = np.pi / 2 * np.rint(np.divide(spec.mount_rpy_deg, 90)), np.zeros(3)
    return [
        Link("pan_link", BASE_LINK, pan_m, none, pan, np.sign(spec.gain[pan]) * _Z),
        Link("tilt_link", "pan_link", tilt_m, none, tilt, np.sign(spec.gain[tilt]) * _Y),
        Link("camera_link", "tilt_link", lens_m, mount),
        Link(CAMERA_FRAME, "camera_link", none, np.array(_OPTICAL_RPY)),
    ]


def urdf(spec: HeadSpec, joints: Sequence[str]) -> str:
    """The nominal links, each drawn as a box or two."""
    links = nominal_links(spec)
    (x, y, height), neck, lens = (link.xyz for link in links[:3])
    boxes: dict[str, list[tuple[ArrayLike, ArrayLike]]] = {  # middle and size
        BASE_LINK: [((x, y, height / 2), (0.08, 0.08, height))],
        "pan_link": [(neck / 2, np.abs(neck) + 0.05)],
        "tilt_link": [(lens / 2 - 0.03 * _X, np.abs(lens) + 0.03)],
        "camera_link": [(-0.015 * _X, (0.03, 0.12, 0.04))],
    }
    if height:
        boxes[BASE_LINK].append(((x / 2, 0, 0.1), (0.5, 0.45, 0.2)))
    lines = ['<material name="grey"><color rgba="0.7 0.7 0.75 1"/></material>']
    for name in (BASE_LINK, *(link.name for link in links)):
        lines.append(f'<link name="{name}">')
        lines += [
            f'  <visual><origin xyz="{_words(middle)}"/><material name="grey"/>'
            f'<geometry><box size="{_words(size)}"/></geometry></visual>'
            for middle, size in boxes.get(name, [])
        ]
        lines.append("</link>")
    for link in links:
        if link.servo is None:
            lines.append(f'<joint name="{link.name}_joint" type="fixed">')
        else:
            low, high = spec.limits[link.servo]
            lines.append(f'<joint name="{joints[link.servo]}" type="revolute">')
            lines.append(f'  <axis xyz="{_words(link.axis)}"/>')
            lines.append(f'  <limit lower="{low}" upper="{high}" effort="1" velocity="2"/>')
        lines.append(f'  <parent link="{link.parent}"/><child link="{link.name}"/>')
        lines += [f'  <origin xyz="{_words(link.xyz)}" rpy="{_words(link.rpy)}"/>', "</joint>"]
    body = "".join(f"  {line}\n" for line in lines)
    return f'<?xml version="1.0"?>\n<robot name="simulated_head">\n{body}</robot>\n'


def placed(xyz: ArrayLike, rpy: ArrayLike = (0, 0, 0)) -> Array:
    """The transform of a URDF's origin."""
    roll, pitch, yaw = np.asarray(rpy, float)
    pose = _about(_Z, yaw) @ _about(_Y, pitch) @ _about(_X, roll)
    pose[:3, 3] = xyz
    return np.asarray(pose)


def _about(axis: Array, angle_rad: float) -> Array:
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(axis * float(angle_rad))[0]
    return pose


def _words(values: ArrayLike) -> str:
    return " ".join(f"{value + 0:.9g}" for value in np.round(np.asarray(values, float), 9))


_T_BODY_OPTICAL = np.rint(placed((0, 0, 0), _OPTICAL_RPY))
