"""A simulated head whose moves take no time, and the ground truth about it."""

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

# This weight on the move makes redundant joints take the smallest one. It biases the aim by a
# millionth of that move.
_REGULARISATION = 1e-3
_REGARD_DIRECTIONS = 40_000  # about a degree apart
_REGARD_POSTURES = 625  # in the whole grid, however many servos there are
_REGARD_MARGIN = 0.02  # in the cosine: more than lies between two of those directions


@dataclass(frozen=True)
class TrueRegard:
    """The true field of view of one picture, and the field of regard of all postures."""

    view_deg: Array  # across and down the picture
    travel_deg: Array  # of pan and tilt
    view_sr: float  # the solid angle of one picture
    regard_sr: float  # the solid angle that some posture brings into view


class _Camera:
    """One camera's parts, and the frames that wait in its driver."""

    def __init__(self, spec: HeadSpec, room: Room, rng: np.random.Generator) -> None:
        self.lens = Lens(spec)
        self.sensor = Sensor(spec, rng)
        self.renderer = Renderer(self.lens, room, spec.contrast)
        self.frames: deque[Array] = deque(maxlen=1 + spec.stale_frames)


class Head:
    """A simulated head: it moves, takes pictures, can be given faults, and knows the ground truth.

    `room` defaults to `Room()`, and the first `posture` to zeros. `seed` fixes all noise.

    Points and directions are in the base frame: x forward, y left, z up, in metres. Its origin is
    at the pan joint, unless the spec puts that elsewhere. Use `to_room` to keep hold of a point
    while the base drives. A posture is one set-point for each servo, in nominal radians. `angles`
    are the true joint angles, as in `servos.angles` or `Exposure.angles`; None means the present
    ones. `camera` is an index into `lenses`. `lens`, `sensor`, and the methods that take no
    `camera`, are those of the first camera.

    Set `markers`, `brightness`, `covered`, `blocked` or `frozen` to change what it sees.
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
        self.lens = self.lenses[0]
        self.sensor = self._cameras[0].sensor
        if posture is None:
            posture = np.zeros(len(spec.gain))
        self.servos = Servos(spec, servo_rng, posture)
        self.movers = Movers(spec.movers, mover_rng)
        self.markers: list[Marker] = []  # they hide whatever else is there
        self.brightness = 1.0  # a factor on the room's light
        self.covered = False  # the lens cap is on
        self.blocked = False  # a cloth hangs before the lens
        self.frozen = False  # the camera repeats its last frame
        self.base_pose = chain.placed(np.negative(spec.pan_origin_m))  # T_room_base

    @property
    def limits(self) -> Limits:
        """The range of each set-point that a learner should keep to."""
        return self.spec.limits

    def move(self, posture: ArrayLike) -> None:
        """Moves straight to a posture, even beyond `limits`.

        Raises ValueError unless it has one finite set-point for each servo.
        """
        self.servos.turn(self.servos.to_tick(posture))

    def drive(self, forward_m: float, left_m: float, turn_deg: float) -> None:
        """Moves the base along its own axes, then turns it to the left.

        Raises ValueError, and stays put, if it would end too near a wall or the furniture.
        """
        step = chain.placed((forward_m, left_m, 0), (0, 0, np.radians(turn_deg)))
        if not self.room.is_free(self.to_room(step[:3] @ (*self.spec.pan_origin_m, 1))):
            raise ValueError("the robot would run into a wall or the furniture")
        self.base_pose = self.base_pose @ step

    def urdf(self, joints: Sequence[str] = ()) -> str:
        """Returns the URDF that its maker would publish, without this head's errors of assembly.

        `joints` renames the joints, in servo order.
        """
        return self.chain.urdf(joints or self.chain.joints)

    def capture(self) -> Array:
        """Returns the 8-bit BGR frame that is seen now. The movers take a step before each."""
        self.movers.step()
        return self.photograph(self.servos.angles, self.servos.angles)

    def look(self, posture: ArrayLike) -> Array:
        """Moves to a posture, and returns the 8-bit BGR frame that is seen there."""
        self.move(posture)
        return self.capture()

    def look_all(self, posture: ArrayLike) -> list[Array]:
        """Moves to a posture, and returns a frame from each camera."""
        first = self.look(posture)
        angles = self.servos.angles
        others = range(1, len(self._cameras))
        return [first, *(self.photograph(angles, angles, camera=camera) for camera in others)]

    def depth(self, angles: Array | None = None, base_pose: Array | None = None) -> Array:
        """Returns a depth image that is aligned to the frame, with a real depth camera's errors.

        Depths are metres along the optical axis, and 0 where there is no reading. The movers do
        not show. `base_pose` is T_room_base, by default the present one.
        """
        if base_pose is None:
            base_pose = self.base_pose
        T_base_optical = self._camera_pose(angles)
        T_room_optical = base_pose @ T_base_optical
        rays = self._depth_camera.rays
        origin = T_room_optical[:3, 3].astype(np.float32)
        distances_m = self.room.reach(origin, cv2.transform(rays, T_room_optical[:3, :3].copy()))
        for marker in self.markers:
            distances_m = np.minimum(distances_m, marker.reach(T_base_optical, rays))
        return self._depth_camera.read(distances_m)

    @cached_property
    def _depth_camera(self) -> DepthCamera:
        return DepthCamera(self.lens, self._rng)

    def photograph(
        self, opening: Array, closing: Array, base_pose: Array | None = None, camera: int = 0
    ) -> Array:
        """Returns a BGR frame with motion blur, without moving the head.

        `opening` and `closing` are the joint angles at which the shutter opens and closes.
        `base_pose` is T_room_base, by default the present one.
        """
        own = self._cameras[camera]
        if not self.frozen or not own.frames:
            if self.blocked:
                light = own.sensor.cloth()
            else:
                light = self._light(opening, closing, base_pose, camera)
            covered = self.covered or self._rng.random() < self.spec.covered_share
            own.frames.append(own.sensor.expose(light, self.brightness, covered))
        return own.frames[0].copy()

    def _light(self, opening: Array, closing: Array, base_pose: Array | None, camera: int) -> Array:
        """Returns what reaches the sensor: the room, the movers and the markers, with blur."""
        if base_pose is None:
            base_pose = self.base_pose
        T_room_optical = base_pose @ self.chain.camera_pose((opening + closing) / 2, camera)
        renderer = self._cameras[camera].renderer
        rendering = renderer.render(T_room_optical[:3, :3].copy(), T_room_optical[:3, 3])
        light = rendering.picture
        if self.spec.movers or self.markers:
            light = light.copy()  # the renderer caches its picture
        if self.spec.movers:
            self.movers.draw(light, rendering.azimuth, rendering.elevation)
        for marker in self.markers:
            marker.draw(light, self.lenses[camera], np.linalg.solve(base_pose, T_room_optical))
        if (opening != closing).any():
            light = self._motion_blur(light, opening, closing, camera)
        return light

    def _motion_blur(self, light: Array, opening: Array, closing: Array, camera: int) -> Array:
        """Blurs by a box as large as the streak, whose cost does not grow with its size."""
        R_base_opening, _ = self.pose(opening, camera)
        R_base_closing, _ = self.pose(closing, camera)
        closing_axis = R_base_opening.T @ R_base_closing[:, 2]
        streak_px = np.abs(closing_axis[:2]) * self.lens.focal_px
        across, down = 2 * np.rint(streak_px / 2).astype(int) + 1  # odd, so that nothing shifts
        return np.asarray(cv2.blur(light, (int(across), int(down))))

    # Faults and changes

    def remount(self, mount_rpy_deg: Triple) -> None:
        """Mounts the first camera at another roll, pitch and yaw; see `HeadSpec.mount_rpy_deg`."""
        self.spec = replace(self.spec, mount_rpy_deg=mount_rpy_deg)
        self.chain = chain.Chain(self.spec)

    def slip_horn(self, servo: int, angle_deg: float) -> None:
        """Turns the joint of the servo with that index on its shaft, unseen by the encoder."""
        self.servos.horn_offsets[servo] += np.radians(angle_deg)

    def turn_base(self, angle_deg: float) -> None:
        """Turns the whole robot to the left. Earlier points in the base frame are then stale."""
        self.drive(0, 0, angle_deg)

    def kill_servo(self, servo: int, dead: bool = True) -> None:
        """Makes the servo with that index ignore its set-points, or obey them again."""
        self.servos.dead[servo] = dead

    # The ground truth

    def pose(self, angles: Array | None = None, camera: int = 0) -> tuple[Array, Array]:
        """Returns R_base_optical, and the lens's position in the base frame."""
        T_base_optical = self._camera_pose(angles, camera)
        return T_base_optical[:3, :3].copy(), T_base_optical[:3, 3]

    def to_room(self, point: ArrayLike) -> Array:
        """Converts points (..., 3) from the present base frame to the room's frame."""
        return np.asarray(np.asarray(point) @ self.base_pose[:3, :3].T + self.base_pose[:3, 3])

    def to_base(self, point: ArrayLike) -> Array:
        """Converts points (..., 3) from the room's frame to the present base frame."""
        return np.asarray((np.asarray(point) - self.base_pose[:3, 3]) @ self.base_pose[:3, :3])

    def point_at_pixel(
        self, pixel: ArrayLike, angles: Array | None = None, depth_m: float = 0.0
    ) -> Array:
        """Returns the points (..., 3), in the base frame, that pixels (..., 2) show.

        They lie on the room's surfaces or, if `depth_m` is given, that far along the optical axis.
        """
        R_base_optical, origin = self.pose(angles)
        ray = self.lens.ray(pixel)
        if depth_m:
            return np.asarray(origin + (depth_m * ray / ray[..., 2:]) @ R_base_optical.T)
        ray = ray @ (self.base_pose[:3, :3] @ R_base_optical).T
        return self.to_base(self.room.hit(self.to_room(origin), ray))

    def pixel_of_point(
        self, point: ArrayLike, angles: Array | None = None, camera: int = 0
    ) -> Array:
        """Returns the pixels (..., 2) of points (..., 3) of the base frame.

        A pixel may lie beyond the picture's edges. It is NaN for a point that the lens cannot
        project, such as one behind it.
        """
        return self.lenses[camera].pixel(self._ray_to(point, angles, camera))

    def miss_deg(self, point: ArrayLike, angles: Array | None = None, camera: int = 0) -> float:
        """Returns the angle between a point of the base frame and the middle of the picture."""
        chord = float(np.linalg.norm(self._off_middle(point, angles, camera)))
        return float(np.degrees(2 * np.arcsin(min(chord / 2, 1.0))))

    def best_posture(self, point: ArrayLike, angles: Array | None = None) -> Array:
        """Returns the posture that centres a point by the true model. It may exceed `limits`.

        It aims every camera that has joints of its own. Redundant joints stay near `angles`.
        """
        cameras = self.chain.aimable()
        start = self.servos.angles if angles is None else angles

        def residuals(trial: Array) -> Array:
            misses = np.ravel([self._off_middle(point, trial, camera) for camera in cameras])
            return np.append(misses, _REGULARISATION * (trial - start))

        fit = least_squares(residuals, start)
        return self.servos.posture_for(fit.x)

    def floor_deg(self, point: ArrayLike) -> float:
        """Returns the miss that a move to `best_posture(point)` would leave, without moving.

        It includes the very jitter that the next move will have, so it is the fair baseline for a
        learner's next look.
        """
        return self.miss_deg(point, self.servos.rehearse(self.best_posture(point)))

    def movers_may_cover(self, directions: Array) -> Array:
        """Returns whether a mover can ever be seen in each direction (..., 3) of the base frame."""
        return self.movers.may_cover(*bearings(directions @ self.base_pose[:3, :3].T))

    def field_of_regard(self, limits: Limits | None = None) -> TrueRegard:
        """Returns how much the head can see within `limits`, by default its own.

        It counts the directions, of many spread evenly, that some posture brings into view.
        """
        ranges = np.array(limits or self.limits)
        directions = _spread_over_sphere(_REGARD_DIRECTIONS)
        in_view = self.lens.sees(directions)
        widest_cosine = directions[in_view, 2].min() - _REGARD_MARGIN
        steps = round(_REGARD_POSTURES ** (1 / len(ranges)))
        set_points = np.linspace(ranges[:, 0], ranges[:, 1], steps).T  # a row for each servo
        unseen = directions
        for posture in itertools.product(*set_points):
            R_base_optical, _ = self.pose(self.servos.nominal_angles(posture))
            # Projecting is slow, so only the directions near the optical axis are tried.
            near = np.flatnonzero(unseen @ R_base_optical[:, 2] > widest_cosine)
            seen = near[self.lens.sees(unseen[near] @ R_base_optical)]
            unseen = np.delete(unseen, seen, axis=0)
        travel_deg = np.degrees(np.ptp(self.servos.nominal_angles(ranges.T), axis=0))
        return TrueRegard(
            view_deg=self.lens.view_deg(),
            travel_deg=travel_deg[::-1] if self.spec.swapped else travel_deg,
            view_sr=4 * np.pi * float(in_view.mean()),
            regard_sr=4 * np.pi * (1 - len(unseen) / len(directions)),
        )

    def _camera_pose(self, angles: Array | None, camera: int = 0) -> Array:
        """Returns T_base_optical at these joint angles, or at the present ones."""
        return self.chain.camera_pose(self.servos.angles if angles is None else angles, camera)

    def _ray_to(self, point: ArrayLike, angles: Array | None, camera: int) -> Array:
        """Returns the unit rays to points of the base frame, in the optical frame."""
        R_base_optical, origin = self.pose(angles, camera)
        ray = (np.asarray(point, float) - origin) @ R_base_optical
        return np.asarray(ray / np.linalg.norm(ray, axis=-1, keepdims=True))

    def _off_middle(self, point: ArrayLike, angles: Array | None, camera: int) -> Array:
        """Returns the unit ray to a point, minus the one through the middle of the picture."""
        lens = self.lenses[camera]
        return np.asarray(self._ray_to(point, angles, camera) - lens.ray(lens.middle))


def _spread_over_sphere(count: int) -> Array:
    """Returns a Fibonacci lattice of unit vectors, which all stand for the same solid angle."""
    z = 1 - (2 * np.arange(count) + 1) / count
    azimuth = np.arange(count) * np.pi * (3 - np.sqrt(5))  # in steps of the golden angle
    radius = np.sqrt(1 - z**2)
    return np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], axis=-1)
