"""Serves `check_pictures`: tests the URDF and the calibration on moves that were not learned."""

from __future__ import annotations

import math
from collections import deque
from pathlib import Path

from learn_to_look_interfaces.msg import HeadCommand, Prediction
from learn_to_look_interfaces.srv import CheckPictures
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from learn_to_look.description.head import MOST_CAMERAS, MOST_JOINTS
from learn_to_look.estimation.results import Check
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.nodes.common.messages import floats
from learn_to_look.nodes.estimator.learners import Learners
from learn_to_look.nodes.estimator.session import Session
from learn_to_look.offline.checking import check, check_inputs, format_checks
from learn_to_look.offline.growth import Picture

_MAX_MOVES = 2 * MOST_JOINTS + 2


class Checks:
    """Keeps the pictures of a check's moves, and judges them on request."""

    def __init__(self, node: Node, session: Session, learners: Learners) -> None:
        self._session = session
        self._learners = learners
        self._move_ids: deque[int] = deque(maxlen=_MAX_MOVES)
        self._pictures: deque[tuple[int, View, Array]] = deque(maxlen=_MAX_MOVES * MOST_CAMERAS)
        group = ReentrantCallbackGroup()
        node.create_service(CheckPictures, "check_pictures", self._on_check, callback_group=group)

    def note_command(self, command: HeadCommand) -> None:
        if command.is_check:
            self._move_ids.append(command.move_id)

    def keep_if_of_check(self, move_id: int, view: View, trail: Array) -> bool:
        """Keeps the picture if its move belongs to a check, and returns whether it does."""
        if move_id not in self._move_ids:
            return False
        self._pictures.append((move_id, view, trail))
        return True

    async def _on_check(self, request: CheckPictures.Request, _: object) -> CheckPictures.Response:
        first = request.first_move_id
        pictures = [
            Picture("", view, trail) for move, view, trail in self._pictures if move >= first
        ]

        def judge() -> CheckPictures.Response:
            try:
                stated, calibration = self._learners_to_check(request.calibration_file)
                # Without a first move, the request only asks whether there is anything to check.
                checks = check(pictures, stated, calibration) if first else []
            except (ValueError, OSError) as error:
                return CheckPictures.Response(message=str(error))
            predictions = [_prediction(outcome) for outcome in checks]
            return CheckPictures.Response(
                success=True, message=format_checks(checks), predictions=predictions
            )

        return await self._session.worker.run(judge)

    def _learners_to_check(self, file: str) -> tuple[Learner, Learner | None]:
        """Returns a learner that knows only the stated URDF and lenses, and the calibration if any.

        The calibration is that of the file if one is named, or else the one in use.
        """
        current = self._session.learner
        stated = self._learners.new()
        stated.mask = current.mask
        for camera, lens in current.assumed.items():
            stated.assume(lens, camera)
        calibration = current if current.calibrated else None
        if file:
            calibration = Learner.load(Path(file).expanduser())
        check_inputs(stated, calibration)
        return stated, calibration


def _prediction(check: Check) -> Prediction:
    return Prediction(
        name=check.name,
        objection=check.objection,
        miss_px=check.miss_px,
        miss_rad=math.radians(check.miss_deg),
        misses_px=floats(check.misses_px),
    )
