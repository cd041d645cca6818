"""The mosaic for people: the keyframes in colour, evened out and blended."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np

from learn_to_look.estimation.flicker import without_flicker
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
# How far each grey level counts as clipped, from 0 to 1:
_CLIPPED = np.interp(np.arange(256), (200, 252), (0, 1)).astype(np.float32)
_OWN_EXPOSURE = 0.04  # how far a picture keeps its exposure, against matching its neighbours'
_OUTLINE_STEP_PX = 8  # between the pixels that a panorama's extent is found from
_SAMPLE_STEP_PX = 16  # between the pixels that exposures are compared at
_SAMPLES = 300  # about so many of those are used for each picture
_DARKEST = 10  # darker levels are mostly noise
_BRIGHTEST = 240  # brighter levels may be clipped
_ROBUST_SCALES = (1.0, 0.3, 0.1)  # of the Cauchy weights on log ratios, in successive rounds


def panorama(
    belief: SphericalBelief, photographs: Sequence[Photograph], mosaic: SphereMosaic | None = None
) -> Panorama:
    """Returns a panorama of all that has been seen, upright in the base frame."""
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
    if mosaic:
        cells = mosaic.sample(directions @ belief.R_base_world.astype(np.float32))
    else:  # all that was seen counts as certain and still
        cells = np.zeros((*seen.shape, 3), int)
        cells[seen, 1] = 1
    uncertainty = np.sqrt((1 - cells[..., 1]).clip(0, 1))
    return Panorama(_normalised(canvas), uncertainty, cells[..., 2].clip(0, 1), seen, grid)


def view_from(belief: SphericalBelief, photographs: Sequence[Photograph], pose: Array) -> Array:
    """Returns the picture that the camera would take at R_world_camera `pose`."""
    lens = _picture_lens(belief)
    rays = lens.directions(_pixel_grid(*lens.size))
    least_cosine = np.cos(min(2 * lens.reach_rad, np.pi))
    near = [(view, other) for view, other in photographs if other[:, 2] @ pose[:, 2] > least_cosine]
    canvas = np.zeros((*rays.shape[:2], 4), np.float32)
    for layers, (_, other) in zip(_evened(lens, near), near, strict=True):
        canvas += _project(layers, lens, (rays @ pose.T @ other).astype(np.float32))
    return _normalised(canvas)


def _picture_lens(belief: SphericalBelief) -> Lens:
    scale = picture_scale(belief.size)
    return belief.lens.scaled(scale, (int(belief.size[0] * scale), int(belief.size[1] * scale)))


def _pixel_grid(width: int, height: int, step: int = 1) -> Array:
    x, y = (np.arange(step // 2, side, step, dtype=np.float32) for side in (width, height))
    return np.stack(np.meshgrid(x, y), -1)


def _grid_around(lens: Lens, poses: Sequence[Array]) -> Grid:
    """Returns the smallest grid that holds the pictures, as sharp as they are if it can be."""
    rays = lens.directions(_pixel_grid(*lens.size, step=_OUTLINE_STEP_PX)).reshape(-1, 3)
    azimuth, elevation = azimuth_elevation(np.concatenate([rays @ pose.T for pose in poses]))
    rim = _OUTLINE_STEP_PX / lens.focal_px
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
    """Returns each picture at a common exposure and without vignetting, ready for blending.

    The four channels are the colour times a weight, and that weight.
    """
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
            without_flicker(view.picture, view.flicker)
            * (gain + clipped * np.maximum(1 - gain, 0))
            * weight
        )
        layers.append(np.concatenate([colour, weight], -1))
    return layers


def _exposures(lens: Lens, photographs: Sequence[Photograph]) -> tuple[Array, Array]:
    """Returns each picture's log gain for each colour, and the vignetting coefficient.

    It fits log colour = log light + log gain + vignetting r^2 wherever two pictures overlap.
    """
    count = len(photographs)
    pixels = _pixel_grid(*lens.size, step=_SAMPLE_STEP_PX).reshape(-1, 2)
    rays = np.array([lens.directions(pixels) @ pose.T for _, pose in photographs], np.float32)
    smooth = [
        cv2.blur(view.picture, (7, 7)) * view.visible(view.picture.shape)[..., None]
        for view, _ in photographs
    ]
    own = np.array([cv2.remap(image, pixels[None], None, cv2.INTER_LINEAR)[0] for image in smooth])
    rows = [np.zeros((0, count + 1))]
    ratios = [np.zeros((0, 3))]
    for index in range(1, count):
        there = lens.pixels(rays[:index] @ photographs[index][1].astype(np.float32))
        other = cv2.remap(smooth[index], there, None, cv2.INTER_LINEAR)
        darker = np.minimum(own[:index], other)
        brighter = np.maximum(own[:index], other)
        usable = ((darker > _DARKEST) & (brighter < _BRIGHTEST)).all(-1) & lens.contains(there, 4)
        stride = 1 + usable.sum() // _SAMPLES
        source, point = np.argwhere(usable)[::stride].T
        falloff = _radius2(lens, there[source, point]) - _radius2(lens, pixels[point])
        rows.append(np.c_[np.eye(count)[index] - np.eye(count)[source], falloff])
        ratios.append(np.log(other[source, point] / own[source, point]))
    design = np.concatenate(rows)
    ratio = np.concatenate(ratios)
    regulariser = np.diag(np.r_[_OWN_EXPOSURE * (design[:, :-1] != 0).sum(0), 0] + 0.1)
    solution = np.zeros((count + 1, 3))
    for spread in _ROBUST_SCALES:
        weighted = design.T / (1 + ((design @ solution - ratio) ** 2).mean(1) / spread**2)
        solution = np.linalg.solve(weighted @ design + regulariser, weighted @ ratio)
    return solution[:-1], solution[-1].mean()


def _radius2(lens: Lens, pixels: Array) -> Array:
    """Returns the squared distance of pixels from the middle, which is 1 at a corner."""
    radius2: Array = ((pixels - lens.middle) ** 2).sum(-1) / (lens.middle**2).sum()
    return radius2


def _project(layers: Array, lens: Lens, directions: Array) -> Array:
    return np.asarray(cv2.remap(layers, lens.pixels(directions), None, cv2.INTER_LINEAR))


def _normalised(canvas: Array) -> Array:
    """Returns the 8-bit picture of a canvas that holds weighted colours and their weights."""
    colour = cv2.convertScaleAbs(canvas[..., :3] / np.maximum(canvas[..., 3:], 1e-30))
    colour[canvas[..., 3] == 0] = _UNSEEN_GREY
    return np.asarray(colour)
