"""Shows a search's belief over the mosaic, as dots from dark red to yellow."""

from __future__ import annotations

import cv2
import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from learn_to_look.control.state import PlannerState
from learn_to_look.nodes.common import qos
from learn_to_look.nodes.common.clouds import cloud_message

_RADIUS_M = 0.97  # just inside the mosaic's sphere
_FAINTEST = 0.05  # of the likeliest cell's chance
_DARK_RED = 70  # in OpenCV's colour map HOT
_YELLOW = 200


class SearchDisplay:
    """The publisher of `search_belief`."""

    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(PointCloud2, "search_belief", qos.LATCHED)
        self._is_shown = False
        self._viewpoint = np.zeros(3)

    def update(self, state: PlannerState) -> None:
        """Publishes the search's belief to any subscriber, and an empty cloud when it is over."""
        search = state.search if self._publisher.get_subscription_count() else None
        places = np.zeros((0, 3))
        colours = np.zeros((0, 3), np.uint8)
        if search:
            if not self._is_shown:
                self._viewpoint = state.planner.viewpoint()
            shares = search.chances / (search.chances.max() + 1e-30)  # all may be zero
            levels = (_DARK_RED + (_YELLOW - _DARK_RED) * shares).astype(np.uint8)
            heat = cv2.applyColorMap(levels, cv2.COLORMAP_HOT)[:, 0]
            places = self._viewpoint + _RADIUS_M * search.directions[shares > _FAINTEST]
            colours = heat[shares > _FAINTEST]
        if search or self._is_shown:
            self._publisher.publish(cloud_message(places, colours, state.known.base_frame))
        self._is_shown = search is not None
