"""What the joints themselves report."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from learn_to_look.geometry.arrays import Array

FRESH_S = 1.0  # joints that report less often are of no use


class Feedback:
    """The last position of each of the head's joints, picked by name from any joint states."""

    def __init__(self, joints: Sequence[str]) -> None:
        self.joints = tuple(joints)
        self.last = np.full(len(joints), math.nan)
        self._heard_s = np.full(len(joints), -math.inf)

    def note(self, names: Sequence[str], positions: Sequence[float], now_s: float) -> bool:
        """Whether any of them was the head's."""
        heard = False
        for name, position in zip(names, positions, strict=False):
            if name in self.joints and math.isfinite(position):
                servo = self.joints.index(name)
                self.last[servo] = position
                self._heard_s[servo] = now_s
                heard = True
        return heard

    def positions(self, now_s: float) -> Array | None:
        """None unless all are fresh."""
        return None if self.silence(now_s) else self.last.copy()

    def silence(self, now_s: float) -> str:
        """A sentence if a joint has not been heard of lately."""
        heard = zip(self.joints, self._heard_s, strict=True)
        silent = " and ".join(f"'{name}'" for name, at_s in heard if now_s - at_s > FRESH_S)
        return f"joint_states has no position for {silent}" if silent else ""
