"""The nodes as processes of their own, on the wall clock, around the simulator node."""

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from learn_to_look_interfaces.msg import (
    FreeEnergy,
    HeadCommand,
    HeadFrame,
    HeadTruth,
    MoveTiming,
    Target,
)
from learn_to_look_interfaces.srv import LookAt
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from benchmark.common import print_table, sift_seconds
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.testing.sandbox import Sandbox
from learn_to_look.testing.simulated_robot import NODES, SimulatedRobot

_FULL_HD = (1920, 1080)


def timing(quick: bool) -> None:
    """Calibration from nothing at 120 degrees a second, with stamps that are 0.7 s off."""

    def row(delay_s: float) -> list[object]:
        with _robot({"delay_s": delay_s, "stamp_offset_s": -0.7}) as robot:
            energies = robot.listen(FreeEnergy, "free_energy")
            timings = robot.listen(MoveTiming, "move_timing", qos.LATCHED)
            lags_ns: list[int] = []
            robot.sandbox.node.create_subscription(
                HeadFrame, "head_frame", partial(_note_lag, robot, lags_ns), qos.EVENTS
            )
            began_s = time.monotonic()
            result = robot.calibrate()
            took = f"{time.monotonic() - began_s:.1f}" if result.success else result.message
            moving = {nanoseconds(each.header.stamp) for each in robot.truth if each.in_motion}
            bad = sum(e.learned and nanoseconds(e.header.stamp) in moving for e in energies)
            learned_s = timings[-1].delay_s
            true_s = learned_s + np.median(lags_ns[-15:]) / 1e9
            return [*(f"{1e3 * each_s:.0f}" for each_s in (delay_s, true_s, learned_s)), took, bad]

    header = [
        "camera's delay, ms",
        "with transport, ms",
        "learned, ms",
        "calibration, s",
        "moving frames learned",
    ]
    print_table("The time course", header, map(row, (0.4,) if quick else (0.03, 0.1, 0.2, 0.4)))


def _note_lag(robot: SimulatedRobot, lags_ns: list[int], observation: HeadFrame) -> None:
    """How much later than the truth a frame is believed to have been exposed."""
    for truth in robot.truth[-10:]:
        if truth.header.stamp == observation.header.stamp:
            lags_ns.append(nanoseconds(observation.exposed) - nanoseconds(truth.exposed))


def latency(quick: bool) -> None:
    _latency_to_command(quick)
    _latency_to_servo(quick)


def _latency_to_command(quick: bool) -> None:
    """From sending a request until the planner stamps its command, with 1080p streaming in."""
    with _robot({"size": _FULL_HD}) as robot:
        robot.calibrate()
        commands = robot.listen(HeadCommand, "head_command")
        rng = np.random.default_rng(0)
        frames = len(robot.truth)
        began_s = time.monotonic()
        waits_ms: dict[str, list[float]] = {"look_at": [], "stop": [], "cancel": []}

        def measure(name: str, ask: Any, *arguments: Any, **fields: Any) -> Any:
            count = len(commands)
            asked_ns = time.time_ns()
            answer = robot.sandbox.result(ask(*arguments, **fields))
            if len(commands) > count:
                waits_ms[name].append((nanoseconds(commands[count].header.stamp) - asked_ns) / 1e6)
            return answer

        ask = robot.sandbox.call_async
        slow = {"kind": 2, "x": 1.0, "y": 0.5, "max_speed_rad_s": 0.05}
        for _ in range(20 if quick else 100):
            u, v = (rng.uniform(0.3, 0.7, 2) * _FULL_HD).tolist()
            measure("look_at", ask, LookAt, "look_at", x=u, y=v)
            time.sleep(rng.uniform(0, 0.2))
        for _ in range(3 if quick else 10):
            robot.look(kind=2, x=1.0)
            ask(LookAt, "look_at", **slow)
            time.sleep(rng.uniform(0.5, 0.7))
            measure("stop", ask, Trigger, "stop")
            robot.call(Trigger, "resume")
            goal = robot.start_calibration(kind=1, max_speed_rad_s=0.05)
            time.sleep(rng.uniform(1.5, 1.7))
            measure("cancel", goal.cancel_goal_async)
        rate = (len(robot.truth) - frames) / (time.monotonic() - began_s)
    _print_waits(f"Request to command, with 1080p at {rate:.0f} Hz", waits_ms)


def _latency_to_servo(quick: bool) -> None:
    """From sending a request until an emulated servo at 57,600 baud has taken its new goal."""
    with _robot({"joint_reports": "none"}, on_bus=True) as robot:
        turned_s: list[float] = []
        robot.sandbox.node.create_subscription(
            JointTrajectory, "horn_trajectory", lambda _: turned_s.append(time.monotonic()), 10
        )
        rng = np.random.default_rng(0)

        def wait_ms(name: str) -> float:
            robot.wait_until_at_rest()
            turned_s.clear()
            goal = robot.start_calibration(max_speed_rad_s=0.002, accuracy_rad=1e-9)
            robot.sandbox.wait_until(turned_s.copy, "the move")
            time.sleep(rng.uniform(0.1, 0.2))
            turned_s.clear()
            asked_s = time.monotonic()
            robot.call(Trigger, "stop") if name == "stop" else goal.cancel_goal_async()
            robot.sandbox.wait_until(turned_s.copy, "the halt")
            robot.call(Trigger, "resume")
            return 1e3 * (turned_s[0] - asked_s)

        count = 3 if quick else 15
        _print_waits(
            "Request to servo", {n: [wait_ms(n) for _ in range(count)] for n in ("stop", "cancel")}
        )


