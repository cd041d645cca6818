"""Saves, loads and resets the calibration, and exports it as CameraInfo and URDF."""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future as Work
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

from learn_to_look_interfaces.srv import UseFile
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from learn_to_look.nodes.common import qos
from learn_to_look.nodes.estimator.session import Session
from learn_to_look.storage import calibration
from learn_to_look.storage.camera_info import write_camera_infos
from learn_to_look.storage.files import resolved
from learn_to_look.storage.urdf import write_urdf

_T = TypeVar("_T")


class Files:
    """The file services, and the saves on a timer and at the end.

    Calibration files are read and written on a thread of their own.
    """

    def __init__(self, node: Node, session: Session, path: Path, period_s: float) -> None:
        self.path = path
        self.defers_saves = False  # if set, a save that is due waits, for one period at most
        self.problem = ""  # why the last save to `path` failed
        self._node = node
        self._session = session
        self._worker = session.worker
        self._thread = ThreadPoolExecutor(1)
        self._saving: Work[Path] | None = None
        self._is_due = False
        self._is_overdue = False
        self._has_logged_save = False
        node.create_timer(period_s, self.save_soon)
        self._offer(UseFile, "save", self._on_save)
        self._offer(UseFile, "load", self._on_load)
        self._offer(UseFile, "export_camera_info", self._on_export_lens)
        self._offer(UseFile, "export_urdf", self._on_export_urdf)
        self._offer(Trigger, "reset", self._on_reset)

    def save_soon(self) -> None:
        """Makes a save due, and starts it if nothing is in the way."""
        self._is_overdue = self._is_due
        self._is_due = True
        self.save_if_due()

    def save_if_due(self) -> None:
        """Starts a save that is due, if it can. Call it after a job, which may have held one up."""
        is_deferred = self.defers_saves and not self._is_overdue
        is_saving = self._saving is not None and not self._saving.done()
        if not self._is_due or is_deferred or is_saving or self._worker.busy:
            return
        self._is_due = False
        self._is_overdue = False
        if self._needs_saving():
            self._saving = self._save(self.path)

    def close(self) -> None:
        """Saves what is unsaved, and waits until it is written."""
        if self._needs_saving():
            error = self._save(self.path).exception()
            if error:
                self._node.get_logger().error(str(error))
        self._thread.shutdown()

    def _needs_saving(self) -> bool:
        return self._session.is_unsaved or bool(self.problem)

    def _offer(self, service_type: Any, name: str, serve: Callable[[Any], Awaitable[str]]) -> None:
        """Creates a service that waits for the worker, and answers with `serve`'s text or error."""

        async def answer(request: Any, _: Any) -> Any:
            await self._worker.idle()
            try:
                return service_type.Response(success=True, message=await serve(request))
            except (ValueError, OSError) as error:
                return service_type.Response(message=str(error))

        group = ReentrantCallbackGroup()
        self._node.create_service(
            service_type, name, answer, qos_profile=qos.SERVICES, callback_group=group
        )

    def _save(self, path: Path) -> Work[Path]:
        """Takes a snapshot of the learner, and starts to write it."""
        learner = self._session.learner
        if path == self.path:
            self._session.is_unsaved = False
        return self._thread.submit(self._write, path, learner.snapshot(), learner.calibrated)

    def _write(self, path: Path, snapshot: Any, calibrated: bool) -> Path:
        """Writes a snapshot, on the files' thread, and returns the path that it went to."""
        is_own = path == self.path
        try:
            if is_own:
                path = calibration.name_for(path, snapshot["size"])
            calibration.write(path, snapshot)
        except (ValueError, OSError) as error:
            problem = f"the calibration was not saved to {path}: {error}"
            if is_own:
                self.problem = problem
            raise ValueError(problem) from error
        if is_own:
            if calibrated and (self.problem or not self._has_logged_save):
                self._node.get_logger().info(f"saved the calibration to {path}")
                self._has_logged_save = True
            self.problem = ""
        return path

    async def _result_of(self, work: Work[_T]) -> _T:
        """Awaits work of the files' thread, without blocking the node."""
        ended = Future(executor=self._node.executor)
        work.add_done_callback(ended.set_result)
        await ended
        return work.result()

    async def _on_save(self, request: UseFile.Request) -> str:
        path = _requested_path(request, self.path)
        if not self._session.learner.fixations:
            raise ValueError("nothing has been learned yet")
        written = await self._result_of(self._save(path))
        return f"saved {written}"

    async def _on_load(self, request: UseFile.Request) -> str:
        path = _requested_path(request, self.path)
        learner = await self._result_of(self._thread.submit(self._session.read, path))
        await self._worker.idle()
        answer = f"loaded {path}"
        replaced = self._session.learner
        if replaced.calibrated and path != self.path:  # later saves would overwrite it
            kept = _dated_path(self.path)
            await self._result_of(self._thread.submit(calibration.write, kept, replaced.snapshot()))
            await self._worker.idle()
            answer += f"; to go back, load {kept}"
        self._session.adopt(learner)
        self._session.is_unsaved = path != self.path
        self._has_logged_save = False
        self._node.get_logger().info(answer)
        return answer

    async def _on_reset(self, _: Any) -> str:
        """Starts again, and keeps the old calibration under a name that no later save uses."""
        learner = self._session.learner
        kept = _dated_path(self.path)
        snapshot = learner.snapshot() if learner.calibrated and self._needs_saving() else None
        moving = self._thread.submit(self._set_aside, snapshot, kept)

        def wait_until_moved() -> None:
            """Keeps the worker busy, so that nothing is learned or saved meanwhile."""
            wait([moving])

        def start_over(_: object) -> None:
            if not moving.exception():
                self._session.adopt(None)
                self._session.is_unsaved = False
                self.problem = ""
                self._has_logged_save = False

        await self._worker.run(wait_until_moved, start_over)
        moving.result()
        answer = f"started again; to go back, load {kept}" if kept.exists() else "started again"
        self._node.get_logger().info(answer)
        return answer

    def _set_aside(self, snapshot: Any, kept: Path) -> None:
        """Moves the file out of the way. `kept` gets the snapshot if any, or else the file."""
        if snapshot:
            calibration.write(kept, snapshot)
        if self.path.exists():
            self.path.resolve().rename(f"{kept}.previous" if snapshot else kept)

    async def _on_export_lens(self, request: UseFile.Request) -> str:
        path = _requested_path(request, self.path.with_name("camera_info.yaml"))
        learner = self._session.learner
        if not (learner.calibrated and learner.camera):
            raise ValueError("there is no lens: calibrate with the spherical model")
        if path.suffix not in (".yaml", ".yml"):
            raise ValueError(f"camera drivers read only .yaml or .yml, not {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        mirrored = [stream.mirrored for stream in self._session.streams]
        paths = write_camera_infos(path, learner.cameras, mirrored, learner.caveat)
        return _with_caveat("wrote " + " and ".join(map(str, paths)), learner.caveat)

    async def _on_export_urdf(self, request: UseFile.Request) -> str:
        path = _requested_path(request, self.path.with_name("calibrated.urdf"))
        text = self._session.calibrated_urdf()
        path.parent.mkdir(parents=True, exist_ok=True)
        caveat = self._session.learner.caveat
        kept = write_urdf(path, text, caveat)
        answer = f"wrote {path}"
        if kept:
            answer += f", and kept what it held as {kept}"
        return _with_caveat(answer, caveat)


def _with_caveat(answer: str, caveat: str) -> str:
    return f"{answer}. {caveat}" if caveat else answer


def _requested_path(request: UseFile.Request, default: Path) -> Path:
    """Returns the request's path or else the default. Raises OSError if it cannot work."""
    path = Path(os.path.expanduser(request.path)) if request.path else default
    is_there(path)  # for its error only
    return path


def is_there(path: Path) -> bool:
    """Returns whether a file exists. Raises OSError for an unusable path, such as a link loop."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _dated_path(path: Path) -> Path:
    """Returns an unused name beside the file, with the date and time in it."""
    path = resolved(path)
    stem = f"{path.stem}.{time.strftime('%Y-%m-%d_%H%M%S')}"
    while path.with_name(stem + path.suffix).exists():
        stem += "+"
    return path.with_name(stem + path.suffix)
