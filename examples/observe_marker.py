"""Teaches the head where it sits on the robot, from a marker whose place TF knows.

Fix the marker to the gripper, and give it a TF frame. A detector publishes
geometry_msgs/PointStamped on `detection`: x and y are the marker's column and row, and the header
is the image's. Then hold the gripper still at six places, near and far, left and right.

    python3 examples/observe_marker.py --ros-args -p marker_frame:=gripper_marker
"""

import math
import time
from contextlib import suppress

import rclpy
from geometry_msgs.msg import PointStamped
from learn_to_look_interfaces.srv import ObservePoint
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Header

STILL_PX = 1.5  # from one detection to the next: the arm has stopped
NEW_PLACE_PX = 20.0  # from the last point that was learned: the same again teaches nothing
PAUSE_S = 1.0  # between two requests


class ObserveMarker(Node):
    """Calls `observe_point` whenever the marker has come to rest in a new place."""

    def __init__(self) -> None:
        super().__init__("observe_marker")
        self._frame = self.declare_parameter("marker_frame", "gripper_marker").value
        self._client = self.create_client(ObservePoint, "observe_point")
        self._seen = (math.inf, math.inf)  # the pixel of the last detection
        self._learned = (math.inf, math.inf)  # and of the last one that was learned
        self._points = 0
        self._asked_s = -math.inf
        self.create_subscription(
            PointStamped, "detection", self._on_detection, qos_profile_sensor_data
        )

    def _on_detection(self, detection: PointStamped) -> None:
        pixel = (detection.point.x, detection.point.y)
        before = self._seen
        self._seen = pixel
        if math.dist(pixel, before) > STILL_PX or math.dist(pixel, self._learned) < NEW_PLACE_PX:
            return
        if time.monotonic() - self._asked_s < PAUSE_S or not self._client.service_is_ready():
            return
        self._asked_s = time.monotonic()
        # The marker is at the origin of its own frame, so the request's point stays zero.
        header = Header(stamp=detection.header.stamp, frame_id=self._frame)
        asked = self._client.call_async(ObservePoint.Request(header=header, u=pixel[0], v=pixel[1]))
        asked.add_done_callback(lambda answered: self._on_answer(pixel, answered.result()))

    def _on_answer(self, pixel: tuple[float, float], answer: ObservePoint.Response) -> None:
        if answer.success:
            self._learned = pixel
            self._points += 1
            self.get_logger().info(f"learned point {self._points}: move the marker on")
        else:
            self.get_logger().warning(answer.message)


def main() -> None:
    # With rclpy's own handler, Ctrl-C can end ROS under a wait, which then raises.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = ObserveMarker()
    with suppress(KeyboardInterrupt):
        while True:
            rclpy.spin_once(node, timeout_sec=0.1)


if __name__ == "__main__":
    main()
