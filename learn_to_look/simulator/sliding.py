"""The world as the paper's model imagines it: a flat picture that slides behind a window."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array, Limits
from learn_to_look.simulator.room import HOTEL_ROOM, load_texture


class SlidingPicture:
    """A change `a` of the set-points moves the picture's content by `alpha @ a` pixels."""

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
        self._picture = load_texture(photograph, 1024)
        self._noise = noise
        self._rng = np.random.default_rng(seed)

    def look(self, posture: ArrayLike) -> Array:
        """The BGR frame at two set-points."""
        rows, columns = self._picture.shape[:2]
        x, y = (0.42 * columns, 0.58 * rows) - self.alpha @ (np.asarray(posture, float) - 0.5)
        light = cv2.getRectSubPix(self._picture, self.size, (x, y), patchType=cv2.CV_32F)
        noisy = light + self._rng.normal(0, self._noise, light.shape)
        return np.asarray(np.clip(np.rint(noisy), 0, 255), np.uint8)
