"""A group of joints of Interbotix's xs_sdk, as on a LoCoBot or a turret."""

from __future__ import annotations

from collections.abc import Sequence

from interbotix_xs_msgs.msg import JointGroupCommand
from interbotix_xs_msgs.srv import RobotInfo
from rclpy.node import Node

from learn_to_look.control.actuators import SetPointStream, in_order, wrong_group
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.inquiry import Inquiry, interbotix_info_service

_RENEWAL_S = 2.0  # any node may change the group's mode


class JointGroup(SetPointStream):
    """An actuator that streams set-points to one of the SDK's groups.

    The message holds bare numbers, so the SDK is asked for the group's joints and mode.
    """

    def __init__(self, node: Node, joints: Sequence[str], group: str) -> None:
        super().__init__(self._publish_set_points)
        self._node = node
        self._joints = joints
        self._group = group
        self._publisher = node.create_publisher(
            JointGroupCommand, "commands/joint_group", qos.EVENTS
        )
        self._service = interbotix_info_service(self._publisher.topic_name)
        self._inquiry = self._inquire()
        self._info: RobotInfo.Response | None = None

    def hindrance(self) -> str:
        if answer := self._inquiry.answer():
            self._info = answer
            if self._inquiry.age_s > _RENEWAL_S:
                self._inquiry.close()
                self._inquiry = self._inquire()
        if not self._publisher.get_subscription_count():
            return f"nothing subscribes to {self._publisher.topic_name}: is xs_sdk running?"
        if not self._info:
            return f"{self._service} has yet to name the joints of the group '{self._group}'"
        return wrong_group(self._group, self._info.mode, self._info.joint_names, self._joints)

    def _inquire(self) -> Inquiry:
        return Inquiry(self._node, RobotInfo, self._service, cmd_type="group", name=self._group)

    def _publish_set_points(self, posture: Array) -> None:
        if self._info and not self.hindrance():
            set_points = in_order(posture, self._joints, self._info.joint_names)
            self._publisher.publish(JointGroupCommand(name=self._group, cmd=set_points))
