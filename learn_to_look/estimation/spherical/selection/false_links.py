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
from itertools import compress

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import softmax

from learn_to_look.estimation.spherical.graph.factors.motors import Noise
from learn_to_look.estimation.spherical.room.keyframe import link_ends
from learn_to_look.estimation.spherical.selection.fit import Fit, Start
from learn_to_look.geometry.arrays import Array, transposed

_HYPOTHESES = 16  # for each noise
# One sigma of each kind of offset, about the upright and about any axis: none, a walker's step,
# another walker who looks alike, and a pattern.
_OFFSETS_RAD = np.radians([[0, 0], [3, 0], [20, 0], [0, 10]])
_OFFSET_ODDS = np.array([1, 0.3, 0.2])  # of the last three
_LINK_ERROR_RAD = np.radians(0.04)  # of a true link's turn, while the lens is rough
_LEAST_ODDS = 1e-4  # of a false link, in a room where every patch is found again
_FALSE_CHI2 = 16.0
_OWN_TURN_NATS = 8.0  # the Occam factor of a turn that a link has to itself


@dataclass(frozen=True, eq=False)
class _Hypotheses:
    """A stack of h hypotheses, each with a Gaussian over the step of alpha from the fit's."""

    log_weights: Array  # (h,)
    means: Array  # (h, free entries of alpha)
    covariances: Array
    noise: Array  # (h,): the index of the noise that it assumes
    false_count: Array  # (h,)
    log_odds: Array  # (h,): that its false links had beforehand

    def __getitem__(self, chosen: Array | int) -> _Hypotheses:
        return _Hypotheses(*(values[chosen] for values in vars(self).values()))

    def pruned(self) -> _Hypotheses:
        """Returns the first, and the best for each noise.

        The noises do not compete yet, since a small one pays early for its false links.
        """
        order = 1 + np.argsort(-self.log_weights[1:])
        best = [order[self.noise[order] == noise][:_HYPOTHESES] for noise in np.unique(self.noise)]
        return self[np.concatenate([[0], *best])]


def without_false_links(fit: Fit) -> Start | None:
    """Returns a start from the likeliest hypothesis without its false links, if it has any."""
    if fit.explanation.moves_base or not fit.landmarks:
        return None
    turns = _turns_of(fit)
    hypotheses = turns.hypotheses
    best = hypotheses[int(hypotheses.log_weights.argmax())]
    is_false = turns.chi2(best) > _FALSE_CHI2
    if not (best.false_count and is_false.any()):
        return None
    keyframes = fit.keyframes.copy()
    first = 0
    for keyframe in keyframes:
        count = len(keyframe.links)
        is_true = ~is_false[first : first + count]
        keyframe.keep_links(list(compress(keyframe.links, is_true)))
        first += count
    fewer = replace(fit.values, keyframes=keyframes)
    nats = fit.cost_of_links(fewer) - fit.cost_of_links(fit.values)
    nats += best.log_odds - _OWN_TURN_NATS * best.false_count
    head = fit.head.with_values(turns.entries, fit.head.mean[turns.entries] + best.means)
    head = replace(head, noise_variances=turns.noises[best.noise].variances)
    return Start(replace(fewer, head=head), float(nats))


def uncertainty_of_links(fit: Fit) -> Array | float:
    """Returns the covariance (p, p) that false links may add: much, if alpha rests on one link.

        sum(w (g g' + C - C_0)),    g = mean - mean_0

    The sum is over the hypotheses with false links, and 0 is the fit's own. Negative eigenvalues
    are clipped.
    """
    if fit.explanation.moves_base or not fit.landmarks:
        return 0.0
    turns = _turns_of(fit)
    hypotheses = turns.hypotheses
    gaps = hypotheses.means - hypotheses.means[0]
    moments = gaps[:, :, None] * gaps[:, None] + hypotheses.covariances - hypotheses.covariances[0]
    weights = np.where(hypotheses.false_count > 0, softmax(hypotheses.log_weights), 0)
    eigenvalues, eigenvectors = np.linalg.eigh(np.einsum("h,hij->ij", weights, moments))
    uncertainty = np.zeros_like(fit.head.covariance)
    clipped = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T
    uncertainty[np.ix_(turns.entries, turns.entries)] = clipped
    return uncertainty


