"""The qualities of service of this package's topics."""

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
"""The same, where only the newest message counts."""

HISTORY = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
"""The same, for a stream that is read only now and then: it holds two seconds at 50 Hz."""

SERVICES = QoSProfile(depth=1000)
"""For services and their clients: the usual queue of 10 drops calls that come all at once."""
