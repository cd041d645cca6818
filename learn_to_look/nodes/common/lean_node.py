"""A node that costs less to wake."""

from typing import Any

from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks  # whose own module was renamed after Humble


class LeanNode(Node):
    """Its publishers do not watch for readers whose QoS does not match. Each reader logs that.

    rclpy lists every such watch twice for each callback, which took a twentieth of the nodes'
    processor time while following.
    """

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        options["event_callbacks"] = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options)
