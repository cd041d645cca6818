"""A node that costs less to wake."""

from typing import Any

from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks  # whose own module was renamed after Humble


class LeanNode(Node):
    """A node whose publishers have no event handlers for subscribers with incompatible QoS.

    The subscriber logs such a mismatch too. rclpy lists every event handler twice for each
    callback, which takes a twentieth of the nodes' processor time while following.
    """

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        options["event_callbacks"] = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options)
