"""Finding and removing the bands that flickering lamps draw across a rolling shutter's rows."""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array

_STRIPS = 32  # vertical strips of the picture, which must all show the same bands
_BLACK_GREY = 4.0  # keeps the logarithm of dark rows steady
_LEAST_BANDS = 2.5  # in one picture
_LEAST_PERIOD_ROWS = 5
_OVERSAMPLING = 8  # of the spectrum, by padding with zeros
_LEAST_PEAK = 6.0  # times the spectrum's median
_STRIP_TOLERANCE = 0.5  # how far the typical strip's bands may differ from those of the whole
_HARMONICS = np.arange(1, 4)
_FIT_ITERATIONS = 4


def row_gains(grey: Array) -> Array | None:
    """Returns the light on each row, about 1, or None unless even bands cross the whole picture.

    A scene's vertical slopes differ from strip to strip, so their median leaves those of the light.
    """
    strips = cv2.resize(grey.astype(np.float32), (_STRIPS, len(grey)), interpolation=cv2.INTER_AREA)
    slopes = np.diff(np.log(strips + _BLACK_GREY), axis=0)
    median_slopes = np.partition(slopes, _STRIPS // 2, axis=1)[:, _STRIPS // 2]
    rows = np.arange(len(slopes)) - len(slopes) / 2
    window = np.hanning(len(slopes))
    rad_per_row = _peak_frequency((median_slopes - median_slopes.mean()) * window)
    if rad_per_row is None:
        return None
    phasors = (window * np.exp(1j * rad_per_row * rows)) @ slopes  # one for each strip
    if np.median(np.abs(phasors - phasors.mean())) > _STRIP_TOLERANCE * abs(phasors.mean()):
        return None
    log_light = np.r_[0, _fit_harmonics(median_slopes, rows, rad_per_row).cumsum()]
    return np.asarray(np.exp(log_light - log_light.mean()), np.float32)


def without_flicker(picture: Array, gains: Array | None) -> Array:
    """Returns a grey or colour picture without the bands whose `row_gains` are given."""
    if gains is None:
        return picture
    even = (picture.T + _BLACK_GREY) / gains - _BLACK_GREY
    return np.ascontiguousarray((even.T + 0.5).clip(0, 255), np.uint8)


def _peak_frequency(signal: Array) -> float | None:
    """Returns the strongest frequency in radians per row, or None if none stands out."""
    length = _OVERSAMPLING * len(signal)
    first = int(_LEAST_BANDS * _OVERSAMPLING)
    spectrum = np.abs(np.fft.rfft(signal, length))[first : length // _LEAST_PERIOD_ROWS]
    if spectrum.max() > _LEAST_PEAK * np.median(spectrum):
        return float(2 * np.pi * (first + spectrum.argmax()) / length)
    return None


def _fit_harmonics(slopes: Array, rows: Array, rad_per_row: float) -> Array:
    """Returns the periodic part of the slopes, by reweighted least squares with Cauchy's weights.

    The unknowns are the harmonics' complex amplitudes, a step of the frequency, and a constant.
    """
    weights = np.ones(len(rows))
    amplitudes = np.zeros(len(_HARMONICS), complex)
    for _ in range(_FIT_ITERATIONS):
        basis = np.exp(1j * rad_per_row * np.outer(rows, _HARMONICS))
        by_frequency = (1j * rows * (basis @ (amplitudes * _HARMONICS))).real
        design = np.c_[basis.real, -basis.imag, by_frequency, np.ones(len(rows))]
        fitted = np.linalg.lstsq(design * weights[:, None], slopes * weights, rcond=None)[0]
        real, imaginary = fitted[:-2].reshape(2, -1)
        amplitudes = real + 1j * imaginary
        rad_per_row += fitted[-2]
        residuals = np.abs(slopes - design @ fitted)
        weights = 1 / np.hypot(1, residuals / (2 * np.median(residuals) + 1e-9))
    return np.asarray((np.exp(1j * rad_per_row * np.outer(rows, _HARMONICS)) @ amplitudes).real)
