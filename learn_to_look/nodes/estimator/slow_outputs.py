"""What takes long to work out: done on another thread, and only while somebody listens."""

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
from learn_to_look.learner import Learner
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clock import Stopwatch
from learn_to_look.nodes.common.clouds import cloud_message
from learn_to_look.nodes.common.messages import floats, image_message
from learn_to_look.nodes.estimator.state import LearnerState
from learn_to_look.planning import planner_for

_MOST_POINTS = 200_000  # 3 MB, which RViz draws without a stutter


class SlowOutputs:
    """The mosaic in all its forms, and the field of regard."""

    def __init__(self, node: Node, period_s: float) -> None:
        self._clock = node.get_clock()
        self._stopwatch = Stopwatch(node)
        self._period_s = period_s
        self._images = [
            node.create_publisher(Image, topic, qos.LATCHED)
            for topic in ("mosaic", "mosaic_uncertainty", "mosaic_motion")
        ]
        self._cloud = node.create_publisher(PointCloud2, "mosaic_cloud", qos.LATCHED)
        self._grid = node.create_publisher(MosaicGrid, "mosaic_grid", qos.LATCHED)
        self._regard = node.create_publisher(FieldOfRegard, "field_of_regard", qos.LATCHED)
        self._worker = ThreadPoolExecutor(1)
        self._work: list[Future[None]] = []
        self._stale: set[str] = set()
        self._done_s = {"mosaic": -math.inf, "regard": -math.inf}

    def outdate(self, state: LearnerState) -> None:
        self._state, self._stale = state, set(self._done_s)

    def close(self) -> None:
        self._worker.shutdown()

    def start_what_is_due(self, learner: Learner | None) -> None:
        """The learner is None while it is busy."""
        if not all(work.done() for work in self._work):
            return
        while self._work:
            self._work.pop().result()  # or an error in it would pass unseen
        submit = self._worker.submit
        header = Header(stamp=self._clock.now().to_msg(), frame_id=self._state.base_frame)
        if (
            learner
            and learner.fixations
            and self._takes_turn("mosaic", [*self._images, self._cloud])
        ):
            self._work.append(submit(self._publish_mosaic, learner.painter(), header))
        if self._takes_turn("regard", [self._regard]):
            self._work.append(submit(self._publish_regard, self._state, header))

    def _takes_turn(self, name: str, publishers: Sequence[Any]) -> bool:
        now_s = self._stopwatch.now_s()
        due = name in self._stale and now_s - self._done_s[name] >= self._period_s
        if due := due and any(publisher.get_subscription_count() for publisher in publishers):
            self._stale.remove(name)
            self._done_s[name] = now_s
        return due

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
        maps = [np.rint(255 * m).astype(np.uint8) for m in (panorama.uncertainty, panorama.motion)]
        for publisher, picture in zip(self._images, [panorama.colour, *maps], strict=True):
            publisher.publish(image_message(picture, header))
        self._cloud.publish(_cloud(panorama, header.frame_id))

    def _publish_regard(self, state: LearnerState, header: Header) -> None:
        if regard := planner_for(state.belief, state.limits).field_of_regard():
            view_deg = floats(regard.view_deg)
            regard_deg = floats(regard.regard_deg)
            self._regard.publish(
                FieldOfRegard(
                    header=header, view_deg=view_deg, regard_deg=regard_deg, ratio=regard.ratio
                )
            )


def _cloud(panorama: Panorama, frame: str) -> PointCloud2:
    """The scene in 3D if there is one, or else the mosaic on a sphere of 1 m."""
    if scene := panorama.scene:
        places = scene.landmarks
        colours = scene.colours
    else:
        stride = max(1, math.ceil(math.sqrt(np.count_nonzero(panorama.seen) / _MOST_POINTS)))
        rows, columns = stride * np.argwhere(panorama.seen[::stride, ::stride]).T
        places = panorama.grid.direction(columns, rows)
        colours = panorama.colour[rows, columns]
    return cloud_message(places, colours, frame)
