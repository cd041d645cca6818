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
_STRETCH_SIGMAS = 30.0
_LEAST_STRETCH = 0.05
_MOST_STRETCH = 0.3
_PARTNERS = 2  # that are tried; each costs a search for features
_OFF_AXIS = 0.3  # of the gap, which must lie about the joint that went round
_ROUNDS = 3  # with the focal length held, while distortion and tilt settle
_CLOSED_RAD = np.radians(1)  # parallax between the two ends may leave this much


def closed_ring(fit: Fit) -> Start | None:
    """Returns a start with the ring closed, if the newest keyframe is the first to meet its end.

    Features that match a whole turn away are no chance, so a ring that closes always wins.
    """
    ends = _other_ends(fit)
    if not ends:
        return None
    belief = fit.head
    keyframes = fit.keyframes.copy()
    ends = [keyframes[fit.keyframes.index(end)] for end in ends]
    last = keyframes[-1]
    _set_rotations(keyframes, fit.values)
    found = recognise(belief, last, ends)
    if not (found and found.confirms):
        return None

    link = found.link
    travels_rad = np.array([_travel_rad(belief, keyframe, link.partner) for keyframe in keyframes])
    servo = int(np.abs(travels_rad[-1]).argmax())
    around_rad = travels_rad[:, servo]
    _bridge(belief, Keyframes(keyframes[index] for index in np.argsort(around_rad)))
    kinematics = belief.of(last.view.camera).motors.after(last.trail)
    axis = last.R_world_camera @ unit(kinematics.by_shafts[:, servo])
    if not _is_a_stretch(belief, _gap(belief, last, link), axis, around_rad[-1]):
        return None

    # One link that is far off is an outlier to all the others, so the gap is closed for it.
    last.links = [link, *last.links][:MOST_LINKS]
    shares = (around_rad / around_rad[-1]).clip(0, 1)
    focals = belief.layout.lenses[:, FOCAL]
    prior = fit.explanation.prior
    for _ in range(_ROUNDS):
        travel_rad = _travel_rad(belief, last, link.partner)[servo]
        belief = _stretched(belief, keyframes, 1 + _gap(belief, last, link) @ axis / travel_rad)
        turns = np.outer(shares, _gap(belief, last, link))  # what is left, spread along the ring
        for keyframe, turn in zip(keyframes, turns, strict=True):
            keyframe.R_world_camera = exp(turn) @ keyframe.R_world_camera
        held = prior.gaussian(belief).held(focals, belief.mean[focals])
        belief = _refitted(fit, replace(prior, learned=held), belief, keyframes).head
    for keyframe in keyframes:  # their patches were warped by the old focal length
        keyframes.relink(keyframe, belief)
    closed = _refitted(fit, prior, belief, keyframes)
    is_closed = np.linalg.norm(_gap(closed.head, last, link)) < _CLOSED_RAD
    return Start(closed.values, np.inf) if is_closed else None


def _is_a_stretch(belief: SphericalBelief, gap: Array, axis: Array, travel_rad: float) -> bool:
    """Returns whether a gap (3,) can come of misjudging all angles on a travel about `axis`."""
    along_rad = gap @ axis
    is_too_long = abs(along_rad / travel_rad) > _most_stretch(belief)
    is_askew = np.linalg.norm(gap - along_rad * axis) > _OFF_AXIS * abs(along_rad) + _CLOSED_RAD
    return not (is_too_long or is_askew)


def _refitted(fit: Fit, prior: Prior, belief: SphericalBelief, keyframes: Keyframes) -> Fit:
    """Fits again from the keyframes' own rotations, and gives them the fitted ones."""
    rotations = np.array([keyframe.R_world_camera for keyframe in keyframes])
    values = Values(belief, keyframes, rotations)
    other = Fit.of(replace(fit.explanation, prior=prior), values, fit.expansions)
    _set_rotations(keyframes, other.values)
    return other


def _set_rotations(keyframes: Keyframes, values: Values) -> None:
    for keyframe, R_world_camera in zip(keyframes, values.R_world_cameras, strict=True):
        keyframe.R_world_camera = R_world_camera


