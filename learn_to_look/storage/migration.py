"""Calibration files of earlier format versions, as the present version would hold them."""

from __future__ import annotations

import json

import numpy as np

from learn_to_look.geometry.arrays import Array

_LENS = ("log_focal_px", "centre_x_px", "centre_y_px", "k1", "k2", "log_aspect", "p1", "p2")
# A name that ends in a digit describes that version of the format.
_NAMES_1 = (
    "log_focal_px", "centre_x_px", "centre_y_px", "k1", "k2",
    "offset_x", "offset_y", "offset_z",
    "axis0_x", "axis0_y", "axis0_z",
    "axis1_x", "axis1_y", "axis1_z",
    "curvature0", "curvature1",
    "half_backlash0", "half_backlash1",
    "order",
)  # fmt: skip
# These fields of the belief are the same in version 3, without the prefix.
_KEPT_2 = (
    "lens_models",
    "reference_posture",
    "balance",
    "travelled",
    "noise_variances",
    "noise_samples",
    "misfit",
    "error_correlations",
    "depths",
)
_TEMPERING_2 = 3.0
_HELD_SIGMA_2 = 2e-5  # version 2 held a parameter by a sigma below this, times its servo's range
_GUESSED_ROOM_SIGMA = 0.5  # of a log inverse depth that earlier versions took to be exact


def migrated(stored: dict[str, Array]) -> dict[str, Array]:
    """Returns a file's arrays as the present version has them."""
    stored = _with_upper_edge(stored)
    if str(stored["model"]) != "spherical":
        return stored
    if stored["version"] == 1:
        stored = _from_version_1(stored)
    if stored["version"] <= 2:
        stored = _from_version_2(stored)
    return stored


def _with_upper_edge(old: dict[str, Array]) -> dict[str, Array]:
    """Replaces the setting `upside_down`, which said that the bottom edge is uppermost."""
    settings = json.loads(str(old["settings"]))
    if settings.pop("upside_down", False) and not settings.get("upper_edge"):
        settings["upper_edge"] = "bottom"
    return old | {"settings": np.array(json.dumps(settings))}


def _from_version_1(old: dict[str, Array]) -> dict[str, Array]:
    """Returns the arrays of version 1 as version 2 has them.

    Version 1 had 19 parameters, with the lens's offset in units of the room's distance.
    """
    settings = json.loads(str(old["settings"]))
    names = _names_2((0, 1), 1)
    distance_m = settings["scene_distance_m"]
    # The Jacobian of the new parameters by the old ones.
    new_by_old = np.eye(len(names))[:, [names.index(name) for name in _NAMES_1]]
    new_by_old[[name.startswith("offset") for name in names]] *= distance_m
    new = dict(old)
    for part in ("belief", "prior"):
        mean = new_by_old @ old[f"{part}_mean"]
        mean[names.index("log_inverse_depth")] = -np.log(distance_m)
        new[f"{part}_mean"] = mean
        new[f"{part}_covariance"] = new_by_old @ old[f"{part}_covariance"] @ new_by_old.T
    jacobians = old["keyframe_pose_by_parameters"].reshape(-1, 3, len(_NAMES_1))
    added = {
        "keyframe_pose_by_parameters": jacobians @ np.linalg.pinv(new_by_old),
        "keyframe_motor_error_covariance": old["keyframe_slip_covariance"],
        "keyframe_cameras": np.zeros(len(jacobians), int),
        "belief_servos": (0, 1),
        "belief_sizes": [old["belief_size"]],
        "belief_error_correlations": np.zeros(2),
        "belief_balance": np.zeros((2, 2)),
        "belief_travelled": np.zeros(2),
        "belief_lens_models": ["plumb_bob"],
        "belief_depths": np.zeros((0, 4), np.float32),  # the matches give them again
        "belief_misfit": np.quantile(np.r_[0, old["belief_parallax"][:, 3]], 0.9) / 2,
        "told_offset_m": settings["lens_offset_m"],
        "known_point": [],
        "known_pixel": [],
        "known_trail": [],
        "known_motor_error": [],
        "known_covariance": [],
    }
    return new | {name: np.array(values) for name, values in added.items()}


