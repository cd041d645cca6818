"""Publishes the planner's moves for the other nodes, and its plans for display."""

from geometry_msgs.msg import PoseArray, PoseStamped
from learn_to_look_interfaces.msg import HeadCommand
from rclpy.node import Node

from learn_to_look.control.commander import Commander, Purpose
from learn_to_look.control.state import Knowledge
from learn_to_look.geometry.arrays import Array
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.messages import arrow_message, floats
from learn_to_look.timing.moves import Move


class Outputs:
    """The topics `head_command`, `intended_gaze` and `planned_poses`."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._commands = node.create_publisher(HeadCommand, "head_command", qos.LATCHED)
        self._intended = node.create_publisher(PoseStamped, "intended_gaze", qos.LATCHED)
        self._planned = node.create_publisher(PoseArray, "planned_poses", qos.LATCHED)

    @property
    def intended_gaze_has_subscribers(self) -> bool:
        return bool(self._intended.get_subscription_count())

    def publish_command(
        self, head: Commander, move: Move, tolerance_rad: float, purpose: Purpose
    ) -> None:
        """Announces a move to the other nodes. The controller gets it from the actuator."""
        assert head.limits is not None
        command = HeadCommand(
            move_id=move.id,
            joint_names=head.feedback.joints,
            start=floats(move.start),
            posture=floats(move.posture),
            trail=floats(move.trail),
            duration_s=move.duration_s,
            ramp_s=move.ramp_s,
            arrival_tolerance_rad=tolerance_rad,
            lower_limits_rad=floats(head.limits[:, 0]),
            upper_limits_rad=floats(head.limits[:, 1]),
            is_check=purpose is Purpose.CHECK,
            is_pursuit=purpose is Purpose.PURSUIT,
            is_arm=head.guard is not None,
        )
        command.header.stamp = self._clock.now().to_msg()
        self._commands.publish(command)

    def publish_intended_gaze(self, knowledge: Knowledge, move: Move) -> None:
        """Publishes the camera's expected pose at the end of the move."""
        gaze = knowledge.belief.expect(move.trail)
        pose = PoseStamped(pose=arrow_message(knowledge.belief.optical_pose(gaze)))
        pose.header.frame_id = knowledge.base_frame
        pose.header.stamp = self._clock.now().to_msg()
        self._intended.publish(pose)

    def publish_planned_poses(self, poses: list[Array], base_frame: str) -> None:
        """Publishes the camera's poses in a dry run of a calibration."""
        planned = PoseArray(poses=[arrow_message(pose) for pose in poses])
        planned.header.frame_id = base_frame
        self._planned.publish(planned)
