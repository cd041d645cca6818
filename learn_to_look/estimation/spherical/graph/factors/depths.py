"""Integrating out the landmarks' depths, for matches whose residuals are linear in them.

A landmark's inverse depth, over the room's typical one, is 1 + d:

    d = (shape + swell surface) . (1, x, y, x^2, y^2, x y) + relief

The shape is the room's. Each keyframe has a smooth surface, since neighbouring depths are alike,
and each landmark a relief of its own. Their integral is exact, so thousands of depths cannot vote
for more parallax than there is. The relief and the matches have Cauchy tails, and each link has a
variance beyond its patches' own. So a link that the model cannot explain loses its say as a whole.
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
_FIRST_ERROR_PX, _FIRST_RELIEF = 0.3, 0.3  # wide, so that near things are not taken for outliers
_MEAN_LOG_CHI2 = -1.27  # of a standard normal variable's square
_TAILS = 0.6  # what the Cauchy weights leave of the information about a variance
_ROUNDS = 4  # of reweighting


@dataclass(frozen=True, eq=False)
class Structure:
    """Which link and landmark each match belongs to, and which keyframe holds each landmark."""

    link: Array
    is_patch: Array  # else it is a depth camera's reading, which shares no link's noise
    landmark: Array
    holder: Array
    places: Array  # x and y of each landmark
    first_matches: Array  # of each keyframe
    first_landmarks: Array

    def parts(self) -> Iterator[tuple[slice, slice]]:
        """Each keyframe's matches and landmarks."""
        matches = pairwise([*self.first_matches, len(self.link)])
        landmarks = pairwise([*self.first_landmarks, len(self.holder)])
        for one, other in zip(matches, landmarks, strict=True):
            yield slice(*one), slice(*other)

    def by_holder(self, values: Array) -> Array:
        """Sums over each keyframe's landmarks."""
        return np.asarray(np.add.reduceat(values, self.first_landmarks))


