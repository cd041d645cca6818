"""The inversion of alpha: the posture that brings a target to the middle of the picture."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.gears import travelled
from learn_to_look.geometry.motors import Kinematics, extend_trail
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.planning.clearance import Clearance
from learn_to_look.planning.limits import finite_limits, spread_postures
from learn_to_look.planning.planner import REACHED_PX
from learn_to_look.planning.spherical.accuracy import miss_variances
from learn_to_look.planning.spherical.centring import centring
from learn_to_look.planning.targets import Aim, Target

_MIN_CREEP = 1e-9  # below this, the belief is used as it is, which keeps its cached values
_OTHER_STARTS = 289  # postures, for a target that lies the long way round
_CHANCE_CHI2 = 16.0  # a gaze much further from the motors' was taken in motion, or after a knock


def aim(
    belief: SphericalBelief,
    gaze: Gaze,
    target: Target,
    limits: Array,
    clearance: Clearance | None = None,
) -> Aim:
    """Returns the move from a gaze that centres a target, with its expected miss."""
    if np.abs(belief.motors.gears.creep).max() > _MIN_CREEP:
        belief = replace(belief, travelled=travelled(gaze.trail))
    motors = belief.motors
    shafts, side = motors.gears.shafts(gaze.trail)
    start = motors.at(shafts, side)
    in_world = _in_world(belief, target)
    wanted, shortfall_rad = _best_shafts(belief, in_world, shafts, start.position, limits)

    # The measured gaze says where the shafts really stand, and so which must cross their backlash.
    motor_error = log(start.R_world_camera.T @ exp(gaze.pose))
    standing = shafts + np.linalg.lstsq(start.by_shafts, motor_error, rcond=1e-3)[0]
    unclipped = motors.gears.set_points(wanted, standing)
    within_limits = unclipped.clip(*limits.T)
    posture = clearance.shortened(gaze.posture, within_limits) if clearance else within_limits
    shortfall_rad = max(shortfall_rad, float(np.linalg.norm((unclipped - posture) * motors.gains)))

    trail = extend_trail(gaze.trail, posture)
    end = motors.after(trail)
    seen, unseen, noise = _mean_variances(belief, target, in_world, trail, end)
    sigma_rad = min(float(np.sqrt(seen + unseen + noise + shortfall_rad**2)), np.pi)
    tolerance_rad = max(REACHED_PX / belief.focal_px, np.sqrt(belief.noise_variances[:-1].min()))
    return Aim(
        posture=posture,
        reachable=bool(shortfall_rad <= tolerance_rad),
        sigma_px=sigma_rad * belief.focal_px,
        sigma_rad=sigma_rad,
        gaze=Gaze(trail, log(end.R_world_camera), belief.noise(end)),
        unseen_rad=unseen**0.5,
        is_beyond_clearance=not np.array_equal(posture, within_limits),
    )


def _in_world(belief: SphericalBelief, target: Target) -> Target:
    """Returns the target in the world frame, corrected for the model's error where it was seen."""
    in_world = target.moved(np.linalg.inv(belief.T_base_world))
    if target.gaze and target.gaze.registered:
        return replace(in_world, direction=_correction(belief, target.gaze) @ in_world.direction)
    return in_world


def _best_shafts(
    belief: SphericalBelief, in_world: Target, shafts: Array, camera_position: Array, limits: Array
) -> tuple[Array, float]:
    """Returns the shafts that come nearest to centring a target, and the angle that is left.

    If the search from the present shafts falls short, a second starts from a grid's best posture.
    """
    gears = belief.motors.gears
    # A shaft stays behind its set-point by the backlash, and other joints must make up for that.
    backlash = np.abs(gears.unmixing) @ np.abs(gears.half_backlash)
    reach = limits + np.minimum(backlash, np.ptp(limits, axis=1) / 2)[:, None] * (1, -1)
    wanted, shortfall_rad = centring(belief, in_world, shafts, reach)
    tolerance_rad = REACHED_PX / belief.focal_px
    if shortfall_rad > tolerance_rad:
        postures = spread_postures(finite_limits(limits, shafts), _OTHER_STARTS)
        gazes = belief.motors.at(postures).R_world_camera @ belief.lens.gaze
        nearest = postures[(gazes @ in_world.seen_from(camera_position)).argmax()]
        other, other_shortfall_rad = centring(belief, in_world, nearest, reach)
        if other_shortfall_rad < shortfall_rad - tolerance_rad:
            return other, other_shortfall_rad
    return wanted, shortfall_rad


def _mean_variances(
    belief: SphericalBelief, target: Target, in_world: Target, trail: Array, end: Kinematics
) -> tuple[float, float, float]:
    """Returns the two parts of `miss_variances` and the motors' noise, in square radians.

    They are means over the cameras that are aimed: one for each set of joints that carries any.
    """
    _, aimed_cameras = np.unique(belief.layout.carried, axis=0, return_index=True)
    variances = []
    for camera in aimed_cameras.tolist():
        camera_belief = belief.of(camera)
        camera_end = end if camera == 0 else camera_belief.motors.after(trail)
        seen, unseen = miss_variances(camera_belief, target, in_world, camera_end)
        variances.append((seen, unseen, np.trace(camera_belief.noise(camera_end)[:2, :2])))
    seen, unseen, noise = np.mean(variances, 0).tolist()
    return seen, unseen, noise


def _correction(belief: SphericalBelief, gaze: Gaze) -> Array:
    """Returns the rotation of the world that undoes the model's own error around a measured gaze.

    The gap between that gaze and the motors' is the noise of one move plus this error, which the
    next move will make again. The Kalman gain shares it out. Nothing is learned by that.
    """
    expected = belief.of(0).expect(gaze.trail)
    R_world_camera = exp(expected.pose)
    gap = log(R_world_camera.T @ exp(gaze.pose))
    covariance = gaze.covariance + expected.covariance + np.outer(gap, gap) / _CHANCE_CHI2
    return exp(-R_world_camera @ gaze.covariance @ np.linalg.solve(covariance, gap))
