"""Gears: from the servos' set-points to how far their joints have turned.

    s = mixing (shafts - reference + creep travelled)
    q = s + curvature s^2 + lean tipped(s) + zero

Shafts lag their set-points by the backlash. Everything is in the set-points' own unit, and the
chain's axes carry the gain to radians. Most heads have no mixing, creep or lean, and a zero of 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learn_to_look.geometry.arrays import Array

TRAIL_LENGTH = 8  # rows; a shaft forgets older turning points as soon as it crosses its backlash

_STRAIGHT = 0.99  # a path whose net motion is this share of its length has not reversed


def extend_trail(trail: Array | None, posture: Array) -> Array:
    """Returns the trail (TRAIL_LENGTH, servos) after one more move, to a posture (servos,).

    A trail holds each servo's turning points, and then the last three postures, since backlash
    depends on how a posture was reached. When a turning point is dropped, the first row moves
    outwards so that the trail stays as long as the servo's whole path.
    """
    if trail is None:
        return np.tile(np.asarray(posture, float), (TRAIL_LENGTH, 1))
    trail = np.array(trail, float)
    if np.array_equal(trail[-1], posture):
        return trail
    for points, set_point in zip(trail[:-2].T, trail[-2], strict=True):
        before, last = points[-2:]
        is_turning_point = set_point != last and (set_point - last) * (last - before) <= 0
        if is_turning_point:
            forgotten = abs(points[1] - points[0])
            points[:-1] = points[1:]
            points[0] += forgotten * np.sign(points[0] - points[1])
        points[-1] = set_point
    trail[-2] = trail[-1]
    trail[-1] = posture
    return trail


def travelled(trail: Array) -> Array:
    """Returns each servo's path length (..., servos) along trails (..., rows, servos)."""
    return np.asarray(np.abs(np.diff(trail, axis=-2)).sum(-2))


@dataclass(frozen=True, eq=False)
class Gears:
    """The gears' parameters, with an entry for each servo. Only a pair has `couplings`."""

    reference_posture: Array
    curvature: Array
    half_backlash: Array
    creep: Array  # set-points gained for each one travelled: a stepper that loses steps
    lean: Array  # half the backlash whose side gravity picks
    zero: Array  # how far a horn has slipped
    couplings: Array  # each joint's share of the other's servo
    balance: Array  # (2, servos): the head tips over somewhere between these two s
    travelled: Array  # each servo's path length so far

    @cached_property
    def mixing(self) -> Array:
        """The matrix (servos, servos) with ones on its diagonal and the `couplings` off it."""
        mixing = np.eye(len(self.reference_posture))
        if self.couplings.size:
            mixing[0, 1], mixing[1, 0] = self.couplings
        return mixing

    @cached_property
    def unmixing(self) -> Array:
        return np.linalg.inv(self.mixing)

    def shafts(self, trail: Array) -> tuple[Array, Array]:
        """Returns the shafts (..., servos) after trails (..., rows, servos), and their sides.

        A joint x stands still until its set-point u is further off than half the backlash b:

            x <- u + side b,    side = sign(x - u),    if |x - u| > b

        The side is 0 for a joint that has not been pushed yet. A negative b is applied only at the
        end, so that the result stays linear in it.
        """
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
        """Returns the range (..., servos) that each joint's set-points cover in a trail."""
        return np.asarray(np.ptp(trail @ self.mixing.T, axis=-2))

    def run(self, trail: Array) -> Array:
        """Returns how far (..., servos) each joint has come since it last reversed."""
        steps = np.diff(trail @ self.mixing.T, axis=-2)[..., ::-1, :]
        net = np.abs(steps.cumsum(-2))
        length = np.abs(steps).cumsum(-2)
        return np.asarray((net * (net >= _STRAIGHT * length)).max(-2))

    def set_points(self, wanted: Array, standing: Array) -> Array:
        """Returns the set-points (servos,) that bring shafts from `standing` to `wanted`.

        Each joint must cross its backlash on the way. With the move m = wanted - standing:

            set-points = wanted + mixing^-1 (sign(mixing m) half_backlash) - creep |m|
        """
        directions = np.sign(self.mixing @ (wanted - standing))
        crept = self.creep * np.abs(wanted - standing)
        return np.asarray(wanted + self.unmixing @ (directions * self.half_backlash) - crept)

    def mixed(self, shafts: Array) -> Array:
        """Returns s = mixing (shafts - reference + creep travelled), for shafts (..., servos)."""
        return np.asarray(self._crept(shafts) @ self.mixing.T)

    def tipped(self, s: Array) -> Array:
        """Returns the side (..., servos) to which the head leans at s.

        It is -1 below the balance interval, 1 above it, and linear within it.
        """
        low, high = self.balance
        return np.asarray(((2 * s - low - high) / (high - low + 1e-12)).clip(-1, 1))

    def turns(self, shafts: Array) -> Array:
        """Returns q = s + curvature s^2 + lean tipped(s) + zero, for shafts (..., servos)."""
        s = self.mixed(shafts)
        return np.asarray(s + self.curvature * s**2 + self.lean * self.tipped(s) + self.zero)

    def jacobians(self, shafts: Array, side: Array, by_q: Array) -> tuple[Array, Array]:
        """Returns dy / d shafts (..., m, servos) and dy / d parameters (..., m, gears).

        `by_q` is dy / dq (..., m, servos), for any y. The parameters are `Layout.gears`.
        """
        s = self.mixed(shafts)[..., None, :]
        by_s = by_q * (1 + 2 * self.curvature * s)
        by_shafts = by_s @ self.mixing
        by_parameters = (
            by_q * s**2,  # curvature
            by_s * side[..., None, :],  # half_backlash
            by_shafts * self.travelled[..., None, :],  # creep
            by_q * self.tipped(s),  # lean
            by_q,  # zero
            (by_s * self._crept(shafts)[..., None, ::-1])[..., : self.couplings.size],  # couplings
        )
        return by_shafts, np.concatenate(by_parameters, -1)

    def _crept(self, shafts: Array) -> Array:
        return np.asarray(shafts - self.reference_posture + self.creep * self.travelled)
