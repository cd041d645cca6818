"""The naive method of the paper's section I-B: follow an object across each move, and regress."""

import cv2
import numpy as np

from learn_to_look.simulator._types import Array, Limits

_WIDTH = 320
_HALF = 24  # of the object's patch
_LEAST_CORRELATION = 0.8


class RuleBased:
    """Learns shift = f(change of set-points), linear as in the paper, and inverts it."""

    focal_px = None

    def __init__(self, limits: Limits) -> None:
        self._limits = np.transpose(limits)
        self._last: tuple[Array, Array] | None = None
        self._changes: list[Array] = []
        self._shifts: list[Array] = []

    def learn(self, frame: Array, posture: Array) -> None:
        scale = _WIDTH / frame.shape[1]
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if self._last is not None and (shift := _follow_object(self._last[0], grey)) is not None:
            self._changes.append(posture - self._last[1])
            self._shifts.append(shift / scale)
        self._last = grey, posture

    def solve(self) -> None:
        changes = np.reshape(self._changes, (-1, 2))
        shifts = np.reshape(self._shifts, (-1, 2))
        self._f = np.linalg.pinv(changes) @ shifts

    def aim(self, frame: Array, posture: Array, pixel: Array) -> Array:
        middle = (np.array(frame.shape[1::-1]) - 1) / 2
        return np.clip(posture + (middle - pixel) @ np.linalg.pinv(self._f), *self._limits)


def _follow_object(before: Array, after: Array) -> Array | None:
    """How far the most distinct corner near the middle moved, if it is seen again."""
    height, width = before.shape
    middle = np.zeros_like(before)
    middle[height // 4 : -height // 4, width // 4 : -width // 4] = 1
    corners = cv2.goodFeaturesToTrack(before, 1, 0.1, 1, mask=middle, blockSize=9)
    if corners is None:
        return None
    left, top = corners[0, 0].astype(int) - _HALF
    patch = before[top : top + 2 * _HALF, left : left + 2 * _HALF]
    _, best, _, found = cv2.minMaxLoc(cv2.matchTemplate(after, patch, cv2.TM_CCOEFF_NORMED))
    return np.subtract(found, (left, top)) if best > _LEAST_CORRELATION else None
