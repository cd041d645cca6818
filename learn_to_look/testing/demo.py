"""Starts the nodes around a simulated robot, puts its head to work, and judges it by the truth."""

import argparse
import math
import re
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from learn_to_look_interfaces.action import Calibrate
from learn_to_look_interfaces.srv import LookAt, UseFile
from tqdm import tqdm

from learn_to_look.control.requests import Status
from learn_to_look.learner import Learner
from learn_to_look.nodes.simulated_base import GRIPPER_LINK
from learn_to_look.offline.replay import replay
from learn_to_look.report import sections, write_results
from learn_to_look.simulator import CAMERA_FRAME
from learn_to_look.testing.sandbox import Sandbox
from learn_to_look.testing.simulated_robot import SimulatedRobot, walking_face

# The limits that a sound run stays under.
_MEDIAN_MISS_DEG = {"spherical": 0.2, "planar": 2.0}
_WORST_LOOK_DEG = 0.5
_GRIPPER_DEG = 0.5
_PURSUIT_DEG = 1.5
_MOSAIC_GAPS_PERCENT = 20.0  # its corners stay blank
_SEARCH_S = 4.0  # until a lost face is centred again

_LOOKS = 10
_DRIVES = {5: (0.15, 0.0, 20.0), 7: (-0.1, 0.1, -35.0), 9: (0.0, -0.1, 15.0)}  # before these looks
_TOLERANCE_PX = 2.0  # asked for after a drive, when the depth at a pixel is unknown
_GRIPPER_M = np.array([0.66, 0.12, 1.38])  # in the base frame, 0.4 m from the lens
_PURSUIT_S = 10.0
_ACQUIRED_S = 1.0  # the first saccade is over by then
_LIMITS = {"lower_limits_rad": [-0.8, -0.4], "upper_limits_rad": [0.8, 0.4]}
_NODES: dict[str, dict[str, dict[str, Any]]] = {
    "spherical": {
        "simulator": {"head": "service", "furnished": True, "odometry": "topic", "depth": True},
        "image_subscriber": {"depth_topic": "depth/image_raw"},
        "estimator": {"camera_frame": CAMERA_FRAME, "marker_link": GRIPPER_LINK},
        "saccade_planner": {"camera_frame": CAMERA_FRAME, "search_s": 10.0, **_LIMITS},
    },
    "planar": {
        "simulator": {"head": "small"},
        "estimator": {"model": "planar"},
        "saccade_planner": _LIMITS,
    },
}


@dataclass(frozen=True)
class _Check:
    """A measured value, and the most that it may be."""

    name: str
    value: float
    limit: float
    unit: str = "°"

    @property
    def is_met(self) -> bool:
        return self.value <= self.limit


def _run_demo(out: Path, model: str, scratch: Path) -> bool:
    """Runs the demo, writes its results to `out`, and returns whether every check has passed.

    With the paper's planar model it only calibrates and looks.
    """
    recording = scratch / "recording"
    saved = scratch / "saved.npz"
    is_spherical = model == "spherical"
    nodes = {
        **_NODES[model],
        "estimator": {**_NODES[model]["estimator"], "record_folder": recording},
    }
    with Sandbox(scratch) as sandbox:
        print("Starting the simulator, image_subscriber, estimator and saccade_planner")
        robot = SimulatedRobot(sandbox, "", None, **nodes)
        result = _calibrate(robot, "Calibrating", Calibrate.Goal.AIM)
        print(f"{'Done' if result.success else 'Failed'}: {result.message}")
        if not result.success:
            return False
        misses_deg = _look_around(robot, drives=is_spherical)
        median_deg = statistics.median(misses_deg)
        checks = [_Check("the looks' median miss", median_deg, _MEDIAN_MISS_DEG[model])]
        extra_sections = []
        if is_spherical:
            gripper_miss_deg = _find_gripper(robot)
            gaps_percent = _fill_mosaic(robot)
            pursuit_rms_deg, pursuit_section = _pursue(robot)
            search_s = _search(robot)
            checks += [
                _Check("their largest miss", max(misses_deg), _WORST_LOOK_DEG),
                _Check("the gripper's miss", gripper_miss_deg, _GRIPPER_DEG),
                _Check("what the mosaic lacks", gaps_percent, _MOSAIC_GAPS_PERCENT, "%"),
                _Check("the face's RMS miss", pursuit_rms_deg, _PURSUIT_DEG),
                _Check("the time to find it again", search_s, _SEARCH_S, " s"),
            ]
            extra_sections.append(pursuit_section)
        answer = robot.call(UseFile, "save", path=str(saved))
        if not answer.success:
            raise OSError(answer.message)
    print("Replaying the recording, to draw how it learned")
    run = replay(recording, show_progress=True)
    run = replace(run, learner=Learner.load(saved), joints=("pan", "tilt"))
    source = "the ROS 2 demo, with a simulated robot"
    report = write_results(out, run, source, misses_deg, extra_sections)
    print(f"The results are in {out}. Open {report}")
    return _print_verdict(checks)


def _print_verdict(checks: Sequence[_Check]) -> bool:
    """Prints each check, and returns whether all are met."""
    for check in checks:
        figures = f"{check.value:.2f}{check.unit}, at most {check.limit:g}{check.unit}"
        word = "ok" if check.is_met else "FAILED"
        print(f"  {word:7}{check.name} is {figures}")
    has_passed = all(check.is_met for check in checks)
    print("Passed" if has_passed else "Failed")
    return has_passed


