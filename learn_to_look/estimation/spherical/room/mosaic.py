"""The paper's lambda on the sphere: one Kalman filter for each cell, each with its own drift.

Cells hold texture (see `View.texture`), whose prior is N(0, 1) in any room and any light.
"""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from learn_to_look.estimation.kalman import update_pixels
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.sphere import Grid

SENSOR_VARIANCE = 1.0  # q^2. It is wide, because it has to cover a cell's worth of misalignment

# The world is a camera's frame. The grid's poles lie above and below that camera.
_R_GRID_WORLD = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], np.float32)
_ROWS_RANGE = (90, 1000)
_RIM = 2  # cells at the edge of a picture, whose texture has surroundings on one side only
_LEAST_DRIFT = 0.01
_MEMORY = 30  # visits
_STILL_CHANGE = 0.15  # resampling alone makes two looks at a still cell differ by this share
_UNRELATED_CHANGE = 0.8  # two looks that differ by this share show different things
_ENERGY_FLOOR = 0.3  # keeps noise on a blank surface from counting as change


class SphereMosaic:
    """A grid of texture over all directions of the world.

    `cells` holds the mean, 1 less the variance, the drift and the visits: all 0 where unseen.

    The drift is the chance that a cell's content has been replaced since its last visit.
    """

    def __init__(self, cells: Array) -> None:
        self.cells = cells
        self.grid = Grid.globe(len(cells))

    @classmethod
    def blank(cls, cell_rad: float) -> SphereMosaic:
        """Returns a mosaic with nothing seen, whose cells span about `cell_rad`."""
        rows = int(np.clip(np.pi / cell_rad, *_ROWS_RANGE))
        return cls(np.zeros((rows, 2 * rows, 4), np.float32))

    def sample(self, directions: Array) -> Array:
        """Returns the cells in directions (rows, columns, 3) of the world."""
        column, row = self.grid.locate(directions.astype(np.float32, copy=False) @ _R_GRID_WORLD.T)
        row = row.clip(0, self.grid.height - 1)
        return np.asarray(
            cv2.remap(self.cells, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        )

    def expect(self, rays: Array, R_world_camera: Array) -> tuple[Array, Array]:
        """Returns the mean and the variance along rays (rows, columns, 3) of a camera."""
        return _drifted(self.sample(rays @ R_world_camera.T.astype(np.float32)))

    def update(self, view: View, lens: Lens, R_world_camera: Array) -> None:
        """Updates the cells that a picture shows. `lens` is that of its coarse level."""
        R_grid_camera = (_R_GRID_WORLD @ R_world_camera).astype(np.float32)
        columns, rows = self.grid.footprint(R_grid_camera[:, 2], lens.reach_rad)
        directions = self.grid.direction(
            columns.astype(np.float32), rows.astype(np.float32)[:, None]
        )
        pixels = lens.pixels(directions.astype(np.float32) @ R_grid_camera)
        texture = view.texture[0]
        visible = np.pad(view.visible(texture.shape)[_RIM:-_RIM, _RIM:-_RIM], _RIM)
        layers = cv2.merge([texture, visible])
        seen, share = cv2.split(cv2.remap(layers, pixels, None, cv2.INTER_LINEAR))
        inside = share > 0.99
        band = self.cells[rows[0] : rows[-1] + 1]
        old = band[:, columns]
        mean, variance = update_pixels(*_drifted(old), seen, SENSOR_VARIANCE)
        visits = np.minimum(old[..., 3] + 1, _MEMORY)
        change = _change(seen, old[..., 0] / (old[..., 1] + 1e-6), inside & (visits > 1))
        drift = old[..., 2] + (change - old[..., 2]) / visits
        band[:, columns] = np.where(
            inside[..., None], cv2.merge([mean, 1 - variance, drift, visits]), old
        )


def _drifted(cells: Array) -> tuple[Array, Array]:
    """Returns the cells' mean and variance after the Kalman filter's prediction step."""
    kept = 1 - np.maximum(cells[..., 2], _LEAST_DRIFT)
    return kept * cells[..., 0], 1 - kept * cells[..., 1]


def _change(seen: Array, remembered: Array, known: Array) -> Array:
    """Returns 0 where two textures agree around a cell, rising to 1 where they are unrelated."""
    difference = cv2.blur((seen - remembered) ** 2 * known, (5, 5))
    energy = cv2.blur((seen**2 + remembered**2) * known, (5, 5))
    share = difference / (energy + _ENERGY_FLOOR)
    change = (share - _STILL_CHANGE) / (_UNRELATED_CHANGE - _STILL_CHANGE)
    return np.asarray(change.clip(0, 1) * known)


def tangent_rays(focal_px: float, half_width: int, half_height: int) -> Array:
    """Returns the rays of a stereographic grid about the optical axis.

    On that grid a turn is nearly a shift, even for a wide view.
    """
    columns = np.arange(-half_width, half_width + 1, dtype=np.float32)
    rows = np.arange(-half_height, half_height + 1, dtype=np.float32)
    x, y = np.meshgrid(columns / (2 * focal_px), rows / (2 * focal_px))
    return unit(np.stack([2 * x, 2 * y, 1 - x * x - y * y], -1))


@lru_cache(maxsize=4)
def pixel_rays(lens: Lens) -> Array:
    """Returns the direction (rows, columns, 3) of every pixel of a lens."""
    x, y = map(np.arange, lens.size)
    return lens.directions(np.stack(np.meshgrid(x, y), -1)).astype(np.float32)
