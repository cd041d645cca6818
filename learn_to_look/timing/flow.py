"""How far the picture has moved between two frames."""

from __future__ import annotations

import math
from functools import cached_property

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_AREA_PX = 160 * 120
_CORNERS = {"maxCorners": 60, "qualityLevel": 0.05, "minDistance": 12, "blockSize": 7}
_WINDOW = 13  # pixels across a corner that is tracked
_LEAST_CORNERS = 8  # with fewer, the picture is blank
_CONTRAST, _NOISE = 40, 2  # grey levels: what every thumbnail is given, and what is not amplified
_MOST_MISFIT = _CONTRAST / 2  # grey levels, for a corner to count as found
_LEAST_DETAIL = 1.0  # grey levels; smoothed noise stays below it


class Thumbnail:
    """A picture at about 160 x 120, without its local brightness and contrast.

    A `mask` of any size is zero where the picture is to be ignored.
    """

    def __init__(self, picture: Array, mask: Array | None = None) -> None:
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        while grey.size > 2 * _AREA_PX:
            grey = cv2.pyrDown(grey)
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1.0)
        detail = smooth - cv2.blur(smooth, (15, 15))
        contrast = cv2.blur(np.abs(detail), (15, 15))
        self._textured = (contrast > _LEAST_DETAIL).astype(np.uint8)
        if mask is not None:
            open_ = cv2.resize(mask, grey.shape[::-1], interpolation=cv2.INTER_AREA) == mask.max()
            self._textured &= cv2.erode(open_.astype(np.uint8), np.ones((_WINDOW, _WINDOW)))
        self._image = (_CONTRAST * detail / (contrast + _NOISE) + 128.5).clip(0, 255).astype("u1")

    @cached_property
    def _corners(self) -> Array:
        """Spread out, so that a clock overlay or one person holds only a few of them."""
        corners = cv2.goodFeaturesToTrack(self._image, mask=self._textured, **_CORNERS)
        return np.empty((0, 1, 2), np.float32) if corners is None else np.asarray(corners)

    @property
    def blank(self) -> bool:
        return len(self._corners) < _LEAST_CORNERS

    def is_copy_of(self, other: Thumbnail) -> bool:
        """No working sensor is free of noise."""
        return np.array_equal(self._image, other._image)

    def shifts_to(self, later: Thumbnail) -> Array:
        """How far each corner has moved in these small pixels, least first; infinite if lost.

        From a blank picture there is one shift: zero if the later one is blank too.
        """
        if self.blank or later._image.shape != self._image.shape:
            return np.array([0.0 if len(later._corners) < 2 * _LEAST_CORNERS else math.inf])
        found, tracked, misfit = cv2.calcOpticalFlowPyrLK(
            self._image, later._image, self._corners, None, winSize=(_WINDOW, _WINDOW), maxLevel=1
        )
        shifts = np.linalg.norm(found - self._corners, axis=2)
        return np.sort(np.where((tracked > 0) & (misfit < _MOST_MISFIT), shifts, math.inf), None)
