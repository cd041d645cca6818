"""The one loop: fit each proposal that is worth a try, and keep the most probable explanation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from learn_to_look.estimation.spherical.selection.fit import Explanation, Fit, Proposal, Start
from learn_to_look.geometry.arrays import Array

_MOST_ROUNDS = 5
_INTERVAL = 1.25  # all proposals are weighed again when the stay has grown by this factor
_ODD_CHI2 = 16.0  # or when a move was missed by this much
_MOST_TRIES = 3  # in each round, of those that the residuals' slope speaks for
_MARGIN_NATS = 1.0  # by which a winner must lead, so that equals do not take turns
# One that has lost is tried again when the stay is this many times as long, and once more that for
# each so many nats that it lost by:
_BACKOFF, _HOPELESS_NATS, _LONGEST_BACKOFF = 1.3, 40.0, 4.0
_NO_RIVAL_NATS = 15.0  # a fit that stays this far behind is not finished
_LONG_STAY = 10  # fixations
_NEGLIGIBLE = 0.01  # the odds below which an explanation does not widen the stated error


@dataclass(frozen=True, eq=False)
class _Neighbour:
    """An explanation that differs by one proposal, and perhaps by one that it replaces."""

    proposal: Proposal
    explanation: Explanation
    is_added: bool

    @property
    def is_linear(self) -> bool:
        """Whether the present fit's quadratic can tell its evidence."""
        return not self.proposal.start

    @property
    def name(self) -> str:
        return self.proposal.name


@dataclass(frozen=True, eq=False)
class _Forecast:
    """What the present fit's quadratic says of another explanation, without fitting that."""

    lead: float  # in nats
    explained: float  # the measurements' share of that
    gap: Array
    more_covariance: Array


_Forecasts: TypeAlias = dict[_Neighbour, _Forecast]


@dataclass(frozen=True, eq=False)
class _Loser:
    """How an explanation did when it was last fitted."""

    length: int  # of the stay
    log_odds: float  # against the winner
    gap: Array  # from the winner's parameters to its own
    room: Array | None = None  # the depths that its fit ended with, for the next to begin with
    forecast: float = np.inf  # the lead that was expected of it
    is_kept: bool = False  # its gap stays in the doubt, and is dear to measure anew

    @property
    def due(self) -> float:
        """The stay's length at which it is tried again."""
        backoff = _BACKOFF - self.log_odds / _HOPELESS_NATS
        if self.is_kept:
            backoff += self.length / _LONG_STAY
        return self.length * min(backoff, _LONGEST_BACKOFF)


