"""What protects a servo from an obstacle: noticing a stall, and resting after an overload."""

import math
from collections import deque

from learn_to_look.hardware.models import Model
from learn_to_look.hardware.servo import Motion

STALL_RAD = 0.05  # nearer to its goal than this, a joint has arrived
_STALL_S = 0.4  # without progress: longer than a loaded servo takes to get going
_PROGRESS_TICKS = 2  # more than an encoder jitters
_REST_S = 2.0  # for whatever overloaded it to go away
_REVIVALS, _REVIVAL_WINDOW_S = 3, 600.0  # more than that is no accident


class StallDetector:
    """Judges by progress and not by a deadline, which a stream of goals would keep renewing."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.arrived = True  # and then a push from outside is no stall
        self.way = 0  # the sign of the travel that is left
        self._furthest = 0
        self._since = 0.0

    def stalled(self, motion: Motion, now: float) -> bool:
        model = self._model
        short = motion.command.goal - motion.position
        self.arrived |= abs(short) * model.tick_rad <= STALL_RAD
        way = 0 if self.arrived else 1 if short > 0 else -1
        if not way or way != self.way or way * (motion.position - self._furthest) > _PROGRESS_TICKS:
            self.way = way
            self._furthest = motion.position
            self._since = now
            return False
        tick_s = model.tick_rad / (motion.command.speed * model.speed_unit_rad_s)
        return now - self._since > _STALL_S + 2 * _PROGRESS_TICKS * tick_s


class Revivals:
    """An overloaded servo gets another try, but only when rested, and not time after time."""

    def __init__(self) -> None:
        self._times = deque([-math.inf] * _REVIVALS, maxlen=_REVIVALS)
        self._resting_since = math.inf
        self.causes: set[str] = set()  # of this shutdown: an older servo forgets them as it cools

    def allowed(self, now: float) -> bool:
        return self.causes == {"overload"} and now - self._times[0] >= _REVIVAL_WINDOW_S

    def take(self, now: float) -> bool:
        """Whether to revive it now. The first call after `reset` starts its rest."""
        self._resting_since = min(self._resting_since, now)
        if now - self._resting_since < _REST_S:
            return False
        self._times.append(now)
        self._resting_since = math.inf
        return True

    def reset(self) -> None:
        self._resting_since = math.inf
        self.causes = set()
