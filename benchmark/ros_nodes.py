"""The nodes as processes of their own, on the wall clock, around the simulator node."""

import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import Command, FreeEnergy, MoveTiming
from learn_to_look_interfaces.srv import LookAt
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger

from benchmark.common import print_table
from learn_to_look.nodes import qos
from learn_to_look.nodes.clock import nanoseconds
from learn_to_look.nodes.sandbox import Sandbox
from learn_to_look.nodes.simulated_robot import NODES, SimulatedRobot

_FULL_HD = (1920, 1080)


def timing(quick: bool) -> None:
    """Calibration from nothing at 120 degrees a second, with stamps that are 0.7 s off."""

    def row(delay_s: float) -> list[object]:
        with _robot({"delay_s": delay_s, "stamp_offset_s": -0.7}) as robot:
            energies = robot.listen(FreeEnergy, "free_energy")
            timings = robot.listen(MoveTiming, "move_timing", qos.LATCHED)
            began_s, result = time.monotonic(), robot.calibrate()
            took = f"{time.monotonic() - began_s:.1f}" if result.success else result.message
            moving = {nanoseconds(each.header.stamp) for each in robot.truth if each.in_motion}
            bad = sum(e.learned and nanoseconds(e.header.stamp) in moving for e in energies)
            return [f"{1e3 * delay_s:.0f}", f"{1e3 * timings[-1].delay_s:.0f}", took, bad]

    header = ["delay, ms", "learned, ms", "calibration, s", "moving frames learned"]
    print_table("The time course", header, map(row, (0.4,) if quick else (0.03, 0.1, 0.2, 0.4)))


def latency(quick: bool) -> None:
    """From sending a request until the planner stamps its command, with 1080p streaming in."""
    with _robot({"size": _FULL_HD}) as robot:
        robot.calibrate()
        commands = robot.listen(Command, "command")
        rng, frames, began_s = np.random.default_rng(0), len(robot.truth), time.monotonic()
        waits_ms: dict[str, list[float]] = {"look_at": [], "stop": [], "cancel": []}

        def measure(name: str, ask: Any, *arguments: Any, **fields: Any) -> Any:
            count, asked_ns = len(commands), time.time_ns()
            answer = robot.sandbox.result(ask(*arguments, **fields))
            if len(commands) > count:
                waits_ms[name].append((nanoseconds(commands[count].header.stamp) - asked_ns) / 1e6)
            return answer

        ask, slow = robot.sandbox.call_async, {"kind": 2, "x": 1.0, "y": 0.5, "max_speed": 0.05}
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
            goal = robot.start_calibration(goal=1, max_speed=0.05)
            time.sleep(rng.uniform(1.5, 1.7))
            measure("cancel", goal.cancel_goal_async)
        rate = (len(robot.truth) - frames) / (time.monotonic() - began_s)
    rows = [
        [name, len(waits), f"{np.median(waits):.1f}", f"{max(waits):.1f}"]
        for name, waits in waits_ms.items()
        if waits
    ]
    header = ["request", "count", "median, ms", "longest, ms"]
    print_table(f"Request to command, with 1080p at {rate:.0f} Hz", header, rows)


def memory(quick: bool) -> None:
    """Look after look with 1080p streaming in, and the mosaic read as RViz would read it."""
    minutes, rng = 2 if quick else 10, np.random.default_rng(0)
    with _robot({"size": _FULL_HD}) as robot:
        for kind, topic in ((Image, "mosaic"), (PointCloud2, "mosaic_cloud")):
            robot.sandbox.node.create_subscription(kind, topic, lambda _: None, qos.LATCHED)
        robot.calibrate()

        def rows() -> Iterator[list[object]]:
            began_s, looks = time.monotonic(), 0
            for minute in range(1, minutes + 1):
                while time.monotonic() - began_s < 60 * minute:
                    left, up = rng.uniform(-1, 1, 2) * (0.6, 0.25)
                    looks += robot.look(kind=LookAt.Request.DIRECTION, x=1.0, y=left, z=up).moves
                yield [minute, looks, *(_own_mb(robot.nodes[n].process.pid) for n in NODES[1:])]

        print_table("Each node's own memory, MB", ["minute", "looks", *NODES[1:]], rows())


@contextmanager
def _robot(simulator: Mapping[str, Any]) -> Iterator[SimulatedRobot]:
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as sandbox:
        planner = {"max_speed": 2.1, "silence_s": 10.0}
        robot = SimulatedRobot(sandbox, simulator=simulator, saccade_planner=planner)
        robot.wait_until_at_rest()
        yield robot


def _own_mb(pid: int) -> int:
    """Resident, without the libraries and the shared memory that it maps."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1024
