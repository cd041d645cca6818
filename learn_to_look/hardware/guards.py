"""What protects a servo from an obstacle: noticing a stall, and resting after an overload."""

import math
from collections import deque

from learn_to_look.hardware.models import Model
from learn_to_look.hardware.servo import Motion

STALL_RAD = 0.05  # nearer to its goal than this, a joint has arrived
_STALL_S = 0.4  # without progress: longer than a loaded servo takes to get going
_PROGRESS_TICKS = 2  # more than an encoder jitters
_REST_S = 2.0  # for whatever overloaded it to go away
_MAX_RECOVERIES = 3  # within the window: more overloads than that are no accident
_RECOVERY_WINDOW_S = 600.0


class StallDetector:
    """A detector of a joint that has stopped short of its goal.

    It judges by progress and not by a deadline, which a stream of goals would keep renewing.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self.arrived = True  # once it has, a push from outside is no stall
        self.direction = 0  # the sign of the travel that is left
        self._furthest_tick = 0
        self._progressed_at = 0.0

    def stalled(self, motion: Motion, now: float) -> bool:
        """Takes in a reading, and returns whether the joint has made no progress for too long."""
        model = self._model
        remaining_ticks = motion.command.goal - motion.position
        if abs(remaining_ticks) * model.tick_rad <= STALL_RAD:
            self.arrived = True
        if self.arrived:
            direction = 0
        elif remaining_ticks > 0:
            direction = 1
        else:
            direction = -1
        progress_ticks = direction * (motion.position - self._furthest_tick)
        if direction == 0 or direction != self.direction or progress_ticks > _PROGRESS_TICKS:
            self.direction = direction
            self._furthest_tick = motion.position
            self._progressed_at = now
            return False
        # A slow move takes a while to show any progress, so it gets twice that time on top.
        tick_s = model.tick_rad / (motion.command.speed * model.speed_unit_rad_s)
        return now - self._progressed_at > _STALL_S + 2 * _PROGRESS_TICKS * tick_s


class RecoveryPolicy:
    """The rule for restarting a servo: only after an overload and a rest, and not too often."""

    def __init__(self) -> None:
        self._recovered_at = deque([-math.inf] * _MAX_RECOVERIES, maxlen=_MAX_RECOVERIES)
        self._resting_since = math.inf
        self.causes: set[str] = set()  # of this shutdown: an older servo forgets them as it cools

    def allowed(self, now: float) -> bool:
        """Returns whether overload is the only cause, and there have been few recoveries lately."""
        return self.causes == {"overload"} and now - self._recovered_at[0] >= _RECOVERY_WINDOW_S

    def claim_attempt(self, now: float) -> bool:
        """Returns whether the servo has rested enough, and if so counts a recovery.

        The first call after `reset` or after a recovery starts the rest.
        """
        self._resting_since = min(self._resting_since, now)
        if now - self._resting_since < _REST_S:
            return False
        self._recovered_at.append(now)
        self._resting_since = math.inf
        return True

    def reset(self) -> None:
        """Forgets the present shutdown, but not the earlier recoveries."""
        self._resting_since = math.inf
        self.causes = set()
