"""A detector's boxes, and from them the targets of a stream."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.control.requests import Look
from learn_to_look.control.state import PlannerState
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.planning.pursuit.association import Association, Seen

_MOST_BOXES = 30  # of one frame: the surest
_PLACE_PERIOD_S, _PLACES, _MOST_CLASSES = 1.0, 200, 300  # that are remembered of where things were
_FIRST_INTERVAL_S = 0.1
_LONGEST_INTERVAL_S = 0.5


@dataclass(frozen=True)
class Box:
    """`pixel` is the spot in it that is to be looked at."""

    pixel: tuple[float, float]
    height_px: float
    class_id: str = ""
    track_id: str = ""
    score: float = 1.0


@dataclass(frozen=True)
class Wanted:
    """Either may be empty, for any."""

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
    """Of one frame, whose times the `look` has."""

    look: Look
    boxes: Sequence[Box]


class Detector:
    """What has been heard of it: its `newest` message, its pace, and where it has seen what."""

    def __init__(self) -> None:
        self.newest: Detections | None = None
        self.interval_s = _FIRST_INTERVAL_S
        self._places: dict[str, deque[Array]] = defaultdict(lambda: deque(maxlen=_PLACES))
        self._placed_s = -math.inf

    def note(self, state: PlannerState, detections: Detections) -> None:
        now_s = detections.look.received_s
        if self.newest and (gap_s := now_s - self.newest.look.received_s) < _LONGEST_INTERVAL_S:
            self.interval_s += 0.1 * (gap_s - self.interval_s)
        sound = [
            each for each in detections.boxes if np.isfinite([*each.pixel, each.height_px]).all()
        ]
        surest = sorted(sound, key=lambda each: -each.score)[:_MOST_BOXES]
        self.newest = replace(detections, boxes=surest)
        is_due = surest and now_s - self._placed_s > _PLACE_PERIOD_S
        if is_due and (gaze := _gaze_in(state, detections.look)):
            self._placed_s = now_s
            for box in surest:
                if box.class_id in self._places or len(self._places) < _MOST_CLASSES:
                    self._places[box.class_id].append(_seen(state, gaze, box).direction)

    def places(self, class_id: str) -> list[Array]:
        """Returns the directions in which that class was lately seen; any, if it is empty."""
        chosen = (each for name, each in self._places.items() if class_id in ("", name))
        return [direction for each in chosen for direction in each]


class Picker:
    """Turns detections into targets, and stays with one thing among those that are `wanted`."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.association = Association()

    def target_in(self, state: PlannerState, detections: Detections) -> Look | None:
        look = detections.look
        boxes = [each for each in detections.boxes if self.wanted.matches(each)]
        if not boxes:
            return None
        if not (gaze := _gaze_in(state, look)):  # a stream's first target says why it cannot serve
            return replace(look, coordinates=(*boxes[0].pixel, 0.0))
        belief = state.known.belief
        seen = [_seen(state, gaze, each) for each in boxes]
        middle = belief.direction(gaze, belief.middle)
        direction = self.association.choose(state.exposure_of(look), seen, middle)
        if direction is None:
            return None
        u, v = _in_the_frame(state, belief.pixel(gaze, direction)).tolist()
        return replace(look, coordinates=(u, v, 0.0))


def _gaze_in(state: PlannerState, look: Look) -> Gaze | None:
    """Returns that of the look's frame by the joints, if the head is calibrated."""
    if not (state.knowledge and state.known.belief.calibrated):
        return None
    if not (state.head.joints and state.head.limits is not None and state.frames.latest):
        return None
    return state.planner.gaze_at(state.head.joints.shafts(np.array([state.exposure_of(look)]))[0])


def _seen(state: PlannerState, gaze: Gaze, box: Box) -> Seen:
    belief = state.known.belief
    direction = belief.direction(gaze, _in_the_frame(state, np.array(box.pixel)))
    return Seen(direction, max(box.height_px, 1.0) / belief.focal_px, box.track_id)


def _in_the_frame(state: PlannerState, pixel: Array) -> Array:
    """Takes a pixel from the camera's own frame to the estimator's, or back. Boxes may overhang."""
    frame = state.frames.latest
    assert frame
    u, v = np.nan_to_num(pixel).clip(0, np.subtract(frame.size, 1))
    return np.array([frame.size[0] - 1 - u if frame.mirrored else u, v])
