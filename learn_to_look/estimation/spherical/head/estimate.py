"""The posterior over the lens and alpha, and how a picture of a room refines it."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.depths import NO_DEPTHS, spread_of
from learn_to_look.estimation.spherical.head import lens_ahead
from learn_to_look.estimation.spherical.head.bundle import refine
from learn_to_look.estimation.spherical.head.fit import Fit
from learn_to_look.estimation.spherical.head.gear_terms import rebalanced
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.head.repair import repaired, with_creep
from learn_to_look.estimation.spherical.head.ring import with_ring_closed
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.room.map import RoomMap
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.gears import travelled
from learn_to_look.geometry.rotations import log

_LINKED_TO_TRUST = 6  # pictures; fewer can agree on a false match
_AXIS_SIGMA_TO_TRUST = 0.03  # of the gain: a look then lands well within the picture's middle
# Before it is trusted, it must have predicted so many pictures in a row that it had not yet fitted,
# each within a share of the turn from its partner, or of the view:
_PREDICTIONS, _WITHIN_TURN, _WITHIN_VIEW = 2, 0.15, 0.02
_OWN_ERROR_SIGMAS, _OWN_ERROR_SAMPLES = 3.0, 5.0  # how the noise is widened for the model's error
_ANCHORS = 6  # pictures kept while no two have matched
_FALSE_CHI2 = 100.0  # no servo's noise ends a move this far off
_REPAIR_BACKOFF = 1.3  # repairs are slow, so they are tried at ever longer intervals


class HeadEstimate:
    """The `prior` holds all that earlier rooms have taught, and the `belief` this room's too."""

    def __init__(self, prior: Prior, belief: SphericalBelief, most_keyframes: int) -> None:
        self.prior, self.belief, self._most_keyframes = prior, belief, most_keyframes
        self._next_repair: float = _LINKED_TO_TRUST  # in fixations
        self._predicted: deque[bool] = deque([False], _PREDICTIONS)

    @classmethod
    def of(cls, prior: Prior, told: SphericalBelief, most_keyframes: int) -> HeadEstimate:
        """One that knows what a prior does, and what the user has `told` another."""
        names = "mean", "covariance", "noise_variances", "noise_samples"
        known = {name: getattr(prior, name) for name in names}
        return cls(prior, replace(told, **known, depths=NO_DEPTHS), most_keyframes)

    def anchor(self, room: RoomMap, view: View, trail: Array) -> None:
        """Until two pictures have matched, any of the last few may be the one to build on."""
        room.keyframes.drop(room.keyframes[: 1 - _ANCHORS])
        self._refer_to(trail)
        room.keyframes.append(Keyframe.expected(self.belief, view, trail))
        room.redraw(room.keyframes[-1:], self.belief)

    def update(
        self, room: RoomMap, view: View, trail: Array, pose: Array, links: list[Link]
    ) -> bool:
        """Keeps a picture as a keyframe and refits on all of them. False if it added nothing."""
        keyframes = room.keyframes
        starting = not keyframes.linked and not self.belief.calibrated
        if starting and not links:
            self.anchor(room, view, trail)
            return False
        if any(np.array_equal(each.trail, trail) for each in keyframes.of(view.camera)[-1:]):
            return False  # the same move again is no new sample of the motors
        if starting:
            keyframes.drop(each for each in keyframes if each is not links[0].partner)
            self._refer_to(links[0].partner.trail)
        self.belief = replace(self.belief, travelled=travelled(trail))
        keyframe = Keyframe.expected(self.belief, view, trail)
        if links:
            self._predicted.append(_is_near(keyframe, pose, links[0].partner, self.belief))
        keyframe.R_world_camera = pose
        keyframe.links = [link for link in links if link.partner in keyframes]
        keyframes.append(keyframe)
        if not self.belief.calibrated:  # the patches need a good lens
            self.belief, _ = refine(self.belief, self.prior, keyframes)
        keyframes.relink(keyframe, self.belief, anew=not self.belief.calibrated)
        keyframes.thin_to(self._most_keyframes, view.camera)
        if stale := keyframes.stalest(self.belief):
            keyframes.relink(stale, self.belief)
        room.keyframes = self.refit(keyframes, room.fixations)
        return True

    def explain_parallax(
        self, room: RoomMap, view: View, trail: Array, pose: Array, links: list[Link]
    ) -> None:
        """Keeps a picture that seems to be from another place, if a lens ahead explains that."""
        keyframe = Keyframe.expected(self.belief, view, trail)
        keyframe.R_world_camera = pose
        keyframe.links = [link for link in links if link.partner in room.keyframes]
        fit = Fit(self.belief, self.prior, Keyframes([*room.keyframes, keyframe]))
        if keyframe.links and (ahead := lens_ahead.explaining_parallax(fit)):
            self.belief, self.prior, room.keyframes = ahead.belief, ahead.prior, ahead.keyframes

    def allow_for(self, error: Array) -> None:
        """An error of the model's own counts as noise, unless a repair can explain it."""
        variances = np.maximum(self.belief.noise_variances, error @ error / _OWN_ERROR_SIGMAS**2)
        samples = np.maximum(self.prior.noise_samples, _OWN_ERROR_SAMPLES)
        self.prior = replace(self.prior, noise_variances=variances, noise_samples=samples)
        self.belief, self._next_repair = replace(self.belief, noise_variances=variances), 0

    def refit(self, keyframes: Keyframes, fixations: int = 0) -> Keyframes:
        """Returns the keyframes, or a repaired copy of them."""
        self.prior = self.prior.adapted(self.belief)
        belief, chi2 = refine(rebalanced(self.belief, keyframes), self.prior, keyframes)
        fit = with_creep(with_ring_closed(Fit(belief, self.prior, keyframes)))
        if fixations >= self._next_repair and (fit.suspect or lens_ahead.is_doubted(fit)):
            fit, self._next_repair = repaired(fit), _REPAIR_BACKOFF * fixations
        belief, self.prior = fit.belief, fit.prior
        known = belief.axis_sigma.max() < _AXIS_SIGMA_TO_TRUST and all(self._predicted)
        linked = min(fit.keyframes.of(camera).linked for camera in range(belief.camera_count))
        trusted = belief.calibrated or bool(known and linked >= _LINKED_TO_TRUST)
        spread = spread_of(belief.depths, belief.depth_spread)
        self.belief = replace(belief, calibrated=trusted, depth_spread=spread)
        if trusted and keyframes is fit.keyframes and chi2[:-1].max(initial=0) > _FALSE_CHI2:
            keyframes.drop([keyframes[int(chi2[:-1].argmax())]])
        return fit.keyframes

    def _refer_to(self, trail: Array) -> None:
        """Axes that are still unknown are best learned around the posture where learning starts."""
        if not (self.belief.described or self.belief.calibrated):
            self.belief = replace(self.belief, reference_posture=trail[-1])


def _is_near(expected: Keyframe, pose: Array, partner: Keyframe, belief: SphericalBelief) -> bool:
    poses = np.array([expected.R_world_camera, partner.R_world_camera])
    miss_rad, turn_rad = np.linalg.norm(log(pose.T @ poses), axis=1)
    return bool(miss_rad < max(_WITHIN_TURN * turn_rad, _WITHIN_VIEW * belief.lens.view_rad.max()))
