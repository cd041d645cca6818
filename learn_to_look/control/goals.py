"""The head's moves as the goals of a FollowJointTrajectory server, at the rate that it takes.

A server's success is not believed, since Stretch's and TIAGo's report it half a radian from the
goal. The joints and the pictures say when the head has arrived.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from learn_to_look.control.actuators import Actuator, Command
from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.ramps import STEP_S

STRETCH_PERIOD_S = 0.22  # its server rejects a goal within 0.2 s of an active one

_RETRY_S = 0.04  # after a goal that reached the server too soon
_SLOWEST_RAD_S = 0.05  # two units of a Dynamixel's speed, of which zero means unlimited
_ERRORS = {  # control_msgs/action/FollowJointTrajectory
    -1: "found the goal invalid, or gave way to another",
    -2: "does not take these joints",
    -3: "found the goal too old",
    -4: "gave up, since a joint strayed from its path: is something in its way?",
    -5: "gave up, since a joint did not arrive: is something in its way?",
}


class _Server(Protocol):
    """An action server's proxy. It reports back by `Goals.note_answer` and `Goals.note_result`."""

    def send_goal(self, command: Command) -> None: ...

    def cancel_goal(self) -> None:
        """Cancels the last goal."""


class Goals(Actuator):
    """An actuator that sends goals at least `period_s` apart. Each pre-empts the one before."""

    needs_steps = True

    def __init__(self, server: _Server, name: str, period_s: float) -> None:
        self.name = name
        self._server = server
        self._period_s = period_s
        self._waiting: Command | None = None
        self._active: Command | None = None
        self._accepted_s = -math.inf

    def send(self, command: Command, now_s: float) -> None:
        self.failure = ""
        self._waiting = command
        if command.is_hold and self._active and now_s < self.free_s:
            self._server.cancel_goal()  # once that goal has ended, the server takes the hold
        self.step(now_s)

    def step(self, now_s: float) -> bool:
        command = self._waiting
        if command and (now_s >= self.free_s or (command.is_hold and not self._active)):
            self._waiting = None
            self._active = command
            self.free_s = now_s + self._period_s
            self._server.send_goal(command)
        return self._waiting is not None or now_s < self.free_s  # it may yet be rejected

    def note_answer(self, command: Command, is_accepted: bool, now_s: float) -> None:
        """Records whether the server accepted a goal.

        A rejection soon after an accepted goal is put down to the rate, and the goal is retried.
        """
        if is_accepted:
            self._accepted_s = now_s
        elif now_s - self._accepted_s >= 2 * self._period_s:
            self.failure = (
                f"{self.name} rejected the goal: its log says why. If it limits the rate of"
                " goals, set goal_period_s"
            )
            if command is self._active:
                self._active = None
        elif command is self._active:
            if self._waiting is None:
                self._waiting = command
            self.free_s = now_s + _RETRY_S

    def note_result(self, command: Command, code: int, text: str, is_cancelled: bool) -> None:
        """Records a goal's result, unless a newer command replaces that goal."""
        if command is not self._active:
            return
        self._active = None
        if self._waiting:
            return
        if is_cancelled:
            self.failure = f"another node cancelled the head's goal at {self.name}"
        elif code:
            cause = _ERRORS.get(code, f"ended the goal with the code {code}")
            detail = f" ({text})" if text else ""
            self.failure = f"{self.name} {cause}{detail}"


def cruising_speeds(command: Command) -> Array:
    """Returns each joint's speed, for a server that takes one posture and ramps there by itself."""
    trajectory = command.trajectory
    distances = np.abs(trajectory.postures[-1] - command.position)
    needed = distances / max(trajectory.duration_s - STEP_S, STEP_S)  # braking loses a step
    return np.asarray(np.minimum(np.maximum(needed, _SLOWEST_RAD_S), command.caps.speeds_rad_s))
