"""The two things that frames say of a move: when it began, and since when nothing has moved.

People move while the head rests, and an overlay rests while the head moves. So a move has begun
only when nearly all corners have left. That proves the overlay small, and then a third of the
corners suffice to show the head at rest again, whatever people do with the others.
"""

from __future__ import annotations

import math

from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.flow import Thumbnail

STILL_PX = 0.1  # of a thumbnail: about a twentieth of a degree with an ordinary lens
_DEPARTED_PX = 3 * STILL_PX
_CONFIRMING_FRAMES = 3  # a flash is over sooner
_RENEWAL_S = 0.5  # of the frame that others are compared with, since light and people drift
_BLINK_S = 0.08  # blank frames for this long say nothing either way
_FEW, _SOME, _HALF, _MANY = 0.1, 0.3, 0.5, 0.7  # shares of the corners


class Stillness:
    """Compares each frame with the first of its run, so that a slow creep adds up."""

    def __init__(self) -> None:
        self.frames = 0
        self.since_s = self.until_s = math.inf
        self._anchor: Thumbnail | None = None
        self._anchored_s = 0.0

    @property
    def blind(self) -> bool:
        """A blank picture looks still however fast the head turns."""
        return self._anchor is None or self._anchor.blank

    def see(self, thumbnail: Thumbnail, now_s: float, limit_px: float, departed: bool) -> None:
        anchor, share = self._anchor, _SOME if departed else _HALF
        if anchor is None or _stillest(anchor.shifts_to(thumbnail), share) > limit_px:
            if anchor and thumbnail.blank and now_s - self.until_s < _BLINK_S:
                return
            self.frames, self.since_s = 0, now_s
        self.frames, self.until_s = self.frames + 1, now_s
        if self.frames == 1 or (now_s - self._anchored_s > _RENEWAL_S and not thumbnail.blank):
            self._anchor, self._anchored_s = thumbnail, now_s


class Departure:
    """Watches for the picture to leave the one from before a command, and to stay away.

    A flash or a passing hand changes it too, but then it comes back.
    """

    def __init__(self, before: Thumbnail, issued_s: float) -> None:
        self.issued_s = issued_s
        self.began_s = issued_s
        self.stirred = False  # a good part of the picture is elsewhere, if not all of it
        self._before = before
        self._same_s = issued_s
        self._frames_away = 0

    @property
    def seen(self) -> bool:
        return self._frames_away >= _CONFIRMING_FRAMES

    def see(self, thumbnail: Thumbnail, now_s: float) -> None:
        shifts = self._before.shifts_to(thumbnail)
        self.stirred = _stillest(shifts, _MANY) > _DEPARTED_PX
        if _stillest(shifts, _FEW) <= _DEPARTED_PX:
            self._same_s, self._frames_away = now_s, 0
            return
        if not self._frames_away:
            self.began_s = (self._same_s + now_s) / 2
        self._frames_away += 1


def _stillest(shifts: Array, share: float) -> float:
    """The shift that this share of the corners stays within."""
    return float(shifts[int(share * len(shifts))])
