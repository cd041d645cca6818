"""The qualities of service of this package's topics."""

from collections.abc import Iterable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

EVENTS = QoSProfile(depth=20)
"""Reliable and queued: each message matters."""

NEWEST = QoSProfile(depth=1)
"""Reliable, but a slow reader skips to the newest message."""

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""A state: a reader that starts later still gets it."""

LATCHED_EVENTS = QoSProfile(depth=20, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""For reading a state of which no change may be skipped."""

ANY_PUBLISHER = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For reading small messages of other people's nodes: best effort matches every publisher."""

ANY_PUBLISHER_NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Best effort, where only the newest message counts."""

HISTORY = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Best effort, for a stream that is read only now and then: it holds two seconds at 50 Hz."""

SERVICES = QoSProfile(depth=1000)
"""For services and their clients: the usual queue of 10 drops calls that come all at once."""


def camera_reliability(publishers: Iterable[Any]) -> ReliabilityPolicy:
    """Returns the reliability with which to read the frames of these publishers.

    Best effort can lose every large frame, but a reliable reader hears no best-effort camera.
    """
    offered = {publisher.qos_profile.reliability for publisher in publishers}
    if ReliabilityPolicy.BEST_EFFORT in offered:
        return ReliabilityPolicy.BEST_EFFORT
    return ReliabilityPolicy.RELIABLE
