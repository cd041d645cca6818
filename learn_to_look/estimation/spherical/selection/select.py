"""Model selection: fits each proposal that is worth a try, and keeps the best explanation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from learn_to_look.estimation.spherical.selection.fit import Explanation, Fit, Proposal, Start
from learn_to_look.geometry.arrays import Array

_MOST_ROUNDS = 5
_INTERVAL = 1.25  # all proposals are weighed again when the stay has grown by this factor
_ODD_CHI2 = 16.0  # or when a move was missed by this much
_MOST_TRIES = 3  # in each round, of those that the residuals' gradient speaks for
_MARGIN_NATS = 1.0  # by which a winner must lead, so that equals do not take turns
_BACKOFF = 1.3  # one that has lost is tried again when the stay is this many times as long
_HOPELESS_NATS = 40.0  # each loss of this much adds 1 to that factor
_LONGEST_BACKOFF = 4.0
_NO_RIVAL_NATS = 15.0  # a fit that stays this far behind is not finished
_LONG_STAY = 10  # fixations
_NEGLIGIBLE = 0.01  # the odds below which an explanation does not widen the stated error


@dataclass(frozen=True, eq=False)
class _Neighbour:
    """An explanation that differs by one proposal, and perhaps by one that it replaces."""

    proposal: Proposal
    explanation: Explanation
    is_added: bool  # else the proposal is dropped

    @property
    def is_linear(self) -> bool:
        """Whether the present fit's quadratic can predict its evidence."""
        return not self.proposal.start

    @property
    def name(self) -> str:
        return self.proposal.name

    def only_adds_to(self, present: Explanation) -> bool:
        """Returns whether it adopts all that `present` does, and more."""
        return set(present.adopted) < set(self.explanation.adopted)


@dataclass(frozen=True, eq=False)
class _Forecast:
    """What the present fit's quadratic says of another explanation, without fitting that."""

    lead: float  # in nats
    explained: float  # the measurements' share of that
    gap: Array  # (p,): its posterior mean, less the present one
    more_covariance: Array  # (p, p): its posterior covariance, less the present one


_Forecasts: TypeAlias = dict[_Neighbour, _Forecast]


@dataclass(frozen=True, eq=False)
class _Loser:
    """How an explanation did when it was last fitted."""

    length: int  # of the stay
    log_odds: float  # against the winner
    gap: Array  # from the winner's parameters to its own
    room: Array | None = None  # the depths that its fit ended with, for the next to begin with
    forecast: float = np.inf  # the lead that was expected of it
    is_kept: bool = False  # its gap stays in the uncertainty, and is costly to measure anew

    @property
    def due(self) -> float:
        """The stay's length at which it is tried again."""
        backoff = _BACKOFF - self.log_odds / _HOPELESS_NATS
        if self.is_kept:
            backoff += self.length / _LONG_STAY
        return self.length * min(backoff, _LONGEST_BACKOFF)


