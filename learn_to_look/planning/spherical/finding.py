"""Finding a target again after a move, so that the move can be judged and corrected."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.patches import track
from learn_to_look.estimation.results import Gaze, Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.view import COARSE, TILE_PX, View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens
from learn_to_look.geometry.rotations import exp
from learn_to_look.planning.targets import Target

_AROUND = np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1]), -1).reshape(9, 2) * TILE_PX / 2
_SURE_PX = 0.5  # of the picture


def find(belief: SphericalBelief, target: Target, view: View, gaze: Gaze) -> Array | None:
    """The target's own surroundings are the best witness: they show parallax.

    They are sought where the gazes put them, then where the motors do, since something new and
    near can mislead the registration.
    """
    if target.view and target.gaze and target.pixel is not None:
        by_motors = belief.expect(target.gaze.trail), belief.expect(gaze.trail)
        for first, later in ((target.gaze, gaze), by_motors):
            R_first_later = exp(first.pose).T @ exp(later.pose)
            found = _find_surroundings(target.pixel, target.view, view, belief.lens, R_first_later)
            if found is not None:
                return found
    return None


def _find_surroundings(
    pixel: Array, first: View, later: View, lens: Lens, R_first_later: Array
) -> Array | None:
    """Where a pixel of the first picture is in the later one, if near where a turn puts it."""
    if later.quality is not Quality.GOOD:
        return None
    for spread in (1, 3):
        around = pixel + spread * _AROUND / first.scale
        around = around[lens.contains(around, TILE_PX / 2 / first.scale)]
        around = around[first.is_textured_at(around)]
        if len(around) < 3:
            continue
        matches = track(later, first, around, lens, R_first_later, COARSE)[0]
        shift = _agreed_shift(
            matches.pixels_b - lens.transfer(matches.pixels_a, R_first_later),
            matches.axes,
            matches.variances,
            first.scale,
        )
        if shift is not None:
            return np.asarray(lens.transfer((pixel - shift)[None], R_first_later.T)[0])
    return None


def _agreed_shift(shifts: Array, axes: Array, variances: Array, scale: float) -> Array | None:
    """The shift that the patches agree on, if they fix it both ways."""
    if len(shifts) < 3:
        return None
    along, design = np.einsum("nij,nj->ni", axes, shifts).ravel(), axes.reshape(-1, 2)
    variances = variances.ravel() + (0.2 / scale) ** 2
    shift = np.median(shifts, axis=0)
    for _ in range(4):
        weighted = design.T / (variances + (design @ shift - along) ** 2)
        information = weighted @ design + 1e-9 * np.eye(2)
        shift = np.linalg.solve(information, weighted @ along)
    return shift if np.linalg.eigvalsh(information)[0] > (scale / _SURE_PX) ** 2 else None
