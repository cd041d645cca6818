"""A depth camera's image: made small, and read at a pixel despite its holes and flying pixels."""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_RANGE_M = 0.05, 60.0  # what lies outside is a driver's code for no reading
_WIDEST_GAP = 0.03  # between the shapes of the two images: sides get rounded
_REACH_PX = 24  # of the picture: how far around a pixel it looks for readings
_OUTLINE_PX = 2.0  # an outline may lie this much further from the readings than they suggest
_LEAST_READINGS, _LEAST_SIGMA = 5, 0.005  # the sigma is a share
_SLOPE_PER_PX = 0.004  # as a share: how fast a slanted floor's depth changes
_PATCH_PX, _LEAST_READ_SHARE = 13, 0.6  # a patch with less of it read lies at an outline
_NOISE_PER_M = 0.002  # of inverse depth: a stereo camera's, whose error grows with depth squared
_TEXTURE_OFF_CENTRE = 0.5  # of a patch's scatter: its match has the depth of its texture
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


def read_patches(depth_m: Array, pixels: Array) -> tuple[Array, Array]:
    """Returns the mean inverse depth around pixels of the picture, or 0, and its variance."""
    height, width = depth_m.shape
    inverse = np.divide(1, depth_m, np.zeros_like(depth_m), where=depth_m > 0)
    columns, rows = np.rint(pixels).clip(0, (width - 1, height - 1)).astype(int).T
    moments = cv2.merge([(depth_m > 0).astype(np.float32), inverse, inverse**2])
    share, total, squares = cv2.blur(moments, (_PATCH_PX, _PATCH_PX))[rows, columns].T.astype(float)
    is_read = share > _LEAST_READ_SHARE
    mean = is_read * total / share.clip(_LEAST_READ_SHARE)
    scatter2 = is_read * (squares / share.clip(_LEAST_READ_SHARE) - mean**2).clip(0)
    return mean, _TEXTURE_OFF_CENTRE**2 * scatter2 + (_LEAST_SIGMA * mean) ** 2 + _NOISE_PER_M**2


def read_depth(depth_m: Array, pixel: Array) -> tuple[float, float] | None:
    """Returns the inverse depth at a pixel of the picture and its sigma, or None in a wide hole.

    Readings that disagree, as at an outline, widen the sigma until twice that covers them all.
    """
    column, row = np.rint(pixel).astype(int).tolist()
    top = max(row - _REACH_PX, 0)
    left = max(column - _REACH_PX, 0)
    window = depth_m[top : row + _REACH_PX + 1, left : column + _REACH_PX + 1]
    rows, columns = np.nonzero(window)
    gaps_px = np.hypot(rows + top - pixel[1], columns + left - pixel[0])
    if np.count_nonzero(gaps_px < _REACH_PX) < _LEAST_READINGS:
        return None
    inverse = 1 / window[rows, columns]
    hole_px = gaps_px.min()
    closest = np.argpartition(gaps_px, _LEAST_READINGS - 1)[:_LEAST_READINGS]
    reading = float(np.median(inverse[closest]))
    is_around = gaps_px <= max(2 * hole_px + _OUTLINE_PX, gaps_px[closest].max())
    widest = np.abs(inverse[is_around] - reading).max()
    share = np.hypot(_LEAST_SIGMA, _SLOPE_PER_PX * hole_px)
    return reading, float(np.hypot(widest / 2, share * reading))
