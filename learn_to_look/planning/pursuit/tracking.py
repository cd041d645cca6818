"""Which measurements belong to the target, and how noisy they are."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.pursuit.motion import TargetMotion

LOST_S = 0.6  # without a measurement; longer than the gaps of a stream of 2 Hz

# Beyond both of these, a measurement is not of this target:
_GATE_SIGMAS = 5.0
_GATE_RAD = 0.02

_MOVING_AFTER = 3  # measurements; two may as well be of two things at rest
_KNOWN_AFTER = 4  # measurements; before that, the newest wins over the others
_RESTING_S = 0.6  # the window that shows rest: longer than the turn of any to and fro
_MOST_IN_WINDOW = 200  # bounds the memory
_LEAVING_S = 0.08  # averaged to see a target set off: a wait that the lead makes up for
_RESTING_RAD = 0.001  # that a target at rest may seem to wander, however good the detector
# Noise alone exceeds either of these in about one window of 50:
_TREND_SIGMAS = 2.5
_SCATTER_SIGMAS = 1.7
_LEEWAY = 1.6  # times those, once a whole window has been at rest: noise alone then never passes

_FIRST_NOISE_RAD = 0.003  # two pixels of VGA
_LEAST_NOISE_RAD = 0.0003  # a fifth of a pixel
_FIRST_SAMPLES = 5  # that the first guess of the noise is worth
_NOISE_SAMPLES = 100  # that are kept
_PARABOLA = 4  # measurements: one more than determine a parabola
_REMEMBERED = 24  # measurements: 0.4 s at 60 Hz
_MEDIAN_OF_CHI2 = 0.455  # with one degree of freedom


class Tracker:
    """The track of one target, with outlier rejection and an estimate of the detector's noise.

    Measurements are the joints' angles that would centre the target.
    """

    def __init__(self) -> None:
        self.noise_variance = _FIRST_NOISE_RAD**2
        self.interval_s = 0.0
        self._squares = deque(
            [_MEDIAN_OF_CHI2 * self.noise_variance] * _FIRST_SAMPLES, _NOISE_SAMPLES
        )
        self._motion: TargetMotion | None = None
        self._rival: TargetMotion | None = None
        self._moved_s = math.inf  # when it last seemed to move
        self._window: deque[tuple[float, Array, Array]] = deque(maxlen=_MOST_IN_WINDOW)
        self._recent: deque[tuple[float, Array]] = deque(maxlen=_REMEMBERED)

    @property
    def speeds(self) -> Array | float:
        return self._motion.speeds if self._motion else 0.0

    @property
    def may_move(self) -> bool:
        """Whether there are enough measurements to trust a velocity."""
        return bool(self._motion and self._motion.measurements >= _MOVING_AFTER)

    def resting_place(self) -> Array | None:
        """Returns the mean of the last measurements, or None if they trend or scatter too much."""
        times_s, angles, variances = map(np.array, zip(*self._window, strict=True))
        if len(times_s) < _KNOWN_AFTER or times_s[-1] - times_s[0] < _RESTING_S:
            self._moved_s = times_s[-1]
            return None
        weights = 1 / (variances + _RESTING_RAD**2)
        mean = (weights * angles).sum(0) / weights.sum(0)
        ages_s = times_s[:, None] - times_s @ weights / weights.sum(0)
        trend2 = (weights * ages_s * (angles - mean)).sum(0) ** 2 / (weights * ages_s**2).sum(0)
        scatter2 = (weights * (angles - mean) ** 2).mean(0)
        leeway2 = _LEEWAY**2 if times_s[0] > self._moved_s else 1.0
        if max(trend2.max() / _TREND_SIGMAS**2, scatter2.max() / _SCATTER_SIGMAS**2) < leeway2:
            return np.asarray(mean)
        self._moved_s = times_s[-1]
        return None

    @property
    def resting_margin_rad(self) -> float:
        """How far noise alone may put the `resting_place` from the true one."""
        return _TREND_SIGMAS * math.sqrt(self.noise_variance / len(self._window))

    def has_left(self, place: Array, radius_rad: float) -> bool:
        """Returns whether the last measurements are outside a radius by more than their noise."""
        newest_s = self._window[-1][0]
        last = [angles for time_s, angles, _ in self._window if newest_s - time_s < _LEAVING_S]
        noise_rad = math.sqrt(self.noise_variance / len(last))
        return bool(np.abs(np.mean(last, 0) - place).max() > radius_rad + _TREND_SIGMAS * noise_rad)

    def predict(self, times_s: Array) -> Array:
        """Returns the expected angles (times, joints). They are constant until it `may_move`."""
        assert self._motion is not None
        if not self.may_move:
            times_s = np.full(len(times_s), self._motion.time_s)
        return self._motion.predict(times_s)

    def nearest_expected(self, time_s: float, angles: Array, reach: Array) -> Array:
        """Returns the angles within `reach` of these that are nearest to the track."""
        if not (self._motion and reach.any()):
            return angles
        return np.asarray(self.predict(np.array([time_s]))[0].clip(angles - reach, angles + reach))

    def measure(self, time_s: float, angles: Array, variances: Array) -> bool:
        """Adds a measurement, and returns whether it was accepted.

        One far from the track is an outlier; two such are another target. `variances` come on top
        of the detector's noise.
        """
        variances = self.noise_variance + variances
        window = self._window
        if not self._take(time_s, angles, variances):
            return False
        window.append((time_s, angles, variances))
        while len(window) > _KNOWN_AFTER and time_s - window[1][0] >= _RESTING_S:
            window.popleft()
        return True

    def remember(self, time_s: float, angles: Array) -> bool:
        """Keeps any number of variants of the last measurement, for `roughness`.

        Returns whether there are now enough measurements for that.
        """
        recent = self._recent
        if recent and (time_s <= recent[-1][0] or angles.shape != recent[-1][1].shape):
            recent.clear()
        recent.append((time_s, angles))
        return len(recent) >= _PARABOLA

    def roughness(self, spacing_s: float = 0.0) -> Array:
        """Returns how far four remembered measurements, about so far apart, are from a parabola.

        It is scaled to have the noise of one measurement.
        """
        recent = list(self._recent)
        interval_s = (recent[-1][0] - recent[0][0]) / (len(recent) - 1)
        stride = max(min(round(spacing_s / interval_s), (len(recent) - 1) // (_PARABOLA - 1)), 1)
        chosen = recent[::-stride][:_PARABOLA]
        times_s, series = map(np.array, zip(*chosen, strict=True))
        # The third divided difference, which is zero for a parabola.
        weights = 1 / (times_s[:, None] - times_s + np.eye(_PARABOLA)).prod(axis=1)
        return np.asarray(np.tensordot(weights / np.linalg.norm(weights), series, 1))

    def note_noise(self, residuals: Array) -> None:
        """Updates `noise_variance` from the median of the recent squared residuals."""
        self._squares.extend((residuals**2).tolist())
        median = sorted(self._squares)[len(self._squares) // 2]
        self.noise_variance = max(median / _MEDIAN_OF_CHI2, _LEAST_NOISE_RAD**2)

    def _take(self, time_s: float, angles: Array, variances: Array) -> bool:
        """Updates the track or switches to a new one. An outlier starts a rival, and is refused."""
        motion = self._motion
        rival = self._rival
        self._rival = None
        if motion is None or abs(time_s - motion.time_s) > LOST_S:
            self._change_to(TargetMotion(time_s, angles, variances))
            return True
        interval_s = time_s - motion.time_s
        near = np.abs(motion.predict(np.array([time_s]))[0] - angles).max() < _GATE_RAD
        if motion.update(time_s, angles, variances, math.inf if near else _GATE_SIGMAS):
            self.interval_s = max(interval_s, 0.0)
        elif rival and rival.update(time_s, angles, variances, _GATE_SIGMAS):
            self._change_to(rival)
        elif motion.measurements < _KNOWN_AFTER:
            self._change_to(TargetMotion(time_s, angles, variances))
        else:
            self._rival = TargetMotion(time_s, angles, variances)
            return False
        return True

    def _change_to(self, motion: TargetMotion) -> None:
        self._motion = motion
        self._window.clear()
        self._recent.clear()
