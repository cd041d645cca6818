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

# The mount is known well enough at these sigmas:
_GOOD_SIGMA_RAD = np.radians(0.1)
_GOOD_SIGMA_M = 0.001
_MIN_FIXATIONS = 16
_MAX_FIXATIONS = 32  # beyond these, the servos' noise leaves little to gain
_CHECK_MOVES = 7


class ArmPlanner(SphericalPlanner):
    """The planner for a camera on an arm. It explores to learn the camera's mount."""

    belief: ArmBelief
    usual_fixations = 36

    def progress(self, coverage: Coverage, accuracy_rad: float = 0.0) -> Progress:
        """Returns the progress. The miss is that of a look at a point, from where it has been."""
        check_accuracy(accuracy_rad)
        belief = self.belief
        postures = coverage.postures if len(coverage.postures) else np.zeros_like(self.limits.T)
        noise = belief.noise(belief.motors.at(postures, np.ones_like(postures)))
        floor_rad = float(np.sqrt(np.trace(noise[:, :2, :2], axis1=1, axis2=2).mean()))
        parallax_rad = belief.mount_sigma_m * belief.inverse_depth
        errors_rad = [floor_rad, belief.mount_sigma_rad, parallax_rad]
        miss_rad = min(float(np.linalg.norm(errors_rad)), np.pi)
        fraction = accuracy_rad / miss_rad if accuracy_rad else self._mount_fraction(coverage)
        done = belief.calibrated and fraction >= 1
        goal_rad = accuracy_rad or np.inf
        return self._progress(coverage, miss_rad, floor_rad, goal_rad, fraction, done)

    def field_of_regard(self) -> Regard | None:
        return None

    def mosaic_share(self, coverage: Coverage) -> float:
        """Returns the calibration's progress, since an arm has no mosaic to fill."""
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

    def _mount_fraction(self, coverage: Coverage) -> float:
        """Returns how far the mount is learned: 1 or more if it is enough."""
        belief = self.belief
        excess = max(belief.mount_sigma_rad / _GOOD_SIGMA_RAD, belief.mount_sigma_m / _GOOD_SIGMA_M)
        fraction = min(coverage.fixations / _MIN_FIXATIONS, 1 / excess)
        return float(max(fraction, coverage.fixations / _MAX_FIXATIONS))

    def _explore(
        self, coverage: Coverage, posture: Array, within: Array, rng: np.random.Generator, goal: str
    ) -> Array:
        assert self.clearance
        return exploring.next_posture(self.belief, coverage, posture, within, self.clearance, rng)
