"""Choosing the pairs of pictures that put a calibration to the hardest test, and linking them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.matching.pairing import pair
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import log

_MOVES = 8  # for each camera
_MOST_TRIES = 20  # pairs of each camera's pictures that are searched for a link
_LEAST_OVERLAP = 0.33  # of a picture
_SMALL_MOVE_RAD = 0.05  # what counts as known of each joint before any move
_LEAST_SHARPNESS = 0.25  # of its partner's: a soft picture cannot be taken again


def linked_moves(pictures: Sequence[tuple[View, Array]], belief: SphericalBelief) -> Keyframes:
    """Returns keyframes for the most informative moves among some pictures and their trails.

    Each keyframe but a camera's first is linked to an earlier one, and placed by that link.
    """
    keyframes = Keyframes()
    for camera in range(belief.camera_count):
        own = [
            Keyframe.expected(belief, view, trail)
            for view, trail in pictures
            if view.camera == camera and view.quality is Quality.GOOD
        ]
        if own:
            keyframes += _of_one_camera(own, belief.of(camera))
    return keyframes


def _of_one_camera(pictures: list[Keyframe], belief: SphericalBelief) -> Keyframes:
    """Chooses and links one camera's pictures greedily.

    The next move is always the one that turns the joints most in a way not yet tried.
    """
    poses = np.array([keyframe.R_world_camera for keyframe in pictures])
    turns = log(transposed(poses)[:, None] @ poses)
    shares = np.abs(turns[..., [1, 0]]) / belief.lens.view_rad
    is_open = (1 - shares).clip(0).prod(-1) > _LEAST_OVERLAP
    postures = np.array([keyframe.trail[-1] for keyframe in pictures]) * belief.motors.gains
    moves = postures - postures[:, None]
    detail = np.array([keyframe.view.textured.sum() for keyframe in pictures])
    first = int((detail * is_open.sum(1)).argmax())
    chosen = {first: np.eye(3)}  # each picture's rotation from the pose that the motors give it
    tried = _SMALL_MOVE_RAD**2 * np.eye(postures.shape[1])
    for _ in range(_MOST_TRIES):
        is_chosen = np.isin(np.arange(len(pictures)), list(chosen))
        worth = np.einsum("abi,ij,abj->ab", moves, np.linalg.inv(tried), moves)
        worth *= is_open * np.outer(is_chosen, ~is_chosen) * np.minimum.outer(detail, detail)
        if len(chosen) > _MOVES or not worth.any():
            break
        a, b = map(int, np.unravel_index(worth.argmax(), worth.shape))
        is_open[a, b] = False
        turn = _link(pictures[b], pictures[a], belief)
        if turn is not None:
            chosen[b] = poses[b].T @ poses[a] @ chosen[a] @ turn
            tried += np.outer(moves[a, b], moves[a, b])
    for index, turn in chosen.items():
        pictures[index].R_world_camera = poses[index] @ turn
    return Keyframes(pictures[index] for index in chosen)


def _link(keyframe: Keyframe, partner: Keyframe, belief: SphericalBelief) -> Array | None:
    """Links a keyframe to a partner. Returns R_partner_keyframe, or None if there is no match.

    It tries both ways of searching: a calibrated head accepts a match at any distance, and an
    uncalibrated one searches harder.
    """
    for is_calibrated in (True, False):
        searching = replace(belief, calibrated=is_calibrated)
        turn = pair(keyframe, partner, searching, _LEAST_SHARPNESS)
        if turn is not None:
            return turn
    return None
