"""The links of a simulated head: as they were assembled, and as its URDF says they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec

BASE_LINK = "base_link"
CAMERA_FRAME = "camera_optical_frame"
_X, _Y, _Z = np.eye(3)
_OPTICAL_RPY = (-np.pi / 2, 0.0, -np.pi / 2)
_ASSEMBLY_M, _ASSEMBLY_RAD = 0.001, np.radians(0.7)  # one sigma of a part that is put on by hand


@dataclass(frozen=True)
class Link:
    """A link with the joint that carries it: as the URDF has it, and then as it truly is."""

    name: str
    parent: str
    xyz: Array
    rpy: Array
    true_origin: Array
    servo: int | None = None  # None: the joint is fixed
    axis: ArrayLike = (0, 0, 0)
    true_axis: ArrayLike = (0, 0, 0)

    def pose(self, posture: ArrayLike) -> Array:
        """T_parent_link, as robot_state_publisher works it out."""
        return self._turned(placed(self.xyz, self.rpy), self.axis, posture)

    def true_pose(self, angles: ArrayLike) -> Array:
        return self._turned(self.true_origin, self.true_axis, angles)

    def _turned(self, origin: Array, axis: ArrayLike, angles: ArrayLike) -> Array:
        if self.servo is None:
            return origin
        return np.asarray(origin @ _about(np.asarray(axis), np.asarray(angles)[self.servo]))


class Chain:
    """Each link comes after its parent. `cameras` are the optical frames."""

    def __init__(self, spec: HeadSpec) -> None:
        self.links = _tree(spec) if spec.joints else _pan_and_tilt(spec)
        self.joints = tuple(joint.name for joint in spec.joints) or ("pan", "tilt")
        self.cameras = tuple(f"{c.name}_optical_frame" for c in spec.cameras) or (CAMERA_FRAME,)
        self._limits = spec.limits
        self._paths: dict[str, list[Link]] = {BASE_LINK: []}
        for link in self.links:
            self._paths[link.name] = [*self._paths[link.parent], link]

    def camera_pose(self, angles: Array, camera: int = 0) -> Array:
        """The true T_base_optical at these joint angles."""
        return reduce(np.matmul, (link.true_pose(angles) for link in self._path(camera)))

    def aimable(self) -> list[int]:
        """The first camera, and those that joints of their own can turn to the same point."""
        servos = [{link.servo for link in self._path(c)} for c in range(len(self.cameras))]
        return [camera for camera, own in enumerate(servos) if own not in servos[:camera]]

    def urdf(self, joints: Sequence[str]) -> str:
        """The nominal links, each drawn as a box or two."""
        lines = ['<material name="grey"><color rgba="0.7 0.7 0.75 1"/></material>']
        for name in self._paths:
            lines.append(f'<link name="{name}">')
            lines += [
                f'  <visual><origin xyz="{_words(middle)}"/><material name="grey"/>'
                f'<geometry><box size="{_words(size)}"/></geometry></visual>'
                for middle, size in self._boxes(name)
            ]
            lines.append("</link>")
        for link in self.links:
            if link.servo is None:
                lines.append(f'<joint name="{link.name}_joint" type="fixed">')
            else:
                low, high = self._limits[link.servo]
                lines.append(f'<joint name="{joints[link.servo]}" type="revolute">')
                lines.append(f'  <axis xyz="{_words(link.axis)}"/>')
                lines.append(f'  <limit lower="{low}" upper="{high}" effort="1" velocity="2"/>')
            lines.append(f'  <parent link="{link.parent}"/><child link="{link.name}"/>')
            lines += [f'  <origin xyz="{_words(link.xyz)}" rpy="{_words(link.rpy)}"/>', "</joint>"]
        body = "".join(f"  {line}\n" for line in lines)
        return f'<?xml version="1.0"?>\n<robot name="simulated_head">\n{body}</robot>\n'

    def _path(self, camera: int) -> list[Link]:
        return self._paths[self.cameras[camera]]

    def _boxes(self, name: str) -> list[tuple[ArrayLike, ArrayLike]]:
        """Each as its middle and size. A link reaches to those that it carries."""
        children = [link for link in self.links if link.parent == name]
        if name == BASE_LINK:
            x, y, height = children[0].xyz
            wheels = [((x / 2, 0, 0.1), (0.5, 0.45, 0.2))] if height else []
            return [((x, y, height / 2), (0.08, 0.08, height)), *wheels]
        if any(link.name in self.cameras for link in children):
            return [(-0.015 * _X, (0.03, 0.05, 0.04))]
        return [(link.xyz / 2 - 0.015 * _X, np.abs(link.xyz) + 0.025) for link in children]


def _pan_and_tilt(spec: HeadSpec) -> list[Link]:
    """The drawing is square to whole quarter turns, with gears of one to one."""
    true_m = np.array([spec.pan_origin_m, spec.tilt_origin_m, spec.lens_offset_m])
    pan_m, tilt_m, lens_m = true_m - spec.assembly_errors_m
    pan, tilt = (1, 0) if spec.swapped else (0, 1)
    up = np.sign(spec.gain[pan]) * _Z
    left = np.sign(spec.gain[tilt]) * _Y
    skew = np.radians(spec.skew_deg)
    square = np.zeros(3)
    skewed = np.cos(skew) * _Y + np.sin(skew) * _Z
    true_pan = placed(true_m[0], np.radians(spec.pan_rpy_deg))
    true_tilt = placed(true_m[1]) @ _about(skewed, np.radians(spec.tilt_zero_deg))
    return [
        Link("pan_link", BASE_LINK, pan_m, square, true_pan, pan, up, _Z),
        Link("tilt_link", "pan_link", tilt_m, square, true_tilt, tilt, left, skewed),
        *_camera("camera", "tilt_link", lens_m, true_m[2], np.radians(spec.mount_rpy_deg)),
    ]


def _tree(spec: HeadSpec) -> list[Link]:
    """`mount_rpy_deg` is the first camera's."""
    rng = np.random.default_rng(spec.assembly_seed)
    links = []
    for servo, joint in enumerate(spec.joints):
        xyz = np.add(joint.origin_m, 0 if joint.parent else spec.pan_origin_m)
        true = placed(rng.normal(xyz, _ASSEMBLY_M), rng.normal(0, _ASSEMBLY_RAD, 3))
        parent = f"{joint.parent}_link" if joint.parent else BASE_LINK
        axis = np.array(joint.axis)
        drawn = np.sign(spec.gain[servo]) * axis
        links.append(Link(f"{joint.name}_link", parent, xyz, 0 * xyz, true, servo, drawn, axis))
    for index, camera in enumerate(spec.cameras):
        xyz = np.array(camera.origin_m)
        rpy = rng.normal(0, _ASSEMBLY_RAD, 3) if index else np.radians(spec.mount_rpy_deg)
        links += _camera(
            camera.name, f"{camera.parent}_link", xyz, rng.normal(xyz, _ASSEMBLY_M), rpy
        )
    return links


def _camera(name: str, parent: str, xyz: Array, true_xyz: Array, true_rpy: Array) -> list[Link]:
    """Its body, and its optical frame."""
    rpy = np.pi / 2 * np.rint(true_rpy / (np.pi / 2))
    body = f"{name}_link"
    return [
        Link(body, parent, xyz, rpy, placed(true_xyz, true_rpy)),
        Link(f"{name}_optical_frame", body, np.zeros(3), np.array(_OPTICAL_RPY), _T_BODY_OPTICAL),
    ]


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
