"""The inversion of alpha: the posture that brings a target to the middle of the picture."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import exp, hat, log
from learn_to_look.planning.limits import spread_postures
from learn_to_look.planning.planner import REACHED_PX
from learn_to_look.planning.spherical.accuracy import miss_variances
from learn_to_look.planning.targets import Aim, Target

_MOST_STEPS = 12
_CONVERGED_RAD = 1e-6
_LONGEST_STEP_RAD = 1.0
_OTHER_STARTS = 289  # postures, for a target that lies the long way round


def aim(belief: SphericalBelief, gaze: Gaze, target: Target, limits: Array) -> Aim:
    motors, play = belief.motors, belief.motors.gears.half_backlash
    shafts, side = motors.gears.shafts(gaze.trail)
    start, in_world = motors.at(shafts, side), target.moved(np.linalg.inv(belief.T_base_world))
    wanted, short_rad = centring(belief, in_world, shafts, limits)
    tolerance_rad = REACHED_PX / belief.focal_px
    if short_rad > tolerance_rad:
        postures = spread_postures(limits, _OTHER_STARTS)
        gazes = motors.at(postures).R_world_camera @ belief.lens.gaze
        nearest = postures[(gazes @ in_world.seen_from(start.position)).argmax()]
        other = centring(belief, in_world, nearest, limits)
        wanted, short_rad = other if other[1] < short_rad - tolerance_rad else (wanted, short_rad)
    # The motor must cross the play on the side that the shaft is to move to, from where it is.
    motor_error = log(start.R_world_camera.T @ exp(gaze.pose))
    standing = shafts + np.linalg.lstsq(start.by_shafts, motor_error, rcond=1e-3)[0]
    unclipped = wanted + np.sign(wanted - standing) * play
    posture = unclipped.clip(*limits.T)
    trail = extend_trail(gaze.trail, posture)
    end = motors.after(trail)
    short_rad = max(short_rad, float(np.linalg.norm((unclipped - posture) * motors.gains)))

    noise = belief.noise(end)
    seen, unseen = miss_variances(belief, target, in_world, end)
    sigma_rad = min(float(np.sqrt(seen + unseen + np.trace(noise[:2, :2]) + short_rad**2)), np.pi)
    reachable = short_rad <= max(tolerance_rad, np.sqrt(belief.noise_variances[:-1].min()))
    expected = Gaze(trail, log(end.R_world_camera), noise)
    return Aim(
        posture, bool(reachable), sigma_rad * belief.focal_px, sigma_rad, expected, unseen**0.5
    )


def centring(
    belief: SphericalBelief, in_world: Target, shafts: Array, limits: Array
) -> tuple[Array, float]:
    """Gauss-Newton within the limits. Returns the shafts, and the angle that is left.

    Each step is the shortest that will do, so spare joints move no more than they must.
    """
    motors, shafts = belief.motors, shafts.clip(*limits.T)
    for _ in range(_MOST_STEPS):
        kinematics = motors.at(shafts)
        towards = in_world.vector_from(kinematics.position) @ kinematics.R_world_camera
        ray = unit(towards)
        slopes = (
            hat(towards) @ kinematics.by_shafts
            - in_world.inverse_depth * kinematics.shift_by_shafts
        )
        slopes = (slopes - np.outer(ray, ray @ slopes)) / (towards @ ray)
        error = belief.lens.gaze - ray
        pinned = shafts == np.where(error @ slopes > 0, limits[:, 1], limits[:, 0])
        step = np.linalg.lstsq(slopes * ~pinned, error, rcond=1e-6)[0]
        turn_rad = float(np.linalg.norm(step * motors.gains))
        if turn_rad < _CONVERGED_RAD:
            break
        shafts = (shafts + step / max(1.0, turn_rad / _LONGEST_STEP_RAD)).clip(*limits.T)
    return shafts, float(2 * np.arcsin(min(float(np.linalg.norm(error)) / 2, 1)))
