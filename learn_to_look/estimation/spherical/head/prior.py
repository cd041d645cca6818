"""What is assumed before the pictures speak. It is wide enough for any pan-tilt camera."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from learn_to_look.estimation.spherical.belief import (
    AXES,
    BACKLASH,
    CURVATURE,
    NAMES,
    ORDER,
    SIDEWAYS_OFFSET,
    SphericalBelief,
)
from learn_to_look.geometry.arrays import Array
from learn_to_look.settings import Settings

_VIEW_RAD = np.radians(50)
_TRAVEL_RAD = 4.0  # one sigma of each component of an axis, over the range of its servo
_NOISE_RAD = np.radians([0.1, 0.1, 0.02])
_HALF_BACKLASH_RAD = np.radians([0.15, 0.35])  # mean and sigma
# Many heads have next to none of these, and some have plenty: one sigma of each kind.
_CURVATURE_PER_RAD = np.array([0.001, 0.03])
_OFFSET_SHARE = np.array([0.0005, 0.02])
_AXES_KNOWN = 0.03


@dataclass(frozen=True, eq=False)
class Prior:
    """A Gaussian over the parameters, and a belief in each gain's size whatever its direction.

    `borrowed` says that the Gaussian is an earlier posterior, and so needs no adapting.
    """

    mean: Array
    covariance: Array
    gains: Array  # radians for each unit of set-point; 0 if unknown
    gain_doubt: Array  # one sigma, as a share
    noise_variances: Array
    noise_samples: Array
    span: Array
    borrowed: bool = False

    @classmethod
    def ignorant(cls, size: tuple[int, int], span: Array, settings: Settings) -> Prior:
        side, nominal = max(size), abs(settings.nominal_gain)
        middle = (np.array(size) - 1) / 2
        offset = np.array(settings.lens_offset_m) / settings.scene_distance_m
        mean = np.zeros(len(NAMES))
        mean[:8] = np.log(side / 2 / np.tan(_VIEW_RAD / 2)), *middle, 0, 0, *offset
        mean[ORDER] = 0.5
        axis = np.full(2, nominal) if nominal else _TRAVEL_RAD / span
        # Forward offset and focal length look alike, so only the user can tell them apart.
        lens = [0.7, 0.02 * side, 0.02 * side, 0.2, 0.1, 0.01, 0.01, 1e-5]
        sigmas = np.r_[lens, axis.repeat(3), 0.02 / span, 0.002 * span, 0.5]
        gains, sigma = np.full(2, nominal), np.full(2, 0.25)
        return cls(mean, np.diag(sigmas**2), gains, sigma, _NOISE_RAD**2, np.ones(3), span)

    def inheriting(self, belief: SphericalBelief) -> Prior:
        """For a new mosaic with the same head."""
        return replace(
            self,
            mean=belief.mean,
            covariance=belief.covariance,
            gains=np.zeros(2),
            noise_variances=belief.noise_variances,
            noise_samples=np.minimum(belief.noise_samples, 20),
            borrowed=True,
        )

    def remounted(self, belief: SphericalBelief) -> Prior:
        """For the same camera and servos, put together another way."""
        gains, inherited = belief.motors.gains, self.inheriting(belief)
        mean, covariance = belief.mean.copy(), belief.covariance.copy()
        mean[AXES], covariance[AXES], covariance[:, AXES] = 0, 0, 0
        covariance[AXES, AXES] = np.diag(gains.repeat(3) ** 2)
        sigma = np.full(2, 0.005)
        return replace(inherited, mean=mean, covariance=covariance, gains=gains, gain_doubt=sigma)

    def adapted(self, belief: SphericalBelief) -> Prior:
        """This prior, given the posterior that it led to.

        Backlash and curvature are known in radians, so their scale follows the gains. Order,
        curvature and offset each have two kinds, and the data's own verdict weighs those.
        """
        if self.borrowed:
            return self
        mean, variances = self.mean.copy(), np.diag(self.covariance).copy()
        precision = np.maximum(1 / np.diag(belief.covariance) - 1 / variances, 1e-6 / variances)
        pull = (belief.mean - mean) / np.diag(belief.covariance)  # (data's mean - ours) precision

        def blend(index: slice, sigmas: Array) -> Array:
            kinds, known = sigmas**2, precision[index, None]
            evidence = pull[index, None] ** 2 / (known + 1 / kinds) - np.log1p(known * kinds)
            plenty = expit((evidence[:, 1] - evidence[:, 0]) / 2)
            blended: Array = kinds[..., 0] + plenty * kinds[..., 1]
            return blended

        gains = np.maximum(belief.motors.gains, 0.3 / self.span)
        variances[CURVATURE] = blend(CURVATURE, gains[:, None] * _CURVATURE_PER_RAD)
        variances[SIDEWAYS_OFFSET] = blend(SIDEWAYS_OFFSET, _OFFSET_SHARE)
        first_carries = 0.5  # until both axes are known, the order can stand in for their errors
        if belief.axis_sigma.max() < _AXES_KNOWN:
            first_carries = expit(pull[ORDER] + (mean[ORDER] - 0.5) * precision[ORDER])
        mean[ORDER], variances[ORDER] = first_carries, first_carries * (1 - first_carries) + 1e-6
        mean[BACKLASH] = _HALF_BACKLASH_RAD[0] / gains * (belief.axis_sigma < 0.5)
        variances[BACKLASH] = (_HALF_BACKLASH_RAD[1] / gains) ** 2
        return replace(self, mean=mean, covariance=np.diag(variances))

    def normal_equations(self, parameters: Array) -> tuple[Array, Array]:
        """The Hessian and the gradient of the negative log prior."""
        hessian = np.linalg.inv(self.covariance)
        gradient = hessian @ (parameters - self.mean)
        for servo, axis in enumerate(parameters[AXES].reshape(2, 3)):
            gain, expected = np.linalg.norm(axis), self.gains[servo]
            if gain > 0.2 * expected > 0:
                rows = slice(AXES.start + 3 * servo, AXES.start + 3 * servo + 3)
                slope = axis / gain / (expected * self.gain_doubt[servo])
                hessian[rows, rows] += np.outer(slope, slope)
                gradient[rows] += slope * (gain / expected - 1) / self.gain_doubt[servo]
        return hessian, gradient
