"""Emulated servos for the real driver to talk to. Their horns turn the simulated head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from learn_to_look.hardware.bus import MAX_ID
from learn_to_look.hardware.emulator import EmulatedBus, EmulatedServo, Faults
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.diagnostics import OK, Diagnostics, Health
from learn_to_look.nodes.common.parameters import declare, parameter
from learn_to_look.nodes.common.running import StartError, run


@dataclass(frozen=True)
class Parameters:
    port: str = parameter("", "The path to create for the driver to open. Required.")
    joints: tuple[str, ...] = parameter(("pan", "tilt"), "The simulated joints that they turn.")
    ids: tuple[int, ...] = parameter((1, 2), "Each joint's servo ID.", between=(0, MAX_ID))
    servo_model: str = parameter(
        "XM430-W350", "Of all the servos, such as AX-12A, MX-28 or STS3215."
    )
    corrupt_share: float = parameter(0.0, "Of replies that are garbled.", between=(0, 1))
    late_share: float = parameter(0.0, "Of replies that come too late.", between=(0, 1))


class ServoEmulator(Node):
    """Serves an emulated servo bus on a pseudo-terminal, and publishes how its horns move."""

    def __init__(self) -> None:
        super().__init__("servo_emulator")
        parameters = declare(self, Parameters)
        if not parameters.port:
            raise StartError("parameter 'port' is required: name a path to create")
        if len(parameters.ids) != len(parameters.joints):
            raise StartError("parameter 'ids' must hold one value for each of the joints")
        try:
            servos = [
                EmulatedServo(servo_id, parameters.servo_model) for servo_id in parameters.ids
            ]
            self._horns = publish_horns(self, parameters.joints, servos)
            self._bus = EmulatedBus(parameters.port, servos)
        except ValueError as error:
            raise StartError(f"parameter {error}") from error
        except OSError as error:
            raise StartError(f"parameter 'port': {error}") from error
        self._bus.faults = Faults(parameters.corrupt_share, parameters.late_share)
        Diagnostics(self, self._health)

    def destroy_node(self) -> None:
        self._bus.close()
        super().destroy_node()

    def _health(self) -> Health:
        """Reports the subscribers, since a simulator misses all moves until it is among them."""
        return Health(OK, f"followers of the horns: {self._horns.get_subscription_count()}")


def publish_horns(node: Node, joints: Sequence[str], servos: Sequence[EmulatedServo]) -> Publisher:
    """Publishes on `horn_trajectory` where and when each horn will stop, whenever that changes.

    The simulator follows that topic as it would follow the planner, so it needs no servo code.
    """
    publisher = node.create_publisher(JointTrajectory, "horn_trajectory", qos.EVENTS)

    def publish(joint: str, end_rad: float, duration_s: float) -> None:
        duration = Duration(seconds=duration_s).to_msg()
        point = JointTrajectoryPoint(positions=[end_rad], time_from_start=duration)
        publisher.publish(JointTrajectory(joint_names=[joint], points=[point]))

    for joint, servo in zip(joints, servos, strict=True):
        servo.on_move = partial(publish, joint)
    return publisher


def main() -> None:
    run(ServoEmulator)


if __name__ == "__main__":
    main()
