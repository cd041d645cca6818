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
from learn_to_look_interfaces.action import Calibrate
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

from benchmark.common import print_table, rms, sift_seconds
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.testing.sandbox import Sandbox
from learn_to_look.testing.simulated_robot import NODES, SimulatedRobot

_FULL_HD = (1920, 1080)
_MEASURED_NODES = NODES[1:]  # all but the simulator


def timing(quick: bool) -> None:
    """Times a calibration from nothing at 120 degrees a second, with stamps that are 0.7 s off."""

    header = [
        "camera's delay, ms",
        "with transport, ms",
        "learned, ms",
        "calibration, s",
        "moving frames learned",
    ]
    delays_s = (0.4,) if quick else (0.03, 0.1, 0.2, 0.4)
    print_table("The time course", header, map(_timing_row, delays_s))


def _timing_row(delay_s: float) -> list[object]:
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
        moving = {nanoseconds(truth.header.stamp) for truth in robot.truth if truth.in_motion}
        learned = [nanoseconds(energy.header.stamp) for energy in energies if energy.learned]
        learned_in_motion = [stamp for stamp in learned if stamp in moving]
        learned_s = timings[-1].delay_s
        true_s = learned_s + np.median(lags_ns[-15:]) / 1e9
        delays_ms = [f"{1e3 * seconds:.0f}" for seconds in (delay_s, true_s, learned_s)]
        return [*delays_ms, took, len(learned_in_motion)]


def _note_lag(robot: SimulatedRobot, lags_ns: list[int], observation: HeadFrame) -> None:
    """Appends how much later than the truth a frame is believed to have been exposed."""
    for truth in robot.truth[-10:]:
        if truth.header.stamp == observation.header.stamp:
            lags_ns.append(nanoseconds(observation.exposed) - nanoseconds(truth.exposed))


def latency(quick: bool) -> None:
    """Measures how soon a request reaches the planner's command, and a servo."""
    _latency_to_command(quick)
    _latency_to_servo(quick)


def _latency_to_command(quick: bool) -> None:
    """Times a request until the planner stamps its command, with 1080p streaming in."""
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
        slow = {"kind": LookAt.Request.DIRECTION, "x": 1.0, "y": 0.5, "max_speed_rad_s": 0.05}
        for _ in range(20 if quick else 100):
            u, v = (rng.uniform(0.3, 0.7, 2) * _FULL_HD).tolist()
            measure("look_at", ask, LookAt, "look_at", x=u, y=v)
            time.sleep(rng.uniform(0, 0.2))
        for _ in range(3 if quick else 10):
            robot.look(kind=LookAt.Request.DIRECTION, x=1.0)
            ask(LookAt, "look_at", **slow)
            time.sleep(rng.uniform(0.5, 0.7))
            measure("stop", ask, Trigger, "stop")
            robot.call(Trigger, "resume")
            goal = robot.start_calibration(kind=Calibrate.Goal.MOSAIC, max_speed_rad_s=0.05)
            time.sleep(rng.uniform(1.5, 1.7))
            measure("cancel", goal.cancel_goal_async)
        rate = (len(robot.truth) - frames) / (time.monotonic() - began_s)
    _print_waits(f"Request to command, with 1080p at {rate:.0f} Hz", waits_ms)


def _latency_to_servo(quick: bool) -> None:
    """Times a request until an emulated servo at 57,600 baud has taken its new goal."""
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
            if name == "stop":
                robot.call(Trigger, "stop")
            else:
                goal.cancel_goal_async()
            robot.sandbox.wait_until(turned_s.copy, "the halt")
            robot.call(Trigger, "resume")
            return 1e3 * (turned_s[0] - asked_s)

        count = 3 if quick else 15
        waits_ms = {}
        for name in ("stop", "cancel"):
            waits_ms[name] = [wait_ms(name) for _ in range(count)]
        _print_waits("Request to servo", waits_ms)


