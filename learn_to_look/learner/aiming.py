"""From a pixel, a direction or a point to the posture that looks at it."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.geometry.arrays import Array
from learn_to_look.learner.core import Core
from learn_to_look.planning.targets import Aim, Target

_MAX_MARGIN_PX = 2.0  # of the picture: a target that is placed less well has not been found


class Aiming(Core):
    """The part of a `Learner` that aims."""

    def aim_at_pixel(self, u: float, v: float, depth_m: float = 0.0) -> Aim:
        """Returns the `Aim` that brings pixel (u, v) of the last frame to the middle.

        `depth_m` is along the optical axis. With 0, the depth is what a depth camera reads, what
        was learned around there, or what another camera sees. Raises ValueError if no frame has
        been observed, the pixel is outside the frame, or the depth is negative or not finite.
        """
        gaze = self._last_gaze()
        planner = self._planner
        target = Target.at_pixel(self.belief, self._views.get(0), gaze, (u, v), depth_m)
        for camera, other_gaze in self._model.gazes.items():
            is_simultaneous = np.array_equal(other_gaze.trail, gaze.trail)
            if camera != 0 and camera in self._views and is_simultaneous:
                target = planner.triangulate(target, self._views[camera], other_gaze)
        return self._aim(target)

    def aim_at_direction(self, direction: ArrayLike) -> Aim:
        """Returns the `Aim` along a vector of the base frame: x forward, y left, z up.

        Raises ValueError if the vector is not three finite numbers or is zero, if no frame has been
        observed, or if the calibration cannot tell how the base frame is oriented.
        """
        return self._aim(Target.along(direction))

    def aim_at_point(self, point: ArrayLike) -> Aim:
        """Returns the `Aim` at a point (x, y, z) of the base frame, in metres.

        Raises ValueError as `aim_at_direction` does.
        """
        return self._aim(Target.at_point(point))

    def find_target(self) -> Array | None:
        """Returns the pixel at which the last frame shows the target that was last aimed at.

        Returns None if it cannot be found. Raises ValueError if there is no target or no frame yet.
        """
        if self._target is None or 0 not in self._views:
            raise ValueError("nothing has been aimed at and observed yet")
        view = self._views[0]
        found = self._planner.find(self._target, view, self._last_gaze())
        if found and found.margin_px * view.scale < _MAX_MARGIN_PX:
            return found.pixel
        return None

    def correct(self) -> Aim | None:
        """Returns an `Aim` that removes the last move's miss, or None if the target is not found.

        Call it after moving to an aim and observing a frame there. Raises as `find_target` does.
        """
        pixel = self.find_target()
        if pixel is None:
            return None
        assert self._target
        self._target_moves += 1
        return self._planner.correct(
            self._target, self._views[0], self._last_gaze(), pixel, self._target_moves
        )

    def predicted_view(self, posture: ArrayLike) -> Array:
        """Returns the small BGR picture that is expected at a posture, before the head moves.

        Raises ValueError for a malformed posture, or if no frame has been observed.
        """
        gaze = self.belief.follow(self._last_gaze(), self._trail_to(posture)[-1])
        return self._model.predicted_view(gaze)

    def _aim(self, target: Target) -> Aim:
        if target.pixel is None and self.calibrated and self.belief.orientation_problem:
            raise ValueError(self.belief.orientation_problem)
        self._check_started()
        self._target = target
        self._target_moves = 0
        return self._planner.aim(self._last_gaze(), target)
