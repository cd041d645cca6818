"""Keeps the pictures of a check's moves from the learner, and judges them when it is asked to."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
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
from learn_to_look.nodes.estimator.worker import Worker
from learn_to_look.offline.checking import check, check_inputs, lines_of
from learn_to_look.offline.growth import Picture

_MOST_MOVES = 2 * MOST_JOINTS + 2


class Checks:
    def __init__(
        self, node: Node, worker: Worker, learners: Learners, learner: Callable[[], Learner]
    ) -> None:
        self._worker = worker
        self._learners = learners
        self._learner = learner
        self._move_ids: deque[int] = deque(maxlen=_MOST_MOVES)
        self._pictures: deque[tuple[int, View, Array]] = deque(maxlen=_MOST_MOVES * MOST_CAMERAS)
        group = ReentrantCallbackGroup()
        node.create_service(CheckPictures, "check_pictures", self._on_check, callback_group=group)

    def note_command(self, command: HeadCommand) -> None:
        if command.is_check:
            self._move_ids.append(command.move_id)

    def takes(self, move_id: int, view: View, trail: Array) -> bool:
        """Whether that move is a check's, whose picture it then keeps."""
        if move_id in self._move_ids:
            self._pictures.append((move_id, view, trail))
        return move_id in self._move_ids

    async def _on_check(self, request: CheckPictures.Request, _: object) -> CheckPictures.Response:
        first = request.first_move_id
        pictures = [
            Picture("", view, trail) for move, view, trail in self._pictures if move >= first
        ]

        def judge() -> CheckPictures.Response:
            try:
                told, calibration = self._claimants(request.calibration_file)
                checks = check(pictures, told, calibration) if first else []
            except (ValueError, OSError) as error:
                return CheckPictures.Response(message=str(error))
            predictions = list(map(_prediction, checks))
            return CheckPictures.Response(
                success=True, message=lines_of(checks), predictions=predictions
            )

        return await self._worker.run(judge)

    def _claimants(self, file: str) -> tuple[Learner, Learner | None]:
        """What the robot itself tells, and the calibration if there is one."""
        present = self._learner()
        told = self._learners.new()
        told.mask = present.mask
        for camera, lens in present.assumed.items():
            told.assume(lens, camera)
        calibration = present if present.calibrated else None
        if file:
            calibration = Learner.load(Path(file).expanduser())
        check_inputs(told, calibration)
        return told, calibration


def _prediction(check: Check) -> Prediction:
    return Prediction(
        name=check.name,
        objection=check.objection,
        miss_px=check.miss_px,
        miss_rad=math.radians(check.miss_deg),
        misses_px=floats(check.misses_px),
    )
