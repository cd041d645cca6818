"""The command that finds a robot's head in ROS."""

from argparse import Namespace

from learn_to_look.cli.live import open_terminal
from learn_to_look.control.discovery import launch_lines


def discover(_: Namespace) -> None:
    """Prints what the ROS graph holds of a head, and the command that would launch for it."""
    with open_terminal() as terminal:
        from learn_to_look.nodes.surveying import survey  # which needs ROS, as the terminal does

        found = survey(terminal.node, terminal.wait)
    print(*found.lines(), sep="\n")
    lines = launch_lines(found)
    print("Launch with:" if len(lines) == 1 else "Launch with the line for the head's camera:")
    print(*lines, sep="\n")
