"""Levenberg-Marquardt on a graph: the best values, their cost and covariance, and the evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.lapack import dpotri

from learn_to_look.estimation.spherical.graph.gaussian import Gaussian, Quadratic
from learn_to_look.estimation.spherical.graph.variables import Factor, Values
from learn_to_look.geometry.arrays import Array

_MOST_STEPS = 20
# A step is as good as linear, and so the last, if it gains little and is short. One that gains
# next to nothing is made short:
_LITTLE_NATS, _SHORT, _NO_NATS = 8.0, 0.03, 2.0
_NEAR_RAD = 0.003  # for a keyframe's own step: from far out, heavy tails understate the gain
_HOPE = 3.0  # times one step's gain: what all later ones may bring, under heavy tails
_SHRINKING = 4.0  # of the trusted radius, after a step that failed


@dataclass(frozen=True, eq=False)
class Graph:
    values: Values  # to start from
    prior: Gaussian
    factors: Sequence[Factor]


@dataclass(frozen=True, eq=False)
class Solution:
    """`evidence` is Laplace's approximation to the log probability of all that was measured."""

    values: Values
    cost: float
    posterior: Gaussian
    evidence: float
    measured: Quadratic  # all factors but the prior
    own_by_head: Array  # how the keyframes' variables follow the head's parameters
    _own_root: Array

    @cached_property
    def own_covariance(self) -> Array:
        """Of the keyframes' variables, given the head's parameters."""
        lower = np.tril(dpotri(self._own_root, lower=True)[0])
        return np.asarray(lower + np.tril(lower, -1).T)


def solve(graph: Graph, least_evidence: float = -np.inf) -> Solution:
    """It changes nothing that it is given. A graph that is singular raises `LinAlgError`.

    It stops early once the `least_evidence` that would be of interest is out of reach.
    """
    prior = graph.prior
    head = graph.values.head
    held = np.diag(prior.covariance) == 0
    start = graph.values
    if (head.mean != prior.mean)[held].any():
        start = replace(start, head=head.with_values(held, prior.mean[held]))
    here = _Linearisation(graph, start)
    radius = 1.0
    for _ in range(_MOST_STEPS):
        step, gain, length = here.step(radius)
        if gain < _LITTLE_NATS and length <= _SHORT and here.are_keyframes_near:
            return here.solution(step, gain)
        if gain < _NO_NATS or here.evidence + _HOPE * gain < least_evidence:
            share = _SHORT / max(length, _SHORT)
            return here.solution(share * step, gain * share * (2 - share))
        there = _Linearisation(graph, here.values.stepped(step))
        if there.cost > here.cost and gain < _LITTLE_NATS:  # the cost is no smoother than that
            break
        if there.cost > here.cost:  # in a valley that bends, one more step leads back to its floor
            there = _Linearisation(graph, there.values.stepped(there.step(length / _SHRINKING)[0]))
        if there.cost < here.cost:
            here = there
            radius = min(2 * radius, 1.0)
        else:
            radius = min(radius, length) / _SHRINKING
            here.own_share /= _SHRINKING
    return here.solution(np.zeros(start.size), 0.0)


class _Linearisation:
    """The normal equations at some values, with the keyframes' own variables eliminated."""

    def __init__(self, graph: Graph, values: Values) -> None:
        self.values = values
        self._prior = graph.prior
        mean = values.head.mean
        hessian = np.zeros((values.size, values.size))
        gradient = np.zeros(values.size)
        cost = 0.0
        for factor in graph.factors:
            terms = factor.linearise(values)
            terms.add_to(hessian, gradient)
            cost += terms.cost
        if not np.isfinite(cost + gradient.sum()):
            raise np.linalg.LinAlgError("a factor is not finite")
        self.cost = cost + graph.prior.cost(mean)
        self.own_share = 1.0  # of the step that the keyframes would take by themselves

        count = len(mean)
        crossed = np.c_[hessian[count:, :count], gradient[count:]]
        self._own_root = np.zeros((0, 0))
        solved = crossed
        if values.keyframes:
            self._own_root = cho_factor(hessian[count:, count:], True, check_finite=False)[0]
            solved = -cho_solve((self._own_root, True), crossed, check_finite=False)
        self._own_by_head = solved[:, :count]
        self._own_step = solved[:, count]
        taken = crossed.T @ solved
        self._own_gain = -taken[count, count] / 2
        self._measured = Quadratic(
            mean,
            cost - self._own_gain + np.log(np.diag(self._own_root)).sum(),
            gradient[:count] + taken[:count, count],
            hessian[:count, :count] + taken[:count, :count],
        )

    @property
    def evidence(self) -> float:
        """If it were linear from here on."""
        return self._undamped[1]

    @property
    def are_keyframes_near(self) -> bool:
        turns = self._own_step[: self.values.turn_entries.size]
        return bool((np.abs(turns) < _NEAR_RAD).all())

    @cached_property
    def _undamped(self) -> tuple[Gaussian, float]:
        return self._measured.update(self._prior)

    def step(self, radius: float) -> tuple[Array, float, float]:
        """The step, damped until it is within a share of the reach; its gain; and its length."""
        measured = self._measured
        reach = self.values.reach
        damping = 1.0
        target = self._undamped[0].mean
        while (length := float(np.abs((target - measured.at) / reach).max())) > radius + 1e-9:
            damped = replace(measured, hessian=measured.hessian + np.diag(damping / reach**2))
            target = damped.update(self._prior)[0].mean
            damping = damping * _SHRINKING
        gain = measured.cost - measured.cost_at(target)
        gain += self._prior.cost(measured.at) - self._prior.cost(target)
        gain += self._own_gain * self.own_share * (2 - self.own_share)
        head_step = target - measured.at
        own_step = self.own_share * self._own_step + self._own_by_head @ head_step
        return np.r_[head_step, own_step], gain, length

    def solution(self, step: Array, gain: float) -> Solution:
        values = self.values.stepped(step)
        posterior, evidence = self._undamped
        # What a full step only promises is not evidence.
        promised = self._own_gain + self._measured.cost - self._measured.cost_at(posterior.mean)
        promised += self._prior.cost(self._measured.at) - self._prior.cost(posterior.mean)
        return Solution(
            values,
            self.cost - gain,
            Gaussian(values.head.mean, posterior.covariance),
            evidence - promised + gain,
            self._measured,
            self._own_by_head,
            self._own_root,
        )
