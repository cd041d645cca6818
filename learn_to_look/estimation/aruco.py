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
_TELLING_MOVE_RAD = np.radians(4)  # of the link, as the camera sees it
_SAME_SQUARE_PX = 3.0  # one square may be read as a marker of two dictionaries


@dataclass(frozen=True, eq=False)
class Detection:
    name: str
    pixel: Array  # of its middle
    direction: Array  # in the base frame


class MarkerPicker:
    """Takes the first marker that is seen to move with the link, and from then on no other."""

    def __init__(self) -> None:
        self.chosen = ""
        self.remark = ""  # on the last frame
        self._first_seen: dict[str, tuple[Array, Array]] = {}  # its direction, and the link's

    def pixel_in(self, grey: Array, belief: Belief, gaze: Gaze, link_origin: Array) -> Array | None:
        """Returns the marker's pixel in the frame of which `grey` is a copy at any scale."""
        towards_link = link_origin - belief.optical_pose(gaze)[:3, 3]
        reach_rad = np.arctan2(_REACH_M, np.linalg.norm(towards_link))
        detections = [
            each
            for each in detect(grey, belief, gaze)
            if angle_between(each.direction, towards_link) < reach_rad
        ]
        for each in detections:
            if not self.chosen and self._moves_with(each, unit(towards_link)):
                self.chosen = each.name
        own = [each for each in detections if each.name == self.chosen]
        others = sorted({each.name for each in detections} - {self.chosen})
        self.remark = ""
        if len(own) > 1:
            self.remark = f"two copies of the marker {self.chosen} are in view: remove one"
        elif self.chosen and others:
            self.remark = f"the marker {others[0]} is ignored, since {self.chosen} is the link's"
        return own[0].pixel if len(own) == 1 else None

    def _moves_with(self, detection: Detection, towards_link: Array) -> bool:
        now = detection.direction, towards_link
        first, first_link = self._first_seen.setdefault(detection.name, now)
        link_rad = angle_between(first_link, towards_link)
        own_rad = angle_between(first, detection.direction)
        return bool(link_rad > _TELLING_MOVE_RAD and own_rad > link_rad / 2)


def detect(grey: Array, belief: Belief, gaze: Gaze) -> list[Detection]:
    """Returns every marker in a frame. Its middle is where the planes of its diagonals meet."""
    detections: list[Detection] = []
    for dictionary in _DICTIONARIES:
        squares, numbers, _ = _detector(dictionary)(grey)
        for square, number in zip(squares, np.ravel(numbers), strict=False):
            corners = rescale(square[0].astype(float), belief.size[0] / grey.shape[1])
            a, b, c, d = (belief.direction(gaze, corner) for corner in corners)
            direction = unit(np.cross(np.cross(a, c), np.cross(b, d)))
            direction *= np.sign(direction @ a)
            pixel = belief.pixel(gaze, direction)
            if all(np.linalg.norm(pixel - each.pixel) > _SAME_SQUARE_PX for each in detections):
                name = f"{dictionary.removesuffix('_1000')} number {number}"
                detections.append(Detection(name, pixel, direction))
    return detections


def printable_cells() -> Array:
    """Returns the marker 4X4 number 0 with its white margin, one pixel for each cell."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    bits = np.unpackbits(dictionary.bytesList[0].ravel()[:2]).reshape(4, 4)
    return np.asarray(255 * np.pad(np.pad(bits, 1), 1, constant_values=1), np.uint8)


@cache
def _detector(name: str) -> Any:
    """Ubuntu 24.04 has OpenCV 4.6, and 4.7 changed this interface."""
    aruco: Any = cv2.aruco
    dictionary = aruco.getPredefinedDictionary(getattr(aruco, f"DICT_{name}"))
    if hasattr(aruco, "ArucoDetector"):
        parameters = aruco.DetectorParameters()
        parameters.cornerRefinementMethod = aruco.CORNER_REFINE_SUBPIX
        return aruco.ArucoDetector(dictionary, parameters).detectMarkers
    parameters = aruco.DetectorParameters_create()
    parameters.cornerRefinementMethod = aruco.CORNER_REFINE_SUBPIX
    return lambda grey: aruco.detectMarkers(grey, dictionary, parameters=parameters)
