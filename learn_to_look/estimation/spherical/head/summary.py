"""The posterior in units that people use."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Quantity
from learn_to_look.estimation.spherical.belief import (
    FORWARD_OFFSET,
    SIDEWAYS_OFFSET,
    SphericalBelief,
)
from learn_to_look.geometry.arrays import unit

_KNOWN_AXIS_SIGMA = 0.5
_ZOOMED = [0, 5, 6]  # the focal length and the views


def summary(belief: SphericalBelief) -> list[Quantity]:
    """The lens and the servos. What belongs to a servo that has not been seen to move is NaN."""
    measures = _measures(belief)
    values = np.array([value for _, value, _ in measures])
    nudges = 1e-3 * np.linalg.cholesky(belief.covariance).T
    nudged = [[v for _, v, _ in _measures(replace(belief, mean=belief.mean + n))] for n in nudges]
    sigmas = np.linalg.norm(nudged - values, axis=0) / 1e-3
    if not belief.mean[FORWARD_OFFSET].round(4):
        # A lens that sits beside the pivot is likely as far ahead of it, which passes for zoom.
        unseen_share = np.linalg.norm(belief.mean[SIDEWAYS_OFFSET])
        sigmas[_ZOOMED] = np.hypot(sigmas[_ZOOMED], unseen_share * values[_ZOOMED])
    quantities = [
        Quantity(name, float(value), float(sigma), unit_name)
        for (name, value, unit_name), sigma in zip(measures, sigmas, strict=True)
    ]
    noise_deg = np.degrees(np.sqrt(belief.noise_variances))
    sigma_deg = noise_deg / np.sqrt(2 * belief.noise_samples)
    quantities += [
        Quantity(f"servo {servo} noise", float(noise_deg[servo]), float(sigma_deg[servo]), "deg")
        for servo in (0, 1)
    ]
    quantities.append(Quantity("misfit", 100 * belief.misfit, np.nan, "% of a move"))
    unknown = [f"servo {s}" for s in (0, 1) if not belief.axis_sigma[s] < _KNOWN_AXIS_SIGMA]
    hidden = (*unknown, "angle between", "carrying") if unknown else ()
    return [
        replace(each, value=np.nan, sigma=np.nan) if each.name.startswith(hidden) else each
        for each in quantities
    ]


def _measures(belief: SphericalBelief) -> list[tuple[str, float, str]]:
    lens, motors = belief.lens, belief.motors
    _, x, y, k1, k2 = lens.parameters[:5]
    across, down = np.degrees(lens.view_rad)
    measures = [
        ("focal length", lens.focal_px, "px"),
        ("centre x", x, "px"),
        ("centre y", y, "px"),
        ("distortion k1", k1, ""),
        ("distortion k2", k2, ""),
        ("view across", across, "deg"),
        ("view down", down, "deg"),
    ]
    curvatures = motors.parameters[6:8]
    slopes = 1 + 2 * curvatures * (belief.forward_posture - motors.reference_posture)
    for servo, gain in enumerate(motors.gains):
        bend = 200 * curvatures[servo] / max(gain, 1e-30)
        play = 2 * np.degrees(motors.half_backlash[servo] * gain)
        measures += [
            (f"servo {servo} gain", gain * slopes[servo], "rad per unit"),
            (f"servo {servo} curvature", bend, "% of gain per rad"),
            (f"servo {servo} backlash", play, "deg"),
        ]
    first, second = unit(motors.axes)
    return [
        *measures,
        ("angle between the axes", np.degrees(np.arccos(np.clip(first @ second, -1, 1))), "deg"),
        ("carrying servo", 1 - motors.parameters[10], ""),
    ]
