"""Starts the nodes around a simulated head, calibrates it, and judges its looks by the truth."""

import argparse
import math
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from learn_to_look_interfaces.action import Calibrate
from learn_to_look_interfaces.srv import LookAt
from tqdm import tqdm

from learn_to_look.control.requests import Status
from learn_to_look.offline.replay import replay
from learn_to_look.report import write_results
from learn_to_look.testing.sandbox import Sandbox
from learn_to_look.testing.simulated_robot import SimulatedRobot

PASS_MARK_DEG = {"spherical": 0.2, "planar": 2.0}  # median misses that sound runs stay under
_LOOKS = 10
_LIMITS = {"lower_limits_rad": [-0.8, -0.4], "upper_limits_rad": [0.8, 0.4]}


def demo(out: Path, model: str, scratch: Path) -> bool:
    """Whether the looks landed."""
    recording = scratch / "recording"
    with Sandbox(scratch) as sandbox:
        print("Starting the simulator, image_subscriber, estimator and saccade_planner")
        robot = SimulatedRobot(
            sandbox,
            simulator={"head": "smart" if model == "spherical" else "small"},
            estimator={"model": model, "record_folder": recording},
            saccade_planner={**_LIMITS, "silence_s": 10.0},  # the computer may be busy
        )
        result = _calibrate(robot, "Calibrating", Calibrate.Goal.AIM)
        print(f"{'Done' if result.success else 'Failed'}: {result.message}")
        if not result.success:
            return False
        misses_deg = _look_around(robot)
        if model == "spherical":  # the last corners may stay blank, which is no failure
            _calibrate(robot, "Filling the mosaic", Calibrate.Goal.MOSAIC)
    run = replay(recording, show_progress=True)
    report = write_results(out, run, "the ROS 2 demo, with a simulated head", misses_deg)
    print(f"The mosaic and the calibration are in {out}. Open {report}")
    median_deg, mark_deg = statistics.median(misses_deg), PASS_MARK_DEG[model]
    landed = median_deg <= mark_deg
    print(f"{'Passed' if landed else 'Failed'}: median miss {median_deg:.3f}°, at most {mark_deg}°")
    return landed


def _calibrate(robot: SimulatedRobot, title: str, kind: int) -> Any:
    with tqdm(total=100, desc=title, bar_format="{l_bar}{bar:30}| {elapsed}{postfix}") as bar:

        def show(feedback: Any) -> None:
            bar.n = round(100 * feedback.progress)
            miss_deg = math.degrees(feedback.predicted_error_rad)
            bar.set_postfix_str(f"{feedback.fixations} moves, predicted miss {miss_deg:.2f}°")

        return robot.calibrate(show, kind=kind)


def _look_around(robot: SimulatedRobot) -> list[float]:
    """One move to each of some random pixels that are within reach."""
    rng, misses_deg = np.random.default_rng(0), []
    print(f"{'look_at pixel':<15}{'answer':<12}{'predicted':>10}{'measured':>10}{'true miss':>11}")
    for _ in range(10 * _LOOKS):
        u, v = np.rint(rng.uniform(0.1, 0.9, 2) * robot.head.spec.size)
        answer, miss_deg = robot.look_at_pixel(u, v)
        if answer.status == LookAt.Response.UNREACHABLE:
            continue
        predicted, measured = np.degrees([answer.predicted_error_rad, answer.measured_error_rad])
        figures = f"{predicted:>9.3f}°{measured:>9.3f}°{miss_deg:>10.3f}°"
        print(f"{f'({u:.0f}, {v:.0f})':<15}{Status(answer.status).name.lower():<12}{figures}")
        misses_deg.append(miss_deg)
        if len(misses_deg) == _LOOKS:
            break
    return misses_deg or [math.inf]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/demo"), help="for the results")
    parser.add_argument("--model", choices=PASS_MARK_DEG, default="spherical")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="learn_to_look_") as scratch:
        try:
            landed = demo(arguments.out, arguments.model, Path(scratch))
        except (OSError, ValueError) as error:  # a TimeoutError carries the nodes' logs
            sys.exit(f"demo: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
    sys.exit(0 if landed else 1)


if __name__ == "__main__":
    main()
