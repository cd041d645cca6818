"""How well the head can be expected to aim over its whole workspace, and whether that will do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.belief import Belief
from learn_to_look.estimation.planar.belief import PlanarBelief
from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.workspace import mosaic_share, posture_grid

__all__ = ["Progress", "miss_map", "mosaic_share", "progress"]

_TYPICAL_MOVE = 0.26  # of the view each way: the RMS distance of a random pixel from the middle
_GOOD_ENOUGH = 1.7  # times the floor, at the worst posture
_FIXATIONS_TO_KNOW_THE_FLOOR = 10  # before that it is mostly the prior's, and too high
_PATIENCE = 12  # frames in a row that teach nothing
_PLANAR_FIXATIONS = 150
_STILL_FIXATIONS = 30
_DIAGONALS = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])


@dataclass(frozen=True)
class Progress:
    """The expected RMS miss at the worst posture, and the part of it that no learning removes.

    `obstacle` says why the accuracy cannot be reached, and is empty while there is hope.
    """

    miss_rad: float
    floor_rad: float
    fraction: float
    done: bool
    obstacle: str = ""


def progress(
    belief: Belief, coverage: Coverage, limits: ArrayLike, accuracy_rad: float = 0.0
) -> Progress:
    """An accuracy of 0 asks for about what the servos allow."""
    if not accuracy_rad >= 0:
        raise ValueError(f"accuracy_rad must not be negative: {accuracy_rad}")
    misses, floors = _misses(belief, coverage, posture_grid(np.asarray(limits, float), 7))
    miss_rad, floor_rad = float(misses.max()), float(floors.max())
    goal_rad = accuracy_rad or _GOOD_ENOUGH * floor_rad
    if isinstance(belief, PlanarBelief):  # its noise is given, so the miss says little
        fraction = coverage.fixations / _PLANAR_FIXATIONS
    else:
        fraction = (goal_rad / miss_rad) ** 0.7 if belief.calibrated else coverage.fixations / 20
        if not accuracy_rad:
            fraction = min(fraction, coverage.fixations / _FIXATIONS_TO_KNOW_THE_FLOOR)
    done = belief.calibrated and fraction >= 1 and miss_rad <= goal_rad
    obstacle = "" if done else _obstacle(belief, coverage, goal_rad, floor_rad)
    return Progress(miss_rad, floor_rad, 1.0 if done else min(fraction, 0.99), done, obstacle)


def miss_map(
    belief: Belief, coverage: Coverage, limits: ArrayLike, count: int = 21
) -> tuple[Array, Array]:
    """Postures (count, count, 2), and the expected RMS miss in radians of a look from each."""
    postures = posture_grid(np.asarray(limits, float), count)
    return postures, _misses(belief, coverage, postures)[0]


def _misses(belief: Belief, coverage: Coverage, postures: Array) -> tuple[Array, Array]:
    if isinstance(belief, PlanarBelief):
        spread = belief.tau(0.1 * np.ptp(postures, axis=(0, 1)))[1]
        to_rad = np.full(postures.shape[:2], 1 / belief.scale / belief.focal_px)
        return np.sqrt(np.trace(spread)) * to_rad, np.sqrt(2 * belief.motor_variance) * to_rad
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


def _obstacle(belief: Belief, coverage: Coverage, goal_rad: float, floor_rad: float) -> str:
    if coverage.failures >= _PATIENCE:
        return f"{coverage.failures} frames in a row taught nothing: {coverage.trouble}"
    patient = _PLANAR_FIXATIONS if isinstance(belief, PlanarBelief) else _STILL_FIXATIONS
    if not belief.calibrated and coverage.fixations >= patient:
        return "the pictures do not follow both servos: check that each one moves the camera"
    if belief.calibrated and coverage.fixations >= patient and goal_rad <= floor_rad:
        return (
            f"the servos' noise and the lens's parallax alone miss by {np.degrees(floor_rad):.3f}"
            f" degrees, more than the {np.degrees(goal_rad):.3f} asked for"
        )
    return ""
