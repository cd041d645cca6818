"""A picture's SIFT features, and which of them may be the same in another picture."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import rescale

_MOST_FEATURES, _LEAST_CONTRAST = 2000, 0.015  # below SIFT's usual contrast, for a plain table
_SIFT_BIAS_PX = 0.25  # OpenCV doubles the picture first, and halves its coordinates without a shift
_SHARP_SIZE_PX = 4.0  # a larger feature is placed less well, in proportion
_CLEARLY_NEARER = 0.8  # Lowe's ratio of two descriptors' distances
_RIVALS = 3  # look-alikes that are kept for each feature, for the arm's poses to choose among
_LEAST_LIKENESS = 0.85  # the cosine between two descriptors


@dataclass(frozen=True, eq=False)
class Features:
    """SIFT describes some spots twice. Such twins have one `spot`, the index of the first."""

    pixels: Array  # of the frame
    blurs: Array  # how badly each is placed, in pixels of the frame, but for a common factor
    descriptors: Array  # RootSIFT (Arandjelovic and Zisserman, 2012), of length one
    spots: Array

    @classmethod
    def of(cls, view: View) -> Features:
        grey = view.grey if view.detail is None else view.detail
        scale = grey.shape[1] / view.size[0]
        sift = cv2.SIFT_create(_MOST_FEATURES, contrastThreshold=_LEAST_CONTRAST)
        keypoints, found = sift.detectAndCompute(grey, view.visible(grey.shape).astype(np.uint8))
        descriptors = np.zeros((0, 128), np.float32) if found is None else found
        points = np.reshape([each.pt for each in keypoints], (-1, 2)) - _SIFT_BIAS_PX
        sizes = np.array([each.size for each in keypoints])
        _, firsts, twins = np.unique(points @ (1, 1e5), return_index=True, return_inverse=True)
        return cls(
            pixels=rescale(points, 1 / scale),
            blurs=np.hypot(1, sizes / _SHARP_SIZE_PX) / scale,
            descriptors=unit(np.sqrt(descriptors)),
            spots=firsts[twins],
        )

    def __len__(self) -> int:
        return len(self.pixels)


def candidates(a: Features, b: Features) -> tuple[Array, Array]:
    """Returns rows of a spot of each that may be the same, and which rows are clear.

    A row is clear if each feature is the other's nearest, and no second one of a comes close. On a
    board, whose corners are all alike, few are.
    """
    if min(len(a), len(b)) <= _RIVALS:
        return np.zeros((0, 2), int), np.zeros(0, bool)
    likeness = b.descriptors @ a.descriptors.T
    best_of_a = likeness.max(0)
    every_b = np.arange(len(b))
    nearest = []
    cosines = []
    for _ in range(_RIVALS + 1):
        nearest.append(likeness.argmax(1))
        cosines.append(likeness[every_b, nearest[-1]])
        likeness[every_b, nearest[-1]] = -1
    distances = np.sqrt((1 - np.array(cosines)).clip(1e-6))
    is_clear = np.zeros((_RIVALS, len(b)), bool)
    is_clear[0] = distances[0] < _CLEARLY_NEARER * distances[1]
    is_clear[0] &= cosines[0] == best_of_a[nearest[0]]
    is_rival = distances[:-1] < _CLEARLY_NEARER * distances[-1]
    is_rival &= (np.array(cosines[:-1]) > _LEAST_LIKENESS) & ~is_clear[0]
    ranks, in_b = np.nonzero(is_clear | is_rival)
    rows = np.column_stack([a.spots[np.array(nearest)[ranks, in_b]], b.spots[in_b]])
    firsts = np.unique(rows @ (len(b), 1), return_index=True)[1]
    return rows[firsts], is_clear[ranks, in_b][firsts]
