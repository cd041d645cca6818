"""Image messages to BGR. cv_bridge refuses several of these encodings, and shears padded rows."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array


class Layout(NamedTuple):
    """How an encoding lays out its pixels."""

    channels: int
    conversion: int | None  # OpenCV's code for the conversion to BGR, if one is needed
    depth: int = 1  # bytes for each channel
    rows: float = 1.0  # rows of data for each row of pixels


OWN_PICTURES = ("mosaic", "mosaic_uncertainty", "mosaic_motion", "mask")  # topics of no camera

_OUTLIERS = 0.005  # of a 16-bit frame's pixels, at each end of its range: dead pixels and lamps
_HEADROOM = 0.25  # of that range, left free at each end
_SAMPLE_STEP = 5  # pixels: quick, and meets every colour of a Bayer or RGB row

# OpenCV names a Bayer pattern by its second row and column, ROS by its first.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2BGR,
    "bggr": cv2.COLOR_BayerRG2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}

LAYOUTS = {
    "bgr8": Layout(3, None),
    "8uc3": Layout(3, None),
    "rgb8": Layout(3, cv2.COLOR_RGB2BGR),
    "bgra8": Layout(4, cv2.COLOR_BGRA2BGR),
    "rgba8": Layout(4, cv2.COLOR_RGBA2BGR),
    "bgr16": Layout(3, None, depth=2),
    "rgb16": Layout(3, cv2.COLOR_RGB2BGR, depth=2),
    "mono8": Layout(1, cv2.COLOR_GRAY2BGR),
    "8uc1": Layout(1, cv2.COLOR_GRAY2BGR),
    "mono16": Layout(1, cv2.COLOR_GRAY2BGR, depth=2),
    "uyvy": Layout(2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422": Layout(2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": Layout(2, cv2.COLOR_YUV2BGR_YUY2),
    "yuv422_yuy2": Layout(2, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": Layout(1, cv2.COLOR_YUV2BGR_NV12, rows=1.5),
    "nv21": Layout(1, cv2.COLOR_YUV2BGR_NV21, rows=1.5),
    **{f"bayer_{name}8": Layout(1, code) for name, code in _BAYER.items()},
    **{f"bayer_{name}16": Layout(1, code, depth=2) for name, code in _BAYER.items()},
}


def decode(image: Any) -> Array:
    """Returns a sensor_msgs/Image in BGR. A ValueError says what is wrong with it."""
    layout = LAYOUTS.get(image.encoding.lower())
    if layout is None:
        raise ValueError(f"the encoding '{image.encoding}' is not one of {', '.join(LAYOUTS)}")
    rows = int(image.height * layout.rows)
    row_bytes = image.width * layout.channels * layout.depth
    what = f"a {image.width}x{image.height} frame in {image.encoding}"
    if not 0 < row_bytes <= image.step or not 0 < rows * image.step <= len(image.data):
        raise ValueError(f"{what} cannot have rows of {image.step} in {len(image.data)} bytes")
    data = np.frombuffer(image.data, np.uint8, rows * image.step).reshape(rows, image.step)
    pixels = data[:, :row_bytes]
    if layout.depth == 2:
        words = np.ascontiguousarray(pixels).view(">u2" if image.is_bigendian else "<u2")
        pixels = to_8_bits(words.astype(np.uint16, copy=False))
    pixels = pixels.reshape(rows, -1, layout.channels)
    try:
        return pixels if layout.conversion is None else cv2.cvtColor(pixels, layout.conversion)
    except cv2.error:
        raise ValueError(f"{what} must have an even width and height") from None


def decode_compressed(image: Any) -> Array:
    """Returns a sensor_msgs/CompressedImage in BGR. A ValueError says what is wrong with it.

    The first word of its format is the original encoding.
    """
    original = image.format.split(";")[0].strip().lower()
    bayer = LAYOUTS.get(original) if original.startswith("bayer_") else None
    flags = (cv2.IMREAD_GRAYSCALE if bayer else cv2.IMREAD_COLOR) | cv2.IMREAD_IGNORE_ORIENTATION
    data = np.frombuffer(image.data, np.uint8)
    try:
        frame: Array | None = cv2.imdecode(data, flags | cv2.IMREAD_ANYDEPTH)
    except cv2.error:  # empty, or claiming to be enormous
        frame = None
    if frame is None:
        raise ValueError(f"a compressed frame in '{image.format}' is not a readable JPEG or PNG")
    frame = to_8_bits(frame)
    return cv2.cvtColor(frame, bayer.conversion) if bayer else frame


def to_8_bits(frame: Array) -> Array:
    """Returns a frame in 8 bits. One of 16 is scaled to the range that it uses.

    That range may be 10 bits, say, or a thermal camera's band. The scale follows the content
    smoothly, as auto-exposure does, and never exceeds one grey level for a count, so that a dark
    frame stays dark.
    """
    if frame.dtype == np.uint8:
        return frame
    if frame.dtype != np.uint16:
        raise ValueError(f"a picture must have 8 or 16 bits for each channel, not {frame.dtype}")
    sample = frame[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    ordered = np.sort(sample.reshape(sample.shape[0] * sample.shape[1], -1), axis=0)
    outliers = min(math.ceil(_OUTLIERS * len(ordered)), len(ordered) // 3)
    low = float(ordered[outliers].min())
    high = float(ordered[-1 - outliers].max())
    black = max(low - _HEADROOM * (high - low), 0)
    white = min(high + _HEADROOM * (high - low), np.iinfo(np.uint16).max)
    gain = 255 / max(white - black, 255)
    return np.asarray(cv2.addWeighted(frame, gain, frame, 0, -gain * black, dtype=cv2.CV_8U))
