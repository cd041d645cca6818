"""Makes the learner that the parameters ask for, and loads only those that fit them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rclpy.node import Node

from learn_to_look.description import HeadDescription
from learn_to_look.description.urdf import Urdf
from learn_to_look.geometry.rotations import log
from learn_to_look.learner import Learner
from learn_to_look.nodes.common.robot_description import read_description
from learn_to_look.nodes.estimator.parameters import Parameters

# A URDF that is this near a calibration describes the same head: five sigmas of a usual assembly.
_SAME_HEAD_M = 0.01
_SAME_HEAD_RAD = np.radians(10)
_PLACEHOLDER_LIMITS = [(-1.0, 1.0)]  # the planner sends the real ones, before the first frame


class Learners:
    """A factory of learners. With `camera_frame`, its constructor waits for the robot's URDF."""

    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._model = parameters.model
        self._settings = parameters.settings()
        self._base_frame = parameters.base_frame
        self._described: HeadDescription | None = None
        if parameters.camera_frame:
            self._described = read_description(
                node,
                parameters.camera_frame,
                parameters.joints,
                _PLACEHOLDER_LIMITS,
                parameters.flange,
            )
        self.camera_count = len(self._described.cameras) if self._described else 1

    def new(self) -> Learner:
        """Returns a learner that has learned nothing yet."""
        head = self._described
        if not head:
            return Learner(self._model, settings=self._settings)
        return Learner.from_urdf(
            head.text,
            head.joints,
            head.cameras,
            head.limits,
            base_link=head.base_link,
            settings=self._settings,
        )

    def load(self, path: Path) -> Learner:
        """Loads a learner. Raises ValueError if it is of another model or another robot."""
        learner = Learner.load(path, settings=self._settings)
        if learner.model != self._model:
            raise ValueError(f"{path} is of the {learner.model} model")
        try:
            self._check_description(learner)
        except ValueError as error:
            raise ValueError(f"{path} does not fit this robot: {error}") from error
        return learner

    def calibrated_urdf(self, learner: Learner, joints: Sequence[str]) -> str:
        """Returns the robot's current URDF with the head corrected, or a new one if it has none.

        The URDF that was saved with the calibration may be out of date in its other parts.
        """
        if not learner.calibrated:
            raise ValueError("the head is not calibrated yet")
        if not learner.description:
            return learner.own_urdf(joints, self._base_frame)
        head = self._described or learner.description
        return head.corrected(head.corrections_to(learner.calibrated_urdf()))

    def _check_description(self, learner: Learner) -> None:
        """Raises ValueError unless the learner's URDF describes the same head as the robot's."""
        head = self._described
        saved = learner.description
        if saved:
            _check_mount_is_fixed(saved)
        if head is None:
            if saved and len(saved.cameras) > 1:
                raise ValueError(
                    f"it is of several cameras: set camera_frame to {','.join(saved.cameras)}"
                )
            return
        if saved is None:
            raise ValueError("it was learned without a URDF, and camera_frame is set")
        if (saved.cameras, saved.joints) != (head.cameras, head.joints):
            raise ValueError(f"it is of {list(saved.cameras)} on the joints {list(saved.joints)}")
        if not (_is_near(head, saved.text) or _is_near(head, learner.calibrated_urdf())):
            raise ValueError("the URDF now has the head or its camera in another place")


def _check_mount_is_fixed(head: HeadDescription) -> None:
    """Raises ValueError if a joint can move between the base link and the head's mount."""
    urdf = Urdf(head.text)
    between = set(urdf.path(head.mount_link)) ^ set(urdf.path(head.base_link))
    moving = [joint.name for joint in between if joint.type != "fixed"]
    if moving:
        raise ValueError(
            f"it takes '{min(moving)}' to stand still: use base_link='{head.mount_link}'"
        )


def _is_near(head: HeadDescription, urdf_text: str) -> bool:
    """Returns whether that URDF has all the head's origins nearly where `head` has them."""
    corrections = head.corrections_to(urdf_text)
    shift_m = np.linalg.norm(corrections[:, :3, 3], axis=-1).max()
    turn_rad = np.linalg.norm(log(corrections[:, :3, :3]), axis=-1).max()
    return bool(shift_m < _SAME_HEAD_M and turn_rad < _SAME_HEAD_RAD)