def _calibrate(robot: SimulatedRobot, title: str, kind: int) -> Any:
    """Runs a calibration with a progress bar, and returns its result."""
    with tqdm(total=100, desc=title, bar_format="{l_bar}{bar:30}| {elapsed}{postfix}") as bar:

        def show(feedback: Any) -> None:
            bar.n = round(100 * feedback.progress)
            miss_deg = math.degrees(feedback.predicted_error_rad)
            bar.set_postfix_str(f"{feedback.fixations} moves, expected miss {miss_deg:.2f}°")

        return robot.calibrate(show, kind=kind)


def _look_around(robot: SimulatedRobot, drives: bool) -> list[float]:
    """Looks at random pixels, and returns the true misses of those that were within reach."""
    rng = np.random.default_rng(0)
    fields = {}
    misses_deg: list[float] = []
    pending_drives = dict(_DRIVES) if drives else {}
    _print_row("look_at pixel", "answer", "moves", "predicted", "measured", "true miss")
    for _ in range(10 * _LOOKS):
        if drive := pending_drives.pop(len(misses_deg), None):
            forward_m, left_m, turn_deg = drive
            print(
                f"  the base drives {forward_m:+.2f} m ahead and {left_m:+.2f} m left, "
                f"and turns {turn_deg:+.0f}°"
            )
            robot.drive(forward_m, left_m, turn_deg)
            robot.wait_until_at_rest()
            fields = {"tolerance_px": _TOLERANCE_PX}
        u, v = np.rint(rng.uniform(0.1, 0.9, 2) * robot.head.spec.size)
        answer, miss_deg = robot.look_at_pixel(u, v, **fields)
        if answer.status != LookAt.Response.UNREACHABLE:
            _print_look(f"({u:.0f}, {v:.0f})", answer, miss_deg)
            misses_deg.append(miss_deg)
        if len(misses_deg) == _LOOKS:
            break
    return misses_deg or [math.inf]


def _find_gripper(robot: SimulatedRobot) -> float:
    """Looks at a gripper before and after showing its marker. Returns the last miss in degrees."""
    print("look_at a gripper 0.4 m away, in metres, before and after it has shown a marker")
    _print_look("by the URDF", *robot.look_at_point(_GRIPPER_M))
    robot.show_marker(np.random.default_rng(0))
    answer, miss_deg = robot.look_at_point(_GRIPPER_M)
    _print_look("calibrated", answer, miss_deg)
    return miss_deg


def _fill_mosaic(robot: SimulatedRobot) -> float:
    """Fills the mosaic, and returns the percentage of the field of regard that it still lacks."""
    message = _calibrate(robot, "Filling the mosaic", Calibrate.Goal.MOSAIC).message
    held = re.search(r"holds (\d+)%", message)
    return 100.0 - int(held[1]) if held else 100.0


def _pursue(robot: SimulatedRobot) -> tuple[float, Any]:
    """Follows a walking face. Returns the RMS miss in degrees, and the report's section."""
    robot.look_at_point(walking_face(0))
    print(f"Following a face for {_PURSUIT_S:.0f} s, from a detector's pixels")
    head = robot.head
    rows = []
    for time_s, angles in robot.show_target(walking_face, _PURSUIT_S):
        _, lens_position = head.pose(angles)
        face = walking_face(time_s)
        looked_at = head.point_at_pixel(head.lens.middle, angles, depth_m=1)
        rays = np.array([face, looked_at]) - lens_position
        face_azimuth_deg, gaze_azimuth_deg = np.degrees(np.arctan2(rays[:, 1], rays[:, 0]))
        rows.append((time_s, face_azimuth_deg, gaze_azimuth_deg, head.miss_deg(face, angles)))
    times_s, target_deg, gaze_deg, miss_deg = np.transpose(rows)
    rms_deg = np.sqrt(np.mean(miss_deg[times_s > _ACQUIRED_S] ** 2))
    print(f"  after the first second, the true miss is {rms_deg:.2f}° RMS")
    return float(rms_deg), sections.pursuit(times_s, target_deg, gaze_deg, miss_deg)


def _search(robot: SimulatedRobot) -> float:
    """Moves the face out of view, and returns the seconds until it is centred again."""
    print("The face vanishes, and stands out of view")
    side = -np.sign(walking_face(_PURSUIT_S)[1])
    face = np.array([1.6, side * 1.1, 1.4])
    for time_s, angles in robot.show_target(lambda _: face, 2 * _SEARCH_S):
        if robot.head.miss_deg(face, angles) < _PURSUIT_DEG:
            return time_s
    return math.inf


def _print_look(target: str, answer: Any, miss_deg: float) -> None:
    predicted_deg = math.degrees(answer.predicted_error_rad)
    measured_deg = math.degrees(answer.measured_error_rad)
    errors_deg = (predicted_deg, measured_deg, miss_deg)
    figures = (f"{error:.3f}°" if math.isfinite(error) else "-" for error in errors_deg)
    _print_row(target, Status(answer.status).name.lower(), str(answer.moves), *figures)


def _print_row(target: str, answer: str, *figures: str) -> None:
    print(f"{target:<15}{answer:<12}" + "".join(f"{figure:>11}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/demo"), help="for the results")
    parser.add_argument("--model", choices=_MEDIAN_MISS_DEG, default="spherical")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="learn_to_look_") as scratch:
        try:
            has_passed = _run_demo(arguments.out, arguments.model, Path(scratch))
        except (OSError, ValueError) as error:  # a TimeoutError carries the nodes' logs
            sys.exit(f"demo: {error}")
        except KeyboardInterrupt:
            sys.exit(130)  # as a shell reports SIGINT
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
