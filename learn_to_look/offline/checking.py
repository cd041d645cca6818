"""Whether a calibration, or a robot's own URDF and CameraInfo, predicts some pictures."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

from learn_to_look.estimation.results import Check
from learn_to_look.estimation.spherical.checking import claims
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array
from learn_to_look.learner import Learner


def check(
    pictures: Sequence[tuple[View, Array]], told: Learner, calibration: Learner | None = None
) -> list[Check]:
    """Each picture comes with its trail. `told` has the robot's own URDF and lenses, and no more.

    The last check is the one that counts: the calibration's, if there is one. Nothing changes.
    """
    views, found = list({view.camera: view for view, _ in pictures}.values()), []
    if calibration:
        _check_same_head(told, calibration)
        found.append(deepcopy(calibration).claim("the calibration", views))
    if told.description:
        name = "the robot's own URDF" + (" and CameraInfo" if told.assumed else "")
        found.append(deepcopy(told).claim(name, views))
    if not found:
        raise ValueError("there is nothing to check: no calibration, and no URDF")
    mask = (calibration or told).mask
    masked = [(view if view.camera else view.masked(mask), trail) for view, trail in pictures]
    return claims.check(found, masked)[::-1]


def _check_same_head(told: Learner, calibration: Learner) -> None:
    if not calibration.calibrated:
        raise ValueError("the calibration's file holds none yet")
    own, saved = told.description, calibration.description
    if own and saved and (own.cameras, own.joints) != (saved.cameras, saved.joints):
        raise ValueError(
            f"the calibration is of {list(saved.cameras)} on the joints {list(saved.joints)}, and"
            f" the pictures are of {list(own.cameras)} on {list(own.joints)}"
        )
    if len(told.limits) != len(calibration.limits):
        raise ValueError(
            f"the calibration is of {len(calibration.limits)} joints, and the pictures come with"
            f" {len(told.limits)}"
        )
