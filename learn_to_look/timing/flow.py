"""How far the picture has moved between two frames."""

from __future__ import annotations

import math
from functools import cached_property

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_AREA_PX = 160 * 120
_CORNER_OPTIONS = {"maxCorners": 60, "qualityLevel": 0.05, "minDistance": 12, "blockSize": 7}
_WINDOW_PX = 13  # the width of the window in which a corner is tracked
_MIN_CORNERS = 8  # with fewer, the picture is blank
_CONTRAST = 40  # grey levels, to which every thumbnail is normalised
_NOISE = 2  # grey levels: contrast below this is not amplified
_MAX_TRACKING_ERROR = _CONTRAST / 2  # grey levels, for a corner to count as found
_MIN_DETAIL = 1.0  # grey levels; smoothed noise stays below it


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
        self._textured = (contrast > _MIN_DETAIL).astype(np.uint8)
        if mask is not None:
            small_mask = cv2.resize(mask, grey.shape[::-1], interpolation=cv2.INTER_AREA)
            unmasked = (small_mask == mask.max()).astype(np.uint8)
            self._textured &= cv2.erode(unmasked, np.ones((_WINDOW_PX, _WINDOW_PX)))
        normalised = _CONTRAST * detail / (contrast + _NOISE) + 128.5  # mid grey, and rounding
        self._image = normalised.clip(0, 255).astype(np.uint8)

    @cached_property
    def _corners(self) -> Array:
        """The corners to track, spread out so that a clock overlay or a person has only a few."""
        corners = cv2.goodFeaturesToTrack(self._image, mask=self._textured, **_CORNER_OPTIONS)
        return np.empty((0, 1, 2), np.float32) if corners is None else np.asarray(corners)

    @property
    def blank(self) -> bool:
        return len(self._corners) < _MIN_CORNERS

    def is_copy_of(self, other: Thumbnail) -> bool:
        """Returns whether the two are identical, which a working sensor's noise never allows."""
        return np.array_equal(self._image, other._image)

    def shifts_to(self, later: Thumbnail) -> Array:
        """Returns how far each corner has moved, in thumbnail pixels, sorted; infinite if lost.

        From a blank picture there is one shift: zero if the later one is blank too.
        """
        if self.blank or later._image.shape != self._image.shape:
            return np.array([0.0 if len(later._corners) < 2 * _MIN_CORNERS else math.inf])
        window = (_WINDOW_PX, _WINDOW_PX)
        found, tracked, errors = cv2.calcOpticalFlowPyrLK(
            self._image, later._image, self._corners, None, winSize=window, maxLevel=1
        )
        shifts = np.linalg.norm(found - self._corners, axis=2)
        is_found = (tracked > 0) & (errors < _MAX_TRACKING_ERROR)
        return np.sort(np.where(is_found, shifts, math.inf), axis=None)
