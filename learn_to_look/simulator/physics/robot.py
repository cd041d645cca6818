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
_BRACKET_M = (-0.06, 0.0, 0.01)  # a camera's position on a flange
_BRACKET_RAD = (0.0, 0.15, -np.pi / 2)  # its orientation there, as a rotation vector
_COMPILER_OPTIONS = {
    "fusestatic": "false",
    "strippath": "false",
    "discardvisual": "false",
    "balanceinertia": "true",
    "boundmass": "0.001",
    "boundinertia": "1e-7",
}


class PhysicsRobot:
    """A robot in MuJoCo. It differs from its `urdf` by errors of assembly, which `seed` chooses."""

    def __init__(self, seed: int = 0, build: Build = STRETCH) -> None:
        self.build = build
        self.urdf = build.urdf.read_text()
        self.model = _compile_model(self.urdf, build, np.random.default_rng(seed))
        self._data = mujoco.MjData(self.model)
        self._query_data = mujoco.MjData(self.model)  # so that queries leave the simulation alone
        self._motors = [self.model.joint(name).qposadr[0] for name in build.joints]
        self._data.qpos[self._motors] = build.start_rad
        self._time_s: float | None = None
        self._times_s = np.zeros(1)
        self._set_points = np.array([build.start_rad])

    @property
    def angles(self) -> Array:
        """The angles of the motors and of their backlash: all that a picture depends on."""
        return np.array(self._data.qpos)

    @property
    def encoders(self) -> Array:
        """The motors' angles, rounded to ticks."""
        return self._to_ticks(self._data.qpos[self._motors])

    def follow(self, times_s: ArrayLike, postures: ArrayLike, now_s: float) -> None:
        """Ramps from the present set-points through postures, so many seconds from now."""
        self.advance(now_s)
        self._set_points = np.vstack([self.set_points(now_s), postures])
        self._times_s = now_s + np.append(0, times_s)

    def set_points(self, time_s: Array | float) -> Array:
        """Returns the set-points (..., joints) that the present ramp has at these times."""
        joints = [np.interp(time_s, self._times_s, column) for column in self._set_points.T]
        return np.stack(joints, axis=-1)

    def advance(self, now_s: float) -> None:
        """Simulates up to that time, but for no more than a second at once."""
        since_s = now_s if self._time_s is None else max(self._time_s, now_s - 1)
        steps = max(int((now_s - since_s) / _STEP_S), 0)
        times_s = since_s + _STEP_S * np.arange(steps + 1)
        for set_points in self._to_ticks(self.set_points(times_s[1:])):
            self._data.ctrl[:] = set_points
            mujoco.mj_step(self.model, self._data)
        self._time_s = float(times_s[-1])

    def camera_pose(self, angles: ArrayLike) -> Array:
        """Returns the true T_base_camera. The base is the link that carries the head."""
        self._query_data.qpos[:] = angles
        mujoco.mj_kinematics(self.model, self._query_data)
        T_room_base = _pose(self._query_data.body(self.build.base_frame))
        T_room_camera = _pose(self._query_data.body(self.build.camera_frame))
        return np.linalg.solve(T_room_base, T_room_camera)

    def point_along(self, ray: Array, angles: ArrayLike) -> Array:
        """Returns the point of the base frame that a unit ray of the optical frame meets."""
        T_base_camera = self.camera_pose(angles)
        T_room_camera = _pose(self._query_data.body(self.build.camera_frame))
        origin = T_room_camera[:3, 3].copy()
        direction = T_room_camera[:3, :3] @ ray
        # The last four arguments: all groups of geoms, static ones too, no body left out, no ID.
        distance_m = mujoco.mj_ray(
            self.model, self._query_data, origin, direction, None, 1, -1, None
        )
        return np.asarray(T_base_camera[:3] @ np.append(distance_m * ray, 1))

    def _to_ticks(self, angles: Array) -> Array:
        tick_rad = 2 * np.pi / self.build.servo.ticks
        return np.asarray(np.rint(angles / tick_rad) * tick_rad)


def _compile_model(urdf: str, build: Build, rng: np.random.Generator) -> Any:
    """Returns the MjModel of the robot, with its servos, camera and scenery."""
    spec = mujoco.MjSpec.from_string(_for_mujoco(urdf, build))
    if build.flange:
        camera = spec.body(build.flange).add_body(name=build.camera_frame, pos=_BRACKET_M)
        _turn(camera, np.array(_BRACKET_RAD))
    for geom in spec.geoms:  # nothing collides
        geom.contype = 0
        geom.conaffinity = 0
    _assemble(spec, build, rng)
    build.furnish(spec)
    # MuJoCo's cameras look along -z with y up, and an optical frame along z with y down.
    spec.body(build.camera_frame).add_camera(name="lens", xyaxes=(1, 0, 0, 0, -1, 0))
    spec.option.timestep = _STEP_S
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return spec.compile()


def _for_mujoco(urdf: str, build: Build) -> str:
    """Returns the URDF with the undriven joints fixed, and with shapes only for the shown links."""
    robot = ElementTree.fromstring(urdf)
    for joint in robot.iterfind("joint"):
        if joint.get("name") not in build.joints:
            joint.set("type", "fixed")
    for link in robot.iterfind("link"):
        kept = ("inertial", "collision") if link.get("name") in build.shown_links else ("inertial",)
        link[:] = [part for part in link if part.tag in kept]
    for mesh in robot.iter("mesh"):
        mesh.set("filename", str(build.urdf.parent / mesh.get("filename", "")))
    extension = ElementTree.SubElement(robot, "mujoco")
    ElementTree.SubElement(extension, "compiler", _COMPILER_OPTIONS)
    return ElementTree.tostring(robot, "unicode")


def _assemble(spec: Any, build: Build, rng: np.random.Generator) -> None:
    """Gives each joint its servo and backlash, and turns it and the camera by a random error."""
    servo = build.servo
    for name in build.joints:
        joint = spec.joint(name)
        joint.armature = servo.inertia
        joint.frictionloss = servo.friction
        motor = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.set_to_position(kp=servo.stiffness, kv=servo.damping)
        motor.forcelimited = True
        motor.forcerange = (-servo.torque, servo.torque)
        if servo.backlash_rad:  # a second, passive joint on the same axis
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
    """Returns a body's 4x4 pose in the room."""
    pose = np.eye(4)
    pose[:3, :3] = body.xmat.reshape(3, 3)
    pose[:3, 3] = body.xpos
    return pose
