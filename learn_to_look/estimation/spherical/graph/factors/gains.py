"""A gain that the user has stated: the length of each axis, whatever its direction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.spherical.graph.variables import Terms, Values
from learn_to_look.geometry.arrays import unit

_SIGMA = 0.25  # as a share: hobby servos are this far off their data sheets
_CAUCHY_CHI2 = 4.0  # the squared residual at which its weight is a half


@dataclass(frozen=True)
class GainFactor:
    """A Cauchy prior on the length of each joint's axis (3,).

    r = (|axis| / nominal - 1) / sigma,    cost = c / 2 sum(log(1 + r^2 / c))
    """

    nominal: float  # radians for each unit of set-point

    def linearise(self, values: Values) -> Terms:
        entries = np.r_[values.head.layout.axes].reshape(-1, 3)
        axes = values.head.mean[entries] / self.nominal
        residuals = (np.linalg.norm(axes, axis=1, keepdims=True) - 1) / _SIGMA
        root_weights = (1 + residuals**2 / _CAUCHY_CHI2) ** -0.5
        jacobians = (root_weights * unit(axes) / self.nominal / _SIGMA)[:, None]
        cost = -_CAUCHY_CHI2 * np.log(root_weights).sum()
        return Terms.of(cost, np.zeros(0, int), entries, root_weights * residuals, jacobians)
