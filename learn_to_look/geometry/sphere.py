"""Flat maps of the directions around the head, in the base frame: x forward, y left, z up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.geometry.arrays import Array, unit


def azimuth_elevation(directions: Array) -> tuple[Array, Array]:
    """Radians to the left of forward, and above the horizon."""
    x, y, z = directions[..., 0], directions[..., 1], directions[..., 2]
    return np.arctan2(y, x), np.arctan2(z, np.sqrt(x * x + y * y))


@dataclass(frozen=True)
class Grid:
    """The geometry of a mosaic picture, whose pixel (0, 0) is centred at `left`, `top`.

    On the sphere those are an azimuth and an elevation, and `step` is in radians for each pixel.
    The paper's model has a `flat` mosaic: they are y and z, in metres, on the plane x = 1.
    """

    left: float
    top: float
    step: float
    width: int
    height: int
    flat: bool = False

    @classmethod
    def globe(cls, height: int) -> Grid:
        step = np.pi / height
        return cls(np.pi - step / 2, (np.pi - step) / 2, step, 2 * height, height)

    @property
    def closed(self) -> bool:
        """Whether the last column borders on the first."""
        return not self.flat and (self.width + 0.5) * self.step > 2 * np.pi

    def direction(self, column: Array | float, row: Array | float) -> Array:
        """The unit direction of pixels. Columns and rows broadcast against each other."""
        across = np.asarray(self.left - self.step * column)
        up = np.asarray(self.top - self.step * row)
        if self.flat:
            return unit(np.stack(np.broadcast_arrays(1.0, across, up), -1))
        ring = np.cos(up)
        parts = np.broadcast_arrays(ring * np.cos(across), ring * np.sin(across), np.sin(up))
        return np.stack(parts, -1)

    def locate(self, directions: Array) -> tuple[Array, Array]:
        """The column and row of directions, on a grid of the sphere."""
        azimuth, elevation = azimuth_elevation(directions)
        column = (self.left + self.step / 2 - azimuth) / self.step
        column += (column < 0) * column.dtype.type(2 * np.pi / self.step)
        return column - 0.5, (self.top - elevation) / self.step

    def footprint(self, axis: Array, radius_rad: float) -> tuple[Array, Array]:
        """The columns and the rows that a cone around `axis` can touch."""
        azimuth, elevation = azimuth_elevation(axis)
        elevations = self.top - self.step * np.arange(self.height)
        rows = np.flatnonzero(np.abs(elevations - elevation) <= radius_rad)
        if abs(elevation) + radius_rad >= np.pi / 2:
            return np.arange(self.width), rows
        half = np.arcsin(np.sin(radius_rad) / np.cos(elevation))
        azimuths = self.left - self.step * np.arange(self.width)
        return np.flatnonzero(np.cos(azimuths - azimuth) >= np.cos(half)), rows
