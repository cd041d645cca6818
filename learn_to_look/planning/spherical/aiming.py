"""The inversion of alpha: the posture that brings a direction to the middle of the picture."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.results import Gaze
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.geometry.arrays import Array, mahalanobis2
from learn_to_look.geometry.motors import Motors, extend_trail
from learn_to_look.geometry.rotations import exp, hat, log
from learn_to_look.planning.limits import posture_grid
from learn_to_look.planning.planner import REACHED_PX
from learn_to_look.planning.targets import Aim, Target

_NOISE_CHI2 = 16.0  # a pose farther than this from the model's is not the last move's noise


def aim(belief: SphericalBelief, gaze: Gaze, wanted_target: Target, limits: Array) -> Aim:
    """Whether the target was seen in a picture decides which of the model's errors cancel."""
    target, seen = (
        wanted_target.seen_from(np.zeros(3)) @ belief.R_base_world,
        bool(wanted_target.gaze),
    )
    motors, middle = belief.motors, belief.lens.gaze
    shafts, side = motors.shafts(gaze.trail)
    start = motors.at(shafts, side)
    # Noise and play end with the next move. What is too large for them, a slipped horn say, stays.
    motor_error = log(start.R_world_camera.T @ exp(gaze.pose))
    in_play = start.by_shafts * motors.half_backlash
    chi2 = mahalanobis2(
        motor_error, belief.noise(start) + gaze.covariance + in_play @ in_play.T / 3
    )
    lasting = motor_error * max(0.0, 1 - _NOISE_CHI2 / max(chi2, 1e-9)) * seen
    R_lasting = exp(start.R_world_camera @ lasting)
    target = target @ R_lasting

    wanted, short_rad = _solve(motors, middle, target, shafts, limits)
    tolerance_rad = REACHED_PX / belief.focal_px
    if short_rad > tolerance_rad:
        grid = posture_grid(limits, 17).reshape(-1, 2)
        nearest = grid[(motors.at(grid).R_world_camera @ middle @ target).argmax()]
        other = _solve(motors, middle, target, nearest, limits)
        wanted, short_rad = other if other[1] < short_rad - tolerance_rad else (wanted, short_rad)
    # The motor must cross the play on the side that the shaft is to move to.
    standing = shafts + np.linalg.lstsq(start.by_shafts, motor_error - lasting, rcond=1e-3)[0]
    play = np.sign(wanted - standing) * motors.half_backlash
    posture = (wanted + play).clip(*limits.T)
    trail = extend_trail(gaze.trail, posture)
    end = motors.after(trail)
    short_rad = max(short_rad, float(np.linalg.norm((wanted + play - posture) * motors.gains)))

    noise = belief.noise(end)
    origin = start if seen else motors.at(belief.forward_posture)
    moved_rad = np.linalg.norm((end.R_world_camera - start.R_world_camera) @ middle)
    variance = belief.move_variance(origin, end, seen) + np.trace(noise[:2, :2]) + short_rad**2
    variance += seen * (
        np.trace(gaze.covariance[:2, :2]) + (belief.misfit_at(target) * moved_rad) ** 2
    )
    variance += (np.linalg.norm(lasting) * moved_rad) ** 2
    sigma_rad = min(float(np.sqrt(variance)), np.pi)
    expected = Gaze(trail, log(R_lasting @ end.R_world_camera), noise)
    reachable = short_rad <= max(tolerance_rad, np.sqrt(belief.noise_variances[:2].min()))
    return Aim(posture, bool(reachable), sigma_rad * belief.focal_px, sigma_rad, expected)


def _solve(
    motors: Motors, middle: Array, target: Array, shafts: Array, limits: Array
) -> tuple[Array, float]:
    """Gauss-Newton within the limits. Returns the shafts, and the angle that is left."""
    shafts = shafts.clip(*limits.T)
    for _ in range(12):
        kinematics = motors.at(shafts)
        towards = target @ kinematics.R_world_camera
        slopes = hat(towards) @ kinematics.by_shafts
        error: Array = middle - towards
        downhill = error @ slopes
        pinned = shafts == np.where(downhill > 0, limits[:, 1], limits[:, 0])
        step = np.linalg.lstsq(slopes * ~pinned, error, rcond=1e-6)[0]
        turn_rad = np.linalg.norm(step * motors.gains)
        if turn_rad < 1e-6:
            break
        shafts = (shafts + step / max(1.0, float(turn_rad))).clip(*limits.T)
    return shafts, float(2 * np.arcsin(min(float(np.linalg.norm(error)) / 2, 1)))
