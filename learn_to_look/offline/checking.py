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
    check_inputs(told, calibration)
    if not pictures:
        raise ValueError("there are no pictures to check with: the head never came to rest")
    views, claimed = list({view.camera: view for view, _ in pictures}.values()), []
    if calibration:
        claimed.append(deepcopy(calibration).claim("the calibration", views))
    if told.description:
        lens = "and CameraInfo" if told.assumed else "with the lens that the pictures show"
        claimed.append(deepcopy(told).claim(f"the robot's own URDF {lens}", views))
    mask = calibration.mask if calibration and told.mask is None else told.mask
    masked = [(view if view.camera else view.masked(mask), trail) for view, trail in pictures]
    return claims.check(claimed, masked)[::-1]


def check_inputs(told: Learner, calibration: Learner | None) -> None:
    """A ValueError says why they cannot be checked, whatever the pictures."""
    if calibration is None:
        if not told.description:
            raise ValueError(
                "there is nothing to check: the head has no URDF, so name a calibration"
            )
        return
    if not calibration.calibrated:
        raise ValueError("that file holds no calibration yet")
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


def lines_of(checks: Sequence[Check]) -> str:
    """A sentence for each."""
    return "\n".join(f"{line[0].upper()}{line[1:]}." for line in map(str, checks))