class Selector:
    """The search over one stay's explanations, which remembers those that have lost.

    Its `uncertainty` is a covariance to add to the winner's, to cover those nearly as good.
    """

    def __init__(self) -> None:
        self.uncertainty: Array | float = 0.0
        self._losers: dict[str, _Loser] = {}
        self.next_length = 0.0

    def forget(self) -> None:
        """Makes every proposal due for another try, as after a surprise."""
        self._losers = {
            name: replace(loser, length=0) for name, loser in self._losers.items() if loser.is_kept
        }
        self.next_length = 0.0

    def rivals(self, names: Iterable[str]) -> tuple[str, ...]:
        """Returns those of the named proposals that have lost by too little to be ruled out."""
        lost = (name for name in names if name in self._losers)
        return tuple(name for name in lost if self._losers[name].log_odds > np.log(_NEGLIGIBLE))

    def is_due(self, fit: Fit, length: int) -> bool:
        """Returns whether all proposals are to be weighed again.

        One more picture adds little to a long stay, unless it was not as expected.
        """
        return length >= self.next_length or fit.motors.chi2(fit.solution.values)[-1] > _ODD_CHI2

    def select(self, fit: Fit, table: Sequence[Proposal], length: int) -> Fit:
        """Returns the best fit, by adding or dropping one proposal at a time.

        `length` counts the stay's fixations.
        """
        if not self.is_due(fit, length):
            fleeting = [proposal for proposal in table if proposal.is_fleeting]
            starts = self._starts(fit, _neighbours(fit.explanation, fleeting), {}, length)
            if not starts:
                return fit
            fit = self._winner(fit, starts, {}, length)
        neighbours = _neighbours(fit.explanation, table)
        forecasts = _forecasts(fit, neighbours)
        for _ in range(_MOST_ROUNDS):
            starts = self._starts(fit, neighbours, forecasts, length)
            if not starts:
                break
            fit = fit.relinearised()
            winner = self._winner(fit, starts, forecasts, length)
            if winner is fit:
                break
            fit = winner
            neighbours = _neighbours(fit.explanation, table)
            forecasts = _forecasts(fit, neighbours)
        self.uncertainty = self._uncertainty(fit, neighbours, forecasts)
        self.uncertainty += sum(row.uncertainty(fit) for row in table if row.uncertainty)
        self.next_length = _INTERVAL * length - 1
        return fit

    def _winner(
        self, fit: Fit, starts: dict[_Neighbour, Start], forecasts: _Forecasts, length: int
    ) -> Fit:
        """Fits from each start, notes how the losers did, and returns the best fit or `fit`."""
        tried = _fitted(fit, starts)
        leads = {
            neighbour: rival.score + starts[neighbour].nats - fit.score
            for neighbour, rival in tried.items()
        }
        for neighbour in starts:
            is_kept = neighbour.proposal.is_always_so and not neighbour.is_linear
            room = None
            if is_kept and neighbour.only_adds_to(fit.explanation) and neighbour in tried:
                room = tried[neighbour].head.mean[fit.head.layout.room]
            self._losers[neighbour.name] = _Loser(
                length=length,
                log_odds=leads.get(neighbour, -np.inf),
                gap=_gap(fit, tried.get(neighbour, fit)),
                room=room,
                forecast=forecasts[neighbour].lead if neighbour.is_linear else np.inf,
                is_kept=is_kept,
            )
        best = max(leads, key=lambda neighbour: leads[neighbour], default=None)
        if best is None or leads[best] < _MARGIN_NATS:
            return fit
        self._rebase_losers(best, leads[best], starts)
        if not best.is_added or set(fit.explanation.adopted) <= set(best.explanation.adopted):
            # The explanation that it beat is now the neighbour of that name.
            self._losers[best.name] = _Loser(length, -leads[best], _gap(tried[best], fit))
        return tried[best]

    def _rebase_losers(self, best: _Neighbour, lead: float, tried: Iterable[_Neighbour]) -> None:
        """Restates the losers' odds against a new winner, and forgets those worth another try.

        They may yet add to the winner, unless they are its rivals or hopeless.
        """
        group = best.proposal.group
        rivals = {other.name for other in tried if group and other.proposal.group == group}
        losers = {}
        for name, loser in self._losers.items():
            is_ruled_out = name in rivals or loser.log_odds < -_HOPELESS_NATS
            if (loser.is_kept and best.is_added) or (best.proposal.lasts and is_ruled_out):
                losers[name] = replace(loser, log_odds=min(loser.log_odds - lead, 0), room=None)
        losers.pop(best.name, None)
        self._losers = losers

    def _starts(
        self, fit: Fit, neighbours: list[_Neighbour], forecasts: _Forecasts, length: int
    ) -> dict[_Neighbour, Start]:
        """Returns the neighbours that are worth a fit, each with the values to fit it from."""
        starts = {}
        promising = []
        for neighbour in neighbours:
            loser = self._losers.get(neighbour.name)
            is_due = loser is None or loser.due <= length
            if neighbour.is_linear:
                forecast = forecasts[neighbour]
                is_rising = loser and loser.log_odds + forecast.lead - loser.forecast > _MARGIN_NATS
                if (is_due or is_rising) and _promise(fit, neighbour, forecast) > _MARGIN_NATS:
                    promising.append(neighbour)
            elif is_due:
                if start := _distant_start(fit, neighbour, loser):
                    starts[neighbour] = start
                else:  # it is no longer worth a try, however near it once came
                    self._losers.pop(neighbour.name, None)
        promising.sort(key=lambda neighbour: -forecasts[neighbour].lead)
        for neighbour in promising[:_MOST_TRIES]:
            starts[neighbour] = Start(fit.towards(forecasts[neighbour].gap))
        return starts

    def _uncertainty(self, fit: Fit, neighbours: list[_Neighbour], forecasts: _Forecasts) -> Array:
        """Returns what the neighbours add (p, p) to the second moment about the winner's mean.

            sum(odds moment) / (1 + sum(odds)),    moment = gap gap' + any added covariance

        The moment of a proposal that is always so is added in full instead, whatever its odds.
        """
        total = 1.0
        weighted = np.zeros_like(fit.solution.posterior.covariance)
        always = np.zeros_like(weighted)
        for neighbour in neighbours:
            loser = self._losers.get(neighbour.name)
            only_adds = neighbour.only_adds_to(fit.explanation)
            if neighbour.is_linear:
                forecast = forecasts[neighbour]
                lead = min(forecast.lead, loser.log_odds if loser else 0)
                moment = np.outer(forecast.gap, forecast.gap)
                if only_adds:
                    moment += forecast.more_covariance
            elif loser and neighbour.proposal.lasts:
                gap = _compensated(fit, loser.gap) if only_adds else loser.gap
                lead = loser.log_odds
                moment = np.outer(gap, gap)
            else:
                continue
            odds = np.exp(min(lead, 0))
            if only_adds and neighbour.proposal.is_always_so:
                always += moment
            elif odds > _NEGLIGIBLE:
                total += odds
                weighted += odds * moment
        return np.asarray(weighted / total + always)


