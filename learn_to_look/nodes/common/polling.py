"""Subscriptions that are read when their messages are needed, and need not wake the node.

rclpy has no public way to take a message, so this uses the subscription's handle. That is worth
it: in a node with 15 services, waking for each JointState at 50 Hz took about 15 times the
processor time of taking them ten times a second.
"""

from collections.abc import Callable, Iterator
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile


class _ConditionalGroup(ReentrantCallbackGroup):
    """A callback group that the executor ignores unless a condition holds."""

    def __init__(self, condition: Callable[[], bool]) -> None:
        super().__init__()
        self._condition = condition

    def can_execute(self, entity: Any) -> bool:
        return self._condition()


class Polled:
    """A subscription whose messages wait in its queue until they are taken by iterating over it.

    They come oldest first, and the depth of the QoS profile bounds their number. While `urgent()`
    is true it is an ordinary subscription: a message wakes the node and goes to `callback`.
    """

    def __init__(
        self,
        node: Node,
        message_type: Any,
        topic: str,
        qos_profile: QoSProfile,
        callback: Callable[[Any], None] = lambda _: None,
        urgent: Callable[[], bool] = lambda: False,
    ) -> None:
        self._subscription = node.create_subscription(
            message_type, topic, callback, qos_profile, callback_group=_ConditionalGroup(urgent)
        )

    def __iter__(self) -> Iterator[Any]:
        subscription = self._subscription
        with subscription.handle:
            while taken := subscription.handle.take_message(subscription.msg_type, False):
                message, _ = taken
                yield message
