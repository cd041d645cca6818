"""A base that does not stand still: each keyframe is shifted from where the motors put it."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.spherical.graph.variables import Terms, Values

_SHIFT_M = 0.02  # one sigma: a base that moves much further leaves no picture in its place


class BaseFactor:
    def linearise(self, values: Values) -> Terms:
        residuals = values.shifts / _SHIFT_M
        jacobians = np.broadcast_to(np.eye(3) / _SHIFT_M, (len(residuals), 3, 3))
        cost = (residuals**2).sum() / 2 + residuals.size * np.log(_SHIFT_M)
        return Terms.of(cost, np.zeros(0, int), values.shift_entries, residuals, jacobians)
