"""Keeps a detector's bounding boxes, and turns them into the targets of a stream."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.control.frames import HISTORY_S
from learn_to_look.control.requests import Look
from learn_to_look.control.state import PlannerState
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.pursuit.association import Association, Seen

_MOST_BOXES = 30  # of one frame that are weighed: those with the highest scores
_PLACE_PERIOD_S = 1.0  # between two records of where things were seen
_PLACES = 200  # that are remembered for each class
_MOST_CLASSES = 300  # whose places are remembered
_FIRST_INTERVAL_S = 0.1  # between messages, until that has been measured
_GAPS = 7  # between the last messages; their median is the interval, so a pause does not count
_OVERHANG = 0.5  # of the picture's size: a spot that is further outside it is of another picture
_TALLEST = 4.0  # pictures, that a box is taken to be at most


@dataclass(frozen=True)
class Box:
    """A bounding box. `pixel` is the spot in it that is to be looked at."""

    pixel: tuple[float, float]
    height_px: float
    class_id: str = ""
    track_id: str = ""
    score: float = 1.0


@dataclass(frozen=True)
class Wanted:
    """A filter on detections. An empty field matches any; with both empty, the filter is false."""

    class_id: str = ""
    track_id: str = ""

    def __bool__(self) -> bool:
        return bool(self.class_id or self.track_id)

    def __str__(self) -> str:
        what = f"'{self.class_id}'" if self.class_id else "detection"
        return f"{what} with the id '{self.track_id}'" if self.track_id else what

    def matches(self, box: Box) -> bool:
        return self.class_id in ("", box.class_id) and self.track_id in ("", box.track_id)


@dataclass(frozen=True, eq=False)
class Detections:
    """The boxes of one frame. `look` carries the frame's stamp and the time of arrival."""

    look: Look
    boxes: Sequence[Box]


class Detector:
    """What is known of the detector: its newest message, its rate, and where it has seen what."""

    def __init__(self) -> None:
        self.newest: Detections | None = None
        self._gaps_s: deque[float] = deque(maxlen=_GAPS)
        self._places: dict[str, deque[Array]] = defaultdict(lambda: deque(maxlen=_PLACES))
        self._placed_s = -math.inf

    @property
    def interval_s(self) -> float:
        """The usual time between its messages."""
        return statistics.median(self._gaps_s) if self._gaps_s else _FIRST_INTERVAL_S

    def note(self, state: PlannerState, detections: Detections) -> None:
        """Records a message, with those of its boxes that are finite, the best first."""
        if self.newest:
            gap_s = detections.look.received_s - self.newest.look.received_s
            if gap_s < HISTORY_S:
                self._gaps_s.append(gap_s)
        finite = [box for box in detections.boxes if np.isfinite([*box.pixel, box.height_px]).all()]
        self.newest = replace(detections, boxes=sorted(finite, key=lambda box: -box.score))
        if finite and detections.look.received_s - self._placed_s > _PLACE_PERIOD_S:
            self._remember_places(state, self.newest)

    def places(self, class_id: str) -> list[Array]:
        """Returns the directions in which that class was recently seen; any, if it is empty."""
        directions: list[Array] = []
        for name, places in self._places.items():
            if class_id in ("", name):
                directions.extend(places)
        return directions

    def _remember_places(self, state: PlannerState, detections: Detections) -> None:
        gaze = _gaze_in(state, detections.look)
        if not gaze:
            return
        self._placed_s = detections.look.received_s
        for box in _in_picture(state, detections.boxes[:_MOST_BOXES]):
            if box.class_id in self._places or len(self._places) < _MOST_CLASSES:
                self._places[box.class_id].append(_seen(state, gaze, box).direction)


class Picker:
    """A chooser of targets, which stays with one object among those that are `wanted`."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.association = Association()

    def target_in(self, state: PlannerState, detections: Detections) -> Look | None:
        """Returns a look at the tracked object, or None if it is not among the detections."""
        look = detections.look
        boxes = [box for box in detections.boxes if self.wanted.matches(box)][:_MOST_BOXES]
        if not boxes:
            return None
        gaze = _gaze_in(state, look)
        if not (gaze and _in_picture(state, boxes)):
            # Any box is passed on as it is, so that the stream reports why it cannot follow.
            return replace(look, coordinates=(*boxes[0].pixel, 0.0))
        belief = state.known.belief
        seen = [_seen(state, gaze, box) for box in _in_picture(state, boxes)]
        middle = belief.direction(gaze, belief.middle)
        direction = self.association.choose(state.exposure_of(look), seen, middle)
        if direction is None:
            return None
        pixel = belief.pixel(gaze, direction)
        if not np.isfinite(pixel).all():
            return None
        u, v = _clip_and_mirror(state, pixel).tolist()
        return replace(look, coordinates=(u, v, 0.0))


def _gaze_in(state: PlannerState, look: Look) -> Gaze | None:
    """Returns the gaze in the look's frame according to the joints, or None if it is unknown."""
    if not (state.knowledge and state.known.belief.calibrated) or state.known.obstacle:
        return None
    if not (state.head.joints and state.head.limits is not None and state.frames.latest):
        return None
    return state.planner.gaze_at(state.shafts_at(state.exposure_of(look)))


def _in_picture(state: PlannerState, boxes: Sequence[Box]) -> list[Box]:
    """Returns the boxes that can be of the camera's frames, and not of a larger picture."""
    assert state.frames.latest
    size = np.array(state.frames.latest.size)
    reach = (0.5 + _OVERHANG) * size
    return [box for box in boxes if (np.abs(np.array(box.pixel) - size / 2) < reach).all()]


def _seen(state: PlannerState, gaze: Gaze, box: Box) -> Seen:
    """Returns a box as a direction in the base frame and an angular size."""
    belief = state.known.belief
    direction = belief.direction(gaze, _clip_and_mirror(state, np.array(box.pixel)))
    height_px = min(max(box.height_px, 1.0), _TALLEST * belief.size[1])
    return Seen(direction, height_px / belief.focal_px, box.track_id)


def _clip_and_mirror(state: PlannerState, pixel: Array) -> Array:
    """Converts a pixel of the camera's own picture to the estimator's unmirrored one, or back.

    It is clipped to the picture first, since a box may overhang the border.
    """
    frame = state.frames.latest
    assert frame
    u, v = pixel.clip(0, np.subtract(frame.size, 1))
    return np.array([frame.size[0] - 1 - u if frame.mirrored else u, v])
