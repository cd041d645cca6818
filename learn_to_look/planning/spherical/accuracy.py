"""How well the head can be expected to aim over its whole workspace, and whether that will do."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array

_TYPICAL_MOVE = 0.26  # of the view each way: the RMS distance of a random pixel from the middle
_FIXATIONS_TO_KNOW_THE_FLOOR = 10  # before that it is mostly the prior's, and too high
_DIAGONALS = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])


def fraction(
    belief: SphericalBelief, coverage: Coverage, goal_over_miss: float, needs_floor: bool
) -> float:
    share = goal_over_miss**0.7 if belief.calibrated else coverage.fixations / 20
    return min(share, coverage.fixations / _FIXATIONS_TO_KNOW_THE_FLOOR if needs_floor else share)


def misses(belief: SphericalBelief, coverage: Coverage, postures: Array) -> tuple[Array, Array]:
    motors, view_rad = belief.motors, float(np.sqrt(belief.lens.view_rad.prod()))
    span = np.ptp(postures, axis=(0, 1))
    reach = np.minimum(_TYPICAL_MOVE * view_rad / np.maximum(motors.gains, 1e-9), span / 2)
    starts = postures[..., None, :] + 0 * _DIAGONALS
    ends = (starts + reach * _DIAGONALS).clip(postures[0, 0], postures[-1, -1])
    sides = np.broadcast_to(_DIAGONALS, starts.shape)
    start, end = motors.at(starts, sides * (1, -1)), motors.at(ends, -sides)
    noise = np.trace(belief.noise(end)[..., :2, :2], axis1=-2, axis2=-1).mean(-1)
    floor = noise + (belief.misfit * np.linalg.norm(reach * motors.gains)) ** 2
    # The first pose is as uncertain as the last unless the mosaic can place it.
    unplaced = _unplaced_share(belief, coverage, start.R_world_camera[..., 0, :, 2])
    model = belief.move_variance(start, end).mean(-1)
    return np.sqrt(floor + unplaced * noise + model).clip(0, np.pi), np.sqrt(floor)


def _unplaced_share(belief: SphericalBelief, coverage: Coverage, gazes: Array) -> Array:
    known = coverage.R_world_camera[coverage.textures.any((1, 2)), :, 2]
    near = (gazes @ known.T > np.cos(0.7 * belief.lens.view_rad.min())).any(-1)
    return np.where(near, min(1.0, 3 / max(len(known), 1)), 1.0)
