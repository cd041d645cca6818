"""Asks the estimator for its verdict on the moves of a check."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from learn_to_look_interfaces.srv import CheckPictures
from rclpy.node import Node

from learn_to_look.control.requests import Ending, Status, Steps
from learn_to_look.nodes.common.clock import Stopwatch

_TIMEOUT_S = 60.0  # a gross mistake takes several fits, on a small and busy computer
_REPEAT_S = 1.0  # an answer to a new client may get lost


class Judge:
    """`predictions` are those of the last verdict."""

    def __init__(self, node: Node, stopwatch: Stopwatch, step: Callable[[], None]) -> None:
        self._client = node.create_client(CheckPictures, "check_pictures")
        self._stopwatch, self._step = stopwatch, step
        self.predictions: list[Any] = []

    def ask(self, calibration_file: str, first_move_id: int) -> Steps[Ending]:
        """Only the first question of a check, which is quick to answer, is ever repeated."""
        request = CheckPictures.Request(
            first_move_id=first_move_id, calibration_file=calibration_file
        )
        asked: list[Any] = []
        began_s = self._stopwatch.now_s()
        try:
            while not (answered := [future for future in asked if future.done()]):
                waited_s = self._stopwatch.now_s() - began_s
                if waited_s > _TIMEOUT_S:
                    raise Ending(Status.FAULT, "the estimator does not answer")
                if not asked or (not first_move_id and waited_s >= len(asked) * _REPEAT_S):
                    asked.append(self._client.call_async(request))
                    asked[-1].add_done_callback(lambda _: self._step())
                yield
        finally:
            for future in asked:
                self._client.remove_pending_request(future)
        if not (answer := answered[0].result()).success:
            raise Ending(Status.INVALID, answer.message)
        self.predictions = list(answer.predictions)
        fails = any(each.objection for each in self.predictions[-1:])
        return Ending(Status.MISSED if fails else Status.REACHED, answer.message)
