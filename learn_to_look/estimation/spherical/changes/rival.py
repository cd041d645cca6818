"""A head that may have changed, learned beside the present one until the pictures decide."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.hypothesis import Hypothesis
from learn_to_look.estimation.spherical.registration.registrar import Registrar
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.settings import Settings

_MOVES = 4  # that both must predict, before either has learned from them
_CLEARLY_BETTER, _FAR_BETTER = 2.0, 5.0  # times the rival's RMS miss
_BEYOND_NOISE = 3.5  # times a servo's noise; a sound head's moves miss by 1.4
_NOISIER = 2.0**2  # times a servo's variance: a few moves do not overstate it by as much
_NEAREST = 3.0  # times a belief's typical inverse depth
_PATIENCE = 8  # moves that a calibrated rival gets to win in
_LOST = 4  # frames in a row that a calibrated rival cannot place: the base has moved under it


class Rival:
    """It wins by predicting moves that were made in one place, which only a changed head allows.

    One that only `doubts_play` must also be no noisier, as moves that nobody told of make it.
    """

    def __init__(
        self, present: Hypothesis, trail: Array, settings: Settings, doubts_play: bool
    ) -> None:
        self.doubts_play = doubts_play
        prior = present.ignorant.remounted(present.belief, trail)
        told = replace(present.belief, calibrated=False, misfit=0.0)
        self.hypothesis = Hypothesis(present.ignorant, prior, told, settings.keyframes)
        self._least_sharpness = settings.least_sharpness
        # For each camera, the present head's misses and its own:
        self._misses_px: list[deque[list[float]]] = [deque(maxlen=_MOVES) for _ in told.sizes]
        self._tried = self._failures = 0
        self._elsewhere: set[View] = set()  # its keyframes from before the last drive

    @property
    def has_lost(self) -> bool:
        return self._failures >= _LOST

    @property
    def has_had_its_chance(self) -> bool:
        return self._tried >= _PATIENCE or self._failures >= _LOST / 2

    @property
    def telling_keyframes(self) -> list[Keyframe]:
        """Those from which a move would count for it or against it."""
        keyframes = self.hypothesis.room.keyframes
        if keyframes.linked <= 1:
            return []
        return [each for each in keyframes if each.view not in self._elsewhere]

    def beats(self, present: SphericalBelief) -> bool:
        noise_px = np.sqrt(present.noise_variances[:-1].mean()) * present.focal_px
        own = self.hypothesis.belief
        if (
            self.doubts_play
            and (own.noise_variances > _NOISIER * present.noise_variances)[:-1].any()
        ):
            return False
        return own.calibrated and any(
            _is_better(np.array(misses), noise_px)
            for misses in self._misses_px
            if len(misses) == _MOVES
        )

    def entered_room(self, first: Collection[View]) -> None:
        """It may take a drive for a part of the head, so no move across one counts for it."""
        self._elsewhere = {each.view for each in self.hypothesis.room.keyframes} - set(first)
        for misses in self._misses_px:
            misses.clear()

    def learn(self, view: View, trail: Array, present: SphericalBelief) -> None:
        hypothesis = self.hypothesis
        prediction = hypothesis.predict(view, trail, np.zeros(trail.shape[1]))
        found = Registrar(prediction, self._least_sharpness, on_trial=False).register()
        self._failures = (
            0 if found.confirms or not hypothesis.room.keyframes else self._failures + 1
        )
        links = [each for each in found.links if each.partner.view not in self._elsewhere]
        if found.confirms and not links:  # its best partner is not the only one
            here = prediction.against(self.telling_keyframes)
            registrar = Registrar(here, self._least_sharpness, on_trial=False)
            links = registrar.register(search=False).links
        if found.confirms and links:
            link = links[0]
            self._misses_px[view.camera].append(
                [_miss_px(each, view, trail, link) for each in (present, prediction.belief)]
            )
            self._tried += prediction.belief.calibrated and not view.camera
        hypothesis.note(view, trail, found)
        if found.quality is Quality.GOOD:
            hypothesis.update_alpha(view, trail, found)
            hypothesis.update_mosaic(view, found)


def _is_better(misses_px: Array, noise_px: float) -> bool:
    """Small drives spoil the moves for both, so one that misses by much itself must win by more."""
    theirs, own = np.sqrt(np.mean(misses_px**2, 0))
    margin = _CLEARLY_BETTER if own < _BEYOND_NOISE * noise_px else _FAR_BETTER
    clearly = theirs > max(margin * own, _BEYOND_NOISE * noise_px)
    return bool(clearly and (misses_px[:, 0] > misses_px[:, 1]).sum() >= _MOVES - 1)


def _miss_px(belief: SphericalBelief, view: View, trail: Array, link: Link) -> float:
    """How far from their matches a belief puts a link's patches, each at the depth that suits it.

    The depths of one room are not the head's, so knowing them must not help either belief.
    """
    first = Keyframe.expected(belief, link.partner.view, link.partner.trail)
    R_b_a, parallax = first.seen_from(Keyframe.expected(belief, view, trail), belief.inverse_depth)
    lenses, count = (first.lens(belief), belief.of(view.camera).lens), len(link.matches)
    far, near = (
        link.matches.linearise(lenses, R_b_a, np.tile(nearness * parallax, (count, 1)))[0][:, 0]
        for nearness in (0, _NEAREST)
    )
    return float(np.median(np.minimum(np.abs(far), np.abs(near)) * (far * near > 0)))
