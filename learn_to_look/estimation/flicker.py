"""The bands that flickering lamps draw across the rows of a rolling shutter."""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_STRIPS = 32
_BLACK_GREY = 4.0  # keeps the logarithm of dark rows steady
_LEAST_BANDS = 2.5
_LEAST_PERIOD_ROWS = 5
_OVERSAMPLING = 8
_STANDS_OUT = 6.0  # times the spectrum's median
_EVERYWHERE = 0.5  # how far the typical strip's bands may differ from those of the whole
_HARMONICS = np.arange(1, 4)
_ROUNDS = 4


def row_gains(grey: Array) -> Array | None:
    """The light on each row, about 1, if straight and even bands run across all of the picture.

    A scene's slopes differ from strip to strip, so their median leaves those of the light.
    """
    count = len(grey) - 1
    strips = cv2.resize(grey.astype(np.float32), (_STRIPS, count + 1), interpolation=cv2.INTER_AREA)
    slopes = np.diff(np.log(strips + _BLACK_GREY), axis=0)
    common = np.partition(slopes, _STRIPS // 2, axis=1)[:, _STRIPS // 2]
    length = _OVERSAMPLING * count
    window = np.hanning(count)
    first = int(_LEAST_BANDS * _OVERSAMPLING)
    spectrum = np.abs(np.fft.rfft((common - common.mean()) * window, length))
    spectrum = spectrum[first : length // _LEAST_PERIOD_ROWS]
    if not spectrum.max() > _STANDS_OUT * np.median(spectrum):
        return None
    rate = 2 * np.pi * (first + spectrum.argmax()) / length
    rows = np.arange(count) - count / 2
    waves = (window * np.exp(1j * rate * rows)) @ slopes
    if np.median(np.abs(waves - waves.mean())) > _EVERYWHERE * abs(waves.mean()):
        return None
    weights = np.ones(count)
    sizes = np.zeros(len(_HARMONICS), complex)
    for _ in range(_ROUNDS):  # robustly, and with the rate as one more unknown
        basis = np.exp(1j * rate * np.outer(rows, _HARMONICS))
        by_rate = (1j * rows * (basis @ (sizes * _HARMONICS))).real
        design = np.c_[basis.real, -basis.imag, by_rate, np.ones(count)]
        fitted = np.linalg.lstsq(design * weights[:, None], common * weights, rcond=None)[0]
        sizes = fitted[:-2].reshape(2, -1).T @ (1, 1j)
        rate = rate + fitted[-2]
        residuals = np.abs(common - design @ fitted)
        weights = 1 / np.hypot(1, residuals / (2 * np.median(residuals) + 1e-9))
    light = np.r_[0, (np.exp(1j * rate * np.outer(rows, _HARMONICS)) @ sizes).real.cumsum()]
    return np.asarray(np.exp(light - light.mean()), np.float32)


def evened(picture: Array, gains: Array | None) -> Array:
    """A grey or colour picture, without those bands."""
    if gains is None:
        return picture
    even = (picture.T + _BLACK_GREY) / gains - _BLACK_GREY
    return np.ascontiguousarray((even.T + 0.5).clip(0, 255), np.uint8)
