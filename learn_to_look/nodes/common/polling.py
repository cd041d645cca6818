"""Subscriptions that are read when their news is needed, and need not wake the node.

rclpy spends about ten times as long on waking for a small message as on taking it.
"""

from collections.abc import Callable, Iterator
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile


class _ServedWhile(ReentrantCallbackGroup):
    def __init__(self, condition: Callable[[], bool]) -> None:
        super().__init__()
        self._condition = condition

    def can_execute(self, entity: Any) -> bool:
        return self._condition()


class Polled:
    """Iterating takes the messages that have come, oldest first. Its queue bounds their number.

    While it is `urgent`, a message that nobody has taken goes to the `callback` at once.
    """

    def __init__(
        self,
        node: Node,
        kind: Any,
        topic: str,
        quality: QoSProfile,
        callback: Callable[[Any], None] = lambda _: None,
        urgent: Callable[[], bool] = bool,
    ) -> None:
        self._subscription = node.create_subscription(
            kind, topic, callback, quality, callback_group=_ServedWhile(urgent)
        )

    def __iter__(self) -> Iterator[Any]:
        subscription = self._subscription
        with subscription.handle:
            while taken := subscription.handle.take_message(subscription.msg_type, False):
                yield taken[0]
