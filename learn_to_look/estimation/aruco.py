"""Finding the ArUco marker that a link carries, whichever its size, dictionary and number."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import rescale
from learn_to_look.geometry.pointing import angle_between

_DICTIONARIES = "4X4_1000", "5X5_1000", "6X6_1000", "7X7_1000", "ARUCO_ORIGINAL", "APRILTAG_36h11"
_REACH_M = 0.25  # from the link's frame to the marker, with the error of a head not yet placed
_LEAST_LINK_MOVE_RAD = np.radians(4)  # as the camera sees it; less cannot show what moves along
_SAME_SQUARE_PX = 3.0  # one square may be read as a marker of two dictionaries


@dataclass(frozen=True, eq=False)
class _Detection:
    """One marker in one frame."""

    name: str  # its dictionary and number
    pixel: Array  # of its centre
    direction: Array  # of its centre, in the base frame


class MarkerPicker:
    """A detector that locks on to the first marker that is seen to move with the link."""

    def __init__(self) -> None:
        self.chosen = ""  # that marker's name
        self.remark = ""  # a warning about the last frame
        # For each marker, its direction and the link's when it was first seen.
        self._first_seen: dict[str, tuple[Array, Array]] = {}

    def pixel_in(self, grey: Array, belief: Belief, gaze: Gaze, link_origin: Array) -> Array | None:
        """Returns the marker's pixel in the frame of which `grey` is a copy at any scale."""
        towards_link = link_origin - belief.optical_pose(gaze)[:3, 3]
        reach_rad = np.arctan2(_REACH_M, np.linalg.norm(towards_link))
        markers = [
            marker
            for marker in detect(grey, belief, gaze)
            if angle_between(marker.direction, towards_link) < reach_rad
        ]
        for marker in markers:
            if not self.chosen and self._moves_with_link(marker, unit(towards_link)):
                self.chosen = marker.name
        copies = [marker for marker in markers if marker.name == self.chosen]
        others = sorted({marker.name for marker in markers} - {self.chosen})
        self.remark = ""
        if len(copies) > 1:
            self.remark = f"two copies of the marker {self.chosen} are in view: remove one"
        elif self.chosen and others:
            self.remark = f"the marker {others[0]} is ignored, since {self.chosen} is the link's"
        return copies[0].pixel if len(copies) == 1 else None

    def _moves_with_link(self, marker: _Detection, towards_link: Array) -> bool:
        """Returns whether the link has moved since the marker was first seen, and it has too."""
        if marker.name not in self._first_seen:
            self._first_seen[marker.name] = marker.direction, towards_link
        first_towards_marker, first_towards_link = self._first_seen[marker.name]
        link_rad = angle_between(first_towards_link, towards_link)
        marker_rad = angle_between(first_towards_marker, marker.direction)
        return bool(link_rad > _LEAST_LINK_MOVE_RAD and marker_rad > link_rad / 2)


def detect(grey: Array, belief: Belief, gaze: Gaze) -> list[_Detection]:
    """Returns every marker in a frame. A centre is where the planes of the diagonals meet."""
    detections: list[_Detection] = []
    for dictionary in _DICTIONARIES:
        squares, numbers, _ = _detector(dictionary)(grey)
        for square, number in zip(squares, np.ravel(numbers), strict=False):
            corners = rescale(square[0].astype(float), belief.size[0] / grey.shape[1])
            a, b, c, d = (belief.direction(gaze, corner) for corner in corners)
            direction = unit(np.cross(np.cross(a, c), np.cross(b, d)))
            direction *= np.sign(direction @ a)
            pixel = belief.pixel(gaze, direction)
            if all(np.linalg.norm(pixel - other.pixel) > _SAME_SQUARE_PX for other in detections):
                name = f"{dictionary.removesuffix('_1000')} number {number}"
                detections.append(_Detection(name, pixel, direction))
    return detections


def printable_cells() -> Array:
    """Returns the marker 4X4 number 0 with its white margin, one pixel for each cell."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    bits = np.unpackbits(dictionary.bytesList[0].ravel()[:2]).reshape(4, 4)
    with_border = np.pad(bits, 1)
    with_margin = np.pad(with_border, 1, constant_values=1)
    return np.asarray(255 * with_margin, np.uint8)


@cache
def _detector(name: str) -> Any:
    """Returns a function that finds the markers of one dictionary in a grey picture.

    Ubuntu 24.04 has OpenCV 4.6, and 4.7 changed this interface.
    """
    aruco: Any = cv2.aruco
    dictionary = aruco.getPredefinedDictionary(getattr(aruco, f"DICT_{name}"))
    if hasattr(aruco, "ArucoDetector"):
        parameters = aruco.DetectorParameters()
        parameters.cornerRefinementMethod = aruco.CORNER_REFINE_SUBPIX
        return aruco.ArucoDetector(dictionary, parameters).detectMarkers
    parameters = aruco.DetectorParameters_create()
    parameters.cornerRefinementMethod = aruco.CORNER_REFINE_SUBPIX
    return lambda grey: aruco.detectMarkers(grey, dictionary, parameters=parameters)
