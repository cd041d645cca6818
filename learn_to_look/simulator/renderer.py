"""The light that reaches the sensor from a pose, cheaply enough to stream."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.lens import Lens
from learn_to_look.simulator.room import Room, bearings, load_texture

_POLAR_RAD = math.radians(70)  # nearer the poles, bearings bend too fast to interpolate
_SEAM_RAD = 1.9 * math.pi  # a view whose azimuths span this much contains their wrap-around
_WIDEST_TEXTURE_PX = 4096  # 25 MB, and finer than the photographs
_INTERPOLATION_PX = 0.04  # the error allowed between traced rays: far below any servo's


@dataclass(frozen=True)
class Rendering:
    """The static room as one pose sees it, with each pixel's bearing from the room's middle."""

    picture: Array
    azimuth: Array
    elevation: Array


class Renderer:
    """A ray tracer that interpolates between the rays of a coarse grid.

    The interpolation's error is step^2 / focal length, all in pixels.
    """

    def __init__(self, lens: Lens, room: Room, contrast: float) -> None:
        self._lens = lens
        self._room = room
        # About one texel for each pixel, rounded up so that similar lenses share a cached texture.
        width = min(_WIDEST_TEXTURE_PX, 256 * math.ceil(2 * math.pi * lens.focal_px / 256))
        self._texture = load_texture(room.photograph, width, contrast)
        self._step = max(1, int(math.sqrt(lens.focal_px * _INTERPOLATION_PX)))
        self._rays: dict[int, Array] = {}
        self._last_pose = b""
        self._last_rendering: Rendering | None = None

    def render(self, R_room_optical: Array, origin: Array) -> Rendering:
        """Returns what the lens sees from a pose. The result is cached, so do not modify it."""
        pose = R_room_optical.tobytes() + origin.tobytes()
        if self._last_rendering is None or pose != self._last_pose:
            azimuth, elevation = self._trace(R_room_optical, origin, self._step)
            picture = self._sample_texture(azimuth, elevation)
            self._last_rendering = Rendering(picture, azimuth, elevation)
            self._last_pose = pose
        return self._last_rendering

    def _trace(self, R_room_optical: Array, origin: Array, step: int) -> tuple[Array, Array]:
        """Returns each pixel's azimuth and elevation, from rays that are `step` pixels apart."""
        points = cv2.transform(self._ray_grid(step), R_room_optical)
        if origin.any():  # from the room's middle, a ray already has the bearing of what it hits
            points = self._room.hit(origin.astype(np.float32), points)
        azimuth, elevation = bearings(points)
        # Keep the seam of the azimuths behind the camera, where nothing is interpolated.
        ahead = math.atan2(R_room_optical[1, 2], R_room_optical[0, 2])
        azimuth -= math.tau * np.rint((azimuth - ahead) / math.tau)
        if step > 1 and (np.abs(elevation).max() > _POLAR_RAD or np.ptp(azimuth) > _SEAM_RAD):
            return self._trace(R_room_optical, origin, 1)
        # The texture wraps around, so beyond its last row it would blend the two poles.
        last_row_rad = (math.pi - math.pi / len(self._texture)) / 2
        elevation = np.clip(elevation, -last_row_rad, last_row_rad)
        return self._upsample(azimuth, step), self._upsample(elevation, step)

    def _ray_grid(self, step: int) -> Array:
        """Returns rays where cv2.resize takes coarse samples to lie, and one beyond each edge."""
        if step not in self._rays:
            columns, rows = (
                (np.arange(-1, side // step + 2) + 0.5) * step - 0.5 for side in self._lens.size
            )
            self._rays[step] = self._lens.ray_grid(columns, rows).astype(np.float32)
        return self._rays[step]

    def _upsample(self, coarse: Array, step: int) -> Array:
        width, height = self._lens.size
        fine: Array = cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
        return fine[step : step + height, step : step + width]

    def _sample_texture(self, azimuth: Array, elevation: Array) -> Array:
        rows, columns = self._texture.shape[:2]
        px_per_rad = columns / math.tau
        ahead = (0.5 - self._room.heading_deg / 360) % 1 * columns - 0.5
        # With a second weight of 0, addWeighted scales and shifts in one pass.
        column = cv2.addWeighted(azimuth, -px_per_rad, azimuth, 0, ahead)
        row = cv2.addWeighted(elevation, -px_per_rad, elevation, 0, rows / 2 - 0.5)
        light = cv2.remap(self._texture, column, row, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
        return np.asarray(light)
