"""The paper's objective for every shift at once.

g(tau) = - 1/2 (tau - C mu_alpha)' (C Sigma_alpha C' + Q)^-1 (tau - C mu_alpha)   motion match
         - 1/2 sum_x (psi_x - mu_x)^2 / (sigma_x^2 + q^2)                         image match
         - 1/2 sum_x log(sigma_x^2 + q^2)                                  uncertainty penalty

Here `variance` is sigma^2 + q^2, and each pixel of the picture carries a `weight` in both sums.
"""

from __future__ import annotations

import cv2
import numpy as np

from learn_to_look.geometry.arrays import Array


def pixel_terms(picture: Array, weight: Array, mean: Array, variance: Array) -> tuple[float, float]:
    """Returns the image match and the uncertainty penalty of a picture on a mosaic of its size."""
    image_match = -(weight * (picture - mean) ** 2 / variance).sum() / 2
    return float(image_match), float(-(weight * np.log(variance)).sum() / 2)


def pixel_surface(picture: Array, weight: Array, mean: Array, variance: Array) -> Array:
    """Returns the sum of `pixel_terms` for each [row, column] of the picture's corner in a window.

    Expanding the square leaves three cross-correlations, so the FFT gives it exactly.
    """
    shape = tuple(cv2.getOptimalDFTSize(side) for side in mean.shape)

    def spectrum(image: Array) -> Array:
        padded = np.zeros(shape, mean.dtype)
        padded[: image.shape[0], : image.shape[1]] = image
        return np.asarray(cv2.dft(padded, nonzeroRows=image.shape[0]))

    pairs = (
        (1 / variance, weight * picture * picture),
        (mean / variance, -2 * weight * picture),
        (mean * mean / variance + np.log(variance), weight),
    )
    total = np.add.reduce(
        [cv2.mulSpectrums(spectrum(world), spectrum(seen), 0, conjB=True) for world, seen in pairs]
    )
    sums = cv2.idft(total, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
    rows, columns = np.subtract(mean.shape, picture.shape) + 1
    surface: Array = sums[:rows, :columns] * -0.5
    return surface


def motion_surface(shape: tuple[int, ...], expected: Array, covariance: Array) -> Array:
    """Returns the motion match at each [row, column], for a corner `expected` at (x, y)."""
    x = np.arange(shape[1]) - expected[0]
    y = (np.arange(shape[0]) - expected[1])[:, None]
    (xx, xy), (_, yy) = np.linalg.inv(covariance)
    surface: Array = -(xx * x * x + 2 * xy * x * y + yy * y * y) / 2
    return surface


def peaks(surface: Array, count: int) -> Array:
    """Returns the (x, y) of the highest local maxima, best first."""
    highest_near = cv2.dilate(surface, np.ones((5, 5), np.uint8))
    rows, columns = np.nonzero(surface >= highest_near)
    best = np.argsort(-surface[rows, columns], kind="stable")[:count]
    return np.stack([columns[best], rows[best]], -1)
