"""Ways out of a fit that has settled on a wrong explanation, which shows as much motor noise."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.spherical.belief import ORDER, SphericalBelief
from learn_to_look.estimation.spherical.head.bundle import refine
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.room.links import fit_pose
from learn_to_look.geometry.rotations import log

_SUSPECT_RAD = np.radians(0.2)
_FALSE_LINK_RAD = np.radians(0.3)


@dataclass(frozen=True, eq=False)
class Fit:
    belief: SphericalBelief
    prior: Prior
    album: Keyframes

    @property
    def noise_rad(self) -> float:
        return float(np.sqrt(self.belief.noise_variances.max()))

    @property
    def suspect(self) -> bool:
        return bool(self.noise_rad > _SUSPECT_RAD)


def repaired(fit: Fit) -> Fit:
    """A fit with far less noise, if there is one. Servos that are so noisy stay as fitted."""
    for attempt in (_with_other_order, _reseated):
        other = attempt(fit)
        if other.noise_rad < 0.7 * fit.noise_rad and other.album.linked >= 0.7 * fit.album.linked:
            if not other.suspect:
                return other
            fit = other if attempt is _with_other_order else fit
    return fit


def _with_other_order(fit: Fit) -> Fit:
    mean, prior_mean, covariance = (
        fit.belief.mean.copy(),
        fit.prior.mean.copy(),
        fit.prior.covariance.copy(),
    )
    mean[ORDER] = prior_mean[ORDER] = float(mean[ORDER] < 0.5)
    covariance[ORDER], covariance[:, ORDER], covariance[ORDER, ORDER] = 0, 0, 1e-6
    prior, album = replace(fit.prior, mean=prior_mean, covariance=covariance), fit.album.copy()
    belief, _ = refine(replace(fit.belief, mean=mean), prior, album.keyframes)
    return _settled(Fit(belief, prior, album))


def _reseated(fit: Fit) -> Fit:
    """Believes the motors, drops the links that then disagree, and links again.

    A link made on something that moved, or on a pattern that repeats, is sound in itself and
    carries off every keyframe behind it. Only the motors can show that.
    """
    album, belief = fit.album.copy(), fit.belief
    for _ in range(3):
        belief = replace(belief, noise_variances=fit.prior.noise_variances)
        for keyframe in album.keyframes:
            keyframe.R_world_camera = belief.motors.after(keyframe.trail).R_world_camera
        belief, _ = refine(belief, fit.prior, album.keyframes)
    for keyframe in album.keyframes:
        pose = keyframe.R_world_camera
        alignments = [
            fit_pose(link, pose.T @ link.partner.R_world_camera, belief.lens, len(link.matches))
            for link in keyframe.links
        ]
        gaps = [np.linalg.norm(log(pose.T @ each.R_world_camera)) for each in alignments]
        keyframe.links = [
            t.link for t, gap in zip(alignments, gaps, strict=True) if gap < _FALSE_LINK_RAD
        ]
    belief, _ = refine(belief, fit.prior, album.keyframes)
    for keyframe in album.keyframes:
        if len(keyframe.links) < 2:
            album.relink(keyframe, belief)
    return _settled(Fit(belief, fit.prior, album))


def _settled(fit: Fit) -> Fit:
    belief, prior = fit.belief, fit.prior
    for _ in range(4):
        prior = prior.adapted(belief)
        belief, _ = refine(belief, prior, fit.album.keyframes)
    return Fit(belief, prior, fit.album)
