"""The few moves that a check makes: each joint in turn, by about half a picture, and back."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array

_STEP = 0.52  # of the view
_ROLL_AS_A_VIEW_RAD = 1.0  # a roll loses no overlap, but patches bear only so much of it
_BACKWARDS = 0.7  # of each step, for the move of all joints at once


def check_postures(belief: SphericalBelief, start: Array, limits: Array) -> list[Array]:
    """Returns the postures that a check visits, within the limits. The last is the start again."""
    views_rad = np.r_[belief.lens.view_rad[::-1], _ROLL_AS_A_VIEW_RAD]
    turns = [belief.of(camera).motors.at(start).by_q for camera in range(belief.camera_count)]
    views = (np.abs(turns) / views_rad[:, None]).max((0, 1))  # for each unit of set-point
    if not (belief.described or belief.calibrated):  # set-points are then taken for radians
        views = np.full(len(start), 1 / views_rad.min())
    below, above = np.abs(limits.T - start)
    steps = _STEP / views * np.where(above >= below, 1, -1)
    servos = len(start)
    outward = np.tril(np.ones((servos, servos)))  # each row moves one more joint
    shares = np.vstack([outward, 1 - outward, np.full(servos, -_BACKWARDS), np.zeros(servos)])
    return [np.clip(start + share * steps, *limits.T) for share in shares]
