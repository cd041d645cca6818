"""The offset from the times that detections bear to the joints' clock.

A detection says where the target was in the picture; the joints say where the picture was. Read at
the wrong time, they add a copy of the head's own jerks to the target's path, and a tracker that
chases that copy oscillates. So of many offsets, the one that makes the path smoothest is chosen.
"""

from __future__ import annotations

import numpy as np

from learn_to_look.geometry.arrays import Array

_STEP_S = 0.004  # between the candidate offsets: finer than a control loop notices
_STEPS = 100  # candidates on each side of the expected offset
_USUAL_SIGMA_S = 0.04  # of a stamp that a camera's driver puts on a frame as it arrives
_EXACT_ODDS = 100  # that stamps which may be exact are so
_DEGREES_OF_FREEDOM = 4  # of Student's distribution: the target has jerks of its own
_INFORMATIVE_SIGMAS = 3.0  # by which likely offsets must differ, or noise would choose among them
_IMPLAUSIBLE_NATS = 11.0  # below the best offset: a head swings wildly if it trusts a wrong one
_LIKELY_STEPS = 5  # beyond the plausible offsets, so that a settled one is still checked
_MEMORY = 200  # informative samples; a camera that restarts may come back with another offset


class StampOffset:
    """A posterior over a grid of offsets.

    `offset_s` is the best of `candidates_s`, and `plausible` marks those not yet ruled out.
    """

    def __init__(self) -> None:
        self._centre_s = np.inf
        self._source = ""
        self.expect(0.0, _USUAL_SIGMA_S, "stamps", may_be_exact=True)

    def expect(self, offset_s: float, sigma_s: float, source: str, may_be_exact: bool) -> None:
        """Sets the prior. The evidence is dropped for another `source`, or a far-off offset."""
        if source != self._source or abs(offset_s - self._centre_s) > _STEP_S * _STEPS / 2:
            self._centre_s = offset_s
            self._source = source
            self.candidates_s = _STEP_S * (round(offset_s / _STEP_S) + np.arange(-_STEPS, _STEPS))
            self._evidence = np.zeros_like(self.candidates_s)
        self._prior = -2 * np.log1p(((self.candidates_s - offset_s) / sigma_s) ** 2)
        if may_be_exact:
            self._prior[self.candidates_s == 0] += np.log(_EXACT_ODDS)
        self._estimate()

    def note(self, residuals: Array, variance: float) -> None:
        """Adds evidence: `residuals` (candidates, joints) is the path's roughness under each."""
        likely = _dilated(self.plausible, _LIKELY_STEPS)
        spread = np.ptp(residuals[likely], axis=0).max()
        if spread**2 > _INFORMATIVE_SIGMAS**2 * variance:
            costs = np.log1p(residuals**2 / (_DEGREES_OF_FREEDOM * variance)).sum(axis=1)
            self._evidence = self._evidence * (1 - 1 / _MEMORY) - costs
            self._estimate()

    def _estimate(self) -> None:
        scores = self._prior + self._evidence
        self.best = int(scores.argmax())
        self.offset_s = float(self.candidates_s[self.best])
        # One step more each way, since every stamp jitters.
        self.plausible = _dilated(scores > scores.max() - _IMPLAUSIBLE_NATS, 1)


def _dilated(marks: Array, steps: int) -> Array:
    """Returns a mask that is also true within `steps` of each mark."""
    return np.asarray(np.convolve(marks, np.ones(2 * steps + 1), "same") > 0)
