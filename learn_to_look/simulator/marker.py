"""A printed ArUco marker on a card, such as one that is stuck on a gripper."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.lens import Lens

_PX_PER_CELL = 16
_BLACK = 25
_WHITE = 215
_SUBPIXELS = 3  # along each axis: the supersampling puts its edges where they belong
_CORNERS = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) / 2


@dataclass(frozen=True, eq=False)
class Marker:
    """A square card with an ArUco marker. Append it to `Head.markers` to have it seen.

    Its frame is at its middle. Seen from the front, x is right, y down and z away. From behind it
    is invisible. Its pose is in the base frame, so it travels with the robot.
    """

    T_base_marker: Array  # 4x4, in metres
    number: int = 0  # in OpenCV's dictionary 4X4_50
    card_m: float = 0.07  # the card's side; the black square spans three quarters of it

    def reach(self, T_base_optical: Array, rays: Array) -> Array:
        """Returns the metres to the card along unit rays (..., 3) of a camera's optical frame.

        A ray that misses the card gets infinity.
        """
        places_m, distances_m = self._hits(T_base_optical, rays)
        on_card = (np.abs(places_m) < self.card_m / 2).all(-1)
        return np.where(on_card, distances_m, np.inf)

    def draw(self, picture: Array, lens: Lens, T_base_optical: Array) -> None:
        """Paints the card, in place, on a BGR picture taken through `lens` from that pose."""
        corner_rays = self._corner_rays(T_base_optical)
        if not lens.sees(corner_rays).any():
            return
        corners = lens.pixel(corner_rays)
        low = np.floor(corners.min(0) - 1).clip(0, lens.size).astype(int)
        high = np.ceil(corners.max(0) + 2).clip(0, lens.size).astype(int)
        box = np.s_[low[1] : high[1], low[0] : high[0]]
        columns = _subpixel_centres(low[0], high[0])
        rows = _subpixel_centres(low[1], high[1])
        places_m, _ = self._hits(T_base_optical, lens.ray_grid(columns, rows))
        texels = ((places_m / self.card_m + 0.5) * len(self._card) - 0.5).astype(np.float32)
        fine = cv2.resize(picture[box], (len(columns), len(rows)), interpolation=cv2.INTER_NEAREST)
        fine = cv2.remap(self._card, texels, None, cv2.INTER_NEAREST, fine, cv2.BORDER_TRANSPARENT)
        picture[box] = cv2.resize(fine, (high - low).tolist(), interpolation=cv2.INTER_AREA)

    def _corner_rays(self, T_base_optical: Array) -> Array:
        """Returns the unit rays to the card's corners, in the optical frame."""
        T_optical_marker = np.linalg.solve(T_base_optical, self.T_base_marker)
        corners_m = self.card_m * _CORNERS @ T_optical_marker[:3, :3].T + T_optical_marker[:3, 3]
        return np.asarray(corners_m / np.linalg.norm(corners_m, axis=1, keepdims=True))

    def _hits(self, T_base_optical: Array, rays: Array) -> tuple[Array, Array]:
        """Returns where rays meet the front of its plane, and after how many metres.

        If the camera is behind it, every place is off the card.
        """
        T_marker_optical = np.linalg.solve(self.T_base_marker, T_base_optical)
        origin = T_marker_optical[:3, 3]
        rays = rays @ T_marker_optical[:3, :3].T
        in_front = origin[2] < 0
        distances_m = np.where(in_front, -origin[2], 1.0) / np.maximum(rays[..., 2], 1e-9)
        places_m = origin[:2] + distances_m[..., None] * rays[..., :2]
        return np.where(in_front, places_m, self.card_m), distances_m

    @cached_property
    def _card(self) -> Array:
        """The BGR picture of the card: 4x4 bits, within a black border, within a white one."""
        dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
        bits = np.unpackbits(dictionary.bytesList[self.number].ravel()[:2]).reshape(4, 4)
        cells = np.pad(np.pad(bits, 1), 1, constant_values=1)
        grey = np.where(cells, _WHITE, _BLACK).astype(np.uint8)
        grey = grey.repeat(_PX_PER_CELL, 0).repeat(_PX_PER_CELL, 1)
        return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))


def _subpixel_centres(start: int, stop: int) -> Array:
    """Returns the coordinates of the subpixels that make up the pixels in range(start, stop)."""
    return (np.arange(_SUBPIXELS * start, _SUBPIXELS * stop) + 0.5) / _SUBPIXELS - 0.5
