"""Runs slow work on a thread of its own, so that the node goes on answering."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future as Work
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from rclpy.node import Node
from rclpy.task import Future

_T = TypeVar("_T")


class Worker:
    """A thread that runs one job at a time, and hands each result back to the node's thread.

    Only the node's thread starts jobs, and it leaves the learner alone while one runs, so no lock
    is needed. `before` is called on the node's thread ahead of each job.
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

    def start(
        self, job: Callable[[], _T], on_done: Callable[[_T], None], wait_s: float = 0
    ) -> Work[_T]:
        """Starts a job, and waits up to `wait_s` for it. The worker must be idle.

        `on_done` gets the job's result on the node's thread, before any other job can start. For a
        job that ends within `wait_s`, that has happened when this returns.
        """
        assert not self.busy
        self._before()
        work = self._thread.submit(job)
        self._job = (work, on_done)
        work.add_done_callback(lambda _: self._ended.trigger())
        if wait_s and wait([work], wait_s).done:
            self._finish()
        return work

    async def idle(self) -> None:
        """Waits until no job runs. Until its next `await`, the caller may then use the learner."""
        while self.busy:
            await self._end_of_job()

    async def run(
        self, job: Callable[[], _T], on_done: Callable[[_T], None] = lambda _: None
    ) -> _T:
        """Runs a job as soon as the worker is idle, and returns its result."""
        await self.idle()
        work = self.start(job, on_done)
        await self._end_of_job()
        return work.result()

    def close(self) -> None:
        """Finishes all jobs, without resuming the coroutines that await them."""
        self._waiting.clear()
        while self._job:  # whose end may start another
            work, _ = self._job
            wait([work])
            self._finish()
        self._thread.shutdown()

    def _end_of_job(self) -> Future:
        future = Future(executor=self._node.executor)
        self._waiting.append(future)
        return future

    def _finish(self) -> None:
        if self._job is None:
            return
        work, on_done = self._job
        if not work.done():
            return
        self._job = None
        waiting = self._waiting
        self._waiting = []
        on_done(work.result())
        for future in waiting:
            future.set_result(None)
