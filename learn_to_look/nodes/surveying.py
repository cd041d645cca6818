"""Listens to a ROS graph for the parts of a head. It publishes nothing, and only asks questions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String

from learn_to_look.control.discovery import Controller, Survey
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.inquiry import (
    OWN_DRIVER,
    Inquiry,
    JointsInquiry,
    interbotix_info_service,
    node_of,
)
from learn_to_look.nodes.common.static_frames import StaticFrameReader
from learn_to_look.storage.encodings import OWN_PICTURES, decode

Wait = Callable[[Callable[[], object], float], bool]  # spins until a condition holds, or so long

_DISCOVERY_S = 4.0  # Fast DDS announces each node every 3 s
_LISTENING_S = 5.0  # for a message on each topic, and for each answer
_STATUS = "/_action/status"
_DEPTH_ENCODINGS = ("16UC1", "32FC1")
_RELAY = "joint_state_publisher"  # it repeats a driver's states, later


def survey(node: Node, wait: Wait) -> Survey:
    wait(bool, _DISCOVERY_S)
    found = Survey()
    firsts = dict[str, Any]()
    images = [t for t in _published(node, "sensor_msgs/msg/Image") if _last(t) not in OWN_PICTURES]
    states = sorted(_published(node, "sensor_msgs/msg/JointState"), key=partial(_is_relayed, node))
    urdfs = [t for t in _published(node, "std_msgs/msg/String") if _last(t) == "robot_description"]
    statics = [t for t in _published(node, "tf2_msgs/msg/TFMessage") if _last(t) == "tf_static"]
    names: dict[str, dict[str, None]] = {topic: {} for topic in states}

    def note(topic: str, message: Any) -> None:
        firsts.setdefault(topic, message)
        if topic in names:  # several drivers may share the topic
            names[topic].update(dict.fromkeys(message.name))

    for topic in images:
        node.create_subscription(Image, topic, partial(note, topic), _as_offered(node, topic))
    for topic in states:
        node.create_subscription(JointState, topic, partial(note, topic), qos.ANY_PUBLISHER)
    for topic in urdfs:
        node.create_subscription(String, topic, partial(note, topic), qos.LATCHED)
    readers = {topic: StaticFrameReader(node, topic) for topic in statics}
    found.controllers = [*_ros2_controllers(node, wait), *_interbotix_groups(node, wait)]
    wait(lambda: firsts.keys() >= {*images, *states, *urdfs}, _LISTENING_S)
    wait(bool, 1.0)

    for topic in (each for each in images if each in firsts):
        with suppress(ValueError):
            if firsts[topic].encoding not in _DEPTH_ENCODINGS:
                decode(firsts[topic])
                found.cameras[topic] = firsts[topic].header.frame_id.lstrip("/")
    found.joint_states = {topic: list(heard) for topic, heard in names.items() if heard}
    found.urdfs = {topic: firsts[topic].data for topic in urdfs if topic in firsts}
    found.static_frames = {topic: reader.read() for topic, reader in readers.items()}
    return found


def _ros2_controllers(node: Node, wait: Wait) -> list[Controller]:
    """Those that take trajectories or set-points, with their parameter `joints`."""
    endpoints = []
    for topic in _topics(node, "trajectory_msgs/msg/JointTrajectory"):
        endpoints += [("trajectory", topic, e) for e in node.get_subscriptions_info_by_topic(topic)]
    for topic in _topics(node, "std_msgs/msg/Float64MultiArray"):
        endpoints += [("forward", topic, e) for e in node.get_subscriptions_info_by_topic(topic)]
    for feedback in _topics(node, "control_msgs/action/FollowJointTrajectory_FeedbackMessage"):
        action = feedback.removesuffix("/_action/feedback")
        kind = "stretch" if "/stretch_controller/" in action else "action"
        endpoints += [
            (kind, action, e) for e in node.get_publishers_info_by_topic(action + _STATUS)
        ]
    nodes = {node_of(endpoint) for *_, endpoint in endpoints} - {""}
    inquiries = {name: JointsInquiry(node, name) for name in nodes}
    wait(lambda: None not in [each.joints() for each in inquiries.values()], _LISTENING_S)
    controllers = []
    for kind, topic, endpoint in endpoints:
        name = node_of(endpoint)
        joints = inquiries[name].joints() if name and not name.endswith(OWN_DRIVER) else None
        if joints or kind != "forward":  # any node may take numbers
            controllers.append(Controller(kind, topic, tuple(joints or ())))
    return list(dict.fromkeys(controllers))


def _interbotix_groups(node: Node, wait: Wait) -> Iterator[Controller]:
    for topic in _topics(node, "interbotix_xs_msgs/msg/JointGroupCommand"):
        try:
            from interbotix_xs_msgs.srv import RobotInfo
        except ModuleNotFoundError as error:
            raise ValueError(f"to ask {topic} for its joints, source {error.name}") from error

        def ask(group: str, topic: str = topic) -> Any:
            service = interbotix_info_service(topic)
            inquiry = Inquiry(node, RobotInfo, service, cmd_type="group", name=group)
            wait(inquiry.answer, _LISTENING_S)
            return inquiry.answer() or RobotInfo.Response()

        for group in ask("all").name:
            if group != "all":
                yield Controller("interbotix", topic, tuple(ask(group).joint_names), group)


def _topics(node: Node, kind: str) -> list[str]:
    return sorted(name for name, kinds in node.get_topic_names_and_types() if kind in kinds)


def _published(node: Node, kind: str) -> list[str]:
    return [topic for topic in _topics(node, kind) if node.count_publishers(topic)]


def _last(topic: str) -> str:
    return topic.rpartition("/")[2]


def _is_relayed(node: Node, topic: str) -> bool:
    return any(each.node_name == _RELAY for each in node.get_publishers_info_by_topic(topic))


def _as_offered(node: Node, topic: str) -> QoSProfile:
    """Best effort can lose every large frame, and reliable hears no best-effort camera."""
    offered = {each.qos_profile.reliability for each in node.get_publishers_info_by_topic(topic)}
    return qos.ANY_PUBLISHER_NEWEST if ReliabilityPolicy.BEST_EFFORT in offered else qos.NEWEST
