"""The spherical model's planner. Each of its jobs has a module beside this one."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.results import Coverage, Gaze, Regard
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import log, rigid
from learn_to_look.planning.limits import finite_limits, short_way
from learn_to_look.planning.planner import Planner
from learn_to_look.planning.spherical import accuracy, aiming, exploring, finding, stereo, workspace
from learn_to_look.planning.spherical.centring import centring, eyes
from learn_to_look.planning.spherical.checking import check_postures
from learn_to_look.planning.targets import Aim, Sighting, Target, checked_pixel

_LAST_STEP_RAD = 0.025  # of a centring: it leaves under a fifth of a fine servo's tick


class SphericalPlanner(Planner[SphericalBelief]):
    """The planner for a head with the spherical model."""

    usual_fixations = 30

    def aim(self, gaze: Gaze, target: Target) -> Aim:
        return aiming.aim(self.belief, gaze, target, self.limits, self.clearance)

    def check_postures(self, start: Array) -> list[Array]:
        """Returns the few postures that a check visits. The last is the start again."""
        return check_postures(self.belief, start, self.limits)

    @property
    def half_backlash(self) -> Array:
        return self.belief.motors.gears.half_backlash

    @cached_property
    def eyes(self) -> Array:
        return eyes(self.belief)

    def gaze_at(self, shafts: Array) -> Gaze:
        pose = log(self.belief.motors.pose(shafts)[0])
        return Gaze(extend_trail(None, shafts), pose, np.zeros((3, 3)))

    def target_from(self, shafts: Array, pixel: ArrayLike, depth_m: float = 0.0) -> Target:
        """Returns the target without looking up a depth, as pursuit asks for every detection."""
        belief = self.belief
        point = checked_pixel(belief, pixel, depth_m)
        pose = belief.T_base_world @ rigid(*belief.motors.pose(shafts))
        ray = belief.lens.rays(point)
        inverse_depth = ray[2] / depth_m if depth_m else belief.inverse_depth_elsewhere[0]
        return Target(pose[:3, 3], pose[:3, :3] @ ray, float(inverse_depth))

    def centring(self, target: Target, near: Array) -> Array:
        in_world = target.moved(self._T_world_base)
        shafts, _ = centring(self.belief, in_world, near, self.limits, _LAST_STEP_RAD)
        return shafts

    @cached_property
    def _T_world_base(self) -> Array:
        return np.linalg.inv(self.belief.T_base_world)

    def triangulate(self, target: Target, view: View, gaze: Gaze) -> Target:
        return stereo.triangulate(self.belief, target, view, gaze)

    def find(self, target: Target, view: View, gaze: Gaze) -> Sighting | None:
        if target.view:
            return finding.find(self.belief, target, view, gaze)
        return super().find(target, view, gaze)

    def field_of_regard(self) -> Regard | None:
        if not self.belief.calibrated:
            return None
        return workspace.field_of_regard(self.belief, self.limits)

    def mosaic_share(self, coverage: Coverage) -> float:
        if not self.belief.calibrated:
            return 0.0
        return workspace.mosaic_share(self.belief, coverage, self.limits)

    def _explore(
        self, coverage: Coverage, posture: Array, within: Array, rng: np.random.Generator, goal: str
    ) -> Array:
        near = replace(coverage, postures=short_way(coverage.postures, self.limits, posture))
        return exploring.next_posture(self.belief, near, posture, within, rng, goal)

    def _misses(self, coverage: Coverage, postures: Array) -> tuple[Array, Array]:
        limits = finite_limits(self.limits)
        by_camera = [
            accuracy.misses(self.belief.of(camera), coverage, postures, limits)
            for camera in range(self.belief.camera_count)
        ]
        misses, floors = np.max(by_camera, axis=0)
        return misses, floors

    def _fraction(self, coverage: Coverage, goal_over_miss: float, needs_floor: bool) -> float:
        return accuracy.fraction(self.belief, coverage, goal_over_miss, needs_floor)
