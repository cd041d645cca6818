"""Points whose place on the robot is known, seen at pixels. They fix what pictures cannot.

A sighting of a marker is such a point, but for the marker's place on its link, which is learned.

None that was taken is ever dropped. Those seen before the head changed tell of the head as it was,
so they go into the prior once, before that is widened by the change.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.changes.surprise import with_first_joint_slipped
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
from learn_to_look.geometry.rotations import spread_of_turns

_WRONG_CHI2 = 36.0  # six sigmas from where all the others put it
_TRUST_IN_NOISE = 4  # the samples that a good detector's and a good arm's sigmas count as
_ROUNDS, _SETTLED = 4, 1.2  # of fitting their noise, until it grows by less
_ANY_PLACE = Gaussian(np.zeros(3), 0.1**2 * np.eye(3))  # of a marker on its link, in metres
_LEAST_READINGS, _SAME_SCALE = 6, 0.03  # of a depth camera, for its scale
_SUSPECTS_ONE_IN = 4  # of the points, at most, are left out to judge the noise by the rest
_LEAST_SUSPECTS, _MOST_SUSPECTS = 3, 8  # in a row: a false detection does not last so long
_DECISIVE_NATS = 4.0  # by which one cause must explain them better than the other
_MOST_SIGHTINGS = 40  # of one place: later ones are only checked, so that time stays bounded
_ENOUGH_SIGHTINGS, _ENOUGH_TURN_RAD = 10, np.radians(12)  # RMS, about each of two axes


class Cause(Enum):
    """Of sightings that agree with each other, and not with the earlier ones."""

    MOVED_MARKER = auto()
    SLIPPED_JOINT = auto()


@dataclass(frozen=True, eq=False)
class _Verdict:
    """A belief given some points, and how each would be missed were it left out."""

    belief: SphericalBelief
    widening: float  # of their noise
    chi2: Array
    misses_px: Array
    markers: list[Gaussian]
    evidence: float


class KnownPoints:
    """They are a graph of their own, whose prior is the belief that the pictures give.

    `markers` has the prior of each place that the marker has had, the present one last.
    """

    def __init__(self, points: Sequence[KnownPoint] = (), markers: Sequence[Gaussian] = ()) -> None:
        self.all = list(points)
        self.markers = list(markers)
        self._suspects: deque[KnownPoint] = deque(maxlen=_MOST_SUSPECTS)  # the last, if refused
        self._last: tuple[SphericalBelief, SphericalBelief, dict[int, float]] | None = None

    def given(self, belief: SphericalBelief, prior: Prior) -> SphericalBelief:
        """Those that the belief's prior has not learned from."""
        return self._solved(belief, prior)[0]

    def add(self, belief: SphericalBelief, prior: Prior, point: KnownPoint) -> str:
        """Says how things stand. A ValueError names this point if it is the wrong one."""
        self.all.append(point)
        self._last = None
        wrong = self._solved(belief, prior)[1]
        count = len(self.all)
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

    def add_sighting(self, belief: SphericalBelief, prior: Prior, sighting: KnownPoint) -> float:
        """Returns 0, or by how many radians it is off if it is refused."""
        self.markers = self.markers or [_ANY_PLACE]
        sighting = replace(sighting, marker=len(self.markers) - 1)
        before = self._last
        self.all.append(sighting)
        self._last = None
        off_rad = self._solved(belief, prior)[1].get(len(self.all) - 1, 0.0)
        unlearned = self.all[prior.points_learned :]
        if off_rad or sum(each.marker == sighting.marker for each in unlearned) > _MOST_SIGHTINGS:
            del self.all[-1]
            self._last = before
        if off_rad:
            self._suspects.append(sighting)
        else:
            self._suspects.clear()
        return off_rad

    def cause_of_refusals(self, belief: SphericalBelief, prior: Prior) -> Cause | None:
        """Returns what explains the last sightings, once there are enough of them to tell."""
        if len(self._suspects) < _LEAST_SUSPECTS:
            return None
        head, markers, _ = self._given(belief, range(prior.points_learned, len(self.all)))
        slipped = with_first_joint_slipped(Gaussian(head.mean, head.covariance), head)
        for first in range(len(self._suspects) - _LEAST_SUSPECTS + 1):  # the oldest may be false
            suspects = list(self._suspects)[first:]
            moved = _fit(head, suspects, [*markers[:-1], _ANY_PLACE])
            turned = _fit(replace(head, covariance=slipped.covariance), suspects, markers)
            lead = turned.evidence - moved.evidence
            if (turned if lead > 0 else moved).chi2.max() < _WRONG_CHI2:
                self._suspects = deque(suspects, _MOST_SUSPECTS)
                if abs(lead) < _DECISIVE_NATS:
                    return None
                return Cause.SLIPPED_JOINT if lead > 0 else Cause.MOVED_MARKER
        return None

    def take_refused(self, cause: Cause) -> None:
        if cause is Cause.MOVED_MARKER:
            self.markers.append(_ANY_PLACE)
        self.all += [replace(each, marker=len(self.markers) - 1) for each in self._suspects]
        self._suspects.clear()
        self._last = None

    def tally(self, belief: SphericalBelief, prior: Prior) -> str:
        """Returns how many sightings of its present place are used, and what is missing."""
        its = [index for index, each in enumerate(self.all) if each.marker == len(self.markers) - 1]
        used = len({*its} - {*self._solved(belief, prior)[1]})
        return f"{used} of {len(its)} sightings are used: {self.advice or 'that is enough'}"

    @property
    def advice(self) -> str:
        """What sightings are still needed, if any. Once the head is placed, none are."""
        advice = "move the marker about in front of the head, and pause at each pose"
        for marker in range(len(self.markers)):
            turns = [each.R_base_link for each in self.all if each.marker == marker]
            advice = advice and _advice(np.array(turns)) if turns else advice
        return advice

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
        kept = list(chosen)
        wrong = dict[int, float]()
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
    return "show it near and far" if len(R_base_links) < _ENOUGH_SIGHTINGS else ""


