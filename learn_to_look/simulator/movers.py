"""People who walk about in front of the head."""

import cv2
import numpy as np

from learn_to_look.simulator._types import Array

_AZIMUTH_RAD = (-1.2, 1.2)  # where their middles go, in the room
_ELEVATION_RAD = (-0.55, 0.15)  # feet and heads
_WIDTH_RAD = 0.22  # shoulders at 2 m
_STEP_RAD = 0.08  # one sigma of a step


class Movers:
    """Patterned cut-outs on a random walk in azimuth, which is reflected at both ends."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self.azimuths = rng.uniform(*_AZIMUTH_RAD, count)
        patches = rng.integers(20, 230, (count, 12, 4, 3), dtype=np.uint8)
        self._patterns = [
            cv2.resize(patch, (64, 192), interpolation=cv2.INTER_NEAREST) for patch in patches
        ]

    def step(self) -> None:
        """Moves each of them by one random step."""
        stepped = self.azimuths + self._rng.normal(0, _STEP_RAD, len(self.azimuths))
        self.azimuths = 2 * np.clip(stepped, *_AZIMUTH_RAD) - stepped  # reflects any overshoot

    def may_cover(self, azimuth: Array, elevation: Array) -> Array:
        """Returns whether anybody can ever be seen at each of these bearings."""
        beside = np.abs(azimuth) <= _AZIMUTH_RAD[1] + _WIDTH_RAD / 2
        level = (elevation >= _ELEVATION_RAD[0]) & (elevation <= _ELEVATION_RAD[1])
        return np.asarray(beside & level & bool(self._patterns))

    def draw(self, picture: Array, azimuth: Array, elevation: Array) -> None:
        """Paints them, in place, over a picture whose pixels have these bearings."""
        feet, head = _ELEVATION_RAD
        for middle, pattern in zip(self.azimuths.tolist(), self._patterns, strict=True):
            near = cv2.inRange(azimuth, middle - _WIDTH_RAD / 2, middle + _WIDTH_RAD / 2)
            left, top, width, height = cv2.boundingRect(near)
            if width == 0:
                continue
            box = np.s_[top : top + height, left : left + width]
            column = ((middle - azimuth[box]) / _WIDTH_RAD + 0.5) * pattern.shape[1]
            row = (head - elevation[box]) / (head - feet) * pattern.shape[0]
            patch = picture[box].copy()
            picture[box] = cv2.remap(
                pattern, column, row, cv2.INTER_NEAREST, patch, cv2.BORDER_TRANSPARENT
            )
