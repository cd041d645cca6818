"""What every model's planner does: aim, correct, explore, and judge the calibration's progress."""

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
    finite_limits,
    posture_grid,
    short_way,
    spread_postures,
)
from learn_to_look.planning.targets import Aim, Sighting, Target

B = TypeVar("B", bound=Belief, covariant=True)

_GOALS = ("calibrate", "mosaic")
REACHED_PX = 0.5  # a target that the limits let come this near the middle is reachable

_BROWNIAN_STEP = 0.05  # of each servo's range: successive pictures then overlap
_PARALLEL = 0.01  # lines of sight that spread by under about 0.1 rad meet nowhere
_GOOD_ENOUGH = 1.7  # times the floor at the worst posture; the typical one is then near 1.2
_TRIAL_POSTURES = 49
_MANY_JOINTS = 5
_MAX_FAILURES = 12  # frames in a row that teach nothing
_FRAMES_FOR_A_FIXATION = 2  # a calibration that needs more is getting nowhere
_UNFINISHED_FRACTION = 0.99  # the most that is shown until a calibration is done
_UNMATCHED = (
    "too few pictures match each other: check that the camera's frames are new and sharp, and"
    " that what it sees stands still and does not repeat"
)


@dataclass(frozen=True)
class Progress:
    """How far a calibration has come. Stop when it is `done` or has an `obstacle`.

    Attributes:
        miss_rad: The expected RMS miss of a look from the worst posture.
        floor_rad: The part of the miss that the servos' noise causes, and no learning removes.
        fraction: From 0 to 1, for a progress bar. It is 1 only when done, and may go back.
        done: Whether the accuracy has been reached.
        obstacle: Why the accuracy cannot be reached. Empty while more pictures may reach it.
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
        """Returns the move from a gaze that brings a target to the middle. It inverts alpha."""

    @property
    def half_backlash(self) -> Array:
        """Half of each servo's backlash, in set-point units."""
        return np.zeros(len(self.limits))

    @property
    def eyes(self) -> Array:
        """A mask of the lightest servos that can aim the cameras alone. The rest are a neck."""
        return np.ones(len(self.limits), bool)

    def gaze_at(self, shafts: Array) -> Gaze:
        """Returns the gaze for shaft positions, such as `centring` gives."""
        return self.belief.expect(extend_trail(None, shafts))

    def viewpoint(self) -> Array:
        """Returns the point (3,) of the base frame that the head seems to look out from.

        It is the point nearest to all its lines of sight, and so the pivot if there is one.
        """
        postures = spread_postures(self.limits, _TRIAL_POSTURES)
        poses = np.array([self.belief.optical_pose(self.gaze_at(posture)) for posture in postures])
        axes = poses[:, :3, 2]
        lenses = poses[:, :3, 3]
        across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
        middle = lenses.mean(0)
        offsets = np.einsum("nij,nj->i", across, lenses - middle)
        shift = np.linalg.lstsq(across.sum(0), offsets, rcond=_PARALLEL)[0]
        return np.asarray(middle + shift)

    def target_from(self, shafts: Array, pixel: ArrayLike, depth_m: float = 0.0) -> Target:
        """Returns the target at a pixel of a frame for which only the shaft positions are known."""
        return Target.at_pixel(self.belief, None, self.gaze_at(shafts), pixel, depth_m)

    def centring(self, target: Target, near: Array) -> Array:
        """Returns the shaft positions that centre a target, starting from a guess nearby.

        Unlike `aim`, it ignores backlash and gives no sigma.
        """
        return self.aim(self.gaze_at(near), target).posture

    def triangulate(self, target: Target, view: View, gaze: Gaze) -> Target:
        """Returns a pixel target with the depth that another camera's simultaneous view gives."""
        return target

    def find(self, target: Target, view: View, gaze: Gaze) -> Sighting | None:
        """Returns where a later frame shows the target, or None if the pictures cannot tell.

        A target that was not picked in a picture is placed by the frame's own gaze.
        """
        if not gaze.registered or (target.gaze and not target.gaze.registered):
            return None
        camera_position = self.belief.optical_pose(gaze)[:3, 3]
        return Sighting(self.belief.pixel(gaze, target.seen_from(camera_position)))

    def correct(self, target: Target, view: View, gaze: Gaze, pixel: Array, moves: int) -> Aim:
        """Returns the next move, once the target has been found at a pixel after `moves` moves.

        Aiming takes a small gap between the measured gaze and the motors' for noise. One that
        outlasts a correction may be systematic, so later corrections turn by the miss alone.
        """
        if moves > 1:
            gaze = self.belief.expect(gaze.trail)
        origin = self.belief.optical_pose(gaze)[:3, 3]
        direction = self.belief.direction(gaze, pixel)
        inverse_depth = target.inverse_depth / float(np.linalg.norm(target.vector_from(origin)))
        found = replace(
            target,
            origin=origin,
            direction=direction,
            inverse_depth=inverse_depth,
            pixel=pixel,
            gaze=gaze,
            view=view,
        )
        plan = self.aim(gaze, found)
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
        """Returns the set-points to explore next. With no trail yet, that is the limits' middle."""
        if goal not in _GOALS:
            raise ValueError(f"goal must be one of {_GOALS}, not {goal!r}")
        if trail is None:
            return np.asarray(finite_limits(self.limits).mean(1))
        wanted = self._next_posture(coverage, trail[-1], rng, policy, goal)
        return self.clearance.shortened(trail[-1], wanted) if self.clearance else wanted

    def _next_posture(
        self, coverage: Coverage, posture: Array, rng: np.random.Generator, policy: str, goal: str
    ) -> Array:
        within = finite_limits(self.limits, posture)
        if np.size(coverage.revisit):
            return np.asarray(np.clip(short_way(coverage.revisit, self.limits, posture), *within.T))
        if policy == "brownian":
            return brownian_step(posture, within, rng, _BROWNIAN_STEP)
        return self._explore(coverage, posture, within, rng, goal)

    def progress(self, coverage: Coverage, accuracy_rad: float = 0.0) -> Progress:
        """Returns the progress towards an accuracy. 0 asks for about what the servos allow."""
        check_accuracy(accuracy_rad)
        misses, floors = self._misses(coverage, self._trial_postures(coverage))
        miss_rad = float(misses.max())
        floor_rad = float(floors.max())
        goal_rad = accuracy_rad or _GOOD_ENOUGH * floor_rad
        fraction = self._fraction(coverage, goal_rad / miss_rad, needs_floor=not accuracy_rad)
        done = self.belief.calibrated and fraction >= 1 and miss_rad <= goal_rad
        return self._progress(coverage, miss_rad, floor_rad, goal_rad, fraction, done)

    def miss_map(self, coverage: Coverage, count: int = 21) -> tuple[Array, Array]:
        """Returns a `posture_grid`, and the expected RMS miss in radians of a look from each."""
        postures = posture_grid(self.limits, count)
        misses, _ = self._misses(coverage, postures)
        return postures, misses

    def field_of_regard(self) -> Regard | None:
        """Returns the field of regard (section V.2 of the paper), or None without a known lens."""
        return None

    @abstractmethod
    def mosaic_share(self, coverage: Coverage) -> float:
        """Returns how much of the field of regard is in the mosaic, from 0 to 1."""

    def _trial_postures(self, coverage: Coverage) -> Array:
        """Returns the postures at which accuracy is judged.

        Many joints never all stand at their limits at once, so for them these are the visited ones.
        """
        if len(self.limits) >= _MANY_JOINTS and len(coverage.postures):
            return coverage.postures
        return spread_postures(self.limits, _TRIAL_POSTURES)

    def _explore(
        self, coverage: Coverage, posture: Array, within: Array, rng: np.random.Generator, goal: str
    ) -> Array:
        """Returns a random step. A model that can tell which posture teaches most overrides it."""
        return brownian_step(posture, within, rng, _BROWNIAN_STEP)

    @abstractmethod
    def _misses(self, coverage: Coverage, postures: Array) -> tuple[Array, Array]:
        """Returns the expected RMS miss of a look from each posture, and its floor."""

    @abstractmethod
    def _fraction(self, coverage: Coverage, goal_over_miss: float, needs_floor: bool) -> float:
        """Returns how far the calibration has come: 1 or more if it may end."""

    def _progress(
        self,
        coverage: Coverage,
        miss_rad: float,
        floor_rad: float,
        goal_rad: float,
        fraction: float,
        done: bool,
    ) -> Progress:
        """Returns the report: complete if done, and otherwise with any obstacle."""
        if done:
            return Progress(miss_rad, floor_rad, 1.0, done)
        obstacle = self._obstacle(coverage, goal_rad, floor_rad)
        return Progress(miss_rad, floor_rad, min(fraction, _UNFINISHED_FRACTION), done, obstacle)

    def _obstacle(self, coverage: Coverage, goal_rad: float, floor_rad: float) -> str:
        """Returns why an unfinished calibration cannot reach its goal, or "" if it still may."""
        tries = max(coverage.fixations, coverage.frames // _FRAMES_FOR_A_FIXATION)
        if coverage.failures >= _MAX_FAILURES:
            why = coverage.cause or coverage.problem
            return f"{coverage.failures} frames in a row taught nothing: {why}"
        if tries < self.usual_fixations:
            return ""
        if not self.belief.calibrated:
            if coverage.cause:
                return coverage.cause
            if coverage.fixations < tries:
                return _UNMATCHED
            servos = "both servos" if len(self.limits) == 2 else "every servo"
            return f"the pictures do not follow {servos}: check that each one moves the camera"
        if coverage.cause and coverage.fixations >= 2 * self.usual_fixations:
            return coverage.cause
        if goal_rad > floor_rad:
            return ""
        return (
            f"the servos' noise alone misses by {np.degrees(floor_rad):.3f}"
            f" degrees, more than the {np.degrees(goal_rad):.3f} asked for"
        )


def check_accuracy(accuracy_rad: float) -> None:
    """Raises ValueError for an accuracy that is negative or NaN."""
    if not accuracy_rad >= 0:
        raise ValueError(f"accuracy_rad must not be negative: {accuracy_rad}")
