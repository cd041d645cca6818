"""Depth messages to metres, by REP 118 and image_transport's `compressedDepth`."""

from __future__ import annotations

import struct
from typing import Any

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

# For each encoding, its numpy type and the metres of one count.
_ENCODINGS = {"16uc1": ("u2", 0.001), "mono16": ("u2", 0.001), "32fc1": ("f4", 1.0)}
_HEADER = struct.Struct("<iff")  # a format, and A and B of: depth = A / (value - B)


def decode_depth(image: Any) -> Array:
    """Returns the metres of a sensor_msgs/Image. A ValueError says what is wrong with it."""
    if image.encoding.lower() not in _ENCODINGS:
        raise ValueError(f"depth must be 16UC1 or 32FC1, not '{image.encoding}'")
    code, unit_m = _ENCODINGS[image.encoding.lower()]
    dtype = np.dtype((">" if image.is_bigendian else "<") + code)
    row_bytes = image.width * dtype.itemsize
    if not 0 < row_bytes <= image.step or not 0 < image.height * image.step <= len(image.data):
        raise ValueError(
            f"a depth image cannot have rows of {image.step} in {len(image.data)} bytes"
        )
    shape = (image.height, image.width)
    strides = (image.step, dtype.itemsize)
    return np.ndarray(shape, dtype, memoryview(image.data), strides=strides) * np.float32(unit_m)


def decode_compressed_depth(image: Any) -> Array:
    """Returns the metres of a sensor_msgs/CompressedImage. A ValueError says what is wrong."""
    if "rvl" in image.format:
        raise ValueError("depth in RVL is not read: set the driver's compressedDepth format to png")
    data = np.frombuffer(image.data, np.uint8)
    png = data[_HEADER.size :]
    values = cv2.imdecode(png, cv2.IMREAD_ANYDEPTH) if len(png) else None
    if values is None:
        raise ValueError(f"a depth image in '{image.format}' is not a readable PNG")
    if not image.format.upper().startswith("32FC1"):
        return from_millimetres(values)
    _, gain, offset = _HEADER.unpack_from(data.tobytes())
    return np.divide(gain, values - offset, np.zeros(values.shape), where=values > 0)


def to_millimetres(depth_m: Array) -> Array:
    return np.asarray(np.rint(1000 * depth_m), np.uint16)


def from_millimetres(depth_mm: Array) -> Array:
    return np.asarray(depth_mm * np.float32(0.001))
