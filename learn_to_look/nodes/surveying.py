"""Listens to a ROS graph for the parts of a head. It publishes nothing, and only asks questions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile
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

_Wait = Callable[[Callable[[], object], float], bool]  # spins until a condition or a timeout

_DISCOVERY_S = 4.0  # Fast DDS announces each node every 3 s
_LISTENING_S = 5.0  # for a message on each topic, and for each answer
_LATECOMERS_S = 1.0  # for further publishers on the same topics
_STATUS = "/_action/status"
_DEPTH_ENCODINGS = ("16UC1", "32FC1")
_RELAY = "joint_state_publisher"  # it repeats a driver's states, later


class _Endpoint(NamedTuple):
    """A place where a controller may take commands."""

    kind: str  # as in Controller
    topic: str  # or the action's name
    node_name: str  # empty if it is not known yet


def survey(node: Node, wait: _Wait) -> Survey:
    """Returns the cameras, joints, URDFs, static frames and controllers in the graph."""
    wait(lambda: False, _DISCOVERY_S)
    images = [
        topic
        for topic in _published(node, "sensor_msgs/msg/Image")
        if _base_name(topic) not in OWN_PICTURES
    ]
    states = sorted(_published(node, "sensor_msgs/msg/JointState"), key=partial(_is_relayed, node))
    urdfs = _published_as(node, "std_msgs/msg/String", "robot_description")
    statics = _published_as(node, "tf2_msgs/msg/TFMessage", "tf_static")
    first_messages: dict[str, Any] = {}
    joint_names: dict[str, list[str]] = {topic: [] for topic in states}

    def note(topic: str, message: Any) -> None:
        first_messages.setdefault(topic, message)
        if topic in joint_names:  # several drivers may share the topic
            for name in message.name:
                if name not in joint_names[topic]:
                    joint_names[topic].append(name)

    for topic in images:
        reliability = qos.camera_reliability(node.get_publishers_info_by_topic(topic))
        newest = QoSProfile(depth=1, reliability=reliability)
        node.create_subscription(Image, topic, partial(note, topic), newest)
    for topic in states:
        node.create_subscription(JointState, topic, partial(note, topic), qos.ANY_PUBLISHER)
    for topic in urdfs:
        node.create_subscription(String, topic, partial(note, topic), qos.LATCHED)
    readers = {topic: StaticFrameReader(node, topic) for topic in statics}
    found = Survey()
    found.controllers = [*_ros2_controllers(node, wait), *_interbotix_groups(node, wait)]
    wait(lambda: first_messages.keys() >= {*images, *states, *urdfs}, _LISTENING_S)
    wait(lambda: False, _LATECOMERS_S)

    for topic in images:
        if topic in first_messages and _is_usable_picture(first_messages[topic]):
            found.cameras[topic] = first_messages[topic].header.frame_id.lstrip("/")
    found.joint_states = {topic: list(names) for topic, names in joint_names.items() if names}
    found.urdfs = {topic: first_messages[topic].data for topic in urdfs if topic in first_messages}
    found.static_frames = {topic: reader.read() for topic, reader in readers.items()}
    return found


def _is_usable_picture(image: Image) -> bool:
    if image.encoding in _DEPTH_ENCODINGS:
        return False
    try:
        decode(image)
    except ValueError:
        return False
    return True


def _ros2_controllers(node: Node, wait: _Wait) -> list[Controller]:
    """Returns the controllers that take trajectories or set-points, each with its `joints`."""
    endpoints = list(_command_endpoints(node))
    node_names = {endpoint.node_name for endpoint in endpoints if endpoint.node_name}
    inquiries = {name: JointsInquiry(node, name) for name in node_names}

    def all_have_answered() -> bool:
        answers = [inquiry.joints() for inquiry in inquiries.values()]  # which asks each of them
        return None not in answers

    wait(all_have_answered, _LISTENING_S)
    controllers = []
    for kind, topic, name in endpoints:
        joints = inquiries[name].joints() if name and not name.endswith(OWN_DRIVER) else None
        if joints or kind != "forward":  # any node may take numbers
            controllers.append(Controller(kind, topic, tuple(joints or ())))
    return list(dict.fromkeys(controllers))


def _command_endpoints(node: Node) -> Iterator[_Endpoint]:
    for topic in _topics(node, "trajectory_msgs/msg/JointTrajectory"):
        for subscriber in node.get_subscriptions_info_by_topic(topic):
            yield _Endpoint("trajectory", topic, node_of(subscriber))
    for topic in _topics(node, "std_msgs/msg/Float64MultiArray"):
        for subscriber in node.get_subscriptions_info_by_topic(topic):
            yield _Endpoint("forward", topic, node_of(subscriber))
    for feedback in _topics(node, "control_msgs/action/FollowJointTrajectory_FeedbackMessage"):
        action = feedback.removesuffix("/_action/feedback")
        kind = "stretch" if "/stretch_controller/" in action else "action"
        for server in node.get_publishers_info_by_topic(action + _STATUS):
            yield _Endpoint(kind, action, node_of(server))


def _interbotix_groups(node: Node, wait: _Wait) -> Iterator[Controller]:
    """Yields a controller for each joint group of an Interbotix SDK."""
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


def _topics(node: Node, type_name: str) -> list[str]:
    return sorted(name for name, types in node.get_topic_names_and_types() if type_name in types)


def _published(node: Node, type_name: str) -> list[str]:
    return [topic for topic in _topics(node, type_name) if node.count_publishers(topic)]


def _published_as(node: Node, type_name: str, base_name: str) -> list[str]:
    """Returns the published topics of that type and name, in any namespace."""
    return [topic for topic in _published(node, type_name) if _base_name(topic) == base_name]


def _base_name(topic: str) -> str:
    return topic.rpartition("/")[2]


def _is_relayed(node: Node, topic: str) -> bool:
    publishers = node.get_publishers_info_by_topic(topic)
    return any(publisher.node_name == _RELAY for publisher in publishers)
