"""What keeps an arm from hitting things: its clearance, which follows its user, and MoveIt."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from learn_to_look.control.requests import Steps
from learn_to_look.description.links import Links
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.clearance import Clearance

_MOVED_SHARE = 0.3  # of the clearance: no servo sags so far, so somebody has moved the arm
_LATE_S = 2.0  # no controller lags further behind its commands

# Takes the joints' names and a path of postures. Returns the collision on it, or "".
_CollisionCheck: TypeAlias = Callable[[Sequence[str], Array], Steps[str]]


@dataclass(eq=False)
class ArmGuard:
    """An arm's clearance, and its optional collision check.

    `bounds_looks` is false if the user has given limits. Exploring is bounded in any case.
    """

    links: Links
    clearance_m: float
    bounds_looks: bool = True
    collision_check: _CollisionCheck | None = None
    clearance: Clearance | None = None  # None until the joints have reported
    _left_at: Array | None = None  # where our last command ends, unless it was moved since
    _left_s: float = -math.inf
    _has_arrived: bool = False

    @property
    def for_looks(self) -> Clearance | None:
        """The clearance that looks must keep to, if any."""
        return self.clearance if self.bounds_looks else None

    def sent_to(self, posture: Array, arrival_s: float) -> None:
        """Records where and when the latest command ends."""
        self._left_at = posture
        self._left_s = arrival_s
        self._has_arrived = False

    def found_at(self, position: Array, now_s: float) -> None:
        """Records the arm's position at rest, and moves the clearance if somebody put it there.

        An arm that is late, or has stalled, has not been put anywhere: that needs it to have
        arrived first, and time for its controller to have ended all that we sent.
        """
        if self.clearance and self._left_at is not None:
            distance_m = self.links.travel_m(self._left_at, position)
            is_there = distance_m < _MOVED_SHARE * self.clearance_m
            if is_there:
                self._has_arrived = True
            if now_s < self._left_s + _LATE_S:
                return
            if is_there or not self._has_arrived:
                self.clearance = self.clearance.found_at(position)
                return
        self.clearance = Clearance(self.links, position, self.clearance_m)
        self._left_at = None
