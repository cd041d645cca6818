"""A picture's SIFT features, and which of them may be the same in another picture."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import rescale

_MOST_FEATURES = 2000
_LEAST_CONTRAST = 0.015  # below SIFT's usual threshold, for a plain table
_SIFT_BIAS_PX = 0.25  # OpenCV doubles the picture first, and halves its coordinates without a shift
_SHARP_SIZE_PX = 4.0  # a larger feature is placed less well, in proportion
_LOWE_RATIO = 0.8  # Lowe's ratio of two descriptors' distances
_RIVALS = 3  # look-alikes that are kept for each feature, for the arm's poses to choose among
_LEAST_SIMILARITY = 0.85  # the cosine between two descriptors


@dataclass(frozen=True, eq=False)
class Features:
    """The SIFT features of one picture, with a row for each in every array."""

    pixels: Array  # of the frame
    blurs: Array  # the sigma of each position, in pixels of the frame, up to a common factor
    descriptors: Array  # RootSIFT (Arandjelovic and Zisserman, 2012), of length one
    spots: Array  # the index of the first feature at the same pixel: SIFT describes some twice

    @classmethod
    def of(cls, view: View) -> Features:
        """Detects the features of a view, in its detailed picture if it has one."""
        grey = view.grey if view.detail is None else view.detail
        scale = grey.shape[1] / view.size[0]
        sift = cv2.SIFT_create(_MOST_FEATURES, contrastThreshold=_LEAST_CONTRAST)
        keypoints, found = sift.detectAndCompute(grey, view.visible(grey.shape).astype(np.uint8))
        descriptors = np.zeros((0, 128), np.float32) if found is None else found
        points = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2)) - _SIFT_BIAS_PX
        sizes = np.array([keypoint.size for keypoint in keypoints])
        keys = points @ (1, 1e5)  # one number for each place, as no picture is that wide
        _, firsts, spot_numbers = np.unique(keys, return_index=True, return_inverse=True)
        return cls(
            pixels=rescale(points, 1 / scale),
            blurs=np.hypot(1, sizes / _SHARP_SIZE_PX) / scale,
            descriptors=unit(np.sqrt(descriptors)),
            spots=firsts[spot_numbers],
        )

    def __len__(self) -> int:
        return len(self.pixels)


def candidates(a: Features, b: Features) -> tuple[Array, Array]:
    """Returns the candidate matches as rows (spot of a, spot of b), and which of them are clear.

    A match is clear if each feature is the other's nearest, and no second one of a comes close. On
    a board, whose corners are all alike, few are.
    """
    if min(len(a), len(b)) <= _RIVALS:
        return np.zeros((0, 2), int), np.zeros(0, bool)
    similarity = b.descriptors @ a.descriptors.T
    best_of_a = similarity.max(0)
    nearest, cosines = _take_nearest(similarity, _RIVALS + 1)
    distances = np.sqrt((1 - cosines).clip(1e-6))
    is_mutual = cosines[0] == best_of_a[nearest[0]]
    is_clear = np.zeros((_RIVALS, len(b)), bool)
    is_clear[0] = is_mutual & (distances[0] < _LOWE_RATIO * distances[1])
    stands_out = distances[:-1] < _LOWE_RATIO * distances[-1]
    is_rival = stands_out & (cosines[:-1] > _LEAST_SIMILARITY) & ~is_clear[0]
    ranks, in_b = np.nonzero(is_clear | is_rival)
    rows = np.column_stack([a.spots[nearest[ranks, in_b]], b.spots[in_b]])
    keys = rows @ (len(b), 1)  # one number for each pair of spots
    _, firsts = np.unique(keys, return_index=True)
    return rows[firsts], is_clear[ranks, in_b][firsts]


def _take_nearest(similarity: Array, count: int) -> tuple[Array, Array]:
    """Returns the columns and the values of each row's highest entries, as (count, rows).

    It overwrites those entries, which is quicker than sorting a copy.
    """
    rows = np.arange(len(similarity))
    columns = []
    values = []
    for _ in range(count):
        best = similarity.argmax(1)
        columns.append(best)
        values.append(similarity[rows, best])
        similarity[rows, best] = -1
    return np.array(columns), np.array(values)
