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

PASS_MARK_DEG = {"spherical": 0.2, "planar": 2.0}  # median misses that sound runs stay under
_WORST_LOOK_DEG, _GRIPPER_DEG, _PURSUIT_DEG = 0.5, 0.5, 1.5  # likewise
_MOSAIC_GAPS, _SEARCH_S = 20.0, 4.0  # percent: blank corners; and until a lost face is centred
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
class Mark:
    name: str
    value: float
    most: float
    unit: str = "°"

    @property
    def is_met(self) -> bool:
        return self.value <= self.most


def demo(out: Path, model: str, scratch: Path) -> bool:
    """Whether all that it shows has passed. The paper's planar model only calibrates and looks."""
    recording = scratch / "recording"
    saved = scratch / "saved.npz"
    whole = model == "spherical"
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
        misses_deg = _look_around(robot, drives=whole)
        more = []
        marks = [
            Mark("the looks' median miss", statistics.median(misses_deg), PASS_MARK_DEG[model])
        ]
        if whole:
            marks.append(Mark("their largest miss", max(misses_deg), _WORST_LOOK_DEG))
            marks.append(Mark("the gripper's miss", _find_gripper(robot), _GRIPPER_DEG))
            marks.append(Mark("what the mosaic lacks", _fill_mosaic(robot), _MOSAIC_GAPS, "%"))
            rms_deg, section = _pursue(robot)
            marks.append(Mark("the face's RMS miss", rms_deg, _PURSUIT_DEG))
            marks.append(Mark("the time to find it again", _search(robot), _SEARCH_S, " s"))
            more.append(section)
        if not (answer := robot.call(UseFile, "save", path=str(saved))).success:
            raise OSError(answer.message)
    print("Replaying the recording, to draw how it learned")
    run = replace(
        replay(recording, show_progress=True), learner=Learner.load(saved), joints=("pan", "tilt")
    )
    report = write_results(out, run, "the ROS 2 demo, with a simulated robot", misses_deg, more)
    print(f"The results are in {out}. Open {report}")
    return verdict(marks)


def verdict(marks: Sequence[Mark]) -> bool:
    for each in marks:
        figures = f"{each.value:.2f}{each.unit}, at most {each.most:g}{each.unit}"
        word = "ok" if each.is_met else "FAILED"
        print(f"  {word:7}{each.name} is {figures}")
    has_passed = all(each.is_met for each in marks)
    print("Passed" if has_passed else "Failed")
    return has_passed


def _calibrate(robot: SimulatedRobot, title: str, kind: int) -> Any:
    with tqdm(total=100, desc=title, bar_format="{l_bar}{bar:30}| {elapsed}{postfix}") as bar:

        def show(feedback: Any) -> None:
            bar.n = round(100 * feedback.progress)
            miss_deg = math.degrees(feedback.predicted_error_rad)
            bar.set_postfix_str(f"{feedback.fixations} moves, predicted miss {miss_deg:.2f}°")

        return robot.calibrate(show, kind=kind)


def _look_around(robot: SimulatedRobot, drives: bool) -> list[float]:
    """At some random pixels that are within reach."""
    rng = np.random.default_rng(0)
    fields = {}
    misses_deg: list[float] = []
    ahead = dict(_DRIVES) if drives else {}
    _print_row("look_at pixel", "answer", "moves", "predicted", "measured", "true miss")
    for _ in range(10 * _LOOKS):
        if drive := ahead.pop(len(misses_deg), None):
            print(
                "  the base drives {:+.2f} m ahead and {:+.2f} m left, and turns {:+.0f}°".format(
                    *drive
                )
            )
            robot.drive(*drive)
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
    """Returns the last miss in degrees."""
    print("look_at a gripper 0.4 m away, in metres, before and after it has shown a marker")
    _print_look("by the URDF", *robot.look_at_point(_GRIPPER_M))
    robot.show_marker(np.random.default_rng(0))
    answer, miss_deg = robot.look_at_point(_GRIPPER_M)
    _print_look("calibrated", answer, miss_deg)
    return miss_deg


def _fill_mosaic(robot: SimulatedRobot) -> float:
    """Returns the percentage of the field of regard that stays out of it."""
    message = _calibrate(robot, "Filling the mosaic", Calibrate.Goal.MOSAIC).message
    held = re.search(r"holds (\d+)%", message)
    return 100.0 - int(held[1]) if held else 100.0


def _pursue(robot: SimulatedRobot) -> tuple[float, Any]:
    """Returns the RMS miss in degrees, and the report's section."""
    robot.look_at_point(walking_face(0))
    print(f"Following a face for {_PURSUIT_S:.0f} s, from a detector's pixels")
    head = robot.head
    rows = []
    for time_s, angles in robot.show_target(walking_face, _PURSUIT_S):
        lens = head.pose(angles)[1]
        point = walking_face(time_s)
        rays = np.array([point, head.point_at_pixel(head.lens.middle, angles, depth_m=1)]) - lens
        rows.append(
            (time_s, *np.degrees(np.arctan2(rays[:, 1], rays[:, 0])), head.miss_deg(point, angles))
        )
    times_s, target_deg, gaze_deg, miss_deg = np.transpose(rows)
    rms_deg = np.sqrt(np.mean(miss_deg[times_s > _ACQUIRED_S] ** 2))
    print(f"  after the first second, the true miss is {rms_deg:.2f}° RMS")
    return float(rms_deg), sections.pursuit(times_s, target_deg, gaze_deg, miss_deg)


def _search(robot: SimulatedRobot) -> float:
    """Returns the seconds until the face is centred again."""
    print("The face vanishes, and stands out of view")
    side = -np.sign(walking_face(_PURSUIT_S)[1])
    face = np.array([1.6, side * 1.1, 1.4])
    for time_s, angles in robot.show_target(lambda _: face, 2 * _SEARCH_S):
        if robot.head.miss_deg(face, angles) < _PURSUIT_DEG:
            return time_s
    return math.inf


def _print_look(target: str, answer: Any, miss_deg: float) -> None:
    errors_deg = *np.degrees([answer.predicted_error_rad, answer.measured_error_rad]), miss_deg
    figures = (f"{error:.3f}°" if math.isfinite(error) else "-" for error in errors_deg)
    _print_row(target, Status(answer.status).name.lower(), str(answer.moves), *figures)


def _print_row(target: str, answer: str, *figures: str) -> None:
    print(f"{target:<15}{answer:<12}" + "".join(f"{figure:>11}" for figure in figures))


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
