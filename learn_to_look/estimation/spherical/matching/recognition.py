"""Finding a picture by its features, when the motor model cannot say where to search."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.matching.alignment import MOST_MATCHES, Alignment, fit_pose
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link, Viewpoint
from learn_to_look.estimation.view import TILE_PX, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import rescale

_LEAST_FEATURES = 10  # a homography takes four, and chance adds a few
_MOST_FEATURES = 600
_LEAST_CONTRAST = 0.015  # below SIFT's usual threshold, for dim rooms
_CLEARLY_NEAREST = 0.8  # Lowe's ratio of the best descriptor's distance to the second's
_INLIER_PX = 3.0  # of the picture: distortion and parallax bend a homography this much
_LEAST_AREA_PX2 = 30  # of the features' spread: a single spot is no match
_MOST_ZOOM2 = 3  # the ratio of that area in the two pictures: nor is a homography that collapses


def recognise(
    belief: SphericalBelief, at: Viewpoint, keyframes: Sequence[Keyframe]
) -> Alignment | None:
    """Returns the alignment with the keyframe that shares most features, if it shares enough.

    This works whatever the rotation and the lens.
    """
    view = at.view
    found = [(keyframe, *_shared_features(keyframe, view)) for keyframe in keyframes]
    if not found:
        return None
    partner, pixels_a, pixels_b = max(found, key=lambda shared: len(shared[1]))
    count = len(pixels_a)
    if count < _LEAST_FEATURES:
        return None
    directions_a = partner.lens(belief).directions(pixels_a)
    directions_b = at.lens(belief).directions(pixels_b)
    R_b_a = Rotation.align_vectors(directions_b, directions_a)[0]
    axes = np.tile(np.eye(2), (count, 1, 1))
    variances = np.full((count, 2), view.scale**-2)  # one pixel of the picture, both ways
    matches = Matches(pixels_a, pixels_b, axes, variances)
    there = Viewpoint(view, partner.R_world_camera @ R_b_a.as_matrix().T, at.position)
    return fit_pose(belief, there, Link(partner, matches[np.arange(count) < MOST_MATCHES]), count)


def _shared_features(keyframe: Keyframe, b: View) -> tuple[Array, Array]:
    """Returns the pixels of both frames that one homography joins, as a turning camera's does."""
    a = keyframe.view
    points_a, descriptors_a = _features(a)
    points_b, descriptors_b = _features(b)
    nothing = np.zeros((0, 2)), np.zeros((0, 2))
    if min(len(points_a), len(points_b)) < _LEAST_FEATURES:
        return nothing
    pairs = cv2.BFMatcher().knnMatch(descriptors_b, descriptors_a, k=2)
    is_still = keyframe.shows_still(rescale(points_a, 1 / a.scale))
    # One feature of a may be taken once only, or a homography that collapses would win.
    clear = {
        best.trainIdx: best.queryIdx
        for best, other in pairs
        if best.distance < _CLEARLY_NEAREST * other.distance and is_still[best.trainIdx]
    }
    if len(clear) < _LEAST_FEATURES:
        return nothing
    points_a = points_a[list(clear)]
    points_b = points_b[list(clear.values())]
    # One feature for each tile, so that area decides and not a small thing rich in texture.
    _, first = np.unique(points_b // TILE_PX, axis=0, return_index=True)
    if len(first) < _LEAST_FEATURES:
        return nothing
    points_a = points_a[first]
    points_b = points_b[first]
    homography, inliers = cv2.findHomography(points_a, points_b, cv2.RANSAC, _INLIER_PX)
    if homography is None:
        return nothing
    kept = np.random.default_rng(0).permutation(np.flatnonzero(inliers))
    spreads = [
        np.sqrt(abs(np.linalg.det(np.cov(points[kept].T)))) for points in (points_a, points_b)
    ]
    if not _LEAST_AREA_PX2 < max(spreads) < _MOST_ZOOM2 * min(spreads):
        return nothing
    return rescale(points_a[kept], 1 / a.scale), rescale(points_b[kept], 1 / b.scale)


@lru_cache(maxsize=32)
def _features(view: View) -> tuple[Array, Array]:
    """Returns the positions, in the picture, and the descriptors of a view's SIFT features."""
    grey = cv2.normalize(view.grey, None, 0, 255, cv2.NORM_MINMAX)
    sift = cv2.SIFT_create(_MOST_FEATURES, contrastThreshold=_LEAST_CONTRAST)
    keypoints, descriptors = sift.detectAndCompute(grey, view.visible(grey.shape).astype(np.uint8))
    return np.array([keypoint.pt for keypoint in keypoints]), descriptors
