"""The links of a simulated head: as they were assembled, and as its URDF says they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec

BASE_LINK = "base_link"  # the root link of a simulated head's URDF
CAMERA_FRAME = "camera_optical_frame"  # its camera's frame, unless the spec names the cameras
_X, _Y, _Z = np.eye(3)
_OPTICAL_RPY = (-np.pi / 2, 0.0, -np.pi / 2)
_ASSEMBLY_M = 0.001  # one sigma of the position of a part that is put on by hand
_ASSEMBLY_RAD = np.radians(0.7)  # one sigma of its orientation


@dataclass(frozen=True)
class Link:
    """A link with the joint that carries it, both as the URDF has it and as it truly is."""

    name: str
    parent: str
    xyz: Array
    rpy: Array
    true_origin: Array  # T_parent_link with the joint at zero
    servo: int | None = None  # None: the joint is fixed
    axis: ArrayLike = (0, 0, 0)
    true_axis: ArrayLike = (0, 0, 0)

    def pose(self, posture: ArrayLike) -> Array:
        """Returns T_parent_link by the URDF, as robot_state_publisher computes it."""
        return self._turned(placed(self.xyz, self.rpy), self.axis, posture)

    def true_pose(self, angles: ArrayLike) -> Array:
        """Returns the true T_parent_link, given the true angles of all joints."""
        return self._turned(self.true_origin, self.true_axis, angles)

    def _turned(self, origin: Array, axis: ArrayLike, angles: ArrayLike) -> Array:
        if self.servo is None:
            return origin
        angle_rad = np.asarray(angles)[self.servo]
        return np.asarray(origin @ _rotation_about(np.asarray(axis), angle_rad))


class Chain:
    """A head's kinematic tree.

    In `links`, each comes after its parent. `joints` names the servos in order, and `cameras` the
    optical frames.
    """

    def __init__(self, spec: HeadSpec) -> None:
        self.links = _tree_links(spec) if spec.joints else _pan_and_tilt_links(spec)
        self.joints = tuple(joint.name for joint in spec.joints) or ("pan", "tilt")
        frames = tuple(f"{camera.name}_optical_frame" for camera in spec.cameras)
        self.cameras = frames or (CAMERA_FRAME,)
        self._limits = spec.limits
        self._paths: dict[str, list[Link]] = {BASE_LINK: []}  # from the base to each link
        for link in self.links:
            self._paths[link.name] = [*self._paths[link.parent], link]

    def camera_pose(self, angles: Array, camera: int = 0) -> Array:
        """Returns the true T_base_optical at these joint angles."""
        return reduce(np.matmul, (link.true_pose(angles) for link in self._path(camera)))

    def aimable(self) -> list[int]:
        """Returns the first camera, and those that their own joints can turn to the same point."""
        cameras = []
        servo_sets = []
        for camera in range(len(self.cameras)):
            servos = {link.servo for link in self._path(camera)}
            if servos not in servo_sets:
                servo_sets.append(servos)
                cameras.append(camera)
        return cameras

    def urdf(self, joints: Sequence[str]) -> str:
        """Returns the URDF of the nominal links, with these names for the servos' joints."""
        lines = ['<material name="grey"><color rgba="0.7 0.7 0.75 1"/></material>']
        for name in self._paths:
            lines += self._link_element(name)
        for link in self.links:
            lines += self._joint_element(link, joints)
        body = "".join(f"  {line}\n" for line in lines)
        return f'<?xml version="1.0"?>\n<robot name="simulated_head">\n{body}</robot>\n'

    def _path(self, camera: int) -> list[Link]:
        return self._paths[self.cameras[camera]]

    def _link_element(self, name: str) -> list[str]:
        visuals = [
            f'  <visual><origin xyz="{_format_vector(middle)}"/><material name="grey"/>'
            f'<geometry><box size="{_format_vector(size)}"/></geometry></visual>'
            for middle, size in self._boxes(name)
        ]
        return [f'<link name="{name}">', *visuals, "</link>"]

    def _joint_element(self, link: Link, joints: Sequence[str]) -> list[str]:
        if link.servo is None:
            opening = [f'<joint name="{link.name}_joint" type="fixed">']
        else:
            low, high = self._limits[link.servo]
            opening = [
                f'<joint name="{joints[link.servo]}" type="revolute">',
                f'  <axis xyz="{_format_vector(link.axis)}"/>',
                f'  <limit lower="{low}" upper="{high}" effort="1" velocity="2"/>',
            ]
        return [
            *opening,
            f'  <parent link="{link.parent}"/><child link="{link.name}"/>',
            f'  <origin xyz="{_format_vector(link.xyz)}" rpy="{_format_vector(link.rpy)}"/>',
            "</joint>",
        ]

    def _boxes(self, name: str) -> list[tuple[ArrayLike, ArrayLike]]:
        """Returns the middle and size of each box that draws a link. They are only for display."""
        children = [link for link in self.links if link.parent == name]
        if name == BASE_LINK:
            x, y, height = children[0].xyz
            mast = (x, y, height / 2), (0.08, 0.08, height)
            chassis = (x / 2, 0, 0.1), (0.5, 0.45, 0.2)
            return [mast, chassis] if height else [mast]
        if any(link.name in self.cameras for link in children):
            return [(-0.015 * _X, (0.03, 0.05, 0.04))]  # a camera's body, behind its lens
        # Any other link reaches to those that it carries.
        return [(link.xyz / 2 - 0.015 * _X, np.abs(link.xyz) + 0.025) for link in children]


