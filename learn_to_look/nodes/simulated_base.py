"""The simulator's robot as a base controller and robot_state_publisher would show it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, TransformStamped, Twist
from rclpy.node import Node
from std_msgs.msg import Header, String

from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import transform_of
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.messages import pose_message, transform_message
from learn_to_look.nodes.common.running import StartError
from learn_to_look.simulator import BASE_LINK, Marker, TimedHead
from learn_to_look.simulator.chain import placed

_WORLD_FRAME = "odom"  # the room's frame, moved to where the base starts
GRIPPER_LINK = "gripper"
_T_GRIPPER_MARKER = placed((0.03, -0.02, -0.04), (0.1, -0.1, 0.4))  # which no learner is given
_PIVOT_FRAME = "head_base"  # the estimator's default base frame, where it reads no URDF
_ODOMETRY_PERIOD_S = 0.02  # diff_drive_controller's default


class SimulatedBase:
    """A base that follows `cmd_vel`, with a gripper that holds a marker at `gripper_pose`.

    `odometry` is "tf", "topic" or "none". The topics are those that tf_adapter would publish.
    """

    def __init__(
        self,
        node: Node,
        stopwatch: Stopwatch,
        head: TimedHead,
        joints: Sequence[str],
        odometry: str,
    ) -> None:
        self._clock = node.get_clock()
        self._stopwatch = stopwatch
        self._head = head
        self._T_odom_room = np.linalg.inv(head.head.base_pose)
        self._links = head.head.chain.links
        self._published_truth = np.zeros((4, 4))
        self._truth = node.create_publisher(PoseStamped, "base_truth", qos.LATCHED_EVENTS)
        description = node.create_publisher(String, "robot_description", qos.LATCHED)
        description.publish(String(data=head.head.urdf(joints)))
        node.create_subscription(Twist, "cmd_vel", self._on_velocity, qos.EVENTS)
        self._T_base_gripper: Array | None = None
        node.create_subscription(PoseStamped, "gripper_pose", self._on_gripper, qos.EVENTS)
        if odometry == "topic":
            self._frame_poses = node.create_publisher(PoseStamped, "frame_poses", qos.EVENTS)
            self._poses = node.create_publisher(PoseStamped, "base_pose", qos.EVENTS)
            node.create_timer(_ODOMETRY_PERIOD_S, self._publish_pose)
        if odometry == "tf":
            self._start_tf(node)

    def publish_truth(self, T_room_base: Array, exposed: Any) -> None:
        """Publishes the base's true pose in a frame, if it has moved since the frame before."""
        if (T_room_base != self._published_truth).any():
            self._published_truth = T_room_base
            header = Header(stamp=exposed, frame_id="room")
            self._truth.publish(PoseStamped(header=header, pose=pose_message(T_room_base)))

    def _on_velocity(self, twist: Twist) -> None:
        velocity = twist.linear.x, twist.linear.y, twist.angular.z
        if all(map(math.isfinite, velocity)):
            self._head.roll(*velocity, self._stopwatch.now_s())

    def _on_gripper(self, message: PoseStamped) -> None:
        self._T_base_gripper = transform_of(message.pose)
        self._head.head.markers = [Marker(self._T_base_gripper @ _T_GRIPPER_MARKER)]

    def _start_tf(self, node: Node) -> None:
        try:
            import tf2_ros  # which a machine may lack, and the simulator needs for nothing else
        except ImportError as error:
            raise StartError(f"parameter 'odometry' is 'tf', but {error}") from error
        fixed = [self._transform(BASE_LINK, _PIVOT_FRAME, placed(self._links[0].xyz))]
        fixed += [
            self._transform(link.parent, link.name, link.pose(()))
            for link in self._links
            if link.servo is None
        ]
        tf2_ros.StaticTransformBroadcaster(node).sendTransform(fixed)
        self._broadcaster = tf2_ros.TransformBroadcaster(node)
        node.create_timer(_ODOMETRY_PERIOD_S, self._broadcast)

    def _odometry(self) -> Array:
        """Returns T_odom_base."""
        return np.asarray(self._T_odom_room @ self._head.base_pose(self._stopwatch.now_s()))

    def _publish_pose(self) -> None:
        header = Header(stamp=self._clock.now().to_msg(), frame_id=_WORLD_FRAME)
        self._poses.publish(PoseStamped(header=header, pose=pose_message(self._odometry())))
        if self._T_base_gripper is not None:
            header.frame_id = GRIPPER_LINK
            pose = pose_message(np.linalg.inv(self._T_base_gripper))
            self._frame_poses.publish(PoseStamped(header=header, pose=pose))

    def _broadcast(self) -> None:
        shafts = self._head.shafts(self._stopwatch.now_s())
        moving = [self._transform(_WORLD_FRAME, BASE_LINK, self._odometry())]
        moving += [
            self._transform(link.parent, link.name, link.pose(shafts))
            for link in self._links
            if link.servo is not None
        ]
        if self._T_base_gripper is not None:
            moving.append(self._transform(BASE_LINK, GRIPPER_LINK, self._T_base_gripper))
        self._broadcaster.sendTransform(moving)

    def _transform(self, parent: str, child: str, T_parent_child: Array) -> TransformStamped:
        header = Header(stamp=self._clock.now().to_msg(), frame_id=parent)
        return transform_message(T_parent_child, header, child)
