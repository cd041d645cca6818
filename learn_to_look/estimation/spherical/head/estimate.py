"""The posterior over the lens and alpha, and how a picture of a room refines it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.head.bundle import refine
from learn_to_look.estimation.spherical.head.prior import Prior
from learn_to_look.estimation.spherical.head.repair import Fit, repaired
from learn_to_look.estimation.spherical.room.links import Link
from learn_to_look.estimation.spherical.room.map import RoomMap
from learn_to_look.estimation.spherical.room.parallax import parallax_map
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array

_LINKED_TO_TRUST = 6  # pictures; fewer can agree on a false match
_AXIS_SIGMA_TO_TRUST = 0.03  # of the gain: a look then lands well within the picture's middle
_ANCHORS = 6  # pictures kept while no two have matched
_FALSE_CHI2 = 100.0  # no servo's noise ends a move this far off
_REPAIR_BACKOFF = 1.3  # repairs are slow, so they are tried at ever longer intervals


class HeadEstimate:
    def __init__(self, prior: Prior, belief: SphericalBelief, most_keyframes: int) -> None:
        self.prior, self.belief, self._most_keyframes = prior, belief, most_keyframes
        self._next_repair: float = _LINKED_TO_TRUST  # in fixations

    def anchor(self, room: RoomMap, view: View, trail: Array) -> None:
        """Until two pictures have matched, any of the last few may be the one to build on."""
        room.keyframes.drop(room.keyframes.keyframes[: 1 - _ANCHORS])
        self._refer_to(trail)
        pose = self.belief.motors.after(trail).R_world_camera
        room.redraw([room.keyframes.add(self.belief, view, trail, pose)], self.belief.lens)

    def update(
        self, room: RoomMap, view: View, trail: Array, pose: Array, links: list[Link]
    ) -> bool:
        """Keeps a picture as a keyframe and refits on all of them. False if it added nothing."""
        keyframes = room.keyframes
        starting = not keyframes.linked and not self.belief.calibrated
        if starting and not links:
            self.anchor(room, view, trail)
            return False
        if keyframes.keyframes and np.array_equal(keyframes.keyframes[-1].trail, trail):
            return False  # the same move again is no new sample of the motors
        if starting:
            keyframes.drop(each for each in keyframes.keyframes if each is not links[0].partner)
            self._refer_to(links[0].partner.trail)
        keyframe = keyframes.add(self.belief, view, trail, pose)
        keyframe.links = [link for link in links if link.partner in keyframes.keyframes]
        if not self.belief.calibrated:  # the patches need a good lens
            self.belief, _ = refine(self.belief, self.prior, keyframes.keyframes)
        keyframes.relink(keyframe, self.belief)
        keyframes.thin_to(self._most_keyframes)
        if stale := keyframes.stalest(self.belief.focal_px):
            keyframes.relink(stale, self.belief)
        self._refit(room)
        return True

    def _refer_to(self, trail: Array) -> None:
        if not self.prior.borrowed:
            self.belief = replace(self.belief, reference_posture=trail[-1])

    def _refit(self, room: RoomMap) -> None:
        keyframes = room.keyframes
        self.prior = self.prior.adapted(self.belief)
        belief, chi2 = refine(self.belief, self.prior, keyframes.keyframes)
        fit = Fit(belief, self.prior, keyframes)
        if fit.suspect and room.fixations >= self._next_repair:
            fit, self._next_repair = repaired(fit), _REPAIR_BACKOFF * room.fixations
            belief, self.prior, room.keyframes = fit.belief, fit.prior, fit.album
        supported = self.belief.calibrated or room.keyframes.linked >= _LINKED_TO_TRUST
        trusted = bool(supported and belief.axis_sigma.max() < _AXIS_SIGMA_TO_TRUST)
        parallax = parallax_map(room.keyframes.keyframes, belief.lens)
        self.belief = replace(belief, parallax=parallax, calibrated=trusted)
        if trusted and keyframes is room.keyframes and chi2[:-1].max(initial=0) > _FALSE_CHI2:
            keyframes.drop([keyframes.keyframes[int(chi2[:-1].argmax())]])
