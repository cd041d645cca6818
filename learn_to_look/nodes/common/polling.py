"""Subscriptions that are read when their news is needed, and never wake the node.

rclpy spends about ten times as long on waking for a small message as on taking it.
"""

from collections.abc import Iterator
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile


class _NeverServed(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Polled:
    """Iterating takes the messages that have come, oldest first. Its queue bounds their number."""

    def __init__(self, node: Node, kind: Any, topic: str, quality: QoSProfile) -> None:
        self._subscription = node.create_subscription(
            kind, topic, lambda _: None, quality, callback_group=_NeverServed()
        )

    def __iter__(self) -> Iterator[Any]:
        subscription = self._subscription
        with subscription.handle:
            while taken := subscription.handle.take_message(subscription.msg_type, False):
                yield taken[0]
