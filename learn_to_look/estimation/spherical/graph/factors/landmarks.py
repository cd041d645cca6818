"""The paper's image match: what the links say of the lenses, the poses and the lens's offset."""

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
from learn_to_look.estimation.spherical.graph.factors.expansion import Expansion, Site, expand
from learn_to_look.estimation.spherical.graph.factors.sightings import Sightings
from learn_to_look.estimation.spherical.graph.variables import Terms, Values
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS, Keyframe
from learn_to_look.estimation.view import picture_scale
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.layout import Layout
from learn_to_look.geometry.lens import FOCAL
from learn_to_look.geometry.rotations import hat, log

Expansions: TypeAlias = Mapping[tuple[Matches, ...], Expansion]  # by the matches of a keyframe
_Shares: TypeAlias = Mapping[tuple[Matches, ...], Array]

# An expansion is made anew once its variables have moved by any of these:
_STALE_CHI2 = 30.0
_STALE_FOCAL = 0.004  # a share of the focal length
_STALE_PARALLAX = 0.06  # a share of the parallax
_NO_PARALLAX_PX = 0.03  # of the picture: a change of the parallax below this does not count

_NEAREST = 20.0  # an inverse depth, over the typical one
_FARTHEST = 0.05
_MEASURED_SIGMA = 0.35  # of the room's spread: a depth that is known this well is not its prior
_FAR_QUANTILES = (0.05, 0.25)  # of d: the very farthest may be false matches
_LEAST_MEASURED = 40  # landmarks with a measured depth, for a far side
_LEAST_TURN = 0.1  # of the view: a link that turns less says little of the model's error
_USUAL_TEMPERING_WEIGHT = 3  # the keyframes that the usual tempering counts as
_UNOBSERVED = 1e-4  # of a variable's information: less than this is left once the others are free
_BATCH = 24  # keyframes that are expanded at once; more would only take memory


