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
_HEADINGS_DEG = (50.0, -70.0, 170.0)
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Score:
    """One entry for each trial, in degrees."""

    misses: Array
    floors: Array
    sigmas: Array

    @classmethod
    def pooled(cls, scores: Iterable["Score"]) -> "Score":
        return cls(*np.hstack([(s.misses, s.floors, s.sigmas) for s in scores]))

    @property
    def ratio(self) -> float:
        return float(np.median(self.misses) / np.median(self.floors))

    @property
    def within_two_sigmas(self) -> float:
        return float(np.mean(self.misses <= 2 * self.sigmas))

    @property
    def sigma_over_rms(self) -> float:
        return float(np.median(self.sigmas) / np.sqrt(np.mean(self.misses**2)))


def heads(name: str, quick: bool) -> Iterator[tuple[int, Head]]:
    """Seeds, each with such a head that faces another part of the room."""
    for seed, heading_deg in enumerate(_HEADINGS_DEG[: 1 if quick else None]):
        room = Room(heading_deg=heading_deg, furniture=FURNITURE if name in ROBOTS else ())
        yield seed, Head(_HEADS[name], room, seed)


def fixate(learner: Learner, head: Head, count: int) -> None:
    for _ in range(count):
        posture = learner.next_posture()
        learner.observe(frames_for(learner, head, posture), posture)


def at_pixel(learner: Learner, trial: Trial) -> Aim:
    return learner.aim_at_pixel(*trial.pixel)


def score(
    learner: Learner, trials: Sequence[Trial], aim_at: Callable[[Learner, Trial], Aim] = at_pixel
) -> Score:
    """A copy sits the trials, so that the learner goes on as if nothing had happened."""
    learner = deepcopy(learner)
    rows = []
    for trial in trials:
        trial.show(learner)
        aim = aim_at(learner, trial)
        sigma_deg = np.degrees(aim.sigma_px / trial.head.lens.focal_px)
        rows.append((trial.miss_deg(aim.posture), trial.floor_deg, sigma_deg))
    return Score(*np.transpose(rows))


def timed(function: Callable[..., _Result], *arguments: Any) -> tuple[_Result, float]:
    """The result and the processor's seconds, which other programs disturb less than the clock."""
    started = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - started


def sift_seconds(frame: Array) -> float:
    """The yardstick of speed."""
    return timed(cv2.SIFT_create(800).detectAndCompute, frame, None)[1]


def memory_mb(field: str = "VmRSS") -> float:
    """This process's resident memory, or with VmHWM its peak so far."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def forget_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")  # see proc(5)


def in_own_process(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """So that its memory is its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, cv2.setNumThreads, (1,)) as pool:
        return pool.submit(function, *arguments).result()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is known."""
    widths = [max(len(cell), 8) for cell in header]

    def show(cells: Iterable[object]) -> None:
        padded = (f"{cell!s:{width}}" for cell, width in zip(cells, widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)

    print(f"\n{title}\n")
    show(header)
    show("-" * width for width in widths)
    for row in rows:
        show(row)