def _from_version_2(old: dict[str, Array]) -> dict[str, Array]:
    """Returns the arrays of version 2 as version 3 has them.

    Version 2 had no proposals: its prior gave each term that had been found a sigma. So a
    calibration's prior is taken for what earlier stays have taught, whether there were any or not.
    Its keyframes then give the same posterior again.
    """
    names = _names_2(tuple(old["belief_servos"].tolist()), len(old["belief_sizes"]))
    lens = len(_LENS) * len(old["belief_sizes"])
    sigmas = np.diag(old["prior_covariance"]) ** 0.5
    free = sigmas > [_held_sigma_2(name, old["prior_span"]) for name in names]
    are_both_free = np.outer(free, free)
    uncertainty = np.zeros((len(names), len(names)))
    depth = names.index("log_inverse_depth")
    if not free[depth]:
        uncertainty[depth, depth] = _GUESSED_ROOM_SIGMA**2
    new = {
        "parameter_names": names,
        "belief_covariance": np.where(are_both_free, old["belief_covariance"], 0) + uncertainty,
        "proposals": np.zeros(0, str),
        "tempering": _TEMPERING_2,
        "frame_sizes": old["belief_sizes"],
        "told_lens_mean": old["prior_mean"][:lens],
        "told_lens_sigmas": np.where(free, sigmas, 0)[:lens],
        "keyframe_speeds": np.zeros((len(old["keyframe_cameras"]), len(old["prior_span"]))),
        **{name: old[f"belief_{name}"] for name in _KEPT_2},
    }
    if old["belief_calibrated"]:
        new["earlier_mean"] = np.where(free, old["prior_mean"], old["belief_mean"])
        new["earlier_covariance"] = (
            np.where(are_both_free, old["prior_covariance"], 0) + uncertainty
        )
        new["earlier_noise_variances"] = old["prior_noise_variances"]
        new["earlier_noise_samples"] = old["prior_noise_samples"]
        new["earlier_suspicion"] = 0.0
        new["earlier_points"] = (0, 0)
    return old | {name: np.array(values) for name, values in new.items()}


def _held_sigma_2(name: str, span: Array) -> float:
    """Returns the prior sigma up to which version 2 counted a parameter as held."""
    if name.startswith("creep"):
        return 1e-9
    if name.startswith(("curvature", "half_backlash", "axis")):
        return 1e-11  # in the servos' own unit, a sigma that is free may be tiny
    return _HELD_SIGMA_2 * (float(span.max()) if name.startswith("lean") else 1.0)


def _names_2(servos: tuple[int, ...], cameras: int) -> list[str]:
    """Returns version 2's parameters in their order, which it did not store."""
    joint_count = len(servos)
    servo_count = max(servos) + 1
    other_cameras = [f"camera{index}_" for index in range(1, cameras)]

    names = list(_LENS)
    for camera in other_cameras:
        names += [camera + name for name in _LENS]
    for joint in range(joint_count):
        names += _xyz(f"axis{joint}")
    for term in ("curvature", "half_backlash", "creep", "lean"):
        names += [f"{term}{servo}" for servo in range(servo_count)]
    if servo_count == 2:
        names += ["coupling0", "coupling1"]
    names.append("order")
    for camera in other_cameras:
        names += _xyz(f"{camera}turn")
    names += _xyz("offset")
    for joint in range(joint_count - 1):
        names += _xyz(f"gap{joint}")
    for camera in other_cameras:
        names += _xyz(f"{camera}position")
    return [*names, "log_inverse_depth", *_xyz("placement_turn"), *_xyz("placement_shift")]


def _xyz(name: str) -> list[str]:
    return [f"{name}_{axis}" for axis in "xyz"]
