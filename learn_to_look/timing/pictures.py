"""The two things that frames say of a move: when it began, and since when nothing has moved."""

from __future__ import annotations

import math

from learn_to_look.timing.flow import Glimpse

STILL_PX = 0.1
"""In a glimpse's pixels: about a twentieth of a degree with an ordinary lens."""

_DEPARTED_PX = 0.4
_CONFIRMING_FRAMES = 3
_RENEWAL_S = 0.5


class Stillness:
    """Compares each frame with the first of its run, so that a slow creep adds up."""

    def __init__(self) -> None:
        self.frames = 0
        self.since_s = math.inf
        self._anchor: Glimpse | None = None
        self._anchored_s = 0.0

    def see(self, glimpse: Glimpse, now_s: float, limit_px: float) -> None:
        if self._anchor is None or self._anchor.shift_to(glimpse) > limit_px:
            self.frames, self.since_s = 0, now_s
        self.frames += 1
        if self.frames == 1 or now_s - self._anchored_s > _RENEWAL_S:  # light and people drift
            self._anchor, self._anchored_s = glimpse, now_s


class Departure:
    """Watches for the picture to leave the one from before a command, and to stay away.

    A flash or a passing hand changes it too, but then it comes back.
    """

    def __init__(self, before: Glimpse, issued_s: float) -> None:
        self.issued_s = issued_s
        self.began_s = issued_s
        self._before = before
        self._same_s = issued_s
        self._frames_away = 0

    @property
    def seen(self) -> bool:
        return self._frames_away >= _CONFIRMING_FRAMES

    def see(self, glimpse: Glimpse, now_s: float) -> None:
        if self._before.shift_to(glimpse) <= _DEPARTED_PX:
            self._same_s, self._frames_away = now_s, 0
            return
        if not self._frames_away:
            self.began_s = (self._same_s + now_s) / 2
        self._frames_away += 1
