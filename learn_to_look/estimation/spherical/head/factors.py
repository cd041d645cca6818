"""What the links say of the lens, the poses and the lever, and of each patch's depth.

A patch of a keyframe has one inverse depth, 1 + d times the room's typical one, which all that
keyframe's links share. The d are eliminated keyframe by keyframe, so the fit never holds them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.room.alignment import TEMPERING, robust_weights
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS, Factor, Keyframe
from learn_to_look.estimation.view import picture_scale
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import BY_LENS, BY_PARALLAX, BY_SOURCE, BY_TURN, FOCAL
from learn_to_look.geometry.motors import Kinematics
from learn_to_look.geometry.rotations import log

_DEPTH_SIGMA = 1.0  # of d. It is wider than any room's spread, since neighbours share their d
_SHOWN_SIGMA = 0.2  # of d: a depth that is known this well is worth keeping
_NEAREST, _FARTHEST = 20.0, 0.05  # inverse depths, over the typical one
_STALE_CHI2, _STALE_FOCAL, _STALE_PARALLAX = 12.0, 0.01, 0.1  # a factor is then made anew
_NO_PARALLAX_PX = 0.1  # of the picture
_TELLING_TURN = 0.1  # of the view: a link that turns less says little of the model's error


class Factors:
    """Those of all keyframes that hold links, at one belief and one set of poses."""

    def __init__(
        self,
        belief: SphericalBelief,
        keyframes: Sequence[Keyframe],
        poses: Array,
        kinematics: Kinematics,
    ) -> None:
        self._belief, self._poses, self._kinematics = belief, poses, kinematics
        number = {keyframe: index for index, keyframe in enumerate(keyframes)}
        self._holders = holders = [each for each in keyframes if each.links]
        self._b = np.array([number[each] for each in holders], int)
        self._a = np.repeat(self._b[:, None], MOST_LINKS, 1)  # a spare link joins b to itself
        for row, each in zip(self._a, holders, strict=True):
            row[: len(each.links)] = [number[link.partner] for link in each.links]
        R_b_world, positions = transposed(poses[self._b])[:, None], kinematics.position
        self._R_b_a = R_b_world @ poses[self._a]
        shifts = R_b_world @ (positions[self._a] - positions[self._b, None])[..., None]
        self._parallax = belief.inverse_depth * shifts[..., 0]

    def normal_equations(self) -> tuple[Array, Array]:
        """The Hessian and the gradient, over the parameters and then a turn of each keyframe."""
        layout, count, holders = self._belief.layout, len(self._belief.mean), len(self._holders)
        size = count + 3 * len(self._poses)
        if not holders:
            return np.zeros((size, size)), np.zeros(size)
        factors, moved = self._refreshed()
        hessians = np.array([each.hessian for each in factors])
        gradients = [each.gradient for each in factors] + (hessians @ moved[..., None])[..., 0]
        # A link turns by R_b_a delta_a - delta_b. Its parallax follows the lever and the depth.
        shared = np.r_[layout.lens, layout.parallax]
        lenses, own = layout.lens.stop, len(shared)
        chain = np.zeros((holders, moved.shape[1], own + 3 + 3 * MOST_LINKS))
        chain[:, :lenses, :lenses] = np.eye(lenses)
        by_lever = self._belief.inverse_depth * self._kinematics.shift_by_lever
        by_lever = self._R_b_a @ by_lever[self._a] - by_lever[self._b, None]
        by_parallax = np.concatenate([by_lever, self._parallax[..., None]], -1)
        for link in range(MOST_LINKS):
            first = lenses + 6 * link
            turn, shift = slice(first, first + 3), slice(first + 3, first + 6)
            chain[:, turn, own : own + 3] = -np.eye(3)
            chain[:, turn, own + 3 * link + 3 : own + 3 * link + 6] = self._R_b_a[:, link]
            chain[:, shift, lenses:own] = by_parallax[:, link]
        pose_rows = count + 3 * np.c_[self._b, self._a][..., None] + np.arange(3)
        rows = np.c_[np.tile(shared, (holders, 1)), pose_rows.reshape(holders, -1)]
        cells = rows[:, :, None] * size + rows[:, None, :]
        products = transposed(chain) @ hessians @ chain
        hessian = np.bincount(cells.ravel(), products.ravel(), size**2).reshape(size, size)
        return hessian, np.bincount(rows.ravel(), (gradients[:, None] @ chain).ravel(), size)

    def depths(self) -> Array:
        """The patches whose depth is known, as `depths.inverse_depths` takes them."""
        factors = [each.factor for each in self._holders if each.factor]
        if not any(len(each.rays) for each in factors):
            return NO_DEPTHS
        before = np.array([each.parallax for each in factors])
        # What a factor fixes of d is the parallax that it causes, whatever the typical one becomes.
        scales = (before * self._parallax).sum((1, 2)) / ((self._parallax**2).sum((1, 2)) + 1e-20)
        origins, rows = self._kinematics.position * self._belief.inverse_depth, []
        for each, moved, scale, b in zip(
            factors, self._moved(factors), scales, self._b, strict=True
        ):
            inverse = 1 + scale * (
                each.inverse_depths - 1 + each.inverse_depths_by_variables @ moved
            )
            points = each.rays @ self._poses[b].T / inverse.clip(_FARTHEST, _NEAREST)[:, None]
            rows.append(np.column_stack([points + origins[b], each.inverse_depth_sigmas]))
        return np.asarray(np.concatenate(rows), np.float32)

    def misfit(self, share: float = 0.5) -> float:
        """What this share of the links leave unexplained at most, for each radian of turn."""
        lens, factors = self._belief.lens, [each.factor for each in self._holders if each.factor]
        turns = np.sqrt((2 - 2 * self._R_b_a[..., 2, 2]).clip(0))
        telling = turns > _TELLING_TURN * lens.view_rad.min()
        if not telling.any():
            return 0.0
        unexplained = np.array([each.unexplained_rad for each in factors])[telling]
        return float(np.quantile(unexplained / turns[telling], share))

    def _refreshed(self) -> tuple[list[Factor], Array]:
        """The factors, and how far each one's variables have moved since it was made."""
        belief = self._belief

        def renewed(index: int) -> Factor:
            keyframe = self._holders[index]
            keyframe.factor = _linearise(
                keyframe, belief, self._R_b_a[index], self._parallax[index]
            )
            return keyframe.factor

        factors = [
            old
            if old and old.is_of(each.links) and old.lens_models == belief.lens_models
            else renewed(i)
            for i, (each, old) in enumerate((each, each.factor) for each in self._holders)
        ]
        moved, hessians = self._moved(factors), np.array([each.hessian for each in factors])
        stale = np.einsum("hi,hij,hj->h", moved, hessians, moved) > _STALE_CHI2
        stale |= np.abs(moved[:, belief.layout.lenses[:, FOCAL]]).max(1) > _STALE_FOCAL
        shifted = np.abs(self._parallax - [each.parallax for each in factors]).max((1, 2))
        allowed = _STALE_PARALLAX * np.abs(self._parallax).max((1, 2))
        stale |= shifted > allowed + _NO_PARALLAX_PX / (
            belief.focal_px * picture_scale(belief.size)
        )
        for index in np.flatnonzero(stale).tolist():
            factors[index], moved[index] = renewed(index), 0
        return factors, moved

    def _moved(self, factors: list[Factor]) -> Array:
        turns = log(self._R_b_a @ transposed(np.array([each.R_b_a for each in factors])))
        links = np.concatenate([turns, self._parallax - [each.parallax for each in factors]], -1)
        lenses = self._belief.mean[self._belief.layout.lens] - [f.lens_parameters for f in factors]
        return np.concatenate([lenses, links.reshape(len(factors), -1)], 1)


