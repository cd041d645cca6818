"""Outputs that take long to compute. They get a thread, and are made only for subscribers."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from learn_to_look_interfaces.msg import FieldOfRegard, MosaicGrid
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from learn_to_look.estimation.results import Panorama
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.clouds import cloud_message
from learn_to_look.nodes.common.messages import floats, image_message
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.planning import planner_for

_MAX_POINTS = 200_000  # 3 MB, which RViz draws without a stutter


class _Schedule:
    """Makes an output due when it is stale and has subscribers, at most once in a period."""

    def __init__(self, publishers: Sequence[Any], stopwatch: Stopwatch, period_s: float) -> None:
        self.is_stale = False
        self._publishers = publishers
        self._stopwatch = stopwatch
        self._period_s = period_s
        self._started_s = -math.inf

    def start_if_due(self) -> bool:
        """Returns whether the output is due, and if so takes it to have been started."""
        now_s = self._stopwatch.now_s()
        if not self.is_stale or now_s - self._started_s < self._period_s:
            return False
        if not any(publisher.get_subscription_count() for publisher in self._publishers):
            return False
        self.is_stale = False
        self._started_s = now_s
        return True


class SlowOutputs:
    """The publishers of the mosaic in all its forms, and of the field of regard."""

    def __init__(self, node: Node, period_s: float) -> None:
        self._clock = node.get_clock()
        self._images = [
            node.create_publisher(Image, topic, qos.LATCHED)
            for topic in ("mosaic", "mosaic_uncertainty", "mosaic_motion")
        ]
        self._cloud = node.create_publisher(PointCloud2, "mosaic_cloud", qos.LATCHED)
        self._grid = node.create_publisher(MosaicGrid, "mosaic_grid", qos.LATCHED)
        self._regard = node.create_publisher(FieldOfRegard, "field_of_regard", qos.LATCHED)
        self._thread = ThreadPoolExecutor(1)
        self._work: list[Future[None]] = []
        stopwatch = Stopwatch(node)
        self._mosaic_schedule = _Schedule([*self._images, self._cloud], stopwatch, period_s)
        self._regard_schedule = _Schedule([self._regard], stopwatch, period_s)

    def outdate(self, state: LearnerState) -> None:
        """Marks all outputs as stale, to be computed again for this state."""
        self._state = state
        self._mosaic_schedule.is_stale = True
        self._regard_schedule.is_stale = True

    def close(self) -> None:
        self._thread.shutdown()

    def start_what_is_due(self, learner: Learner | None) -> None:
        """Starts the outputs that are due, unless some still run. Pass None for a busy learner."""
        if not all(work.done() for work in self._work):
            return
        while self._work:
            self._work.pop().result()  # or an error in it would pass unseen
        header = Header(stamp=self._clock.now().to_msg(), frame_id=self._state.base_frame)
        if learner and learner.fixations and self._mosaic_schedule.start_if_due():
            self._work.append(self._thread.submit(self._publish_mosaic, learner.painter(), header))
        if self._regard_schedule.start_if_due():
            self._work.append(self._thread.submit(self._publish_regard, self._state, header))

    def _publish_mosaic(self, paint: Callable[[], Panorama], header: Header) -> None:
        panorama = paint()
        grid = panorama.grid
        layout = MosaicGrid(
            header=header,
            left=float(grid.left),
            top=float(grid.top),
            step=float(grid.step),
            width=int(grid.width),
            height=int(grid.height),
            flat=bool(grid.flat),
        )
        self._grid.publish(layout)
        pictures = [panorama.colour, _to_uint8(panorama.uncertainty), _to_uint8(panorama.motion)]
        for publisher, picture in zip(self._images, pictures, strict=True):
            publisher.publish(image_message(picture, header))
        self._cloud.publish(_cloud(panorama, self._state))

    def _publish_regard(self, state: LearnerState, header: Header) -> None:
        if regard := planner_for(state.belief, state.limits).field_of_regard():
            message = FieldOfRegard(
                header=header,
                view_deg=floats(regard.view_deg),
                regard_deg=floats(regard.regard_deg),
                ratio=regard.ratio,
            )
            self._regard.publish(message)


def _to_uint8(shares: Array) -> Array:
    return np.asarray(np.rint(255 * shares), np.uint8)


def _cloud(panorama: Panorama, state: LearnerState) -> PointCloud2:
    """Returns the scene in 3D if there is one, or else the mosaic, 1 m from the head."""
    if scene := panorama.scene:
        places = scene.landmarks
        colours = scene.colours
    else:
        stride = max(1, math.ceil(math.sqrt(np.count_nonzero(panorama.seen) / _MAX_POINTS)))
        rows, columns = stride * np.argwhere(panorama.seen[::stride, ::stride]).T
        viewpoint = planner_for(state.belief, state.limits).viewpoint()
        places = viewpoint + panorama.grid.direction(columns, rows)
        colours = panorama.colour[rows, columns]
    return cloud_message(places, colours, state.base_frame)
