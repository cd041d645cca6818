"""The planner's status on /diagnostics."""

import math

from learn_to_look.control.arbiter import Arbiter
from learn_to_look.control.requests import Ending, Status
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.diagnostics import ERROR, OK, STOPPED, WARN, WARNING_S, Health

_MOST_BEHIND_S = 0.03  # a frame: a face that sways is then missed by a third more
_HARMLESS = (Status.REACHED, Status.UNVERIFIED, Status.PLANNED, Status.PREEMPTED, Status.STOPPED)


class HealthMonitor:
    """The planner's health, including a recent warning that had no other way to the user."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._warning = ""
        self._warned_s = -math.inf

    def note_ending(self, ending: Ending) -> None:
        """Takes the answer to a request whose sender cannot be answered, and warns of a failure."""
        if ending.status not in _HARMLESS:
            self._warn(ending.message, self._stopwatch.now_s())

    def check(self, arbiter: Arbiter) -> Health:
        """Returns the most serious problem, or else the present activity."""
        state = arbiter.state
        head = state.head
        behind_s = state.pace.behind_s(state.now_s)
        if behind_s > _MOST_BEHIND_S:
            self._warn(
                f"following is {1e3 * behind_s:.0f} ms behind its best: the computer is too busy",
                state.now_s,
            )
        values: dict[str, object] = {
            "joints' lag, s": f"{head.joints.lag_s:.3f}",
            "speed caps, rad/s": head.caps.speeds_rad_s.round(3).tolist(),
            "detections' offset, s": f"{state.stamps.offset_s:.3f}",
            "behind, s": f"{behind_s:.3f}",
        }
        if head.limits is not None:
            values["limits"] = head.free_limits.round(3).tolist()

        if hindrance := state.hindrance():
            return Health(ERROR, hindrance, values)
        if arbiter.stopped:
            return Health(WARN, STOPPED, values)
        if state.now_s - self._warned_s < WARNING_S:
            return Health(WARN, self._warning, values)
        known = state.known
        if problem := known.obstacle or known.fault:
            return Health(WARN, problem, values)
        if not known.belief.calibrated and arbiter.activity == "idle":
            return Health(WARN, "idle, and not calibrated: send a calibrate goal", values)
        if head.limits is not None and (head.free_limits != head.limits).any():
            return Health(WARN, "keeping away from where a joint stalled, until resume", values)
        return Health(OK, arbiter.activity, values)

    def _warn(self, message: str, now_s: float) -> None:
        self._warning = message
        self._warned_s = now_s
