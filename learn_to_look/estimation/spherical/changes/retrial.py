"""Whether a displaced picture tells of a change, or of a posture at which the model is wrong.

A change stays wherever the head looks. So the head looks back at what it knew. If that is still in
its place, and the first posture is displaced just as before, the error is the model's own.
That holds only beyond the postures at which the model has been right.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.estimation.results import Quality
from learn_to_look.estimation.spherical.changes.detector import TELLING_MOVE_RAD
from learn_to_look.estimation.spherical.registration.registrar import Registration
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array

_SAME_ERROR = 0.5  # of its size
_MOST_ERROR_RAD = np.radians(15)  # no gears are further off, but two people may look alike
_PATIENCE = 6  # frames, for a head that another program moves


@dataclass(frozen=True, eq=False)
class Displaced:
    view: View
    trail: Array
    found: Registration
    error: Array  # from the motor model's pose


class Retrial:
    """`revisit` is the posture that would tell most, or empty."""

    def __init__(self) -> None:
        self.revisit: Array = np.zeros(0)
        self._first: Displaced | None = None
        self._room_stands, self._age = False, 0

    def note(self, frame: Displaced, tested: Array, gains: Array) -> list[Displaced]:
        """The frames that are now known to be the model's fault. `tested` are postures."""
        first, found, posture = self._first, frame.found, frame.trail[-1]
        if first and first.view.camera != frame.view.camera:
            return []
        self.revisit, self._age = np.zeros(0), self._age + 1
        if found.new_room or self._age > _PATIENCE:
            first = self._first = None
        displaced = found.quality is Quality.DISPLACED and found.contradicts
        is_modest = np.linalg.norm(frame.error) < _MOST_ERROR_RAD
        if displaced and not (is_modest and _is_beyond(posture * gains, tested * gains)):
            self._first = None
        elif displaced:
            if first and self._room_stands and _are_alike(first.error, frame.error):
                self._first = None
                return [first, frame]
            partner = found.links[0].partner.trail[-1]
            if not first and _are_apart(partner, posture, gains):
                self.revisit = partner
            self._first, self._room_stands, self._age = frame, False, 0
        elif first and found.confirms and not _are_apart(first.trail[-1], posture, gains):
            self._first = None  # it was something that has passed
        elif first and found.confirms and not self._room_stands:
            self._room_stands, self.revisit = True, first.trail[-1]
        return []


def _is_beyond(posture: Array, others: Array) -> bool:
    """Along some servo, or outwards from their middle."""
    outwards = posture - others.mean(0)
    ways = np.vstack([outwards, np.diag(outwards)])
    return bool(((others - posture) @ ways.T < 0).all(0).any())


def _are_alike(error: Array, other: Array) -> bool:
    return bool(np.linalg.norm(error - other) < _SAME_ERROR * np.linalg.norm(error))


def _are_apart(posture: Array, other: Array, gains: Array) -> bool:
    return bool((np.abs(posture - other) * gains).max() > TELLING_MOVE_RAD)
