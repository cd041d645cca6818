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
from learn_to_look.geometry.arrays import Array, low_discrepancy_order, transposed
from learn_to_look.geometry.lens import BY_LENS, BY_TURN, Lens

_MEASURED = BY_TURN.stop  # a link measures the lens and a turn
_NEIGHBOURS = 4  # views that a candidate may be linked to
_TILES = PICTURE_AREA / TILE_PX**2
_TILES_FOR_EVEN_ODDS = 22.0  # shared and textured, for a link to hold
_TILE_ERROR_PX = 0.7  # of the picture, tempering included
_FINDABLE = 0.3  # of the view: one sigma of a prediction that the search can still correct
_SIGMAS_IN_A_REPEAT = 6  # three each way, for a prediction to choose among repeats
_BLANK_CHANCE = 0.3  # the factor on a link's chance, for each textureless view nearby
_BLANK_REACH = 0.3  # of the view: what counts as nearby
_MAX_SETBACKS = 3  # no more failures, or textureless views, count against a link
_STEEPNESS = 4  # of the logistic curve from shared tiles to a link's chance
_SAMPLE_POINTS = 8  # that stand for an overlap
_SAMPLE_TEXTURE = 0.3  # of the overlap's best, which a sample point should have
_SOFT_EDGE = 0.2  # of a cell: a point this far outside a view begins to count


@dataclass(frozen=True, eq=False)
class Forecast:
    """What is expected of a look, for each candidate posture."""

    information: Array  # nats about the lens and alpha, if the picture can be linked
    link_chance: Array
    novelty: Array  # the share of the view that is not in the mosaic


def forecast(
    belief: SphericalBelief, coverage: Coverage, posture: Array, candidates: Array
) -> Forecast:
    """Returns the forecast for a move from `posture` to each candidate."""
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
    jacobian = np.zeros((len(candidates), _MEASURED, len(belief.mean)))
    jacobian[:, BY_LENS, belief.lens_entries] = np.eye(BY_LENS.stop)
    jacobian[:, BY_TURN] = R_b_a @ coverage.pose_by_parameters[partner]
    jacobian[:, BY_TURN, alpha] -= kinematics.by_alpha
    partner_covariance = R_b_a @ coverage.pose_covariances[partner] @ transposed(R_b_a)
    noise = belief.noise(kinematics) + partner_covariance
    prior = jacobian @ belief.covariance @ transposed(jacobian)
    prior[:, BY_TURN, BY_TURN] += noise
    link = _link_information(lens, pixels[rows, best].clip(0, lens.size), R_b_a, tiles)
    about_all = np.linalg.slogdet(np.eye(_MEASURED) + link @ prior)[1]
    about_noise = np.linalg.slogdet(np.eye(3) + link[:, BY_TURN, BY_TURN] @ noise)[1]

    by_motors = jacobian[:, BY_TURN, alpha]
    variance = np.einsum("nij,nij->n", by_motors @ belief.motor_covariance, by_motors)
    return Forecast(
        information=(about_all - about_noise) / 2,
        link_chance=_link_chance(belief, coverage, gazes, np.sqrt(variance), tiles.sum(1)),
        novelty=1 - inside.any(1).mean(-1),
    )


def _link_chance(
    belief: SphericalBelief, coverage: Coverage, gazes: Array, sigmas_rad: Array, shared: Array
) -> Array:
    """Returns the chance that a picture along each gaze can be linked to its best neighbour.

    That needs enough `shared` textured tiles, a prediction whose sigma the search can cover, and
    a place that has not looked blank before.
    """
    view_rad = belief.lens.view_rad.min()
    findable_rad = _FINDABLE * view_rad
    caution = 1 + min(coverage.failures, _MAX_SETBACKS) / 2
    if belief.calibrated:
        findable_rad = min(findable_rad, coverage.repeat_rad / _SIGMAS_IN_A_REPEAT)
    else:
        caution += 1
    enough_tiles = expit(_STEEPNESS * (shared / (_TILES_FOR_EVEN_ODDS * caution) - 1))
    findable = np.exp(-((sigmas_rad / findable_rad) ** 2) / 2)
    blank_gazes = coverage.R_world_camera[~coverage.textures.any((1, 2)), :, 2]
    blanks_nearby = (gazes @ blank_gazes.T > np.cos(_BLANK_REACH * view_rad)).sum(1)
    not_blank = _BLANK_CHANCE ** blanks_nearby.clip(0, _MAX_SETBACKS)
    return np.asarray(enough_tiles * findable * not_blank)


def _overlap(lens: Lens, textures: Array, near: Array, R_a_b: Array) -> tuple[Array, Array, Array]:
    """Returns where a grid of points in each new view falls in its neighbours.

    That is their pixels, whether they are inside, and the texture there.
    """
    _, rows, columns = textures.shape
    cells = np.array([columns, rows])
    indices = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).reshape(-1, 2)
    shares = (indices + 0.5) / cells
    directions = lens.directions(shares * lens.size).astype(np.float32)
    pixels = lens.pixels(directions @ transposed(R_a_b).astype(np.float32))
    places = pixels * (cells / lens.size).astype(np.float32)
    # A soft edge, since each point stands for a whole cell.
    inset = np.minimum(places, cells.astype(np.float32) - places)
    weights = (inset + _SOFT_EDGE).clip(0, 1)
    within = weights[..., 0] * weights[..., 1]
    column = places[..., 0].clip(0, cells[0] - 1).astype(int)
    row = places[..., 1].clip(0, cells[1] - 1).astype(int)
    return pixels, lens.contains(pixels), within * textures[near[..., None], row, column]


def _link_information(lens: Lens, pixels_a: Array, R_b_a: Array, tiles: Array) -> Array:
    """Returns each link's information matrix about the lens and the turn.

    A few textured points, spread over the overlap, stand for all of its tiles.
    """
    order = np.argsort(low_discrepancy_order(tiles.shape[1])) / tiles.shape[1]
    is_textured = tiles > _SAMPLE_TEXTURE * tiles.max(1, keepdims=True)
    textured_first = np.where(is_textured, order - 1, order)
    chosen = np.argsort(textured_first, axis=1)[:, :_SAMPLE_POINTS]
    share = np.take_along_axis(tiles, chosen, 1)
    share = share * (tiles.sum(1).clip(0, MOST_MATCHES) / (share.sum(1) + 1e-9))[:, None]
    _, jacobian = lens.reproject_jacobian(np.take_along_axis(pixels_a, chosen[..., None], 1), R_b_a)
    jacobian = jacobian[..., :_MEASURED]
    weights = np.sqrt(share) * picture_scale(lens.size) / _TILE_ERROR_PX
    whitened = np.where(share[..., None, None] > 0, jacobian * weights[..., None, None], 0)
    whitened = whitened.reshape(len(tiles), -1, _MEASURED)
    information: Array = transposed(whitened) @ whitened
    return information
