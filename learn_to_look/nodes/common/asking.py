"""Calls a service from within a job's steps, which must never block.

Code that is not a job, and can do without the answer for a while, uses `inquiry.py` instead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from learn_to_look.control.requests import Ending, Status, Steps
from learn_to_look.nodes.common.clock import Stopwatch

_REPEAT_S = 1.0  # an answer to a new client may get lost


@dataclass(frozen=True)
class Asker:
    """A service client for jobs. It calls `step` when an answer has come."""

    client: Any
    stopwatch: Stopwatch
    step: Callable[[], None]
    timeout_s: float
    timeout_message: str

    def ask(self, request: Any, repeats: bool = True) -> Steps[Any]:
        """Yields until there is an answer, and returns it. Raises a fault on timeout.

        With `repeats`, the request is sent again every second, and any call's answer counts.
        """
        calls: list[Any] = []
        began_s = self.stopwatch.now_s()
        try:
            while not (answered := [call for call in calls if call.done()]):
                waited_s = self.stopwatch.now_s() - began_s
                if waited_s > self.timeout_s:
                    raise Ending(Status.FAULT, self.timeout_message)
                if not calls or (repeats and waited_s >= len(calls) * _REPEAT_S):
                    call = self.client.call_async(request)
                    calls.append(call)
                    call.add_done_callback(lambda _: self.step())
                yield
        finally:
            for call in calls:
                self.client.remove_pending_request(call)
        return answered[0].result()
