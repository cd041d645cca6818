"""Gears: from the servos' set-points to how far their joints have turned.

    q = s + curvature s^2,    s = where the shaft stands in the play, less the reference posture

Everything is in the set-points' own unit. The chain's axes carry the gain to radians.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.geometry.arrays import Array

TRAIL_LENGTH = 8  # rows; a shaft forgets older turning points as soon as it crosses its play


def extend_trail(trail: Array | None, posture: Array) -> Array:
    """The trail after one more move: each servo's last turning points, then its set-point.

    Backlash depends on the way that a posture was reached, and on turning points alone.
    """
    if trail is None:
        return np.tile(np.asarray(posture, float), (TRAIL_LENGTH, 1))
    trail = np.array(trail, float)
    for servo, set_point in enumerate(posture):
        before, last = trail[-2:, servo]
        if set_point != last and (set_point - last) * (last - before) <= 0:
            trail[:-1, servo] = trail[1:, servo]
        trail[-1, servo] = set_point
    return trail


@dataclass(frozen=True, eq=False)
class Gears:
    """Each array has one entry for each servo."""

    reference_posture: Array
    curvature: Array
    half_backlash: Array

    def shafts(self, trail: Array) -> tuple[Array, Array]:
        """Where the shafts stand after a trail, and on which side of the play: -1, 1, or 0."""
        play = np.maximum(self.half_backlash, 0)
        shafts = trail[..., 0, :]
        side = np.zeros_like(shafts)
        for step in range(1, trail.shape[-2]):
            gap = shafts - trail[..., step, :]
            pushed = np.abs(gap) > play
            side = np.where(pushed, np.sign(gap), side)
            shafts = np.where(pushed, trail[..., step, :] + side * play, shafts)
        return shafts + side * (self.half_backlash - play), side

    def turns(self, shafts: Array, side: Array) -> tuple[Array, Array, dict[str, Array]]:
        """q, its derivative by the shafts, and those by each of the gears' own parameters."""
        travel = shafts - self.reference_posture
        slope = 1 + 2 * self.curvature * travel
        by_parameters = {"curvature": travel**2, "half_backlash": slope * side}
        return travel + self.curvature * travel**2, slope, by_parameters
