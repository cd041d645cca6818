"""The positions that the joints report."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from learn_to_look.geometry.arrays import Array

_TIMEOUT_S = 1.0  # joints that report less often are of no use


class Feedback:
    """The last position of each of the head's joints, picked by name from any joint states."""

    def __init__(self, joints: Sequence[str]) -> None:
        self.joints = tuple(joints)
        self.last = np.full(len(joints), math.nan)
        self._received_s = np.full(len(joints), -math.inf)

    def note(self, names: Sequence[str], positions: Sequence[float], now_s: float) -> bool:
        """Stores the head's positions from a joint state, and returns whether it had any."""
        heard = False
        for name, position in zip(names, positions, strict=False):
            if name in self.joints and math.isfinite(position):
                servo = self.joints.index(name)
                self.last[servo] = position
                self._received_s[servo] = now_s
                heard = True
        return heard

    def positions(self, now_s: float) -> Array | None:
        """Returns the joints' positions, or None unless all of them are recent."""
        return None if self.silence(now_s) else self.last.copy()

    def silence(self, now_s: float) -> str:
        """Returns a sentence that names the joints with no recent report, or "" if all have one."""
        silent = [
            f"'{name}'"
            for name, received_s in zip(self.joints, self._received_s, strict=True)
            if now_s - received_s > _TIMEOUT_S
        ]
        return f"joint_states has no position for {' and '.join(silent)}" if silent else ""
