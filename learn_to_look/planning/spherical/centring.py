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

_MOST_STEPS = 20
_CONVERGED_RAD = 2e-5  # a hundredth of a pixel of VGA
_LONGEST_STEP_RAD = 1.0
# Radians of a task for each weighted radian of the joints. Less is not worth the contortion.
_ANY_EFFECT, _USEFUL_EFFECT = 1e-6, 0.1
_EYES_EFFECT = 0.5  # of the strongest servo's: a roll joint that is askew stays below it
_ALONG_THE_GAZE = 0.7  # the cosine up to which a joint's axis makes it a roll joint


@dataclass(frozen=True, eq=False)
class _Task:
    error: Array
    by_shafts: Array
    least_effect: float = _USEFUL_EFFECT
    needs: Array | bool = True  # the servos of which one must be free


def centring(
    belief: SphericalBelief,
    in_world: Target,
    shafts: Array,
    limits: Array,
    last_step_rad: float = 0.0,
) -> tuple[Array, float]:
    """Gauss-Newton within the limits. Returns the shafts, and the angle that is left.

    After a step under `last_step_rad`, about its square is left, but the angle is that from before.
    """
    gains = belief.motors.gains
    shafts = shafts.clip(*limits.T)
    ease = (
        1 / np.sqrt(_loads(belief.layout)) / np.maximum(gains, 1e-12) * (np.ptp(limits, axis=1) > 0)
    )
    cameras = [belief.of(camera) for camera in range(belief.camera_count)]
    for _ in range(_MOST_STEPS):
        poses = [each.motors.steering(shafts) for each in cameras]
        first, *others = (_gaze(*each, in_world) for each in zip(cameras, poses, strict=True))
        tasks = [
            _Task(first.error, first.by_shafts, _ANY_EFFECT),
            *_level(belief, poses[0]),
            *others,
        ]
        step = unlimited = _step(tasks, ease)
        free = np.ones(len(shafts), bool)
        while (blocked := step * (shafts == np.where(step > 0, *limits.T[::-1])) * free).any():
            free[np.abs(blocked * gains).argmax()] = False
            step = _step(tasks, ease * free)
        turn_rad = float(np.linalg.norm(step * gains))
        if turn_rad < _CONVERGED_RAD:
            break
        # It ends at the first limit: the other joints' shares were worked out with that one's.
        room = np.where(step > 0, *limits.T[::-1]) - shafts
        excess = np.divide(step, room, np.zeros(len(step)), where=room != 0).max()
        share = 1 / max(1.0, turn_rad / _LONGEST_STEP_RAD, excess * (1 - 1e-9))
        shafts = (shafts + share * step).clip(*limits.T)
        if turn_rad < last_step_rad and share == 1:
            break
    # Of another camera's miss, only that counts which joints without limits could remove.
    chords = [first.error, *(each.by_shafts @ unlimited for each in others)]
    return shafts, float(2 * np.arcsin(min(np.linalg.norm(chords, axis=1).max() / 2, 1)))


def eyes(belief: SphericalBelief) -> Array:
    """True for the lightest servos that can turn the first camera's gaze both ways."""
    loads = _loads(belief.layout)
    across = belief.motors.axes[:, :2] / belief.motors.gains.max()
    for load in np.unique(loads):
        if np.linalg.matrix_rank(across[loads <= load], _EYES_EFFECT) == 2:
            return np.asarray(loads <= load)
    return np.ones(len(loads), bool)


@cache
def _loads(layout: Layout) -> Array:
    """How many joints each servo moves, itself included. So a neck weighs more than an eye."""
    beyond = np.triu(layout.carried.T @ layout.carried).sum(1)
    return np.bincount(layout.servos, beyond)


def _step(tasks: list[_Task], ease: Array) -> Array:
    step = np.zeros(len(ease))
    freedom = np.diag(ease)[:, ease > 0]
    for task in tasks:
        if freedom.size and (ease * task.needs).any():
            left, effects, right = np.linalg.svd(task.by_shafts @ freedom)
            rank = int((effects > task.least_effect).sum())
            amounts = (task.error - task.by_shafts @ step) @ left[:, :rank] / effects[:rank]
            step = step + freedom @ (amounts @ right[:rank])
            freedom = freedom @ right[rank:].T
    return step


def _gaze(belief: SphericalBelief, pose: Steering, in_world: Target) -> _Task:
    towards = in_world.vector_from(pose.position) @ pose.R_world_camera
    ray = unit(towards)
    slopes = hat(towards) @ pose.by_shafts - in_world.inverse_depth * pose.shift_by_shafts
    return _Task(belief.lens.gaze - ray, (slopes - np.outer(ray, ray @ slopes)) / (towards @ ray))


def _level(belief: SphericalBelief, pose: Steering) -> list[_Task]:
    """Only while the head has a roll joint to spare. An arm's camera has no upright."""
    if len(belief.reference_posture) <= 2 or belief.model == "arm":
        return []
    rolls = np.abs(unit(belief.motors.axes)[:, 2]) > _ALONG_THE_GAZE
    up = belief.R_base_world[2]
    at_rest = up @ belief.motors.mounts[0][0]
    edge = int(np.abs(at_rest[:2]).argmin())  # of the picture: the one that is level at rest
    up = up @ pose.R_world_camera
    return [_Task(-up[edge, None], (hat(up) @ pose.by_shafts)[edge, None], needs=rolls)]
