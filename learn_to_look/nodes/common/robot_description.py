"""The head as the robot's URDF describes it, read from the latched `robot_description`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from rclpy.node import Node
from std_msgs.msg import String

from learn_to_look.description import HeadDescription
from learn_to_look.description.flange import with_cameras
from learn_to_look.description.urdf import Urdf, names_in
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.polling import Polled
from learn_to_look.nodes.common.running import ENDING, StartError
from learn_to_look.nodes.common.static_frames import StaticFrameReader
from learn_to_look.planning.limits import finite_limits

_POLL_S = 0.05
_DISCOVERY_S = 3.0  # a publisher that runs has been heard by then, so the wait is worth a warning
_DRIVER_S = 15.0  # for a camera's driver that is launched with us to publish its frames


def read_description(
    node: Node,
    camera_frame: str,
    joints: Sequence[str] = (),
    limits: ArrayLike | None = None,
    flange: str = "",
) -> HeadDescription:
    """Waits for the URDF, and returns the head in it. Any problem raises a StartError.

    The head's base is the link that carries it: TF has what lies below. Without `joints`, they are
    found from the URDF. One pair of `limits` stands for all joints.
    """
    text = _wait_for_text(node)
    try:
        cameras = names_in(camera_frame)
        text = _with_static_frames(node, text, cameras, flange)
        head = HeadDescription.from_urdf(text, cameras, joints or None, limits=limits)
        # A URDF calls many a joint continuous that has cables.
        limits = finite_limits(np.broadcast_to(head.limits, (len(head.joints), 2)))
        return HeadDescription.from_urdf(text, cameras, head.joints, head.mount_link, limits)
    except ValueError as error:
        raise StartError(f"robot_description: {error}") from error


def _with_static_frames(node: Node, text: str, cameras: Sequence[str], flange: str) -> str:
    """Adds the optical frames that only the camera's driver publishes, as RealSense's does.

    A camera that is joined to no link is put on the `flange`, by its root.
    """
    frames = [camera.lstrip("/") for camera in cameras]
    missing = [frame for frame in frames if frame not in Urdf(text).links]
    if not missing:
        return text
    reader = StaticFrameReader(node)
    deadline_s = time.monotonic() + _DRIVER_S

    def wait_until(condition: Callable[[str], bool], frame: str) -> None:
        while reader.is_available and not condition(frame):
            if time.monotonic() > deadline_s or ENDING.wait(_POLL_S):
                return

    def has_parent(frame: str) -> bool:
        return reader.read().root_of(frame) != frame

    def reaches_urdf(frame: str) -> bool:
        return reader.read().added_to(text, frame) != text

    for frame in missing:
        wait_until(has_parent, frame)
        if flange:
            text = with_cameras(text, flange, [reader.read().root_of(frame)])
        else:
            wait_until(reaches_urdf, frame)
        text = reader.read().added_to(text, frame)
    return text


def _wait_for_text(node: Node) -> str:
    """Returns the URDF once it arrives, and warns once if that takes long."""
    messages = Polled(node, String, "robot_description", qos.LATCHED)
    warn_at_s = time.monotonic() + _DISCOVERY_S
    has_warned = False
    while not ENDING.wait(_POLL_S):
        for message in messages:
            return str(message.data)
        if not has_warned and time.monotonic() > warn_at_s:
            has_warned = True
            node.get_logger().warning(_waiting_message(node))
    raise StartError(f"ended while {_waiting_message(node)}")


def _waiting_message(node: Node) -> str:
    topic = node.resolve_topic_name("robot_description")
    others = [
        name
        for name, _ in node.get_topic_names_and_types()
        if name.endswith("robot_description") and name != topic and node.count_publishers(name)
    ]
    if others:
        return f"waiting for the URDF on {topic}: set description_topic to {' or '.join(others)}"
    return f"waiting for the URDF on {topic}: start robot_state_publisher"
