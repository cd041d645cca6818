"""A printed ArUco marker on a card, such as one that is stuck on a gripper."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.lens import Lens

_PX_FOR_A_CELL = 16
_BLACK = 25
_WHITE = 215
_SUBPIXELS = 3  # each way, so that its edges lie where they should
_CORNERS = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) / 2


@dataclass(frozen=True, eq=False)
class Marker:
    """Its frame is in its middle. Seen from the front, x is right, y down and z away."""

    T_base_marker: Array
    number: int = 0  # in OpenCV's dictionary 4X4_50
    card_m: float = 0.07

    def reach(self, T_base_optical: Array, rays: Array) -> Array:
        """Returns metres along a lens's rays to the card, and infinity for those that pass it."""
        places, reach = self._hits(T_base_optical, rays)
        return np.where((np.abs(places) < self.card_m / 2).all(-1), reach, np.inf)

    def draw(self, picture: Array, lens: Lens, T_base_optical: Array) -> None:
        """Paints it over what that lens sees of the room."""
        T_optical_marker = np.linalg.solve(T_base_optical, self.T_base_marker)
        seen = self.card_m * _CORNERS @ T_optical_marker[:3, :3].T + T_optical_marker[:3, 3]
        seen /= np.linalg.norm(seen, axis=1, keepdims=True)
        if not lens.sees(seen).any():
            return
        corners = lens.pixel(seen)
        low = np.floor(corners.min(0) - 1).clip(0, lens.size).astype(int)
        high = np.ceil(corners.max(0) + 2).clip(0, lens.size).astype(int)
        box = np.s_[low[1] : high[1], low[0] : high[0]]
        nodes = [
            (np.arange(_SUBPIXELS * first, _SUBPIXELS * last) + 0.5) / _SUBPIXELS - 0.5
            for first, last in zip(low, high, strict=True)
        ]
        places, _ = self._hits(T_base_optical, lens.ray(np.stack(np.meshgrid(*nodes), -1)))
        cells = ((places / self.card_m + 0.5) * len(self._card) - 0.5).astype(np.float32)
        fine = cv2.resize(picture[box], cells.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        fine = cv2.remap(self._card, cells, None, cv2.INTER_NEAREST, fine, cv2.BORDER_TRANSPARENT)
        picture[box] = cv2.resize(fine, (high - low).tolist(), interpolation=cv2.INTER_AREA)

    def _hits(self, T_base_optical: Array, rays: Array) -> tuple[Array, Array]:
        """Returns where rays meet the front of its plane, and after how many metres."""
        T_marker_optical = np.linalg.solve(self.T_base_marker, T_base_optical)
        origin = T_marker_optical[:3, 3]
        rays = rays @ T_marker_optical[:3, :3].T
        reach = np.where(origin[2] < 0, -origin[2], 1.0) / np.maximum(rays[..., 2], 1e-9)
        places = origin[:2] + reach[..., None] * rays[..., :2]
        return np.where(origin[2] < 0, places, self.card_m), reach

    @cached_property
    def _card(self) -> Array:
        dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
        bits = np.unpackbits(dictionary.bytesList[self.number].ravel()[:2]).reshape(4, 4)
        cells = np.pad(np.pad(bits, 1), 1, constant_values=1)
        grey = np.where(cells, _WHITE, _BLACK).astype(np.uint8)
        grey = grey.repeat(_PX_FOR_A_CELL, 0).repeat(_PX_FOR_A_CELL, 1)
        return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
