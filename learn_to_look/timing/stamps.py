"""The offset from the times that detections bear to the joints' clock.

A detection says where the target was in the picture; the joints say where the picture was. Read at
the wrong time, they add a copy of the head's own jerks to the target's path, and a tracker that
chases that copy oscillates. So of many offsets, the one is believed that makes the path smoothest.
"""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array

_STEP_S, _STEPS = 0.004, 100  # of the offsets tried each way: finer than a loop notices
_USUAL_SIGMA_S = 0.04  # of a stamp that a camera's driver puts on a frame as it arrives
_EXACT_ODDS = 100  # that stamps which may be exact are so
_DEGREES_OF_FREEDOM = 4  # of Student's distribution: the target has jerks of its own
_TELLING_SIGMAS = 3.0  # by which likely offsets must differ, or noise would choose among them
_IMPLAUSIBLE = 11.0  # nats below the best offset: a head swings wildly if it trusts a wrong one
_LIKELY_STEPS = 5  # beyond the plausible offsets, so that a settled one is still checked
_MEMORY = 200  # telling samples; a camera that restarts may come back with another offset


class StampOffset:
    """`offset_s` is the best of `candidates_s`, and `plausible` marks those not yet ruled out."""

    def __init__(self) -> None:
        self._centre_s = np.inf
        self._source = ""
        self.expect(0.0, _USUAL_SIGMA_S, "stamps", may_be_exact=True)

    def expect(self, offset_s: float, sigma_s: float, source: str, may_be_exact: bool) -> None:
        """What is known beforehand. Times from another `source` have another offset."""
        if source != self._source or abs(offset_s - self._centre_s) > _STEP_S * _STEPS / 2:
            self._centre_s = offset_s
            self._source = source
            self.candidates_s = _STEP_S * (round(offset_s / _STEP_S) + np.arange(-_STEPS, _STEPS))
            self._evidence = np.zeros_like(self.candidates_s)
        self._prior = -2 * np.log1p(((self.candidates_s - offset_s) / sigma_s) ** 2)
        self._prior[self.candidates_s == 0] += may_be_exact * np.log(_EXACT_ODDS)
        self._estimate()

    def note(self, residuals: Array, variance: float) -> None:
        """`residuals` (candidates, joints) say how rough the path has just been, under each."""
        if (
            np.ptp(residuals[_widened(self.plausible, _LIKELY_STEPS)], axis=0).max() ** 2
            > _TELLING_SIGMAS**2 * variance
        ):
            misfits = np.log1p(residuals**2 / (_DEGREES_OF_FREEDOM * variance)).sum(axis=1)
            self._evidence = self._evidence * (1 - 1 / _MEMORY) - misfits
            self._estimate()

    def _estimate(self) -> None:
        scores = self._prior + self._evidence
        self.best = int(scores.argmax())
        self.offset_s = float(self.candidates_s[self.best])
        self.plausible = _widened(scores > scores.max() - _IMPLAUSIBLE, 1)  # any time jitters


def _widened(marks: Array, steps: int) -> Array:
    return np.asarray(np.convolve(marks, np.ones(2 * steps + 1), "same") > 0)