def _pan_and_tilt_links(spec: HeadSpec) -> list[Link]:
    """Returns a pan-tilt head's links. Its URDF has only right angles, and gears of one to one."""
    true_m = np.array([spec.pan_origin_m, spec.tilt_origin_m, spec.lens_offset_m])
    true_pan_m, true_tilt_m, true_lens_m = true_m
    pan_m, tilt_m, lens_m = true_m - spec.assembly_errors_m
    pan_servo, tilt_servo = (1, 0) if spec.swapped else (0, 1)
    skew_rad = np.radians(spec.skew_deg)
    true_tilt_axis = np.cos(skew_rad) * _Y + np.sin(skew_rad) * _Z
    tilt_zero = _rotation_about(true_tilt_axis, np.radians(spec.tilt_zero_deg))
    pan = Link(
        name="pan_link",
        parent=BASE_LINK,
        xyz=pan_m,
        rpy=np.zeros(3),
        true_origin=placed(true_pan_m, np.radians(spec.pan_rpy_deg)),
        servo=pan_servo,
        axis=np.sign(spec.gain[pan_servo]) * _Z,
        true_axis=_Z,
    )
    tilt = Link(
        name="tilt_link",
        parent="pan_link",
        xyz=tilt_m,
        rpy=np.zeros(3),
        true_origin=placed(true_tilt_m) @ tilt_zero,
        servo=tilt_servo,
        axis=np.sign(spec.gain[tilt_servo]) * _Y,
        true_axis=true_tilt_axis,
    )
    mount_rpy = np.radians(spec.mount_rpy_deg)
    return [pan, tilt, *_camera_links("camera", "tilt_link", lens_m, true_lens_m, mount_rpy)]


def _tree_links(spec: HeadSpec) -> list[Link]:
    """Returns the links of the spec's `joints` and `cameras`, with seeded errors of assembly."""
    rng = np.random.default_rng(spec.assembly_seed)
    links = []
    for servo, joint in enumerate(spec.joints):
        if joint.parent:
            parent = f"{joint.parent}_link"
            xyz = np.array(joint.origin_m)
        else:
            parent = BASE_LINK
            xyz = np.add(joint.origin_m, spec.pan_origin_m)
        true_axis = np.array(joint.axis)
        link = Link(
            name=f"{joint.name}_link",
            parent=parent,
            xyz=xyz,
            rpy=np.zeros(3),
            true_origin=placed(rng.normal(xyz, _ASSEMBLY_M), rng.normal(0, _ASSEMBLY_RAD, 3)),
            servo=servo,
            axis=np.sign(spec.gain[servo]) * true_axis,
            true_axis=true_axis,
        )
        links.append(link)
    for index, camera in enumerate(spec.cameras):
        xyz = np.array(camera.origin_m)
        true_rpy = np.radians(spec.mount_rpy_deg) if index == 0 else rng.normal(0, _ASSEMBLY_RAD, 3)
        true_xyz = rng.normal(xyz, _ASSEMBLY_M)
        links += _camera_links(camera.name, f"{camera.parent}_link", xyz, true_xyz, true_rpy)
    return links


def _camera_links(
    name: str, parent: str, xyz: Array, true_xyz: Array, true_rpy: Array
) -> list[Link]:
    """Returns a camera's body and optical frame. The URDF rounds its mount to quarter turns."""
    rpy = np.pi / 2 * np.rint(true_rpy / (np.pi / 2))
    body = f"{name}_link"
    return [
        Link(body, parent, xyz, rpy, placed(true_xyz, true_rpy)),
        Link(f"{name}_optical_frame", body, np.zeros(3), np.array(_OPTICAL_RPY), _T_BODY_OPTICAL),
    ]


def placed(xyz: ArrayLike, rpy: ArrayLike = (0, 0, 0)) -> Array:
    """Returns the 4x4 transform of a URDF origin, given in metres and radians."""
    roll, pitch, yaw = np.asarray(rpy, float)
    pose = _rotation_about(_Z, yaw) @ _rotation_about(_Y, pitch) @ _rotation_about(_X, roll)
    pose[:3, 3] = xyz
    return np.asarray(pose)


def _rotation_about(axis: Array, angle_rad: float) -> Array:
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(axis * float(angle_rad))[0]
    return pose


def _format_vector(values: ArrayLike) -> str:
    rounded = np.round(np.asarray(values, float), 9) + 0.0  # the sum turns -0 into 0
    return " ".join(f"{value:.9g}" for value in rounded)


_T_BODY_OPTICAL = np.rint(placed((0, 0, 0), _OPTICAL_RPY))
