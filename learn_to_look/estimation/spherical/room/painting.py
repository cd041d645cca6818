"""The mosaic for people: the keyframes in colour, evened out and blended."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np

from learn_to_look.estimation.flicker import evened
from learn_to_look.estimation.results import Panorama
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.room.mosaic import SphereMosaic
from learn_to_look.estimation.view import View, picture_scale
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.sphere import Grid, azimuth_elevation

Photograph: TypeAlias = tuple[View, Array]  # with its R_world_camera

_WIDEST_PX = 2048
_UNSEEN_GREY = 32
_CLIPPED = np.interp(np.arange(256), (200, 252), (0, 1)).astype(np.float32)
_OWN_EXPOSURE = 0.04  # how far a picture keeps its exposure, against matching its neighbours'


def panorama(
    belief: SphericalBelief, photographs: Sequence[Photograph], mosaic: SphereMosaic | None = None
) -> Panorama:
    """All that has been seen, upright in the base frame."""
    lens = _picture_lens(belief)
    poses = [(belief.R_base_world @ pose).astype(np.float32) for _, pose in photographs]
    grid = _grid_around(lens, poses or [belief.R_base_world])
    directions = grid.direction(np.arange(grid.width), np.arange(grid.height)[:, None])
    directions = directions.astype(np.float32)
    canvas = np.zeros((grid.height, grid.width, 4), np.float32)
    for layers, R_base_camera in zip(_evened(lens, photographs), poses, strict=True):
        columns, rows = grid.footprint(R_base_camera[:, 2], lens.reach_rad)
        for run in np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1):
            box = np.s_[rows[0] : rows[-1] + 1, run[0] : run[-1] + 1]
            canvas[box] += _project(layers, lens, directions[box] @ R_base_camera)
    seen = canvas[..., 3] > 0
    cells = np.dstack([0 * seen, seen, 0 * seen])
    if mosaic:
        cells = mosaic.sample(directions @ belief.R_base_world.astype(np.float32))
    uncertainty = np.sqrt((1 - cells[..., 1]).clip(0, 1))
    return Panorama(_developed(canvas), uncertainty, cells[..., 2].clip(0, 1), seen, grid)


def view_from(belief: SphericalBelief, photographs: Sequence[Photograph], pose: Array) -> Array:
    """The picture that the camera would take at R_world_camera `pose`."""
    lens = _picture_lens(belief)
    rays = lens.directions(_pixel_grid(*lens.size))
    least_cosine = np.cos(min(2 * lens.reach_rad, np.pi))
    near = [each for each in photographs if each[1][:, 2] @ pose[:, 2] > least_cosine]
    canvas = np.zeros((*rays.shape[:2], 4), np.float32)
    for layers, (_, other) in zip(_evened(lens, near), near, strict=True):
        canvas += _project(layers, lens, (rays @ pose.T @ other).astype(np.float32))
    return _developed(canvas)


def _picture_lens(belief: SphericalBelief) -> Lens:
    scale = picture_scale(belief.size)
    return belief.lens.scaled(scale, (int(belief.size[0] * scale), int(belief.size[1] * scale)))


def _pixel_grid(width: int, height: int, step: int = 1) -> Array:
    x, y = (np.arange(step // 2, side, step, dtype=np.float32) for side in (width, height))
    return np.stack(np.meshgrid(x, y), -1)


def _grid_around(lens: Lens, poses: Sequence[Array]) -> Grid:
    """The smallest grid that holds the pictures, as sharp as they are if it can be."""
    rays = lens.directions(_pixel_grid(*lens.size, step=8)).reshape(-1, 3)
    azimuth, elevation = azimuth_elevation(np.concatenate([rays @ each.T for each in poses]))
    rim = 8 / lens.focal_px
    left = min(azimuth.max() + rim, np.pi)
    right = max(azimuth.min() - rim, -np.pi)
    top = min(elevation.max() + rim, np.pi / 2)
    bottom = max(elevation.min() - rim, -np.pi / 2)
    width = min(int((left - right) * lens.focal_px), _WIDEST_PX)
    step = float(left - right) / width
    return Grid(
        float(left - step / 2), float(top - step / 2), step, width, int((top - bottom) / step)
    )


def _evened(lens: Lens, photographs: Sequence[Photograph]) -> list[Array]:
    """Each picture at one exposure and without vignetting, times its weight, and that weight."""
    if not photographs:
        return []
    log_gains, vignetting = _exposures(lens, photographs)
    height, width = photographs[0][0].picture.shape[:2]
    pixels = _pixel_grid(width, height)
    flat = np.exp(-vignetting * _radius2(lens, pixels)[..., None])
    # A steep weight keeps each place mostly from one picture, so that movers leave no ghosts.
    edge = 1 - (2 * (pixels + 0.5) / (width, height) - 1) ** 2
    feather = (edge.prod(-1) ** 4 + 1e-12).astype(np.float32)
    layers = []
    for (view, _), log_gain in zip(photographs, log_gains, strict=True):
        weight = (feather * view.visible(feather.shape))[..., None]
        gain = (flat * np.exp(-log_gain)).astype(np.float32)
        # What is clipped was brighter than it shows, so it is not dimmed to grey.
        clipped = cv2.LUT(view.grey, _CLIPPED)[..., None]
        colour = (
            evened(view.picture, view.flicker) * (gain + clipped * np.maximum(1 - gain, 0)) * weight
        )
        layers.append(np.concatenate([colour, weight], -1))
    return layers


def _exposures(lens: Lens, photographs: Sequence[Photograph]) -> tuple[Array, Array]:
    """Fits log colour = log light + log gain + vignetting r^2 wherever two pictures overlap."""
    count = len(photographs)
    pixels = _pixel_grid(*lens.size, step=16).reshape(-1, 2)
    rays = np.array([lens.directions(pixels) @ pose.T for _, pose in photographs], np.float32)
    smooth = [
        cv2.blur(view.picture, (7, 7)) * view.visible(view.picture.shape)[..., None]
        for view, _ in photographs
    ]
    own = np.array([cv2.remap(each, pixels[None], None, cv2.INTER_LINEAR)[0] for each in smooth])
    rows = [np.zeros((0, count + 1))]
    ratios = [np.zeros((0, 3))]
    for index in range(1, count):
        there = lens.pixels(rays[:index] @ photographs[index][1].astype(np.float32))
        other = cv2.remap(smooth[index], there, None, cv2.INTER_LINEAR)
        usable = (np.minimum(own[:index], other) > 10) & (np.maximum(own[:index], other) < 240)
        usable = usable.all(-1) & lens.contains(there, 4)
        source, point = (each[:: 1 + usable.sum() // 300] for each in np.nonzero(usable))
        falloff = _radius2(lens, there[source, point]) - _radius2(lens, pixels[point])
        rows.append(np.c_[np.eye(count)[index] - np.eye(count)[source], falloff])
        ratios.append(np.log(other[source, point] / own[source, point]))
    design = np.concatenate(rows)
    ratio = np.concatenate(ratios)
    restraint = np.diag(np.r_[_OWN_EXPOSURE * (design[:, :-1] != 0).sum(0), 0] + 0.1)
    solution = np.zeros((count + 1, 3))
    for spread in (1.0, 0.3, 0.1):
        weighted = design.T / (1 + ((design @ solution - ratio) ** 2).mean(1) / spread**2)
        solution = np.linalg.solve(weighted @ design + restraint, weighted @ ratio)
    return solution[:-1], solution[-1].mean()


def _radius2(lens: Lens, pixels: Array) -> Array:
    radius2: Array = ((pixels - lens.middle) ** 2).sum(-1) / (lens.middle**2).sum()
    return radius2


def _project(layers: Array, lens: Lens, directions: Array) -> Array:
    return np.asarray(cv2.remap(layers, lens.pixels(directions), None, cv2.INTER_LINEAR))


def _developed(canvas: Array) -> Array:
    colour = cv2.convertScaleAbs(canvas[..., :3] / np.maximum(canvas[..., 3:], 1e-30))
    colour[canvas[..., 3] == 0] = _UNSEEN_GREY
    return np.asarray(colour)
