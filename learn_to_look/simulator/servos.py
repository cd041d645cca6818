"""The servos and their gears: from set-points to the angles that the joints really take."""

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.simulator._types import Array
from learn_to_look.simulator.spec import HeadSpec


class Servos:
    """Everything is in servo order and radians. An encoder sees `shafts` and nothing more."""

    def __init__(self, spec: HeadSpec, rng: np.random.Generator, posture: ArrayLike) -> None:
        self._spec = spec
        self._rng = rng
        self._gain = np.array(spec.gain)
        self._curvature = np.array(spec.curvature)
        self._backlash = np.radians(spec.backlash_deg) / 2
        self._mixing = np.array(spec.mixing or np.eye(len(self._gain)))
        self._lost = np.zeros(len(self._gain))  # set-points that the shafts have failed to turn
        self.shafts = self.to_tick(posture)
        self.dead = np.zeros(len(self._gain), bool)  # a dead servo stays where it is
        self.horn_offsets = np.zeros(len(self._gain))  # of each joint on its shaft
        self._gears, self._jitter = self._respond(self.shafts), np.zeros(len(self._gain))
        # Drawn ahead, so that a move can be rehearsed with the luck that it will really have.
        self._next_jitter = self._draw_jitter()

    @property
    def angles(self) -> Array:
        """The joints' true angles."""
        return np.asarray(self._gears + self._sag(self._gears) + self._jitter + self.horn_offsets)

    def to_tick(self, posture: ArrayLike) -> Array:
        """The nearest shaft positions that the servos can hold."""
        posture = np.array(posture, float)
        if posture.shape != self._gain.shape or not np.isfinite(posture).all():
            raise ValueError(f"a posture is {len(self._gain)} finite set-points, not {posture}")
        tick = np.radians(self._spec.tick_deg)
        return np.rint(posture / tick) * tick if tick else posture

    def turn(self, shafts: Array) -> None:
        """Turn straight to these shaft positions."""
        shafts = np.where(self.dead, self.shafts, shafts)
        self._gears, self._jitter = self._outcome(shafts)
        self._lost = self._lost_at(shafts)
        self.shafts, self._next_jitter = shafts, self._draw_jitter()

    def rehearse(self, posture: ArrayLike) -> Array:
        """The angles at which a move to `posture` would end."""
        gears, jitter = self._outcome(self.to_tick(posture))
        return np.asarray(gears + self._sag(gears) + jitter + self.horn_offsets)

    def nominal_angles(self, posture: ArrayLike) -> Array:
        """The angles of a posture without ticks, backlash or jitter."""
        return np.asarray(self._respond(np.asarray(posture, float)) + self.horn_offsets)

    def posture_for(self, angles: Array) -> Array:
        """The set-points that bring the joints from here to `angles`, taking up the play."""
        gears = angles - self.horn_offsets
        gears = gears - self._sag(gears)
        motor = gears + np.sign(gears - self._gears) * self._backlash
        linear = np.linalg.solve(self._mixing, motor) / self._gain
        # The root of s + curvature * s^2 = linear, in the form that allows no curvature.
        root = np.sqrt(np.maximum(1 + 4 * self._curvature * linear, 0))
        turned = 2 * linear / (1 + root)
        return np.asarray(turned + self._lost_at(turned + self._lost))

    def _outcome(self, shafts: Array) -> tuple[Array, Array]:
        motor = self._respond(shafts - self._lost_at(shafts))
        gears = np.clip(self._gears, motor - self._backlash, motor + self._backlash)
        return gears, np.where(shafts == self.shafts, self._jitter, self._next_jitter)

    def _respond(self, shafts: Array) -> Array:
        return np.asarray(self._gain * (shafts + self._curvature * shafts**2) @ self._mixing.T)

    def _lost_at(self, shafts: Array) -> Array:
        lost = self._lost.copy()
        lost[0] += self._spec.lost_steps * max(shafts[0] - self.shafts[0], 0)
        return lost

    def _sag(self, gears: Array) -> Array:
        sag = np.zeros(len(gears))
        side = np.sign(gears[-1] - self._spec.balance_rad)
        sag[-1] = side * np.radians(self._spec.gravity_backlash_deg) / 2
        return sag

    def _draw_jitter(self) -> Array:
        return self._rng.normal(0, np.radians(self._spec.jitter_deg), len(self._gain))
