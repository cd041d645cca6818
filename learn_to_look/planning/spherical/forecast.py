"""What a look at each of many postures can be expected to teach.

For a Gaussian posterior, the expected KL term of the free energy is the mutual information of the
picture and the parameters: 1/2 log det(I + L Z), for a link of information L about a prior Z.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.matching.alignment import MOST_MATCHES
from learn_to_look.estimation.view import PICTURE_AREA, TILE_PX, picture_scale
from learn_to_look.geometry.arrays import Array, scattered, transposed
from learn_to_look.geometry.lens import BY_LENS, BY_TURN, Lens

_MEASURED = BY_TURN.stop  # a link measures the lens and a turn
_NEIGHBOURS = 4  # views that a candidate may be linked to
_TILES = PICTURE_AREA / TILE_PX**2
_TILES_FOR_EVEN_ODDS = 22.0  # shared and textured, for a link to hold
_TILE_ERROR_PX = 0.7  # of the picture, tempering included
_FINDABLE = 0.3  # of the view: one sigma of a prediction that the search can still mend
_SIGMAS_IN_A_REPEAT = 6  # three each way, for a prediction to choose among repeats
_BARREN_CHANCE, _BARREN_REACH = 0.3, 0.3  # of a link, for each failure within that share of a view
_SAMPLE_POINTS, _SAMPLE_TEXTURE = 8, 0.3  # they stand for an overlap, and have some of its texture


@dataclass(frozen=True, eq=False)
class Forecast:
    information: Array  # nats about the lens and alpha, if the picture can be linked
    link_chance: Array
    novelty: Array  # the share of the view that is not in the mosaic


def forecast(
    belief: SphericalBelief, coverage: Coverage, posture: Array, candidates: Array
) -> Forecast:
    lens = belief.lens
    motors = belief.motors
    rows = np.arange(len(candidates))
    alpha = belief.layout.alpha
    side = np.where(candidates > posture, -1.0, 1.0)
    kinematics = motors.at(candidates + side * motors.gears.half_backlash, side)
    gazes = kinematics.R_world_camera[..., 2]
    # Of views that seem to coincide, as all do at first, the later ones are tried first.
    closeness = gazes @ coverage.R_world_camera[..., 2].T + 1e-9 * np.arange(len(coverage.postures))
    near = np.argsort(-closeness, axis=1)[:, :_NEIGHBOURS]
    R_a_b = transposed(coverage.R_world_camera[near]) @ kinematics.R_world_camera[:, None]
    pixels, inside, texture = _overlap(lens, coverage.textures, near, R_a_b)
    best = texture.sum(-1).argmax(1)
    partner = near[rows, best]
    R_b_a = transposed(R_a_b[rows, best])
    tiles = texture[rows, best] * _TILES / texture.shape[-1]

    # The link measures the lens and the turn between its ends; noise blurs the second.
    design = np.zeros((len(candidates), _MEASURED, len(belief.mean)))
    design[:, BY_LENS, belief.lens_entries] = np.eye(BY_LENS.stop)
    design[:, BY_TURN] = R_b_a @ coverage.pose_by_parameters[partner]
    design[:, BY_TURN, alpha] -= kinematics.by_alpha
    noise = belief.noise(kinematics) + R_b_a @ coverage.pose_covariances[partner] @ transposed(
        R_b_a
    )
    prior = design @ belief.covariance @ transposed(design)
    prior[:, BY_TURN, BY_TURN] += noise
    link = _link_information(lens, pixels[rows, best].clip(0, lens.size), R_b_a, tiles)
    about_all = np.linalg.slogdet(np.eye(_MEASURED) + link @ prior)[1]
    about_noise = np.linalg.slogdet(np.eye(3) + link[:, BY_TURN, BY_TURN] @ noise)[1]

    by_motors = design[:, BY_TURN, alpha]
    variance = np.einsum("nij,nij->n", by_motors @ belief.motor_covariance, by_motors)
    unambiguous_rad = coverage.repeat_rad / _SIGMAS_IN_A_REPEAT if belief.calibrated else np.inf
    sigma = np.sqrt(variance) / min(_FINDABLE * lens.view_rad.min(), unambiguous_rad)
    needed = _TILES_FOR_EVEN_ODDS * (1 + min(coverage.failures, 3) / 2 + (not belief.calibrated))
    shared = tiles.sum(1)
    chance = expit(4 * (shared / needed - 1)) * np.exp(-(sigma**2) / 2)
    barren = coverage.R_world_camera[~coverage.textures.any((1, 2)), :, 2]
    chance *= _BARREN_CHANCE ** (
        gazes @ barren.T > np.cos(_BARREN_REACH * lens.view_rad.min())
    ).sum(1).clip(0, 3)
    return Forecast((about_all - about_noise) / 2, chance, 1 - inside.any(1).mean(-1))


def _overlap(lens: Lens, textures: Array, near: Array, R_a_b: Array) -> tuple[Array, Array, Array]:
    """Where points across each new view fall in its neighbours, and the texture there."""
    cells = np.array(textures.shape[:0:-1])
    shares = (np.stack(np.meshgrid(*map(np.arange, cells)), -1).reshape(-1, 2) + 0.5) / cells
    directions = lens.directions(shares * lens.size).astype(np.float32)
    pixels = lens.pixels(directions @ transposed(R_a_b).astype(np.float32))
    places = pixels * (cells / lens.size).astype(np.float32)
    # A soft edge, since each point stands for a whole cell.
    depth = np.minimum(places, cells.astype(np.float32) - places)
    within = (depth[..., 0] + 0.2).clip(0, 1) * (depth[..., 1] + 0.2).clip(0, 1)
    column, row = (places[..., axis].clip(0, cells[axis] - 1).astype(int) for axis in (0, 1))
    return pixels, lens.contains(pixels), within * textures[near[..., None], row, column]


def _link_information(lens: Lens, pixels_a: Array, R_b_a: Array, tiles: Array) -> Array:
    """From a few textured points, spread over the overlap, that stand for all its tiles."""
    spread = np.argsort(scattered(tiles.shape[1])) / tiles.shape[1]
    chosen = np.argsort(spread - (tiles > _SAMPLE_TEXTURE * tiles.max(1, keepdims=True)), axis=1)[
        :, :_SAMPLE_POINTS
    ]
    share = np.take_along_axis(tiles, chosen, 1)
    share = share * (tiles.sum(1).clip(0, MOST_MATCHES) / (share.sum(1) + 1e-9))[:, None]
    jacobian = lens.reproject_jacobian(np.take_along_axis(pixels_a, chosen[..., None], 1), R_b_a)[
        1
    ][..., :_MEASURED]
    weights = np.sqrt(share) * picture_scale(lens.size) / _TILE_ERROR_PX
    whitened = np.where(share[..., None, None] > 0, jacobian * weights[..., None, None], 0)
    whitened = whitened.reshape(len(tiles), -1, _MEASURED)
    information: Array = transposed(whitened) @ whitened
    return information
