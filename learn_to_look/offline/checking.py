"""Checks whether a calibration, or a robot's own URDF and CameraInfo, predicts some pictures."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from learn_to_look.estimation.results import Check
from learn_to_look.estimation.spherical.arm import checking as arm_checking
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.checking import claims
from learn_to_look.learner import Learner
from learn_to_look.offline.growth import Picture


def check(
    pictures: Sequence[Picture], nominal: Learner, calibration: Learner | None = None
) -> list[Check]:
    """Returns how well the pictures are predicted, and changes neither learner.

    `nominal` knows the robot's own URDF and lenses, and no more. The last check is the one that
    counts: the calibration's, if there is one.
    """
    check_inputs(nominal, calibration)
    if not pictures:
        raise ValueError("there are no pictures to check with: the head never came to rest")
    if (calibration or nominal).is_arm:
        return _check_arm(pictures, nominal, calibration)
    return _check_head(pictures, nominal, calibration)


def _check_head(
    pictures: Sequence[Picture], nominal: Learner, calibration: Learner | None
) -> list[Check]:
    """Checks the URDF and then the calibration, as far as they exist."""
    view_by_camera = {picture.view.camera: picture.view for picture in pictures}
    views = list(view_by_camera.values())
    claimed = []
    if calibration:
        claimed.append(deepcopy(calibration).claim("the calibration", views))
    if nominal.description:
        lens = "and CameraInfo" if nominal.assumed else "with the lens that the pictures show"
        claimed.append(deepcopy(nominal).claim(f"the robot's own URDF {lens}", views))
    mask = calibration.mask if calibration and nominal.mask is None else nominal.mask
    masked = []
    for picture in pictures:
        view = picture.view
        if view.camera == 0:  # the mask is the first camera's
            view = view.masked(mask)
        masked.append((view, picture.trail))
    return claims.check(claimed, masked)[::-1]


def _check_arm(
    pictures: Sequence[Picture], nominal: Learner, calibration: Learner | None
) -> list[Check]:
    """Checks the calibration if there is one, or else the URDF.

    The URDF is given the lens that these pictures show, and the noise of usual servos.
    """
    if not nominal.is_arm:
        raise ValueError("the calibration is an arm's: give the pictures' URDF or poses too")
    if calibration and calibration.size != pictures[0].view.size:
        width, height = calibration.belief.size
        given_width, given_height = pictures[0].view.size
        raise ValueError(
            f"this calibration is for frames of {width}x{height}, not {given_width}x{given_height}"
        )
    stay = deepcopy(nominal).learn_all(
        [(picture.view, picture.trail, picture.base_pose) for picture in pictures]
    )
    if calibration:
        assert isinstance(calibration.belief, ArmBelief)
        return [arm_checking.check("the calibration", calibration.belief, stay)]
    lens = stay.belief.layout.lens
    drawn = stay.drawn.with_values(lens, stay.belief.mean[lens])
    name = "the robot's own URDF with the lens that the pictures show"
    return [arm_checking.check(name, replace(drawn, lens_models=stay.belief.lens_models), stay)]


def check_inputs(nominal: Learner, calibration: Learner | None) -> None:
    """Raises a ValueError if no pictures at all could check these two."""
    if calibration is None:
        if not nominal.description:
            raise ValueError(
                "there is nothing to check: the head has no URDF, so name a calibration"
            )
        return
    if not calibration.calibrated:
        raise ValueError("that file holds no calibration yet")
    own = nominal.description
    saved = calibration.description
    if own and saved and (own.cameras, own.joints) != (saved.cameras, saved.joints):
        raise ValueError(
            f"the calibration is of {list(saved.cameras)} on the joints {list(saved.joints)}, and"
            f" the pictures are of {list(own.cameras)} on {list(own.joints)}"
        )
    if len(nominal.limits) != len(calibration.limits):
        raise ValueError(
            f"the calibration is of {len(calibration.limits)} joints, and the pictures come with"
            f" {len(nominal.limits)}"
        )


def format_checks(checks: Sequence[Check]) -> str:
    """Returns the checks as text, with a sentence on a line for each."""
    return "\n".join(f"{line[0].upper()}{line[1:]}." for line in map(str, checks))
