"""Integrating out the landmarks' depths, for matches whose residuals are linear in them.

A landmark's inverse depth, over the room's typical one, is 1 + d:

    d = (shape + swell surface) . (1, x, y, x^2, y^2, x y) + relief

The shape is the room's. Each keyframe has a smooth surface, since neighbouring depths are alike,
and each landmark a relief of its own. Their integral is exact, so thousands of depths cannot bias
the fit to too much parallax. The relief and the matches have Cauchy tails, and each link has a
variance beyond its patches' own. So a link that the model cannot explain loses weight as a whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from learn_to_look.estimation.spherical.matching.alignment import CAUCHY_CHI2
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS
from learn_to_look.geometry.arrays import Array

_SWELL_RAD = 0.45  # over this angle, a surface's slope and its bend each add as much as its offset
_OFFSET = 0.7  # one sigma of that offset, over the swell
_LEAST_VARIANCE = 0.015**2  # of a link: interpolation is no better than this
# The sigmas of the first solution are wide, so that near things are not taken for outliers.
_FIRST_ERROR_PX = 0.3
_FIRST_RELIEF = 0.3
_MEAN_LOG_CHI2 = -1.27  # of a standard normal variable's square
_TAILS = 0.6  # what the Cauchy weights leave of the information about a variance
_MOST_SHRINKING = 5  # the factor by which a link's variance may fall in one round
_ROUNDS = 4  # of reweighting


@dataclass(frozen=True, eq=False)
class Structure:
    """Which link and landmark each match belongs to, and which keyframe holds each landmark."""

    link: Array  # (n,)
    is_patch: Array  # (n,): else it is a depth camera's reading, which shares no link's noise
    landmark: Array  # (n,)
    holder: Array  # (l,)
    places: Array  # (l, 2): x and y
    first_matches: Array  # (h,): of each keyframe
    first_landmarks: Array  # (h,)

    def parts(self) -> Iterator[tuple[slice, slice]]:
        """Yields the slices of each keyframe's matches and of its landmarks."""
        matches = pairwise([*self.first_matches, len(self.link)])
        landmarks = pairwise([*self.first_landmarks, len(self.holder)])
        for match_range, landmark_range in zip(matches, landmarks, strict=True):
            yield slice(*match_range), slice(*landmark_range)

    def by_holder(self, values: Array) -> Array:
        """Returns the sums (h, ...) of values (l, ...) over each keyframe's landmarks."""
        return np.asarray(np.add.reduceat(values, self.first_landmarks))


