"""What any model's planner does: aim, correct, explore, and say when that will do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.results import Coverage, Gaze, Regard
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.planning.clearance import Clearance
from learn_to_look.planning.limits import (
    brownian_step,
    one_turn,
    posture_grid,
    short_way,
    spread_postures,
)
from learn_to_look.planning.targets import Aim, Sighting, Target

B = TypeVar("B", bound=Belief, covariant=True)

GOALS = ("calibrate", "mosaic")
REACHED_PX = 0.5  # a target that the limits let come this near the middle is reachable

_BROWNIAN_STEP = 0.05  # of each servo's range: successive pictures then overlap
_GOOD_ENOUGH = 1.7  # times the floor at the worst posture; the typical one is then near 1.2
_TRIAL_POSTURES = 49
_MANY_JOINTS = 5
_PATIENCE = 12  # frames in a row that teach nothing
_FRAMES_FOR_A_FIXATION = 2  # a calibration that needs more is getting nowhere
_UNMATCHED = (
    "too few pictures match each other: check that the camera's frames are new and sharp, and"
    " that what it sees stands still and does not repeat"
)


@dataclass(frozen=True)
class Progress:
    """The expected RMS miss at the worst posture, and the part of it that no learning removes.

    `obstacle` says why the accuracy cannot be reached, and is empty while there is hope.
    """

    miss_rad: float
    floor_rad: float
    fraction: float
    done: bool
    obstacle: str = ""


class Planner(ABC, Generic[B]):
    """Functions of a frozen belief and of the servos' `limits`, a (low, high) for each.

    With a `clearance`, no move leads an arm's links beyond it.
    """

    usual_fixations: ClassVar[int]  # by which a sound head has calibrated

    def __init__(self, belief: B, limits: ArrayLike, clearance: Clearance | None = None) -> None:
        self.belief = belief
        self.limits = np.asarray(limits, float)
        self.clearance = clearance

    @abstractmethod
    def aim(self, gaze: Gaze, target: Target) -> Aim:
        """The inversion of alpha: the move from a gaze that brings a target to the middle."""

    @property
    def half_backlash(self) -> Array:
        """In set-points."""
        return np.zeros(len(self.limits))

    @property
    def eyes(self) -> Array:
        """True for the lightest servos that can aim the cameras alone. The rest are a neck."""
        return np.ones(len(self.limits), bool)

    def gaze_at(self, shafts: Array) -> Gaze:
        """Where shafts that stand so look, as `centring` has it."""
        return self.belief.expect(extend_trail(None, shafts))

    def target_from(self, shafts: Array, pixel: ArrayLike, depth_m: float = 0.0) -> Target:
        """Returns that of a pixel in a frame of which only the shafts' places are known."""
        return Target.at_pixel(self.belief, None, self.gaze_at(shafts), pixel, depth_m)

    def centring(self, target: Target, near: Array) -> Array:
        """Where the shafts would centre a target, from a guess nearby: no play, and no sigma."""
        return self.aim(self.gaze_at(near), target).posture

    def triangulate(self, target: Target, view: View, gaze: Gaze) -> Target:
        """A pixel target, with the depth that another camera's frame of that moment gives it."""
        return target

    def find(self, target: Target, view: View, gaze: Gaze) -> Sighting | None:
        """Where a later frame shows the target, or None if the pictures cannot tell.

        A target that was not picked in a picture is placed by the frame's own gaze.
        """
        if not (gaze.registered and (target.gaze is None or target.gaze.registered)):
            return None
        pixel = self.belief.pixel(gaze, target.seen_from(self.belief.optical_pose(gaze)[:3, 3]))
        return Sighting(pixel)

    def correct(self, target: Target, view: View, gaze: Gaze, pixel: Array, moves: int) -> Aim:
        """The next move, once the target has been found at a pixel after so many of them.

        Aiming takes a small gap between the measured gaze and the motors' for noise. One that
        outlasts a correction may be there to stay, so later ones turn by the miss alone.
        """
        gaze = self.belief.expect(gaze.trail) if moves > 1 else gaze
        origin = self.belief.optical_pose(gaze)[:3, 3]
        direction = self.belief.direction(gaze, pixel)
        depth = target.inverse_depth / float(np.linalg.norm(target.vector_from(origin)))
        found = replace(target, origin=origin, direction=direction, inverse_depth=depth)
        plan = self.aim(gaze, replace(found, pixel=pixel, gaze=gaze, view=view))
        if target.gaze is None:  # no correction removes what pictures cannot see
            first = self.aim(gaze, target)
            return replace(first, posture=plan.posture, reachable=plan.reachable, gaze=plan.gaze)
        return plan

    def next_posture(
        self,
        coverage: Coverage,
        trail: Array | None,
        rng: np.random.Generator,
        policy: str = "",
        goal: str = "calibrate",
    ) -> Array:
        """Set-points within the limits. The first, with no trail yet, are their middle."""
        if goal not in GOALS:
            raise ValueError(f"goal must be one of {GOALS}, not {goal!r}")
        if trail is None:
            return np.asarray(one_turn(self.limits).mean(1))
        wanted = self._next_posture(coverage, trail[-1], rng, policy, goal)
        return self.clearance.shortened(trail[-1], wanted) if self.clearance else wanted

    def _next_posture(
        self, coverage: Coverage, posture: Array, rng: np.random.Generator, policy: str, goal: str
    ) -> Array:
        within = one_turn(self.limits, posture)
        if np.size(coverage.revisit):
            return np.asarray(np.clip(short_way(coverage.revisit, self.limits, posture), *within.T))
        if policy == "brownian":
            return brownian_step(posture, within, rng, _BROWNIAN_STEP)
        return self._explore(coverage, posture, within, rng, goal)

    def progress(self, coverage: Coverage, accuracy_rad: float = 0.0) -> Progress:
        """An accuracy of 0 asks for about what the servos allow."""
        check_accuracy(accuracy_rad)
        misses, floors = self._misses(coverage, self._workplace(coverage))
        miss_rad = float(misses.max())
        floor_rad = float(floors.max())
        goal_rad = accuracy_rad or _GOOD_ENOUGH * floor_rad
        fraction = self._fraction(coverage, goal_rad / miss_rad, needs_floor=not accuracy_rad)
        done = self.belief.calibrated and fraction >= 1 and miss_rad <= goal_rad
        obstacle = "" if done else self._obstacle(coverage, goal_rad, floor_rad)
        return Progress(miss_rad, floor_rad, 1.0 if done else min(fraction, 0.99), done, obstacle)

    def miss_map(self, coverage: Coverage, count: int = 21) -> tuple[Array, Array]:
        """Postures (count, count, 2), and the expected RMS miss in radians of a look from each."""
        postures = posture_grid(self.limits, count)
        return postures, self._misses(coverage, postures)[0]

    def field_of_regard(self) -> Regard | None:
        """Section V.2 of the paper. None without a calibrated lens."""
        return None

    @abstractmethod
    def mosaic_share(self, coverage: Coverage) -> float:
        """How much of the field of regard is in the mosaic, from 0 to 1."""

    def _workplace(self, coverage: Coverage) -> Array:
        """The postures to be judged at. So many joints never all stand at their limits at once."""
        if len(self.limits) >= _MANY_JOINTS and len(coverage.postures):
            return coverage.postures
        return spread_postures(self.limits, _TRIAL_POSTURES)

    def _explore(
        self, coverage: Coverage, posture: Array, within: Array, rng: np.random.Generator, goal: str
    ) -> Array:
        """A model that can tell which posture would teach most does better than this."""
        return brownian_step(posture, within, rng, _BROWNIAN_STEP)

    @abstractmethod
    def _misses(self, coverage: Coverage, postures: Array) -> tuple[Array, Array]:
        """The expected RMS miss of a look from each posture, and its floor."""

    @abstractmethod
    def _fraction(self, coverage: Coverage, goal_over_miss: float, needs_floor: bool) -> float:
        """How far the calibration has come: 1 or more if it may end."""

    def _obstacle(self, coverage: Coverage, goal_rad: float, floor_rad: float) -> str:
        tries = max(coverage.fixations, coverage.frames // _FRAMES_FOR_A_FIXATION)
        if coverage.failures >= _PATIENCE:
            why = coverage.cause or coverage.problem
            return f"{coverage.failures} frames in a row taught nothing: {why}"
        if tries < self.usual_fixations:
            return ""
        if not self.belief.calibrated:
            servos = "both servos" if len(self.limits) == 2 else "every servo"
            unmoved = f"the pictures do not follow {servos}: check that each one moves the camera"
            return coverage.cause or (unmoved if coverage.fixations == tries else _UNMATCHED)
        if coverage.cause and coverage.fixations >= 2 * self.usual_fixations:
            return coverage.cause
        if goal_rad > floor_rad:
            return ""
        return (
            f"the servos' noise alone misses by {np.degrees(floor_rad):.3f}"
            f" degrees, more than the {np.degrees(goal_rad):.3f} asked for"
        )


def check_accuracy(accuracy_rad: float) -> None:
    if not accuracy_rad >= 0:
        raise ValueError(f"accuracy_rad must not be negative: {accuracy_rad}")
