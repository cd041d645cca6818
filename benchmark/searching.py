"""Finding a person again, beside a raster scan; and staying with one of two who cross."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import cycle

import numpy as np

from benchmark.common import fixate, print_table, serpentine
from learn_to_look import Learner
from learn_to_look.control.detections import Wanted
from learn_to_look.control.requests import Steps
from learn_to_look.geometry.arrays import Array
from learn_to_look.simulator import HEADS, Head
from learn_to_look.testing.bench import Bench
from learn_to_look.testing.people import Person, SimulatedDetector, crossing

_SPEC = replace(HEADS["smart"], size=(160, 120), limits=((-2.0, 2.0), (-0.6, 0.6)))
_SPEED_RAD_S = 2.0
_LONGEST_S = 30.0
_FOLLOWED_S = 2.0  # before it is lost
_PAUSE_S = 0.1  # at each of the raster's looks: three frames, as in the search itself
_OVERLAP = 0.1  # of the raster's pictures


def search(quick: bool) -> None:
    """Compares how soon the search and a raster scan find a person."""
    learner = _learner()
    seeds = range(20 if quick else 100)

    def row(name: str, trial: Callable[[Learner, int, bool], float]) -> list[object]:
        ours_s = [trial(learner, seed, False) for seed in seeds]
        raster_s = [trial(learner, seed, True) for seed in seeds]
        cells: list[object] = [name]
        for share in (0.5, 0.9):
            cells += [f"{np.quantile(ours_s, share):.2f}", f"{np.quantile(raster_s, share):.2f}"]
        return cells

    scenarios = {"walks out of view": _walk, "stands anywhere": _no_clue}

    print_table(
        f"Seconds until it is detected again, in {len(seeds)} trials",
        ["the person       ", "median", "the raster's", "9 in 10", "the raster's"],
        (row(name, trial) for name, trial in scenarios.items()),
    )


def crossings(quick: bool) -> None:
    """Counts how often the head stays with its own person when another crosses."""
    learner = _learner()
    seeds = range(20 if quick else 100)
    kept = 0
    for seed in seeds:
        bench = _bench(learner, seed)
        own, other, span_s = crossing(np.random.default_rng(seed), bench.now_s)
        detector = SimulatedDetector(bench, [own], seed)
        bench.arbiter.choose(Wanted("person"))
        detector.run(1.0)
        detector.people.append(other)
        detector.run(span_s - 1.0)
        if bench.miss_deg(own.at(bench.now_s)) < bench.miss_deg(other.at(bench.now_s)):
            kept += 1
    print(f"\nIt stayed with its own person in {kept} of {len(seeds)} crossings.")


def _learner() -> Learner:
    head = Head(_SPEC)
    learner = Learner(limits=head.limits)
    fixate(learner, head, 24)
    return learner


def _bench(learner: Learner, seed: int) -> Bench:
    return Bench(deepcopy(learner), Head(_SPEC, seed=seed), speeds=_SPEED_RAD_S)


def _walk(learner: Learner, seed: int, by_raster: bool) -> float:
    """Returns the seconds to find a person again, from when they come out of hiding.

    The person is followed, leaves the view behind something, walks on and stops.
    """
    rng = np.random.default_rng(seed)
    bench = _bench(learner, seed)
    speed_rad_s = rng.uniform(0.4, 0.9) * rng.choice((-1, 1))
    hidden_s, walking_s = rng.uniform((0.9, 1.2), (1.2, 2.0)) / abs(speed_rad_s)
    lost_s = bench.now_s + _FOLLOWED_S
    start = rng.uniform((-0.2, -0.15), (0.2, 0.15))
    times_s = lost_s + np.array([-0.8, 0, walking_s])
    azimuths = start[0] + speed_rad_s * (times_s - times_s[0])
    person = Person(
        times_s, azimuths.clip(-2.2, 2.2), start[1], hidden_s=(lost_s, lost_s + hidden_s)
    )
    detector = SimulatedDetector(bench, [person], seed)
    bench.state.search_s = 0.0 if by_raster else _LONGEST_S
    bench.arbiter.choose(Wanted("person"))
    detector.run(_FOLLOWED_S + 0.2)
    while by_raster and bench.arbiter.activity != "idle":
        detector.tick()
    return _until_detected(bench, detector, by_raster) - lost_s - hidden_s


def _no_clue(learner: Learner, seed: int, by_raster: bool) -> float:
    """Returns the seconds to find a person who stands anywhere, and has not been seen."""
    rng = np.random.default_rng(seed)
    bench = _bench(learner, seed)
    azimuth, elevation = rng.uniform((-2.4, -0.9), (2.4, 0.85))
    person = Person(np.zeros(1), np.array([azimuth]), elevation)
    detector = SimulatedDetector(bench, [person], seed)
    began_s = bench.now_s
    if not by_raster:
        bench.start_finding(class_id="person", timeout_s=_LONGEST_S)
    return _until_detected(bench, detector, by_raster) - began_s


def _until_detected(bench: Bench, detector: SimulatedDetector, by_raster: bool) -> float:
    """Runs until the first detection or the timeout, and returns the bench's time then."""
    raster = _raster(bench)
    deadline_s = bench.now_s + _LONGEST_S
    while not detector.tick() and bench.now_s < deadline_s:
        if by_raster:
            next(raster)
    return bench.now_s


def _raster(bench: Bench) -> Steps[None]:
    """Scans row by row, to and fro, from the nearest of the raster's postures on."""
    head = bench.state.head
    for posture in _raster_postures(bench):
        head.go(posture, 0.0, bench.now_s)
        while not head.has_arrived(bench.now_s - _PAUSE_S):
            yield


def _raster_postures(bench: Bench) -> Iterator[Array]:
    steps_rad = (1 - _OVERLAP) * np.radians(bench.head.lens.view_deg())
    pans, tilts = (
        np.linspace(low, high, 1 + int(np.ceil((high - low) / step_rad)))
        for (low, high), step_rad in zip(bench.head.limits, steps_rad, strict=True)
    )
    postures = serpentine(pans, tilts)
    nearest = int(np.linalg.norm(postures - bench.head.servos.shafts, axis=1).argmin())
    return cycle(np.roll(postures, -nearest, axis=0))
