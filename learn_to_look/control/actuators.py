"""The planner's interface to a joint controller, and the checks that all controllers share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from learn_to_look.description.urdf import listed
from learn_to_look.geometry.arrays import Array
from learn_to_look.timing.ramps import Caps
from learn_to_look.timing.trajectory import Trajectory

STREAM_PERIOD_S = 0.02  # the period of a hobby servo's pulses
_POSITION_MODES = ("position", "ext_position", "current_based_position")


@dataclass(frozen=True)
class Command:
    """The set-points of a move. `position` is where the joints should be when they begin."""

    trajectory: Trajectory
    caps: Caps
    position: Array
    is_hold: bool = False


class Actuator:
    """The link to one kind of controller. Each command replaces the one before."""

    free_s = -math.inf  # a move may begin from this time on; a hold, at any time
    needs_steps = False  # whether `step` must be called periodically after a command
    failure = ""  # the reason, once the controller has refused or aborted the last command

    def hindrance(self) -> str:
        """Returns why no command may be sent now, or "" if one may."""
        return ""

    def send(self, command: Command, now_s: float) -> None:
        raise NotImplementedError

    def step(self, now_s: float) -> bool:
        """Sends what has become due. Returns whether it needs another step in a moment."""
        return False


class SetPointStream(Actuator):
    """An actuator for a controller without times or speeds. It sends each set-point when due."""

    needs_steps = True

    def __init__(self, publish: Callable[[Array], None]) -> None:
        self._publish = publish
        self._trajectory: Trajectory | None = None

    def send(self, command: Command, now_s: float) -> None:
        is_streaming = self._trajectory is not None
        self._trajectory = command.trajectory
        if not is_streaming:
            self.step(now_s)

    def step(self, now_s: float) -> bool:
        if trajectory := self._trajectory:
            due_s = now_s + STREAM_PERIOD_S
            self._publish(trajectory.at(due_s))
            if due_s >= trajectory.times_s[-1]:
                self._trajectory = None
        return self._trajectory is not None


def wrong_joints(controller: str, its_joints: Sequence[str], joints: Sequence[str]) -> str:
    """Returns the problem if a controller does not have exactly the head's joints, or else "".

    Extra joints matter because each command replaces what all of a controller's joints were doing.
    """
    if missing := [name for name in joints if name not in its_joints]:
        return (
            f"{controller} moves {listed(its_joints)}, and not {listed(missing)}: name the head's"
            " own controller, or its joints in `joints`"
        )
    if others := [name for name in its_joints if name not in joints]:
        return (
            f"{controller} also moves {listed(others)}, which a look would halt or move: give the"
            " head a controller of its own"
        )
    return ""


def wrong_group(group: str, mode: str, its_joints: Sequence[str], joints: Sequence[str]) -> str:
    """Returns the problem if a joint group of Interbotix's SDK cannot serve the head, or else "".

    The group's mode decides whether it reads a command's numbers as angles.
    """
    if not its_joints:
        return f"xs_sdk has no group '{group}': name the head's in joint_group"
    if mode not in _POSITION_MODES:
        return (
            f"the group '{group}' is in {mode} mode, and would not read set-points as angles: set"
            " its operating_mode to position"
        )
    return wrong_joints(f"the group '{group}'", its_joints, joints)


def in_order(posture: Array, joints: Sequence[str], order: Sequence[str]) -> list[float]:
    """Returns the set-points in a controller's own order of the joints."""
    return [float(posture[joints.index(name)]) for name in order]
