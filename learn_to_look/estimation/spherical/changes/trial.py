"""The pictures since a surprise, as a stay of their own that may show what has changed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Coverage
from learn_to_look.estimation.spherical.matching.pairing import pair
from learn_to_look.estimation.spherical.room.keyframe import Keyframe
from learn_to_look.estimation.spherical.room.keyframes import Keyframes
from learn_to_look.estimation.spherical.selection.fit import Fit
from learn_to_look.estimation.spherical.selection.proposals import CHANGE
from learn_to_look.estimation.spherical.stay import RECENT, Stay
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array

_LEAST_LINKED = 3  # keyframes: a drive between two pictures can pass for any change
_PARTNERS = 2  # that a picture is searched for in
_SOUND_CHI2 = 20.0  # of a move that is explained
_NOISIER = 2.0**2  # times a servo's variance: a few moves do not overstate it by as much


class Trial:
    """The last pictures since a surprise, and the test of whether one change explains them.

    `before` is an empty stay whose prior holds all that was learned until the surprise.
    """

    def __init__(self, before: Stay) -> None:
        self._before = before
        self._keyframes = Keyframes()  # they stand where the motors put them
        # R_partner_keyframe for each keyframe that was searched for; None if it was not found:
        self._turns: dict[Keyframe, Array | None] = {}
        self.is_counted = False  # as a change: new rooms and a new head may all come of one

    @property
    def coverage(self) -> Coverage:
        """The coverage of the trial's pictures, which the next one should overlap."""
        failures = 0
        for turn in list(self._turns.values())[1:]:  # the first has nothing to be linked to
            failures = failures + 1 if turn is None else 0
        return replace(self._keyframes.coverage(self._before.belief), failures=failures)

    def add(self, view: View, trail: Array) -> None:
        """Keeps a picture, unless it repeats the last move. Only the last few are kept."""
        own = self._keyframes.of(view.camera)
        if not (own and np.array_equal(own[-1].trail, trail)):
            self._keyframes.drop(own[: 1 - RECENT])
            self._keyframes.append(Keyframe.expected(self._before.belief, view, trail))

    def verdict(self) -> Stay | None:
        """Returns a stay that explains every move by a proposal, or None if there is none.

        A base that moves between the pictures is a proposal too, and a change must beat it.
        """
        self._turns = {
            keyframe: self._turns[keyframe] if keyframe in self._turns else self._link(keyframe)
            for keyframe in self._keyframes
        }
        if self._keyframes.linked < _LEAST_LINKED:
            return None
        stay = self._before.with_prior(self._before.prior)
        keyframes = self._keyframes.copy()
        stay.room.keyframes = keyframes
        stay.room.fixations = len(keyframes.of(0))
        for keyframe, turn in zip(keyframes, self._turns.values(), strict=True):
            if keyframe.links:
                keyframe.R_world_camera = keyframe.links[0].partner.R_world_camera @ turn
        if not self._explains(stay.refit(groups=[CHANGE])):
            return None
        for keyframe in stay.room.keyframes:  # the patches were warped as the old head had it
            stay.room.keyframes.relink(keyframe, stay.belief)
        stay.reconsider()
        if not self._explains(stay.refit(groups=[CHANGE])):
            return None
        stay.room.redraw(stay.room.keyframes, stay.belief)
        return stay

    def _explains(self, fit: Fit | None) -> bool:
        """Returns whether a change explains all moves, with the usual noise and no link lost."""
        if not (fit and fit.explanation.adopted) or fit.explanation.moves_base:
            return False
        is_quiet = fit.head.noise_variances < _NOISIER * self._before.belief.noise_variances
        is_whole = fit.keyframes.linked >= self._keyframes.linked
        return bool(is_whole and is_quiet.all() and fit.motors.chi2(fit.values).max() < _SOUND_CHI2)

    def _link(self, keyframe: Keyframe) -> Array | None:
        """Searches for a picture in the nearest earlier ones, and returns its turn from there."""
        belief = replace(self._before.belief, calibrated=False)
        earlier = self._keyframes[: self._keyframes.index(keyframe)]
        earlier.sort(key=lambda other: -other.R_world_camera[:, 2] @ keyframe.R_world_camera[:, 2])
        for partner in earlier[:_PARTNERS]:
            turn = pair(keyframe, partner, belief, self._before.settings.least_sharpness)
            if turn is not None:
                return turn
        return None
