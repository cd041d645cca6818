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
_SAME_HEAD_M, _SAME_HEAD_RAD = 0.01, np.radians(10)
_ANY_LIMITS = [(-1.0, 1.0)]  # the planner tells the real ones, before the first frame


class Learners:
    """With `camera_frame`, making this waits for the robot's URDF."""

    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._model = parameters.model
        self._settings = parameters.settings()
        self._base_frame = parameters.base_frame
        self._described: HeadDescription | None = None
        if parameters.camera_frame:
            self._described = read_description(
                node, parameters.camera_frame, parameters.joints, _ANY_LIMITS, parameters.flange
            )
        self.camera_count = len(self._described.cameras) if self._described else 1

    def new(self) -> Learner:
        if not (head := self._described):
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
        learner = Learner.load(path, settings=self._settings)
        if learner.model != self._model:
            raise ValueError(f"{path} is of the {learner.model} model")
        try:
            self._check_description(learner)
        except ValueError as error:
            raise ValueError(f"{path} does not fit this robot: {error}") from error
        return learner

    def calibrated_urdf(self, learner: Learner, joints: Sequence[str]) -> str:
        """The robot's present text, whose other parts may be newer than the calibration."""
        if not learner.calibrated:
            raise ValueError("the head is not calibrated yet")
        if not learner.description:
            return learner.own_urdf(joints, self._base_frame)
        head = self._described or learner.description
        return head.corrected(head.corrections_to(learner.calibrated_urdf()))

    def _check_description(self, learner: Learner) -> None:
        head = self._described
        saved = learner.description
        if saved:
            urdf = Urdf(saved.text)
            between = set(urdf.path(saved.mount_link)) ^ set(urdf.path(saved.base_link))
            if moving := sorted(joint.name for joint in between if joint.type != "fixed"):
                raise ValueError(
                    f"it takes '{moving[0]}' to stand still: use base_link='{saved.mount_link}'"
                )
        if head is None:
            if saved and saved.cameras[1:]:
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


def _is_near(head: HeadDescription, text: str) -> bool:
    corrections = head.corrections_to(text)
    shift_m = np.linalg.norm(corrections[:, :3, 3], axis=-1).max()
    turn_rad = np.linalg.norm(log(corrections[:, :3, :3]), axis=-1).max()
    return bool(shift_m < _SAME_HEAD_M and turn_rad < _SAME_HEAD_RAD)
