"""Finds out which joints a command would reach, before any is sent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node

from learn_to_look.control.actuators import wrong_joints
from learn_to_look.nodes.common.inquiry import OWN_DRIVER, JointsInquiry, node_of

_RECHECK_S = 0.1  # between two looks at the graph
_TIMEOUT_S = 3.0  # a node that has not answered by then offers no parameters


class Controllers:
    """The nodes that would take the commands. Those with no parameter `joints` are trusted.

    `endpoints` lists their publishers or subscribers, and `absence` is the message if it is empty.
    """

    def __init__(
        self, node: Node, joints: Sequence[str], endpoints: Callable[[], list[Any]], absence: str
    ) -> None:
        self.order = list(joints)  # as the controller lists them
        self._node = node
        self._joints = joints
        self._endpoints = endpoints
        self._absence = absence
        self._inquiries: dict[bytes, JointsInquiry] = {}  # by endpoint: a controller may restart
        self._hindrance = absence
        self._checked_s = -math.inf

    def hindrance(self) -> str:
        """Returns a sentence if nothing listens or the wrong joints would move, or else ""."""
        if time.monotonic() - self._checked_s > _RECHECK_S:
            self._hindrance = self._check()
            self._checked_s = time.monotonic()
        return self._hindrance

    def _check(self) -> str:
        nodes = {bytes(info.endpoint_gid): node_of(info) for info in self._endpoints()}
        for gone in self._inquiries.keys() - nodes.keys():
            self._inquiries.pop(gone).close()
        any_has_answered = False
        for endpoint, name in nodes.items():
            its_joints = self._joints_of(endpoint, name)
            if its_joints is None:
                continue
            any_has_answered = True
            if its_joints:
                if problem := wrong_joints(name, its_joints, self._joints):
                    return problem
                self.order = its_joints
        if any_has_answered:
            return ""
        return "the controller has yet to name its joints" if nodes else self._absence

    def _joints_of(self, endpoint: bytes, name: str) -> list[str] | None:
        """Returns a node's joints: None while they are unknown, and none if it is to be trusted."""
        if not name:
            return None
        if name.endswith(OWN_DRIVER):
            return []
        if endpoint not in self._inquiries:
            self._inquiries[endpoint] = JointsInquiry(self._node, name)
        inquiry = self._inquiries[endpoint]
        joints = inquiry.joints()
        return [] if joints is None and inquiry.age_s > _TIMEOUT_S else joints


def subscribers_to(node: Node, publisher: Any, joints: Sequence[str]) -> Controllers:
    """Returns the controllers that subscribe to the publisher's topic."""
    topic = publisher.topic_name

    def subscribers() -> list[Any]:
        is_matched = publisher.get_subscription_count()
        return list(node.get_subscriptions_info_by_topic(topic)) if is_matched else []

    absence = f"nothing subscribes to {topic}: is the head's driver running?"
    return Controllers(node, joints, subscribers, absence)
