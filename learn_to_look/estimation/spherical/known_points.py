"""Points with a known place on the robot, seen at pixels. They determine what pictures cannot.

A sighting of a marker is such a point, except that the marker's place on its link is learned.

A point that was accepted is never dropped. Those seen before the head changed describe the head as
it was, so they go into the prior once, before that is widened by the change.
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
_SAME_PLACE_M = 0.005
_TRUST_IN_NOISE = 4  # the samples that a good detector's and a good arm's sigmas count as
_ROUNDS = 4  # of fitting the points' noise, at most
_SETTLED = 1.2  # those rounds end when the noise grows by a smaller factor
_ANY_PLACE = Gaussian(np.zeros(3), 0.1**2 * np.eye(3))  # of a marker on its link, in metres
_LEAST_READINGS = 6  # of a depth camera, to estimate its scale
_SAME_SCALE = 0.03  # a reading whose scale is further from the median is an outlier
_SUSPECTS_ONE_IN = 4  # of the points, at most, are left out to judge the noise by the rest
_LEAST_SUSPECTS = 3  # refused sightings in a row: a false detection does not last so long
_MOST_SUSPECTS = 8  # refused sightings that are remembered
_DECISIVE_NATS = 4.0  # by which one cause must explain them better than the other
_MOST_SIGHTINGS = 40  # of one place: later ones are only checked, so that time stays bounded
_ENOUGH_SIGHTINGS = 10
_ENOUGH_TURN_RAD = np.radians(12)  # RMS, about each of two axes


class Cause(Enum):
    """The reason why some sightings agree with each other, and not with the earlier ones."""

    MOVED_MARKER = auto()
    SLIPPED_JOINT = auto()


@dataclass(frozen=True, eq=False)
class _PointFit:
    """A belief given some points, with each point's leave-one-out residual."""

    belief: SphericalBelief
    widening: float  # the factor on the points' noise variance
    chi2: Array
    misses_px: Array
    markers: list[Gaussian]
    evidence: float


