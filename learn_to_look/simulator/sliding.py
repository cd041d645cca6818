"""The world as the paper's model assumes it: a flat picture that slides behind a window."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array, Limits
from learn_to_look.simulator.room import HOTEL_ROOM, load_texture

_TEXTURE_WIDTH_PX = 1024
_HOME = np.array([0.42, 0.58])  # the view at mid-range, as shares of the picture's width and height


class SlidingPicture:
    """A stand-in for a `Head` that obeys the paper's planar model exactly.

    A change `a` of the two set-points moves the picture's content by `alpha @ a` pixels. `size` is
    a frame's width and height, and `noise` is one sigma in grey levels. `photograph` must be twice
    as wide as it is high. `seed` fixes the noise.
    """

    limits: Limits = ((0.0, 1.0), (0.0, 1.0))

    def __init__(
        self,
        alpha: ArrayLike = ((-400.0, 20.0), (15.0, 200.0)),
        size: tuple[int, int] = (160, 120),
        noise: float = 2.0,
        photograph: Path = HOTEL_ROOM,
        seed: int = 0,
    ) -> None:
        self.alpha = np.array(alpha, float)
        self.size = size
        self._picture = load_texture(photograph, _TEXTURE_WIDTH_PX)
        self._noise = noise
        self._rng = np.random.default_rng(seed)

    def look(self, posture: ArrayLike) -> Array:
        """Returns the 8-bit BGR frame at two set-points, which should be within `limits`."""
        rows, columns = self._picture.shape[:2]
        home = _HOME * (columns, rows)
        x, y = home - self.alpha @ (np.asarray(posture, float) - 0.5)
        light = cv2.getRectSubPix(self._picture, self.size, (x, y), patchType=cv2.CV_32F)
        noisy = light + self._rng.normal(0, self._noise, light.shape)
        return np.asarray(np.clip(np.rint(noisy), 0, 255), np.uint8)
