"""The inversion of alpha: the posture that brings a target to the middle of the picture."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.gears import travelled
from learn_to_look.geometry.motors import extend_trail
from learn_to_look.geometry.rotations import exp, log
from learn_to_look.planning.clearance import Clearance
from learn_to_look.planning.limits import one_turn, spread_postures
from learn_to_look.planning.planner import REACHED_PX
from learn_to_look.planning.spherical.accuracy import miss_variances
from learn_to_look.planning.spherical.centring import centring
from learn_to_look.planning.targets import Aim, Target

_LEAST_CREEP = 1e-9  # below this, the belief serves as it is, with all that it has worked out
_OTHER_STARTS = 289  # postures, for a target that lies the long way round
_CHANCE_CHI2 = 16.0  # a gaze much further from the motors' was taken in motion, or after a knock


def aim(
    belief: SphericalBelief,
    gaze: Gaze,
    target: Target,
    limits: Array,
    clearance: Clearance | None = None,
) -> Aim:
    if np.abs(belief.motors.gears.creep).max() > _LEAST_CREEP:
        belief = replace(belief, travelled=travelled(gaze.trail))
    motors = belief.motors
    shafts, side = motors.gears.shafts(gaze.trail)
    start = motors.at(shafts, side)
    in_world = target.moved(np.linalg.inv(belief.T_base_world))
    if target.gaze and target.gaze.registered:
        in_world = replace(
            in_world, direction=_correction(belief, target.gaze) @ in_world.direction
        )
    # A shaft stays behind its set-point by the play, and other joints must make up for that.
    backlash = np.abs(motors.gears.unmixing) @ np.abs(motors.gears.half_backlash)
    reach = limits + np.minimum(backlash, np.ptp(limits, axis=1) / 2)[:, None] * (1, -1)
    wanted, short_rad = centring(belief, in_world, shafts, reach)
    tolerance_rad = REACHED_PX / belief.focal_px
    if short_rad > tolerance_rad:
        postures = spread_postures(one_turn(limits, shafts), _OTHER_STARTS)
        gazes = motors.at(postures).R_world_camera @ belief.lens.gaze
        nearest = postures[(gazes @ in_world.seen_from(start.position)).argmax()]
        other = centring(belief, in_world, nearest, reach)
        wanted, short_rad = other if other[1] < short_rad - tolerance_rad else (wanted, short_rad)
    motor_error = log(start.R_world_camera.T @ exp(gaze.pose))
    standing = shafts + np.linalg.lstsq(start.by_shafts, motor_error, rcond=1e-3)[0]
    unclipped = motors.gears.set_points(wanted, standing)
    posture = within_limits = unclipped.clip(*limits.T)
    if clearance:
        posture = clearance.shortened(gaze.posture, within_limits)
    trail = extend_trail(gaze.trail, posture)
    end = motors.after(trail)
    short_rad = max(short_rad, float(np.linalg.norm((unclipped - posture) * motors.gains)))

    noise = belief.noise(end)
    # The mean over the cameras that are aimed: those that a set of joints of their own carries.
    variances = []
    for camera in np.unique(belief.layout.carried, axis=0, return_index=True)[1].tolist():
        own = belief.of(camera)
        its_end = own.motors.after(trail) if camera else end
        its_noise = np.trace(own.noise(its_end)[:2, :2])
        variances.append((*miss_variances(own, target, in_world, its_end), its_noise))
    seen, unseen, random = np.mean(variances, 0).tolist()
    sigma_rad = min(float(np.sqrt(seen + unseen + random + short_rad**2)), np.pi)
    reachable = short_rad <= max(tolerance_rad, np.sqrt(belief.noise_variances[:-1].min()))
    expected = Gaze(trail, log(end.R_world_camera), noise)
    return Aim(
        posture,
        bool(reachable),
        sigma_rad * belief.focal_px,
        sigma_rad,
        expected,
        unseen**0.5,
        is_beyond_clearance=not np.array_equal(posture, within_limits),
    )


def _correction(belief: SphericalBelief, gaze: Gaze) -> Array:
    """The turn of the world that undoes the model's own error around a measured gaze.

    The gap between that gaze and the motors' is the noise of one move plus this error, which the
    next move will make again. The Kalman gain shares it out. Nothing is learned by that.
    """
    expected = belief.of(0).expect(gaze.trail)
    R_world_camera = exp(expected.pose)
    gap = log(R_world_camera.T @ exp(gaze.pose))
    spread = gaze.covariance + expected.covariance + np.outer(gap, gap) / _CHANCE_CHI2
    return exp(-R_world_camera @ gaze.covariance @ np.linalg.solve(spread, gap))
