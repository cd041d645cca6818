"""The far side of a room is some metres off, and never beyond infinity.

A lens that is further ahead of the pivot, a shorter focal length and every inverse depth greater by
the same amount give the same pictures. Without metres, this is what chooses among them.
"""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.spherical.graph.factors.landmarks import LandmarkFactor
from learn_to_look.estimation.spherical.graph.variables import Terms, Values

_FAR = 0.7  # the far side's inverse depth, over that of the distance that the user has stated
_SIGMA = 0.35  # of that ratio


class FarSideFactor:
    """A prior on the mean d of the far landmarks, with one residual.

        r = ((1 + d) inverse_depth / stated_inverse_depth - far) / sigma,    cost = r^2 / 2

    It comes after the `landmarks` in a graph, since it uses their expansions.
    """

    def __init__(
        self, landmarks: LandmarkFactor, values: Values, stated_inverse_depth: float
    ) -> None:
        self._landmarks = landmarks
        self._stated_inverse_depth = stated_inverse_depth
        self.shares = landmarks.far_side(values.head)

    def linearise(self, values: Values) -> Terms:
        head = values.head
        depth, jacobian = self._landmarks.mean_depth(values, self.shares)
        jacobian[head.layout.inverse_depth] += 1 + depth
        scale = head.inverse_depth / self._stated_inverse_depth / _SIGMA
        residual = np.array([[(1 + depth) * scale - _FAR / _SIGMA]])
        entries = np.arange(values.size)
        no_own = np.zeros((1, 0), int)
        return Terms.of(
            residual.item() ** 2 / 2, entries, no_own, residual, scale * jacobian[None, None]
        )
