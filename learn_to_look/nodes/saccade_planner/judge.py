"""Asks the estimator for its verdict on the moves of a check."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from learn_to_look_interfaces.srv import CheckPictures
from rclpy.node import Node

from learn_to_look.control.requests import Ending, Status, Steps
from learn_to_look.nodes.common.asking import Asker
from learn_to_look.nodes.common.clock import Stopwatch

_TIMEOUT_S = 60.0  # a gross mistake takes several fits, on a small and busy computer


class Judge:
    """A client of `check_pictures`. `predictions` are those of the last verdict."""

    def __init__(self, node: Node, stopwatch: Stopwatch, step: Callable[[], None]) -> None:
        client = node.create_client(CheckPictures, "check_pictures")
        self._asker = Asker(client, stopwatch, step, _TIMEOUT_S, "the estimator does not answer")
        self.predictions: list[Any] = []

    def ask(self, calibration_file: str, first_move_id: int) -> Steps[Ending]:
        """Returns the verdict on the moves since `first_move_id`, or raises if there can be none.

        Only a check's first request, with the id 0, is ever repeated: it is quick to answer.
        """
        request = CheckPictures.Request(
            first_move_id=first_move_id, calibration_file=calibration_file
        )
        answer = yield from self._asker.ask(request, repeats=not first_move_id)
        if not answer.success:
            raise Ending(Status.INVALID, answer.message)
        self.predictions = list(answer.predictions)
        if self.predictions and self.predictions[-1].objection:
            return Ending(Status.MISSED, answer.message)
        return Ending(Status.REACHED, answer.message)