class LandmarkFactor:
    """The cost of all links: the sum of the expansions of the h keyframes that hold any.

        cost = sum(c + g' m + m' H m / 2) / tempering

    m (v,) is how far a keyframe's local variables have moved since its expansion was made.
    Neighbouring patches share their errors, which the head's `tempering` allows for. It starts
    from the `expansions` of an earlier fit, and keeps its own up to date.
    """

    def __init__(self, values: Values, expansions: Expansions) -> None:
        number = {keyframe: index for index, keyframe in enumerate(values.keyframes)}
        self._holders = [keyframe for keyframe in values.keyframes if keyframe.links]
        # The indices of the holders (h,), and of their partners (h, MOST_LINKS).
        self._b = np.array([number[holder] for holder in self._holders], int)
        self._a = np.repeat(self._b[:, None], MOST_LINKS, 1)  # a spare link joins b to itself
        for row, holder in zip(self._a, self._holders, strict=True):
            row[: len(holder.links)] = [number[link.partner] for link in holder.links]
        self._keys = [expansion_key(holder) for holder in self._holders]
        self.tempering = values.head.tempering
        self.expansions = {key: expansions[key] for key in self._keys if key in expansions}
        self._spins = self._link_spins(values)

    def linearise(self, values: Values) -> Terms:
        sites = self._sites(values)
        costs, gradients, hessians = self._local(values, sites)
        jacobians = self._local_jacobians(values, sites)
        gradients = (gradients[:, None] @ jacobians)[:, 0]
        hessians = transposed(jacobians) @ hessians @ jacobians
        shared, own = self._entries(values)
        return Terms(float(costs.sum()), shared, own, gradients, hessians)

    def far_side(self, head: SphericalBelief) -> _Shares:
        """Returns each landmark's share in a mean over the far ones; empty if few have a depth."""
        limit = (_MEASURED_SIGMA * head.depth_spread) ** 2 / self.tempering
        measured = {
            key: np.where(expansion.depth_variances < limit, expansion.depths, np.inf)
            for key, expansion in self.expansions.items()
        }
        depths = np.concatenate([np.zeros(0), *measured.values()])
        if np.isfinite(depths).sum() < _LEAST_MEASURED:
            return {}
        low, high = np.quantile(depths[np.isfinite(depths)], _FAR_QUANTILES)
        share = 1 / ((low <= depths) & (depths <= high)).sum()
        return {key: np.where((low <= d) & (d <= high), share, 0) for key, d in measured.items()}

    def mean_depth(self, values: Values, shares: _Shares) -> tuple[float, Array]:
        """Returns sum(share d) over the landmarks, and its gradient (size,) by a step."""
        sites = self._sites(values)
        expansions = self._in_order()
        mean = 0.0
        by_local = []
        for key, expansion in zip(self._keys, expansions, strict=True):
            weights = shares.get(key, np.zeros_like(expansion.depths))
            mean += float(weights @ expansion.depths)
            by_local.append(weights @ expansion.depths_by_variables)
        slopes = np.array(by_local)
        shared, own = self._entries(values)
        entries = np.c_[np.tile(shared, (len(own), 1)), own].ravel()
        by_entries = slopes[:, None] @ self._local_jacobians(values, sites)
        gradient = np.bincount(entries, by_entries.ravel(), values.size)
        return float(mean + (slopes * _moved(sites, expansions)).sum()), gradient

    def depths(self, values: Values) -> Array:
        """Returns rows of (x, y, z, sigma) for the landmarks whose depth the links measure.

        They are in the world and in units of the typical distance, as `depths.inverse_depths`
        takes them: point = inverse_depth position + R_world_camera ray / (1 + d).
        """
        head = values.head
        sites = self._sites(values)
        self._renew_stale(values, sites)  # the last may be from a step that the solver gave up
        expansions = self._in_order()
        variances = np.concatenate([expansion.depth_variances for expansion in expansions])
        sigmas = np.sqrt(self.tempering * variances)
        is_measured = sigmas < _MEASURED_SIGMA * head.depth_spread
        if not is_measured.any():
            return NO_DEPTHS
        moves = _moved(sites, expansions).astype(np.float32)
        origins = values.positions[self._b] * head.inverse_depth
        poses = values.R_world_cameras[self._b]
        points = []
        for expansion, moved, origin, pose in zip(expansions, moves, origins, poses, strict=True):
            d = expansion.depths + expansion.depths_by_variables @ moved
            inverse_depths = (1 + d).clip(_FARTHEST, _NEAREST)
            points.append(origin + expansion.rays @ pose.T / inverse_depths[:, None])
        rows = np.column_stack([np.concatenate(points), sigmas])
        return np.asarray(rows[is_measured], np.float32)

    def misfit(self, values: Values) -> float:
        """Returns the radians that the median link leaves unexplained, per radian of its turn."""
        # The chord between the two optical axes.
        turns = np.sqrt((2 - 2 * self._sites(values).R_a_b[..., 2, 2]).clip(0))
        is_long = turns > _LEAST_TURN * values.head.lens.view_rad.min()
        if not is_long.any():
            return 0.0
        unexplained_px = np.array([expansion.unexplained_px for expansion in self._in_order()])
        return float(np.median(unexplained_px[is_long] / turns[is_long])) / _px_per_rad(values)

    def dispersion(self, values: Values) -> float:
        """Returns the tempering that the keyframes bear out, by how well the rest predict each.

        Left to itself, a keyframe would move its local variables until its cost fell by chi^2 / 2,
        with chi^2 = g' H^-1 g. Independent errors make that one for each variable, but for the turn
        that only it decides. The result is a geometric mean of chi^2 over those degrees of freedom.
        """
        _, gradients, hessians = self._local(values, self._sites(values))
        scales = 1 / np.sqrt(np.einsum("hii->hi", hessians) + 1e-12)
        room = slice(values.head.layout.depth_scale.start, -6 * MOST_LINKS)
        scales[:, room] = 0  # they are no measurement
        gradients = gradients * scales
        hessians = hessians * scales[:, None] * scales[..., None]
        inverses = np.linalg.inv(hessians + _UNOBSERVED * np.eye(hessians.shape[-1]))
        chi2 = self.tempering * np.einsum("hi,hij,hj->h", gradients, inverses, gradients)
        freedom = np.einsum("hij,hji->h", inverses, hessians) - 3
        usual = np.full(_USUAL_TEMPERING_WEIGHT, USUAL_TEMPERING)
        ratios = np.r_[LEAST_TEMPERING * chi2 / freedom.clip(1), usual]
        return max(float(np.exp(np.log(ratios + 1e-3).mean())), LEAST_TEMPERING)

    def _in_order(self) -> list[Expansion]:
        return [self.expansions[key] for key in self._keys]

    def _link_spins(self, values: Values) -> Array:
        """Returns the angular velocities (h, MOST_LINKS, 2, 3) of each link's a and b, in a."""
        still = np.zeros(len(values.head.reference_posture))
        views = [keyframe.view for keyframe in values.keyframes]
        speeds = [still if view.speeds is None else view.speeds for view in views]
        spins = np.einsum("kij,kj->ki", values.kinematics.by_shafts, speeds)
        R_a_b = transposed(values.R_world_cameras[self._a]) @ values.R_world_cameras[self._b, None]
        return np.stack([spins[self._a], np.einsum("hlij,hj->hli", R_a_b, spins[self._b])], 2)

    def _entries(self, values: Values) -> tuple[Array, Array]:
        """Returns the entries of a step that all links depend on (s,), and each holder's (h, o)."""
        layout = values.head.layout
        shared = np.r_[_local_entries(layout), layout.alpha, layout.parallax]
        ends = np.c_[self._b, self._a]
        own = [values.turn_entries[ends]]
        if len(values.shifts):
            own.append(values.shift_entries[ends])
        return shared, np.concatenate(own, 1).reshape(len(ends), -1)

    def _sites(self, values: Values) -> Site:
        """Returns the local variables of all holders.

        R_a_b = R_a' R_b,    parallax = inverse_depth R_a' (position_b - position_a)
        """
        head = values.head
        positions = values.positions
        R_a_world = transposed(values.R_world_cameras[self._a])
        baselines = positions[self._b, None] - positions[self._a]
        shared = head.mean[_local_entries(head.layout)]
        shared[head.layout.depth_scale] = np.log(head.inverse_depth / head.depth_scale)
        return Site(
            shared=np.tile(shared, (len(self._b), 1)),
            R_a_b=R_a_world @ values.R_world_cameras[self._b, None],
            parallax=head.inverse_depth * np.einsum("hlij,hlj->hli", R_a_world, baselines),
            spins=self._spins,
        )

    def _local(self, values: Values, sites: Site) -> tuple[Array, Array, Array]:
        """Returns the costs (h,), gradients (h, v) and Hessians (h, v, v) in local variables."""
        self._renew_stale(values, sites)
        expansions = self._in_order()
        moved = _moved(sites, expansions)
        costs = np.array([expansion.cost for expansion in expansions]) / self.tempering
        gradients = np.array([expansion.gradient for expansion in expansions]) / self.tempering
        hessians = np.array([expansion.hessian for expansion in expansions]) / self.tempering
        change = np.einsum("hij,hj->hi", hessians, moved)
        costs += np.einsum("hi,hi->h", moved, gradients + change / 2)
        return costs, gradients + change, hessians

    def _renew_stale(self, values: Values, sites: Site) -> None:
        stale = np.flatnonzero(self._stale(values, sites))
        for first in range(0, len(stale), _BATCH):
            self._renew(stale[first : first + _BATCH], values, sites)

    def _stale(self, values: Values, sites: Site) -> Array:
        """Returns which holders (h,) have no expansion that holds at these values."""
        stale = np.ones(len(self._keys), bool)
        usable = {}
        for index, key in enumerate(self._keys):
            expansion = self.expansions.get(key)
            if expansion and expansion.lens_models == values.head.lens_models:
                usable[index] = expansion
        if usable:
            rows = np.array(list(usable))
            stale[rows] = _have_moved_far(values, sites[rows], list(usable.values()))
        return stale

    def _renew(self, chosen: Array, values: Values, sites: Site) -> None:
        """Expands the chosen holders anew, from their last depths if they have any."""
        keys = [self._keys[index] for index in chosen]
        all_sightings = []
        guesses = []
        for index, key in zip(chosen, keys, strict=True):
            if old := self.expansions.get(key):
                sightings = old.sightings
                d = old.depths
            else:
                sightings, d = Sightings.of(self._holders[index], values.head, sites.R_a_b[index])
            all_sightings.append(sightings)
            guesses.append(d)
        expansions = expand(all_sightings, guesses, sites[chosen], values.head)
        self.expansions.update(zip(keys, expansions, strict=True))

    def _local_jacobians(self, values: Values, sites: Site) -> Array:
        """Returns d local variables / d entries (h, v, s + o), for the entries of `_entries`.

        For the turns w of b and a in their own frames, their positions c and the inverse depth rho:

            d turn = R_a_b w_b - w_a
            d parallax = hat(parallax) w_a + rho R_a' (dc_b - dc_a) + parallax d log rho
        """
        kinematics = values.kinematics
        shared = sites.shared.shape[1]
        by_head = np.concatenate([kinematics.shift_by_alpha, kinematics.shift_by_offsets], -1)
        by_head = kinematics.R_world_camera @ by_head
        by_shift = values.head.inverse_depth * transposed(values.R_world_cameras[self._a])

        # The columns: the shared local variables, alpha and the offsets, the log inverse depth,
        # the turns of b and of its partners, and their shifts if there are any.
        inverse_depth = shared + by_head.shape[-1]
        turns = inverse_depth + 1
        shifts = turns + 3 * (1 + MOST_LINKS)
        has_shifts = len(values.shifts) > 0
        width = shifts + 3 * (1 + MOST_LINKS) if has_shifts else shifts

        jacobians = np.zeros((len(self._b), shared + 6 * MOST_LINKS, width))
        jacobians[:, :shared, :shared] = np.eye(shared)
        depth_scale = values.head.layout.depth_scale.start  # locally, log(rho / depth scale)
        jacobians[:, depth_scale, depth_scale] = -1
        jacobians[:, depth_scale, inverse_depth] = 1
        holder = slice(0, 3)
        for link in range(MOST_LINKS):
            first_row = shared + 6 * link
            turn = jacobians[:, first_row : first_row + 3]
            parallax = jacobians[:, first_row + 3 : first_row + 6]
            partner = slice(3 * link + 3, 3 * link + 6)
            turn[..., turns:][..., holder] = sites.R_a_b[:, link]
            turn[..., turns:][..., partner] = -np.eye(3)
            parallax[..., turns:][..., partner] = hat(sites.parallax[:, link])
            baseline_by_head = by_head[self._b] - by_head[self._a[:, link]]
            parallax[..., shared:inverse_depth] = by_shift[:, link] @ baseline_by_head
            parallax[..., inverse_depth] = sites.parallax[:, link]
            if has_shifts:
                parallax[..., shifts:][..., holder] = by_shift[:, link]
                parallax[..., shifts:][..., partner] = -by_shift[:, link]
        return jacobians