def processor(quick: bool) -> None:
    """Each node's processor time on VGA at 30 Hz: at rest, while it follows, and with depth."""
    span_s = 5 if quick else 20
    with _robot({}) as robot:
        robot.calibrate()
        rows = [["at rest", *_shares(robot, span_s)]]
        _follow_a_face(robot)
        rows.append(["following", *_shares(robot, span_s)])
    with _robot({"depth": True}) as robot:
        robot.calibrate()
        rows.append(["at rest, with depth", *_shares(robot, span_s)])
    header = ["head               ", *NODES[1:], "frames a second", "SIFT times a frame"]
    print_table("Shares of one core", header, rows)


def busy(quick: bool) -> None:
    """Following a face while other processes spin, at 320x240 so that the simulator keeps up."""
    span_s = 8 if quick else 25
    with _robot({"size": (320, 240)}) as robot:
        robot.calibrate()
        misses_deg = _follow_a_face(robot)
        reports = robot.sandbox.listen(DiagnosticArray, "/diagnostics")

        def row(spinners: int) -> list[object]:
            with ExitStack() as ending:
                for _ in range(spinners):
                    spinner = robot.sandbox.run(["sh", "-c", "while true; do :; done"])
                    ending.callback(spinner.kill)
                time.sleep(2)
                frames = len(misses_deg)
                heard = len(reports)
                time.sleep(span_s)
            own = [r.status[0] for r in reports[heard:] if r.status[0].name == "/saccade_planner"]
            behind_s = [float(v.value) for each in own for v in each.values if v.key == "behind, s"]
            return [
                spinners,
                f"{np.sqrt(np.mean(np.square(misses_deg[frames:]))):.2f}",
                f"{1e3 * np.mean(behind_s):.0f}",
                f"{np.mean(['behind' in each.message for each in own]):.0%}",
            ]

        header = ["busy processes", "RMS miss, deg", "behind, ms", "warned"]
        print_table("On a busy computer", header, map(row, (0, 1, 0, 1, 2, 12)))


def _follow_a_face(robot: SimulatedRobot) -> list[float]:
    """Plays a detector from now on. Returns a list that grows by each frame's miss in degrees."""
    stream = robot.sandbox.publisher(Target, "target")
    head = robot.head
    misses_deg = []

    def detect(truth: Any) -> None:
        left = 0.25 * np.sin(1.2e-9 * nanoseconds(truth.exposed))
        face = 2 * np.array([np.cos(left), np.sin(left), 0])
        angles = np.array(truth.angles)
        u, v = head.pixel_of_point(face, angles).tolist()
        stream.publish(Target(header=truth.header, x=u, y=v))
        misses_deg.append(head.miss_deg(face, angles))

    robot.sandbox.node.create_subscription(HeadTruth, "head_truth", detect, qos.NEWEST)
    return misses_deg


def _shares(robot: SimulatedRobot, span_s: float) -> list[object]:
    sift_s = np.median([sift_seconds(robot.head.capture()) for _ in range(9)])
    time.sleep(3)
    pids = [robot.nodes[n].process.pid for n in NODES[1:]]
    frames = len(robot.truth)
    before_s = np.array(list(map(_busy_s, pids)))
    time.sleep(span_s)
    busy_s = list(map(_busy_s, pids)) - before_s
    frames = len(robot.truth) - frames
    shares = (f"{each / span_s:.1%}" for each in busy_s)
    return [*shares, round(frames / span_s), f"{busy_s.sum() / frames / sift_s:.2f}"]


def memory(quick: bool) -> None:
    """Look after look with 1080p streaming in, and the mosaic read as RViz would read it."""
    minutes = 2 if quick else 10
    rng = np.random.default_rng(0)
    with _robot({"size": _FULL_HD}) as robot:
        for kind, topic in ((Image, "mosaic"), (PointCloud2, "mosaic_cloud")):
            robot.sandbox.node.create_subscription(kind, topic, lambda _: None, qos.LATCHED)
        robot.calibrate()

        def rows() -> Iterator[list[object]]:
            began_s = time.monotonic()
            looks = 0
            for minute in range(1, minutes + 1):
                while time.monotonic() - began_s < 60 * minute:
                    left, up = rng.uniform(-1, 1, 2) * (0.6, 0.25)
                    looks += robot.look(kind=LookAt.Request.DIRECTION, x=1.0, y=left, z=up).moves
                yield [minute, looks, *(_own_mb(robot.nodes[n].process.pid) for n in NODES[1:])]

        print_table("Each node's own memory, MB", ["minute", "looks", *NODES[1:]], rows())


def _print_waits(title: str, waits_ms: Mapping[str, list[float]]) -> None:
    rows = [
        [name, len(waits), f"{np.median(waits):.1f}", f"{max(waits):.1f}"]
        for name, waits in waits_ms.items()
        if waits
    ]
    print_table(title, ["request", "count", "median, ms", "longest, ms"], rows)


@contextmanager
def _robot(simulator: Mapping[str, Any], on_bus: bool = False) -> Iterator[SimulatedRobot]:
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as sandbox:
        planner = {"max_speed_rad_s": 2.1}
        remap = {"simulator": {"joint_trajectory": "horn_trajectory"}} if on_bus else None
        if on_bus:
            for node in ("servo_emulator", "dynamixel_driver"):
                sandbox.start(node, port=Path(folder, "port"))
        depth = {"depth_topic": "depth/image_raw"} if simulator.get("depth") else {}
        robot = SimulatedRobot(
            sandbox, "", remap, simulator=simulator, image_subscriber=depth, saccade_planner=planner
        )
        robot.wait_until_at_rest()
        yield robot


def _busy_s(pid: int) -> float:
    """In user and in system mode, by all threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _own_mb(pid: int) -> int:
    """Resident, without the libraries and the shared memory that it maps."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1024
