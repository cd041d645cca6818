"""What passes from the quick half of a fixation to the slow half."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from learn_to_look.estimation.results import Fixation
from learn_to_look.estimation.view import View


@dataclass(frozen=True, eq=False)
class Sighting:
    """A frame that has been located but not yet learned from. `evidence` is its model's own."""

    view: View
    fixation: Fixation
    at_rest: bool
    evidence: Any
