"""Looks at pixels beside the outline of a near thing, where a false "reached" is likeliest."""

from collections.abc import Iterator
from copy import deepcopy

import cv2
import numpy as np

from benchmark.common import heads, print_table
from learn_to_look.control.requests import Status
from learn_to_look.geometry.arrays import Array
from learn_to_look.offline.simulation import learner_for
from learn_to_look.simulator import Head
from learn_to_look.testing.bench import PIXEL, Bench

_TOLERANCE_DEG = 0.25
_WITHIN_PX = 6
_OUTLINE = 0.1  # a step in depth, as a share
_BORDER_PX = 40
_LOOKS_BETWEEN_DRIVES = 10


def outlines(quick: bool) -> None:
    """Counts the looks that are falsely reported as reached, without depth and with it."""

    def row(has_depth: bool) -> list[object]:
        count = 40 if quick else 334
        looks: list[tuple[float, float]] = []
        for seed, head in heads("service", quick):
            looks += _looks(head, seed, has_depth, count)
        statuses, misses_deg = np.transpose(looks)
        reached = statuses == Status.REACHED
        return [
            "yes" if has_depth else "no",
            len(looks),
            f"{reached.mean():.0%}",
            np.sum(misses_deg[reached] > 2 * _TOLERANCE_DEG),
            f"{misses_deg[reached].max():.2f}",
        ]

    header = ["depth", "looks", "reached", "falsely", "largest miss of those, deg"]
    title = f"Within {_WITHIN_PX} px of an outline, with a tolerance of {_TOLERANCE_DEG} degrees"
    print_table(title, header, (row(has_depth) for has_depth in (False, True)))


def _looks(head: Head, seed: int, has_depth: bool, count: int) -> Iterator[tuple[float, float]]:
    """Yields the status and the true miss of each look. The base drives a little now and then."""
    rng = np.random.default_rng(seed)
    home = deepcopy(head.base_pose)
    bench = Bench(learner_for(head, "spherical", seed), head, frame_s=0.1, depth=has_depth)
    assert bench.finish(bench.start_calibration(), 300).status is Status.REACHED
    while count:
        bench.run_until(bench.state.has_learned)
        pixels = _near_outlines(head)
        if not len(pixels) or rng.random() < 1 / _LOOKS_BETWEEN_DRIVES:
            head.base_pose = home
            head.drive(*rng.uniform((-0.2, -0.2, -30), (0.2, 0.2, 30)))
            bench.state.head.go(rng.uniform((-0.9, -0.1), (0.9, 0.5)), 0.0, bench.now_s)
            continue
        pixel = rng.choice(pixels)
        point = bench.point_at(pixel)
        look = bench.look(PIXEL, pixel, tolerance_rad=np.radians(_TOLERANCE_DEG))
        assert look.status
        if look.status is not Status.UNREACHABLE:
            count -= 1
            yield look.status, bench.miss_deg(point)


def _near_outlines(head: Head) -> Array:
    """Returns the pixels, of every second row and column, that lie near a step in depth."""
    R_base_optical, origin = head.pose()
    pixels = np.mgrid[: head.spec.size[0] : 2, : head.spec.size[1] : 2].T.astype(float)
    depths_m = ((head.point_at_pixel(pixels) - origin) @ R_base_optical[:, 2]).astype(np.float32)
    steps_m = cv2.morphologyEx(depths_m, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    is_outline = (steps_m > _OUTLINE * depths_m).astype(np.uint8)
    is_near = cv2.dilate(is_outline, np.ones((_WITHIN_PX - 1, _WITHIN_PX - 1))) > 0
    is_inside = (np.abs(pixels - head.lens.middle) < head.lens.middle - _BORDER_PX).all(-1)
    return np.asarray(pixels[is_near & is_inside])
