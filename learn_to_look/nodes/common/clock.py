"""A node's time as plain seconds."""

from collections import deque

from builtin_interfaces.msg import Time
from rclpy.node import Node

_AGES = 100  # messages, of which at least one came without being held up
_HONEST_AGE_S = -0.02, 0.1  # of that one, if the sender's clock agrees with ours
_EARLY_SHARE = 0.25  # may seem younger still: a node hears a simulated clock late while it is busy


class Stopwatch:
    """Follows the node's clock, but not backwards: a simulator or a bag may start over."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._read_s = self._offset_s = 0.0

    def now_s(self) -> float:
        read_s: float = self._clock.now().nanoseconds / 1e9
        self._offset_s += max(self._read_s - read_s, 0.0)
        self._read_s = read_s
        return read_s + self._offset_s

    def seconds_at(self, time_ns: int) -> float:
        """What `now_s` said, or will say, when the node's clock has that time."""
        return time_ns / 1e9 + self._offset_s


class SenderClock:
    """When another node's messages were made, also if its clock is off or it stamps nothing."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.is_stamped = True
        self._stopwatch = stopwatch
        self._stamp_ns = 0
        self._ages_s: deque[float] = deque(maxlen=_AGES)

    def time_of(self, stamp: Time) -> float:
        """On the stopwatch."""
        now_s = self._stopwatch.now_s()
        stamp_ns = nanoseconds(stamp)
        self.is_stamped = stamp_ns not in (self._stamp_ns, 0)
        self._stamp_ns = stamp_ns
        stamp_s = self._stopwatch.seconds_at(stamp_ns)
        if not self.is_stamped:
            return now_s
        self._ages_s.append(now_s - stamp_s)
        age_s = min(self._ages_s)
        early = sum(each < _HONEST_AGE_S[0] for each in self._ages_s) / len(self._ages_s)
        return stamp_s if early < _EARLY_SHARE and age_s < _HONEST_AGE_S[1] else stamp_s + age_s


def clock_problem(node: Node) -> str:
    """A sentence if time has not begun, since no wait could then end."""
    if node.get_clock().now().nanoseconds:
        return ""
    return "use_sim_time is set, but nothing has published /clock"


def nanoseconds(stamp: Time) -> int:
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def stamp_at(time_ns: float) -> Time:
    """A time before the clock's start becomes that start."""
    sec, nanosec = divmod(max(int(time_ns), 0), 10**9)
    return Time(sec=sec, nanosec=nanosec)
