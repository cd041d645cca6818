"""Names for the arrays that the core passes around."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"


def transposed(matrices: Array) -> Array:
    """Each matrix of a stack, transposed."""
    return np.swapaxes(matrices, -1, -2)


def unit(vectors: Array) -> Array:
    """Each vector of a stack at length one. A zero vector stays zero."""
    length = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    scaled: Array = vectors / np.maximum(length, 1e-30)
    return scaled


def mahalanobis2(residual: Array, covariance: Array) -> float:
    """The squared length of a residual, in standard deviations."""
    return float(residual @ np.linalg.solve(covariance, residual))


def scattered(count: int) -> Array:
    """The indices up to `count`, in an order whose every beginning is spread evenly over them."""
    return np.argsort(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1)
