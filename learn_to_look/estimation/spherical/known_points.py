"""Points whose place on the robot is known, seen at pixels. They fix what pictures cannot.

A sighting of a marker is such a point, but for the marker's place on its link, which is learned.

None is ever dropped. Those seen before the head changed tell of the head as it was, so they go into
the prior once, before that is widened by the change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.known_points import (
    KnownPoint,
    KnownPointFactor,
    Whitened,
)
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import DEPTH_SCALE_SIGMA, Prior
from learn_to_look.estimation.spherical.graph.solve import Graph, solve
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import rescale
from learn_to_look.geometry.rotations import exp, log, spread_of_turns

_WRONG_CHI2 = 36.0  # six sigmas from where all the others put it
_TRUST_IN_NOISE = 4  # the samples that a good detector's and a good arm's sigmas count as
_ROUNDS, _SETTLED = 4, 1.2  # of fitting their noise, until it grows by less
_ANY_PLACE = Gaussian(np.zeros(3), 0.1**2 * np.eye(3))  # of a marker on its link, in metres
_LEAST_READINGS, _SAME_SCALE = 6, 0.03  # of a depth camera, for its scale
_SUSPECTS_ONE_IN = 4  # of the points, at most, are left out to judge the noise by the rest
_MOVED_AFTER = 3  # sightings in a row that are wrong: a false detection does not last so long
_ENOUGH_SIGHTINGS, _ENOUGH_TURN_RAD = 10, np.radians(12)  # RMS, about each of two axes


@dataclass(frozen=True, eq=False)
class _Verdict:
    """A belief given some points, and how each would be missed were it left out."""

    belief: SphericalBelief
    widening: float  # of their noise
    chi2: Array
    misses_px: Array
    markers: list[Gaussian]


class KnownPoints:
    """They are a graph of their own, whose prior is the belief that the pictures give.

    `markers` has the prior of each place that the marker has had, the present one last.
    """

    def __init__(self, points: Sequence[KnownPoint] = (), markers: Sequence[Gaussian] = ()) -> None:
        self.all, self.markers = list(points), list(markers)
        self._last: tuple[SphericalBelief, SphericalBelief, dict[int, float]] | None = None

    def given(self, belief: SphericalBelief, prior: Prior) -> SphericalBelief:
        """Those that the belief's prior has not learned from."""
        return self._solved(belief, prior)[0]

    def add(
        self, belief: SphericalBelief, prior: Prior, gaze: Gaze, pixel: Array, point: Array
    ) -> str:
        """Says how things stand. A ValueError names this point if it is the wrong one."""
        self._append(belief, gaze, pixel, point)
        wrong, count = self._solved(belief, prior)[1], len(self.all)
        complaints = {
            index: "point {} ({:.3f}, {:.3f}, {:.3f}) at pixel ({:.0f}, {:.0f})".format(
                index + 1, *self.all[index].point, *self.all[index].pixel
            )
            + f" is {np.degrees(off_rad):.1f} degrees from where the URDF and the other points put"
            " it, and is not used"
            for index, off_rad in wrong.items()
            if self.all[index].marker < 0
        }
        if count - 1 in complaints:
            raise ValueError(complaints[count - 1])
        return "; ".join(
            [f"{count - len(wrong)} of {count} known points are used", *complaints.values()]
        )

    def add_sighting(
        self,
        belief: SphericalBelief,
        prior: Prior,
        gaze: Gaze,
        pixel: Array,
        T_base_link: Array,
        read_m: float,
    ) -> str:
        """The same for the marker. One that is wrong for a while has been moved."""
        self.markers = self.markers or [_ANY_PLACE]
        marker, news = len(self.markers) - 1, ""
        self._append(belief, gaze, pixel, T_base_link[:3, 3], marker, T_base_link[:3, :3], read_m)
        wrong = self._solved(belief, prior)[1]
        its = [index for index, each in enumerate(self.all) if each.marker == marker]
        if len(its) > _MOVED_AFTER and all(index in wrong for index in its[-_MOVED_AFTER:]):
            its, news = its[-_MOVED_AFTER:], "the marker has been moved; "
            self.markers.append(_ANY_PLACE)
            for index in its:
                self.all[index] = replace(self.all[index], marker=marker + 1)
            self._last = None
            wrong = self._solved(belief, prior)[1]
        if its[-1] in wrong:
            raise ValueError(
                f"the marker is {np.degrees(wrong[its[-1]]):.1f} degrees from where its other"
                " sightings put it, and this one is not used"
            )
        used = np.array([self.all[index].R_base_link for index in its if index not in wrong])
        return f"{news}{len(used)} of {len(its)} sightings are used: {_advice(used)}"

    def _append(
        self, belief: SphericalBelief, gaze: Gaze, pixel: Array, point: Array, *of_marker: Any
    ) -> None:
        error = log(belief.motors.after(gaze.trail).R_world_camera.T @ exp(gaze.pose))
        self.all.append(KnownPoint(point, pixel, gaze.trail, error, gaze.covariance, *of_marker))
        self._last = None

    def learned_by(self, prior: Prior, head: SphericalBelief) -> Prior:
        """A later stay's prior, with the points from before that stay in it."""
        if not prior.learned or prior.points_learned == prior.points_before:
            return prior
        before = replace(head, mean=prior.learned.mean, covariance=prior.learned.covariance)
        after, self.markers, _ = self._given(
            before, range(prior.points_learned, prior.points_before)
        )
        learned = Gaussian(after.mean, after.covariance)
        return replace(prior, learned=learned, points_learned=prior.points_before)

    def rescaled(self, scale: float) -> KnownPoints:
        points = [replace(each, pixel=rescale(each.pixel, scale)) for each in self.all]
        return KnownPoints(points, self.markers)

    def _solved(
        self, belief: SphericalBelief, prior: Prior
    ) -> tuple[SphericalBelief, dict[int, float]]:
        if not (self._last and self._last[0] is belief):
            after, _, wrong = self._given(belief, range(prior.points_learned, len(self.all)))
            self._last = belief, after, wrong
        return self._last[1:]

    def _given(
        self, belief: SphericalBelief, chosen: range
    ) -> tuple[SphericalBelief, list[Gaussian], dict[int, float]]:
        """The posteriors given some points, and for each wrong one by how many radians it is off.

        The wrong ones are found anew each time, since later points may show that an early one was.
        """
        kept, wrong = list(chosen), dict[int, float]()
        while kept:
            verdict = _fit(belief, [self.all[index] for index in kept], self.markers)
            worst = int(verdict.chi2.argmax())
            if verdict.chi2[worst] < _WRONG_CHI2:
                return verdict.belief, verdict.markers, wrong
            if verdict.chi2[worst] < _WRONG_CHI2 * self._widening_of_the_rest(
                belief, kept, verdict
            ):
                return verdict.belief, verdict.markers, wrong
            wrong[kept.pop(worst)] = float(np.arctan(verdict.misses_px[worst] / belief.focal_px))
        return belief, self.markers, wrong

    def _widening_of_the_rest(
        self, belief: SphericalBelief, kept: list[int], verdict: _Verdict
    ) -> float:
        """The others say how good the points are, and wrong ones among them would spoil that."""
        rest = list(kept)
        for _ in range(max(len(kept) // _SUSPECTS_ONE_IN, 1)):
            if verdict.chi2.max() < _WRONG_CHI2:
                break
            del rest[int(verdict.chi2.argmax())]
            if not rest:
                return 0.0
            verdict = _fit(belief, [self.all[index] for index in rest], self.markers)
        return verdict.widening


def _with_depth_scale(head: SphericalBelief, whitened: Whitened, read_m: Array) -> SphericalBelief:
    """Returns the belief given a depth camera's readings of the points too.

    A small marker may be lost in the depth, which then reads what is behind it.
    """
    ratios = read_m / whitened.depths_m
    is_used = np.abs(ratios - 1) < 4 * DEPTH_SCALE_SIGMA
    if is_used.any():
        is_used &= np.abs(ratios - np.median(ratios[is_used])) < _SAME_SCALE
    if (count := is_used.sum()) < max(_LEAST_READINGS, np.count_nonzero(read_m) / 2):
        return head
    logs = np.log(ratios[is_used] / head.depth_scale)
    design, variance = whitened.depth_sum(is_used / count / whitened.depths_m)
    design[head.layout.depth_scale] = 1
    crossed = head.covariance @ design
    gain = crossed / (design @ crossed + variance + logs.var(ddof=1) / count)
    covariance = head.covariance - np.outer(gain, crossed)
    return replace(head, mean=head.mean + gain * logs.mean(), covariance=covariance)


def _advice(R_base_links: Array) -> str:
    """Only turns about two axes tell the marker's place on its link from the head's own."""
    _, second_rad, missing_axis = spread_of_turns(R_base_links)
    if second_rad < _ENOUGH_TURN_RAD:
        return f"turn the link about its {missing_axis} axis too"
    return "show it near and far" if len(R_base_links) < _ENOUGH_SIGHTINGS else "that is enough"


def _fit(
    belief: SphericalBelief, points: Sequence[KnownPoint], markers: list[Gaussian]
) -> _Verdict:
    """With their noise widened as far as their residuals ask. The chi^2 are for the plain noise."""
    prior, head, widening = Gaussian(belief.mean, belief.covariance), belief, 1.0
    for _ in range(_ROUNDS):
        factor, used = KnownPointFactor(points, head, widening, markers), widening
        solution = solve(Graph(Values(head), prior, [factor]))
        head = replace(solution.values.head, covariance=solution.posterior.covariance)
        whitened = factor.whitened(head)
        residuals, free = whitened.residuals, np.eye(2) - whitened.spread(head.covariance)
        squares, freedom = used * (residuals**2).sum(), np.einsum("nii->", free)
        widening = max(1.0, (squares + _TRUST_IN_NOISE) / (freedom + _TRUST_IN_NOISE))
        if widening < _SETTLED * used:
            break
    misses = np.linalg.solve(free, residuals[..., None])
    chi2 = used * np.einsum("ni,ni->n", residuals, misses[..., 0])
    head = _with_depth_scale(head, whitened, np.array([each.read_m for each in points]))
    following = whitened.markers_by_head
    places = whitened.markers.mean
    covariance = whitened.markers.covariance + following @ head.covariance @ following.T
    each = [np.s_[first : first + 3] for first in range(0, len(places), 3)]
    markers = [Gaussian(places[its], covariance[its, its]) for its in each]
    return _Verdict(
        head, widening, chi2, np.linalg.norm(factor.roots @ misses, axis=(1, 2)), markers
    )
