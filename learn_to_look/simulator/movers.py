"""People who walk about in front of the head."""

import cv2
import numpy as np

from learn_to_look.simulator._types import Array

_AZIMUTH_RAD = (-1.2, 1.2)  # where their middles go, in the room
_ELEVATION_RAD = (-0.55, 0.15)  # feet and heads
_WIDTH_RAD = 0.22  # shoulders at 2 m
_PACE_RAD = 0.08  # one sigma of a step


class Movers:
    """Patterned cut-outs on a random walk, which the walls turn back."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self.azimuths = rng.uniform(*_AZIMUTH_RAD, count)
        patches = rng.integers(20, 230, (count, 12, 4, 3), dtype=np.uint8)
        self._coats = [cv2.resize(p, (64, 192), interpolation=cv2.INTER_NEAREST) for p in patches]

    def step(self) -> None:
        """Take a pace each."""
        paced = self.azimuths + self._rng.normal(0, _PACE_RAD, len(self.azimuths))
        self.azimuths = 2 * np.clip(paced, *_AZIMUTH_RAD) - paced

    def may_cover(self, azimuth: Array, elevation: Array) -> Array:
        """Whether anybody can ever be seen at these bearings."""
        beside = np.abs(azimuth) <= _AZIMUTH_RAD[1] + _WIDTH_RAD / 2
        level = (elevation >= _ELEVATION_RAD[0]) & (elevation <= _ELEVATION_RAD[1])
        return np.asarray(beside & level & bool(self._coats))

    def draw(self, picture: Array, azimuth: Array, elevation: Array) -> None:
        """Paint them over a picture whose pixels have these bearings."""
        feet, head = _ELEVATION_RAD
        for middle, coat in zip(self.azimuths.tolist(), self._coats, strict=True):
            near = cv2.inRange(azimuth, middle - _WIDTH_RAD / 2, middle + _WIDTH_RAD / 2)
            left, top, width, height = cv2.boundingRect(near)
            if width == 0:
                continue
            box = np.s_[top : top + height, left : left + width]
            column = ((middle - azimuth[box]) / _WIDTH_RAD + 0.5) * coat.shape[1]
            row = (head - elevation[box]) / (head - feet) * coat.shape[0]
            patch = picture[box].copy()
            picture[box] = cv2.remap(
                coat, column, row, cv2.INTER_NEAREST, patch, cv2.BORDER_TRANSPARENT
            )
