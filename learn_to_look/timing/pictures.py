"""The two things that frames say of a move: when it began, and since when nothing has moved.

People move while the head rests, and an overlay rests while the head moves. So a move has begun
only when nearly all corners have left. That proves the overlay small, and then a third of the
corners suffice to show the head at rest again, whatever people do with the others.
"""

from __future__ import annotations

import math
from collections import deque

from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.flow import Thumbnail

STILL_PX = 0.1  # of a thumbnail: about a twentieth of a degree with an ordinary lens
_DEPARTED_PX = 3 * STILL_PX
_CONFIRMING_FRAMES = 3  # a flash is over sooner
_RENEWAL_S = 0.5  # of the frame that others are compared with, since light and people drift
_BLINK_S = 0.08  # blank frames for this long say nothing either way
_MAX_TREMOR_PX = 2.5  # a tick each way on both axes, of servos with 0.3 degrees to the tick
_AWAY_S = 1.0  # the longest excursion that counts as tremor
_TREMOR_MEMORY_S = 20.0  # for which an excursion is remembered
# Shares of the corners:
_FEW = 0.1
_SOME = 0.3
_HALF = 0.5
_MANY = 0.7


class Stillness:
    """The current run of frames that show no motion: how many, since when and until when.

    Each frame is compared with the first of its run, so that a slow creep adds up.
    """

    def __init__(self) -> None:
        self.frames = 0
        self.since_s = math.inf
        self.until_s = math.inf
        self._reference: Thumbnail | None = None
        self._reference_s = 0.0

    @property
    def blind(self) -> bool:
        """Whether the reference is blank, and so looks still however fast the head turns."""
        return self._reference is None or self._reference.blank

    def see(self, thumbnail: Thumbnail, now_s: float, limit_px: float, departed: bool) -> None:
        """Extends the run by a frame, or starts a new run if it has shifted by over `limit_px`."""
        reference = self._reference
        share = _SOME if departed else _HALF
        if reference is None or _quantile(reference.shifts_to(thumbnail), share) > limit_px:
            if reference and thumbnail.blank and now_s - self.until_s < _BLINK_S:
                return
            self.frames = 0
            self.since_s = now_s
        self.frames += 1
        self.until_s = now_s
        is_outdated = now_s - self._reference_s > _RENEWAL_S
        if self.frames == 1 or (is_outdated and not thumbnail.blank):
            self._reference = thumbnail
            self._reference_s = now_s


class Tremor:
    """How far the picture strays and then comes back, as it does when servos hunt by a tick.

    A creep or a turning base never comes back, so neither can pass for it.
    """

    def __init__(self) -> None:
        self._excursions: deque[tuple[float, float]] = deque()  # each one's end and extent
        self.restart()

    @property
    def extent_px(self) -> float:
        """The largest recent excursion, or 0 if there was only one, which may be chance."""
        if len(self._excursions) < 2:
            return 0.0
        return max(extent_px for _, extent_px in self._excursions)

    def restart(self) -> None:
        """Forgets the picture at rest, as a move requires, but keeps the excursions."""
        self._home: Thumbnail | None = None
        self._left_s = 0.0
        self._furthest_px = 0.0

    def see(self, thumbnail: Thumbnail, now_s: float) -> None:
        """Takes a frame from a head that should be at rest."""
        while self._excursions and now_s - self._excursions[0][0] > _TREMOR_MEMORY_S:
            self._excursions.popleft()
        shift_px = _quantile(self._home.shifts_to(thumbnail), _SOME) if self._home else math.inf
        if STILL_PX < shift_px < _MAX_TREMOR_PX and now_s - self._left_s < _AWAY_S:
            self._furthest_px = max(self._furthest_px, shift_px)
            return
        if shift_px > STILL_PX:
            self._home = thumbnail
        elif self._furthest_px:
            self._excursions.append((now_s, self._furthest_px))
        self._left_s = now_s
        self._furthest_px = 0.0


class Departure:
    """Watches for the picture to leave the one from before a command, and to stay away.

    A flash or a passing hand changes it too, but then it comes back.
    """

    def __init__(self, before: Thumbnail, issued_s: float, tremor_px: float) -> None:
        self._limit_px = _DEPARTED_PX + tremor_px
        self.issued_s = issued_s
        self.began_s = issued_s
        self.partly_moved = False  # a good part of the picture is elsewhere, if not all of it
        self.frozen = False  # the last frame is the one from before, to the bit
        self._before = before
        self._same_s = issued_s
        self._frames_away = 0

    @property
    def seen(self) -> bool:
        """Whether enough frames in a row have confirmed that the move began."""
        return self._frames_away >= _CONFIRMING_FRAMES

    def see(self, thumbnail: Thumbnail, now_s: float) -> None:
        """Compares a frame with the one from before the command."""
        shifts = self._before.shifts_to(thumbnail)
        self.frozen = thumbnail.is_copy_of(self._before)
        self.partly_moved = _quantile(shifts, _MANY) > self._limit_px
        if _quantile(shifts, _FEW) <= self._limit_px:
            self._same_s = now_s
            self._frames_away = 0
            return
        if not self._frames_away:
            self.began_s = (self._same_s + now_s) / 2
        self._frames_away += 1


def _quantile(shifts: Array, share: float) -> float:
    """Returns the shift that this share of the corners stays within. The shifts are sorted."""
    return float(shifts[int(share * len(shifts))])
