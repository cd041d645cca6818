"""Drives the Dynamixel or Feetech servos on one serial port by JointTrajectory."""

import math
import time
from dataclasses import dataclass

from learn_to_look_interfaces.msg import JointFault
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from learn_to_look.hardware.bus import MAX_ID
from learn_to_look.hardware.driver import Driver
from learn_to_look.hardware.joint import Joint, Waypoint
from learn_to_look.hardware.problem import FaultKind, Problem
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.diagnostics import ERROR, OK, WARN, WARNING_S, Diagnostics, Health
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.running import StartError, run

_NOISY_REPLIES = 2  # bad ones between two reports


@dataclass(frozen=True)
class Parameters:
    port: str = parameter("/dev/ttyUSB0", "The serial port; /dev/serial/by-id has lasting names.")
    joints: tuple[str, ...] = parameter(("pan", "tilt"), "The name of every joint on the port.")
    ids: tuple[int, ...] = parameter((1, 2), "Each joint's servo ID.", between=(0, MAX_ID))
    baud_rate: int = parameter(0, "Of the servos; 0 finds it.", between=(0, 10_500_000))
    protocol: int = parameter(0, "Of the servos; 0 finds it.", choices=(0, 1, 2))
    lower_limits_rad: tuple[float, ...] = parameter(
        (), "One for each joint, from the servo's centre; empty: the servo's own."
    )
    upper_limits_rad: tuple[float, ...] = parameter((), "As `lower_limits_rad`.")
    max_speed_rad_s: float = parameter(2.0, "The speed cap of every joint.", between=(0.025, 20))
    hold_at_shutdown: bool = parameter(True, "Keep torque on at the end, so that nothing drops.")


class DynamixelDriver(Node):
    """Passes trajectories to the `Driver`, and publishes its joint states and faults."""

    def __init__(self) -> None:
        super().__init__("dynamixel_driver")
        parameters = declare(self, Parameters)
        self._states = self.create_publisher(JointState, "joint_states", qos.EVENTS)
        self._faults = self.create_publisher(JointFault, "joint_faults", qos.EVENTS)
        self._warning = ""
        self._warned_s = -math.inf
        self._bad_replies = 0
        try:
            self._driver = Driver(
                parameters.port,
                _joints(parameters),
                self._publish_angles,
                self._publish_problem,
                baud_rate=parameters.baud_rate,
                protocol=parameters.protocol,
                hold_at_shutdown=parameters.hold_at_shutdown,
            )
        except ValueError as error:
            raise StartError(f"parameter {error}") from error
        self.create_subscription(
            JointTrajectory, "joint_trajectory", self._on_trajectory, qos.EVENTS
        )
        Diagnostics(self, self._health)

    def destroy_node(self) -> None:
        self._driver.close()
        super().destroy_node()

    def _on_trajectory(self, trajectory: JointTrajectory) -> None:
        """Starts a trajectory at once, whatever its stamp. One with no points is a stop."""
        names = trajectory.joint_names or list(self._driver.joints)
        try:
            stop_all = dict.fromkeys(names, ())  # for a trajectory that names no joint
            self._driver.command(_plans(trajectory) or stop_all)
        except ValueError as error:
            for name in names:
                self._publish_problem(
                    Problem(name, FaultKind.REFUSED, f"trajectory refused: {error}")
                )

    def _publish_angles(self, angles_rad: dict[str, float]) -> None:
        state = JointState(name=list(angles_rad), position=list(angles_rad.values()))
        state.header.stamp = self.get_clock().now().to_msg()
        self._states.publish(state)

    def _publish_problem(self, problem: Problem) -> None:
        self._warning = f"{problem.joint}: {problem.message}"
        self._warned_s = time.monotonic()
        kind = getattr(JointFault, problem.kind.name)
        fault = JointFault(joint_name=problem.joint, kind=kind, message=problem.message)
        fault.header.stamp = self.get_clock().now().to_msg()
        self._faults.publish(fault)

    def _health(self) -> Health:
        self._driver.check()
        bus = self._driver.bus
        joints = self._driver.joints.values()
        values: dict[str, object] = {joint.name: _describe(joint) for joint in joints}
        earlier_bad_replies = self._bad_replies
        self._bad_replies = bus.bad_replies if bus else 0
        values["bad replies"] = self._bad_replies
        if faults := dict.fromkeys(joint.fault.message for joint in joints if not joint.servo):
            return Health(ERROR, "; ".join(faults), values)
        if time.monotonic() - self._warned_s < WARNING_S:
            return Health(WARN, self._warning, values)
        if alerts := [f"{joint.name}: {alert}" for joint in joints for alert in joint.alerts]:
            return Health(WARN, "a servo reports a fault; " + ", ".join(alerts), values)
        if self._bad_replies - earlier_bad_replies >= _NOISY_REPLIES:
            return Health(WARN, "replies are garbled or late, and retried: check the cable", values)
        return Health(OK, f"connected at {bus.line if bus else ''}", values)


def _joints(parameters: Parameters) -> list[Joint]:
    """Returns the joints that the parameters describe. A ValueError names a wrong parameter."""
    count = len(parameters.joints)
    lower = parameters.lower_limits_rad or (-math.inf,) * count
    upper = parameters.upper_limits_rad or (math.inf,) * count
    per_joint = {"ids": parameters.ids, "lower_limits_rad": lower, "upper_limits_rad": upper}
    for name, values in per_joint.items():
        if len(values) != count:
            raise ValueError(f"{name}: give one value for each of the {count} joints")
    rows = zip(parameters.joints, parameters.ids, lower, upper, strict=True)
    return [
        Joint(name, servo_id, (low, high), parameters.max_speed_rad_s)
        for name, servo_id, low, high in rows
    ]


def _plans(trajectory: JointTrajectory) -> dict[str, list[Waypoint]]:
    """Returns each named joint's waypoints. A ValueError says how the trajectory is malformed."""
    names = trajectory.joint_names
    plans: dict[str, list[Waypoint]] = {name: [] for name in names}
    if len(plans) < len(names):
        raise ValueError("it names a joint twice")
    for point in trajectory.points:
        if not names or len(point.positions) != len(names):
            raise ValueError("each point needs one position for each joint name")
        time_s = Duration.from_msg(point.time_from_start).nanoseconds / 1e9
        for name, position_rad in zip(names, point.positions, strict=True):
            plans[name].append(Waypoint(position_rad, time_s))
    return plans


def _describe(joint: Joint) -> str:
    if not joint.servo:
        return joint.fault.message
    low_rad, high_rad = joint.reach_rad
    return f"{joint.servo.model.name}, ID {joint.id}, {low_rad:.3f} to {high_rad:.3f} rad"


def main() -> None:
    run(DynamixelDriver)


if __name__ == "__main__":
    main()
