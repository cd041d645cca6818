"""Serves `observe_point` and `observe_marker`: ties a pixel to its frame, and its place to TF."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, PointStamped
from learn_to_look_interfaces.msg import HeadFrame
from learn_to_look_interfaces.srv import ObservePoint, TransformPoint
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from std_msgs.msg import Header

from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import rigid
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import Ticker, vector_of
from learn_to_look.nodes.common.clock import nanoseconds
from learn_to_look.nodes.estimator.session import Session

_T = TypeVar("_T")
_Method = Callable[[Learner, float, float, Array, Gaze], str]

_MAX_FRAMES = 300  # ten seconds or more: far longer than a slow detector takes
_WAIT_S = 1.0  # for a frame that the detector saw before this node did
_ADAPTER_WAIT_S = 6.0  # longer than tf_adapter may wait for a transform


class _Frame(NamedTuple):
    """What is remembered of one frame of the first camera."""

    stamp_ns: int
    exposed: Time
    width: int
    mirrored: bool
    rest: int | None  # the id of the move after which the head stood still, if it did
    gaze: Gaze | None  # None until it is found


class KnownPoints:
    """Remembers the recent frames, and has the learner learn from pixels whose place is known."""

    def __init__(self, node: Node, session: Session) -> None:
        self._session = session
        self._ticker = Ticker(node)
        self._frames: deque[_Frame] = deque(maxlen=_MAX_FRAMES)
        group = ReentrantCallbackGroup()
        self._adapter = node.create_client(TransformPoint, "transform_point", callback_group=group)
        for name, serve in (("observe_point", self._on_point), ("observe_marker", self._on_marker)):
            node.create_service(
                ObservePoint, name, serve, qos_profile=qos.SERVICES, callback_group=group
            )

    def note(self, frame: HeadFrame, gaze: Gaze | None) -> None:
        """Remembers a frame of the first camera, which a request may name by its stamp."""
        stamp_ns = nanoseconds(frame.header.stamp)
        rest = frame.move_id if frame.phase == HeadFrame.SETTLED else None
        self._frames.append(
            _Frame(stamp_ns, frame.exposed, frame.width, frame.mirrored, rest, gaze)
        )

    def forget(self) -> None:
        """Drops the frames, whose gazes are in the coordinates of the learner that found them."""
        self._frames.clear()

    async def resting_gaze(self, stamp_ns: int) -> Gaze:
        """Returns the gaze in the frame with that stamp. A ValueError says why there is none."""
        _, gaze = await self._resting_frame(stamp_ns)
        return gaze

    async def learn(self, method: _Method, u: float, v: float, place: Array, gaze: Gaze) -> str:
        """Has the learner learn from a pixel, and returns its answer or raises a ValueError.

        `method` is `Learner.observe_point` or `Learner.observe_marker`, and says what `place` is.
        """
        session = self._session

        def observe() -> str | ValueError:
            """Returns a refusal, since an error that a job raises would end the node."""
            try:
                return method(session.learner, u, v, place, gaze)
            except ValueError as error:
                return error

        def on_done(outcome: str | ValueError) -> None:
            session.note_learning(is_worth_saving=isinstance(outcome, str))

        await session.worker.idle()
        if problem := session.obstacle or session.state.fault:
            raise ValueError(problem)
        if not session.is_learning:
            raise ValueError("learning is frozen")
        if not any(frame.gaze is gaze for frame in self._frames):
            raise ValueError("that frame is too old, or from before a load or a reset")
        outcome = await session.worker.run(observe, on_done)
        if isinstance(outcome, ValueError):
            raise outcome
        return outcome

    async def _on_point(self, request: ObservePoint.Request, _: Any) -> ObservePoint.Response:
        return await self._serve(request, self._in_base_frame, Learner.observe_point)

    async def _on_marker(self, request: ObservePoint.Request, _: Any) -> ObservePoint.Response:
        return await self._serve(request, self._link_pose, Learner.observe_marker)

    async def _link_pose(self, request: ObservePoint.Request, frame: _Frame) -> Array:
        """Returns T_base_link of the request's link, from its origin and the tips of its axes."""
        if request.header.frame_id.lstrip("/") in ("", self._session.state.base_frame):
            raise ValueError("name the link that the marker is fixed on, as the frame_id")
        places = []
        for point in (Point(x=1.0), Point(y=1.0), Point(z=1.0), Point()):
            on_link = ObservePoint.Request(header=request.header, point=point)
            places.append(await self._in_base_frame(on_link, frame))
        x_tip, y_tip, z_tip, origin = places
        return rigid(np.column_stack([x_tip - origin, y_tip - origin, z_tip - origin]), origin)

    async def _serve(
        self,
        request: ObservePoint.Request,
        find_place: Callable[[Any, _Frame], Awaitable[Array]],
        method: _Method,
    ) -> ObservePoint.Response:
        try:
            frame, gaze = await self._resting_frame(nanoseconds(request.header.stamp))
            place = await find_place(request, frame)
            if not np.isfinite([request.u, request.v, *place.flat]).all():
                raise ValueError("the pixel and the point must be finite")
            u = frame.width - 1 - request.u if frame.mirrored else request.u
            message = await self.learn(method, u, request.v, place, gaze)
        except ValueError as error:
            return ObservePoint.Response(message=str(error))
        return ObservePoint.Response(success=True, message=message)

    async def _resting_frame(self, stamp_ns: int) -> tuple[_Frame, Gaze]:
        """Waits for the frame with that stamp and for its gaze, or raises a ValueError."""
        frame = await self._wait(lambda: self._find_frame(stamp_ns), _WAIT_S)
        if frame is None:
            if not self._frames:
                raise ValueError("no frames arrive")
            raise ValueError("no frame of the last seconds has that stamp: give the image's own")
        if frame.rest is None:
            raise ValueError("the head was not at rest in that frame")
        gaze = await self._wait(partial(self._gaze_in, frame), _WAIT_S)
        if not gaze:
            raise ValueError("the gaze in that frame is not known")
        return frame, gaze

    def _find_frame(self, stamp_ns: int) -> _Frame | None:
        """Returns the frame with that stamp, or the newest for zero.

        A frame that this node dropped is as good as its neighbours, if they show one rest.
        """
        later: _Frame | None = None
        for frame in list(self._frames)[::-1]:
            if stamp_ns in (0, frame.stamp_ns):
                return frame
            if later and frame.stamp_ns < stamp_ns < later.stamp_ns:
                return frame if frame.rest == later.rest else frame._replace(rest=None)
            later = frame
        return None

    def _gaze_in(self, frame: _Frame) -> Gaze | None:
        """Returns the frame's gaze, or else that of a later frame of the same rest.

        The first frames of a rest may pass while the gaze is still being found.
        """
        if frame.gaze:
            return frame.gaze
        for other in self._frames:
            if other.stamp_ns >= frame.stamp_ns and other.rest == frame.rest and other.gaze:
                return other.gaze
        return None

    async def _in_base_frame(self, request: ObservePoint.Request, frame: _Frame) -> Array:
        """Returns the request's point in the base frame, as of the frame's exposure."""
        source = request.header.frame_id.lstrip("/")
        base = self._session.state.base_frame
        if source in ("", base):
            return vector_of(request.point)
        failure = f"cannot express '{source}' in '{base}'"
        if not await self._wait(self._adapter.service_is_ready, _WAIT_S):
            raise ValueError(f"{failure}: tf_adapter is not running")
        point = PointStamped(
            header=Header(stamp=frame.exposed, frame_id=source), point=request.point
        )
        future = self._adapter.call_async(TransformPoint.Request(point=point, target_frame=base))
        if not await self._wait(future.done, _ADAPTER_WAIT_S):
            self._adapter.remove_pending_request(future)
            raise ValueError(f"{failure}: tf_adapter does not answer")
        answer = future.result()
        if not answer.success:
            raise ValueError(answer.message)
        return vector_of(answer.point)

    async def _wait(self, condition: Callable[[], _T], timeout_s: float) -> _T:
        """Returns the condition's value once it is true or time is up. Other callbacks go on."""
        deadline_s = time.monotonic() + timeout_s
        while not (value := condition()) and time.monotonic() < deadline_s:
            await self._ticker.tick()
        return value
