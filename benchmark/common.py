"""What the sections share: heads, runs, scores and tables."""

import multiprocessing
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

from learn_to_look import Learner
from learn_to_look.geometry.arrays import Array
from learn_to_look.offline.simulation import Trial, frames_for
from learn_to_look.planning.targets import Aim
from learn_to_look.simulator import FURNITURE, HEADS, Head, Room

FIXATIONS = 40
TARGETS = 50

# OpenCV's stitching knows no distortion, so one head has none.
_HEADS = {**HEADS, "pinhole": replace(HEADS["smart"], distortion=(0, 0), centre_offset_px=(0, 0))}
ROBOTS = ("service", "neck", "stereo", "humanoid")  # with a URDF, among furniture
_HEADINGS_DEG = (50.0, -70.0, 170.0, -10.0, 110.0, -130.0)
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Score:
    """The miss, the noise floor and the predicted sigma of each trial, in degrees."""

    misses: Array
    floors: Array
    sigmas: Array

    @classmethod
    def pooled(cls, scores: Iterable["Score"]) -> "Score":
        """Returns one score with the trials of all."""
        return cls(*np.hstack([(score.misses, score.floors, score.sigmas) for score in scores]))

    @property
    def ratio(self) -> float:
        """The median miss over the median floor."""
        return float(np.median(self.misses) / np.median(self.floors))

    @property
    def within_two_sigmas(self) -> float:
        return float(np.mean(self.misses <= 2 * self.sigmas))

    @property
    def sigma_over_rms(self) -> float:
        return float(np.median(self.sigmas) / rms(self.misses))


def ratio_with_range(runs: Sequence[Score]) -> str:
    """Returns the ratio of all runs' trials together, with the lowest and the highest of a run."""
    ratios = [run.ratio for run in runs]
    return f"{Score.pooled(runs).ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def heads(name: str, quick: bool) -> Iterator[tuple[int, Head]]:
    """Yields seeds, each with a head of this name that faces another part of the room."""
    headings_deg = _HEADINGS_DEG[:1] if quick else _HEADINGS_DEG
    for seed, heading_deg in enumerate(headings_deg):
        room = Room(heading_deg=heading_deg, furniture=FURNITURE if name in ROBOTS else ())
        yield seed, Head(_HEADS[name], room, seed)


def fixate(learner: Learner, head: Head, count: int) -> None:
    """Lets the learner choose `count` postures, and learn from the frames at each."""
    for _ in range(count):
        posture = learner.next_posture()
        learner.observe(frames_for(learner, head, posture), posture)


def _at_pixel(learner: Learner, trial: Trial) -> Aim:
    return learner.aim_at_pixel(*trial.pixel)


def score(
    learner: Learner, trials: Sequence[Trial], aim_at: Callable[[Learner, Trial], Aim] = _at_pixel
) -> Score:
    """Scores the aim of a copy of the learner, so that the learner itself is unchanged."""
    learner = deepcopy(learner)
    rows = []
    for trial in trials:
        trial.show(learner)
        aim = aim_at(learner, trial)
        sigma_deg = np.degrees(aim.sigma_px / trial.head.lens.focal_px)
        rows.append((trial.miss_deg(aim.posture), trial.floor_deg, sigma_deg))
    return Score(*np.transpose(rows))


def serpentine(xs: Array, ys: Array) -> Array:
    """Returns the points of a grid row by row, with every other row reversed."""
    points = []
    for row, y in enumerate(ys):
        along = xs[::-1] if row % 2 else xs
        points += [(x, y) for x in along]
    return np.array(points)


def rms(values: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def timed(function: Callable[..., _Result], *arguments: Any) -> tuple[_Result, float]:
    """Returns a call's result and processor seconds, which load disturbs less than wall time."""
    started = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - started


def sift_seconds(frame: Array) -> float:
    """Returns the time that SIFT takes on a frame, which is the benchmark's unit of time."""
    return timed(cv2.SIFT_create(800).detectAndCompute, frame, None)[1]


def memory_mb(field: str = "VmRSS") -> float:
    """Returns this process's resident memory, or with VmHWM its peak so far."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def forget_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")  # see proc(5)


def in_own_process(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Calls a function in a new process, so that its memory can be measured alone."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        return pool.submit(function, *arguments).result()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, each row as soon as it is known."""
    widths = [max(len(cell), 8) for cell in header]

    def show(cells: Iterable[object]) -> None:
        padded = (f"{cell!s:{width}}" for cell, width in zip(cells, widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)

    print(f"\n{title}\n")
    show(header)
    show("-" * width for width in widths)
    for row in rows:
        show(row)
