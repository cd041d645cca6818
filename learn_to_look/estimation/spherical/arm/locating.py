"""tau* for an arm: the pose at which the landmarks appear where a picture shows them."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from learn_to_look.estimation.results import Fixation, Gaze, Quality, Transform
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.arm.pairs import LEAST_MATCHES, Pair
from learn_to_look.estimation.spherical.arm.tracks import FITTED_SHARE
from learn_to_look.geometry.arrays import Array, mahalanobis2
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import exp, log

_SEEN_PX = 0.2  # one sigma of the turn that a picture's landmarks give, with their own errors


def seen_turn(pairs: Sequence[Pair], lens: Lens) -> Array | None:
    """Returns R_world_camera of the pairs' b, or None if too few landmarks agree on one."""
    landmarks = [pair.a.landmarks[pair.witnesses[:, 0]] for pair in pairs]
    places = np.concatenate([np.zeros((0, 3)), *landmarks])
    is_known = np.isfinite(places[:, 0])
    if is_known.sum() < LEAST_MATCHES:
        return None
    pixels_b = np.concatenate([pair.pixels(pair.witnesses)[1] for pair in pairs])
    rays = lens.rays(pixels_b[is_known])
    T_camera_world = np.linalg.inv(pairs[0].b.T_world_camera)
    is_found, turn, _, inliers = cv2.solvePnPRansac(
        places[is_known],
        rays[:, :2] / rays[:, 2:],
        np.eye(3),
        None,
        log(T_camera_world[:3, :3])[:, None].copy(),
        T_camera_world[:3, 3:].copy(),
        useExtrinsicGuess=True,
        reprojectionError=FITTED_SHARE * max(lens.size) / lens.focal_px,
    )
    if not is_found or len(inliers) <= is_known.sum() / 2:
        return None
    return exp(-turn.ravel())


def fixation_at(
    belief: ArmBelief,
    trail: Array,
    before: Gaze | None,
    quality: Quality,
    seen: Array | None = None,
) -> Fixation:
    """Returns the fixation at the `seen` R_world_camera, or else at the motors'.

    The image match is not scored: it only decides which pose is the one that was seen.
    """
    expected = belief.expect(trail)
    gaze = expected
    if seen is not None:
        covariance = (_SEEN_PX / belief.focal_px) ** 2 * np.eye(3)
        gaze = Gaze(trail, log(seen), covariance, registered=True)

    def transform(to: Gaze) -> Transform:
        turn = exp((before or expected).pose).T @ exp(to.pose)
        shift_px = belief.lens.project(belief.lens.gaze @ turn) - belief.middle
        error = log(exp(expected.pose).T @ exp(to.pose))
        motion_match = -mahalanobis2(error, expected.covariance) / 2
        return Transform(log(turn), shift_px, motion_match, image_match=0, uncertainty_penalty=0)

    intended = transform(expected)
    inferred = transform(gaze)
    return Fixation(
        quality,
        gaze,
        intended,
        inferred,
        gaze.covariance,
        reconstruction=0,
        divergence=-inferred.motion_match,
    )
