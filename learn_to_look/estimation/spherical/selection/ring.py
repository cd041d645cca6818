"""Closing a ring: two views that meet the long way round measure a joint's whole turn.

Overlaps alone fix the focal length only through perspective, which a little parallax can bend by a
tenth. Every angle is then off by that share, so the ring's ends are too far apart to be aligned.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.prior import Prior
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.matching.recognition import recognise
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS, Keyframe, Link
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.selection.fit import Fit, Start
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import FOCAL
from learn_to_look.geometry.rotations import exp, log

# How far all angles may be off, as a share: so many times the focal length's sigma, within bounds.
_SIGMAS, _LEAST_STRETCH, _MOST_STRETCH = 30.0, 0.05, 0.3
_PARTNERS = 2  # that are tried; each costs a search for features
_OFF_AXIS = 0.3  # of the gap, which must lie about the joint that went round
_ROUNDS = 3  # with the focal length held, while distortion and tilt settle
_CLOSED_RAD = np.radians(1)  # parallax between the two ends may leave this much


def closed_ring(fit: Fit) -> Start | None:
    """If the newest keyframe is the first to meet a ring's other end.

    Features that match a whole turn away are no chance, so a ring that closes always wins.
    """
    if not (ends := _other_ends(fit)):
        return None
    belief = fit.head
    keyframes = fit.keyframes.copy()
    ends = [keyframes[fit.keyframes.index(each)] for each in ends]
    last = keyframes[-1]
    _stand(keyframes, fit.values)
    if not ((found := recognise(belief, last, ends)) and found.confirms):
        return None
    link = found.link
    ways = np.array([_ways_rad(belief, each, link.partner) for each in keyframes])
    servo = int(np.abs(ways[-1]).argmax())
    _bridge(belief, Keyframes(keyframes[index] for index in np.argsort(ways[:, servo])))
    motors = belief.of(last.view.camera).motors.after(last.trail)
    axis = last.R_world_camera @ unit(motors.by_shafts[:, servo])
    along_rad = (gap := _gap(belief, last, link)) @ axis
    if (
        abs(along_rad / ways[-1, servo]) > _reach(belief)
        or np.linalg.norm(gap - along_rad * axis) > _OFF_AXIS * abs(along_rad) + _CLOSED_RAD
    ):
        return None
    # One link that is far off has no say against all the others, so the gap is shut for it.
    last.links = [link, *last.links][:MOST_LINKS]
    focals = belief.layout.lenses[:, FOCAL]
    prior = fit.explanation.prior
    for _ in range(_ROUNDS):
        way_rad = _ways_rad(belief, last, link.partner)[servo]
        belief = _stretched(belief, keyframes, 1 + _gap(belief, last, link) @ axis / way_rad)
        shares = (ways[:, servo] / ways[-1, servo]).clip(0, 1)
        for each, turn in zip(keyframes, np.outer(shares, _gap(belief, last, link)), strict=True):
            each.R_world_camera = exp(turn) @ each.R_world_camera
        held = prior.gaussian(belief).held(focals, belief.mean[focals])
        belief = _refitted(fit, replace(prior, learned=held), belief, keyframes).head
    for each in keyframes:  # their patches were warped by the old focal length
        keyframes.relink(each, belief)
    closed = _refitted(fit, prior, belief, keyframes)
    is_closed = np.linalg.norm(_gap(closed.head, last, link)) < _CLOSED_RAD
    return Start(closed.values, np.inf) if is_closed else None


def _refitted(fit: Fit, prior: Prior, belief: SphericalBelief, keyframes: Keyframes) -> Fit:
    values = Values(belief, keyframes, np.array([each.R_world_camera for each in keyframes]))
    other = Fit.of(replace(fit.explanation, prior=prior), values, fit.expansions)
    _stand(keyframes, other.values)
    return other


def _stand(keyframes: Keyframes, values: Values) -> None:
    for each, R_world_camera in zip(keyframes, values.R_world_cameras, strict=True):
        each.R_world_camera = R_world_camera


def _bridge(belief: SphericalBelief, in_order: Keyframes) -> None:
    """A ring measures nothing if it is open elsewhere, so features get a try at each such place."""
    for index, first in enumerate(in_order[1:], 1):
        later = set(in_order[index:])
        if any((k in later) != (link.partner in later) for k in in_order for link in k.links):
            continue
        if (found := recognise(belief, first, [in_order[index - 1]])) and found.confirms:
            turn = exp(_gap(belief, first, found.link))
            first.links = [found.link, *first.links][:MOST_LINKS]
            for each in later:
                each.R_world_camera = turn @ each.R_world_camera
            in_order.relink(first, belief)  # or so weak a link would take all the ring's strain


def _gap(belief: SphericalBelief, keyframe: Keyframe, link: Link) -> Array:
    """The turn, in the world, that takes a keyframe to where a link puts it."""
    R_b_a = Rotation.align_vectors(
        keyframe.lens(belief).directions(link.matches.pixels_b),
        link.partner.lens(belief).directions(link.matches.pixels_a),
    )[0].as_matrix()
    return log(link.partner.R_world_camera @ R_b_a.T @ keyframe.R_world_camera.T)


def _other_ends(fit: Fit) -> list[Keyframe]:
    """The keyframes that could overlap the newest a whole turn away, while no link goes so far."""
    camera = fit.keyframes[-1].view.camera
    belief = fit.head.of(camera)
    keyframes = fit.keyframes.of(camera)
    view_rad = belief.lens.view_rad.max()
    trails = np.array([each.trail for each in keyframes])
    ways_rad = np.sort(np.abs(trails[:, -1] - trails[-1, -1]) * belief.motors.gains)
    along_rad = (np.abs(ways_rad[:, -1] - 2 * np.pi) - _reach(belief) * ways_rad[:, -1]).clip(0)
    apart_rad = np.hypot(along_rad, np.linalg.norm(ways_rad[:, :-1], axis=1))
    order = np.lexsort([np.abs(ways_rad[:, -1] - 2 * np.pi), apart_rad])[:_PARTNERS]
    ends = [keyframes[i] for i in order if apart_rad[i] < view_rad and ways_rad[i, -1] > np.pi]
    pairs = ((each, link.partner) for each in keyframes for link in each.links)
    is_open = ends and all(np.abs(_ways_rad(belief, *pair)).max() < np.pi for pair in pairs)
    return ends if is_open else []


def _stretched(belief: SphericalBelief, keyframes: Keyframes, factor: float) -> SphericalBelief:
    """Makes every angle so many times as large, with the same shifts in the pictures."""
    mean = belief.mean.copy()
    mean[belief.layout.lenses[:, FOCAL]] -= np.log(factor)
    mean[belief.layout.axes] *= factor
    stretched = replace(belief, mean=mean)
    for each in keyframes:
        old, new = (b.of(each.view.camera).motors.after(each.trail) for b in (belief, stretched))
        each.R_world_camera = new.R_world_camera @ old.R_world_camera.T @ each.R_world_camera
    return stretched


def _reach(belief: SphericalBelief) -> float:
    sigma = belief.sigmas[FOCAL]
    return float(np.clip(_SIGMAS * sigma, _LEAST_STRETCH, _MOST_STRETCH))


def _ways_rad(belief: SphericalBelief, keyframe: Keyframe, partner: Keyframe) -> Array:
    return np.asarray((keyframe.trail[-1] - partner.trail[-1]) * belief.motors.gains)
