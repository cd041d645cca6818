"""The qualities of service of this package's topics."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

EVENTS = QoSProfile(depth=20)
"""Reliable and queued: each message matters."""

NEWEST = QoSProfile(depth=1)
"""Reliable, but a slow reader skips to the newest message."""

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""A state: a reader that starts later still gets it."""

ANY_PUBLISHER = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For reading small messages of other people's nodes: best effort matches every publisher."""
