"""Terms of the gears that most heads lack. Each is offered only if the motors' errors ask for it.

With the keyframes' poses held, what a term would explain is a linear least-squares problem, so
many can be tried for the price of one refit.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.head.prior import NOISE_RAD, Prior
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.rotations import log

_MOST_LEFT = 0.5  # of the squared errors, for a term to be worth a refit
_CHANCE_NATS, _FREEDOM_TAKEN = 20.0, 12  # few keyframes fit anything, so then it must be less
_CREEP_SIGMA, _COUPLING_SIGMA = 0.02, 0.3
_CROSSINGS = 2  # keyframes linked across a balance: one false link would look the same
_CARRIER_ANGLES = np.linspace(0, np.pi, 16, endpoint=False)


@dataclass(frozen=True, eq=False)
class Offer:
    """Where to start a refit from, and the squared errors that it should leave."""

    belief: SphericalBelief
    prior: Prior
    squares: float


class _Errors:
    """The keyframes' motor errors, less all that alpha and a turn of the world can explain."""

    def __init__(self, belief: SphericalBelief, prior: Prior, keyframes: Keyframes) -> None:
        self.kinematics = kinematics = kinematics_of(belief, keyframes)
        R_camera_world = transposed(kinematics.R_world_camera)
        self.raw = log(R_camera_world @ np.array([each.R_world_camera for each in keyframes]))
        sigmas = np.r_[np.sqrt(np.diag(prior.covariance))[belief.layout.alpha], 1, 1, 1]
        design = np.concatenate([kinematics.by_alpha, R_camera_world], -1).reshape(-1, len(sigmas))
        design = np.vstack([design * sigmas / NOISE_RAD, np.eye(len(sigmas))])
        self._explained = np.linalg.qr(design)[0]
        self._left = self._beyond(self.raw[None])[0]
        self.squares = float(self._left @ self._left)

    def with_one_of(self, terms: Array) -> tuple[int, float, float]:
        """The best of some terms (n, keyframes, 3), its size, and the squares that it leaves."""
        terms = self._beyond(terms)
        pulls, lengths = terms @ self._left, (terms**2).sum(1) + 1e-30
        best = int((pulls**2 / lengths).argmax())
        size = float(pulls[best] / lengths[best])
        return best, size, self.squares - size * float(pulls[best])

    def _beyond(self, terms: Array) -> Array:
        rows = terms.reshape(len(terms), -1)
        rows = np.pad(rows, ((0, 0), (0, len(self._explained) - rows.shape[1])))
        return np.asarray(rows - rows @ self._explained @ self._explained.T)


def best_offer(
    belief: SphericalBelief, prior: Prior, keyframes: Keyframes, creep_only: bool
) -> Offer | None:
    errors, freedom = _Errors(belief, prior, keyframes), 3 * keyframes.linked - _FREEDOM_TAKEN
    offers = list(_creep(belief, prior, errors))
    if not creep_only:
        offers += [*_leans(belief, prior, keyframes, errors), *_mixings(belief, prior, keyframes)]
    most = errors.squares * min(_MOST_LEFT, np.exp(-_CHANCE_NATS / max(freedom, 1)))
    return min(
        (each for each in offers if each.squares < most), key=lambda o: o.squares, default=None
    )


def rebalanced(belief: SphericalBelief, keyframes: Keyframes) -> SphericalBelief:
    """Each keyframe that may lean either way shows which, and so narrows down the balance."""
    if not np.ptp(belief.balance, axis=0).any():
        return belief
    kinematics, gears = kinematics_of(belief, keyframes), belief.motors.gears
    balance = belief.balance.copy()
    for row, servo in np.argwhere(kinematics.tipping):
        keyframe, axis = keyframes[row], kinematics.by_q[row, :, servo]
        s = gears.mixed(keyframe.trail[-1])
        error = log(kinematics.R_world_camera[row].T @ keyframe.R_world_camera)
        if keyframe.links and axis.any() and balance[0, servo] < s[servo] < balance[1, servo]:
            side = gears.tipped(s)[servo] + error @ axis / (axis @ axis) / gears.lean[servo]
            balance[int(side > 0), servo] = s[servo]
    return replace(belief, balance=balance)


def _creep(belief: SphericalBelief, prior: Prior, errors: _Errors) -> Iterator[Offer]:
    """Only in a first calibration: later on, a base that keeps turning would pass for it."""
    layout = belief.layout
    if len(entries := np.r_[layout.creep][prior.adaptable[layout.creep]]):
        terms = np.moveaxis(errors.kinematics.by_alpha[..., entries - layout.alpha.start], -1, 0)
        best, size, squares = errors.with_one_of(terms)
        start = _with(belief, entries[best], size)
        yield Offer(start, prior.with_entries(entries[best, None], 0, _CREEP_SIGMA**2), squares)


def _leans(
    belief: SphericalBelief, prior: Prior, keyframes: Keyframes, errors: _Errors
) -> Iterator[Offer]:
    places = belief.motors.gears.mixed(np.array([each.trail[-1] for each in keyframes]))
    partners = [[keyframes.index(link.partner) for link in each.links] for each in keyframes]
    for servo in np.flatnonzero(np.ptp(belief.balance, axis=0) == 0):
        edges = np.unique(places[:, servo])
        above = places[:, servo] > edges[:-1, None]
        crossings = sum(
            (above[:, own] != above[:, [row]]).any(1) for row, own in enumerate(partners)
        )
        if len(gaps := np.flatnonzero(np.asarray(crossings) >= _CROSSINGS)):
            terms = (2.0 * above[gaps, :, None] - 1) * errors.kinematics.by_q[..., servo]
            best, size, squares = errors.with_one_of(terms)
            balance, entry = belief.balance.copy(), np.r_[belief.layout.lean][servo, None]
            balance[:, servo] = edges[gaps[best] :][:2]
            start = replace(_with(belief, entry, size), balance=balance)
            yield Offer(start, prior.with_entries(entry, size, size**2), squares)


def _mixings(belief: SphericalBelief, prior: Prior, keyframes: Keyframes) -> Iterator[Offer]:
    """The same small turns, shared out between two square axes in every way."""
    layout = belief.layout
    if belief.described or not prior.adaptable[layout.couplings].any():
        return
    plane, turns = np.linalg.qr(belief.motors.axes.T)
    for cosine, sine in zip(np.cos(_CARRIER_ANGLES), np.sin(_CARRIER_ANGLES), strict=True):
        directions = np.array([[cosine, sine], [-sine, cosine]])  # the carrier's, then the other's
        shares = np.abs(directions @ turns)
        order = float(shares[0, 0] * shares[1, 1] >= shares[0, 1] * shares[1, 0])
        directions = directions if order else directions[::-1]
        mixing = directions @ turns
        gains = np.diag(mixing)
        if not gains.all():
            continue
        couplings, axes = np.diag(mixing[:, ::-1]) / gains, gains[:, None] * directions @ plane.T
        entries = np.r_[layout.axes, layout.couplings, layout.order, layout.curvature]
        start = _with(belief, entries, np.r_[axes.ravel(), couplings, order, 0, 0])
        freed = prior.with_entries(layout.couplings, couplings, _COUPLING_SIGMA**2)
        freed = replace(freed.with_entries(layout.order, order, 1e-6), gains=0 * prior.gains)
        yield Offer(start, freed, _Errors(start, freed, keyframes).squares)


def _with(belief: SphericalBelief, entries: Array, values: Array | float) -> SphericalBelief:
    mean = belief.mean.copy()
    mean[entries] = values
    return replace(belief, mean=mean)
