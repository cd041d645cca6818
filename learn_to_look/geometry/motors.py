"""The motors: from set-points to the camera's rotation.

    R_world_camera = Exp(o q0 a0) Exp(q1 a1) Exp((1 - o) q0 a0),    q = s + curvature s^2

The world is the camera's frame at the reference posture. a0 and a1 are the axes, scaled by their
gains, and s is where the shafts stand behind the gears, counted from the reference. The order o
is 1 when servo 0 carries servo 1 and 0 the other way round; letting it lie between the two makes
"which carries which" one more number of the Gaussian posterior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import exp, right_jacobian

MOTOR_NAMES = (
    "axis0_x", "axis0_y", "axis0_z", "axis1_x", "axis1_y", "axis1_z",
    "curvature0", "curvature1", "half_backlash0", "half_backlash1", "order",
)  # fmt: skip

TRAIL_LENGTH = 8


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


@dataclass(frozen=True)
class Kinematics:
    """The camera's rotation, and how it turns in its own frame when something changes."""

    R_world_camera: Array  # (..., 3, 3)
    by_parameters: Array  # (..., 3, 11)
    by_shafts: Array  # (..., 3, 2)
    engaged: Array  # (..., 2): False while a gear has never touched either side of its play
    run: Array | float = np.inf  # (..., 2): how far each servo has come since it last turned round


@dataclass(frozen=True, eq=False)
class Motors:
    """Motors with parameters in the order of `MOTOR_NAMES`, in the set-points' own unit."""

    parameters: Array
    reference_posture: Array

    @property
    def axes(self) -> Array:
        return self.parameters[:6].reshape(2, 3)

    @property
    def gains(self) -> Array:
        """Radians for each unit of set-point."""
        gains: Array = np.linalg.norm(self.axes, axis=1)
        return gains

    @property
    def half_backlash(self) -> Array:
        return self.parameters[8:10]

    @property
    def carrier(self) -> int:
        """The servo that carries the other one, or the only one that has moved."""
        if not self.gains.all():
            return int(self.gains.argmax())
        return int(self.parameters[10] < 0.5)

    def shafts(self, trail: Array) -> tuple[Array, Array]:
        """Where the shafts stand after a trail, and the derivative by the half backlash."""
        play = np.maximum(self.half_backlash, 0)
        shafts = trail[..., 0, :]
        side = np.zeros_like(shafts)
        for step in range(1, trail.shape[-2]):
            gap = shafts - trail[..., step, :]
            pushed = np.abs(gap) > play
            side = np.where(pushed, np.sign(gap), side)
            shafts = np.where(pushed, trail[..., step, :] + side * play, shafts)
        return shafts + side * (self.half_backlash - play), side

    def after(self, trail: Array) -> Kinematics:
        """The kinematics at the end of one trail, or of a stack of them."""
        run = np.abs(trail[..., -1, :] - trail[..., -2, :])
        return replace(self.at(*self.shafts(trail)), run=run)

    def at(self, shafts: Array, side: Array | None = None) -> Kinematics:
        """The kinematics at given shaft positions, with the gears on `side` of their play."""
        side = np.zeros_like(shafts) if side is None else side
        travel = shafts - self.reference_posture
        curvature, order = self.parameters[6:8], self.parameters[10]
        q = travel + curvature * travel**2
        axis0, axis1 = self.axes
        amounts = q[..., [0, 1, 0]] * (order, 1, 1 - order)
        turns = amounts[..., None] * self.axes[[0, 1, 0]]
        first, second, third = np.moveaxis(exp(turns), -3, 0)
        by_turns = np.moveaxis(right_jacobian(turns) * amounts[..., None, None], -3, 0)
        later = second @ third
        R_world_camera = first @ later
        carried0 = axis0 @ later
        by_q = np.stack([order * carried0 + (1 - order) * axis0, axis1 @ third], -1)
        by_shafts = by_q * (1 + 2 * curvature * travel)[..., None, :]
        columns = [
            transposed(later) @ by_turns[0] + by_turns[2],
            transposed(third) @ by_turns[1],
            by_q * travel[..., None, :] ** 2,
            by_shafts * side[..., None, :],
            (q[..., :1] * (carried0 - axis0))[..., None],
        ]
        return Kinematics(R_world_camera, np.concatenate(columns, -1), by_shafts, side != 0)
