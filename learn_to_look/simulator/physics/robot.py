"""Stretch's head under gravity, on servos with friction, backlash and ticks."""

from __future__ import annotations

from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.physics.scenery import furnish
from learn_to_look.simulator.room import FURNITURE, Room

_PACKAGE = "hello-robot-stretch-urdf"  # the maker's own, under the Clear BSD licence
_URDF = "stretch_urdf/SE3/stretch_description_SE3_eoa_wrist_dw3_tool_nil.urdf"
JOINTS = ("joint_head_pan", "joint_head_tilt")
CAMERA_FRAME = "camera_color_optical_frame"
_BASE_FRAME = "link_head"  # it carries the first joint
_SHOWN_LINKS = ("base_link", "link_mast", "link_lift")  # others would hide the lens, or slow it
_START_RAD = (0.0, -0.3)

_STEP_S = 0.002
# A servo of about an XL430's strength: N m / rad, N m s / rad, kg m^2, N m, N m.
_STIFFNESS, _DAMPING, _INERTIA, _FRICTION, _TORQUE = 9.0, 0.4, 0.008, 0.02, 1.4
_TICK_RAD, _BACKLASH_RAD = 2 * np.pi / 4096, np.radians(0.3)
_ASSEMBLY_RAD = np.radians(1.0)  # one sigma by which the camera and each joint are off the URDF


class PhysicsRobot:
    """`urdf` is the maker's. The truth differs from it by seeded errors of assembly.

    `angles` are the whole state that a picture depends on: each motor's, and its play's.
    """

    def __init__(self, seed: int = 0) -> None:
        path = Path(str(distribution(_PACKAGE).locate_file(_URDF)))
        self.urdf = path.read_text()
        spec = mujoco.MjSpec.from_string(_for_mujoco(self.urdf, path.parent))
        for geom in spec.geoms:
            geom.contype = geom.conaffinity = 0
        _assemble(spec, np.random.default_rng(seed))
        furnish(spec, Room(furniture=FURNITURE))
        spec.body(CAMERA_FRAME).add_camera(name="lens", xyaxes=(1, 0, 0, 0, -1, 0))
        spec.option.timestep = _STEP_S
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.model = spec.compile()
        self._data, self._twin = mujoco.MjData(self.model), mujoco.MjData(self.model)
        self._motors = [self.model.joint(name).qposadr[0] for name in JOINTS]
        self._data.qpos[self._motors] = _START_RAD
        self._time_s: float | None = None
        self._times_s, self._set_points = np.zeros(1), np.array([_START_RAD])

    @property
    def angles(self) -> Array:
        return np.array(self._data.qpos)

    @property
    def encoders(self) -> Array:
        return _to_ticks(self._data.qpos[self._motors])

    def follow(self, times_s: ArrayLike, postures: ArrayLike, now_s: float) -> None:
        """Ramps from the present set-points through postures, so many seconds from now."""
        self.advance(now_s)
        self._set_points = np.vstack([self.set_points(now_s), postures])
        self._times_s = now_s + np.append(0, times_s)

    def set_points(self, time_s: Array | float) -> Array:
        joints = [np.interp(time_s, self._times_s, each) for each in self._set_points.T]
        return np.stack(joints, axis=-1)

    def advance(self, now_s: float) -> None:
        """Lets time pass, but for no more than a second at once."""
        since_s = now_s if self._time_s is None else max(self._time_s, now_s - 1)
        times_s = since_s + _STEP_S * np.arange(1 + max(int((now_s - since_s) / _STEP_S), 0))
        for set_points in _to_ticks(self.set_points(times_s[1:])):
            self._data.ctrl[:] = set_points
            mujoco.mj_step(self.model, self._data)
        self._time_s = float(times_s[-1])

    def camera_pose(self, angles: ArrayLike) -> Array:
        """Returns the true T_base_camera. The base is the link that carries the head."""
        self._twin.qpos[:] = angles
        mujoco.mj_kinematics(self.model, self._twin)
        base, camera = (_pose(self._twin.body(name)) for name in (_BASE_FRAME, CAMERA_FRAME))
        return np.linalg.solve(base, camera)

    def point_along(self, ray: Array, angles: ArrayLike) -> Array:
        """Returns the point of the base frame that a unit ray of the optical frame meets."""
        T_base_camera = self.camera_pose(angles)
        T_room_camera = _pose(self._twin.body(CAMERA_FRAME))
        origin, way = T_room_camera[:3, 3].copy(), T_room_camera[:3, :3] @ ray
        reach = mujoco.mj_ray(self.model, self._twin, origin, way, None, 1, -1, None)
        return np.asarray(T_base_camera[:3] @ np.append(reach * ray, 1))


def _for_mujoco(urdf: str, folder: Path) -> str:
    """Fixes every joint but the head's, and keeps the collision meshes of a few links."""
    robot = ElementTree.fromstring(urdf)
    for joint in robot.iterfind("joint"):
        if joint.get("name") not in JOINTS:
            joint.set("type", "fixed")
    for link in robot.iterfind("link"):
        kept = ("inertial", "collision") if link.get("name") in _SHOWN_LINKS else ("inertial",)
        link[:] = [part for part in link if part.tag in kept]
    for mesh in robot.iter("mesh"):
        mesh.set("filename", str(folder / mesh.get("filename", "")))
    options = {"fusestatic": "false", "strippath": "false", "discardvisual": "false"}
    options |= {"balanceinertia": "true", "boundmass": "0.001", "boundinertia": "1e-7"}
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", options)
    return ElementTree.tostring(robot, "unicode")


def _assemble(spec: Any, rng: np.random.Generator) -> None:
    """Gives each joint its servo and its play, and puts it and the camera a little off."""
    for name in JOINTS:
        joint = spec.joint(name)
        joint.armature, joint.frictionloss = _INERTIA, _FRICTION
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=_STIFFNESS, kv=_DAMPING)
        servo.forcelimited, servo.forcerange = True, (-_TORQUE, _TORQUE)
        play = joint.parent.add_joint(axis=joint.axis, limited=True, solref_limit=(2 * _STEP_S, 1))
        play.range = -_BACKLASH_RAD / 2, _BACKLASH_RAD / 2
        play.armature, play.frictionloss = _INERTIA / 8, _FRICTION / 2
        _turn(joint.parent, joint.axis * rng.normal(0, _ASSEMBLY_RAD))
    _turn(spec.body(CAMERA_FRAME), rng.normal(0, _ASSEMBLY_RAD, 3))


def _turn(body: Any, rotation_vector: Array) -> None:
    quaternion = np.array(body.quat)
    mujoco.mju_quatIntegrate(quaternion, rotation_vector, 1.0)
    body.quat = quaternion


def _pose(body: Any) -> Array:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = body.xmat.reshape(3, 3), body.xpos
    return pose


def _to_ticks(angles: Array) -> Array:
    return np.asarray(np.rint(angles / _TICK_RAD) * _TICK_RAD)
