"""A base that has not always stood still: a keyframe is shifted from where the motors put it."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.spherical.graph.variables import Terms, Values

_SHIFT_M = 0.02  # one sigma: a base that moves much further leaves no picture in its place
_STILL_M = 1e-5  # one sigma of a shift that is held


class BaseFactor:
    """The prior of the shifts (k, 3). Only the first `moving` keyframes are free to shift.

    cost = sum(|shift / sigma|^2 / 2 + 3 log sigma)
    """

    def __init__(self, moving: int) -> None:
        self._moving = moving

    def linearise(self, values: Values) -> Terms:
        sigmas = np.full((len(values.shifts), 1), _STILL_M)
        sigmas[: self._moving] = _SHIFT_M
        residuals = values.shifts / sigmas
        jacobians = np.eye(3) / sigmas[..., None]
        cost = (residuals**2).sum() / 2 + 3 * np.log(sigmas).sum()
        return Terms.of(cost, np.zeros(0, int), values.shift_entries, residuals, jacobians)
