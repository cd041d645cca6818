"""Other explanations of the same pictures, for a fit that may have settled on a wrong one.

A wrong one shows as much motor noise, or as structure that is left in the links' residuals.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from learn_to_look.estimation.spherical.depths import NO_DEPTHS
from learn_to_look.estimation.spherical.head import lens_ahead
from learn_to_look.estimation.spherical.head.bundle import refine
from learn_to_look.estimation.spherical.head.fit import Fit
from learn_to_look.estimation.spherical.head.gear_terms import best_offer
from learn_to_look.estimation.spherical.head.prior import FIXED, Prior, usual_noise
from learn_to_look.estimation.spherical.room.alignment import fit_pose
from learn_to_look.estimation.spherical.room.keyframe import kinematics_of
from learn_to_look.geometry.lens import ASPECT, LENSES, RADIAL, TANGENTIAL
from learn_to_look.geometry.rotations import log

_ROUGH_NOISE_RAD = np.radians(0.11)  # twice a smart servo's
_RIGID_PX = 0.1  # of the picture: twice what a link on the room leaves unexplained
_FALSE_LINK_RAD = np.radians(0.3)
_WRONG_URDF = 30.0  # times its sigmas: a servo that runs backwards, or a camera upside down
_WIDE_RAD = np.radians(80)  # narrower lenses fit either model


def repaired(fit: Fit) -> Fit:
    """A fit that leaves far less unexplained, if there is one. Noisy servos stay as fitted."""
    attempts: list[Callable[[Fit], Fit | None]] = [
        *(partial(_with_other_lens, camera=camera) for camera in range(fit.belief.camera_count)),
        _with_other_order,
        _with_wrong_urdf,
    ]
    while fit.noisy and (wider := _with_gear_term(fit, creep_only=False)):
        fit = wider
    for attempt in attempts:
        if fit.suspect and (other := attempt(fit)) and other.beats(fit):
            fit = other
    fit = lens_ahead.reconsidered(fit)
    # Dropping links lowers the noise of any fit, so this one must leave nothing suspect.
    if not fit.noisy:
        return fit
    for start in (_with_rigid_links(fit), fit):
        if (other := _reseated(start).settled()).beats(fit) and not other.noisy:
            return other
    return fit


def with_creep(fit: Fit) -> Fit:
    """Cheap to try, and it must be caught early: later, its drift passes for a turn of the base."""
    is_rough = fit.prior.is_fresh and fit.noise_rad > _ROUGH_NOISE_RAD
    return (is_rough and _with_gear_term(fit, creep_only=True)) or fit


def _with_gear_term(fit: Fit, creep_only: bool) -> Fit | None:
    if not (offer := best_offer(fit.belief, fit.prior, fit.keyframes, creep_only)):
        return None
    wider = Fit(offer.belief, _with_usual_noise(offer.prior), fit.keyframes).settled()
    return wider if wider.beats(fit) else None


def _with_other_lens(fit: Fit, camera: int) -> Fit | None:
    """A fisheye for a pinhole, or the other way round. An offset may have stood in for it."""
    belief, lens = fit.belief, fit.belief.layout.lenses[camera]
    if not fit.prior.is_fresh or belief.of(camera).lens.view_rad.max() < _WIDE_RAD:
        return None
    models = list(belief.lens_models)
    (models[camera],) = LENSES.keys() - {models[camera]}
    mean, prior_mean, layout = belief.mean.copy(), fit.prior.mean.copy(), belief.layout
    mean[lens[RADIAL]] = mean[lens[TANGENTIAL]] = prior_mean[lens[RADIAL.start :]] = 0
    mean[lens[ASPECT]], mean[layout.lever] = 0, prior_mean[layout.lever]
    prior = replace(fit.prior, mean=prior_mean).with_entries(lens[TANGENTIAL], 0, FIXED**2)
    other = replace(belief, mean=mean, lens_models=tuple(models), depths=NO_DEPTHS)
    prior = replace(prior, adaptable=fit.prior.adaptable).adapted(other)
    return Fit(other, prior, fit.keyframes).settled()


def _with_other_order(fit: Fit) -> Fit | None:
    if fit.belief.described or not fit.noisy:
        return None
    mean, order = fit.belief.mean.copy(), fit.belief.layout.order
    mean[order] = mean[order] < 0.5
    prior = replace(fit.prior.with_entries(order, mean[order], 1e-6), adaptable=fit.prior.adaptable)
    return Fit(replace(fit.belief, mean=mean), prior, fit.keyframes).settled()


def _with_wrong_urdf(fit: Fit) -> Fit | None:
    if not (fit.belief.described and fit.noisy and fit.prior.is_fresh):
        return None
    return replace(fit, prior=fit.prior.doubting_the_urdf(fit.belief.layout, _WRONG_URDF)).settled()


def _with_usual_noise(prior: Prior) -> Prior:
    noise = usual_noise(len(prior.span))
    return replace(prior, noise_variances=noise, noise_samples=np.ones(len(noise)))


def _with_rigid_links(fit: Fit) -> Fit:
    """Without the links that a turn does not explain, as those on people seldom are."""
    keyframes = fit.keyframes.copy()
    for each in keyframes:
        found = [fit_pose(fit.belief, each, link, len(link.matches)) for link in each.links]
        each.links = [f.link for f in found if f.unexplained_px < _RIGID_PX]
    return replace(fit, keyframes=keyframes)


def _reseated(fit: Fit) -> Fit:
    """Believes the motors, drops the links that then disagree, and links again.

    A link made on something that moved, or on a pattern that repeats, is sound in itself and
    carries off every keyframe behind it. Only the motors can show that.
    """
    keyframes, belief = fit.keyframes.copy(), fit.belief
    fit = replace(fit, prior=_with_usual_noise(fit.prior)) if fit.prior.is_fresh else fit
    for _ in range(3):
        belief = replace(belief, noise_variances=fit.prior.noise_variances)
        for each, pose in zip(
            keyframes, kinematics_of(belief, keyframes).R_world_camera, strict=True
        ):
            each.R_world_camera = pose
        belief, _ = refine(belief, fit.prior, keyframes)
    for each in keyframes:
        found = [fit_pose(belief, each, link, len(link.matches)) for link in each.links]
        gaps = [np.linalg.norm(log(each.R_world_camera.T @ f.R_world_camera)) for f in found]
        each.links = [f.link for f, gap in zip(found, gaps, strict=True) if gap < _FALSE_LINK_RAD]
    belief, _ = refine(belief, fit.prior, keyframes)
    for keyframe in keyframes:
        if len(keyframe.links) < 2:
            keyframes.relink(keyframe, belief)
    return Fit(belief, fit.prior, keyframes)
