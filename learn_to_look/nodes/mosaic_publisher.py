"""Paints and publishes the mosaic on another thread, and only while somebody watches."""

import math
from array import array
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from learn_to_look_interfaces.msg import MosaicGrid
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from learn_to_look.estimation.results import Panorama
from learn_to_look.nodes import qos
from learn_to_look.nodes.clock import Stopwatch
from learn_to_look.nodes.messages import image_message

_MOST_POINTS = 200_000
_LOOK_S = 0.2


class MosaicPublisher:
    """`painter` is called on the node's thread, and what it returns on the worker's."""

    def __init__(
        self, node: Node, frame: str, period_s: float, painter: Callable[[], Callable[[], Panorama]]
    ) -> None:
        self.stale = False
        self._clock, self._stopwatch = node.get_clock(), Stopwatch(node)
        self._frame, self._period_s, self._painter = frame, period_s, painter
        self._colour = node.create_publisher(Image, "mosaic", qos.LATCHED)
        self._uncertainty = node.create_publisher(Image, "mosaic_uncertainty", qos.LATCHED)
        self._motion = node.create_publisher(Image, "mosaic_motion", qos.LATCHED)
        self._cloud = node.create_publisher(PointCloud2, "mosaic_cloud", qos.LATCHED)
        self._grid = node.create_publisher(MosaicGrid, "mosaic_grid", qos.LATCHED)
        self._worker = ThreadPoolExecutor(1)
        self._painting: Future[None] | None = None
        self._painted_s = -math.inf
        node.create_timer(_LOOK_S, self._paint_if_due)

    def close(self) -> None:
        self._worker.shutdown()

    def _paint_if_due(self) -> None:
        if self._painting:
            if not self._painting.done():
                return
            self._painting.result()  # or an error in it would pass unseen
        now_s = self._stopwatch.now_s()
        outlets = self._colour, self._uncertainty, self._motion, self._cloud
        watched = any(outlet.get_subscription_count() for outlet in outlets)
        if self.stale and watched and now_s - self._painted_s >= self._period_s:
            self.stale, self._painted_s = False, now_s
            header = Header(stamp=self._clock.now().to_msg(), frame_id=self._frame)
            self._painting = self._worker.submit(self._publish, self._painter(), header)

    def _publish(self, paint: Callable[[], Panorama], header: Header) -> None:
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
        self._colour.publish(image_message(panorama.colour, header))
        for outlet, shares in (
            (self._uncertainty, panorama.uncertainty),
            (self._motion, panorama.motion),
        ):
            outlet.publish(image_message(np.rint(255 * shares).astype(np.uint8), header))
        self._cloud.publish(_cloud(panorama, header.frame_id))


def _cloud(panorama: Panorama, frame: str) -> PointCloud2:
    """The mosaic on a sphere of 1 m. Its stamp is zero, which RViz takes for the latest TF."""
    stride = max(1, math.ceil(math.sqrt(np.count_nonzero(panorama.seen) / _MOST_POINTS)))
    rows, columns = stride * np.argwhere(panorama.seen[::stride, ::stride]).T
    points = np.zeros((len(rows), 4), "<f4")
    points[:, :3] = panorama.grid.direction(columns, rows)
    points.view(np.uint8)[:, 12:15] = panorama.colour[rows, columns]  # the bits 0x00RRGGBB
    fields = [
        PointField(name=name, offset=4 * place, datatype=PointField.FLOAT32, count=1)
        for place, name in enumerate(("x", "y", "z", "rgb"))
    ]
    return PointCloud2(
        header=Header(frame_id=frame),
        height=1,
        width=len(points),
        fields=fields,
        point_step=16,
        row_step=16 * len(points),
        data=array("B", points.tobytes()),
        is_dense=True,
    )
