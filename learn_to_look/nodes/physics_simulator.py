"""A robot in MuJoCo, behind the simulator's topics."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from learn_to_look_interfaces.msg import HeadTruth
from rclpy.node import Node
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray, Header, String
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.description.urdf import Urdf
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.messages import (
    floats,
    image_message,
    transform_message,
    waypoints_of,
)
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.running import StartError, run

_JOINT_PERIOD_S = 1 / 30  # as Stretch's driver reports
_TF_PERIOD_S = 0.1


@dataclass(frozen=True)
class Parameters:
    robot: str = parameter(
        "stretch", "Stretch's head, or a made-up arm.", choices=("stretch", "arm")
    )
    seed: int = parameter(0, "Of the errors of assembly, and the noise.", between=(0, 2**31 - 1))
    frame_rate_hz: float = parameter(15.0, "Frames a second, at most.", between=(1, 120))
    tf: bool = parameter(False, "Publish the URDF's links on TF, so that RViz can draw them.")


class PhysicsSimulator(Node):
    """Steps the physics, and renders on a thread of its own so that commands do not wait."""

    def __init__(self) -> None:
        super().__init__("physics_simulator")
        parameters = declare(self, Parameters)
        self._stopwatch = Stopwatch(self)
        self._rendering = ThreadPoolExecutor(1)
        try:
            from learn_to_look.simulator.physics import builds, camera, robot

            build = builds.BUILDS[parameters.robot]
            self._joints = build.joints
            self._frame_id = build.camera_frame
            self._robot = robot.PhysicsRobot(parameters.seed, build)
            making = self._rendering.submit(camera.PhysicsCamera, self._robot, parameters.seed)
            self._camera = making.result()
        except (ImportError, AttributeError) as error:  # PyOpenGL raises the second for no library
            raise StartError(
                "the physics needs the extra `physics` and software OpenGL (on Debian and Ubuntu,"
                f" libosmesa6): {error}"
            ) from error
        self._exposure: Future[None] | None = None
        self._frames = self.create_publisher(Image, "image_raw", qos.NEWEST)
        self._states = self.create_publisher(JointState, "joint_states", qos.EVENTS)
        self._truth = self.create_publisher(HeadTruth, "head_truth", qos.EVENTS)
        description = self.create_publisher(String, "robot_description", qos.LATCHED)
        description.publish(String(data=self._robot.urdf))
        self.create_subscription(
            JointTrajectory, "joint_trajectory", self._on_trajectory, qos.EVENTS
        )
        self.create_subscription(Float64MultiArray, "commands", self._on_positions, qos.EVENTS)
        self.create_timer(_JOINT_PERIOD_S, self._publish_joints)
        self.create_timer(1 / parameters.frame_rate_hz, self._expose)
        if parameters.tf:
            import tf2_ros  # which a machine may lack

            self._urdf = Urdf(self._robot.urdf)
            self._broadcaster = tf2_ros.TransformBroadcaster(self)
            self.create_timer(_TF_PERIOD_S, self._publish_links)

    def destroy_node(self) -> None:
        self._rendering.submit(self._camera.close)
        self._rendering.shutdown()
        super().destroy_node()

    def _on_trajectory(self, trajectory: JointTrajectory) -> None:
        now_s = self._stopwatch.now_s()
        times_s, postures = waypoints_of(trajectory, self._joints, self._robot.set_points(np.inf))
        if postures:
            self._robot.follow(times_s, postures, now_s)

    def _on_positions(self, command: Float64MultiArray) -> None:
        if len(command.data) == len(self._joints) and np.isfinite(command.data).all():
            self._robot.follow([0.0], [command.data], self._stopwatch.now_s())

    def _advance(self, frame_id: str = "") -> Header:
        """Steps the physics up to the present, and returns a header with that time."""
        self._robot.advance(self._stopwatch.now_s())
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame_id)

    def _publish_joints(self) -> None:
        header = self._advance()
        positions = floats(self._robot.encoders)
        self._states.publish(JointState(header=header, name=self._joints, position=positions))

    def _publish_links(self) -> None:
        """Does what robot_state_publisher would. Joints that are not simulated stand at zero."""
        stamp = self._advance().stamp
        angles = dict(zip(self._joints, self._robot.encoders, strict=True))
        transforms = []
        for joint in self._urdf.joints.values():
            pose = joint.origin @ joint.motion(angles.get(joint.name, 0))
            header = Header(stamp=stamp, frame_id=joint.parent)
            transforms.append(transform_message(pose, header, joint.child))
        self._broadcaster.sendTransform(transforms)

    def _expose(self) -> None:
        """Starts to render a frame, unless the last one is still being rendered."""
        if self._exposure:
            if not self._exposure.done():
                return
            self._exposure.result()  # or an error in it would pass unseen
        header = self._advance(self._frame_id)
        self._exposure = self._rendering.submit(self._publish_frame, header, self._robot.angles)

    def _publish_frame(self, header: Header, angles: Array) -> None:
        frame = self._camera.photograph(angles)
        self._truth.publish(HeadTruth(header=header, exposed=header.stamp, angles=floats(angles)))
        self._frames.publish(image_message(frame, header))


def main() -> None:
    run(PhysicsSimulator)


if __name__ == "__main__":
    main()
