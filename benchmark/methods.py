"""Four ways to calibrate, given the same frames and then the same targets."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Protocol

import numpy as np

from benchmark import common
from benchmark.rule_based import RuleBased
from benchmark.stitching import Stitching
from learn_to_look import Learner
from learn_to_look.geometry.arrays import Array
from learn_to_look.offline.simulation import trials
from learn_to_look.simulator import Head
from learn_to_look.simulator._types import Limits

_Footage = Sequence[tuple[Array, Array]]  # frames with their postures


class _Method(Protocol):
    """A way to calibrate: it learns from each frame, solves once, and then aims at pixels."""

    @property
    def focal_px(self) -> float | None: ...
    def learn(self, frame: Array, posture: Array) -> None: ...
    def solve(self) -> None: ...
    def aim(self, frame: Array, posture: Array, pixel: Array) -> Array: ...


class _Online:
    """A `Learner` as a method. It has nothing left to solve after the last frame."""

    def __init__(self, model: str, limits: Limits) -> None:
        self._learner = Learner(model, limits)

    @property
    def focal_px(self) -> float | None:
        camera = self._learner.camera
        return None if camera is None else float(camera.matrix[0, 0])

    def learn(self, frame: Array, posture: Array) -> None:
        self._learner.observe(frame, posture)

    def solve(self) -> None:
        pass

    def aim(self, frame: Array, posture: Array, pixel: Array) -> Array:
        self._learner.observe(frame, posture, learn=False)
        return self._learner.aim_at_pixel(*pixel).posture


_METHODS: dict[str, Callable[[Limits], _Method]] = {
    "spherical": partial(_Online, "spherical"),
    "stitching": Stitching,
    "planar": partial(_Online, "planar"),
    "rule-based": RuleBased,
}
# Long moves are unfair to the paper's two methods, so they also get small Brownian ones.
_SMALL_STEPS = ("planar", "rule-based")
_COLUMNS = [*_METHODS, *(f"{name}, small steps" for name in _SMALL_STEPS)]


def methods(quick: bool) -> None:
    """Compares aim and focal error with the paper's model, its rule-based method and OpenCV."""
    common.print_table(
        f"Median miss over the floor after {common.FIXATIONS} fixations, and focal error",
        ["head", "floor, °", *_COLUMNS, "focal, spherical", "focal, stitching"],
        (_aim_row(name, quick) for name in ("smart", "pinhole")),
    )


def cost(quick: bool) -> None:
    """Measures the time and memory of the four methods."""
    seed, head = next(common.heads("smart", quick))
    footage = _film(head, seed)
    common.print_table(
        f"Cost of {common.FIXATIONS} VGA frames; time in units of SIFT on one frame",
        ["method    ", "each frame", "solving afterwards", "peak memory added, MB"],
        (common.in_own_process(_cost_row, name, head.limits, footage) for name in _METHODS),
    )


def _film(head: Head, seed: int, model: str = "spherical") -> _Footage:
    """Returns the frames that a model's own exploration asks for, with their postures."""
    learner = Learner(model, head.limits, seed)
    footage = []
    for _ in range(common.FIXATIONS):
        posture = learner.next_posture()
        frame = head.look(posture)
        footage.append((frame, posture))
        learner.observe(frame, posture)
    return footage


def _aim_row(name: str, quick: bool) -> list[str]:
    floors: list[float] = []
    misses: dict[str, list[float]] = {label: [] for label in _COLUMNS}
    focal_errors: dict[str, list[float]] = {label: [] for label in _COLUMNS}
    for seed, head in common.heads(name, quick):
        small_steps = _film(deepcopy(head), seed, "planar")
        footage = _film(head, seed)
        test_trials = list(trials(head, common.TARGETS, seed))
        floors += [trial.floor_deg for trial in test_trials]
        runs = [(kind, footage) for kind in _METHODS]
        runs += [(kind, small_steps) for kind in _SMALL_STEPS]
        for label, (kind, shots) in zip(_COLUMNS, runs, strict=True):
            method = _METHODS[kind](head.limits)
            for frame, posture in shots:
                method.learn(frame, posture)
            method.solve()
            for trial in test_trials:
                aimed = method.aim(trial.frame, trial.posture, trial.pixel)
                misses[label].append(trial.miss_deg(aimed))
            focal_px = method.focal_px or np.inf
            focal_errors[label].append(abs(focal_px / head.lens.focal_px - 1))
    floor = np.median(floors)
    ratios = [np.median(misses[label]) / floor for label in _COLUMNS]
    focal = [np.median(focal_errors[label]) for label in ("spherical", "stitching")]
    return [
        name,
        f"{floor:.3f}",
        *(f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}" for ratio in ratios),
        *(f"{error:.2%}" if np.isfinite(error) else "failed" for error in focal),
    ]


def _cost_row(name: str, limits: Limits, footage: _Footage) -> list[str]:
    common.forget_peak_memory()
    before_mb = common.memory_mb()
    method = _METHODS[name](limits)
    learning = np.mean([common.timed(method.learn, *shot)[1] for shot in footage])
    solving = common.timed(method.solve)[1]
    added_mb = common.memory_mb("VmHWM") - before_mb
    sift = np.mean([common.sift_seconds(frame) for frame, _ in footage])
    return [name, f"{learning / sift:.2f}", f"{solving / sift:.0f}", f"{added_mb:.0f}"]
