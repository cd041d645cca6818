"""Serves `observe_point` and `observe_marker`: ties a pixel to its frame, and its place to TF."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Awaitable, Callable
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
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.adapting import Ticker, vector_of
from learn_to_look.nodes.common.clock import nanoseconds

_T = TypeVar("_T")

_FRAMES = 300  # ten seconds or more: far longer than a slow detector takes
_WAIT_S = 1.0  # for a frame that the detector saw before this node did
_ADAPTER_WAIT_S = 6.0  # longer than tf_adapter may wait for a transform


class _Frame(NamedTuple):
    stamp_ns: int
    exposed: Time
    mirror_width: int  # 0 unless the picture was flipped
    rest: int | None  # the id of the move after which the head stood still, if it did
    gaze: Gaze | None  # None until it is found


class KnownPoints:
    """`learn` is given the pixel, a point or a link's pose on the base, and that frame's gaze.

    It returns a sentence, or raises a ValueError.
    """

    def __init__(
        self,
        node: Node,
        base_frame: Callable[[], str],
        learn: Callable[[float, float, Array, Gaze], Awaitable[str]],
    ) -> None:
        self._base_frame = base_frame
        self._learn = learn
        self._ticker = Ticker(node)
        self._frames: deque[_Frame] = deque(maxlen=_FRAMES)
        group = ReentrantCallbackGroup()
        self._adapter = node.create_client(TransformPoint, "transform_point", callback_group=group)
        for name, serve in (("observe_point", self._on_point), ("observe_marker", self._on_marker)):
            node.create_service(
                ObservePoint, name, serve, qos_profile=qos.SERVICES, callback_group=group
            )

    def note(self, observation: HeadFrame, gaze: Gaze | None) -> None:
        stamp_ns = nanoseconds(observation.header.stamp)
        width = observation.width
        rest = observation.move_id if observation.phase == HeadFrame.SETTLED else None
        self._frames.append(
            _Frame(stamp_ns, observation.exposed, width * observation.mirrored, rest, gaze)
        )

    def forget(self) -> None:
        """Gazes are in one learner's own coordinates."""
        self._frames.clear()

    async def resting_gaze(self, stamp_ns: int) -> Gaze:
        """Returns the gaze in the frame with that stamp. A ValueError says why there is none."""
        return (await self._resting(stamp_ns))[1]

    async def _on_point(self, request: ObservePoint.Request, _: Any) -> ObservePoint.Response:
        return await self._serve(request, self._in_base_frame)

    async def _on_marker(self, request: ObservePoint.Request, _: Any) -> ObservePoint.Response:
        return await self._serve(request, self._link_pose)

    async def _link_pose(self, request: ObservePoint.Request, frame: _Frame) -> Array:
        """From where its origin and the ends of its axes are."""
        if request.header.frame_id.lstrip("/") in ("", self._base_frame()):
            raise ValueError("name the link that the marker is fixed on, as the frame_id")
        places = []
        for x, y, z in np.eye(4, 3).tolist():
            end = ObservePoint.Request(header=request.header, point=Point(x=x, y=y, z=z))
            places.append(await self._in_base_frame(end, frame))
        return rigid(np.transpose(places[:3]) - places[3][:, None], places[3])

    async def _serve(
        self, request: ObservePoint.Request, place: Callable[[Any, _Frame], Awaitable[Array]]
    ) -> ObservePoint.Response:
        try:
            frame, gaze = await self._resting(nanoseconds(request.header.stamp))
            point = await place(request, frame)
            if not np.isfinite([request.u, request.v, *point.flat]).all():
                raise ValueError("the pixel and the point must be finite")
            u = frame.mirror_width - 1 - request.u if frame.mirror_width else request.u
            message = await self._learn(u, request.v, point, gaze)
        except ValueError as error:
            return ObservePoint.Response(message=str(error))
        return ObservePoint.Response(success=True, message=message)

    async def _resting(self, stamp_ns: int) -> tuple[_Frame, Gaze]:
        frame = await self._frame(stamp_ns)
        if frame.rest is None:
            raise ValueError("the head was not at rest in that frame")
        if not (gaze := await self._wait(lambda: self._gaze_in(frame), _WAIT_S)):
            raise ValueError("the gaze in that frame is not known")
        return frame, gaze

    async def _frame(self, stamp_ns: int) -> _Frame:
        """A frame that this node dropped is as good as its neighbours, if they show one rest."""

        def find() -> _Frame | None:
            later: _Frame | None = None
            for frame in list(self._frames)[::-1]:
                if stamp_ns in (0, frame.stamp_ns):
                    return frame
                if later and frame.stamp_ns < stamp_ns < later.stamp_ns:
                    return frame if frame.rest == later.rest else frame._replace(rest=None)
                later = frame
            return None

        if frame := await self._wait(find, _WAIT_S):
            return frame
        if not self._frames:
            raise ValueError("no frames arrive")
        raise ValueError("no frame of the last seconds has that stamp: give the image's own")

    def _gaze_in(self, frame: _Frame) -> Gaze | None:
        """The first frames of a rest may pass while the gaze is still being found."""
        later = (each for each in list(self._frames) if each.stamp_ns >= frame.stamp_ns)
        return frame.gaze or next(
            (each.gaze for each in later if each.rest == frame.rest and each.gaze), None
        )

    async def _in_base_frame(self, request: ObservePoint.Request, frame: _Frame) -> Array:
        source = request.header.frame_id.lstrip("/")
        base = self._base_frame()
        if source in ("", base):
            return vector_of(request.point)
        unknown = f"cannot express '{source}' in '{base}'"
        if not await self._wait(self._adapter.service_is_ready, _WAIT_S):
            raise ValueError(f"{unknown}: tf_adapter is not running")
        point = PointStamped(
            header=Header(stamp=frame.exposed, frame_id=source), point=request.point
        )
        asked = self._adapter.call_async(TransformPoint.Request(point=point, target_frame=base))
        if not await self._wait(asked.done, _ADAPTER_WAIT_S):
            self._adapter.remove_pending_request(asked)
            raise ValueError(f"{unknown}: tf_adapter does not answer")
        if not (answer := asked.result()).success:
            raise ValueError(answer.message)
        return vector_of(answer.point)

    async def _wait(self, condition: Callable[[], _T], timeout_s: float) -> _T:
        deadline_s = time.monotonic() + timeout_s
        while not (value := condition()) and time.monotonic() < deadline_s:
            await self._ticker.tick()
        return value
