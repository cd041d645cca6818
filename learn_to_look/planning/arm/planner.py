"""An arm's planner. It aims as a head's does."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Coverage, Regard
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.arm import exploring
from learn_to_look.planning.planner import Progress, check_accuracy
from learn_to_look.planning.spherical.planner import SphericalPlanner

_GOOD_SIGMA_RAD, _GOOD_SIGMA_M = np.radians(0.1), 0.001  # of the mount
_FEWEST_FIXATIONS, _MOST_FIXATIONS = 16, 32  # beyond these, the servos' noise leaves little to gain
_CHECK_MOVES = 7


class ArmPlanner(SphericalPlanner):
    belief: ArmBelief
    usual_fixations = 36

    def progress(self, coverage: Coverage, accuracy_rad: float = 0.0) -> Progress:
        """The miss is that of a look at a point, from where the arm has been."""
        check_accuracy(accuracy_rad)
        belief = self.belief
        fixations = coverage.fixations
        postures = coverage.postures if len(coverage.postures) else 0 * self.limits.T
        noise = belief.noise(belief.motors.at(postures, np.ones_like(postures)))
        floor_rad = float(np.sqrt(np.trace(noise[:, :2, :2], axis1=1, axis2=2).mean()))
        parallax_rad = belief.mount_sigma_m * belief.inverse_depth
        miss_rad = min(
            float(np.linalg.norm([floor_rad, belief.mount_sigma_rad, parallax_rad])), np.pi
        )
        sigmas = belief.mount_sigma_rad / _GOOD_SIGMA_RAD, belief.mount_sigma_m / _GOOD_SIGMA_M
        fraction = min(fixations / _FEWEST_FIXATIONS, 1 / max(sigmas))
        fraction = max(fraction, fixations / _MOST_FIXATIONS)
        if accuracy_rad:
            fraction = accuracy_rad / miss_rad
        done = belief.calibrated and fraction >= 1
        obstacle = "" if done else self._obstacle(coverage, accuracy_rad or np.inf, floor_rad)
        return Progress(miss_rad, floor_rad, 1.0 if done else min(fraction, 0.99), done, obstacle)

    def field_of_regard(self) -> Regard | None:
        return None

    def mosaic_share(self, coverage: Coverage) -> float:
        """An arm has no mosaic to fill, so it has seen enough once it is calibrated."""
        return self.progress(coverage).fraction

    def preview(self, start: Array, rng: np.random.Generator, count: int) -> list[Array]:
        """Returns the postures that it would explore, if the pictures taught it nothing."""
        empty = np.zeros((0, len(start)))
        postures = [start]
        coverage = Coverage(empty, empty, empty, empty, empty)
        for _ in range(count):
            coverage = replace(coverage, postures=np.array(postures))
            postures.append(self._explore(coverage, postures[-1], self.limits, rng, "calibrate"))
        return postures[1:]

    def check_postures(self, start: Array) -> list[Array]:
        return [*self.preview(start, np.random.default_rng(0), _CHECK_MOVES), start]

    def _explore(
        self, coverage: Coverage, posture: Array, within: Array, rng: np.random.Generator, goal: str
    ) -> Array:
        assert self.clearance
        return exploring.next_posture(self.belief, coverage, posture, within, self.clearance, rng)
