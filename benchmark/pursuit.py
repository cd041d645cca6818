"""Following a face: `Pursuit` beside the two loops that people write, each tuned for each delay."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmark.common import FIXATIONS, fixate, print_table, rms, sift_seconds, timed
from learn_to_look import Learner
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.pursuit import Pursuit
from learn_to_look.simulator import HEADS, Head, TimedHead, Timing

_FRAME_S = 1 / 30
_NOISE_PX = 1.0
_SPEED_RAD_S = 3.0
_LEAD_IN_S = 2.0
_SPAN_S = 5.0
_TIMING = Timing(speed_deg_s=180, settling_s=0.15)

# The pan and tilt that would centre the face, in degrees, by seconds.
_PATHS: dict[str, Callable[[float], tuple[float, float]]] = {
    "still": lambda t: (12, 5),
    "walks past": lambda t: (14 * t - 50, 2),
    "sways": lambda t: (15 * np.cos(1.4 * t) + 3 * np.cos(3.1 * t), 4 * np.sin(1.1 * t)),
    "paces": lambda t: (12 * abs(t % 3 - 1.5), 0),
}


@dataclass(frozen=True)
class _Detection:
    exposed_s: float
    pixel: Array
    wanted: Array  # the same as joint angles, by the true geometry
    angles: Array  # the true ones at the exposure


_Loop = Callable[[TimedHead, float, _Detection], None]


def pursuit(quick: bool) -> None:
    """Compares the miss and the smoothness of three ways to follow, at several delays."""
    head = Head(HEADS["smart"], seed=3)
    learner = Learner(limits=head.limits)
    fixate(learner, head, FIXATIONS)
    costs_s: list[float] = []

    delays_s = (0.1,) if quick else (0.03, 0.1, 0.2, 0.4)
    print_table(
        "RMS miss in degrees (RMS acceleration in degrees a second squared)",
        ["delay, ms", "method    ", *(f"{path:11}" for path in _PATHS)],
        (row for delay_s in delays_s for row in _rows(head, learner, delay_s, costs_s)),
    )
    sift_s = np.median([sift_seconds(head.capture()) for _ in range(9)])
    print(f"\nOne detection, with its plan, costs {np.mean(costs_s) / sift_s:.3f} SIFT times.")


def _rows(head: Head, learner: Learner, delay_s: float, costs_s: list[float]) -> list[list[object]]:
    """Returns a row for each method, in the tuning with the least sum of misses on all paths."""
    lead_s = delay_s + _TIMING.settling_s / 5
    gains = [share / (delay_s + 0.1) for share in (0.4, 0.7, 1.0)]
    tunings: dict[str, list[Callable[[], _Loop]]] = {
        "Pursuit": [partial(_ours, learner, costs_s)],
        "alpha-beta": [partial(_AlphaBeta, alpha, lead_s) for alpha in (0.2, 0.35, 0.5, 0.7, 0.85)],
        "PID": [partial(_Pid, p, i * p**2, d) for p, i, d in product(gains, (0.1, 0.3), (0, 0.3))],
    }
    rows: list[list[object]] = []
    for name, new_loops in tunings.items():
        runs = []
        for new_loop in new_loops:
            runs.append([_run(head, new_loop(), path, delay_s) for path in _PATHS])
        best = min(runs, key=lambda figures: sum(miss for miss, _ in figures))
        cells = [f"{miss:.2f} ({acceleration:.0f})" for miss, acceleration in best]
        rows.append([f"{1e3 * delay_s:.0f}", name, *cells])
    return rows


def _run(head: Head, loop: _Loop, path: str, delay_s: float) -> tuple[float, float]:
    """Follows a face along a path, and returns the RMS miss and acceleration, in degrees."""
    rng = np.random.default_rng(0)
    pending = deque[_Detection]()
    misses = []
    shafts = []
    head.move(np.radians(_PATHS[path](0)) + np.array([0.1, 0.05]))
    timed_head = TimedHead(head, _TIMING)
    middle = head.lens.ray(head.lens.middle)
    for now_s in np.arange(0, _LEAD_IN_S + _SPAN_S, _FRAME_S):
        wanted = np.radians(_PATHS[path](now_s))
        noise = rng.normal(0, _NOISE_PX, 2)
        shafts.append(timed_head.shafts(now_s))
        face = 2 * head.pose(wanted)[0] @ middle
        misses.append(head.miss_deg(face))
        pixel = head.pixel_of_point(face) + noise
        if (np.abs(pixel - head.lens.middle) < head.lens.middle).all():
            pending.append(
                _Detection(now_s, pixel, wanted + noise / head.lens.focal_px, head.servos.angles)
            )
        while pending and pending[0].exposed_s + delay_s < now_s + _FRAME_S / 2:
            loop(timed_head, now_s, pending.popleft())
    counted = slice(round(_LEAD_IN_S / _FRAME_S), None)
    second_differences = np.diff(np.degrees(shafts[counted]), 2, axis=0)
    accelerations = np.linalg.norm(second_differences, axis=1) / _FRAME_S**2
    return rms(misses[counted]), rms(accelerations)


def _ours(learner: Learner, costs_s: list[float]) -> _Loop:
    """Returns a loop around `Pursuit`, which adds the time of each detection to `costs_s`."""
    follower = Pursuit(learner.belief, learner.limits, _SPEED_RAD_S)

    def step(now_s: float, seen: _Detection) -> Any:
        follower.see_pixel(seen.pixel[0], seen.pixel[1], seen.exposed_s)
        return follower.plan(now_s)

    def loop(head: TimedHead, now_s: float, seen: _Detection) -> None:
        follower.note_joints(now_s, head.shafts(now_s))
        plan, cost_s = timed(step, now_s, seen)
        costs_s.append(cost_s)
        if plan:
            head.follow(plan.times_s[1:] - now_s, plan.postures[1:], now_s)

    return loop


class _AlphaBeta:
    """An alpha-beta filter with Benedict and Bordner's beta, which aims `lead_s` ahead.

    It is given the true geometry and the true pose of each frame.
    """

    def __init__(self, alpha: float, lead_s: float) -> None:
        self._alpha = alpha
        self._beta = alpha**2 / (2 - alpha)
        self._lead_s = lead_s
        self._position: Array | None = None
        self._velocity = np.zeros(2)

    def __call__(self, head: TimedHead, now_s: float, seen: _Detection) -> None:
        if self._position is None:
            self._position = seen.wanted
        predicted = self._position + self._velocity * _FRAME_S
        residual = seen.wanted - predicted
        self._position = predicted + self._alpha * residual
        self._velocity = self._velocity + self._beta * residual / _FRAME_S
        ahead = self._position + self._velocity * (self._lead_s + 2 * _FRAME_S)
        head.follow([2 * _FRAME_S], [ahead], now_s)


class _Pid:
    """A PID controller, from the miss in the picture to the joints' speed."""

    def __init__(self, p: float, i: float, d: float) -> None:
        self._p = p
        self._i = i
        self._d = d
        self._set_points: Array | None = None
        self._integral = np.zeros(2)
        self._last_error = np.zeros(2)

    def __call__(self, head: TimedHead, now_s: float, seen: _Detection) -> None:
        error = seen.wanted - seen.angles
        if self._set_points is None:
            self._set_points = head.shafts(now_s)
            self._last_error = error
        self._integral = self._integral + error * _FRAME_S
        change = error - self._last_error
        self._last_error = error
        speed = self._p * error + self._i * self._integral + self._d * change / _FRAME_S
        self._set_points = self._set_points + speed.clip(-_SPEED_RAD_S, _SPEED_RAD_S) * _FRAME_S
        head.follow([_FRAME_S], [self._set_points], now_s)
