"""A simulated head whose moves take no time, and the truth about it.

Points and directions are in the base frame: x forward, y left, z up. Its origin is at the pan
joint, unless the spec puts that elsewhere. `to_room` keeps hold of a point while the base drives.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from learn_to_look.simulator import chain
from learn_to_look.simulator._types import Array, Limits, Triple
from learn_to_look.simulator.depth_camera import DepthCamera
from learn_to_look.simulator.lens import Lens
from learn_to_look.simulator.marker import Marker
from learn_to_look.simulator.movers import Movers
from learn_to_look.simulator.renderer import Renderer
from learn_to_look.simulator.room import Room, bearings
from learn_to_look.simulator.sensor import Sensor
from learn_to_look.simulator.servos import Servos
from learn_to_look.simulator.spec import HEADS, HeadSpec

_RELUCTANCE = 1e-3  # makes spare joints take the least move, at a millionth of it in the aim

_REGARD_DIRECTIONS, _REGARD_POSTURES = 40_000, 625  # about a degree apart; in all
_REGARD_MARGIN = 0.02  # in the cosine: more than lies between two of those directions


@dataclass(frozen=True)
class TrueRegard:
    """What one picture takes in, against what all postures do."""

    view_deg: Array  # across and down the picture
    travel_deg: Array  # of pan and tilt
    view_sr: float
    regard_sr: float


class _Camera:
    def __init__(self, spec: HeadSpec, room: Room, rng: np.random.Generator) -> None:
        self.lens = Lens(spec)
        self.sensor = Sensor(spec, rng)
        self.renderer = Renderer(self.lens, room, spec.contrast)
        self.frames: deque[Array] = deque(maxlen=1 + spec.stale_frames)


class Head:
    """Moves, takes pictures, suffers accidents, and answers for what really happened.

    `lens` and `sensor` are those of the first camera, as is all that names no other.
    """

    def __init__(
        self,
        spec: HeadSpec = HEADS["smart"],
        room: Room | None = None,
        seed: int = 0,
        posture: ArrayLike | None = None,
    ) -> None:
        self.spec = spec
        self.room = room or Room()
        servo_rng, sensor_rng, mover_rng, self._rng = (
            np.random.default_rng([seed, stream]) for stream in range(4)
        )
        self.chain = chain.Chain(spec)
        self._cameras = [
            _Camera(spec.of_camera(camera), self.room, sensor_rng)
            for camera in range(len(self.chain.cameras))
        ]
        self.lenses = [camera.lens for camera in self._cameras]
        self.lens, self.sensor = self.lenses[0], self._cameras[0].sensor
        self.servos = Servos(
            spec, servo_rng, np.zeros(len(spec.gain)) if posture is None else posture
        )
        self.movers = Movers(spec.movers, mover_rng)
        self.markers: list[Marker] = []  # they hide whatever else is there
        self.brightness = 1.0  # of the room's lights
        self.covered = False  # the lens cap
        self.blocked = False  # a cloth hangs before the lens
        self.frozen = False  # the camera repeats its last frame
        self.base_pose = chain.placed(np.negative(spec.pan_origin_m))  # T_room_base

    @property
    def limits(self) -> Limits:
        """The range of each set-point that a learner should keep to."""
        return self.spec.limits

    def move(self, posture: ArrayLike) -> None:
        """Go straight to a set-point for each servo."""
        self.servos.turn(self.servos.to_tick(posture))

    def drive(self, forward_m: float, left_m: float, turn_deg: float) -> None:
        """Move the base along its own axes, then turn it to the left."""
        step = chain.placed((forward_m, left_m, 0), (0, 0, np.radians(turn_deg)))
        if not self.room.is_free(self.to_room(step[:3] @ (*self.spec.pan_origin_m, 1))):
            raise ValueError("the robot would run into a wall or the furniture")
        self.base_pose = self.base_pose @ step

    def urdf(self, joints: Sequence[str] = ()) -> str:
        """What its maker would publish, which knows nothing of how this one was assembled."""
        return self.chain.urdf(joints or self.chain.joints)

    def capture(self) -> Array:
        """The BGR frame seen now. The movers take a pace before each."""
        self.movers.step()
        return self.photograph(self.servos.angles, self.servos.angles)

    def look(self, posture: ArrayLike) -> Array:
        """Move, then capture."""
        self.move(posture)
        return self.capture()

    def look_all(self, posture: ArrayLike) -> list[Array]:
        """Move, then capture with each camera."""
        first = self.look(posture)
        angles = self.servos.angles
        others = range(1, len(self._cameras))
        return [first, *(self.photograph(angles, angles, camera=camera) for camera in others)]

    def depth(self, angles: Array | None = None, base_pose: Array | None = None) -> Array:
        """The metres that a depth camera reads, now or at these angles. It misses the movers."""
        T_base_optical = self.chain.camera_pose(self.servos.angles if angles is None else angles)
        lens = (self.base_pose if base_pose is None else base_pose) @ T_base_optical
        rays = self._depth_camera.rays
        origin = lens[:3, 3].astype(np.float32)
        distances_m = self.room.reach(origin, cv2.transform(rays, lens[:3, :3].copy()))
        for marker in self.markers:
            distances_m = np.minimum(distances_m, marker.reach(T_base_optical, rays))
        return self._depth_camera.read(distances_m)

    @cached_property
    def _depth_camera(self) -> DepthCamera:
        return DepthCamera(self.lens, self._rng)

    def photograph(
        self, opening: Array, closing: Array, base_pose: Array | None = None, camera: int = 0
    ) -> Array:
        """The frame exposed while the joints turned between two sets of angles."""
        own = self._cameras[camera]
        if not self.frozen or not own.frames:
            light = (
                own.sensor.cloth()
                if self.blocked
                else self._light(opening, closing, base_pose, camera)
            )
            covered = self.covered or self._rng.random() < self.spec.covered_share
            own.frames.append(own.sensor.expose(light, self.brightness, covered))
        return own.frames[0].copy()

    def _light(self, opening: Array, closing: Array, base_pose: Array | None, camera: int) -> Array:
        base_pose = self.base_pose if base_pose is None else base_pose
        lens = base_pose @ self.chain.camera_pose((opening + closing) / 2, camera)
        still = self._cameras[camera].renderer.render(lens[:3, :3].copy(), lens[:3, 3])
        light = still.picture
        if self.spec.movers:
            light = light.copy()
            self.movers.draw(light, still.azimuth, still.elevation)
        if self.markers:
            light = light.copy()
        for marker in self.markers:
            marker.draw(light, self.lenses[camera], np.linalg.solve(base_pose, lens))
        if (opening != closing).any():
            # A box as large as the streak stands in for it, at a cost that does not grow.
            turn = self.pose(opening, camera)[0].T @ self.pose(closing, camera)[0][:, 2]
            across, down = 2 * np.rint(np.abs(turn[:2]) * self.lens.focal_px / 2).astype(int) + 1
            light = cv2.blur(light, (int(across), int(down)))
        return light

    # Accidents

    def remount(self, mount_rpy_deg: Triple) -> None:
        """Put the camera back on its bracket another way."""
        self.spec = replace(self.spec, mount_rpy_deg=mount_rpy_deg)
        self.chain = chain.Chain(self.spec)

    def slip_horn(self, servo: int, angle_deg: float) -> None:
        """Turn a joint on its shaft, unseen by the encoder."""
        self.servos.horn_offsets[servo] += np.radians(angle_deg)

    def turn_base(self, angle_deg: float) -> None:
        """Turn the whole robot to the left. Points of the room taken earlier are then stale."""
        self.drive(0, 0, angle_deg)

    def kill_servo(self, servo: int, dead: bool = True) -> None:
        """Let a servo ignore its set-points, or obey them again."""
        self.servos.dead[servo] = dead

    # The truth

    def pose(self, angles: Array | None = None, camera: int = 0) -> tuple[Array, Array]:
        """R_base_optical and the lens's position, now or at these joint angles."""
        pose = self.chain.camera_pose(self.servos.angles if angles is None else angles, camera)
        return pose[:3, :3].copy(), pose[:3, 3]

    def to_room(self, point: ArrayLike) -> Array:
        """Points (..., 3) of the base frame, in the room's."""
        return np.asarray(np.asarray(point) @ self.base_pose[:3, :3].T + self.base_pose[:3, 3])

    def to_base(self, point: ArrayLike) -> Array:
        """Points (..., 3) of the room's frame, from where the base is now."""
        return np.asarray((np.asarray(point) - self.base_pose[:3, 3]) @ self.base_pose[:3, :3])

    def point_at_pixel(
        self, pixel: ArrayLike, angles: Array | None = None, depth_m: float = 0.0
    ) -> Array:
        """The point of the room that a pixel shows, or the one at a depth along the lens's axis."""
        R_base_optical, origin = self.pose(angles)
        ray = self.lens.ray(pixel)
        if depth_m:
            return np.asarray(origin + (depth_m * ray / ray[..., 2:]) @ R_base_optical.T)
        ray = ray @ (self.base_pose[:3, :3] @ R_base_optical).T
        return self.to_base(self.room.hit(self.to_room(origin), ray))

    def pixel_of_point(
        self, point: ArrayLike, angles: Array | None = None, camera: int = 0
    ) -> Array:
        """Where a point falls in the picture, or beyond its edges; NaN if behind."""
        return self.lenses[camera].pixel(self._ray_to(point, angles, camera))

    def miss_deg(self, point: ArrayLike, angles: Array | None = None, camera: int = 0) -> float:
        """The angle between a point and the middle of the picture."""
        chord = float(np.linalg.norm(self._off_middle(point, angles, camera)))
        return float(np.degrees(2 * np.arcsin(min(chord / 2, 1.0))))

    def best_posture(self, point: ArrayLike, angles: Array | None = None) -> Array:
        """What a controller that knows the true model would send; maybe beyond the limits.

        Spare joints stay near where they are now, or near these angles.
        """
        cameras = self.chain.aimable()
        start = self.servos.angles if angles is None else angles

        def residuals(angles: Array) -> Array:
            off = np.ravel([self._off_middle(point, angles, each) for each in cameras])
            return np.append(off, _RELUCTANCE * (angles - start))

        fit = least_squares(residuals, start)
        return self.servos.posture_for(fit.x)

    def floor_deg(self, point: ArrayLike) -> float:
        """That controller's miss from here, with the very jitter that the next move will have."""
        return self.miss_deg(point, self.servos.rehearse(self.best_posture(point)))

    def movers_may_cover(self, directions: Array) -> Array:
        """Whether a mover can ever be seen in each direction (..., 3)."""
        return self.movers.may_cover(*bearings(directions @ self.base_pose[:3, :3].T))

    def field_of_regard(self, limits: Limits | None = None) -> TrueRegard:
        """Count the directions, of many spread evenly, that some posture brings into view."""
        ranges = np.array(limits or self.limits)
        directions = unseen = _spread_over_sphere(_REGARD_DIRECTIONS)
        widest_cosine = directions[self.lens.sees(directions), 2].min() - _REGARD_MARGIN
        steps = round(_REGARD_POSTURES ** (1 / len(ranges)))
        for posture in itertools.product(*np.linspace(ranges[:, 0], ranges[:, 1], steps).T):
            R_base_optical, _ = self.pose(self.servos.nominal_angles(posture))
            ahead = np.flatnonzero(unseen @ R_base_optical[:, 2] > widest_cosine)
            unseen = np.delete(unseen, ahead[self.lens.sees(unseen[ahead] @ R_base_optical)], 0)
        travel = np.degrees(np.ptp(self.servos.nominal_angles(ranges.T), axis=0))
        return TrueRegard(
            view_deg=self.lens.view_deg(),
            travel_deg=travel[::-1] if self.spec.swapped else travel,
            view_sr=4 * np.pi * float(self.lens.sees(directions).mean()),
            regard_sr=4 * np.pi * (1 - len(unseen) / len(directions)),
        )

    def _ray_to(self, point: ArrayLike, angles: Array | None, camera: int) -> Array:
        R_base_optical, origin = self.pose(angles, camera)
        ray = (np.asarray(point, float) - origin) @ R_base_optical
        return np.asarray(ray / np.linalg.norm(ray, axis=-1, keepdims=True))

    def _off_middle(self, point: ArrayLike, angles: Array | None, camera: int) -> Array:
        lens = self.lenses[camera]
        return np.asarray(self._ray_to(point, angles, camera) - lens.ray(lens.middle))


def _spread_over_sphere(count: int) -> Array:
    """A Fibonacci lattice: each direction stands for the same solid angle."""
    z = 1 - (2 * np.arange(count) + 1) / count
    azimuth = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - z**2)
    return np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], axis=-1)
