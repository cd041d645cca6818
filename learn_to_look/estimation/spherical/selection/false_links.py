"""Which links were made on something that moved, or on a pattern that repeats.

Such a link is sound in itself, and carries off every keyframe behind it. Only the motors can show
that, and while they are being learned they may just as well bend to it. So each link's turn is
taken to be

    motors' turn + noise + offset

where the offset is zero, or a walker's about the upright axis, or anything. That is linear in
alpha. A Kalman filter goes through the links with the likeliest hypotheses side by side.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import softmax

from learn_to_look.estimation.spherical.graph.factors.motors import Noise
from learn_to_look.estimation.spherical.room.keyframe import link_ends
from learn_to_look.estimation.spherical.selection.fit import Fit, Start
from learn_to_look.geometry.arrays import Array, transposed

_HYPOTHESES = 16  # for each noise
# One sigma of each kind of offset, about the upright and about any axis: none, a walker's step,
# another walker who looks alike, and a pattern. And the odds of the last three:
_OFFSETS_RAD = np.radians([[0, 0], [3, 0], [20, 0], [0, 10]])
_OFFSET_ODDS = np.array([1, 0.3, 0.2])
_LINK_ERROR_RAD = np.radians(0.04)  # of a true link's turn, while the lens is rough
_LEAST_ODDS = 1e-4  # of a false link, in a room where every patch is found again
_FALSE_CHI2 = 16.0
_OWN_TURN_NATS = 8.0  # the Occam factor of a turn that a link has to itself


@dataclass(frozen=True, eq=False)
class _Hypotheses:
    """Each has a belief about the step of alpha from the fit's."""

    log_weights: Array
    means: Array
    covariances: Array
    noise: Array  # which of the noises it goes by
    false_count: Array
    log_odds: Array  # that its false links had beforehand

    def __getitem__(self, chosen: Array | int) -> _Hypotheses:
        return _Hypotheses(*(values[chosen] for values in vars(self).values()))

    def pruned(self) -> _Hypotheses:
        """The first, and the best of each noise: a quiet one pays early for its false links."""
        order = 1 + np.argsort(-self.log_weights[1:])
        best = [order[self.noise[order] == noise][:_HYPOTHESES] for noise in np.unique(self.noise)]
        return self[np.concatenate([[0], *best])]


def without_false_links(fit: Fit) -> Start | None:
    """The likeliest hypothesis, if it has any false link."""
    if fit.explanation.moves_base or not fit.landmarks:
        return None
    turns = _turns_of(fit)
    hypotheses = turns.hypotheses
    best = hypotheses[int(hypotheses.log_weights.argmax())]
    is_false = turns.chi2(best) > _FALSE_CHI2
    if not (best.false_count and is_false.any()):
        return None
    keyframes = fit.keyframes.copy()
    verdicts = iter(is_false)
    for each in keyframes:
        each.keep_links([link for link in each.links if not next(verdicts)])
    fewer = replace(fit.values, keyframes=keyframes)
    nats = fit.cost_of_links(fewer) - fit.cost_of_links(fit.values)
    nats += best.log_odds - _OWN_TURN_NATS * best.false_count
    head = fit.head.with_values(turns.entries, fit.head.mean[turns.entries] + best.means)
    head = replace(head, noise_variances=turns.noises[best.noise].variances)
    return Start(replace(fewer, head=head), float(nats))


def uncertainty_of_links(fit: Fit) -> Array | float:
    """What the other hypotheses add to the covariance: much, if alpha rests on one link."""
    if fit.explanation.moves_base or not fit.landmarks:
        return 0.0
    turns = _turns_of(fit)
    hypotheses = turns.hypotheses
    gaps = hypotheses.means - hypotheses.means[0]
    moments = gaps[:, :, None] * gaps[:, None] + hypotheses.covariances - hypotheses.covariances[0]
    weights = softmax(hypotheses.log_weights) * (hypotheses.false_count > 0)
    sizes, ways = np.linalg.eigh(np.einsum("h,hij->ij", weights, moments))
    uncertainty = np.zeros_like(fit.head.covariance)
    uncertainty[np.ix_(turns.entries, turns.entries)] = (ways * sizes.clip(0)) @ ways.T
    return uncertainty


