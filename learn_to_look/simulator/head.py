"""A simulated head whose moves take no time, and the truth about it.

Points and directions are in the base frame: x forward, y left, z up, origin at the pivot.
"""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from learn_to_look.simulator._types import Array, Limits, Triple
from learn_to_look.simulator.lens import Lens
from learn_to_look.simulator.movers import Movers
from learn_to_look.simulator.renderer import Renderer
from learn_to_look.simulator.room import Room, bearings
from learn_to_look.simulator.sensor import Sensor
from learn_to_look.simulator.servos import Servos
from learn_to_look.simulator.spec import HEADS, HeadSpec

_X, _Y, _Z = np.eye(3)
_R_BODY_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_REGARD_DIRECTIONS, _REGARD_POSTURES = 40_000, 25  # about a degree apart; for each servo
_WIDEST_COSINE = 0.2  # no simulated lens sees further than 78 degrees from its axis


@dataclass(frozen=True)
class TrueRegard:
    """What one picture takes in, against what all postures do."""

    view_deg: Array  # across and down the picture
    travel_deg: Array  # of pan and tilt
    view_sr: float
    regard_sr: float


class Head:
    """Moves, takes pictures, suffers accidents, and answers for what really happened."""

    def __init__(
        self,
        spec: HeadSpec = HEADS["smart"],
        room: Room | None = None,
        seed: int = 0,
        posture: ArrayLike = (0.0, 0.0),
    ) -> None:
        self.spec, self.room = spec, room or Room()
        servo_rng, sensor_rng, mover_rng, self._rng = (
            np.random.default_rng([seed, stream]) for stream in range(4)
        )
        self.lens = Lens(spec)
        self.servos = Servos(spec, servo_rng, posture)
        self.sensor = Sensor(spec, sensor_rng)
        self.movers = Movers(spec.movers, mover_rng)
        self.brightness = 1.0  # of the room's lights
        self.covered = False  # the lens cap
        self._renderer = Renderer(self.lens, self.room, spec.contrast)
        self._R_room_base = np.eye(3)

    @property
    def limits(self) -> Limits:
        """The range of each set-point that a learner should keep to."""
        return self.spec.limits

    def move(self, posture: ArrayLike) -> None:
        """Go straight to two set-points."""
        self.servos.turn(self.servos.to_tick(posture))

    def capture(self) -> Array:
        """The BGR frame seen now. The movers take a pace before each."""
        self.movers.step()
        return self.photograph(self.servos.angles, self.servos.angles)

    def look(self, posture: ArrayLike) -> Array:
        """Move, then capture."""
        self.move(posture)
        return self.capture()

    def photograph(self, opening: Array, closing: Array) -> Array:
        """The frame exposed while the joints turned between two pairs of angles."""
        R_base_optical, origin = self.pose((opening + closing) / 2)
        still = self._renderer.render(
            self._R_room_base @ R_base_optical, self._R_room_base @ origin
        )
        light = still.picture
        if self.spec.movers:
            light = light.copy()
            self.movers.draw(light, still.azimuth, still.elevation)
        if (opening != closing).any():
            # A box as large as the streak stands in for it, at a cost that does not grow.
            turn = self.pose(opening)[0].T @ self.pose(closing)[0][:, 2]
            across, down = 2 * np.rint(np.abs(turn[:2]) * self.lens.focal_px / 2).astype(int) + 1
            light = cv2.blur(light, (int(across), int(down)))
        covered = self.covered or self._rng.random() < self.spec.covered_share
        return self.sensor.expose(light, self.brightness, covered)

    # Accidents

    def remount(self, mount_rpy_deg: Triple) -> None:
        """Put the camera back on its bracket another way."""
        self.spec = replace(self.spec, mount_rpy_deg=mount_rpy_deg)

    def slip_horn(self, servo: int, angle_deg: float) -> None:
        """Turn a joint on its shaft, unseen by the encoder."""
        self.servos.horn_offsets[servo] += np.radians(angle_deg)

    def turn_base(self, angle_deg: float) -> None:
        """Turn the whole robot to the left. Points of the room taken earlier are then stale."""
        self._R_room_base = _about(_Z, np.radians(angle_deg)) @ self._R_room_base

    # The truth

    def pose(self, angles: Array | None = None) -> tuple[Array, Array]:
        """R_base_optical and the lens's position, now or at these joint angles."""
        angles = self.servos.angles if angles is None else angles
        pan, tilt = angles[::-1] if self.spec.swapped else angles
        skew = np.radians(self.spec.skew_deg)
        R_base_bracket = _about(_Z, pan) @ _about(np.cos(skew) * _Y + np.sin(skew) * _Z, tilt)
        roll, pitch, yaw = np.radians(self.spec.mount_rpy_deg)
        R_bracket_body = _about(_Z, yaw) @ _about(_Y, pitch) @ _about(_X, roll)
        origin = R_base_bracket @ self.spec.lens_offset_m
        return R_base_bracket @ R_bracket_body @ _R_BODY_OPTICAL, origin

    def point_at_pixel(self, pixel: ArrayLike, angles: Array | None = None) -> Array:
        """The point of the room that a pixel shows."""
        R_base_optical, origin = self.pose(angles)
        ray = self.lens.ray(pixel) @ (self._R_room_base @ R_base_optical).T
        return np.asarray(self.room.hit(self._R_room_base @ origin, ray) @ self._R_room_base)

    def pixel_of_point(self, point: ArrayLike, angles: Array | None = None) -> Array:
        """Where a point falls in the picture, or beyond its edges; NaN if behind."""
        return self.lens.pixel(self._ray_to(point, angles))

    def miss_deg(self, point: ArrayLike, angles: Array | None = None) -> float:
        """The angle between a point and the middle of the picture."""
        chord = float(np.linalg.norm(self._off_middle(point, angles)))
        return float(np.degrees(2 * np.arcsin(min(chord / 2, 1.0))))

    def best_posture(self, point: ArrayLike) -> Array:
        """What a controller that knows the true model would send; maybe beyond the limits."""
        fit = least_squares(lambda angles: self._off_middle(point, angles), self.servos.angles)
        return self.servos.posture_for(fit.x)

    def floor_deg(self, point: ArrayLike) -> float:
        """That controller's miss from here, with the very jitter that the next move will have."""
        return self.miss_deg(point, self.servos.rehearse(self.best_posture(point)))

    def movers_may_cover(self, directions: Array) -> Array:
        """Whether a mover can ever be seen in each direction (..., 3)."""
        return self.movers.may_cover(*bearings(directions @ self._R_room_base.T))

    def field_of_regard(self, limits: Limits | None = None) -> TrueRegard:
        """Count the directions, of many spread evenly, that some posture brings into view."""
        ranges = np.array(limits or self.limits)
        directions = unseen = _spread_over_sphere(_REGARD_DIRECTIONS)
        for posture in itertools.product(
            *np.linspace(ranges[:, 0], ranges[:, 1], _REGARD_POSTURES).T
        ):
            R_base_optical, _ = self.pose(self.servos.nominal_angles(posture))
            ahead = np.flatnonzero(unseen @ R_base_optical[:, 2] > _WIDEST_COSINE)
            unseen = np.delete(unseen, ahead[self.lens.sees(unseen[ahead] @ R_base_optical)], 0)
        travel = np.degrees(np.ptp(self.servos.nominal_angles(ranges.T), axis=0))
        return TrueRegard(
            view_deg=self.lens.view_deg(),
            travel_deg=travel[::-1] if self.spec.swapped else travel,
            view_sr=4 * np.pi * float(self.lens.sees(directions).mean()),
            regard_sr=4 * np.pi * (1 - len(unseen) / len(directions)),
        )

    def _ray_to(self, point: ArrayLike, angles: Array | None) -> Array:
        R_base_optical, origin = self.pose(angles)
        ray = (np.asarray(point, float) - origin) @ R_base_optical
        return np.asarray(ray / np.linalg.norm(ray, axis=-1, keepdims=True))

    def _off_middle(self, point: ArrayLike, angles: Array | None) -> Array:
        return np.asarray(self._ray_to(point, angles) - self.lens.ray(self.lens.middle))


def _about(axis: Array, angle_rad: float) -> Array:
    return np.asarray(cv2.Rodrigues(axis * angle_rad)[0])


def _spread_over_sphere(count: int) -> Array:
    """A Fibonacci lattice: each direction stands for the same solid angle."""
    z = 1 - (2 * np.arange(count) + 1) / count
    azimuth = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - z**2)
    return np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], axis=-1)