class Depths:
    """The posterior of d, given residuals (n, 2) of `at_typical + by_depth d` and their variances.

    All is in pixels of the picture. `room` holds the logs of the swell and of the relief's sigma,
    and then the shape. For each keyframe, `costs` has the negative log of the integral. `freedom`
    says how many of the surface's terms and of the reliefs the matches decide, and `information`
    what they tell of the size of each.
    """

    def __init__(
        self,
        structure: Structure,
        room: Array,
        at_typical: Array,
        by_depth: Array,
        variances: Array,
    ) -> None:
        link = structure.link
        landmark = structure.landmark
        swell, relief = np.exp(room[:2])
        x, y = structure.places.T / _SWELL_RAD
        terms = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], 1)
        common = terms[:, 1:] @ room[2:]
        self._structure = structure
        self.by_depth = by_depth
        self._at_common = at_typical + by_depth * common[landmark, None]
        self._basis = swell * _OFFSET * terms
        self._products = (self._basis[:, :, None] * self._basis[:, None]).reshape(len(x), -1)

        self._solve(
            1 / (variances + _FIRST_ERROR_PX**2), np.full(len(x), max(relief, _FIRST_RELIEF) ** 2)
        )
        is_patch = structure.is_patch
        link_variances = _typical_excess(
            link[is_patch], self.residuals[is_patch, 0], variances[is_patch, 0]
        )
        uncertainties = np.zeros_like(by_depth)
        relief_uncertainties = np.zeros(len(x))
        for _ in range(_ROUNDS):
            totals = variances + (is_patch * link_variances[link])[:, None]
            trust = _cauchy(((self.residuals**2 + uncertainties) / totals).sum(1))
            relief_trust = _cauchy((self._relief**2 + relief_uncertainties) / relief**2)
            self._solve(trust[:, None] / totals, relief**2 / relief_trust)
            uncertainties = self.variances[landmark, None] * by_depth**2
            relief_uncertainties = self._relief_uncertainties
            # One step of Fisher scoring.
            free = (1 - self.weights * uncertainties) / totals
            excess = (self.weights * self.residuals**2 / totals - free).sum(1)
            information = _TAILS * np.bincount(link, is_patch * (free**2).sum(1))
            change = np.bincount(link, is_patch * excess) / (information + 1e-30)
            link_variances = (link_variances + change).clip(
                np.maximum(link_variances / 5, _LEAST_VARIANCE)
            )

        by_match = (self.weights * self.residuals**2 + np.log(totals)).sum(1) / 2 + _toll(trust)
        by_landmark = (
            self._relief**2 / self._relief_variances + np.log(relief_trust / self._kept)
        ) / 2
        by_surface = (self._surfaces**2).sum(1) - np.linalg.slogdet(self._covariances)[1]
        self.costs = np.add.reduceat(by_match, structure.first_matches) + by_surface / 2
        self.costs += structure.by_holder(by_landmark + _toll(relief_trust))

        self.means = common + self._on_surface + self._relief
        self.by_room = np.column_stack([self._on_surface, self._relief, terms[:, 1:]])
        of_all = np.add.reduceat((self.weights * uncertainties).sum(1), structure.first_matches)
        of_surface = terms.shape[1] - np.einsum("hii->h", self._covariances)
        self.freedom = np.column_stack([of_surface, of_all - of_surface])
        of_relief = structure.by_holder((1 - self._kept) ** 2)
        self.information = np.column_stack([of_surface**2 / (1 + of_surface), of_relief])
        self.unexplained_px = np.zeros((len(self.costs), MOST_LINKS))
        self.unexplained_px.flat[: len(link_variances)] = np.sqrt(link_variances - _LEAST_VARIANCE)

    def eliminate(self, couplings: Array) -> Array:
        """How each d follows some variables, given each landmark's sum of by_depth' W J."""
        slopes = -(self._kept * self._relief_variances)[:, None] * couplings
        basis = self._kept[:, None] * self._basis
        for covariance, (_, its) in zip(self._covariances, self._structure.parts(), strict=True):
            slopes[its] -= basis[its] @ (covariance @ (basis[its].T @ couplings[its]))
        return np.asarray(slopes)

    def _solve(self, weights: Array, relief_variances: Array) -> None:
        structure = self._structure
        basis = self._basis
        terms = self._basis.shape[1]
        landmark = structure.landmark
        holder = structure.holder
        weighted = weights * self.by_depth
        stiffness = np.bincount(landmark, np.einsum("ni,ni->n", weighted, self.by_depth))
        pull = -np.bincount(landmark, np.einsum("ni,ni->n", weighted, self._at_common))
        kept = 1 / (1 + stiffness * relief_variances)  # of a pull, after the relief has given way
        crossed = structure.by_holder((kept * stiffness)[:, None] * self._products)
        covariances = np.linalg.inv(np.eye(terms) + crossed.reshape(-1, terms, terms))
        pulls = structure.by_holder((kept * pull)[:, None] * basis)
        self._surfaces = np.einsum("hij,hj->hi", covariances, pulls)
        self._on_surface = np.einsum("li,li->l", basis, self._surfaces[holder])
        on_surface_variances = np.einsum(
            "li,li->l", self._products, covariances.reshape(-1, terms**2)[holder]
        )
        self._relief = relief_variances * kept * (pull - stiffness * self._on_surface)
        self._relief_uncertainties = (
            relief_variances * kept + (1 - kept) ** 2 * on_surface_variances
        )
        self._covariances = covariances
        self._kept = kept
        self._relief_variances = relief_variances
        self.weights = weights
        self.variances = relief_variances * kept + kept**2 * on_surface_variances
        self.residuals = (
            self._at_common + self.by_depth * (self._on_surface + self._relief)[landmark, None]
        )


def _typical_excess(link: Array, residuals: Array, variances: Array) -> Array:
    """For each link, by geometric means, which outliers hardly move."""
    counts = np.bincount(link).clip(1)
    seen = np.bincount(link, np.log(residuals**2 + 1e-8)) / counts - _MEAN_LOG_CHI2
    own = np.bincount(link, np.log(variances + 1e-8)) / counts
    return np.asarray((np.exp(seen) - np.exp(own)).clip(_LEAST_VARIANCE))


def _cauchy(chi2: Array) -> Array:
    return np.asarray(1 / (1 + chi2 / CAUCHY_CHI2))


def _toll(trust: Array) -> Array:
    """What a weight below 1 costs. At the best weight, it makes the square a Cauchy loss."""
    return np.asarray(CAUCHY_CHI2 / 2 * (trust - 1 - np.log(trust)))