class _Turns:
    """How far each link's turn is from the motors', in the world, and how that follows alpha."""

    def __init__(self, fit: Fit) -> None:
        values = fit.solution.values
        head = fit.head
        self._fit = fit
        self._prior = fit.explanation.gaussian(fit.explanation.prior.gaussian(head))
        alpha = np.r_[head.layout.alpha]
        is_free = np.isin(alpha, self._prior.free)
        self.entries = alpha[is_free]
        # The fit's noise may have grown to cover false links, so the expected one is tried too.
        self.noises = [Noise(head.noise_variances, head.noise_samples), fit.explanation.prior.noise]

        a, b = link_ends(values.keyframes)
        poses = values.kinematics.R_world_camera
        errors = np.einsum("kij,kj->ki", poses, values.motor_errors)
        slopes = poses @ values.kinematics.by_alpha[..., is_free]
        self._partners = a
        self._holders = b
        self._errors = errors[b] - errors[a]
        self._slopes = slopes[b] - slopes[a]
        heads = (replace(head, noise_variances=each.variances) for each in self.noises)
        noises = poses @ np.array([h.noise(values.kinematics) for h in heads]) @ transposed(poses)
        self._noises = noises[:, a] + noises[:, b] + _LINK_ERROR_RAD**2 * np.eye(3)

    def chi2(self, hypothesis: _Hypotheses) -> Array:
        """Of each link, if it is taken to be true."""
        left = self._errors - self._slopes @ hypothesis.means
        precisions = np.linalg.inv(self._noises[hypothesis.noise])
        return np.asarray(np.einsum("li,lij,lj->l", left, precisions, left))

    @cached_property
    def hypotheses(self) -> _Hypotheses:
        """The first is the fit's own: its noise, and no false link."""
        fit = self._fit
        count = len(self.noises)
        hypotheses = _Hypotheses(
            np.array([-fit.explanation.prior.noise.cost(each.variances) for each in self.noises]),
            np.tile((self._prior.mean - fit.head.mean)[self.entries], (count, 1)),
            np.tile(self._prior.covariance[np.ix_(self.entries, self.entries)], (count, 1, 1)),
            np.arange(count),
            np.zeros(count, int),
            np.zeros(count),
        )
        up = fit.head.R_base_world[2]
        shapes = np.array([np.outer(up, up), np.eye(3)])
        offsets = np.tensordot(_OFFSETS_RAD**2, shapes, 1)
        # Where many patches are not found again, something moves.
        lost = np.array([link.lost_share for each in fit.keyframes for link in each.links])
        odds = ((lost + lost.mean()) / 2) ** 3 + _LEAST_ODDS
        for link in self._spanning_links():
            log_odds = np.log([1, *odds[link] * _OFFSET_ODDS])
            hypotheses = self._branched(hypotheses, link, offsets, log_odds)
            hypotheses = hypotheses.pruned()
        return hypotheses

    def _spanning_links(self) -> Array:
        """The best fitted links that join all keyframes with no loop: each is one measurement."""
        order = np.argsort(self._fit.unexplained_px)
        count = len(self._fit.keyframes)
        ranks = np.zeros((count, count))
        ranks[self._partners[order], self._holders[order]] = 1 + np.arange(len(order))
        return np.sort(order[minimum_spanning_tree(ranks).data.astype(int) - 1])

    def _branched(
        self, before: _Hypotheses, link: int, offsets: Array, log_odds: Array
    ) -> _Hypotheses:
        """Each hypothesis with each kind of offset, after that link."""
        parents, kinds = np.divmod(np.arange(len(before.noise) * len(offsets)), len(offsets))
        each = before[parents]
        slopes = self._slopes[link]
        crossed = slopes @ each.covariances
        spreads = crossed @ slopes.T + self._noises[each.noise, link] + offsets[kinds]
        precisions = np.linalg.inv(spreads)
        surprises = self._errors[link] - each.means @ slopes.T
        pulls = np.einsum("hij,hj->hi", precisions, surprises)
        costs = ((pulls * surprises).sum(1) + np.log(np.linalg.det(spreads))) / 2
        return _Hypotheses(
            each.log_weights + log_odds[kinds] - costs,
            each.means + np.einsum("hij,hi->hj", crossed, pulls),
            each.covariances - transposed(crossed) @ precisions @ crossed,
            each.noise,
            each.false_count + (kinds > 0),
            each.log_odds + log_odds[kinds],
        )


_turns_of = lru_cache(maxsize=1)(_Turns)  # the start and the doubt are asked of the same fit