class KnownPoints:
    """The known points, as a factor graph whose prior is the belief that the pictures give.

    `markers` has the prior of each place that the marker has had, the present one last.
    """

    def __init__(self, points: Sequence[KnownPoint] = (), markers: Sequence[Gaussian] = ()) -> None:
        self.all = list(points)
        self.markers = list(markers)
        self._suspects: deque[KnownPoint] = deque(maxlen=_MOST_SUSPECTS)  # the last, if refused
        # A cache: the last belief that was given, the posterior from it, and the outliers.
        self._last: tuple[SphericalBelief, SphericalBelief, dict[int, float]] | None = None

    def given(self, belief: SphericalBelief, prior: Prior) -> SphericalBelief:
        """Returns the belief updated by the points that its prior has not yet learned from."""
        return self._solved(belief, prior)[0]

    def add(self, belief: SphericalBelief, prior: Prior, point: KnownPoint) -> str:
        """Adds a point, and returns a status sentence. Raises ValueError if it is an outlier."""
        self._drop_refused_copies(belief, prior, point)
        self.all.append(point)
        self._last = None
        wrong = self._solved(belief, prior)[1]
        count = len(self.all)
        complaints = {
            index: _complaint(index + 1, self.all[index], off_rad)
            for index, off_rad in wrong.items()
            if self.all[index].marker < 0
        }
        if count - 1 in complaints:
            raise ValueError(complaints[count - 1])
        return "; ".join(
            [f"{count - len(wrong)} of {count} known points are used", *complaints.values()]
        )

    def _drop_refused_copies(
        self, belief: SphericalBelief, prior: Prior, point: KnownPoint
    ) -> None:
        """Forgets this stay's outliers at the point's place.

        An outlier is kept, since later points may bear it out. But one that is only sent again is
        no new witness, and its copies would vouch for each other.
        """
        for index in sorted(self._solved(belief, prior)[1], reverse=True):
            earlier = self.all[index]
            is_copy = np.linalg.norm(earlier.point - point.point) < _SAME_PLACE_M
            if is_copy and earlier.marker < 0 and index >= prior.points_before:
                del self.all[index]

    def add_sighting(self, belief: SphericalBelief, prior: Prior, sighting: KnownPoint) -> float:
        """Adds a sighting and returns 0, or refuses it and returns its miss in radians."""
        if not self.markers:
            self.markers = [_ANY_PLACE]
        sighting = replace(sighting, marker=len(self.markers) - 1)
        before = self._last
        self.all.append(sighting)
        self._last = None
        off_rad = self._solved(belief, prior)[1].get(len(self.all) - 1, 0.0)
        unlearned = self.all[prior.points_learned :]
        same_place = [known for known in unlearned if known.marker == sighting.marker]
        if off_rad or len(same_place) > _MOST_SIGHTINGS:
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
            better = turned if lead > 0 else moved
            if better.chi2.max() < _WRONG_CHI2:
                self._suspects = deque(suspects, _MOST_SUSPECTS)
                if abs(lead) < _DECISIVE_NATS:
                    return None
                return Cause.SLIPPED_JOINT if lead > 0 else Cause.MOVED_MARKER
        return None

    def take_refused(self, cause: Cause) -> None:
        """Accepts the refused sightings, now that their cause is known."""
        if cause is Cause.MOVED_MARKER:
            self.markers.append(_ANY_PLACE)
        self.all += [replace(sighting, marker=len(self.markers) - 1) for sighting in self._suspects]
        self._suspects.clear()
        self._last = None

    def tally(self, belief: SphericalBelief, prior: Prior) -> str:
        """Returns how many sightings of the marker's last place are used, and what is missing."""
        marker = len(self.markers) - 1
        present = {index for index, known in enumerate(self.all) if known.marker == marker}
        outliers = self._solved(belief, prior)[1]
        used = len(present - outliers.keys())
        return f"{used} of {len(present)} sightings are used: {self.advice or 'that is enough'}"

    @property
    def advice(self) -> str:
        """What sightings are still needed, if any. Once the head is placed, none are."""
        advice = "move the marker about in front of the head, and pause at each pose"
        for marker in range(len(self.markers)):
            turns = [known.R_base_link for known in self.all if known.marker == marker]
            if turns:
                advice = _advice(np.array(turns))
            if not advice:
                break
        return advice

    def learned_by(self, prior: Prior, head: SphericalBelief) -> Prior:
        """Returns a later stay's prior, updated by the points from before that stay.

        It also updates `markers` by those points.
        """
        if not prior.learned or prior.points_learned == prior.points_before:
            return prior
        before = replace(head, mean=prior.learned.mean, covariance=prior.learned.covariance)
        after, self.markers, _ = self._given(
            before, range(prior.points_learned, prior.points_before)
        )
        learned = Gaussian(after.mean, after.covariance)
        return replace(prior, learned=learned, points_learned=prior.points_before)

    def rescaled(self, scale: float) -> KnownPoints:
        """Returns the same points for frames whose size is multiplied by `scale`."""
        points = [replace(known, pixel=rescale(known.pixel, scale)) for known in self.all]
        return KnownPoints(points, self.markers)

    def _solved(
        self, belief: SphericalBelief, prior: Prior
    ) -> tuple[SphericalBelief, dict[int, float]]:
        """Returns the posterior and the outliers as `_given` does, from the cache if it can."""
        if not (self._last and self._last[0] is belief):
            after, _, wrong = self._given(belief, range(prior.points_learned, len(self.all)))
            self._last = belief, after, wrong
        _, after, wrong = self._last
        return after, wrong

    def _given(
        self, belief: SphericalBelief, chosen: range
    ) -> tuple[SphericalBelief, list[Gaussian], dict[int, float]]:
        """Returns the head's and the markers' posteriors given some points, and the outliers.

        An outlier is given by its index, with by how many radians it is off. They are found anew
        each time, since later points may show that an early one was wrong.
        """
        kept = list(chosen)
        wrong: dict[int, float] = {}
        while kept:
            fit = _fit(belief, [self.all[index] for index in kept], self.markers)
            worst = int(fit.chi2.argmax())
            if fit.chi2[worst] < _WRONG_CHI2:
                return fit.belief, fit.markers, wrong
            widening = self._widening_of_the_rest(belief, kept, fit)
            if fit.chi2[worst] < _WRONG_CHI2 * widening:
                return fit.belief, fit.markers, wrong
            wrong[kept.pop(worst)] = float(np.arctan(fit.misses_px[worst] / belief.focal_px))
        return belief, self.markers, wrong

    def _widening_of_the_rest(
        self, belief: SphericalBelief, kept: list[int], fit: _PointFit
    ) -> float:
        """Returns the factor on the noise once the worst points are left out.

        The other points show how noisy a point may be, and outliers among them would inflate that.
        """
        rest = list(kept)
        for _ in range(max(len(kept) // _SUSPECTS_ONE_IN, 1)):
            if fit.chi2.max() < _WRONG_CHI2:
                break
            del rest[int(fit.chi2.argmax())]
            if not rest:
                return 0.0
            fit = _fit(belief, [self.all[index] for index in rest], self.markers)
        return fit.widening


def _complaint(number: int, known: KnownPoint, off_rad: float) -> str:
    x, y, z = known.point
    column, row = known.pixel
    return (
        f"point {number} ({x:.3f}, {y:.3f}, {z:.3f}) at pixel ({column:.0f}, {row:.0f}) is"
        f" {np.degrees(off_rad):.1f} degrees from where the URDF and the other points put it, and"
        " is not used"
    )


def _with_depth_scale(head: SphericalBelief, whitened: Whitened, read_m: Array) -> SphericalBelief:
    """Returns the belief given a depth camera's readings of the points too.

    A small marker may be lost in the depth, which then reads what is behind it.
    """
    ratios = read_m / whitened.depths_m
    is_used = np.abs(ratios - 1) < 4 * DEPTH_SCALE_SIGMA
    if is_used.any():
        is_used &= np.abs(ratios - np.median(ratios[is_used])) < _SAME_SCALE
    count = is_used.sum()
    if count < max(_LEAST_READINGS, np.count_nonzero(read_m) / 2):
        return head
    # A Kalman update, whose one measurement is the mean log ratio of read to fitted depth.
    logs = np.log(ratios[is_used] / head.depth_scale)
    design, variance = whitened.depth_sum(is_used / count / whitened.depths_m)
    design[head.layout.depth_scale] = 1
    crossed = head.covariance @ design
    gain = crossed / (design @ crossed + variance + logs.var(ddof=1) / count)
    covariance = head.covariance - np.outer(gain, crossed)
    return replace(head, mean=head.mean + gain * logs.mean(), covariance=covariance)


def _advice(R_base_links: Array) -> str:
    """Returns what the poses of a marker's link still lack, or "".

    Only turns about two axes tell the marker's place on its link from the head's own.
    """
    _, second_rad, missing_axis = spread_of_turns(R_base_links)
    if second_rad < _ENOUGH_TURN_RAD:
        return f"turn the link about its {missing_axis} axis too"
    return "show it near and far" if len(R_base_links) < _ENOUGH_SIGHTINGS else ""


def _fit(
    belief: SphericalBelief, points: Sequence[KnownPoint], markers: list[Gaussian]
) -> _PointFit:
    """Fits the head and the markers to points, with their noise widened as the residuals ask.

    The chi^2 that it returns are for the noise before widening.
    """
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
    # `free` is I - H for each point's block H of the hat matrix, so these are leave-one-out misses.
    misses = np.linalg.solve(free, residuals[..., None])
    chi2 = used * np.einsum("ni,ni->n", residuals, misses[..., 0])
    head = _with_depth_scale(head, whitened, np.array([known.read_m for known in points]))
    placed = _marker_posteriors(whitened, head)
    occam = np.linalg.slogdet(whitened.markers.covariance)[1] / 2
    occam -= sum(np.linalg.slogdet(marker.covariance)[1] for marker in markers) / 2
    misses_px = np.linalg.norm(factor.roots @ misses, axis=(1, 2))
    return _PointFit(head, widening, chi2, misses_px, placed, solution.evidence + occam)


def _marker_posteriors(whitened: Whitened, head: SphericalBelief) -> list[Gaussian]:
    """Returns the posterior of each place of the marker, with the head marginalised out."""
    jacobian = whitened.markers_by_head
    places = whitened.markers.mean
    covariance = whitened.markers.covariance + jacobian @ head.covariance @ jacobian.T
    blocks = [slice(first, first + 3) for first in range(0, len(places), 3)]
    return [Gaussian(places[block], covariance[block, block]) for block in blocks]
