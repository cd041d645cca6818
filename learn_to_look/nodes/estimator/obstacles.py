"""Finds obstacles: reasons why a learner cannot be used with the cameras or the planner that run.

Each function returns a sentence for the user, or "" if nothing is in the way.
"""

from __future__ import annotations

from collections.abc import Sequence

from learn_to_look_interfaces.msg import HeadCommand

from learn_to_look.estimation.view import is_resized
from learn_to_look.learner import Learner
from learn_to_look.nodes.estimator.streams import Stream


def find_obstacle(learner: Learner, streams: Sequence[Stream], command: HeadCommand | None) -> str:
    """Returns the first obstacle, with its fix."""
    if mismatch := size_mismatch(learner, streams):
        return f"{mismatch}: restore that mode, or call reset to calibrate this one"
    return _joint_mismatch(learner, command) if command else ""


def size_mismatch(learner: Learner, streams: Sequence[Stream]) -> str:
    """Names a camera whose frames have a size that the learner cannot use."""
    if not learner.size:
        return ""
    has_several = len(streams) > 1
    for stream in streams:
        learned = learner.belief.of(stream.camera).size
        sent = stream.size
        if sent is None or sent == learned:
            continue
        if has_several and not (learner.calibrated or stream.is_known):
            continue  # the learner has only guessed this camera's size
        if learner.belief.model == "spherical" and is_resized(sent, learned):
            continue  # the calibration will be rescaled
        camera = f"camera {stream.camera + 1}" if has_several else "the camera"
        return (
            f"the calibration is for frames of {learned[0]}x{learned[1]},"
            f" but {camera} sends {sent[0]}x{sent[1]}"
        )
    return ""


def _joint_mismatch(learner: Learner, command: HeadCommand) -> str:
    head = learner.description
    if head and tuple(command.joint_names) != head.joints:
        return (
            f"the planner moves {list(command.joint_names)}, but the URDF's head is"
            f" {list(head.joints)}: give both nodes the same camera_frame and joints"
        )
    if len(command.posture) != len(learner.limits):
        return (
            f"the planner moves {list(command.joint_names)}, but without a URDF a head has two"
            " joints: set camera_frame"
        )
    return ""
