"""Keeps whatever a detector finds in the middle of the picture.

The detector publishes geometry_msgs/PointStamped on `detection`: x and y are the pixel's column
and row, and the header is the image's. That header lets the head resolve the pixel where it was
looking at the time, so a slow detector causes no overshoot.

    python3 examples/follow_detector.py --ros-args --remap detection:=/faces/centre
"""

import signal
import threading

import rclpy
from geometry_msgs.msg import PointStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions

from learn_to_look.nodes.client import HeadClient


def main() -> None:
    # With rclpy's handler or Python's, Ctrl-C can strike within a call to ROS, which then raises.
    interrupted = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("follow_detector")
    with HeadClient(node.get_namespace()) as head:

        def follow(detection: PointStamped) -> None:
            head.follow_pixel(detection.point.x, detection.point.y, detection.header)

        node.create_subscription(PointStamped, "detection", follow, qos_profile_sensor_data)
        while not interrupted.is_set():
            rclpy.spin_once(node, timeout_sec=0.1)


if __name__ == "__main__":
    main()