class _Turns:
    """Each link's turn less the motors' (links, 3), in the world, with its Jacobian by alpha."""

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
        jacobians = poses @ values.kinematics.by_alpha[..., is_free]
        self._partners = a
        self._holders = b
        self._errors = errors[b] - errors[a]
        self._jacobians = jacobians[b] - jacobians[a]
        heads = [replace(head, noise_variances=noise.variances) for noise in self.noises]
        in_cameras = np.array([noisy_head.noise(values.kinematics) for noisy_head in heads])
        noises = poses @ in_cameras @ transposed(poses)
        self._noises = noises[:, a] + noises[:, b] + _LINK_ERROR_RAD**2 * np.eye(3)

    def chi2(self, hypothesis: _Hypotheses) -> Array:
        """Returns r' R^-1 r (links,) under one hypothesis, with every link taken to be true."""
        residuals = self._errors - self._jacobians @ hypothesis.means
        precisions = np.linalg.inv(self._noises[hypothesis.noise])
        return np.asarray(np.einsum("li,lij,lj->l", residuals, precisions, residuals))

    @cached_property
    def hypotheses(self) -> _Hypotheses:
        """The filter's result. The first is the fit's own: its noise, and no false link."""
        fit = self._fit
        count = len(self.noises)
        expected = fit.explanation.prior.noise
        covariance = self._prior.covariance[np.ix_(self.entries, self.entries)]
        hypotheses = _Hypotheses(
            log_weights=np.array([-expected.cost(noise.variances) for noise in self.noises]),
            means=np.tile((self._prior.mean - fit.head.mean)[self.entries], (count, 1)),
            covariances=np.tile(covariance, (count, 1, 1)),
            noise=np.arange(count),
            false_count=np.zeros(count, int),
            log_odds=np.zeros(count),
        )
        up = fit.head.R_base_world[2]
        shapes = np.array([np.outer(up, up), np.eye(3)])
        offsets = np.tensordot(_OFFSETS_RAD**2, shapes, 1)
        # Where many patches are not found again, something moves.
        lost = np.array([link.lost_share for holder in fit.keyframes for link in holder.links])
        odds = ((lost + lost.mean()) / 2) ** 3 + _LEAST_ODDS
        for link in self._spanning_links():
            log_odds = np.log([1, *odds[link] * _OFFSET_ODDS])
            hypotheses = self._branched(hypotheses, link, offsets, log_odds)
            hypotheses = hypotheses.pruned()
        return hypotheses

    def _spanning_links(self) -> Array:
        """Returns the indices of the best fitted links that join all keyframes with no loop.

        With no loop, each link is a measurement of its own.
        """
        order = np.argsort(self._fit.unexplained_px)
        count = len(self._fit.keyframes)
        ranks = np.zeros((count, count))
        ranks[self._partners[order], self._holders[order]] = 1 + np.arange(
            len(order)
        )  # 0 is no edge
        return np.sort(order[minimum_spanning_tree(ranks).data.astype(int) - 1])

    def _branched(
        self, before: _Hypotheses, link: int, offsets: Array, log_odds: Array
    ) -> _Hypotheses:
        """Returns each hypothesis with each kind of offset, after a Kalman update with one link.

        For the link's error e (3,), Jacobian J and noise R, and `offsets` O (kinds, 3, 3):

            S = J C J' + R + O,    y = e - J mean
            mean += C J' S^-1 y,    C -= C J' S^-1 J C
            log weight += log odds - (y' S^-1 y + log det S) / 2
        """
        parents, kinds = np.divmod(np.arange(len(before.noise) * len(offsets)), len(offsets))
        prior = before[parents]
        jacobian = self._jacobians[link]
        cross = jacobian @ prior.covariances
        covariances = cross @ jacobian.T + self._noises[prior.noise, link] + offsets[kinds]
        precisions = np.linalg.inv(covariances)
        innovations = self._errors[link] - prior.means @ jacobian.T
        scores = np.einsum("hij,hj->hi", precisions, innovations)
        costs = ((scores * innovations).sum(1) + np.log(np.linalg.det(covariances))) / 2
        return _Hypotheses(
            log_weights=prior.log_weights + log_odds[kinds] - costs,
            means=prior.means + np.einsum("hij,hi->hj", cross, scores),
            covariances=prior.covariances - transposed(cross) @ precisions @ cross,
            noise=prior.noise,
            false_count=np.where(kinds > 0, prior.false_count + 1, prior.false_count),
            log_odds=prior.log_odds + log_odds[kinds],
        )


_turns_of = lru_cache(maxsize=1)(_Turns)  # the start and the uncertainty are asked of the same fit