def _fit(
    belief: SphericalBelief, points: Sequence[KnownPoint], markers: list[Gaussian]
) -> _Verdict:
    """With their noise widened as far as their residuals ask. The chi^2 are for the plain noise."""
    prior = Gaussian(belief.mean, belief.covariance)
    head = belief
    widening = 1.0
    for _ in range(_ROUNDS):
        factor = KnownPointFactor(points, head, widening, markers)
        used = widening
        solution = solve(Graph(Values(head), prior, [factor]))
        head = replace(solution.values.head, covariance=solution.posterior.covariance)
        whitened = factor.whitened(head)
        residuals = whitened.residuals
        free = np.eye(2) - whitened.spread(head.covariance)
        squares = used * (residuals**2).sum()
        freedom = np.einsum("nii->", free)
        widening = max(1.0, (squares + _TRUST_IN_NOISE) / (freedom + _TRUST_IN_NOISE))
        if widening < _SETTLED * used:
            break
    misses = np.linalg.solve(free, residuals[..., None])
    chi2 = used * np.einsum("ni,ni->n", residuals, misses[..., 0])
    head = _with_depth_scale(head, whitened, np.array([each.read_m for each in points]))
    following = whitened.markers_by_head
    places = whitened.markers.mean
    covariance = whitened.markers.covariance + following @ head.covariance @ following.T
    blocks = [np.s_[first : first + 3] for first in range(0, len(places), 3)]
    placed = [Gaussian(places[its], covariance[its, its]) for its in blocks]
    occam = np.linalg.slogdet(whitened.markers.covariance)[1] / 2
    occam -= sum(np.linalg.slogdet(each.covariance)[1] for each in markers) / 2
    misses_px = np.linalg.norm(factor.roots @ misses, axis=(1, 2))
    return _Verdict(head, widening, chi2, misses_px, placed, solution.evidence + occam)
