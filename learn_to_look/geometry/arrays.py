"""The array type, and small helpers for stacks of vectors and matrices."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"


def transposed(matrices: Array) -> Array:
    """Returns the transpose (..., m, n) of each matrix of a stack (..., n, m)."""
    return np.swapaxes(matrices, -1, -2)


def unit(vectors: Array) -> Array:
    """Returns v / |v| for each vector of a stack (..., n). A zero vector stays zero."""
    length = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    scaled: Array = vectors / np.maximum(length, 1e-30)
    return scaled


def mahalanobis2(residual: Array, covariance: Array) -> float:
    """Returns r' C^-1 r, the squared Mahalanobis length of r (n,) under C (n, n)."""
    return float(residual @ np.linalg.solve(covariance, residual))


def low_discrepancy_order(count: int) -> Array:
    """Returns a permutation of range(count) of which every prefix is spread evenly over the range.

    Index i is ranked by the fractional part of i / phi, where phi is the golden ratio.
    """
    return np.argsort(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1)
