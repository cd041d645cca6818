"""The naive method of the paper's section I-B: follow an object across each move, and regress."""

import cv2
import numpy as np

from learn_to_look.simulator._types import Array, Limits

_WIDTH_PX = 320
_HALF_PATCH_PX = 24  # half the side of the object's patch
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
        scale = _WIDTH_PX / frame.shape[1]
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if self._last is not None:
            last_grey, last_posture = self._last
            shift = _follow_object(last_grey, grey)
            if shift is not None:
                self._changes.append(posture - last_posture)
                self._shifts.append(shift / scale)
        self._last = grey, posture

    def solve(self) -> None:
        changes = np.reshape(self._changes, (-1, 2))
        shifts = np.reshape(self._shifts, (-1, 2))
        self._shift_per_change = np.linalg.pinv(changes) @ shifts

    def aim(self, frame: Array, posture: Array, pixel: Array) -> Array:
        middle = (np.array(frame.shape[1::-1]) - 1) / 2
        return np.clip(
            posture + (middle - pixel) @ np.linalg.pinv(self._shift_per_change), *self._limits
        )


def _follow_object(before: Array, after: Array) -> Array | None:
    """Returns how far the most distinct corner near the middle moved, or None if it is lost."""
    height, width = before.shape
    middle = np.zeros_like(before)
    middle[height // 4 : -height // 4, width // 4 : -width // 4] = 1
    corners = cv2.goodFeaturesToTrack(before, 1, 0.1, 1, mask=middle, blockSize=9)
    if corners is None:
        return None
    left, top = corners[0, 0].astype(int) - _HALF_PATCH_PX
    patch = before[top : top + 2 * _HALF_PATCH_PX, left : left + 2 * _HALF_PATCH_PX]
    _, best, _, found = cv2.minMaxLoc(cv2.matchTemplate(after, patch, cv2.TM_CCOEFF_NORMED))
    return np.subtract(found, (left, top)) if best > _LEAST_CORRELATION else None
