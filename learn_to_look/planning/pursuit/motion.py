"""How a target moves: an interacting multiple model (IMM) filter for each joint.

The state is the angle that would centre the target, its speed and its acceleration. Several Kalman
filters run side by side, from one for a target at rest to one for a target that dodges, and each
counts for as much as it has lately predicted well. So there is no gain to tune.
"""

from __future__ import annotations

import math

import numpy as np

from learn_to_look.geometry.arrays import Array, transposed

# Each model: how fast acceleration fades (1/s), how strongly speed is pulled back (1/s², as in a
# to and fro), and the noise density of jerk (rad²/s⁵). They span what people and grippers do.
_MODELS = np.array(
    [
        (0.0, 0.0, 0.0),  # at rest
        (2.0, 0.0, 0.01),  # steady
        (0.5, 1.0, 0.4),  # in long curves
        (0.5, 6.0, 0.6),  # to and fro
        (2.0, 6.0, 8.0),  # lively
        (50.0, 0.0, 1000.0),  # starting, stopping or turning back at once
    ]
)
_SWITCHES_PER_S = 0.6  # from one model to another
_DRIFT = 1e-7  # rad²/s, so that a target at rest is averaged over seconds and not for ever
_FIRST_SPEED = 0.5  # rad/s: one sigma for a new target
_FIRST_ACCELERATION = 1.0  # rad/s²: one sigma for a new target

_IS_MOVING = np.arange(len(_MODELS)) > 0
# Each model's A in dx/dt = A x, and the part of the state x that it keeps: at rest, only the angle.
_DYNAMICS = np.array([[[0, 1, 0], [0, 0, 1], [0, -pull, -fade]] for fade, pull, _ in _MODELS])
_DYNAMICS[~_IS_MOVING] = 0
_KEEPS = np.where(_IS_MOVING[:, None, None], np.eye(3), np.diag([1.0, 0.0, 0.0]))
_STEP_S = 0.01  # of the table of transitions; the fastest model is smooth over it
_LONGEST_S = 2.0  # that a prediction reaches ahead


def _tables() -> tuple[Array, Array]:
    """Returns each model's transition F and process noise Q, after each number of steps."""
    rates = _DYNAMICS * _STEP_S
    # F is the Taylor series of exp(A dt), and Q is that of white jerk.
    step = _KEEPS @ sum(np.linalg.matrix_power(rates, n) / math.factorial(n) for n in range(6))
    orders = np.array([2, 1, 0])
    powers = orders[:, None] + orders + 1
    noise = _MODELS[:, 2, None, None] * _STEP_S**powers / powers / np.outer([2, 1, 1], [2, 1, 1])
    noise[:, 0, 0] += _DRIFT * _STEP_S
    transitions = [_KEEPS]
    noises = [np.zeros_like(noise)]
    for _ in range(round(_LONGEST_S / _STEP_S) + 1):
        transitions.append(step @ transitions[-1])
        noises.append(step @ noises[-1] @ transposed(step) + noise)
    return np.array(transitions), np.array(noises)


_TRANSITIONS, _NOISES = _tables()


def _after(table: Array, elapsed_s: Array | float) -> Array:
    """Returns a table's entry for an elapsed time, by linear interpolation."""
    steps = np.clip(elapsed_s, 0, _LONGEST_S) / _STEP_S
    whole = steps.astype(int)
    share = (steps - whole)[..., None, None, None]
    return np.asarray(table[whole] * (1 - share) + table[whole + 1] * share)


class TargetMotion:
    """The filter for one target, from its first measurement on.

    Its arrays run over (joint, model, derivative).
    """

    def __init__(self, time_s: float, angles: Array, variances: Array) -> None:
        self.time_s = time_s
        self.measurements = 1
        shape = len(angles), len(_MODELS)
        self._means = np.zeros((*shape, 3))
        self._means[..., 0] = angles[:, None]
        covariances = _KEEPS * np.array([0, _FIRST_SPEED, _FIRST_ACCELERATION]) ** 2
        self._covariances = np.tile(covariances, (len(angles), 1, 1, 1))
        self._covariances[..., 0, 0] = variances[:, None]
        # A new target is as likely to rest as to move in any way.
        weights = np.where(_IS_MOVING, 1 / _IS_MOVING.sum(), 1) / 2
        self._weights = np.tile(weights, (len(angles), 1))

    @property
    def speeds(self) -> Array:
        return np.asarray((self._weights * self._means[..., 1]).sum(1))

    def predict(self, times_s: Array) -> Array:
        """Returns the expected angles (times, joints)."""
        rows = _after(_TRANSITIONS, times_s - self.time_s)[..., 0, :]
        return np.asarray(np.einsum("tmi,jmi->tj", rows, self._weights[..., None] * self._means))

    def update(self, time_s: float, angles: Array, variances: Array, gate: float) -> bool:
        """Takes a measurement and returns True, unless it is `gate` sigmas from every model."""
        elapsed_s = max(time_s - self.time_s, 0.0)
        weights, means, covariances = self._mixed(elapsed_s)
        F = _after(_TRANSITIONS, elapsed_s)
        means = (F @ means[..., None])[..., 0]
        covariances = F @ covariances @ transposed(F) + _after(_NOISES, elapsed_s)
        innovations = angles[:, None] - means[..., 0]
        S = covariances[..., 0, 0] + variances[:, None]  # the innovations' variances
        chi2 = innovations**2 / S
        if chi2.min(axis=1).max() > gate**2:
            return False
        gains = covariances[..., 0] / S[..., None]
        self._means = means + gains * innovations[..., None]
        self._covariances = covariances - gains[..., None] * covariances[..., None, 0, :]
        weights = weights * np.exp((chi2.min(axis=1, keepdims=True) - chi2) / 2) / np.sqrt(S)
        self._weights = weights / weights.sum(axis=1, keepdims=True)
        self.time_s = time_s
        self.measurements += 1
        return True

    def _mixed(self, elapsed_s: float) -> tuple[Array, Array, Array]:
        """Returns each model's prior weight, mean and covariance, given switches between models."""
        switching = -math.expm1(-_SWITCHES_PER_S * max(elapsed_s, _STEP_S))
        count = len(_MODELS)
        flows = ((1 - switching) * np.eye(count) + switching / count) * self._weights[:, None, :]
        weights = flows.sum(axis=2)
        shares = flows / weights[..., None]
        means = shares @ self._means
        gaps = self._means[:, None] - means[:, :, None]
        covariances = self._covariances[:, None] + gaps[..., None] * gaps[..., None, :]
        return weights, means, np.einsum("jab,jabik->jaik", shares, covariances)
