"""People who walk about a bench's head, and a detector with the faults of a real one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from learn_to_look.control.detections import Box
from learn_to_look.geometry.arrays import Array
from learn_to_look.simulator import Exposure
from learn_to_look.testing.bench import Bench

_MISSED = 0.2  # the chance that a visible person is not detected in a frame
_BLURRED_RAD_S = 1.2  # from this speed across the picture on, nothing is detected
_WIDTH_M, _HEIGHT_M = 0.45, 0.9  # of the upper body
_NOISE = 0.015  # of a box's position, as a share of its height
_SIZE_NOISE = 0.05  # of the logarithm of its height
_BORDER = 0.04  # of the picture's width; nobody is detected in it


@dataclass(frozen=True, eq=False)
class Person:
    """A person who passes the azimuths at those times, and cannot be seen between `hidden_s`."""

    times_s: Array
    azimuths_rad: Array
    elevation_rad: float = 0.0
    distance_m: float = 2.5
    hidden_s: tuple[float, float] = (0.0, 0.0)
    class_id: str = "person"
    track_id: str = ""

    def at(self, time_s: float) -> Array:
        """Returns the person's position at that time."""
        azimuth = np.interp(time_s, self.times_s, self.azimuths_rad)
        level = np.cos(self.elevation_rad)
        direction = level * np.cos(azimuth), level * np.sin(azimuth), np.sin(self.elevation_rad)
        return np.asarray(self.distance_m * np.array(direction))


def crossing(rng: np.random.Generator, now_s: float) -> tuple[Person, Person, float]:
    """Returns two people whose paths cross at uneven paces, and the seconds that they walk."""
    step_s = 0.5
    times_s = np.arange(0, 7.01, step_s)
    own_rad_s = rng.uniform(-0.12, 0.12)
    gaining_rad_s = rng.uniform(0.15, 0.6) * rng.choice((-1, 1))
    distances_m = rng.permutation([2.2, 2.2 + rng.uniform(0.3, 1.0)])
    people = []
    for speed_rad_s, distance_m in zip(
        (own_rad_s, own_rad_s + gaining_rad_s), distances_m, strict=True
    ):
        azimuths = np.cumsum(step_s * rng.normal(speed_rad_s, 0.04, len(times_s)))
        azimuths -= azimuths[len(times_s) // 2]  # so that they cross straight ahead, at half-time
        people.append(Person(now_s + times_s, azimuths, rng.normal(0, 0.02), distance_m))
    return people[0], people[1], float(times_s[-1])


class SimulatedDetector:
    """A detector that is late, misses one frame in five, and sees nobody blurred or occluded.

    It answers `frames_late` after an exposure, and only for one frame in `frames_apart`.
    """

    def __init__(self, bench: Bench, people: list[Person], seed: int = 0) -> None:
        self.people = people
        self.frames_late = 2
        self.frames_apart = 1
        self._frames = 0
        self._bench = bench
        self._rng = np.random.default_rng(seed)

    def run(self, seconds: float) -> None:
        for _ in range(round(seconds / self._bench.frame_s)):
            self.tick()

    def tick(self) -> list[Box]:
        """Lets the time of one frame pass, and returns the boxes that the planner was given."""
        bench = self._bench
        bench.tick()
        self._frames += 1
        if self._frames % self.frames_apart:
            return []
        before, exposure = bench.exposures[-2 - self.frames_late :][:2]
        boxes = []
        for person in self.people:
            box = self._box_of(person, before, exposure)
            if box and self._rng.random() > _MISSED:
                boxes.append(box)
        shuffled = [boxes[i] for i in self._rng.permutation(len(boxes))]
        bench.detect(shuffled, exposure.exposed_s)
        return boxes

    def _box_of(self, person: Person, before: Exposure, exposure: Exposure) -> Box | None:
        """Returns a noisy box, or None if the person is out of view, blurred or hidden."""
        head = self._bench.head
        lens = head.lens
        time_s = exposure.exposed_s
        earlier = head.pixel_of_point(person.at(before.exposed_s), before.angles)
        pixel = head.pixel_of_point(person.at(time_s), exposure.angles)
        is_inside = (np.abs(pixel - lens.middle) < lens.middle - _BORDER * lens.size[0]).all()
        is_in_front = head.miss_deg(person.at(time_s), exposure.angles) < lens.view_deg().max()
        speed_rad_s = np.linalg.norm(pixel - earlier) / lens.focal_px / self._bench.frame_s
        is_sharp = speed_rad_s < _BLURRED_RAD_S
        if not (is_inside and is_in_front and is_sharp) or self._is_hidden(person, time_s):
            return None
        height_px = _HEIGHT_M / person.distance_m * lens.focal_px
        u, v = pixel + self._rng.normal(0, _NOISE * height_px, 2)
        height_px *= self._rng.lognormal(0, _SIZE_NOISE)
        return Box((u, v), height_px, person.class_id, person.track_id)

    def _is_hidden(self, person: Person, time_s: float) -> bool:
        """Returns whether the person is hiding, or behind somebody who is nearer."""
        if person.hidden_s[0] < time_s < person.hidden_s[1]:
            return True
        direction = person.at(time_s) / person.distance_m
        for other in self.people:
            if other.distance_m < person.distance_m:
                off_sight_line_m = np.linalg.norm(direction * other.distance_m - other.at(time_s))
                if off_sight_line_m < _WIDTH_M / 2:
                    return True
        return False
