"""From a pixel, a direction or a point to the posture that looks at it."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.geometry.arrays import Array
from learn_to_look.learner.core import Core
from learn_to_look.planning.targets import Aim, Target

_FOUND_PX = 2.0  # of the picture: a target that is placed less well has not been found


class Aiming(Core):
    """The part of a `Learner` that aims."""

    def aim_at_pixel(self, u: float, v: float, depth_m: float = 0.0) -> Aim:
        """The posture that brings a pixel of the last frame to the middle.

        `depth_m` is along the optical axis. With 0, it is the depth that was learned around there,
        or that another camera sees.
        """
        gaze = self._last_gaze()
        planner = self._planner
        target = Target.at_pixel(self.belief, self._views.get(0), gaze, (u, v), depth_m)
        for camera, other in self._model.gazes.items():
            if camera and camera in self._views and np.array_equal(other.trail, gaze.trail):
                target = planner.triangulate(target, self._views[camera], other)
        return self._aim(target)

    def aim_at_direction(self, direction: ArrayLike) -> Aim:
        """The posture that looks along a vector of the base frame: x forward, y left, z up."""
        return self._aim(Target.along(direction))

    def aim_at_point(self, point: ArrayLike) -> Aim:
        """The posture that looks at a point of the base frame, in metres."""
        return self._aim(Target.at_point(point))

    def find_target(self) -> Array | None:
        """The pixel at which the last frame shows the last target. None if it cannot be found."""
        if self._target is None or 0 not in self._views:
            raise ValueError("nothing has been aimed at and observed yet")
        view = self._views[0]
        found = self._planner.find(self._target, view, self._last_gaze())
        return found.pixel if found and found.margin_px * view.scale < _FOUND_PX else None

    def correct(self) -> Aim | None:
        """After a move and its frame: one more move that removes the miss, if that can be seen."""
        if (pixel := self.find_target()) is None:
            return None
        assert self._target
        self._moves += 1
        return self._planner.correct(
            self._target, self._views[0], self._last_gaze(), pixel, self._moves
        )

    def predicted_view(self, posture: ArrayLike) -> Array:
        """The small BGR picture expected at a posture, before the head moves there."""
        gaze = self.belief.follow(self._last_gaze(), self._trail_to(posture)[-1])
        return self._model.predicted_view(gaze)

    def _aim(self, target: Target) -> Aim:
        if target.pixel is None and self.calibrated and self.belief.disorientation:
            raise ValueError(self.belief.disorientation)
        self._check_started()
        self._target = target
        self._moves = 0
        return self._planner.aim(self._last_gaze(), target)