def _bridge(belief: SphericalBelief, in_order: Keyframes) -> None:
    """Links neighbours by their features, wherever no link crosses between them.

    A ring measures nothing if it is open elsewhere.
    """
    for index, first in enumerate(in_order[1:], 1):
        later = set(in_order[index:])
        if any((holder in later) != (partner in later) for holder, partner in _linked(in_order)):
            continue
        found = recognise(belief, first, [in_order[index - 1]])
        if found and found.confirms:
            turn = exp(_gap(belief, first, found.link))
            first.links = [found.link, *first.links][:MOST_LINKS]
            for keyframe in later:
                keyframe.R_world_camera = turn @ keyframe.R_world_camera
            in_order.relink(first, belief)  # or so weak a link would take all the ring's strain


def _linked(keyframes: Keyframes) -> list[tuple[Keyframe, Keyframe]]:
    """Returns the holder and the partner of each link."""
    return [(holder, link.partner) for holder in keyframes for link in holder.links]


def _gap(belief: SphericalBelief, keyframe: Keyframe, link: Link) -> Array:
    """Returns the turn (3,), in the world, that takes a keyframe b to where a link puts it.

    It is Log(R_world_a R_a_b R_world_b'), with the R_a_b that best aligns the link's matches.
    """
    R_b_a = Rotation.align_vectors(
        keyframe.lens(belief).directions(link.matches.pixels_b),
        link.partner.lens(belief).directions(link.matches.pixels_a),
    )[0].as_matrix()
    return log(link.partner.R_world_camera @ R_b_a.T @ keyframe.R_world_camera.T)


def _other_ends(fit: Fit) -> list[Keyframe]:
    """Returns the keyframes that could overlap the newest a whole turn away.

    There are none once a link spans more than half a turn, since the ring is then closed.
    """
    camera = fit.keyframes[-1].view.camera
    belief = fit.head.of(camera)
    keyframes = fit.keyframes.of(camera)
    postures = np.array([keyframe.trail[-1] for keyframe in keyframes])
    travels_rad = np.sort(np.abs(postures - postures[-1]) * belief.motors.gains)
    around_rad = travels_rad[:, -1]  # of the joint that went furthest
    off_circle_rad = np.abs(around_rad - 2 * np.pi)
    along_rad = (off_circle_rad - _most_stretch(belief) * around_rad).clip(0)
    apart_rad = np.hypot(along_rad, np.linalg.norm(travels_rad[:, :-1], axis=1))
    nearest = np.lexsort([off_circle_rad, apart_rad])[:_PARTNERS]
    may_overlap = (apart_rad < belief.lens.view_rad.max()) & (around_rad > np.pi)
    ends = [keyframes[index] for index in nearest if may_overlap[index]]
    if not ends:
        return []
    is_open = all(
        np.abs(_travel_rad(belief, holder, partner)).max() < np.pi
        for holder, partner in _linked(keyframes)
    )
    return ends if is_open else []


def _stretched(belief: SphericalBelief, keyframes: Keyframes, factor: float) -> SphericalBelief:
    """Returns the belief with every angle `factor` times as large, and turns the keyframes to it.

    The focal lengths shrink by that factor, so the shifts in the pictures stay the same.
    """
    mean = belief.mean.copy()
    mean[belief.layout.lenses[:, FOCAL]] -= np.log(factor)
    mean[belief.layout.axes] *= factor
    stretched = replace(belief, mean=mean)
    for keyframe in keyframes:
        camera = keyframe.view.camera
        old = belief.of(camera).motors.after(keyframe.trail).R_world_camera
        new = stretched.of(camera).motors.after(keyframe.trail).R_world_camera
        keyframe.R_world_camera = new @ old.T @ keyframe.R_world_camera
    return stretched


def _most_stretch(belief: SphericalBelief) -> float:
    """Returns the share by which all angles may be off."""
    sigma = belief.sigmas[FOCAL]
    return float(np.clip(_STRETCH_SIGMAS * sigma, _LEAST_STRETCH, _MOST_STRETCH))


def _travel_rad(belief: SphericalBelief, keyframe: Keyframe, partner: Keyframe) -> Array:
    """Returns how far each servo (servos,) turns from a partner to a keyframe, unwrapped."""
    return np.asarray((keyframe.trail[-1] - partner.trail[-1]) * belief.motors.gains)
