"""`python -m benchmark [--quick] [SECTION ...]`. All figures are simulated."""

import argparse
import importlib
import os
from collections.abc import Callable

# Sections are imported when they run: numpy must load after the thread count is set, and only
# those of the nodes need ROS.
_SECTIONS = {
    "aim": "aiming:aim",
    "robots": "aiming:robots",
    "outlines": "outlines:outlines",
    "methods": "methods:methods",
    "cost": "methods:cost",
    "speed": "speed:speed",
    "endurance": "speed:endurance",
    "driving": "speed:driving",
    "replay": "speed:replay",
    "policies": "exploring:policies",
    "recovery": "changes:recovery",
    "alarms": "changes:alarms",
    "checks": "checks:checks",
    "wrists": "wrists:wrists",
    "pursuit": "pursuit:pursuit",
    "search": "searching:search",
    "crossings": "searching:crossings",
    "ros_processor": "ros_nodes:processor",
    "ros_busy": "ros_nodes:busy",
    "ros_timing": "ros_nodes:timing",
    "ros_latency": "ros_nodes:latency",
    "ros_memory": "ros_nodes:memory",
    "ros_driving": "ros_robot:driving",
    "ros_holding": "ros_robot:holding",
    "ros_gripper": "ros_robot:gripper",
    "ros_eyes": "ros_robot:eyes",
    "ros_stereo": "ros_robot:stereo",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(_SECTIONS))
    parser.add_argument("--quick", action="store_true", help="fewer heads and shorter runs")
    options = parser.parse_args()
    for name in options.sections:
        if name not in _SECTIONS:
            parser.error(f"no section is called {name}; there are {', '.join(_SECTIONS)}")

    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    importlib.import_module("cv2").setNumThreads(1)
    print("All figures are simulated. docs/benchmarks.md gives the method.")
    for name in options.sections or _SECTIONS:
        module, function = _SECTIONS[name].split(":")
        section: Callable[[bool], None]
        section = getattr(importlib.import_module(f"benchmark.{module}"), function)
        print(f"\n## {name}", flush=True)
        section(options.quick)


if __name__ == "__main__":
    main()
