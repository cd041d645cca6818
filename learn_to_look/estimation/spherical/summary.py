"""The posterior in units that people use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from learn_to_look.estimation.results import Quantity
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.gaussian import Gaussian
from learn_to_look.estimation.spherical.graph.prior import DEPTH_SCALE_SIGMA
from learn_to_look.geometry.arrays import Array, unit
from learn_to_look.geometry.lens import ASPECT, CENTRE, RADIAL, TANGENTIAL, Lens

_Measure = tuple[str, float, str]  # a name, a value and its unit

_KNOWN_AXIS_SIGMA = 0.5  # of the gain: a servo that is less well known has not been seen to move
_MEASURED_READOUT_S = 0.01  # only the frames of a sweep bring its sigma below this
_MEASURED_SHARE = 0.9  # of a prior sigma
_STEP = 1e-3  # of the finite differences, in sigmas


def summary(
    belief: SphericalBelief, joints: Sequence[str], cameras: Sequence[str]
) -> list[Quantity]:
    """Returns the quantities of the lenses and the servos.

    What belongs to a servo that has not been seen to move is NaN. So is the sigma of a term that is
    held, since it was not measured.
    """
    quantities = _parameter_quantities(belief, joints, cameras) + _noise_quantities(belief, joints)
    unknown = [
        f"{name} "
        for name, sigma in zip(joints, belief.axis_sigma, strict=True)
        if not sigma < _KNOWN_AXIS_SIGMA
    ]
    hidden = (*unknown, "angle between", "carrying") if unknown else ()
    return [
        replace(quantity, value=np.nan, sigma=np.nan)
        if quantity.name.startswith(hidden)
        else quantity
        for quantity in quantities
    ]


def _parameter_quantities(
    belief: SphericalBelief, joints: Sequence[str], cameras: Sequence[str]
) -> list[Quantity]:
    """Returns the functions of the parameters, with sigmas propagated by finite differences."""

    def values_at(mean: Array) -> list[float]:
        return [value for _, value, _ in _measures(replace(belief, mean=mean), joints, cameras)]

    measures = _measures(belief, joints, cameras)
    values = np.array([value for _, value, _ in measures])
    posterior = Gaussian(belief.mean, belief.covariance)
    directions = posterior.root.T @ np.eye(len(belief.mean))[posterior.free]
    stepped = [values_at(mean) for mean in belief.mean + _STEP * directions]
    sigmas = np.linalg.norm(stepped - values, axis=0) / _STEP
    return [
        Quantity(name, float(value), float(sigma or np.nan), unit_name)
        for (name, value, unit_name), sigma in zip(measures, sigmas, strict=True)
    ]


def _noise_quantities(belief: SphericalBelief, joints: Sequence[str]) -> list[Quantity]:
    """Returns each servo's noise, and what the model leaves unexplained."""
    structured = belief.error_correlations.max()
    noise_deg = np.degrees(np.sqrt(belief.noise_variances * (1 - structured)))
    sigma_deg = noise_deg / np.sqrt(2 * belief.noise_samples)
    quantities = [
        Quantity(f"{name} noise", float(noise), float(sigma), "deg")
        for name, noise, sigma in zip(joints, noise_deg, sigma_deg, strict=False)
    ]
    quantities.append(Quantity("misfit", 100 * belief.misfit, np.nan, "% of a move"))
    if structured:
        left_deg = np.degrees(np.sqrt(belief.noise_variances.sum() * structured))
        quantities.append(Quantity("motors' misfit", float(left_deg), np.nan, "deg"))
    return quantities


def _measures(
    belief: SphericalBelief, joints: Sequence[str], cameras: Sequence[str]
) -> list[_Measure]:
    measures = []
    for index, camera in enumerate(cameras):
        prefix = f"{camera} " if index else ""
        for name, value, unit_name in _lens_measures(belief.of(index).lens):
            measures.append((prefix + name, value, unit_name))
    layout = belief.layout
    if belief.sigmas[layout.readout] < _MEASURED_READOUT_S:
        measures.append(("readout time", 1e3 * abs(belief.mean[layout.readout].item()), "ms"))
    if belief.sigmas[layout.depth_scale] < _MEASURED_SHARE * DEPTH_SCALE_SIGMA:
        measures.append(("depth scale", belief.depth_scale, "m read for 1 m"))
    return measures + _gear_measures(belief, joints)


def _lens_measures(lens: Lens) -> list[_Measure]:
    x, y = lens.parameters[CENTRE]
    k1, k2 = lens.parameters[RADIAL]
    p1, p2 = lens.parameters[TANGENTIAL]
    across, down = np.degrees(lens.view_rad)
    return [
        ("focal length", lens.focal_px, "px"),
        ("centre x", x, "px"),
        ("centre y", y, "px"),
        ("distortion k1", k1, ""),
        ("distortion k2", k2, ""),
        ("distortion p1", p1, ""),
        ("distortion p2", p2, ""),
        ("pixel width over height", float(np.exp(lens.parameters[ASPECT])), ""),
        ("view across", across, "deg"),
        ("view down", down, "deg"),
    ]


def _gear_measures(belief: SphericalBelief, joints: Sequence[str]) -> list[_Measure]:
    motors = belief.motors
    gears = motors.gears
    measures = []
    slopes = 1 + 2 * gears.curvature * gears.mixed(belief.forward_posture)
    for servo, (name, gain) in enumerate(zip(joints, motors.gains, strict=True)):
        joint_gain = np.linalg.norm(gears.unmixing[:, servo] @ motors.axes)
        measures += [
            (f"{name} gain", gain * slopes[servo], "rad per unit"),
            (
                f"{name} curvature",
                200 * gears.curvature[servo] / max(gain, 1e-30),
                "% of gain per rad",
            ),
            (f"{name} backlash", 2 * np.degrees(gears.half_backlash[servo] * joint_gain), "deg"),
        ]
        if belief.sigmas[belief.layout.lean][servo]:
            tipping_deg = 2 * np.degrees(gears.lean[servo] * joint_gain)
            measures.append((f"{name} backlash under gravity", tipping_deg, "deg"))
        if belief.sigmas[belief.layout.creep][servo]:
            measures.append((f"{name} creep", 100 * gears.creep[servo], "% of its travel"))
        if belief.sigmas[belief.layout.couplings].any():
            measures.append((f"{name} share of the other", gears.couplings[servo], ""))
    if belief.described:  # its corrections say the rest
        return measures
    first, second = unit(motors.chain.axes)
    if belief.metric:
        offset_mm = 1e3 * belief.mean[belief.layout.offset]
        for way, value in zip(("right", "down", "forward"), offset_mm, strict=True):
            measures.append((f"lens offset {way}", value, "mm"))
    return [
        *measures,
        ("angle between the axes", np.degrees(np.arccos(np.clip(first @ second, -1, 1))), "deg"),
        ("carrying servo", 1 - motors.chain.order, ""),
    ]
