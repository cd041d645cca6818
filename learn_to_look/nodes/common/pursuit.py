"""Tells from the planner's commands whether the head is following a target."""

import math
import time

from learn_to_look_interfaces.msg import HeadCommand

from learn_to_look.timing.moves import PURSUIT_S


class PursuitMonitor:
    """Takes a pursuit to last until another kind of command arrives, or none for `PURSUIT_S`."""

    def __init__(self) -> None:
        self._last_command_s = -math.inf

    def note_command(self, command: HeadCommand) -> None:
        self._last_command_s = time.monotonic() if command.is_pursuit else -math.inf

    @property
    def is_active(self) -> bool:
        return time.monotonic() - self._last_command_s < PURSUIT_S
