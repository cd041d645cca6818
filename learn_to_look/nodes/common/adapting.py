"""Converts geometry messages to arrays, and lets a coroutine pause without blocking its node."""

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future
from scipy.spatial.transform import Rotation

from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import rigid

_TICK_S = 0.01  # below the period of most TF publishers


def vector_of(message: Point | Vector3) -> Array:
    return np.array([message.x, message.y, message.z])


def rotation_of(message: Quaternion) -> Array:
    """Returns the 3x3 rotation matrix."""
    return np.asarray(Rotation.from_quat([message.x, message.y, message.z, message.w]).as_matrix())


def transform_of(message: Pose) -> Array:
    """Returns the 4x4 transform."""
    return rigid(rotation_of(message.orientation), vector_of(message.position))


class Ticker:
    """A timer that coroutines can await."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._waiting: list[Future] = []
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_TICK_S, self._wake, ReentrantCallbackGroup(), steady)

    async def tick(self) -> None:
        """Lets the node's other callbacks run for a moment of wall time."""
        future = Future(executor=self._node.executor)
        self._waiting.append(future)
        if self._timer.is_canceled():
            self._timer.reset()
        await future

    def _wake(self) -> None:
        self._timer.cancel()  # so that an idle node costs nothing
        waiting = self._waiting
        self._waiting = []
        for future in waiting:
            future.set_result(None)
