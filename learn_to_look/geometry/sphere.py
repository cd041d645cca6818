"""Flat maps of the directions around the head, in the base frame: x forward, y left, z up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.geometry.arrays import Array, unit


def azimuth_elevation(directions: Array) -> tuple[Array, Array]:
    """Returns the radians to the left of forward, and above the horizon, of directions (..., 3)."""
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
        """Returns the equirectangular grid of the whole sphere, with forward in its middle."""
        step = np.pi / height
        return cls(np.pi - step / 2, (np.pi - step) / 2, step, 2 * height, height)

    @property
    def closed(self) -> bool:
        """Whether the last column borders on the first."""
        return not self.flat and (self.width + 0.5) * self.step > 2 * np.pi

    def direction(self, column: Array | float, row: Array | float) -> Array:
        """Returns the unit directions (..., 3) of pixels. Columns and rows broadcast together.

        With a = left - step column and e = top - step row, a direction is
        (cos e cos a, cos e sin a, sin e) on the sphere, and along (1, a, e) on a flat grid.
        """
        across = np.asarray(self.left - self.step * column)
        up = np.asarray(self.top - self.step * row)
        if self.flat:
            return unit(np.stack(np.broadcast_arrays(1.0, across, up), -1))
        horizontal = np.cos(up)
        parts = np.broadcast_arrays(
            horizontal * np.cos(across), horizontal * np.sin(across), np.sin(up)
        )
        return np.stack(parts, -1)

    def locate(self, directions: Array) -> tuple[Array, Array]:
        """Returns the columns and rows (...) of directions (..., 3), on a grid of the sphere."""
        azimuth, elevation = azimuth_elevation(directions)
        column = (self.left + self.step / 2 - azimuth) / self.step
        whole_turn = column.dtype.type(2 * np.pi / self.step)  # float32 stays float32
        column = np.where(column < 0, column + whole_turn, column)
        return column - 0.5, (self.top - elevation) / self.step

    def footprint(self, axis: Array, radius_rad: float) -> tuple[Array, Array]:
        """Returns the columns and the rows that a cone around `axis` (3,) can touch.

        A cone that holds no pole spans asin(sin(radius) / cos(elevation)) of azimuth each way.
        """
        azimuth, elevation = azimuth_elevation(axis)
        elevations = self.top - self.step * np.arange(self.height)
        rows = np.flatnonzero(np.abs(elevations - elevation) <= radius_rad)
        if abs(elevation) + radius_rad >= np.pi / 2:
            return np.arange(self.width), rows
        half = np.arcsin(np.sin(radius_rad) / np.cos(elevation))
        azimuths = self.left - self.step * np.arange(self.width)
        return np.flatnonzero(np.cos(azimuths - azimuth) >= np.cos(half)), rows
