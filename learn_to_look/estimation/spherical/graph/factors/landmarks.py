"""The paper's image match: what the links say of the lenses, the keyframes' poses and the lever."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.belief import (
    LEAST_TEMPERING,
    USUAL_TEMPERING,
    SphericalBelief,
)
from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.graph.factors.expansion import (
    Expansion,
    Site,
    expand,
)
from learn_to_look.estimation.spherical.graph.factors.sightings import Sightings
from learn_to_look.estimation.spherical.graph.variables import Terms, Values
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS
from learn_to_look.estimation.view import picture_scale
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.layout import Layout
from learn_to_look.geometry.lens import FOCAL
from learn_to_look.geometry.rotations import hat, log

Expansions: TypeAlias = Mapping[tuple[Matches, ...], Expansion]  # by the matches of a keyframe
Shares: TypeAlias = Mapping[tuple[Matches, ...], Array]

# An expansion is made anew once its variables have moved by this chi^2, or the focal length or the
# parallax by these shares. Below the last, in pixels of the picture, there is no parallax.
_STALE_CHI2, _STALE_FOCAL, _STALE_PARALLAX, _NO_PARALLAX_PX = 30.0, 0.004, 0.06, 0.03
_NEAREST, _FARTHEST = 20.0, 0.05  # inverse depths, over the typical one
_SHOWN = 0.35  # of the room's spread: a depth that is known this well is not just its prior
_FAR_QUANTILES, _LEAST_SHOWN = (0.05, 0.25), 40  # the very farthest may be false matches
_TELLING_TURN = 0.1  # of the view: a link that turns less says little of the model's error
_TRUST_IN_TEMPERING = 3  # the keyframes that the usual one counts as
_UNSEEN = 1e-4  # of a variable's stiffness: less than this is left once the others are free
_BATCH = 24  # keyframes that are expanded at once; more would only take memory


class LandmarkFactor:
    """Neighbouring patches share their errors, so the cost is divided by the head's `tempering`.

    It starts from the `expansions` of an earlier fit, and keeps its own up to date.
    """

    def __init__(self, values: Values, expansions: Expansions) -> None:
        number = {keyframe: index for index, keyframe in enumerate(values.keyframes)}
        self._holders = [each for each in values.keyframes if each.links]
        self._b = np.array([number[each] for each in self._holders], int)
        self._a = np.repeat(self._b[:, None], MOST_LINKS, 1)  # a spare link joins b to itself
        for row, each in zip(self._a, self._holders, strict=True):
            row[: len(each.links)] = [number[link.partner] for link in each.links]
        self._keys = [tuple(link.matches for link in each.links) for each in self._holders]
        self.tempering = values.head.tempering
        self.expansions = {key: expansions[key] for key in self._keys if key in expansions}

        still = np.zeros(len(values.head.reference_posture))
        speeds = [still if k.view.speeds is None else k.view.speeds for k in values.keyframes]
        spins = np.einsum("kij,kj->ki", values.kinematics.by_shafts, speeds)
        R_a_b = transposed(values.R_world_cameras[self._a]) @ values.R_world_cameras[self._b, None]
        self._spins = np.stack(
            [spins[self._a], np.einsum("hlij,hj->hli", R_a_b, spins[self._b])], 2
        )

    def linearise(self, values: Values) -> Terms:
        sites = self._sites(values)
        costs, gradients, hessians = self._local(values, sites)
        chain = self._chain(values, sites)
        gradients = (gradients[:, None] @ chain)[:, 0]
        hessians = transposed(chain) @ hessians @ chain
        return Terms(float(costs.sum()), *self._entries(values), gradients, hessians)

    def far_side(self, head: SphericalBelief) -> Shares:
        """Each landmark's share in a mean over the far ones. Empty if few show their depth."""
        limit = (_SHOWN * head.depth_spread) ** 2 / self.tempering
        shown = {
            k: np.where(e.depth_variances < limit, e.depths, np.inf)
            for k, e in self.expansions.items()
        }
        depths = np.concatenate([np.zeros(0), *shown.values()])
        if np.isfinite(depths).sum() < _LEAST_SHOWN:
            return {}
        low, high = np.quantile(depths[np.isfinite(depths)], _FAR_QUANTILES)
        count = ((low <= depths) & (depths <= high)).sum()
        return {key: ((low <= each) & (each <= high)) / count for key, each in shown.items()}

    def mean_depth(self, values: Values, shares: Shares) -> tuple[float, Array]:
        """A weighted mean of the landmarks' d, and its derivative by a step."""
        sites = self._sites(values)
        expansions = self._in_order()
        weights = [shares.get(key, 0 * self.expansions[key].depths) for key in self._keys]
        slopes = np.array(
            [w @ e.depths_by_variables for w, e in zip(weights, expansions, strict=True)]
        )
        mean = sum(w @ e.depths for w, e in zip(weights, expansions, strict=True))
        shared, own = self._entries(values)
        entries = np.c_[np.tile(shared, (len(own), 1)), own].ravel()
        slope = np.bincount(
            entries, (slopes[:, None] @ self._chain(values, sites)).ravel(), values.size
        )
        return float(mean + (slopes * _moved(sites, expansions)).sum()), slope

    def depths(self, values: Values) -> Array:
        """The landmarks whose depth the links show, as `depths.inverse_depths` takes them."""
        head = values.head
        sites = self._sites(values)
        self._renew_stale(values, sites)  # the last may be from a step that the solver gave up
        expansions = self._in_order()
        sigmas = np.sqrt(self.tempering * np.concatenate([e.depth_variances for e in expansions]))
        if not (shown := sigmas < _SHOWN * head.depth_spread).any():
            return NO_DEPTHS
        moves = _moved(sites, expansions).astype(np.float32)
        d = [e.depths + e.depths_by_variables @ m for e, m in zip(expansions, moves, strict=True)]
        poses = values.R_world_cameras[self._b]
        rays = [each.rays @ pose.T for each, pose in zip(expansions, poses, strict=True)]
        origins = values.positions[self._b].repeat(list(map(len, d)), 0) * head.inverse_depth
        inverse = (1 + np.concatenate(d)).clip(_FARTHEST, _NEAREST)
        points = origins + np.concatenate(rays) / inverse[:, None]
        return np.asarray(np.column_stack([points, sigmas])[shown], np.float32)

    def misfit(self, values: Values) -> float:
        """What the typical link leaves unexplained, for each radian of its turn."""
        lens = values.head.lens
        turns = np.sqrt((2 - 2 * self._sites(values).R_a_b[..., 2, 2]).clip(0))
        telling = turns > _TELLING_TURN * lens.view_rad.min()
        if not telling.any():
            return 0.0
        unexplained_px = np.array([each.unexplained_px for each in self._in_order()])[telling]
        return float(np.median(unexplained_px / turns[telling])) / _px_per_rad(values)

    def dispersion(self, values: Values) -> float:
        """The tempering that the keyframes bear out, by how well the others predict each one.

        Left to itself, a keyframe would move its local variables until its cost fell by chi^2 / 2.
        Independent errors make that one for each variable, but for the turn that only it decides.
        """
        _, gradients, hessians = self._local(values, self._sites(values))
        scales = 1 / np.sqrt(np.einsum("hii->hi", hessians) + 1e-12)
        room = slice(values.head.layout.depth_scale.start, -6 * MOST_LINKS)
        scales[:, room] = 0  # they are no measurement
        gradients = gradients * scales
        hessians = hessians * scales[:, None] * scales[..., None]
        inverses = np.linalg.inv(hessians + _UNSEEN * np.eye(hessians.shape[-1]))
        chi2 = self.tempering * np.einsum("hi,hij,hj->h", gradients, inverses, gradients)
        freedom = np.einsum("hij,hji->h", inverses, hessians) - 3
        ratios = np.r_[
            LEAST_TEMPERING * chi2 / freedom.clip(1), np.full(_TRUST_IN_TEMPERING, USUAL_TEMPERING)
        ]
        return max(float(np.exp(np.log(ratios + 1e-3).mean())), LEAST_TEMPERING)

    def _in_order(self) -> list[Expansion]:
        return [self.expansions[key] for key in self._keys]

    def _entries(self, values: Values) -> tuple[Array, Array]:
        """Those of a step that all keyframes' links depend on, and those that each one's do."""
        layout = values.head.layout
        ends = np.c_[self._b, self._a]
        own = [each[ends] for each in (values.turn_entries, values.shift_entries) if len(each)]
        shared = np.r_[_local_entries(layout), layout.alpha, layout.parallax]
        return shared, np.concatenate(own, 1).reshape(len(ends), -1)

    def _sites(self, values: Values) -> Site:
        head = values.head
        layout = values.head.layout
        positions = values.positions
        R_a_world = transposed(values.R_world_cameras[self._a])
        shifts = np.einsum(
            "hlij,hlj->hli", R_a_world, positions[self._b, None] - positions[self._a]
        )
        shared = head.mean[_local_entries(layout)]
        shared[layout.depth_scale] = np.log(head.inverse_depth / head.depth_scale)
        return Site(
            np.tile(shared, (len(self._b), 1)),
            R_a_world @ values.R_world_cameras[self._b, None],
            head.inverse_depth * shifts,
            self._spins,
        )

    def _local(self, values: Values, sites: Site) -> tuple[Array, Array, Array]:
        """Each keyframe's cost, gradient and Hessian in its local variables."""
        self._renew_stale(values, sites)
        expansions = self._in_order()
        moved = _moved(sites, expansions)
        costs, gradients, hessians = (
            np.array([getattr(each, name) for each in expansions]) / self.tempering
            for name in ("cost", "gradient", "hessian")
        )
        change = np.einsum("hij,hj->hi", hessians, moved)
        return (
            costs + np.einsum("hi,hi->h", moved, gradients + change / 2),
            gradients + change,
            hessians,
        )

    def _renew_stale(self, values: Values, sites: Site) -> None:
        stale = np.flatnonzero(self._stale(values, sites))
        for first in range(0, len(stale), _BATCH):
            self._renew(stale[first : first + _BATCH], values, sites)

    def _stale(self, values: Values, sites: Site) -> Array:
        old = [self.expansions.get(key) for key in self._keys]
        kept = [each for each in old if each and each.lens_models == values.head.lens_models]
        stale = np.array([each not in kept for each in old])
        if not kept:
            return stale
        sites = sites[~stale]
        moved = _moved(sites, kept)
        hessians = np.array([each.hessian for each in kept])
        read = values.head.layout.depth_scale.start
        spreads = moved[:, read + 1 : read + 3]
        longest = np.abs(sites.parallax).max((1, 2))
        shifted = np.abs(sites.parallax - [each.site.parallax for each in kept]).max((1, 2))
        shifted += longest * np.abs(spreads).max(1) / 2
        stale[~stale] = (
            (np.einsum("hi,hi->h", moved, np.einsum("hij,hj->hi", hessians, moved)) > _STALE_CHI2)
            | (np.abs(moved[:, values.head.layout.lenses[:, FOCAL]]).max(1) > _STALE_FOCAL)
            | ((np.abs(moved[:, read]) > _STALE_PARALLAX) & (hessians[:, read, read] > 0))
            | (shifted > _STALE_PARALLAX * longest + _NO_PARALLAX_PX / _px_per_rad(values))
        )
        return stale

    def _renew(self, chosen: Array, values: Values, sites: Site) -> None:
        keys = [self._keys[index] for index in chosen]
        known = []
        for index, key in zip(chosen, keys, strict=True):
            if old := self.expansions.get(key):
                known.append((old.sightings, old.depths))
            else:
                known.append(Sightings.of(self._holders[index], values.head, sites.R_a_b[index]))
        sightings, guesses = zip(*known, strict=True)
        made = expand(sightings, guesses, sites[chosen], values.head)
        self.expansions.update(zip(keys, made, strict=True))

    def _chain(self, values: Values, sites: Site) -> Array:
        """How the local variables follow the entries that `_entries` names."""
        kinematics = values.kinematics
        shared = sites.shared.shape[1]
        by_head = np.concatenate([kinematics.shift_by_alpha, kinematics.shift_by_offsets], -1)
        by_head = kinematics.R_world_camera @ by_head
        by_shift = values.head.inverse_depth * transposed(values.R_world_cameras[self._a])
        turns = shared + by_head.shape[-1] + 1  # the first column of b's turn
        shifts = turns + 3 * (1 + MOST_LINKS)
        has_shifts = bool(len(values.shifts))
        chain = np.zeros(
            (len(self._b), shared + 6 * MOST_LINKS, shifts + (shifts - turns) * has_shifts)
        )
        chain[:, :shared, :shared] = np.eye(shared)
        read = values.head.layout.depth_scale.start
        chain[:, read, [read, turns - 1]] = -1, 1
        for link in range(MOST_LINKS):
            turn, parallax = np.split(chain[:, shared + 6 * link :][:, :6], 2, 1)
            own = slice(0, 3)
            partner = slice(3 * link + 3, 3 * link + 6)
            turn[..., turns:][..., own] = sites.R_a_b[:, link]
            turn[..., turns:][..., partner] = -np.eye(3)
            parallax[..., turns:][..., partner] = hat(sites.parallax[:, link])
            apart = by_head[self._b] - by_head[self._a[:, link]]
            parallax[..., shared : turns - 1] = by_shift[:, link] @ apart
            parallax[..., turns - 1] = sites.parallax[:, link]
            if has_shifts:
                parallax[..., shifts:][..., own] = by_shift[:, link]
                parallax[..., shifts:][..., partner] = -by_shift[:, link]
        return chain


def _local_entries(layout: Layout) -> Array:
    """Returns those of the head's parameters that an expansion has a variable for."""
    return np.asarray(np.r_[layout.lens, layout.readout, layout.depth_scale, layout.depths])


def _moved(sites: Site, expansions: list[Expansion]) -> Array:
    """The steps from where the expansions were made."""
    turns = log(sites.R_a_b @ transposed(np.array([each.site.R_a_b for each in expansions])))
    parallax = sites.parallax - [each.site.parallax for each in expansions]
    links = np.concatenate([turns, parallax], -1).reshape(len(expansions), -1)
    return np.concatenate([sites.shared - [each.site.shared for each in expansions], links], 1)


def _px_per_rad(values: Values) -> float:
    return values.head.focal_px * picture_scale(values.head.size)
