"""Inverse kinematics: where the shafts must stand for the cameras to look at a target.

There are three tasks, and each uses only the freedom that those before it leave: centre the first
camera, keep its picture level, and centre the other cameras. The move is the least weighted one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.layout import Layout
from learn_to_look.geometry.motors import Steering
from learn_to_look.geometry.rotations import hat
from learn_to_look.planning.targets import Target

_MAX_ITERATIONS = 20
_CONVERGED_RAD = 2e-5  # a hundredth of a pixel of VGA
_LONGEST_STEP_RAD = 1.0
# Radians of a task for each weighted radian of the joints. Less is not worth the contortion.
_ANY_EFFECT = 1e-6  # for centring the first camera
_USEFUL_EFFECT = 0.1  # for the other tasks
_EYES_EFFECT = 0.5  # of the strongest servo's: a roll joint that is askew stays below it
_ALONG_THE_GAZE = 0.7  # the cosine up to which a joint's axis makes it a roll joint


@dataclass(frozen=True, eq=False)
class _Task:
    """An error to remove, and the Jacobian by the shafts of what removes it."""

    error: Array
    by_shafts: Array
    min_effect: float = _USEFUL_EFFECT
    needs: Array | None = None  # a mask of servos: the task is skipped unless one of them is free


def centring(
    belief: SphericalBelief,
    in_world: Target,
    shafts: Array,
    limits: Array,
    last_step_rad: float = 0.0,
) -> tuple[Array, float]:
    """Returns the shafts that centre a target within the limits, and the angle that is left.

    It runs Gauss-Newton from `shafts`, and stops early after a step under `last_step_rad`. About
    that step's square is then left, but the angle returned is the one from before it.
    """
    gains = belief.motors.gains
    low, high = limits.T
    shafts = shafts.clip(low, high)
    # The inverse of each servo's weight. One whose limits coincide cannot move.
    mobility = 1 / np.sqrt(_loads(belief.layout)) / np.maximum(gains, 1e-12)
    mobility[high <= low] = 0.0
    cameras = [belief.of(camera) for camera in range(belief.camera_count)]
    for _ in range(_MAX_ITERATIONS):
        poses = [camera.motors.steering(shafts) for camera in cameras]
        first, *others = (
            _gaze_task(camera, pose, in_world) for camera, pose in zip(cameras, poses, strict=True)
        )
        tasks = [_Task(first.error, first.by_shafts, _ANY_EFFECT)]
        level = _level_task(belief, poses[0])
        if level:
            tasks.append(level)
        tasks.extend(others)

        unlimited = _step(tasks, mobility)
        step = unlimited
        free = np.ones(len(shafts), bool)
        while True:  # fixes the servos that push against a limit, one by one and the hardest first
            room = np.where(step > 0, high, low) - shafts
            blocked = np.where(free & (room == 0), step, 0.0)
            if not blocked.any():
                break
            free[np.abs(blocked * gains).argmax()] = False
            step = _step(tasks, np.where(free, mobility, 0.0))

        turn_rad = float(np.linalg.norm(step * gains))
        if turn_rad < _CONVERGED_RAD:
            break
        # It ends at the first limit: the other joints' shares were worked out with that one's.
        excess = np.divide(step, room, np.zeros(len(step)), where=room != 0).max()
        share = 1 / max(1.0, turn_rad / _LONGEST_STEP_RAD, excess * (1 - 1e-9))
        shafts = (shafts + share * step).clip(low, high)
        if turn_rad < last_step_rad and share == 1:
            break
    # Another camera's miss counts only as far as joints without limits could remove it.
    chords = [first.error, *(task.by_shafts @ unlimited for task in others)]
    return shafts, float(2 * np.arcsin(min(np.linalg.norm(chords, axis=1).max() / 2, 1)))


def eyes(belief: SphericalBelief) -> Array:
    """Returns a mask of the lightest servos that can turn the first camera's gaze both ways."""
    loads = _loads(belief.layout)
    across = belief.motors.axes[:, :2] / belief.motors.gains.max()
    for load in np.unique(loads):
        if np.linalg.matrix_rank(across[loads <= load], _EYES_EFFECT) == 2:
            return np.asarray(loads <= load)
    return np.ones(len(loads), bool)


@cache
def _loads(layout: Layout) -> Array:
    """Returns how many joints each servo moves, itself included: a neck outweighs an eye."""
    beyond = np.triu(layout.carried.T @ layout.carried).sum(1)
    return np.bincount(layout.servos, beyond)


def _step(tasks: list[_Task], mobility: Array) -> Array:
    """Returns the least weighted step that solves each task in the null space of those before."""
    step = np.zeros(len(mobility))
    null_space = np.diag(mobility)[:, mobility > 0]
    for task in tasks:
        if not null_space.size:
            break
        if task.needs is not None and not mobility[task.needs].any():
            continue
        left, effects, right = np.linalg.svd(task.by_shafts @ null_space)
        rank = np.count_nonzero(effects > task.min_effect)
        amounts = (task.error - task.by_shafts @ step) @ left[:, :rank] / effects[:rank]
        step = step + null_space @ (amounts @ right[:rank])
        null_space = null_space @ right[rank:].T
    return step


def _gaze_task(belief: SphericalBelief, pose: Steering, in_world: Target) -> _Task:
    """Returns the task of centring the target in one camera."""
    towards = in_world.vector_from(pose.position) @ pose.R_world_camera
    ray = unit(towards)
    slopes = hat(towards) @ pose.by_shafts - in_world.inverse_depth * pose.shift_by_shafts
    return _Task(belief.lens.gaze - ray, (slopes - np.outer(ray, ray @ slopes)) / (towards @ ray))


def _level_task(belief: SphericalBelief, pose: Steering) -> _Task | None:
    """Returns the task of keeping the picture level, which needs a roll joint to spare.

    A head with two servos has none, and an arm's camera has no upright, so they get None.
    """
    if len(belief.reference_posture) <= 2 or belief.model == "arm":
        return None
    rolls = np.abs(unit(belief.motors.axes)[:, 2]) > _ALONG_THE_GAZE
    up_in_world = belief.R_base_world[2]
    up_at_rest = up_in_world @ belief.motors.mounts[0][0]
    edge = int(np.abs(up_at_rest[:2]).argmin())  # of the picture: the one that is level at rest
    up = up_in_world @ pose.R_world_camera
    return _Task(-up[edge, None], (hat(up) @ pose.by_shafts)[edge, None], needs=rolls)
