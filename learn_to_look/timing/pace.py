"""By how much a loop falls behind the best that it has lately done."""

from __future__ import annotations

from collections import deque

_BEST_OF = 2000  # samples that the best delay is taken from: about a minute of a detector's
_SPAN_S = 1.0  # over which the current delay is averaged
_LEAST_SAMPLES = 3


class Pace:
    """A loop's recent delays, compared with its shortest."""

    def __init__(self) -> None:
        self._source = ""
        self._delays_s: deque[float] = deque(maxlen=_BEST_OF)
        self._recent: deque[tuple[float, float]] = deque()

    def note(self, now_s: float, delay_s: float, source: str) -> None:
        """Records a delay. It may have any constant offset, while its `source` stays the same."""
        if source != self._source:
            self._source = source
            self._delays_s.clear()
            self._recent.clear()
        self._delays_s.append(delay_s)
        self._recent.append((now_s, delay_s))
        while self._recent[0][0] < now_s - _SPAN_S:
            self._recent.popleft()

    def behind_s(self, now_s: float) -> float:
        """Returns the mean excess in the last second, or 0 if the loop has not been running."""
        recent = [delay_s for time_s, delay_s in self._recent if time_s > now_s - _SPAN_S]
        if len(recent) < _LEAST_SAMPLES:
            return 0.0
        return sum(recent) / len(recent) - min(self._delays_s)
