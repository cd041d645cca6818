"""Calibration files of earlier format versions, as the present version would hold them."""

from __future__ import annotations

import json

import numpy as np

from learn_to_look.estimation.spherical.depths import NO_DEPTHS, USUAL_SPREAD
from learn_to_look.estimation.spherical.head.prior import NEVER
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.layout import layout_of

_NAMES_1 = (
    "log_focal_px", "centre_x_px", "centre_y_px", "k1", "k2", "offset_x", "offset_y", "offset_z",
    "axis0_x", "axis0_y", "axis0_z", "axis1_x", "axis1_y", "axis1_z",
    "curvature0", "curvature1", "half_backlash0", "half_backlash1", "order",
)  # fmt: skip
_RENAMED_1 = {
    "keyframe_slip_covariance": "keyframe_motor_error_covariance",
    "prior_gain_doubt": "prior_gain_sigmas",
}
_UNLEARNED_VARIANCE = 1e-10  # version 1 took its new parameters for zero


def migrated(stored: dict[str, Array]) -> dict[str, Array]:
    """The planar model's files have not changed."""
    if stored["version"] == 1 and str(stored["model"]) == "spherical":
        return _from_version_1(stored)
    return stored


def _from_version_1(old: dict[str, Array]) -> dict[str, Array]:
    """Version 1 had 19 parameters, with the lens's offset in units of the room's distance."""
    settings, layout = json.loads(str(old["settings"])), layout_of((0, 1))
    distance_m, told_m = settings["scene_distance_m"], settings["lens_offset_m"]
    spread = np.eye(len(layout.names))[:, [layout.names.index(name) for name in _NAMES_1]]
    unlearned = ~spread.any(1) * _UNLEARNED_VARIANCE
    unlearned[layout.creep] = NEVER**2
    spread[layout.offset] *= distance_m
    new = {_RENAMED_1.get(name, name): values for name, values in old.items()}
    for part in ("belief", "prior"):
        new[f"{part}_mean"] = spread @ old[f"{part}_mean"]
        new[f"{part}_mean"][layout.inverse_depth] = -np.log(distance_m)
        covariance = spread @ old[f"{part}_covariance"] @ spread.T
        new[f"{part}_covariance"] = covariance + np.diag(unlearned)
    slopes = old["keyframe_pose_by_parameters"].reshape(-1, 3, len(_NAMES_1))
    adaptable = np.zeros(len(layout.names), bool)
    adaptable[np.r_[layout.curvature, layout.half_backlash, layout.order, layout.lever]] = True
    added = {
        "keyframe_pose_by_parameters": slopes @ np.linalg.pinv(spread),
        "prior_adaptable": adaptable & ~new.pop("prior_borrowed"),
        "belief_upper_edge": "",
        "belief_servos": layout.servos,
        "belief_carried": layout.carried,
        "belief_sizes": [new.pop("belief_size")],
        "belief_camera_index": 0,
        "belief_error_correlations": np.zeros(2),
        "belief_balance": np.zeros((2, 2)),
        "belief_travelled": np.zeros(2),
        "belief_nominal_poses": np.zeros((0, 4, 4)),
        "keyframe_cameras": np.zeros(len(slopes), int),
        "belief_metric": any(told_m),
        "belief_lens_models": ["plumb_bob"],
        "belief_depths": NO_DEPTHS,  # the matches give them again, at the next fixation
        "belief_depth_spread": USUAL_SPREAD,
        "belief_rooms_inverse_depth": 0.0,
        "belief_misfit": np.quantile(np.r_[0, new.pop("belief_parallax")[:, 3]], 0.9) / 2,
        "told_offset_m": told_m,
        **{
            f"known_{name}": [] for name in ("point", "pixel", "trail", "motor_error", "covariance")
        },
    }
    return new | {name: np.array(values) for name, values in added.items()}
