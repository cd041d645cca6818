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
_SMALL_GAIN_NATS = 8.0  # a short step that gains less is as good as linear, and so the last
_SHORT_STEP = 0.03  # of the `Values.reach`
_NEGLIGIBLE_GAIN_NATS = 2.0  # a step that gains less is cut short, and is the last
_NEAR_RAD = 0.003  # for a keyframe's own step: from far out, heavy tails understate the gain
_MOST_LATER_GAIN = 3.0  # times one step's gain: what all later ones may bring, under heavy tails
_SHRINKING = 4.0  # of the trust region's radius, after a step that failed


@dataclass(frozen=True, eq=False)
class Graph:
    """A least-squares problem: the prior's cost plus the factors' is to be minimised."""

    values: Values  # to start from
    prior: Gaussian
    factors: Sequence[Factor]


@dataclass(frozen=True, eq=False)
class Solution:
    """The best values, with the posterior over the head's parameters.

    `evidence` is Laplace's approximation to the log probability of all that was measured. "Own"
    variables are the keyframes' turns and shifts.
    """

    values: Values
    cost: float
    posterior: Gaussian
    evidence: float
    measured: Quadratic  # all factors but the prior
    own_by_head: Array  # (own, p): how the keyframes' variables follow the head's parameters
    _own_root: Array  # (own, own): the lower Cholesky factor of their Hessian

    @cached_property
    def own_covariance(self) -> Array:
        """The covariance (own, own) of the keyframes' variables, given the head's parameters."""
        lower = np.tril(dpotri(self._own_root, lower=True)[0])
        return np.asarray(lower + np.tril(lower, -1).T)


def solve(graph: Graph, least_evidence: float = -np.inf) -> Solution:
    """Minimises a graph's cost, and leaves its values as they are.

    It stops early once the `least_evidence` that would be of interest is out of reach. A graph
    that is singular raises `LinAlgError`.
    """
    prior = graph.prior
    start = graph.values
    held = np.diag(prior.covariance) == 0
    if (start.head.mean != prior.mean)[held].any():
        start = replace(start, head=start.head.with_values(held, prior.mean[held]))
    current = _Linearisation(graph, start)
    radius = 1.0
    for _ in range(_MOST_STEPS):
        step, gain, length = current.step(radius)
        if gain < _SMALL_GAIN_NATS and length <= _SHORT_STEP and current.are_keyframes_near:
            return current.solution(step, gain)
        is_hopeless = current.evidence + _MOST_LATER_GAIN * gain < least_evidence
        if gain < _NEGLIGIBLE_GAIN_NATS or is_hopeless:
            # On a parabola, a share s of the step brings s (2 - s) of its gain.
            share = _SHORT_STEP / max(length, _SHORT_STEP)
            return current.solution(share * step, gain * share * (2 - share))
        trial = _Linearisation(graph, current.values.stepped(step))
        if trial.cost > current.cost:
            if gain < _SMALL_GAIN_NATS:  # the cost is no smoother than that
                break
            # In a valley that bends, one more step leads back to its floor.
            correction, _, _ = trial.step(length / _SHRINKING)
            trial = _Linearisation(graph, trial.values.stepped(correction))
        if trial.cost < current.cost:
            current = trial
            radius = min(2 * radius, 1.0)
        else:
            radius = min(radius, length) / _SHRINKING
            current.own_share /= _SHRINKING
    return current.solution(np.zeros(start.size), 0.0)


class _Linearisation:
    """The normal equations at some values, with the keyframes' own variables eliminated.

    With h for the head's p parameters and o for the own variables, the Schur complement is

        H = H_hh - H_ho H_oo^-1 H_oh,    g = g_h - H_ho H_oo^-1 g_o

    Integrating the own variables out adds log det(H_oo) / 2 - g_o' H_oo^-1 g_o / 2 to the cost.
    """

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
        coupling = np.c_[hessian[count:, :count], gradient[count:]]
        self._own_root = np.zeros((0, 0))
        solved = coupling
        if values.keyframes:
            self._own_root = cho_factor(hessian[count:, count:], True, check_finite=False)[0]
            solved = -cho_solve((self._own_root, True), coupling, check_finite=False)
        self._own_by_head = solved[:, :count]
        self._own_step = solved[:, count]
        reduction = coupling.T @ solved
        self._own_gain = -reduction[count, count] / 2
        self._measured = Quadratic(
            mean,
            cost - self._own_gain + np.log(np.diag(self._own_root)).sum(),
            gradient[:count] + reduction[:count, count],
            hessian[:count, :count] + reduction[:count, :count],
        )

    @property
    def evidence(self) -> float:
        """The log evidence, if the problem were linear from here on."""
        return self._undamped[1]

    @property
    def are_keyframes_near(self) -> bool:
        """Whether every keyframe is close to its best rotation, given the head."""
        turns = self._own_step[: self.values.turn_entries.size]
        return bool((np.abs(turns) < _NEAR_RAD).all())

    @cached_property
    def _undamped(self) -> tuple[Gaussian, float]:
        """The posterior and the log evidence after a full Gauss-Newton step."""
        return self._measured.update(self._prior)

    def step(self, radius: float) -> tuple[Array, float, float]:
        """Returns a step (size,) within the trust region, the nats that it gains, and its length.

        The length is max |step / reach| over the head's parameters. The Hessian is damped by
        diag(damping / reach^2), more and more until that is within the `radius`.
        """
        measured = self._measured
        reach = self.values.reach
        damping = 1.0
        target = self._undamped[0].mean
        while (length := float(np.abs((target - measured.at) / reach).max())) > radius + 1e-9:
            damped = replace(measured, hessian=measured.hessian + np.diag(damping / reach**2))
            target = damped.update(self._prior)[0].mean
            damping *= _SHRINKING
        gain = measured.cost - measured.cost_at(target)
        gain += self._prior.cost(measured.at) - self._prior.cost(target)
        gain += self._own_gain * self.own_share * (2 - self.own_share)
        head_step = target - measured.at
        own_step = self.own_share * self._own_step + self._own_by_head @ head_step
        return np.r_[head_step, own_step], gain, length

    def solution(self, step: Array, gain: float) -> Solution:
        """Returns the solution after one last step, which lowers the cost by `gain`."""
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
