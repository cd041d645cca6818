"""How fast the spherical model is, and whether it stays so."""

import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from benchmark import common
from learn_to_look import Learner
from learn_to_look.geometry.arrays import Array
from learn_to_look.offline.replay import replay as replay_source
from learn_to_look.offline.simulation import Trial, trials
from learn_to_look.simulator import FURNITURE, HEADS, Head, Room


def speed(quick: bool) -> None:
    """Times following and learning against SIFT, at VGA and at 1080p."""
    sizes = ((640, 480), (1920, 1080))
    heads = [Head(replace(HEADS["smart"], size=size)) for size in sizes]
    learners = [Learner(limits=head.limits) for head in heads]
    sift = []
    learning = []
    following = []
    for _ in range(common.FIXATIONS):  # in turns, so that a change of load touches all alike
        frames, seconds = zip(*map(_fixation, learners, heads), strict=True)
        learning.append(seconds)
        sift.append(common.sift_seconds(frames[0]))
    count = 10 if quick else 100
    for vga_trial, hd_trial in zip(*(trials(head, count) for head in heads), strict=True):
        following.append([_following(learners[0], vga_trial), _following(learners[1], hd_trial)])
        sift.append(common.sift_seconds(vga_trial.frame))
    unit = np.mean(sift)
    tasks = {"follow the gaze and aim": following, "plan and learn a fixation": learning}
    means = {task: np.mean(seconds, axis=0) for task, seconds in tasks.items()}
    common.print_table(
        f"Mean time; SIFT(800) took {1e3 * unit:.0f} ms on the VGA frames",
        ["task                     ", "VGA over SIFT", "1080p over VGA"],
        [(task, f"{vga / unit:.2f}", f"{hd / vga:.2f}") for task, (vga, hd) in means.items()],
    )


def endurance(quick: bool) -> None:
    """Measures time and memory from 400 to 4,000 fixations."""
    common.print_table(
        "One long run; time is the mean of the last 100 fixations",
        ["fixations", "time over SIFT", "whole process, MB"],
        common.in_own_process(_long_run, (100, 200) if quick else (400, 1000, 2000, 4000)),
    )


def driving(quick: bool) -> None:
    """Measures memory while the base drives, without odometry, before every tenth fixation."""
    common.print_table(
        "The service robot in a furnished room",
        ["fixations", "changes reported", "whole process, MB", "focal error"],
        common.in_own_process(_long_drive, (50, 100) if quick else (100, 250, 500, 1000)),
    )


def replay(quick: bool) -> None:
    """Measures the time and memory of two tables of pictures, one ten times as long."""
    counts = (10, 100) if quick else (50, 500)
    runs = [common.in_own_process(_replay_of, count) for count in counts]
    common.print_table(
        "VGA pictures at random postures",
        ["pictures", "time over the first", "peak of the process, MB", "focal error"],
        [
            (count, f"{seconds / runs[0][0]:.1f}", f"{peak_mb:.0f}", f"{error:.2%}")
            for count, (seconds, peak_mb, error) in zip(counts, runs, strict=True)
        ],
    )


def _replay_of(count: int) -> tuple[float, float, float]:
    """Returns the seconds, the peak memory in MB and the focal error of replaying a table."""
    head = Head()
    lines = ["file,pan_rad,tilt_rad"]
    postures = np.random.default_rng(0).uniform(*np.transpose(head.limits), (count, 2))
    with tempfile.TemporaryDirectory() as folder:
        for number, posture in enumerate(postures):
            cv2.imwrite(f"{folder}/{number}.jpg", head.look(posture))
            lines.append(f"{number}.jpg,{posture[0]},{posture[1]}")
        Path(folder, "table.csv").write_text("\n".join(lines))
        common.forget_peak_memory()
        run, seconds = common.timed(replay_source, folder)
    error = abs(run.learner.belief.focal_px / head.lens.focal_px - 1)
    return seconds, common.memory_mb("VmHWM"), error


def _long_run(stops: tuple[int, ...]) -> list[tuple[int, str, str]]:
    """Returns a row for each count of fixations in `stops`, timed over the 100 before it."""
    head = Head()
    learner = Learner(limits=head.limits)
    rows = []
    for done, stop in pairwise((0, *stops)):
        common.fixate(learner, head, stop - done - 100)
        seconds = []
        for _ in range(10):
            frames, spent = zip(*(_fixation(learner, head) for _ in range(10)), strict=True)
            seconds.append((np.mean(spent), common.sift_seconds(frames[-1])))
        learning, sift = np.mean(seconds, axis=0)
        rows.append((stop, f"{learning / sift:.2f}", f"{common.memory_mb():.0f}"))
    return rows


def _long_drive(stops: tuple[int, ...]) -> list[tuple[int, int, str, str]]:
    head = Head(replace(HEADS["service"], size=(320, 240)), Room(furniture=FURNITURE))
    learner = Learner.from_urdf(head.urdf(), head.chain.joints, head.chain.cameras)
    rng = np.random.default_rng(0)
    rows = []
    common.fixate(learner, head, 20)
    for count in range(30, stops[-1] + 1, 10):
        forward_m, left_m = 0.3 * head.to_base((0, 0, 0))[:2] + rng.uniform(-0.1, 0.1, 2)
        head.drive(forward_m, left_m, rng.uniform(-30, 30))
        common.fixate(learner, head, 10)
        if count in stops:
            error = abs(learner.belief.focal_px / head.lens.focal_px - 1)
            rows.append((count, learner.changes, f"{common.memory_mb():.0f}", f"{error:.2%}"))
    return rows


def _fixation(learner: Learner, head: Head) -> tuple[Array, float]:
    """Makes one fixation, and returns its frame and the seconds of planning and learning."""
    posture, planning = common.timed(learner.next_posture)
    frame = head.look(posture)
    return frame, planning + common.timed(learner.observe, frame, posture)[1]


def _following(learner: Learner, trial: Trial) -> float:
    """Returns the seconds that it takes to locate a trial's frame and aim at its pixel."""
    locating = common.timed(learner.observe, trial.frame, trial.posture, False)[1]
    return locating + common.timed(learner.aim_at_pixel, *trial.pixel)[1]
