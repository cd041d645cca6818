"""Slow work on the learner, on a thread of its own, so that the node goes on answering."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future as Work
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from rclpy.node import Node
from rclpy.task import Future

T = TypeVar("T")


class Worker:
    """One job at a time. Only the node's thread starts jobs, and it leaves the learner alone while
    one runs, so no lock is needed. `before` is called ahead of each job.
    """

    def __init__(self, node: Node, before: Callable[[], None] = lambda: None) -> None:
        self._node = node
        self._before = before
        self._thread = ThreadPoolExecutor(1)
        self._job: tuple[Work[Any], Callable[[Any], None]] | None = None
        self._waiting: list[Future] = []
        self._ended = node.create_guard_condition(self._finish)

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(self, job: Callable[[], T], then: Callable[[T], None], wait_s: float = 0) -> Work[T]:
        """`then` gets the job's result on the node's thread, before any other job can start.

        For a job that ends within `wait_s`, that has happened when this returns.
        """
        assert not self.busy
        self._before()
        work = self._thread.submit(job)
        self._job = work, then
        work.add_done_callback(lambda _: self._ended.trigger())
        if wait_s and wait([work], wait_s).done:
            self._finish()
        return work

    async def idle(self) -> None:
        """From its return until the caller's next `await`, the learner is the caller's."""
        while self.busy:
            await self._end_of_job()

    async def run(self, job: Callable[[], T], then: Callable[[T], None] = lambda _: None) -> T:
        await self.idle()
        work = self.start(job, then)
        await self._end_of_job()
        return work.result()

    def close(self) -> None:
        self._waiting.clear()
        while self._job:  # whose end may start another
            wait([self._job[0]])
            self._finish()
        self._thread.shutdown()

    def _end_of_job(self) -> Future:
        self._waiting.append(Future(executor=self._node.executor))
        return self._waiting[-1]

    def _finish(self) -> None:
        if self._job is None or not self._job[0].done():
            return
        work, then = self._job
        self._job = None
        waiting = self._waiting
        self._waiting = []
        then(work.result())
        for future in waiting:
            future.set_result(None)