def expansion_key(keyframe: Keyframe) -> tuple[Matches, ...]:
    """Returns the key of a keyframe's expansion in `Expansions`."""
    return tuple(link.matches for link in keyframe.links)


def _local_entries(layout: Layout) -> Array:
    """Returns those of the head's parameters that an expansion has a variable for."""
    return np.asarray(np.r_[layout.lens, layout.readout, layout.depth_scale, layout.depths])


def _moved(sites: Site, expansions: list[Expansion]) -> Array:
    """Returns the steps (h, v) of the local variables from where the expansions were made."""
    old_sites = [expansion.site for expansion in expansions]
    turns = log(sites.R_a_b @ transposed(np.array([site.R_a_b for site in old_sites])))
    parallax = sites.parallax - [site.parallax for site in old_sites]
    links = np.concatenate([turns, parallax], -1).reshape(len(expansions), -1)
    return np.concatenate([sites.shared - [site.shared for site in old_sites], links], 1)


def _have_moved_far(values: Values, sites: Site, expansions: list[Expansion]) -> Array:
    """Returns which sites (h,) are too far from where their expansions were made."""
    layout = values.head.layout
    moved = _moved(sites, expansions)
    hessians = np.array([expansion.hessian for expansion in expansions])
    chi2 = np.einsum("hi,hi->h", moved, np.einsum("hij,hj->hi", hessians, moved))
    focal_change = np.abs(moved[:, layout.lenses[:, FOCAL]]).max(1)

    depth_scale = layout.depth_scale.start
    has_readings = hessians[:, depth_scale, depth_scale] > 0
    reading_change = np.abs(moved[:, depth_scale])

    # A change of the depths' spreads counts as one of the parallax.
    spreads = moved[:, depth_scale + 1 : depth_scale + 3]
    old_parallax = [expansion.site.parallax for expansion in expansions]
    longest = np.abs(sites.parallax).max((1, 2))
    parallax_change = np.abs(sites.parallax - old_parallax).max((1, 2))
    parallax_change += longest * np.abs(spreads).max(1) / 2
    return np.asarray(
        (chi2 > _STALE_CHI2)
        | (focal_change > _STALE_FOCAL)
        | (has_readings & (reading_change > _STALE_PARALLAX))
        | (parallax_change > _STALE_PARALLAX * longest + _NO_PARALLAX_PX / _px_per_rad(values))
    )


def _px_per_rad(values: Values) -> float:
    return values.head.focal_px * picture_scale(values.head.size)