def _linearise(
    keyframe: Keyframe, belief: SphericalBelief, R_b_a: Array, parallax: Array
) -> Factor:
    links, lens, layout = keyframe.links, keyframe.lens(belief), belief.layout
    parts = tuple(link.matches for link in links)
    counts, matches = [len(each) for each in parts], Matches.joined(parts)
    link, ends = np.repeat(np.arange(len(links)), counts), np.cumsum([0, *counts])
    _, first, patch = np.unique(matches.pixels_b @ (1, 1e5), return_index=True, return_inverse=True)
    guesses = [np.broadcast_to(each.inverse_depths, len(each.matches)) for each in links]
    guess, towards = np.concatenate(guesses)[first] - 1, parallax[link]
    sources = np.array([each.partner.view.camera for each in links])[link]
    start, jacobian = np.zeros((len(matches), 2)), np.zeros((len(matches), 2, BY_SOURCE.stop))
    for source in np.unique(sources).tolist():
        its = sources == source
        start[its], jacobian[its] = matches[its].linearise(
            (belief.of(source).lens, lens),
            R_b_a[link[its]],
            (1 + guess)[patch[its], None] * towards[its],
        )
    by_parallax = jacobian[..., BY_PARALLAX]
    by_depth = np.einsum("nij,nj->ni", by_parallax, towards)
    start -= by_depth * guess[patch, None]

    weights, precision = 1 / (matches.variances * TEMPERING), 1 / (_DEPTH_SIGMA**2 * TEMPERING)
    unexplained = np.zeros(MOST_LINKS)
    for last in (False, False, True):
        pull = weights * by_depth
        stiffness = np.bincount(patch, (pull * by_depth).sum(1)) + precision
        d = -np.bincount(patch, (pull * start).sum(1)) / stiffness
        residuals = start + by_depth * d[patch, None]
        if last:
            break
        for index, part in enumerate(map(slice, ends[:-1], ends[1:])):
            chi2 = (d[patch[part]] / _DEPTH_SIGMA) ** 2
            weights[part], unexplained[index] = robust_weights(
                residuals[part], matches.variances[part], keyframe.view.scale, chi2
            )

    # The d show the direction of the parallax, but must not vote on its length: their prior
    # would gain by inflating it, and thousands of them would outvote the URDF.
    along = by_depth[..., None] * (towards / ((towards**2).sum(1, keepdims=True) + 1e-20))[:, None]
    by_parallax += d[patch, None, None] * (by_parallax - along)
    variables = layout.lens.stop + 6 * MOST_LINKS
    design, rows = np.zeros((len(matches), 2, variables)), np.arange(len(matches))[:, None]
    design[rows, :, layout.lenses[sources]] = transposed(jacobian[..., BY_SOURCE])
    design[..., layout.lenses[keyframe.view.camera]] += (
        jacobian[..., BY_LENS] - jacobian[..., BY_SOURCE]
    )
    design[rows, :, layout.lens.stop + 6 * link[:, None] + np.arange(6)] = transposed(
        jacobian[..., BY_TURN.start : BY_PARALLAX.stop]
    )
    coupling = np.eye(len(first))[:, patch] @ np.einsum("ni,nij->nj", pull, design)
    design = design.reshape(-1, variables)
    weighted, by_variables = design.T * weights.ravel(), -coupling / stiffness[:, None]
    shown = stiffness > 1 / _SHOWN_SIGMA**2
    return Factor(
        parts,
        belief.lens_models,
        belief.mean[layout.lens],
        R_b_a,
        parallax,
        weighted @ design + coupling.T @ by_variables,
        weighted @ residuals.ravel(),
        np.sqrt(unexplained) / lens.focal_px,
        lens.rays(matches.pixels_b[first[shown]]),
        1 + d[shown],
        stiffness[shown] ** -0.5,
        by_variables[shown],
    )
