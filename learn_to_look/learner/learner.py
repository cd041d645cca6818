"""The paper's five steps: 1 choose and look, 2 and 3 locate, 4 learn, 5 repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from learn_to_look.estimation.model import LocatedFrame
from learn_to_look.estimation.results import Fixation
from learn_to_look.estimation.spherical.arm.model import ArmModel
from learn_to_look.estimation.spherical.arm.stay import ArmStay
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner.aiming import Aiming
from learn_to_look.learner.inputs import checked_pose, model_input
from learn_to_look.learner.robot import OnRobot
from learn_to_look.learner.storing import Storing
from learn_to_look.planning import planner_for


class Learner(Aiming, OnRobot, Storing):
    """Learns how servos move a camera's gaze. It is synchronous and, for a seed, deterministic.

    To calibrate, move the head to `next_posture()` and `observe` a frame there, until `progress()`
    is done or names an obstacle. Then aim, for example with `aim_at_pixel`. For a robot that has a
    URDF, start with `from_urdf`; to continue from a file, with `load`.
    """

    def next_posture(self, goal: str = "calibrate") -> Array:
        """Step 1: returns the set-points to try next, within the limits.

        The `goal` is to "calibrate", or to fill in the "mosaic". Raises ValueError for any other,
        and for an arm that has not observed a frame yet.
        """
        trail = self.gaze.trail if self.gaze else None
        self._check_started()
        planner = planner_for(self.belief, self._limits, self._clearance)
        return planner.next_posture(
            self.coverage, trail, self._rng, self.settings.exploration, goal
        )

    def observe(
        self,
        frame: Array | Sequence[Array | None],
        posture: ArrayLike,
        learn: bool = True,
        base_pose: ArrayLike | None = None,
        depth_m: Array | None = None,
    ) -> Fixation:
        """Steps 2 to 4: locates a frame, learns from it, and returns what it showed.

        Args:
            frame: A uint8 picture, grey or BGR, that was exposed at rest. With several cameras, a
                list with None for any that has no frame. The result is that of the first frame.
            posture: The set-points at which it was exposed, one for each servo.
            learn: False only locates the frame, and leaves the calibration as it is.
            base_pose: The base's 4x4 pose in a fixed frame, from odometry.
            depth_m: Depths along the optical axis, aligned to the first camera's frame. 0 or NaN
                means no reading.

        A poor picture is no error: the result's `reason` says why it was not `learned` from. Raises
        ValueError for malformed arguments, or a frame size that the calibration cannot be scaled
        to.
        """
        trail = self._trail_to(posture)
        views = self._views_of(frame, depth_m)
        for view in reversed(views):  # so that the first camera's gaze is the most recent
            self.rescale_for(view)
            located = self.locate(view, trail, base_pose=base_pose)
            fixation = self.learn(located) if learn else located.fixation
        return fixation

    def locate(
        self,
        view: View,
        trail: Array,
        posture_sigma: ArrayLike = 0,
        base_pose: ArrayLike | None = None,
    ) -> LocatedFrame[Any]:
        """Steps 2 and 3: finds tau* = argmax g(tau), and moves the gaze by it.

        Returns the located frame, for `learn`. The calibration does not change. `trail` holds the
        postures that led to the view, with its own last. `posture_sigma` is one sigma of that
        posture, for a frame taken in motion. Several cameras' views may come in any order. Raises
        ValueError for a view of the wrong size or camera, or a malformed `base_pose`.
        """
        self._adopt_size(view)
        pose = None if base_pose is None else checked_pose(base_pose, "base_pose")
        located = self._model.locate(
            *model_input(view, trail, posture_sigma, self.belief, self._mask), pose
        )
        if located.at_rest:
            self._remember_rest(located)
        return located

    def learn(self, located: LocatedFrame[Any]) -> Fixation:
        """Step 4: updates p(alpha) and p(lambda) given tau*, if the frame can be trusted.

        Takes the result of `locate`, and returns its fixation with `learned` set accordingly.
        """
        if located.at_rest:
            self._model.adapt_to_changes(located)
        if not (located.at_rest and self._model.accepts(located)):
            return located.fixation
        self._model.update_alpha(located)
        self._model.update_mosaic(located)
        if located.view.camera == 0:
            self.fixations += 1
        return replace(located.fixation, learned=True)

    def learn_all(self, pictures: Sequence[tuple[View, Array, Array | None]]) -> ArmStay:
        """Steps 2 to 4 for a whole recording at once, for an arm only. Returns the fitted stay.

        `pictures` holds at least one (view, trail, base pose or None).
        """
        first_view, _, _ = pictures[0]
        self._adopt_size(first_view)
        if not isinstance(self._model, ArmModel):
            raise ValueError("only an arm learns from all pictures at once: use observe")
        self._model.learn_all(
            (view.masked(self._mask), trail, pose) for view, trail, pose in pictures
        )
        self.fixations = len(self._model.stay.linked)
        return self._model.stay

    def locator(self) -> Callable[[View, Array, ArrayLike], Fixation]:
        """Returns a fast `locate(view, trail, posture_sigma)` that gives a `Fixation`.

        It works on the room as it is now and changes nothing, so any thread may call it.
        """
        locate = self._model.locator()
        belief = self.belief
        mask = self._mask

        def locate_view(view: View, trail: Array, posture_sigma: ArrayLike) -> Fixation:
            return locate(*model_input(view, trail, posture_sigma, belief, mask))

        return locate_view
