"""Calling a service from within a request's steps, which must never block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from learn_to_look.control.requests import Ending, Status, Steps
from learn_to_look.nodes.common.clock import Stopwatch

_REPEAT_S = 1.0  # an answer to a new client may get lost


@dataclass(frozen=True)
class Asker:
    """It calls `step` when an answer has come. `silence` says what it means if none does."""

    client: Any
    stopwatch: Stopwatch
    step: Callable[[], None]
    timeout_s: float
    silence: str

    def ask(self, request: Any, repeats: bool = True) -> Steps[Any]:
        asked: list[Any] = []
        began_s = self.stopwatch.now_s()
        try:
            while not (answered := [future for future in asked if future.done()]):
                waited_s = self.stopwatch.now_s() - began_s
                if waited_s > self.timeout_s:
                    raise Ending(Status.FAULT, self.silence)
                if not asked or (repeats and waited_s >= len(asked) * _REPEAT_S):
                    asked.append(self.client.call_async(request))
                    asked[-1].add_done_callback(lambda _: self.step())
                yield
        finally:
            for future in asked:
                self.client.remove_pending_request(future)
        return answered[0].result()
