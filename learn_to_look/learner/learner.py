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
    """Learns how servos move a camera's gaze. Synchronous and, for a seed, deterministic.

    Set-points are in the servos' own unit. `limits` holds (low, high) for each servo, and only
    bounds the moves; (-inf, inf) is a joint with no end stop, in radians.
    Zeros in `mask` mark what is fixed in the picture, such as a clock or an arm.
    `features` is the planar model's phi(a). Without a `description`, there are two servos.
    """

    def next_posture(self, goal: str = "calibrate") -> Array:
        """Step 1: the set-points to try next, to "calibrate" or to fill in the "mosaic"."""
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
        """Takes a uint8 frame, grey or BGR, that was exposed at rest at a posture.

        With several cameras it takes a list, with None for one that has no frame, and reports on
        the first. `base_pose` is the base's 4x4 pose in a frame that stays put, from odometry.
        `depth_m` is along the optical axis, aligned to the first camera's frame; 0 or NaN is none.
        """
        trail = self._trail_to(posture)
        views = self._views_of(frame, depth_m)
        for view in reversed(views):  # the first last, so that its gaze is the freshest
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
        """Steps 2 and 3: tau* = argmax g(tau), and the gaze moves by it. No calibration changes.

        `posture_sigma` is one sigma of the posture, for a frame that was taken in motion. Several
        cameras' views may come in any order, each when it is ready.
        """
        self._fit_size(view)
        pose = None if base_pose is None else checked_pose(base_pose, "base_pose")
        located = self._model.locate(
            *model_input(view, trail, posture_sigma, self.belief, self._mask), pose
        )
        if located.at_rest:
            self._remember_rest(located)
        return located

    def learn(self, located: LocatedFrame[Any]) -> Fixation:
        """Step 4: updates p(alpha) and p(lambda) given tau*, if the frame can be trusted."""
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
        """The same for an arm's views that are all at hand, each with its trail and base pose."""
        self._fit_size(pictures[0][0])
        assert isinstance(self._model, ArmModel)
        self._model.learn_all(
            (view.masked(self._mask), trail, pose) for view, trail, pose in pictures
        )
        self.fixations = len(self._model.stay.linked)
        return self._model.stay

    def locator(self) -> Callable[[View, Array, ArrayLike], Fixation]:
        """A quick `locate` in the room as it is now, for any thread. It changes nothing."""
        locate = self._model.locator()
        belief = self.belief
        mask = self._mask
        return lambda view, trail, posture_sigma: locate(
            *model_input(view, trail, posture_sigma, belief, mask)
        )
