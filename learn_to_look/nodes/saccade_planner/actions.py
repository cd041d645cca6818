"""Serves a ROS action by one of the planner's jobs."""

from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from learn_to_look.control.arbiter import Answer, Job
from learn_to_look.control.requests import Ending, Status

_CANCELLED = Ending(Status.STOPPED, "cancelled")


class JobServer:
    """An action server whose goals run as jobs.

    `report` makes a goal's report, which has the feedback's fields. `start` makes the job, from
    the goal, the report, a function that publishes feedback, and one that takes the ending.
    `result` turns the ending and the report into the action's result.
    """

    def __init__(
        self,
        node: Node,
        step: Callable[[], None],
        kind: Any,
        name: str,
        report: Callable[[], Any],
        start: Callable[[Any, Any, Callable[[], None], Answer], Job],
        result: Callable[[Ending, Any], Any],
    ) -> None:
        self._node = node
        self._kind = kind
        self._step = step
        self._report = report
        self._start = start
        self._result = result
        self._jobs: dict[bytes, Job] = {}
        waiting = ReentrantCallbackGroup()  # a handler that awaits must not hold up the others
        self.server = ActionServer(
            node, kind, name, self._execute, cancel_callback=self._cancel, callback_group=waiting
        )

    async def _execute(self, handle: Any) -> Any:
        key = bytes(handle.goal_id.uuid)
        report = self._report()
        ending = _CANCELLED
        ended = Future(executor=self._node.executor)

        def send_feedback() -> None:
            names = self._kind.Feedback.get_fields_and_field_types()
            fields = {name: getattr(report, name) for name in names}
            handle.publish_feedback(self._kind.Feedback(**fields))

        if not handle.is_cancel_requested:
            self._jobs[key] = self._start(handle.request, report, send_feedback, ended.set_result)
            ending = await ended
            del self._jobs[key]
        if ending.status in (Status.REACHED, Status.PLANNED):
            handle.succeed()
        elif ending is _CANCELLED:
            handle.canceled()
        else:
            handle.abort()
        return self._result(ending, report)

    def _cancel(self, handle: Any) -> CancelResponse:
        if job := self._jobs.get(bytes(handle.goal_id.uuid)):
            job.end(_CANCELLED)
            self._step()
        return CancelResponse.ACCEPT
