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
    """A planned look. Send `posture` to the servos.

    Attributes:
        posture: The set-points, one for each servo, within the limits.
        reachable: If False, the posture is only the nearest that is allowed.
        sigma_px: The expected RMS miss, in pixels of the frame.
        sigma_rad: The same miss as an angle.
        gaze: The gaze that is expected after the move.
        unseen_rad: The part of the sigma that no picture after the look can measure.
        is_beyond_clearance: Whether an arm stops short, rather than go further from its start.
    """

    posture: Array
    reachable: bool
    sigma_px: float
    sigma_rad: float
    gaze: Gaze
    unseen_rad: float = 0.0
    is_beyond_clearance: bool = False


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
        """Returns the target that a pixel shows.

        `depth_m` is along the optical axis. With 0, the view's depth image or the room gives it.
        """
        point = checked_pixel(belief, pixel, depth_m)
        pose = belief.optical_pose(gaze)
        direction = belief.direction(gaze, point)
        origin = pose[:3, 3]
        cosine = float(direction @ pose[:3, 2])  # turns inverse depths into those along the ray
        reading = view.inverse_depth_at(point) if view and not depth_m else None
        if reading:
            raw, raw_sigma = reading
            measured = cosine * belief.read_inverse_depth(raw)
            if measured:
                mean, sigma = belief.inverse_depth_at(gaze, point, measured)
                sigma = float(np.hypot(sigma, cosine * raw_sigma))
                is_depth_read = mean == measured
                return cls(origin, direction, mean, sigma, point, gaze, view, is_depth_read)
        stated = cosine / depth_m if depth_m else 0.0
        mean, sigma = belief.inverse_depth_at(gaze, point, stated)
        return cls(origin, direction, mean, sigma, point, gaze, view)

    @classmethod
    def along(cls, direction: ArrayLike) -> Target:
        """Returns the infinitely distant target along a vector of any length."""
        vector = np.asarray(direction, float)
        if vector.shape != (3,) or not np.isfinite(vector).all() or not vector.any():
            raise ValueError(f"a target must be three finite numbers, not all zero: {direction!r}")
        return cls(np.zeros(3), unit(vector / np.abs(vector).max()))

    @classmethod
    def at_point(cls, point: ArrayLike) -> Target:
        """Returns the target at a point of the base frame, in metres."""
        ray = cls.along(point)
        vector = np.asarray(point, float)
        # This is 1 / |vector|, without the squares that may overflow or underflow.
        return replace(ray, inverse_depth=float(np.abs(ray.direction).max() / np.abs(vector).max()))

    def moved(self, T_new_old: Array) -> Target:
        """Returns the same target in another frame, such as that of the base at a later time."""
        R, t = T_new_old[:3, :3], T_new_old[:3, 3]
        return replace(self, origin=R @ self.origin + t, direction=R @ self.direction)

    def vector_from(self, position: Array) -> Array:
        """Returns the vector from a position to the target, in units of its depth along the ray."""
        return np.asarray(self.direction + self.inverse_depth * (self.origin - position))

    def seen_from(self, position: Array) -> Array:
        """Returns the unit vector from a position to the target."""
        return unit(self.vector_from(position))


def checked_pixel(belief: Belief, pixel: ArrayLike, depth_m: float) -> Array:
    """Returns the pixel as an array. Raises ValueError if it is outside, or its depth invalid."""
    point = np.asarray(pixel, float)
    width, height = belief.size
    if not (np.abs(point - belief.middle) <= belief.middle + 1).all():
        raise ValueError(f"pixel {point.tolist()} is not in the {width}x{height} frame")
    if not 0 <= depth_m < np.inf:
        raise ValueError(f"a depth must be positive, or 0 if unknown, not {depth_m}")
    return point
