"""A depth camera's image: made small, and read at a pixel despite its holes and flying pixels."""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_RANGE_M = 0.05, 60.0  # what lies outside is a driver's code for no reading
_WIDEST_GAP = 0.03  # between the shapes of the two images: sides get rounded
_RADII_PX = 2, 5, 10, 20  # of the picture: how far around a pixel it looks for readings
_LEAST_READINGS, _LEAST_SIGMA = 12, 0.005  # the sigma is a share
_SLOPE_PER_PX = 0.004  # as a share: how fast a slanted floor's depth changes
_MILLIMETRES_M = 100.0  # a typical depth beyond this is in another unit


def shrink_depth(depth_m: Array, frame_size: tuple[int, int], shape: tuple[int, ...]) -> Array:
    """Returns metres for each pixel of a picture of that shape, and 0 where there is no reading."""
    depth_m = np.asarray(depth_m)
    if depth_m.ndim != 2 or depth_m.dtype.kind != "f" or not depth_m.size:
        raise ValueError(
            f"depth_m must be rows of float metres, not {depth_m.dtype} {depth_m.shape}"
        )
    height, width = depth_m.shape
    if abs(width * frame_size[1] / (height * frame_size[0]) - 1) > _WIDEST_GAP:
        raise ValueError(
            "the depth is not aligned to the frames: it is {}x{}, and they are {}x{}".format(
                width, height, *frame_size
            )
        )
    size = shape[1], shape[0]
    small = cv2.resize(depth_m.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    small = np.nan_to_num(small, posinf=0, neginf=0)
    if 2 * (small > _MILLIMETRES_M).sum() > (small > 0).sum():
        raise ValueError("depth_m must be metres, but most of it is over 100: divide by 1000")
    return np.where((_RANGE_M[0] < small) & (small < _RANGE_M[1]), small, np.float32(0))


def read_depth(depth_m: Array, pixel: Array) -> tuple[float, float] | None:
    """Returns the inverse depth at a pixel of the picture and its sigma, or None in a wide hole.

    Readings that disagree, as at an outline, widen the sigma until it covers them all.
    """
    column, row = np.rint(pixel).astype(int).tolist()
    for radius in _RADII_PX:
        top, left = max(row - radius, 0), max(column - radius, 0)
        window = depth_m[top : row + radius + 1, left : column + radius + 1]
        rows, columns = np.nonzero(window)
        if len(rows) >= _LEAST_READINGS:
            inverse = 1 / window[rows, columns]
            gaps_px = np.hypot(rows + top - pixel[1], columns + left - pixel[0])
            nearest = float(np.median(inverse[np.argsort(gaps_px)[: _LEAST_READINGS // 2]]))
            share = np.hypot(_LEAST_SIGMA, _SLOPE_PER_PX * gaps_px.min())
            scatter = np.sqrt(np.mean((inverse - nearest) ** 2))
            return nearest, float(np.hypot(scatter, share * nearest))
    return None
