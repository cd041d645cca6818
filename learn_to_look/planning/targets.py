"""What is to be looked at, and the plan for it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, unit


@dataclass(frozen=True, eq=False)
class Aim:
    """A posture within the limits, the expected RMS miss there, and the gaze expected there.

    If the target is not `reachable`, the posture is the nearest that the limits allow.
    """

    posture: Array
    reachable: bool
    sigma_px: float
    sigma_rad: float
    gaze: Gaze
    unseen_rad: float = 0.0  # the part of the sigma that no picture after the look can measure
    is_beyond_clearance: bool = False  # an arm stops short, rather than go further from its start


@dataclass(frozen=True, eq=False)
class Sighting:
    """Where a frame shows a target. All but one in 25 lie within the margin of that pixel."""

    pixel: Array
    margin_px: float = 0.0


@dataclass(frozen=True, eq=False)
class Target:
    """A ray in the base frame, and the inverse of the metres along it: 0 is infinitely far.

    The sigma is 0 if the distance was given. One that was picked in a picture keeps its `pixel`
    and that frame's `gaze` and `view`.
    """

    origin: Array
    direction: Array
    inverse_depth: float = 0.0
    inverse_depth_sigma: float = 0.0
    pixel: Array | None = None
    gaze: Gaze | None = None
    view: View | None = None
    is_depth_read: bool = False  # by a depth camera

    @classmethod
    def at_pixel(
        cls, belief: Belief, view: View | None, gaze: Gaze, pixel: ArrayLike, depth_m: float = 0.0
    ) -> Target:
        """`depth_m` is along the optical axis, or 0 to take the view's or the room's."""
        point = checked_pixel(belief, pixel, depth_m)
        pose = belief.optical_pose(gaze)
        direction = belief.direction(gaze, point)
        along = float(direction @ pose[:3, 2])
        reading = view.inverse_depth_at(point) if view and not depth_m else None
        if reading and (read := along * belief.read_inverse_depth(reading[0])):
            mean, sigma = belief.inverse_depth_at(gaze, point, read)
            sigma = float(np.hypot(sigma, along * reading[1]))
            return cls(pose[:3, 3], direction, mean, sigma, point, gaze, view, mean == read)
        mean, sigma = belief.inverse_depth_at(gaze, point, along / (depth_m or np.inf))
        return cls(pose[:3, 3], direction, mean, sigma, point, gaze, view)

    @classmethod
    def along(cls, direction: ArrayLike) -> Target:
        """Of a vector of any length."""
        vector = np.asarray(direction, float)
        if vector.shape != (3,) or not np.isfinite(vector).all() or not vector.any():
            raise ValueError(f"a target must be three finite numbers, not all zero: {direction!r}")
        return cls(np.zeros(3), unit(vector / np.abs(vector).max()))

    @classmethod
    def at_point(cls, point: ArrayLike) -> Target:
        ray = cls.along(point)
        vector = np.asarray(point, float)
        return replace(ray, inverse_depth=float(np.abs(ray.direction).max() / np.abs(vector).max()))

    def moved(self, T_new_old: Array) -> Target:
        """The same target in another frame, such as that of the base at a later time."""
        R, t = T_new_old[:3, :3], T_new_old[:3, 3]
        return replace(self, origin=R @ self.origin + t, direction=R @ self.direction)

    def vector_from(self, position: Array) -> Array:
        """From a place to the target, in units of its depth along the ray."""
        return np.asarray(self.direction + self.inverse_depth * (self.origin - position))

    def seen_from(self, position: Array) -> Array:
        return unit(self.vector_from(position))


def checked_pixel(belief: Belief, pixel: ArrayLike, depth_m: float) -> Array:
    point = np.asarray(pixel, float)
    width, height = belief.size
    if not (np.abs(point - belief.middle) <= belief.middle + 1).all():
        raise ValueError(f"pixel {point.tolist()} is not in the {width}x{height} frame")
    if not 0 <= depth_m < np.inf:
        raise ValueError(f"a depth must be positive, or 0 if unknown, not {depth_m}")
    return point
