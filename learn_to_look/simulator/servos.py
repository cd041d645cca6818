"""The servos and their gears: from set-points to the angles that the joints really take."""

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec


class Servos:
    """A head's servos, with ticks, nonlinear gears, backlash, jitter and lost steps.

    Everything is in servo order and radians. An encoder sees `shafts` and nothing more.
    """

    def __init__(self, spec: HeadSpec, rng: np.random.Generator, posture: ArrayLike) -> None:
        self._spec = spec
        self._rng = rng
        self._gain = np.array(spec.gain)
        self._curvature = np.array(spec.curvature)
        self._backlash = np.radians(spec.backlash_deg) / 2  # to either side
        self._mixing = np.array(spec.mixing or np.eye(len(self._gain)))
        self._lost = np.zeros(len(self._gain))  # set-points that the shafts have failed to turn
        self.shafts = self.to_tick(posture)
        self.dead = np.zeros(len(self._gain), bool)  # a dead servo stays where it is
        self.horn_offsets = np.zeros(len(self._gain))  # of each joint on its shaft
        self._gears = self._motor_angles(self.shafts)  # the angles on the far side of the backlash
        self._jitter = np.zeros(len(self._gain))
        # Drawn ahead, so that a move can be rehearsed with the jitter that it will really have.
        self._next_jitter = self._draw_jitter()

    @property
    def angles(self) -> Array:
        """The joints' true angles."""
        return self._joint_angles(self._gears, self._jitter)

    def to_tick(self, posture: ArrayLike) -> Array:
        """Returns the nearest shaft positions that the servos can hold."""
        posture = np.array(posture, float)
        if posture.shape != self._gain.shape or not np.isfinite(posture).all():
            raise ValueError(f"a posture is {len(self._gain)} finite set-points, not {posture}")
        tick = np.radians(self._spec.tick_deg)
        return np.rint(posture / tick) * tick if tick else posture

    def turn(self, shafts: Array) -> None:
        """Turns straight to these shaft positions."""
        shafts = np.where(self.dead, self.shafts, shafts)
        self._gears, self._jitter = self._after_move(shafts)
        self._lost = self._lost_at(shafts)
        self.shafts = shafts
        self._next_jitter = self._draw_jitter()

    def rehearse(self, posture: ArrayLike) -> Array:
        """Returns the angles at which a move to `posture` would end, without moving."""
        gears, jitter = self._after_move(self.to_tick(posture))
        return self._joint_angles(gears, jitter)

    def nominal_angles(self, posture: ArrayLike) -> Array:
        """Returns the angles of a posture without ticks, backlash or jitter."""
        return np.asarray(self._motor_angles(np.asarray(posture, float)) + self.horn_offsets)

    def posture_for(self, angles: Array) -> Array:
        """Returns the set-points that bring the joints from here to `angles`, despite backlash."""
        gears = angles - self.horn_offsets
        gears = gears - self._sag(gears)
        motor = gears + np.sign(gears - self._gears) * self._backlash
        linear = np.linalg.solve(self._mixing, motor) / self._gain
        # The root of s + curvature * s^2 = linear, in the form that holds at zero curvature too.
        root = np.sqrt(np.maximum(1 + 4 * self._curvature * linear, 0))
        turned = 2 * linear / (1 + root)
        return np.asarray(turned + self._lost_at(turned + self._lost))

    def _joint_angles(self, gears: Array, jitter: Array) -> Array:
        return np.asarray(gears + self._sag(gears) + jitter + self.horn_offsets)

    def _after_move(self, shafts: Array) -> tuple[Array, Array]:
        """Returns the gears' angles and the jitter that a move to these shaft positions leaves."""
        motor = self._motor_angles(shafts - self._lost_at(shafts))
        gears = np.clip(self._gears, motor - self._backlash, motor + self._backlash)
        return gears, np.where(shafts == self.shafts, self._jitter, self._next_jitter)

    def _motor_angles(self, shafts: Array) -> Array:
        """Returns the joint angles that gain, curvature and mixing give, before backlash."""
        return np.asarray(self._gain * (shafts + self._curvature * shafts**2) @ self._mixing.T)

    def _lost_at(self, shafts: Array) -> Array:
        """Returns the total of lost steps after a move to these shaft positions."""
        lost = self._lost.copy()
        lost[0] += self._spec.lost_steps * max(shafts[0] - self.shafts[0], 0)
        return lost

    def _sag(self, gears: Array) -> Array:
        """Returns what gravity adds: the last joint rests on the side that it leans to."""
        sag = np.zeros(len(gears))
        side = np.sign(gears[-1] - self._spec.balance_rad)
        sag[-1] = side * np.radians(self._spec.gravity_backlash_deg) / 2
        return sag

    def _draw_jitter(self) -> Array:
        return self._rng.normal(0, np.radians(self._spec.jitter_deg), len(self._gain))
