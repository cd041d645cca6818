"""Gears: from the servos' set-points to how far their joints have turned.

    s = mixing (shafts - reference + creep travelled)
    q = s + curvature s^2 + lean tipped(s) + zero

Shafts lag their set-points by the play. Everything is in the set-points' own unit, and the chain's
axes carry the gain to radians. Most heads have no mixing, creep or lean, and a zero of 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learn_to_look.geometry.arrays import Array

TRAIL_LENGTH = 8  # rows; a shaft forgets older turning points as soon as it crosses its play

_STRAIGHT = 0.99  # of a way's length: a way that nets this much has not turned round


def extend_trail(trail: Array | None, posture: Array) -> Array:
    """The trail after one more move: each servo's turning points, then the last three postures.

    Backlash depends on the way that a posture was reached. The first row lies as far out as it
    must for the trail to be as long as all the way that a servo has come.
    """
    if trail is None:
        return np.tile(np.asarray(posture, float), (TRAIL_LENGTH, 1))
    trail = np.array(trail, float)
    if np.array_equal(trail[-1], posture):
        return trail
    for points, set_point in zip(trail[:-2].T, trail[-2], strict=True):
        before, last = points[-2:]
        if set_point != last and (set_point - last) * (last - before) <= 0:
            forgotten = abs(points[1] - points[0])
            points[:-1] = points[1:]
            points[0] += forgotten * np.sign(points[0] - points[1])
        points[-1] = set_point
    trail[-2:] = trail[-1].copy(), posture
    return trail


def travelled(trail: Array) -> Array:
    """How far each servo has come, there and back alike."""
    return np.asarray(np.abs(np.diff(trail, axis=-2)).sum(-2))


@dataclass(frozen=True, eq=False)
class Gears:
    """Each array has one entry for each servo, but `couplings` is empty unless there are two."""

    reference_posture: Array
    curvature: Array
    half_backlash: Array
    creep: Array  # set-points gained for each one travelled: a stepper that loses steps
    lean: Array  # half the play whose side gravity picks
    zero: Array  # how far a horn has slipped
    couplings: Array  # each joint's share of the other's servo
    balance: Array  # (2, servos): the head tips over somewhere between these two s
    travelled: Array

    @cached_property
    def mixing(self) -> Array:
        mixing = np.eye(len(self.reference_posture))
        if self.couplings.size:
            mixing[0, 1], mixing[1, 0] = self.couplings
        return mixing

    @cached_property
    def unmixing(self) -> Array:
        return np.linalg.inv(self.mixing)

    def shafts(self, trail: Array) -> tuple[Array, Array]:
        """Where the shafts stand after a trail, and on which side of the play: -1, 1, or 0."""
        backlash = np.maximum(self.half_backlash, 0)
        trail = trail @ self.mixing.T
        joints = trail[..., 0, :]
        side = np.zeros_like(joints)
        for step in range(1, trail.shape[-2]):
            gap = joints - trail[..., step, :]
            pushed = np.abs(gap) > backlash
            side = np.where(pushed, np.sign(gap), side)
            joints = np.where(pushed, trail[..., step, :] + side * backlash, joints)
        return (joints + side * (self.half_backlash - backlash)) @ self.unmixing.T, side

    def swept(self, trail: Array) -> Array:
        """How far apart each joint's furthest set-points were."""
        return np.asarray(np.ptp(trail @ self.mixing.T, axis=-2))

    def run(self, trail: Array) -> Array:
        """How far each joint has come since it last turned round."""
        steps = np.diff(trail @ self.mixing.T, axis=-2)[..., ::-1, :]
        net = np.abs(steps.cumsum(-2))
        length = np.abs(steps).cumsum(-2)
        return np.asarray((net * (net >= _STRAIGHT * length)).max(-2))

    def set_points(self, wanted: Array, standing: Array) -> Array:
        """Those that bring shafts from where they stand: each must cross its play on the way."""
        ways = np.sign(self.mixing @ (wanted - standing))
        crept = self.creep * np.abs(wanted - standing)
        return np.asarray(wanted + self.unmixing @ (ways * self.half_backlash) - crept)

    def mixed(self, shafts: Array) -> Array:
        """s."""
        return np.asarray(self._crept(shafts) @ self.mixing.T)

    def tipped(self, s: Array) -> Array:
        """From -1 below the balance to 1 above it."""
        low, high = self.balance
        return np.asarray(((2 * s - low - high) / (high - low + 1e-12)).clip(-1, 1))

    def turns(self, shafts: Array) -> Array:
        """q."""
        s = self.mixed(shafts)
        return np.asarray(s + self.curvature * s**2 + self.lean * self.tipped(s) + self.zero)

    def jacobians(self, shafts: Array, side: Array, by_q: Array) -> tuple[Array, Array]:
        """Given something's derivative by q: those by the shafts, and by the gears' parameters."""
        s = self.mixed(shafts)[..., None, :]
        by_s = by_q * (1 + 2 * self.curvature * s)
        by_shafts = by_s @ self.mixing
        by_parameters = (
            by_q * s**2,
            by_s * side[..., None, :],
            by_shafts * self.travelled[..., None, :],
            by_q * self.tipped(s),
            by_q,
            (by_s * self._crept(shafts)[..., None, ::-1])[..., : self.couplings.size],
        )
        return by_shafts, np.concatenate(by_parameters, -1)

    def _crept(self, shafts: Array) -> Array:
        return np.asarray(shafts - self.reference_posture + self.creep * self.travelled)
