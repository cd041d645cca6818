"""The paper's lambda: one Kalman filter for each world pixel, in a mosaic that grows."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from learn_to_look.estimation.kalman import update_pixels
from learn_to_look.geometry.arrays import Array

PRIOR_LIGHT = 0.5


@dataclass(eq=False)
class PlanarMosaic:
    """`layers` holds the means and the variances; its [0, 0] is the world pixel `corner` (x, y)."""

    unseen_variance: float
    layers: Array = field(default_factory=lambda: np.zeros((2, 0, 0)))
    corner: Array = field(default_factory=lambda: np.zeros(2, int))

    def window(self, corner: Array, shape: tuple[int, ...]) -> Array:
        """A copy of the means and variances from a world pixel on, with the prior where unseen."""
        window = np.empty((2, *shape))
        window[0], window[1] = PRIOR_LIGHT, self.unseen_variance
        low = np.maximum(corner, self.corner)
        high = np.minimum(corner + shape[::-1], self._far_corner)
        if (low < high).all():
            window[_box(low - corner, high - corner)] = self.layers[
                _box(low - self.corner, high - self.corner)
            ]
        return window

    def drift(self, variance: float) -> None:
        """One step of time: every pixel's variance grows by r^2."""
        self.unseen_variance += variance
        self.layers[1] += variance

    def update(self, corner: Array, picture: Array, sensor_variance: Array) -> None:
        far_corner = corner + picture.shape[::-1]
        low = np.minimum(corner, self.corner)
        high = np.maximum(far_corner, self._far_corner)
        if tuple(high - low)[::-1] != self.layers.shape[1:]:
            self.layers = self.window(low, tuple(high - low)[::-1])
            self.corner = low
        box = _box(corner - self.corner, far_corner - self.corner)
        mean, variance = self.layers[box]
        self.layers[box] = update_pixels(mean, variance, picture, sensor_variance)

    @property
    def _far_corner(self) -> Array:
        far_corner: Array = self.corner + self.layers.shape[:0:-1]
        return far_corner


def _box(low: Array, high: Array) -> tuple[slice, slice, slice]:
    return slice(None), slice(low[1], high[1]), slice(low[0], high[0])
