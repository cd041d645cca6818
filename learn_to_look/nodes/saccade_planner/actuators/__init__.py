"""The controllers that the planner can command. Each is an `Actuator` on a node."""

from rclpy.node import Node

from learn_to_look.control.actuators import Actuator
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.running import StartError
from learn_to_look.nodes.saccade_planner.actuators.topics import ForwardTopic, TrajectoryTopic
from learn_to_look.nodes.saccade_planner.parameters import Parameters


def make_actuator(
    node: Node, stopwatch: Stopwatch, joints: tuple[str, ...], given: Parameters
) -> Actuator:
    """Returns the actuator that the parameter `controller` names.

    Messages that not every robot has are imported only for the controller that needs them.
    """
    if given.controller == "trajectory":
        return TrajectoryTopic(node, joints)
    if given.controller == "forward":
        return ForwardTopic(node, joints)
    try:
        if given.controller == "interbotix":
            from learn_to_look.nodes.saccade_planner.actuators.interbotix import JointGroup

            return JointGroup(node, joints, given.joint_group)
        from learn_to_look.nodes.saccade_planner.actuators.action import TrajectoryAction

        return TrajectoryAction(node, stopwatch, joints, given)
    except ModuleNotFoundError as error:
        raise StartError(
            f"controller '{given.controller}' needs the ROS package {error.name}: install it, or"
            " source the robot's workspace"
        ) from error