class Selector:
    """Chooses for one stay, and remembers which explanations have lost.

    Its `doubt` is a covariance to add to the winner's, so that it covers those nearly as good.
    """

    def __init__(self) -> None:
        self.uncertainty: Array | float = 0.0
        self._losers: dict[str, _Loser] = {}
        self.next_length = 0.0

    def forget(self) -> None:
        """After a surprise, everything is worth another try."""
        self._losers = {
            name: replace(each, length=0) for name, each in self._losers.items() if each.is_kept
        }
        self.next_length = 0.0

    def rivals(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those of some proposals that have lost, but by too little to be ruled out."""
        lost = (name for name in names if name in self._losers)
        return tuple(name for name in lost if self._losers[name].log_odds > np.log(_NEGLIGIBLE))

    def is_due(self, fit: Fit, length: int) -> bool:
        """One more picture tells little to a long stay, unless it was not as expected."""
        return length >= self.next_length or fit.motors.chi2(fit.solution.values)[-1] > _ODD_CHI2

    def select(self, fit: Fit, table: Sequence[Proposal], length: int) -> Fit:
        """The best fit. `length` counts the stay's fixations."""
        if not self.is_due(fit, length):
            fleeting = _neighbours(fit.explanation, [each for each in table if each.is_fleeting])
            if not (starts := self._starts(fit, list(fleeting), {}, length)):
                return fit
            fit = self._winner(fit, starts, {}, length)
        for round_ in range(_MOST_ROUNDS + 1):
            neighbours = list(_neighbours(fit.explanation, table))
            forecasts = _forecasts(fit, neighbours)
            if round_ == _MOST_ROUNDS or not (
                starts := self._starts(fit, neighbours, forecasts, length)
            ):
                break
            fit = fit.relinearised()
            if (winner := self._winner(fit, starts, forecasts, length)) is fit:
                break
            fit = winner
        self.uncertainty = self._uncertainty(fit, neighbours, forecasts)
        self.uncertainty += sum(each.uncertainty(fit) for each in table if each.uncertainty)
        self.next_length = _INTERVAL * length - 1
        return fit

    def _winner(
        self, fit: Fit, starts: dict[_Neighbour, Start], forecasts: _Forecasts, length: int
    ) -> Fit:
        """Fits from each start, and notes how the losers did."""
        tried = dict(_fitted(fit, starts))
        leads = {each: other.score + starts[each].nats - fit.score for each, other in tried.items()}
        for each in starts:
            lead = leads.get(each, -np.inf)
            gap = _gap(fit, tried.get(each, fit))
            forecast = forecasts[each].lead if each.is_linear else np.inf
            is_kept = each.proposal.is_always_so and not each.is_linear
            only_adds = {*fit.explanation.adopted} < {*each.explanation.adopted}
            room = None
            if is_kept and only_adds and each in tried:
                room = tried[each].head.mean[fit.head.layout.room]
            self._losers[each.name] = _Loser(length, lead, gap, room, forecast, is_kept)
        best = max(leads, key=leads.__getitem__, default=None)
        if not best or leads[best] < _MARGIN_NATS:
            return fit
        # The others may yet add to the winner, unless they are its rivals or hopeless.
        rivals = {each.name for each in starts if each.proposal.group == best.proposal.group != ""}
        self._losers = {
            name: replace(each, log_odds=min(each.log_odds - leads[best], 0), room=None)
            for name, each in self._losers.items()
            if (each.is_kept and best.is_added)
            or (best.proposal.lasts and (name in rivals or each.log_odds < -_HOPELESS_NATS))
        }
        self._losers.pop(best.name, None)
        if not best.is_added or {*fit.explanation.adopted} <= {*best.explanation.adopted}:
            self._losers[best.name] = _Loser(length, -leads[best], _gap(tried[best], fit))
        return tried[best]

    def _starts(
        self, fit: Fit, neighbours: list[_Neighbour], forecasts: _Forecasts, length: int
    ) -> dict[_Neighbour, Start]:
        """A wrong fit has inflated its noise, so its forecasts understate what there is to gain.

        So a proposal is tried if the pictures speak for it at all, whatever its prior odds, and
        from the noise that was expected.
        """
        starts = {}
        promising = []
        for each in neighbours:
            loser = self._losers.get(each.name)
            begin = each.proposal.start
            is_due = not loser or loser.due <= length
            if each.is_linear:
                lead = forecasts[each].lead
                handicap = max(fit.explanation.log_odds - each.explanation.log_odds, 0)
                is_rising = loser and loser.log_odds + lead - loser.forecast > _MARGIN_NATS
                promise = forecasts[each].explained if fit.is_rough else lead + handicap
                if (is_due or is_rising) and max(promise, lead) > _MARGIN_NATS:
                    promising.append(each)
            elif is_due and loser and loser.room is not None:
                head = fit.head.with_values(fit.head.layout.room, loser.room)
                starts[each] = Start(replace(fit.values, head=head))
            elif is_due and (start := begin(fit) if begin and each.is_added else Start(fit.values)):
                starts[each] = start
            elif is_due:  # it is no longer worth a try, however near it once came
                self._losers.pop(each.name, None)
        promising.sort(key=lambda each: -forecasts[each].lead)
        for each in promising[:_MOST_TRIES]:
            starts[each] = Start(fit.towards(forecasts[each].gap))
        return starts

    def _uncertainty(self, fit: Fit, neighbours: list[_Neighbour], forecasts: _Forecasts) -> Array:
        """What the others add to the second moment about the winner's parameters."""
        own = fit.solution.posterior
        adopted = {*fit.explanation.adopted}
        total = 1.0
        weighted = 0 * own.covariance
        always = 0 * own.covariance
        for each in neighbours:
            loser = self._losers.get(each.name)
            only_adds = adopted < {*each.explanation.adopted}
            if each.is_linear:
                forecast = forecasts[each]
                lead = min(forecast.lead, loser.log_odds if loser else 0)
                moment = np.outer(forecast.gap, forecast.gap) + only_adds * forecast.more_covariance
            elif loser and each.proposal.lasts:
                gap = _followed(fit, loser.gap) if only_adds else loser.gap
                lead = loser.log_odds
                moment = np.outer(gap, gap)
            else:
                continue
            if only_adds and each.proposal.is_always_so:
                always += moment
            elif (odds := np.exp(min(lead, 0))) > _NEGLIGIBLE:
                total = total + odds
                weighted = weighted + odds * moment
        return np.asarray(weighted / total + always)


def _neighbours(present: Explanation, table: Sequence[Proposal]) -> Iterator[_Neighbour]:
    for proposal in table:
        is_added = all(each.name != proposal.name for each in present.adopted)
        kept = [
            each
            for each in present.adopted
            if each.name != proposal.name and not (each.group and each.group == proposal.group)
        ]
        adopted = (*kept, proposal) if is_added and proposal.lasts else tuple(kept)
        other = replace(present, adopted=adopted)
        if is_added and present.moves_base and not other.moves_base:
            continue  # it was tried against that base, and is again once that is given up
        yield _Neighbour(proposal, other, is_added)


def _forecasts(fit: Fit, neighbours: list[_Neighbour]) -> _Forecasts:
    measured = fit.solution.measured
    plain = fit.explanation.prior.gaussian(fit.head)
    present, evidence = measured.update(fit.explanation.gaussian(plain))
    forecasts = {}
    for each in neighbours:
        if each.is_linear:
            posterior, its_evidence = measured.update(each.explanation.gaussian(plain))
            lead = its_evidence + each.explanation.log_odds - evidence - fit.explanation.log_odds
            forecasts[each] = _Forecast(
                lead,
                measured.cost_at(present.mean) - measured.cost_at(posterior.mean),
                posterior.mean - present.mean,
                posterior.covariance - present.covariance,
            )
    return forecasts


def _fitted(fit: Fit, starts: dict[_Neighbour, Start]) -> Iterator[tuple[_Neighbour, Fit]]:
    for each, start in starts.items():
        explanation = Explanation(start.prior) if start.prior else each.explanation
        # One that is always so is fitted for its gap, even when it has no chance.
        least_score = fit.score - _NO_RIVAL_NATS if each.proposal.is_always_so else -np.inf
        with suppress(np.linalg.LinAlgError):
            rival = fit.again(explanation, start.values, least_score)
            yield each, rival.settled(least_score)


def _followed(fit: Fit, gap: Array) -> Array:
    """A gap in the parameters that a fit holds, and how its others would now make up for that."""
    posterior = fit.solution.posterior
    hessian = fit.solution.measured.hessian
    forced = gap * (np.diag(posterior.covariance) == 0)
    return np.asarray(forced - posterior.covariance @ hessian @ forced)


def _gap(fit: Fit, other: Fit) -> Array:
    """Pictures show only the lever times the inverse depth, so it is given at the first's depth."""
    layout = fit.head.layout
    mean = other.head.mean.copy()
    if not fit.head.metric:
        mean[layout.offsets] *= other.head.inverse_depth / fit.head.inverse_depth
        mean[layout.inverse_depth] = fit.head.mean[layout.inverse_depth]
    return np.asarray(mean - fit.head.mean)
