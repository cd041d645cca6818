"""A node's time as plain seconds."""

from collections import deque

from builtin_interfaces.msg import Time
from rclpy.node import Node

_AGE_WINDOW = 100  # messages, of which at least one came without being held up
# If the sender's clock agrees with ours, that message's age lies between these:
_MIN_AGE_S = -0.02
_MAX_AGE_S = 0.1
_EARLY_SHARE = 0.25  # may seem younger still: a node hears a simulated clock late while it is busy


class Stopwatch:
    """The node's clock in seconds, made monotonic, since a simulator or a bag may start over."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._read_s = 0.0
        self._offset_s = 0.0  # the sum of the clock's jumps backwards

    def now_s(self) -> float:
        read_s: float = self._clock.now().nanoseconds / 1e9
        self._offset_s += max(self._read_s - read_s, 0.0)
        self._read_s = read_s
        return read_s + self._offset_s

    def seconds_at(self, time_ns: int) -> float:
        """Converts a time of the node's clock to the scale of `now_s`."""
        return time_ns / 1e9 + self._offset_s


class SenderClock:
    """Estimates when another node made its messages, even if its stamps are offset or missing."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.is_stamped = True  # the last stamp was neither zero nor a repeat
        self._stopwatch = stopwatch
        self._stamp_ns = 0
        self._ages_s: deque[float] = deque(maxlen=_AGE_WINDOW)

    def time_of(self, stamp: Time) -> float:
        """Returns the stopwatch's time for the stamp of a message that has just been read."""
        now_s = self._stopwatch.now_s()
        stamp_ns = nanoseconds(stamp)
        self.is_stamped = stamp_ns not in (self._stamp_ns, 0)
        self._stamp_ns = stamp_ns
        stamp_s = self._stopwatch.seconds_at(stamp_ns)
        if not self.is_stamped:
            return now_s
        self._ages_s.append(now_s - stamp_s)
        least_age_s = min(self._ages_s)
        early_share = sum(age_s < _MIN_AGE_S for age_s in self._ages_s) / len(self._ages_s)
        clocks_agree = early_share < _EARLY_SHARE and least_age_s < _MAX_AGE_S
        return stamp_s if clocks_agree else stamp_s + least_age_s


def clock_problem(node: Node) -> str:
    """Returns a message if the clock has not started, since no wait could then end."""
    if node.get_clock().now().nanoseconds:
        return ""
    return "use_sim_time is set, but nothing has published /clock"


def nanoseconds(stamp: Time) -> int:
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def stamp_at(time_ns: float) -> Time:
    """Returns the stamp for a time. A negative time becomes zero."""
    sec, nanosec = divmod(max(int(time_ns), 0), 10**9)
    return Time(sec=sec, nanosec=nanosec)
