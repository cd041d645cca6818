"""An arm's graph: each keyframe has a place as well as a turn, and tracks join them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.arm.pairs import ArmKeyframe, arm_kinematics
from learn_to_look.estimation.spherical.graph.factors.motors import MotorFactor
from learn_to_look.estimation.spherical.graph.factors.tracks import TrackFactor
from learn_to_look.estimation.spherical.graph.solve import Graph, solve
from learn_to_look.estimation.spherical.graph.variables import Values
from learn_to_look.estimation.spherical.selection.fit import Explanation, Fit
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import TANGENTIAL, PlumbBob
from learn_to_look.geometry.motors import Kinematics


@dataclass(frozen=True, eq=False)
class ArmValues(Values):
    """The variables of an arm's graph. A keyframe's motor error is a turn and then a shift."""

    head: ArmBelief
    keyframes: Sequence[ArmKeyframe] = ()

    @classmethod
    def of(cls, head: ArmBelief, keyframes: Sequence[ArmKeyframe]) -> ArmValues:
        """Returns the values with the keyframes at their present poses."""
        poses = np.array([keyframe.T_world_camera for keyframe in keyframes])
        shifts = poses[:, :3, 3] - arm_kinematics(head, keyframes).position
        return cls(head, keyframes, poses[:, :3, :3], shifts)

    @cached_property
    def kinematics(self) -> Kinematics:
        return arm_kinematics(self.head, self.keyframes)

    @property
    def motor_errors(self) -> Array:
        return np.hstack([self.turn_errors, self.shifts])

    @property
    def error_entries(self) -> Array:
        return np.hstack([self.turn_entries, self.shift_entries])

    @property
    def noise_shapes(self) -> Array:
        return self.head.pose_noise_shapes(self.kinematics)


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmFit(Fit):
    """A solved graph of an arm, whose image factor is its `tracks`."""

    tracks: TrackFactor

    @classmethod
    def with_tracks(
        cls,
        explanation: Explanation,
        values: Values,
        tracks: TrackFactor,
        least_score: float = -np.inf,
    ) -> ArmFit:
        """Fits the motors and the tracks under an explanation, starting from `values`."""
        motors = MotorFactor(values, explanation.prior.noise)
        prior = explanation.gaussian(explanation.prior.gaussian(values.head))
        if values.head.lens.ros_model != PlumbBob.ros_model:  # a fisheye's CameraInfo has none
            prior = prior.held(values.head.lens_entries[TANGENTIAL], 0)
        solution = solve(Graph(values, prior, [motors, tracks]), least_score - explanation.log_odds)
        return cls(explanation, solution, motors, None, tracks=tracks)

    def again(self, explanation: Explanation, values: Values, least_score: float = -np.inf) -> Fit:
        return self.with_tracks(explanation, values, self.tracks, least_score)

    def relinearised(self) -> Fit:
        return self.settled()

    @property
    def with_expected_noise(self) -> Values:
        """The values with all their noise, since no false link hides in it as it may for a head."""
        return self.values
