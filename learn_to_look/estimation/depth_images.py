"""Shrinking a depth camera's image, and reading it despite its holes and flying pixels."""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_RANGE_M = 0.05, 60.0  # what lies outside is a driver's code for no reading
_ASPECT_TOLERANCE = 0.03  # between the depth image and the frame, whose sides get rounded
_MILLIMETRES_ABOVE = 100.0  # if most depths are beyond this, they are not in metres
_REACH_PX = 24  # in the picture: how far around a pixel readings are looked for
_OUTLINE_PX = 2.0  # an outline may lie this much further from the readings than they suggest
_LEAST_READINGS = 5  # their median outvotes a flying pixel
_LEAST_SIGMA = 0.005  # as a share of the reading
_SLOPE_PER_PX = 0.004  # as a share: how fast a slanted floor's depth changes
_PATCH_PX = 13  # the side of the square that a patch's readings are averaged over
_LEAST_READ_SHARE = 0.6  # a patch with readings at fewer of its pixels lies at an outline
_NOISE_PER_M = 0.002  # of inverse depth: a stereo camera's, whose error grows with depth squared
# A patch is matched at the depth of its texture, which is off the mean by this share of its spread.
_TEXTURE_OFF_CENTRE = 0.5


def shrink_depth(depth_m: Array, frame_size: tuple[int, int], shape: tuple[int, ...]) -> Array:
    """Returns metres for each pixel of a picture of that shape, and 0 where there is no reading."""
    depth_m = np.asarray(depth_m)
    if depth_m.ndim != 2 or depth_m.dtype.kind != "f" or not depth_m.size:
        raise ValueError(
            f"depth_m must be rows of float metres, not {depth_m.dtype} {depth_m.shape}"
        )
    height, width = depth_m.shape
    frame_width, frame_height = frame_size
    if abs(width * frame_height / (height * frame_width) - 1) > _ASPECT_TOLERANCE:
        raise ValueError(
            f"the depth is not aligned to the frames: it is {width}x{height}, and they are"
            f" {frame_width}x{frame_height}"
        )
    size = shape[1], shape[0]
    small = cv2.resize(depth_m.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    small = np.nan_to_num(small, posinf=0, neginf=0)
    if np.count_nonzero(small > _MILLIMETRES_ABOVE) > np.count_nonzero(small > 0) / 2:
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
    share = share.clip(_LEAST_READ_SHARE)
    mean = np.where(is_read, total / share, 0)
    spread2 = np.where(is_read, (squares / share - mean**2).clip(0), 0)
    return mean, _TEXTURE_OFF_CENTRE**2 * spread2 + (_LEAST_SIGMA * mean) ** 2 + _NOISE_PER_M**2


def read_depth(depth_m: Array, pixel: Array) -> tuple[float, float] | None:
    """Returns the inverse depth at a pixel of the picture and its sigma, or None in a wide hole.

    Readings that disagree, as at an outline, widen the sigma until twice that covers them all.
    """
    column, row = np.rint(pixel).astype(int).tolist()
    top = max(row - _REACH_PX, 0)
    left = max(column - _REACH_PX, 0)
    window = depth_m[top : row + _REACH_PX + 1, left : column + _REACH_PX + 1]
    rows, columns = np.nonzero(window)
    distances_px = np.hypot(rows + top - pixel[1], columns + left - pixel[0])
    if np.count_nonzero(distances_px < _REACH_PX) < _LEAST_READINGS:
        return None
    inverse = 1 / window[rows, columns]
    hole_px = distances_px.min()
    closest = np.argpartition(distances_px, _LEAST_READINGS - 1)[:_LEAST_READINGS]
    reading = float(np.median(inverse[closest]))
    is_around = distances_px <= max(2 * hole_px + _OUTLINE_PX, distances_px[closest].max())
    widest = np.abs(inverse[is_around] - reading).max()
    share = np.hypot(_LEAST_SIGMA, _SLOPE_PER_PX * hole_px)
    return reading, float(np.hypot(widest / 2, share * reading))
