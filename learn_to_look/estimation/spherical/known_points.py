"""Points whose place on the robot is known, seen at pixels. They fix what pictures cannot.

None is ever dropped. Those seen before the head changed tell of the head as it was, so they go into
the prior once, before that is widened by the change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.known_points import (
    KnownPoint,
    KnownPointFactor,
)
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.graph.solve import Graph, solve
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import rescale
from learn_to_look.geometry.rotations import exp, log

_WRONG_CHI2 = 36.0  # six sigmas from where all the others put it
_TRUST_IN_NOISE = 4  # the samples that a good detector's and a good arm's sigmas count as
_ROUNDS, _SETTLED = 4, 1.2  # of fitting their noise, until it grows by less


@dataclass(frozen=True, eq=False)
class _Verdict:
    """A belief given some points, and how each would be missed were it left out."""

    belief: SphericalBelief
    widening: float  # of their noise
    chi2: Array
    misses_px: Array


class KnownPoints:
    """They are a graph of their own, whose prior is the belief that the pictures give."""

    def __init__(self, points: Sequence[KnownPoint] = ()) -> None:
        self.all = list(points)
        self._last: tuple[SphericalBelief, SphericalBelief, dict[int, float]] | None = None

    def given(self, belief: SphericalBelief, prior: Prior) -> SphericalBelief:
        """Those that the belief's prior has not learned from."""
        return self._solved(belief, prior)[0]

    def add(
        self, belief: SphericalBelief, prior: Prior, gaze: Gaze, pixel: Array, point: Array
    ) -> str:
        """Says how things stand. A ValueError names this point if it is the wrong one."""
        error = log(belief.motors.after(gaze.trail).R_world_camera.T @ exp(gaze.pose))
        self.all, self._last = (
            [*self.all, KnownPoint(point, pixel, gaze.trail, error, gaze.covariance)],
            None,
        )
        wrong, count = self._solved(belief, prior)[1], len(self.all)
        complaints = {
            index: "point {} ({:.3f}, {:.3f}, {:.3f}) at pixel ({:.0f}, {:.0f})".format(
                index + 1, *self.all[index].point, *self.all[index].pixel
            )
            + f" is {np.degrees(off_rad):.1f} degrees from where the URDF and the other points put"
            " it, and is not used"
            for index, off_rad in wrong.items()
        }
        if count - 1 in complaints:
            raise ValueError(complaints[count - 1])
        return "; ".join(
            [f"{count - len(wrong)} of {count} known points are used", *complaints.values()]
        )

    def learned_by(self, prior: Prior, head: SphericalBelief) -> Prior:
        """A later stay's prior, with the points from before that stay in it."""
        if not prior.learned or prior.points_learned == prior.points_before:
            return prior
        before = replace(head, mean=prior.learned.mean, covariance=prior.learned.covariance)
        after = _given(before, self.all, range(prior.points_learned, prior.points_before))[0]
        learned = Gaussian(after.mean, after.covariance)
        return replace(prior, learned=learned, points_learned=prior.points_before)

    def rescaled(self, scale: float) -> KnownPoints:
        return KnownPoints([replace(each, pixel=rescale(each.pixel, scale)) for each in self.all])

    def _solved(
        self, belief: SphericalBelief, prior: Prior
    ) -> tuple[SphericalBelief, dict[int, float]]:
        if not (self._last and self._last[0] is belief):
            self._last = (
                belief,
                *_given(belief, self.all, range(prior.points_learned, len(self.all))),
            )
        return self._last[1:]


def _given(
    belief: SphericalBelief, points: Sequence[KnownPoint], chosen: range
) -> tuple[SphericalBelief, dict[int, float]]:
    """The posterior given some points, and for each wrong one by how many radians it is off.

    The wrong ones are found anew each time, since later points may show that an early one was.
    """
    kept, wrong = list(chosen), dict[int, float]()
    while kept:
        verdict = _fit(belief, [points[index] for index in kept])
        worst = int(verdict.chi2.argmax())
        if verdict.chi2[worst] < _WRONG_CHI2:
            return verdict.belief, wrong
        # The others say how good the points are, and a wrong one among them would spoil that.
        others = [points[index] for index in kept if index != kept[worst]]
        if others and verdict.chi2[worst] < _WRONG_CHI2 * _fit(belief, others).widening:
            return verdict.belief, wrong
        wrong[kept.pop(worst)] = float(np.arctan(verdict.misses_px[worst] / belief.focal_px))
    return belief, wrong


def _fit(belief: SphericalBelief, points: Sequence[KnownPoint]) -> _Verdict:
    """With their noise widened as far as their residuals ask. The chi^2 are for the plain noise."""
    prior, head, widening = Gaussian(belief.mean, belief.covariance), belief, 1.0
    for _ in range(_ROUNDS):
        factor, used = KnownPointFactor(points, head, widening), widening
        solution = solve(Graph(Values(head), prior, [factor]))
        head = replace(solution.values.head, covariance=solution.posterior.covariance)
        residuals, jacobians = factor.whitened(head)
        free = np.eye(2) - jacobians @ head.covariance @ transposed(jacobians)
        squares, freedom = used * (residuals**2).sum(), np.einsum("nii->", free)
        widening = max(1.0, (squares + _TRUST_IN_NOISE) / (freedom + _TRUST_IN_NOISE))
        if widening < _SETTLED * used:
            break
    misses = np.linalg.solve(free, residuals[..., None])
    chi2 = used * np.einsum("ni,ni->n", residuals, misses[..., 0])
    return _Verdict(head, widening, chi2, np.linalg.norm(factor.roots @ misses, axis=(1, 2)))