def processor(quick: bool) -> None:
    """Measures each node's processor time on VGA at 30 Hz: at rest, following, and with depth."""
    span_s = 5 if quick else 20
    with _robot({}) as robot:
        robot.calibrate()
        rows = [["at rest", *_shares(robot, span_s)]]
        _follow_a_face(robot)
        rows.append(["following", *_shares(robot, span_s)])
    with _robot({"depth": True}) as robot:
        robot.calibrate()
        rows.append(["at rest, with depth", *_shares(robot, span_s)])
    header = ["head               ", *_MEASURED_NODES, "frames a second", "SIFT times a frame"]
    print_table("Shares of one core", header, rows)


def busy(quick: bool) -> None:
    """Measures following while other processes spin, at 320x240 so that the simulator keeps up."""
    span_s = 8 if quick else 25
    with _robot({"size": (320, 240)}) as robot:
        robot.calibrate()
        misses_deg = _follow_a_face(robot)
        reports = robot.sandbox.listen(DiagnosticArray, "/diagnostics")

        def row(spinners: int) -> list[object]:
            with ExitStack() as cleanup:
                for _ in range(spinners):
                    spinner = robot.sandbox.run(["sh", "-c", "while true; do :; done"])
                    cleanup.callback(spinner.kill)
                time.sleep(2)
                frames = len(misses_deg)
                heard = len(reports)
                time.sleep(span_s)
            statuses = [report.status[0] for report in reports[heard:]]
            own = [status for status in statuses if status.name == "/saccade_planner"]
            values = [pair for status in own for pair in status.values]
            behind_s = [float(pair.value) for pair in values if pair.key == "behind, s"]
            return [
                spinners,
                f"{rms(misses_deg[frames:]):.2f}",
                f"{1e3 * np.mean(behind_s):.0f}",
                f"{np.mean(['behind' in status.message for status in own]):.0%}",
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
    """Returns each node's share of a core, the frame rate, and the SIFT times for a frame."""
    sift_s = np.median([sift_seconds(robot.head.capture()) for _ in range(9)])
    time.sleep(3)
    pids = _pids(robot)
    frames_before = len(robot.truth)
    before_s = np.array([_busy_s(pid) for pid in pids])
    time.sleep(span_s)
    busy_s = np.array([_busy_s(pid) for pid in pids]) - before_s
    frames = len(robot.truth) - frames_before
    shares = (f"{seconds / span_s:.1%}" for seconds in busy_s)
    return [*shares, round(frames / span_s), f"{busy_s.sum() / frames / sift_s:.2f}"]


def memory(quick: bool) -> None:
    """Measures each node's memory over many looks at 1080p, with the mosaic read as by RViz."""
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
                yield [minute, looks, *(_own_mb(pid) for pid in _pids(robot))]

        print_table("Each node's own memory, MB", ["minute", "looks", *_MEASURED_NODES], rows())


def _print_waits(title: str, waits_ms: Mapping[str, list[float]]) -> None:
    rows = [
        [name, len(waits), f"{np.median(waits):.1f}", f"{max(waits):.1f}"]
        for name, waits in waits_ms.items()
        if waits
    ]
    print_table(title, ["request", "count", "median, ms", "longest, ms"], rows)


@contextmanager
def _robot(simulator: Mapping[str, Any], on_bus: bool = False) -> Iterator[SimulatedRobot]:
    """Yields a robot at rest with these simulator parameters, on emulated servos if `on_bus`."""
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


def _pids(robot: SimulatedRobot) -> list[int]:
    return [robot.nodes[name].process.pid for name in _MEASURED_NODES]


def _busy_s(pid: int) -> float:
    """Returns a process's processor time, in user and in system mode, over all threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = fields[11:13]  # utime and stime in proc(5)
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def _own_mb(pid: int) -> int:
    """Returns a process's resident memory, without the libraries and shared memory it maps."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) // 1024