class Depths:
    """The posterior of d, given residuals (n, 2) of `at_typical + by_depth d` and their variances.

    There are n matches of l landmarks in h keyframes, and all is in pixels of the picture. `room`
    holds the logs of the swell and of the relief's sigma, and then the shape.

    Attributes:
        means, variances (l,): The posterior of each d.
        residuals, weights (n, 2): At those means, and their robust inverse variances.
        by_room (l, 7): How each d follows `room`.
        costs (h,): The negative log of the integral over each keyframe's depths.
        freedom (h, 2): How many of the surface's terms, and of the reliefs, the matches decide.
        information (h, 2): What the matches tell of the swell, and of the relief's sigma.
        unexplained_px (h, MOST_LINKS): Each link's noise beyond its patches' own.
    """

    def __init__(
        self,
        structure: Structure,
        room: Array,
        at_typical: Array,
        by_depth: Array,
        variances: Array,
    ) -> None:
        swell, relief_sigma = np.exp(room[:2])
        x, y = structure.places.T / _SWELL_RAD
        terms = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], 1)
        common = terms[:, 1:] @ room[2:]
        self._structure = structure
        self.by_depth = by_depth
        self._at_common = at_typical + by_depth * common[structure.landmark, None]
        self._basis = swell * _OFFSET * terms
        self._products = (self._basis[:, :, None] * self._basis[:, None]).reshape(len(x), -1)

        self.costs, link_variances = self._fit_robustly(variances, relief_sigma)
        self.means = common + self._on_surface + self._relief
        self.by_room = np.column_stack([self._on_surface, self._relief, terms[:, 1:]])
        self.freedom, self.information = self._freedom_and_information()
        self.unexplained_px = np.zeros((len(self.costs), MOST_LINKS))
        self.unexplained_px.flat[: len(link_variances)] = np.sqrt(link_variances - _LEAST_VARIANCE)

    def eliminate(self, couplings: Array) -> Array:
        """Returns how the d follow v variables (l, v): -(the covariance of d) couplings.

        `couplings` (l, v) is each landmark's sum of by_depth' W J, for the variables' Jacobian J.
        """
        slopes = -(self._kept * self._relief_variances)[:, None] * couplings
        basis = self._kept[:, None] * self._basis
        for covariance, (_, held) in zip(self._covariances, self._structure.parts(), strict=True):
            slopes[held] -= basis[held] @ (covariance @ (basis[held].T @ couplings[held]))
        return np.asarray(slopes)

    def _fit_robustly(self, variances: Array, relief_sigma: float) -> tuple[Array, Array]:
        """Solves by iterated reweighting, and returns the costs (h,) and the links' variances."""
        link = self._structure.link
        is_patch = self._structure.is_patch
        count = len(self._basis)
        first_relief_variances = np.full(count, max(relief_sigma, _FIRST_RELIEF) ** 2)
        self._solve(1 / (variances + _FIRST_ERROR_PX**2), first_relief_variances)
        link_variances = _typical_excess(
            link[is_patch], self.residuals[is_patch, 0], variances[is_patch, 0]
        )
        # The first solution's variances come of wide sigmas, so the first weights go without them.
        fitted_variances = np.zeros_like(self.by_depth)
        relief_uncertainties = np.zeros(count)
        for _ in range(_ROUNDS):
            totals = variances + np.where(is_patch, link_variances[link], 0)[:, None]
            match_weights = _cauchy(((self.residuals**2 + fitted_variances) / totals).sum(1))
            relief_weights = _cauchy((self._relief**2 + relief_uncertainties) / relief_sigma**2)
            self._solve(match_weights[:, None] / totals, relief_sigma**2 / relief_weights)
            fitted_variances = self._fitted_variances
            relief_uncertainties = self._relief_uncertainties
            link_variances = self._refitted_link_variances(link_variances, totals)
        return self._costs(totals, match_weights, relief_weights), link_variances

    def _refitted_link_variances(self, link_variances: Array, totals: Array) -> Array:
        """Returns them after one step of Fisher scoring. `totals` (n, 2) are the matches'."""
        link = self._structure.link
        is_patch = self._structure.is_patch
        free = (1 - self.weights * self._fitted_variances) / totals
        excess = (self.weights * self.residuals**2 / totals - free).sum(1)
        information = _TAILS * np.bincount(link, np.where(is_patch, (free**2).sum(1), 0))
        change = np.bincount(link, np.where(is_patch, excess, 0)) / (information + 1e-30)
        least = np.maximum(link_variances / _MOST_SHRINKING, _LEAST_VARIANCE)
        return np.asarray((link_variances + change).clip(least))

    def _costs(self, totals: Array, match_weights: Array, relief_weights: Array) -> Array:
        """Returns each keyframe's cost (h,): its matches', its surface's and its reliefs'."""
        structure = self._structure
        of_matches = (self.weights * self.residuals**2 + np.log(totals)).sum(1) / 2
        of_matches += _weight_penalty(match_weights)
        of_surfaces = (self._surfaces**2).sum(1) - np.linalg.slogdet(self._covariances)[1]
        relief_chi2 = self._relief**2 / self._relief_variances
        of_reliefs = (relief_chi2 + np.log(relief_weights / self._kept)) / 2
        of_reliefs += _weight_penalty(relief_weights)
        costs = np.add.reduceat(of_matches, structure.first_matches) + of_surfaces / 2
        return np.asarray(costs + structure.by_holder(of_reliefs))

    def _freedom_and_information(self) -> tuple[Array, Array]:
        structure = self._structure
        leverages = (self.weights * self._fitted_variances).sum(1)
        of_all = np.add.reduceat(leverages, structure.first_matches)
        of_surface = self._basis.shape[1] - np.einsum("hii->h", self._covariances)
        freedom = np.column_stack([of_surface, of_all - of_surface])
        of_relief = structure.by_holder((1 - self._kept) ** 2)
        return freedom, np.column_stack([of_surface**2 / (1 + of_surface), of_relief])

    def _solve(self, weights: Array, relief_variances: Array) -> None:
        """Solves for the surfaces (h, 6) and the reliefs (l,), at fixed weights W (n, 2).

        For each landmark, let a = sum(by_depth' W by_depth) and b = -sum(by_depth' W residual)
        over its matches, B (6,) its basis and v its relief's variance. Then for each keyframe:

            kept = 1 / (1 + a v)
            covariance = (I + sum(kept a B B'))^-1,    surface = covariance sum(kept b B)
            relief = v kept (b - a B . surface)
        """
        structure = self._structure
        basis = self._basis
        terms = basis.shape[1]
        landmark = structure.landmark
        holder = structure.holder
        weighted = weights * self.by_depth
        precisions = np.bincount(landmark, np.einsum("ni,ni->n", weighted, self.by_depth))
        scores = -np.bincount(landmark, np.einsum("ni,ni->n", weighted, self._at_common))
        kept = 1 / (1 + precisions * relief_variances)  # what the relief leaves to the surface

        surface_precisions = structure.by_holder((kept * precisions)[:, None] * self._products)
        covariances = np.linalg.inv(np.eye(terms) + surface_precisions.reshape(-1, terms, terms))
        surface_scores = structure.by_holder((kept * scores)[:, None] * basis)
        self._surfaces = np.einsum("hij,hj->hi", covariances, surface_scores)
        self._on_surface = np.einsum("li,li->l", basis, self._surfaces[holder])
        surface_variances = np.einsum(
            "li,li->l", self._products, covariances.reshape(-1, terms**2)[holder]
        )

        self._relief = relief_variances * kept * (scores - precisions * self._on_surface)
        self._relief_uncertainties = relief_variances * kept + (1 - kept) ** 2 * surface_variances
        self._covariances = covariances
        self._kept = kept
        self._relief_variances = relief_variances
        self.weights = weights
        self.variances = relief_variances * kept + kept**2 * surface_variances
        # (n, 2): what the uncertainty of d adds to each residual's variance.
        self._fitted_variances = self.variances[landmark, None] * self.by_depth**2
        beyond_common = self._on_surface + self._relief
        self.residuals = self._at_common + self.by_depth * beyond_common[landmark, None]


def _typical_excess(link: Array, residuals: Array, variances: Array) -> Array:
    """Returns each link's variance beyond its matches' own, from residuals and variances (n,).

    It compares geometric means, which outliers hardly move.
    """
    counts = np.bincount(link).clip(1)
    seen = np.bincount(link, np.log(residuals**2 + 1e-8)) / counts - _MEAN_LOG_CHI2
    own = np.bincount(link, np.log(variances + 1e-8)) / counts
    return np.asarray((np.exp(seen) - np.exp(own)).clip(_LEAST_VARIANCE))


def _cauchy(chi2: Array) -> Array:
    """Returns the Cauchy weight 1 / (1 + chi2 / c)."""
    return np.asarray(1 / (1 + chi2 / CAUCHY_CHI2))


def _weight_penalty(weights: Array) -> Array:
    """Returns c / 2 (w - 1 - log w), which is what a weight w below 1 costs.

    Added to w chi2 / 2 at the best w, it gives the Cauchy loss c / 2 log(1 + chi2 / c).
    """
    return np.asarray(CAUCHY_CHI2 / 2 * (weights - 1 - np.log(weights)))