def _neighbours(present: Explanation, table: Sequence[Proposal]) -> list[_Neighbour]:
    """Returns the explanations that add a proposal of the table, or drop it if it is adopted."""
    neighbours = []
    for proposal in table:
        is_added = all(other.name != proposal.name for other in present.adopted)
        adopted = [other for other in present.adopted if not _displaces(proposal, other)]
        if is_added and proposal.lasts:
            adopted.append(proposal)
        explanation = replace(present, adopted=tuple(adopted))
        if is_added and present.moves_base and not explanation.moves_base:
            continue  # it was tried against that base, and is again once that is given up
        neighbours.append(_Neighbour(proposal, explanation, is_added))
    return neighbours


def _displaces(proposal: Proposal, other: Proposal) -> bool:
    """Returns whether two proposals are the same, or of the same group."""
    return other.name == proposal.name or (other.group != "" and other.group == proposal.group)


def _forecasts(fit: Fit, neighbours: list[_Neighbour]) -> _Forecasts:
    """Returns the linear neighbours' forecasts, by updating each prior with the fit's quadratic."""
    measured = fit.solution.measured
    plain = fit.explanation.prior.gaussian(fit.head)
    present, present_evidence = measured.update(fit.explanation.gaussian(plain))
    forecasts = {}
    for neighbour in neighbours:
        if neighbour.is_linear:
            posterior, evidence = measured.update(neighbour.explanation.gaussian(plain))
            score = evidence + neighbour.explanation.log_odds
            forecasts[neighbour] = _Forecast(
                lead=score - present_evidence - fit.explanation.log_odds,
                explained=measured.cost_at(present.mean) - measured.cost_at(posterior.mean),
                gap=posterior.mean - present.mean,
                more_covariance=posterior.covariance - present.covariance,
            )
    return forecasts


def _promise(fit: Fit, neighbour: _Neighbour, forecast: _Forecast) -> float:
    """Returns an optimistic lead of a linear neighbour, in nats.

    A wrong fit has inflated its noise, so its forecasts understate what there is to gain. So a
    proposal is tried if the pictures speak for it at all, whatever its prior odds, and from the
    noise that was expected.
    """
    if fit.is_rough:
        return max(forecast.explained, forecast.lead)
    handicap = max(fit.explanation.log_odds - neighbour.explanation.log_odds, 0)
    return forecast.lead + handicap


def _distant_start(fit: Fit, neighbour: _Neighbour, loser: _Loser | None) -> Start | None:
    """Returns where to fit a neighbour from that is not linear, or None if not now."""
    if loser and loser.room is not None:
        head = fit.head.with_values(fit.head.layout.room, loser.room)
        return Start(replace(fit.values, head=head))
    if neighbour.is_added and neighbour.proposal.start:
        return neighbour.proposal.start(fit)
    return Start(fit.values)


def _fitted(fit: Fit, starts: dict[_Neighbour, Start]) -> dict[_Neighbour, Fit]:
    """Returns the fit from each start, but for those whose graph is singular."""
    fits = {}
    for neighbour, start in starts.items():
        explanation = Explanation(start.prior) if start.prior else neighbour.explanation
        # One that is always so is fitted for its gap even with no chance, and may stop early.
        least_score = fit.score - _NO_RIVAL_NATS if neighbour.proposal.is_always_so else -np.inf
        with suppress(np.linalg.LinAlgError):
            rival = fit.again(explanation, start.values, least_score)
            fits[neighbour] = rival.settled(least_score)
    return fits


def _compensated(fit: Fit, gap: Array) -> Array:
    """Returns a gap (p,) in the parameters that a fit holds, with the free ones making up for it.

    It is f - C H f, for the held part f, the posterior covariance C and the measured Hessian H.
    """
    covariance = fit.solution.posterior.covariance
    forced = np.where(np.diag(covariance) == 0, gap, 0)
    return np.asarray(forced - covariance @ fit.solution.measured.hessian @ forced)


def _gap(fit: Fit, other: Fit) -> Array:
    """Returns the other fit's parameters less this one's (p,).

    Without metres, pictures show only the offsets times the inverse depth, so the other's offsets
    are converted to this fit's depth.
    """
    layout = fit.head.layout
    mean = other.head.mean.copy()
    if not fit.head.metric:
        mean[layout.offsets] *= other.head.inverse_depth / fit.head.inverse_depth
        mean[layout.inverse_depth] = fit.head.mean[layout.inverse_depth]
    return np.asarray(mean - fit.head.mean)
