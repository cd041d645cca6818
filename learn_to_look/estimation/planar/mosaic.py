"""The paper's lambda: one Kalman filter for each world pixel, in a mosaic that grows."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from learn_to_look.estimation.kalman import update_pixels
from learn_to_look.geometry.arrays import Array

_PRIOR_LIGHT = 0.5


@dataclass(eq=False)
class PlanarMosaic:
    """The mean and the variance of the light at each world pixel.

    `layers` is (2, rows, columns), the means first. Its top left is the world pixel `corner`, as
    (x, y). All that lies outside has the prior's mean and the `unseen_variance`.
    """

    unseen_variance: float
    layers: Array = field(default_factory=lambda: np.zeros((2, 0, 0)))
    corner: Array = field(default_factory=lambda: np.zeros(2, int))

    def window(self, corner: Array, shape: tuple[int, ...]) -> Array:
        """Returns a copy of the layers from a world pixel on, with the prior where unseen."""
        window = np.empty((2, *shape))
        window[0] = _PRIOR_LIGHT
        window[1] = self.unseen_variance
        low = np.maximum(corner, self.corner)
        high = np.minimum(corner + shape[::-1], self._far_corner)
        if (low < high).all():
            overlap = self.layers[_box(low - self.corner, high - self.corner)]
            window[_box(low - corner, high - corner)] = overlap
        return window

    def drift(self, variance: float) -> None:
        """Advances one step of time, in which every pixel's variance grows by r^2."""
        self.unseen_variance += variance
        self.layers[1] += variance

    def update(self, corner: Array, picture: Array, sensor_variance: Array) -> None:
        """Fuses a picture whose top left is at a world pixel, and grows to hold it."""
        far_corner = corner + picture.shape[::-1]
        low = np.minimum(corner, self.corner)
        high = np.maximum(far_corner, self._far_corner)
        width, height = high - low
        if (height, width) != self.layers.shape[1:]:
            self.layers = self.window(low, (height, width))
            self.corner = low
        box = _box(corner - self.corner, far_corner - self.corner)
        mean, variance = self.layers[box]
        self.layers[box] = update_pixels(mean, variance, picture, sensor_variance)

    @property
    def _far_corner(self) -> Array:
        _, height, width = self.layers.shape
        return np.asarray(np.add(self.corner, (width, height)))


def _box(low: Array, high: Array) -> tuple[slice, slice, slice]:
    return slice(None), slice(low[1], high[1]), slice(low[0], high[0])
