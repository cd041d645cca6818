"""Which measurements belong to the target, and how noisy they are."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.pursuit.motion import TargetMotion

LOST_S = 0.6  # without a measurement; longer than the gaps of a stream of 2 Hz

_GATE_SIGMAS, _GATE_RAD = 5.0, 0.02  # beyond both, a measurement is not of this target
_MOVING_AFTER = 3  # measurements; two may as well be of two things at rest
_KNOWN_AFTER = 4  # measurements; before that, the newest wins over the others
_RESTING_S, _MOST_IN_WINDOW = 0.6, 200  # longer than the turn of any to and fro; bounds the memory
_LEAVING_S = 0.08  # averaged to see a target set off: a wait that the lead makes up for
_RESTING_RAD = 0.001  # that a target at rest may seem to wander, however good the detector
_TREND_SIGMAS, _SCATTER_SIGMAS = 2.5, 1.7  # noise alone passes either in about one window of 50
_LEEWAY = 1.6  # times those, once a whole window has been at rest: noise alone then never passes
_FIRST_NOISE_RAD, _LEAST_NOISE_RAD = 0.003, 0.0003  # two pixels of VGA, and a fifth of one
_FIRST_SAMPLES, _NOISE_SAMPLES = 5, 100  # that the first guess is worth, and that are kept
_PARABOLA, _REMEMBERED = 4, 24  # measurements: one more than fix a parabola, and 0.4 s at 60 Hz
_MEDIAN_OF_CHI2 = 0.455  # with one degree of freedom


class Tracker:
    """Measurements are the joints' angles that would centre the target."""

    def __init__(self) -> None:
        self.noise_variance = _FIRST_NOISE_RAD**2
        self.interval_s = 0.0
        self._squares = deque(
            [_MEDIAN_OF_CHI2 * self.noise_variance] * _FIRST_SAMPLES, _NOISE_SAMPLES
        )
        self._motion: TargetMotion | None = None
        self._rival: TargetMotion | None = None
        self.newest = np.zeros(0)
        self._moved_s = math.inf  # when it last seemed to move
        self._window: deque[tuple[float, Array, Array]] = deque(maxlen=_MOST_IN_WINDOW)
        self._recent: deque[tuple[float, Array]] = deque(maxlen=_REMEMBERED)

    @property
    def speeds(self) -> Array | float:
        return self._motion.speeds if self._motion else 0.0

    @property
    def may_move(self) -> bool:
        return bool(self._motion and self._motion.measurements >= _MOVING_AFTER)

    def resting_place(self) -> Array | None:
        """The mean of the last measurements, if they show neither a trend nor too much scatter."""
        times_s, angles, variances = (np.array(each) for each in zip(*self._window, strict=True))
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
        """Whether the last few measurements are further from it than their noise explains."""
        newest_s = self._window[-1][0]
        last = [angles for time_s, angles, _ in self._window if newest_s - time_s < _LEAVING_S]
        noise_rad = math.sqrt(self.noise_variance / len(last))
        return bool(np.abs(np.mean(last, 0) - place).max() > radius_rad + _TREND_SIGMAS * noise_rad)

    def predict(self, times_s: Array) -> Array:
        """The expected angles (times, joints)."""
        assert self._motion is not None
        return self._motion.predict(times_s if self.may_move else 0 * times_s + self._motion.time_s)

    def nearest_expected(self, time_s: float, angles: Array, reach: Array) -> Array:
        """Of the angles within reach of these, those nearest to the track."""
        if not (self._motion and reach.any()):
            return angles
        return np.asarray(self.predict(np.array([time_s]))[0].clip(angles - reach, angles + reach))

    def measure(self, time_s: float, angles: Array, variances: Array) -> bool:
        """Whether it was taken. One far from the track is an outlier; two such are another target.

        `variances` come on top of the detector's noise.
        """
        variances = self.noise_variance + variances
        window = self._window
        if not self._take(time_s, angles, variances):
            return False
        self.newest = angles
        window.append((time_s, angles, variances))
        while len(window) > _KNOWN_AFTER and time_s - window[1][0] >= _RESTING_S:
            window.popleft()
        return True

    def remember(self, time_s: float, angles: Array) -> bool:
        """Keeps any number of variants of the last measurement, for `roughness`."""
        recent = self._recent
        if recent and (time_s <= recent[-1][0] or angles.shape != recent[-1][1].shape):
            recent.clear()
        recent.append((time_s, angles))
        return len(recent) >= _PARABOLA

    def roughness(self, spacing_s: float = 0.0) -> Array:
        """How far four remembered ones, so far apart, are from a parabola: in the noise of one."""
        recent = list(self._recent)
        interval_s = (recent[-1][0] - recent[0][0]) / (len(recent) - 1)
        stride = max(min(round(spacing_s / interval_s), (len(recent) - 1) // (_PARABOLA - 1)), 1)
        chosen = recent[::-stride][:_PARABOLA]
        times_s, series = (np.array(each) for each in zip(*chosen, strict=True))
        weights = 1 / (times_s[:, None] - times_s + np.eye(_PARABOLA)).prod(axis=1)
        return np.asarray(np.tensordot(weights / np.linalg.norm(weights), series, 1))

    def note_noise(self, residuals: Array) -> None:
        self._squares.extend((residuals**2).tolist())
        median = sorted(self._squares)[len(self._squares) // 2]
        self.noise_variance = max(median / _MEDIAN_OF_CHI2, _LEAST_NOISE_RAD**2)

    def _take(self, time_s: float, angles: Array, variances: Array) -> bool:
        motion = self._motion
        rival = self._rival
        self._rival = None
        if motion is None or abs(interval_s := time_s - motion.time_s) > LOST_S:
            return self._change_to(TargetMotion(time_s, angles, variances))
        near = np.abs(motion.predict(np.array([time_s]))[0] - angles).max() < _GATE_RAD
        if motion.update(time_s, angles, variances, math.inf if near else _GATE_SIGMAS):
            self.interval_s = max(interval_s, 0.0)
            return True
        if rival and rival.update(time_s, angles, variances, _GATE_SIGMAS):
            return self._change_to(rival)
        if motion.measurements < _KNOWN_AFTER:
            return self._change_to(TargetMotion(time_s, angles, variances))
        self._rival = TargetMotion(time_s, angles, variances)
        return False

    def _change_to(self, motion: TargetMotion) -> bool:
        self._motion = motion
        self._window.clear()
        self._recent.clear()
        return True
