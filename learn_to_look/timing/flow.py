"""How far the picture has moved between two frames."""

from __future__ import annotations

import math
from functools import cached_property

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_AREA = 160 * 120
_LEAST_CORNERS = 8
_LEAST_DETAIL = 1.0  # grey levels; smoothed noise stays below it


class Glimpse:
    """A picture at about 160 x 120, without its local brightness and contrast."""

    def __init__(self, picture: Array) -> None:
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        while grey.size > 2 * _AREA:
            grey = cv2.pyrDown(grey)
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1.0)
        detail = smooth - cv2.blur(smooth, (15, 15))
        contrast = cv2.blur(np.abs(detail), (15, 15))
        self._textured = (contrast > _LEAST_DETAIL).astype(np.uint8)
        self._image = cv2.convertScaleAbs(np.clip(40 * detail / (contrast + 2) + 128, 0, 255))

    @cached_property
    def _corners(self) -> Array:
        """Spread out, so that a clock overlay or one person holds only a few of them."""
        corners: Array | None = cv2.goodFeaturesToTrack(
            self._image, 60, 0.05, 12, mask=self._textured, blockSize=7
        )
        return np.empty((0, 1, 2), np.float32) if corners is None else corners

    @property
    def blank(self) -> bool:
        return len(self._corners) < _LEAST_CORNERS

    def shift_to(self, later: Glimpse) -> float:
        """The mean shift in these small pixels, under the motion that most corners agree on.

        It is infinite if the two pictures are unrelated, and zero if both are blank.
        """
        if later._image.shape != self._image.shape:
            return math.inf
        if self.blank:
            return 0.0 if len(later._corners) < 2 * _LEAST_CORNERS else math.inf
        found, tracked, _ = cv2.calcOpticalFlowPyrLK(
            self._image, later._image, self._corners, None, winSize=(13, 13), maxLevel=1
        )
        if tracked.mean() < 0.5:
            return math.inf
        before, after = self._corners[tracked > 0], found[tracked > 0]
        motion, _ = cv2.estimateAffinePartial2D(before, after, method=cv2.LMEDS)
        if motion is None:
            return math.inf
        shifts = before @ motion[:, :2].T + motion[:, 2] - before
        # Points that were tracked into nonsense can average to no motion; their scatter cannot.
        scatter = float(np.median(np.linalg.norm(after - before, axis=1)))
        return max(float(np.linalg.norm(shifts, axis=1).mean()), scatter - 0.3)
