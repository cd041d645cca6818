"""The light that reaches the sensor from a pose, cheaply enough to stream."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.lens import Lens
from learn_to_look.simulator.room import Room, bearings, load_texture

_POLAR_RAD = math.radians(70)  # nearer the poles, bearings bend too fast to interpolate
_SEAM_RAD = 1.9 * math.pi  # a view that spans as many azimuths holds their seam
_WIDEST_TEXTURE_PX = 4096  # 25 MB, and finer than the photographs
_INTERPOLATION_PX = 0.04  # the error allowed between traced rays: far below any servo's


@dataclass(frozen=True)
class Rendering:
    """The still room as one pose sees it, with each pixel's bearing from the room's middle."""

    picture: Array
    azimuth: Array
    elevation: Array


class Renderer:
    """Traces a coarse grid of rays and interpolates, which errs by step^2 / focal pixels."""

    def __init__(self, lens: Lens, room: Room, contrast: float) -> None:
        self._lens = lens
        self._room = room
        width = min(_WIDEST_TEXTURE_PX, 256 * math.ceil(2 * math.pi * lens.focal_px / 256))
        self._texture = load_texture(room.photograph, width, contrast)
        self._step = max(1, int(math.sqrt(lens.focal_px * _INTERPOLATION_PX)))
        self._rays: dict[int, Array] = {}
        self._last: tuple[bytes, Rendering] | None = None

    def render(self, R_room_optical: Array, origin: Array) -> Rendering:
        """What the lens sees from there. A head at rest is rendered once."""
        key = R_room_optical.tobytes() + origin.tobytes()
        if self._last is None or self._last[0] != key:
            azimuth, elevation = self._trace(R_room_optical, origin, self._step)
            self._last = key, Rendering(self._look_up(azimuth, elevation), azimuth, elevation)
        return self._last[1]

    def _trace(self, R_room_optical: Array, origin: Array, step: int) -> tuple[Array, Array]:
        points = cv2.transform(self._grid(step), R_room_optical)
        if origin.any():
            points = self._room.hit(origin.astype(np.float32), points)
        azimuth, elevation = bearings(points)
        # Keep the seam of the azimuths behind the camera, where nothing is interpolated.
        ahead = math.atan2(R_room_optical[1, 2], R_room_optical[0, 2])
        azimuth -= math.tau * np.rint((azimuth - ahead) / math.tau)
        if step > 1 and (np.abs(elevation).max() > _POLAR_RAD or np.ptp(azimuth) > _SEAM_RAD):
            return self._trace(R_room_optical, origin, 1)
        last_row = (math.pi - math.pi / len(self._texture)) / 2
        elevation = np.clip(elevation, -last_row, last_row)
        return self._refine(azimuth, step), self._refine(elevation, step)

    def _grid(self, step: int) -> Array:
        """Rays where cv2.resize takes coarse samples to lie, and one more beyond each edge."""
        if step not in self._rays:
            nodes = [(np.arange(-1, n // step + 2) + 0.5) * step - 0.5 for n in self._lens.size]
            self._rays[step] = self._lens.ray(np.stack(np.meshgrid(*nodes), -1)).astype(np.float32)
        return self._rays[step]

    def _refine(self, coarse: Array, step: int) -> Array:
        width, height = self._lens.size
        fine: Array = cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
        return fine[step : step + height, step : step + width]

    def _look_up(self, azimuth: Array, elevation: Array) -> Array:
        rows, columns = self._texture.shape[:2]
        per_rad = columns / math.tau
        ahead = (0.5 - self._room.heading_deg / 360) % 1 * columns - 0.5
        column = cv2.addWeighted(azimuth, -per_rad, azimuth, 0, ahead)
        row = cv2.addWeighted(elevation, -per_rad, elevation, 0, rows / 2 - 0.5)
        light = cv2.remap(self._texture, column, row, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
        return np.asarray(light)
