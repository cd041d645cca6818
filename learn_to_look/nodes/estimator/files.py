"""Keeps the estimator's calibration on disk, and writes what others read of it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import Future as Work
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

from learn_to_look_interfaces.srv import UseFile
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.estimator.worker import Worker
from learn_to_look.storage import calibration
from learn_to_look.storage.camera_info import write_camera_infos
from learn_to_look.storage.files import resolved
from learn_to_look.storage.urdf import write_urdf

T = TypeVar("T")


class Owner(Protocol):
    """Whoever has the learner."""

    learner: Learner

    @property
    def mirrored(self) -> list[bool]:
        """For each camera."""

    def read(self, path: Path) -> Learner:
        """On any thread. Raises ValueError or OSError for a file that must not be used."""

    def adopt(self, learner: Learner | None) -> None:
        """None starts afresh."""

    def calibrated_urdf(self) -> str: ...


class Files:
    """Saves on a timer, on request and at the end. Files are used on a thread of their own."""

    def __init__(
        self, node: Node, owner: Owner, worker: Worker, path: Path, period_s: float
    ) -> None:
        self.path = path
        self.unsaved = False
        self.gives_way = (
            False  # to a pursuit: a save that is due then waits, for one period at most
        )
        self.problem = ""  # why the last save to `path` failed
        self._node = node
        self._owner = owner
        self._worker = worker
        self._thread = ThreadPoolExecutor(1)
        self._saving: Work[Path] | None = None
        self._due = self._is_overdue = self._announced = False
        node.create_timer(period_s, self.save_soon)
        self._offer(UseFile, "save", self._on_save)
        self._offer(UseFile, "load", self._on_load)
        self._offer(UseFile, "export_camera_info", self._on_export_lens)
        self._offer(UseFile, "export_urdf", self._on_export_urdf)
        self._offer(Trigger, "reset", self._on_reset)

    def save_soon(self) -> None:
        self._is_overdue = self._due
        self._due = True
        self.save_if_due()

    def save_if_due(self) -> None:
        """Call it when the worker has ended a job, which a save may have waited for."""
        if self.gives_way and not self._is_overdue:
            return
        if self._due and not self._worker.busy and (self._saving is None or self._saving.done()):
            self._due = self._is_overdue = False
            if self.unsaved or self.problem:
                self._saving = self._save(self.path)

    def close(self) -> None:
        if (self.unsaved or self.problem) and (error := self._save(self.path).exception()):
            self._node.get_logger().error(str(error))
        self._thread.shutdown()

    def _offer(self, kind: Any, name: str, serve: Callable[[Any], Any]) -> None:
        async def answer(request: Any, _: Any) -> Any:
            await self._worker.idle()
            try:
                return kind.Response(success=True, message=await serve(request))
            except (ValueError, OSError) as error:
                return kind.Response(message=str(error))

        group = ReentrantCallbackGroup()
        self._node.create_service(
            kind, name, answer, qos_profile=qos.SERVICES, callback_group=group
        )

    def _save(self, path: Path) -> Work[Path]:
        """Its result is the file that was written."""
        learner = self._owner.learner
        self.unsaved = self.unsaved and path != self.path
        return self._thread.submit(self._write, path, learner.snapshot(), learner.calibrated)

    def _write(self, path: Path, snapshot: Any, calibrated: bool) -> Path:
        is_own = path == self.path
        try:
            path = calibration.name_for(path, snapshot["size"]) if is_own else path
            calibration.write(path, snapshot)
        except (ValueError, OSError) as error:
            problem = f"the calibration was not saved to {path}: {error}"
            self.problem = problem if is_own else self.problem
            raise ValueError(problem) from error
        if is_own:
            if calibrated and (self.problem or not self._announced):
                self._node.get_logger().info(f"saved the calibration to {path}")
                self._announced = True
            self.problem = ""
        return path

    async def _outcome(self, work: Work[T]) -> T:
        ended = Future(executor=self._node.executor)
        work.add_done_callback(ended.set_result)
        await ended
        return work.result()

    async def _on_save(self, request: UseFile.Request) -> str:
        path = _chosen(request, self.path)
        if not self._owner.learner.fixations:
            raise ValueError("nothing has been learned yet")
        return f"saved {await self._outcome(self._save(path))}"

    async def _on_load(self, request: UseFile.Request) -> str:
        path = _chosen(request, self.path)
        learner = await self._outcome(self._thread.submit(self._owner.read, path))
        await self._worker.idle()
        self._owner.adopt(learner)
        self.unsaved = path != self.path
        self._announced = False
        self._node.get_logger().info(f"loaded {path}")
        return f"loaded {path}"

    async def _on_reset(self, _: Any) -> str:
        """The old calibration gets a name of its own, which no later save writes over."""
        learner = self._owner.learner
        kept = _dated(self.path)
        snapshot = (
            learner.snapshot() if learner.calibrated and (self.unsaved or self.problem) else None
        )
        # As the worker's job, so that nothing is learned or saved meanwhile.
        moving = self._thread.submit(self._set_aside, snapshot, kept)

        def start_over(_: object) -> None:
            if not moving.exception():
                self._owner.adopt(None)
                self.unsaved = False
                self.problem = ""
                self._announced = False

        await self._worker.run(moving.exception, start_over)
        moving.result()
        words = f"started again; to go back, load {kept}" if kept.exists() else "started again"
        self._node.get_logger().info(words)
        return words

    def _set_aside(self, snapshot: Any, kept: Path) -> None:
        if snapshot:
            calibration.write(kept, snapshot)
        if self.path.exists():
            self.path.resolve().rename(f"{kept}.previous" if snapshot else kept)

    async def _on_export_lens(self, request: UseFile.Request) -> str:
        path = _chosen(request, self.path.with_name("camera_info.yaml"))
        learner = self._owner.learner
        if not (learner.calibrated and learner.camera):
            raise ValueError("there is no lens: calibrate with the spherical model")
        if path.suffix not in (".yaml", ".yml"):
            raise ValueError(f"camera drivers read only .yaml or .yml, not {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        paths = write_camera_infos(path, learner.cameras, self._owner.mirrored, learner.caveat)
        return _with_caveat("wrote " + " and ".join(map(str, paths)), learner.caveat)

    async def _on_export_urdf(self, request: UseFile.Request) -> str:
        path = _chosen(request, self.path.with_name("calibrated.urdf"))
        text = self._owner.calibrated_urdf()
        path.parent.mkdir(parents=True, exist_ok=True)
        caveat = self._owner.learner.caveat
        kept = write_urdf(path, text, caveat)
        wrote = f"wrote {path}" + (f", and kept what it held as {kept}" if kept else "")
        return _with_caveat(wrote, caveat)


def _with_caveat(answer: str, caveat: str) -> str:
    return f"{answer}. {caveat}" if caveat else answer


def _chosen(request: UseFile.Request, usual: Path) -> Path:
    path = Path(os.path.expanduser(request.path)) if request.path else usual
    is_there(path)
    return path


def is_there(path: Path) -> bool:
    """Unlike `exists`, it raises an OSError for a path that cannot work, like a link loop."""
    try:
        return bool(path.stat())
    except FileNotFoundError:
        return False


def _dated(path: Path) -> Path:
    """A name beside the file that is not taken."""
    path = resolved(path)
    stem = f"{path.stem}.{time.strftime('%Y-%m-%d_%H%M%S')}"
    while (name := path.with_name(stem + path.suffix)).exists():
        stem += "+"
    return name
