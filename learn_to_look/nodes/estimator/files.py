"""Keeps the estimator's calibration on disk: on a timer, on request and at the end."""

import os
from collections.abc import Callable
from concurrent.futures import Future as Work
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from learn_to_look_interfaces.srv import UseFile
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from learn_to_look.learner import Learner
from learn_to_look.storage import calibration
from learn_to_look.storage.calibration import CalibrationError
from learn_to_look.storage.camera_info import write_camera_info


class Files:
    """Files are written on another thread. `adopt` takes a loaded learner, or raises."""

    def __init__(
        self,
        node: Node,
        path: Path,
        period_s: float,
        learner: Callable[[], Learner],
        adopt: Callable[[Path], None],
    ) -> None:
        self.path = path
        self.unsaved = False
        self.trouble = ""  # why the last save to `path` failed
        self._node, self._learner, self._adopt = node, learner, adopt
        self._worker = ThreadPoolExecutor(1)
        self._saving: Work[str] | None = None
        node.create_timer(period_s, self._save_if_due)
        node.create_service(UseFile, "save", self._on_save, callback_group=ReentrantCallbackGroup())
        node.create_service(UseFile, "load", self._on_load)
        node.create_service(UseFile, "export_camera_info", self._on_export)

    def close(self) -> None:
        if (self.unsaved or self.trouble) and (trouble := self._save(self.path).result()):
            self._node.get_logger().error(trouble)
        self._worker.shutdown()

    def _save_if_due(self) -> None:
        if (self.unsaved or self.trouble) and (self._saving is None or self._saving.done()):
            self._saving = self._save(self.path)

    def _save(self, path: Path) -> "Work[str]":
        """Its result says why it failed."""
        self.unsaved = self.unsaved and path != self.path
        return self._worker.submit(self._write, path, self._learner().snapshot())

    def _write(self, path: Path, snapshot: Any) -> str:
        trouble = ""
        try:
            calibration.write(path, snapshot)
        except (CalibrationError, OSError) as error:
            trouble = f"the calibration was not saved: {error}"
        if path == self.path:
            self.trouble = trouble
        return trouble

    async def _on_save(self, request: UseFile.Request, _: Any) -> UseFile.Response:
        path, written = _chosen(request, self.path), Future(executor=self._node.executor)
        if not self._learner().fixations:
            return UseFile.Response(message="nothing has been learned yet")
        self._save(path).add_done_callback(written.set_result)
        trouble = (await written).result()
        return UseFile.Response(success=not trouble, message=trouble or f"saved {path}")

    def _on_load(self, request: UseFile.Request, _: Any) -> UseFile.Response:
        path = _chosen(request, self.path)
        try:
            self._adopt(path)
        except (CalibrationError, OSError) as error:
            return UseFile.Response(message=str(error))
        self.unsaved = path != self.path
        return UseFile.Response(success=True, message=f"loaded {path}")

    def _on_export(self, request: UseFile.Request, _: Any) -> UseFile.Response:
        path, learner = _chosen(request, self.path.with_name("camera_info.yaml")), self._learner()
        if not (learner.calibrated and learner.camera):
            return UseFile.Response(message="there is no lens: calibrate with the spherical model")
        if path.suffix not in (".yaml", ".yml"):
            return UseFile.Response(message=f"camera drivers read only .yaml or .yml, not {path}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_camera_info(path, learner.camera)
        except OSError as error:
            return UseFile.Response(message=str(error))
        return UseFile.Response(success=True, message=f"wrote {path}")


def _chosen(request: UseFile.Request, usual: Path) -> Path:
    return Path(os.path.expanduser(request.path)) if request.path else usual
