"""What keeps an arm from hitting things: its clearance, which follows its user, and MoveIt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from learn_to_look.control.requests import Steps
from learn_to_look.description.links import Links
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.clearance import Clearance

_MOVED_SHARE = 0.3  # of the clearance: no servo sags so far

Referee: TypeAlias = Callable[[Sequence[str], Array], Steps[str]]  # what is against a way


@dataclass(eq=False)
class ArmGuard:
    """`bounds_looks` is false if the user has given limits. Exploring is bounded in any case."""

    links: Links
    clearance_m: float
    bounds_looks: bool = True
    referee: Referee | None = None
    clearance: Clearance | None = None  # None until the joints have reported
    left_at: Array | None = None  # where our last command ended, unless it has been moved since

    @property
    def for_looks(self) -> Clearance | None:
        return self.clearance if self.bounds_looks else None

    def found_at(self, position: Array) -> None:
        """Takes note of an arm at rest. The clearance is around where somebody else last put it."""
        if self.clearance and self._is_where_it_was_left(position):
            self.clearance = self.clearance.found_at(position)
        else:
            self.clearance, self.left_at = Clearance(self.links, position, self.clearance_m), None

    def _is_where_it_was_left(self, position: Array) -> bool:
        if self.left_at is None:
            return False
        return bool(self.links.travel_m(self.left_at, position) < _MOVED_SHARE * self.clearance_m)
