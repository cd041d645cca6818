"""Planning with the paper's model. It explores by Brownian motion, and its noise is given."""

import numpy as np
from scipy.optimize import least_squares

from learn_to_look.estimation.planar.belief import PlanarBelief
from learn_to_look.estimation.results import Coverage, Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.planner import REACHED_PX, Planner
from learn_to_look.planning.targets import Aim, Target

PAPER_FIXATIONS = 400  # after which the planar mosaic counts as complete
_TYPICAL_MOVE = 0.1  # of each servo's range
_INSIDE = 1e-6  # of the range: the solver must start strictly within its bounds


class PlanarPlanner(Planner[PlanarBelief]):
    """The planner for the planar model. It measures progress by the number of fixations."""

    usual_fixations = 150

    def aim(self, gaze: Gaze, target: Target) -> Aim:
        belief = self.belief
        span = np.ptp(self.limits, axis=1)
        low, high = self.limits.T
        direction = target.seen_from(np.zeros(3))

        def residual_px(posture: Array) -> Array:
            return np.asarray(belief.pixel(belief.follow(gaze, posture), direction) - belief.middle)

        start = gaze.posture.clip(low + _INSIDE * span, high - _INSIDE * span)
        fit = least_squares(residual_px, start, bounds=(low, high), x_scale=span)
        expected = belief.follow(gaze, fit.x)
        shortfall_px = float(np.linalg.norm(fit.fun))
        gaze_sigma_px = np.sqrt(np.trace(expected.covariance)) / belief.scale
        sigma_px = float(np.hypot(gaze_sigma_px, shortfall_px))
        return Aim(fit.x, shortfall_px < REACHED_PX, sigma_px, sigma_px / belief.focal_px, expected)

    def mosaic_share(self, coverage: Coverage) -> float:
        return min(coverage.fixations / PAPER_FIXATIONS, 1.0)

    def _misses(self, coverage: Coverage, postures: Array) -> tuple[Array, Array]:
        belief = self.belief
        _, covariance = belief.tau(_TYPICAL_MOVE * np.ptp(self.limits, axis=1))
        to_rad = np.full(postures.shape[:-1], 1 / belief.scale / belief.focal_px)
        return np.sqrt(np.trace(covariance)) * to_rad, np.sqrt(2 * belief.motor_variance) * to_rad

    def _fraction(self, coverage: Coverage, goal_over_miss: float, needs_floor: bool) -> float:
        return coverage.fixations / self.usual_fixations
