"""A robot under gravity, on servos with friction, backlash and ticks."""

from __future__ import annotations

from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.physics.builds import STRETCH, Build

_STEP_S = 0.002
_MOUNT_RAD = np.radians(1.0)  # one sigma by which the camera is off its drawing
_BRACKET_M, _BRACKET_RAD = (-0.06, 0.0, 0.01), (0.0, 0.15, -np.pi / 2)  # on a flange


class PhysicsRobot:
    """`urdf` is what its owner has. The truth differs from it by seeded errors of assembly.

    `angles` are the whole state that a picture depends on: each motor's, and its play's.
    """

    def __init__(self, seed: int = 0, build: Build = STRETCH) -> None:
        self.build = build
        self.urdf = build.urdf.read_text()
        spec = mujoco.MjSpec.from_string(_for_mujoco(self.urdf, build))
        if build.flange:
            camera = spec.body(build.flange).add_body(name=build.camera_frame, pos=_BRACKET_M)
            _turn(camera, np.array(_BRACKET_RAD))
        for geom in spec.geoms:
            geom.contype = geom.conaffinity = 0
        _assemble(spec, build, np.random.default_rng(seed))
        build.furnish(spec)
        spec.body(build.camera_frame).add_camera(name="lens", xyaxes=(1, 0, 0, 0, -1, 0))
        spec.option.timestep = _STEP_S
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.model = spec.compile()
        self._data, self._twin = mujoco.MjData(self.model), mujoco.MjData(self.model)
        self._motors = [self.model.joint(name).qposadr[0] for name in build.joints]
        self._data.qpos[self._motors] = build.start_rad
        self._time_s: float | None = None
        self._times_s = np.zeros(1)
        self._set_points = np.array([build.start_rad])

    @property
    def angles(self) -> Array:
        return np.array(self._data.qpos)

    @property
    def encoders(self) -> Array:
        return self._to_ticks(self._data.qpos[self._motors])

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
        for set_points in self._to_ticks(self.set_points(times_s[1:])):
            self._data.ctrl[:] = set_points
            mujoco.mj_step(self.model, self._data)
        self._time_s = float(times_s[-1])

    def camera_pose(self, angles: ArrayLike) -> Array:
        """Returns the true T_base_camera. The base is the link that carries the head."""
        self._twin.qpos[:] = angles
        mujoco.mj_kinematics(self.model, self._twin)
        frames = self.build.base_frame, self.build.camera_frame
        base, camera = (_pose(self._twin.body(name)) for name in frames)
        return np.linalg.solve(base, camera)

    def point_along(self, ray: Array, angles: ArrayLike) -> Array:
        """Returns the point of the base frame that a unit ray of the optical frame meets."""
        T_base_camera = self.camera_pose(angles)
        T_room_camera = _pose(self._twin.body(self.build.camera_frame))
        origin = T_room_camera[:3, 3].copy()
        way = T_room_camera[:3, :3] @ ray
        reach = mujoco.mj_ray(self.model, self._twin, origin, way, None, 1, -1, None)
        return np.asarray(T_base_camera[:3] @ np.append(reach * ray, 1))

    def _to_ticks(self, angles: Array) -> Array:
        tick_rad = 2 * np.pi / self.build.servo.ticks
        return np.asarray(np.rint(angles / tick_rad) * tick_rad)


def _for_mujoco(urdf: str, build: Build) -> str:
    """Fixes the joints that are not driven, and keeps the collision shapes of a few links."""
    robot = ElementTree.fromstring(urdf)
    for joint in robot.iterfind("joint"):
        if joint.get("name") not in build.joints:
            joint.set("type", "fixed")
    for link in robot.iterfind("link"):
        kept = ("inertial", "collision") if link.get("name") in build.shown_links else ("inertial",)
        link[:] = [part for part in link if part.tag in kept]
    for mesh in robot.iter("mesh"):
        mesh.set("filename", str(build.urdf.parent / mesh.get("filename", "")))
    options = {"fusestatic": "false", "strippath": "false", "discardvisual": "false"}
    options |= {"balanceinertia": "true", "boundmass": "0.001", "boundinertia": "1e-7"}
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", options)
    return ElementTree.tostring(robot, "unicode")


def _assemble(spec: Any, build: Build, rng: np.random.Generator) -> None:
    """Gives each joint its servo and its play, and puts it and the camera a little off."""
    servo = build.servo
    for name in build.joints:
        joint = spec.joint(name)
        joint.armature = servo.inertia
        joint.frictionloss = servo.friction
        motor = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.set_to_position(kp=servo.stiffness, kv=servo.damping)
        motor.forcelimited = True
        motor.forcerange = (-servo.torque, servo.torque)
        if servo.backlash_rad:
            backlash = joint.parent.add_joint(
                axis=joint.axis, limited=True, solref_limit=(2 * _STEP_S, 1)
            )
            backlash.range = -servo.backlash_rad / 2, servo.backlash_rad / 2
            backlash.armature = servo.inertia / 8
            backlash.frictionloss = servo.friction / 2
        _turn(joint.parent, joint.axis * rng.normal(0, servo.zero_rad))
    _turn(spec.body(build.camera_frame), rng.normal(0, _MOUNT_RAD, 3))


def _turn(body: Any, rotation_vector: Array) -> None:
    quaternion = np.array(body.quat)
    mujoco.mju_quatIntegrate(quaternion, rotation_vector, 1.0)
    body.quat = quaternion


def _pose(body: Any) -> Array:
    pose = np.eye(4)
    pose[:3, :3] = body.xmat.reshape(3, 3)
    pose[:3, 3] = body.xpos
    return pose
