"""The postures in which no link of an arm is far from where its user put it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.description.links import Links
from learn_to_look.geometry.arrays import Array

_PLANNED_SHARE = 0.9  # of the clearance: the rest is for servos that sag or overshoot
_RELOCATED = 1.5  # clearances: an arm that is this far out was put there by somebody else
_STEP_RAD = 0.02  # between the postures at which a path is tested


@dataclass(frozen=True, eq=False)
class Clearance:
    """The postures in which every link stays within `distance_m` of its place at `start`."""

    links: Links
    start: Array
    distance_m: float

    def found_at(self, posture: Array) -> Clearance:
        """Returns the clearance for an arm that is found at a posture.

        If the arm has been moved away, the clearance starts there: the arm must not go back.
        """
        is_away = self.links.travel_m(self.start, posture) > _RELOCATED * self.distance_m
        return replace(self, start=posture) if is_away else self

    def allows(self, postures: Array) -> Array:
        """Returns whether each posture of a path is allowed.

        A path that begins outside the clearance may not lead further out.
        """
        travels_m = self.links.travel_m(self.start, postures)
        return np.asarray(travels_m <= np.maximum(self.planned_m, travels_m[..., :1]))

    def shortened(self, posture: Array, wanted: Array) -> Array:
        """Returns `wanted`, or where the straight path to it reaches the edge of the clearance.

        It never ends outside, or an arm that sags would creep out move by move.
        """
        way = straight_path(posture, wanted)
        is_allowed = self.allows(way)
        end = wanted if is_allowed.all() else way[is_allowed.argmin() - 1]
        is_inside = self.links.travel_m(self.start, end) <= self.planned_m
        return np.asarray(end) if is_inside else self.shortened(self.start, end)

    @property
    def planned_m(self) -> float:
        """The part of the clearance that planned moves may use."""
        return _PLANNED_SHARE * self.distance_m


def straight_path(start: Array, end: Array) -> Array:
    """Returns postures along a straight path, close enough that testing them tests the path."""
    return np.linspace(start, end, 2 + int(np.abs(end - start).max() / _STEP_RAD))
