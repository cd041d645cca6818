"""The three nodes in one process, for a small computer. With --simulate, the simulator too."""

import sys

from learn_to_look.nodes.common.running import run
from learn_to_look.nodes.estimator.node import Estimator
from learn_to_look.nodes.image_subscriber import ImageSubscriber
from learn_to_look.nodes.saccade_planner.node import SaccadePlanner
from learn_to_look.nodes.simulator import Simulator


def main() -> None:
    simulator = [Simulator] if "--simulate" in sys.argv[1:] else []
    # The simulator comes first, since the others may wait for its URDF.
    run(*simulator, ImageSubscriber, Estimator, SaccadePlanner)


if __name__ == "__main__":
    main()
